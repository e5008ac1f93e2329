//! How many lags the errors over time take.

use super::checks::require;
use super::values::Settings;
use crate::error::Result;

impl Settings {
    /// Those of a panel. By default, fixest's rule.
    pub(crate) fn lags_for_panel(&self, times: usize) -> Result<usize> {
        let Some(lags) = self.lags else { return Ok(times.isqrt().isqrt()) };
        require(lags < times, "lags", lags, &format!("below the number of times ({times})"))
            .map(|()| lags)
    }

    /// Those of one series. By default, Newey and West's (1994) rule.
    pub(crate) fn lags_for(&self, rows: u64) -> Result<usize> {
        /// Keeps a result that should be whole from being rounded down.
        const ROUNDING: f64 = 1e-12;

        let Some(lags) = self.lags else {
            #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
            return Ok((4.0 * (rows as f64 / 100.0).powf(2.0 / 9.0) + ROUNDING) as usize);
        };
        require((lags as u64) < rows, "lags", lags, &format!("below the number of rows ({rows})"))
            .map(|()| lags)
    }
}
