//! Split-conformal intervals (Lei et al. 2018), from the errors on rows that the fit never saw.
//!
//! A new row's error is as likely to fall in any of the n + 1 gaps among n such errors. So it is
//! at most the k-th smallest with a chance of k / (n + 1), whatever the fit and the noise are.

use ndarray::Array2;

use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Calibration {
    pub rows: usize,
    /// Whether each error is times the root of its row's weight.
    pub is_weighted: bool,
    /// For each target, the larger half of the errors' sizes, in order. No interval covers less.
    pub errors: Array2<f64>,
}

impl Calibration {
    /// How many errors are kept of so many rows.
    pub fn kept(rows: usize) -> usize {
        rows.div_ceil(2)
    }

    /// Half the width of an interval for a row of weight 1.
    pub(super) fn margin(&self, coverage: f64, target: usize) -> Result<f64> {
        /// Keeps a product that should be whole, such as 100 · 0.55, from being rounded up.
        const JUST_BELOW: f64 = 1.0 - 4.0 * f64::EPSILON;

        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
        // It is at most the rows.
        let rank = ((self.rows + 1) as f64 * coverage * JUST_BELOW).ceil() as usize;
        if rank <= self.rows {
            return Ok(self.errors[(target, self.errors.ncols() - 1 - (self.rows - rank))]);
        }
        let least = (coverage * JUST_BELOW / (1.0 - coverage * JUST_BELOW)).ceil();
        let highest = (1000 * self.rows / (self.rows + 1)) as f64 / 1000.0;
        let reason = format!(
            "level={coverage} needs at least {least} rows of calibration, and there were {}; \
             calibrate on more, or lower level to {highest}",
            self.rows
        );
        Err(Error::unavailable("predict_interval", reason))
    }
}
