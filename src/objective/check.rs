//! The check loss, whose minimiser is a quantile (Koenker and Bassett 1978).

use super::context::Context;
use super::loss::Loss;
use super::point::Point;
use super::residuals::{Residuals, average_scores};
use crate::error::Result;

#[derive(Clone)]
pub struct Check {
    /// One for each target.
    pub quantiles: Vec<f64>,
}

#[derive(Default)]
pub struct Estimate {
    /// `ŷ − y`, with 0 for the rows that don't count.
    pub residuals: Vec<f64>,
    quantile: f64,
}

impl Loss for Check {
    type Estimate = Estimate;
    const HAS_SERIAL_STEPS: bool = true;

    fn sweep(
        &self,
        residuals: Residuals,
        estimate: &mut Estimate,
        gradient: &mut Point,
        cx: Context,
    ) -> Result<f64> {
        let Residuals { weights, coordinates, target, .. } = residuals;

        estimate.quantile = self.quantiles[target.unwrap_or(0)];
        residuals.write(&mut estimate.residuals, cx)?;
        average_scores(weights, coordinates, gradient, cx, |range, scores| {
            let rows = estimate.residuals[range.clone()].iter().zip(&weights.values[range]);
            let mut sum = 0.0;
            for ((&residual, weight), score) in rows.zip(scores) {
                *score = weight * self.psi(estimate, 0, residual);
                sum += *score * residual;
            }
            2.0 * sum
        })
    }

    #[inline]
    fn psi(&self, estimate: &Estimate, _row: usize, residual: f64) -> f64 {
        f64::from(residual > 0.0) - estimate.quantile
    }
}
