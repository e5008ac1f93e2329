//! Checks the rows for many fits, and finds each row's group.

use std::ops::Range;

use super::columns::SharedColumns;
use crate::design::{
    Expanded, Schema, refuse_constrained_levels, refuse_instruments, whole_schema,
};
use crate::error::{Error, NAME_BYTES, Result, require_memory, zeros};
use crate::kernels::Workers;
use crate::observer::{Observer, workers};
use crate::plan::MOST_COLUMNS;
use crate::settings::{Missing, Settings};
use crate::state::{Census, Clock};
use crate::table::{Batch, NO_KEY, Rows, Table, missing_label, sorted_keys};
use crate::terms::Expansion;

/// A batch that is fit to use, under settings that have been checked.
pub struct Survey<'a> {
    pub settings: &'a Settings,
    /// The method that was called.
    pub what: &'static str,
    pub rows: Rows<'a>,
    pub schema: Schema,
    pub columns: SharedColumns,
    pub counts: Vec<bool>,
    /// Each row's group, or none at all without `by`.
    pub keys: Vec<u32>,
    pub groups: usize,
    /// For windows with a `halflife`.
    pub clock: Option<Clock>,
}

/// Only those of the settings that define least squares or a ridge, solved exactly.
fn least_squares(own: &Settings) -> Settings {
    Settings {
        fit_intercept: own.fit_intercept,
        alpha: own.alpha.clone(),
        standardize: own.standardize,
        missing: own.missing,
        formula: own.formula.clone(),
        cv: own.cv,
        halflife: own.halflife,
        l1_ratio: if own.is_penalised() { 0.0 } else { own.l1_ratio },
        ..Settings::default()
    }
}

impl<'a> Survey<'a> {
    pub fn new(
        settings: &'a Settings,
        what: &'static str,
        batch: &'a Expanded<'a>,
        workers: &Workers,
    ) -> Result<Self> {
        let x = &batch.x;
        let rows = Rows::new(batch, settings.missing, workers)?;
        if x.columns() > MOST_COLUMNS {
            return Err(Error::Limit {
                what: "X's column count",
                size: x.columns() as u128,
                limit: MOST_COLUMNS,
                remedy: "use fewer",
            });
        }
        let schema = whole_schema(settings, batch, &rows, workers)?;
        refuse_instruments(what, &schema)?;
        refuse_constrained_levels(what, settings, &schema)?;
        schema.expansion().map_or(Ok(()), |own| own.require_refilling(what))?;
        let mut counts = zeros(rows.len())?;
        workers.for_each(x.chunks_of(&mut counts, 1), |(range, counts)| {
            counts
                .iter_mut()
                .zip(rows.screen_with_levels(range)?)
                .for_each(|(counts, weight)| *counts = weight > 0.0);
            Ok(())
        })?;
        let (keys, groups) = group_keys(&batch.groups, workers)?;
        if settings.missing == Missing::Raise
            && let Some(row) = keys.iter().position(|&key| key == NO_KEY)
        {
            return Err(missing_label("by", row));
        }
        if !counts.contains(&true) {
            return Err(batch.emptiness_with(&batch.groups_as("by")));
        }
        let columns = SharedColumns::new(&schema, settings);
        Ok(Self { settings, what, rows, schema, columns, counts, keys, groups, clock: None })
    }

    /// Whether the settings ask for no more than the solution of the normal equations.
    pub fn is_least_squares(&self) -> bool {
        self.filling().is_none() && least_squares(self.settings).difference(self.settings).is_none()
    }

    /// What knows the gaps among the numbers, if there are any to fill.
    pub fn filling(&self) -> Option<&Expansion> {
        self.schema.expansion().filter(|own| own.has_gaps())
    }

    /// The rows of a window that are summed.
    pub fn remembered(&self, span: &Range<usize>) -> Range<usize> {
        self.clock.as_ref().map_or(span.clone(), |clock| clock.remembered(span.clone()))
    }

    /// One past the last group, for a row that has none.
    pub fn group(&self, row: usize) -> usize {
        self.keys.get(row).map_or(0, |&key| (key as usize).min(self.groups))
    }

    /// Warns if most rows had a gap. Only so many are `kept` by any fit.
    pub fn warn_of_dropped_rows(
        &self,
        batch: &Batch,
        on: Option<&Table>,
        kept: usize,
        observer: &dyn Observer,
    ) -> Result<()> {
        if self.settings.missing == Missing::Raise || 2 * kept >= batch.x.rows() {
            return Ok(());
        }
        let mut labels: Vec<(_, &Table)> = Vec::new();
        labels.extend(batch.groups.iter().map(|keys| ("by", keys)));
        labels.extend(on.map(|dates| ("on", dates)));
        let workers = workers(self.settings.reading(), observer)?;
        let census = Census::with_labels(self.settings, batch, &labels, kept as u64, &workers)?;
        census.heavy_loss(kept as u64).into_iter().for_each(|warning| observer.warn(warning));
        Ok(())
    }
}

/// `sorted_keys`, if there is the memory for their names.
pub fn group_keys(by: &[Table], workers: &Workers) -> Result<(Vec<u32>, usize)> {
    let names: usize = by.iter().filter_map(Table::dictionary).map(|own| own.entries.len()).sum();
    let rows = by.first().map_or(0, Table::rows);
    require_memory(NAME_BYTES * names + size_of::<u32>() * rows)?;
    sorted_keys(by, workers)
}
