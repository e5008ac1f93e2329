//! The check loss, whose minimiser is a quantile (Koenker and Bassett 1978).

use super::context::Context;
use super::loss::Loss;
use super::point::Point;
use super::residuals::Residuals;
use crate::error::Result;
use crate::kernels::{dot, vectorised};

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

#[inline(always)]
fn slope(residual: f64, quantile: f64) -> f64 {
    if residual > 0.0 { 1.0 - quantile } else { -quantile }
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
        let quantile = self.quantiles[residuals.target.unwrap_or(0)];
        estimate.quantile = quantile;
        residuals.write_and_score(&mut estimate.residuals, gradient, cx, |range, own, scores| {
            let rows = own.iter().zip(&residuals.weights.values[range]);
            vectorised(
                #[inline(always)]
                || {
                    for ((&residual, weight), score) in rows.zip(&mut *scores) {
                        *score = weight * slope(residual, quantile);
                    }
                },
            );
            2.0 * dot(scores, own)
        })
    }

    #[inline]
    fn psi(&self, estimate: &Estimate, _row: usize, residual: f64) -> f64 {
        slope(residual, estimate.quantile)
    }
}
