//! The arguments of a fit, with their lengths checked.

use super::Table;
use crate::error::{Error, Result};

pub struct Batch<'a> {
    pub(crate) x: Table<'a>,
    pub(crate) y: Table<'a>,
    pub(crate) weights: Option<Table<'a>>,
}

impl<'a> Batch<'a> {
    pub fn new(x: Table<'a>, y: Table<'a>, weights: Option<Table<'a>>) -> Result<Self> {
        x.check_length("y", &y)?;
        weights.as_ref().map_or(Ok(()), |weights| x.check_weights(weights))?;
        for (argument, what, table) in [("X", "feature", &x), ("y", "target", &y)] {
            if table.columns() == 0 {
                return Err(Error::Empty { argument, what, shape: table.shape() });
            }
        }
        Ok(Self { x, y, weights })
    }

    /// Of X and of y.
    pub fn shapes(&self) -> [(usize, usize); 2] {
        [self.x.shape(), self.y.shape()]
    }

    /// Why no row counts, for a batch where none does.
    pub(crate) fn emptiness(&self) -> Error {
        match (self.x.rows(), &self.weights) {
            (0, _) => Error::Empty { argument: "X", what: "sample", shape: self.x.shape() },
            (_, None) => Error::NoRows { reason: "every row has a missing value" },
            _ => Error::NoRows {
                reason: "every sample_weight is zero or its row has a missing value; \
                         give at least one complete row a positive weight",
            },
        }
    }
}

impl Table<'_> {
    fn check_length(&self, argument: &'static str, other: &Table) -> Result<()> {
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
