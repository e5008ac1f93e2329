//! What a residual costs.

use super::context::Context;
use super::point::Point;
use super::residuals::Residuals;
use crate::error::Result;

pub trait Loss: Clone + Send + Sync + 'static {
    /// What it estimates from the residuals at a point, beside the line.
    type Estimate: Default + Send + Sync;

    /// Writes the gradient of half the mean loss over the rows, and returns that mean.
    fn sweep(
        &self,
        residuals: Residuals,
        estimate: &mut Self::Estimate,
        gradient: &mut Point,
        cx: Context,
    ) -> Result<f64>;

    /// ψ(r): the slope of half a row's loss.
    fn psi(&self, estimate: &Self::Estimate, row: usize, residual: f64) -> f64;

    /// For a robust loss, the scale of the residuals, weighted as the user weighted them.
    fn scale(&self, _estimate: &Self::Estimate) -> Option<f64> {
        None
    }

    /// For a robust loss, the residual of a typical row. No row pulls much harder than that.
    fn typical_residual(&self, _estimate: &Self::Estimate) -> Option<f64> {
        None
    }
}

/// A loss that reweighting can minimise. At any point, squared loss with the working weights
/// must lie above it, up to a constant, and touch it there.
pub trait RobustLoss: Loss {
    /// What a row's own weight is multiplied by, if the typical residual counts as at least `least`.
    fn working_weight(&self, estimate: &Self::Estimate, least: f64, row: usize) -> f64;

    /// The rounding of a typical value of a target. A shorter step is no step.
    fn rounding(&self, target: usize) -> f64;
}

#[derive(Clone)]
pub struct Squared;

impl Loss for Squared {
    type Estimate = ();

    fn sweep(
        &self,
        residuals: Residuals,
        (): &mut (),
        gradient: &mut Point,
        cx: Context,
    ) -> Result<f64> {
        residuals.sweep_squares(gradient, cx)
    }

    fn psi(&self, (): &(), _row: usize, residual: f64) -> f64 {
        residual
    }
}
