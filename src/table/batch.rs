//! The arguments of a fit, with their lengths checked.

use std::sync::Arc;

use super::Table;
use crate::error::{Error, Result};
use crate::formula::Formula;

pub struct Batch<'a> {
    pub(crate) x: Table<'a>,
    pub(crate) y: Table<'a>,
    pub(crate) weights: Option<Table<'a>>,
    /// Each is one column of codes.
    pub(crate) groups: Vec<Table<'a>>,
    pub(crate) splits: Vec<Split>,
    /// With one, X holds the inputs of its right side, and y those of any left side.
    pub(crate) formula: Option<Arc<Formula>>,
    /// One column of numbers, dates or durations.
    pub(crate) times: Option<Table<'a>>,
    /// The caller's own X, if this one was made from it.
    pub(crate) inputs: Option<&'a Table<'a>>,
}

/// The rows of one of a splitter's folds, in order.
#[derive(Clone)]
pub struct Split {
    /// `None` is all the others.
    pub train: Option<Vec<usize>>,
    pub test: Vec<usize>,
}

impl Split {
    pub(crate) fn holding_out(test: &[usize]) -> Self {
        Self { train: None, test: test.to_vec() }
    }

    pub(crate) fn training(&self, rows: usize) -> Vec<usize> {
        let others = || (0..rows).filter(|row| self.test.binary_search(row).is_err()).collect();
        self.train.clone().unwrap_or_else(others)
    }
}

impl<'a> Batch<'a> {
    pub fn new(x: Table<'a>, y: Table<'a>, weights: Option<Table<'a>>) -> Result<Self> {
        x.check_length("y", &y)?;
        weights.as_ref().map_or(Ok(()), |weights| x.check_weights(weights))?;
        if y.columns() == 0 {
            return Err(Error::Empty { argument: "y", what: "target", shape: y.shape() });
        }
        Ok(Self {
            x,
            y,
            weights,
            groups: Vec::new(),
            splits: Vec::new(),
            formula: None,
            times: None,
            inputs: None,
        })
    }

    /// For clusters, for cross-validation and for a fit to each group.
    pub fn with_groups(self, groups: Vec<Table<'a>>, splits: Vec<Split>) -> Result<Self> {
        groups.iter().try_for_each(|groups| self.x.check_length("groups", groups))?;
        let is_valid = |rows: &Vec<usize>| {
            rows.is_sorted() && rows.last().is_none_or(|&last| last < self.x.rows())
        };
        if !splits.iter().all(|split| split.train.iter().chain([&split.test]).all(is_valid)) {
            return Err(Error::Mismatch("cv must give X's own rows, in order".into()));
        }
        Ok(Self { groups, splits, ..self })
    }

    /// For errors over time, and for windows.
    pub fn with_times(self, times: Option<Table<'a>>) -> Result<Self> {
        times.iter().try_for_each(|times| self.x.check_length("on", times))?;
        Ok(Self { times, ..self })
    }

    #[must_use]
    pub fn with_formula(self, formula: Option<Arc<Formula>>) -> Self {
        Self { formula, ..self }
    }

    /// The same rows with another X, and perhaps another y.
    pub(crate) fn with_tables(&'a self, x: Table<'a>, y: Option<Table<'a>>) -> Result<Self> {
        Ok(Self {
            x,
            y: y.map_or_else(|| self.y.view(), Ok)?,
            weights: self.weights.as_ref().map(Table::view).transpose()?,
            groups: self.groups.iter().map(Table::view).collect::<Result<_>>()?,
            splits: self.splits.clone(),
            inputs: Some(&self.x),
            formula: None,
            times: self.times.as_ref().map(Table::view).transpose()?,
        })
    }

    /// The same X with another y, and other weights.
    pub(crate) fn reweighted(&'a self, y: Table<'a>, weights: Table<'a>) -> Result<Self> {
        let x = Table { spares: self.x.spares, ..self.x.view()? };
        Ok(Self { weights: Some(weights), inputs: self.inputs, ..self.with_tables(x, Some(y))? })
    }

    /// Of X and of y.
    pub fn shapes(&self) -> [(usize, usize); 2] {
        [self.x.shape(), self.y.shape()]
    }

    /// The tables of `groups`, as the user's `argument`, and that of any times.
    pub(crate) fn groups_as(&self, argument: &'static str) -> Vec<(&'static str, &Table<'a>)> {
        let times = self.times.iter().map(|table| ("on", table));
        self.groups.iter().map(|table| (argument, table)).chain(times).collect()
    }
}

impl Table<'_> {
    pub(crate) fn check_length(&self, argument: &'static str, other: &Table) -> Result<()> {
        if other.rows() == self.rows() {
            return Ok(());
        }
        Err(Error::Lengths { argument, rows: other.rows(), x_rows: self.rows() })
    }

    pub(crate) fn check_weights(&self, weights: &Table) -> Result<()> {
        if weights.columns() != 1 {
            return Err(Error::setting(
                "sample_weight's shape",
                weights.shape(),
                "one weight per row",
            ));
        }
        self.check_length("sample_weight", weights)
    }
}
