//! Each row's whitened entries, and its leverage.

use faer::{Mat, MatRef};

use super::design::{Design, LevelledRows};
use crate::error::Result;
use crate::kernels::{Workers, dot};
use crate::solve::Leverage;

impl Design<'_> {
    /// The whitened rows, and the kept columns' part of their leverages for a weight of 1. That is
    /// NaN for a row whose prediction the data can't identify.
    pub fn whitened(&self, span: &LevelledRows) -> Result<(Mat<f64>, Vec<f64>)> {
        let Self { covariance, .. } = self;
        let means = &covariance.means;
        let centre = &covariance.gram().centre;
        let size = self.size();
        let count = span.rows.len();
        let by_column;
        let by_row;
        let centred = if self.categories.is_empty() {
            by_column = self.centred_by_column(span, means)?;
            MatRef::from_row_major_slice(&by_column, size, count)
        } else {
            by_row = self.centred_by_row(span, means)?;
            by_row.matrix().transpose()
        };
        let whitened = covariance.whitened_deviations(centred);
        let leverage = |i: usize| {
            let entry = |j: usize| centred[(1 + j, i)] + (means.hi[j] - centre.hi[j]);
            // An exact entry is still rounded on its way to a step.
            let rounding = |j: usize| {
                let size = (entry(j) + centre.hi[j]).abs() + (means.hi[j] - centre.hi[j]).abs();
                self.x().precision(j).epsilon.max(f64::EPSILON) * size
            };
            let slopes = &whitened.col_as_slice(i)[1..];
            let square = dot(slopes, slopes);
            if covariance.is_estimable(square, entry, rounding) { square } else { f64::NAN }
        };
        let leverages = (0..span.rows.len()).map(leverage).collect();
        Ok((whitened, leverages))
    }

    /// The constant's or the eliminated levels' part of a row's leverage. Among many levels it costs
    /// a solve, unless there is a `table`.
    #[inline]
    pub fn level_leverage(
        &self,
        span: &LevelledRows,
        i: usize,
        table: Option<&Leverage>,
        workers: &Workers,
    ) -> Result<f64> {
        let Self { covariance, .. } = self;
        let Some(elimination) = covariance.elimination() else {
            return Ok(covariance.baseline.unit_error.powi(2));
        };
        let is_known = span.dummies(i).all(|(level, _)| level < covariance.state().levels.count());
        if !(is_known && covariance.are_estimable(span.dummies(i))) {
            return Ok(f64::NAN);
        }
        match table {
            Some(leverage) => {
                Ok(leverage.of(&elimination.network, span.dummies(i).map(|own| own.0)))
            }
            None => elimination.network.leverage_of(&span.dummies(i).collect::<Vec<_>>(), workers),
        }
    }

    /// The whitened rows, and their leverages for a weight of 1.
    pub fn leverages(
        &self,
        span: &LevelledRows,
        workers: &Workers,
    ) -> Result<(Mat<f64>, Vec<f64>)> {
        let (whitened, mut leverages) = self.whitened(span)?;
        let table = self.covariance.level_leverage(workers)?;
        for (i, leverage) in leverages.iter_mut().enumerate() {
            *leverage += self.level_leverage(span, i, table, workers)?;
        }
        Ok((whitened, leverages))
    }
}
