//! What a residual costs.

use super::{Context, Errors, Point, RowWeights};
use crate::error::Result;

pub trait Loss: Clone + Send + Sync + 'static {
    /// What it estimates from the residuals at a point, beside the line.
    type Estimate: Default + Send + Sync;

    /// Writes the gradient of half the mean loss over the rows, and returns that mean.
    fn sweep(
        &self,
        rows: &RowWeights,
        errors: Errors,
        estimate: &mut Self::Estimate,
        gradient: &mut Point,
        cx: Context,
    ) -> Result<f64>;

    /// The share of its weight that a row keeps in the gradient, ψ(r)/r.
    fn share(&self, _estimate: &Self::Estimate, _row: usize, _residual: f64) -> f64 {
        1.0
    }

    /// For a robust loss, the scale of the residuals, weighted as the user weighted them.
    fn scale(&self, _estimate: &Self::Estimate) -> Option<f64> {
        None
    }

    /// For a robust loss, the residual of a typical row. No row pulls much harder than that.
    fn typical_residual(&self, _estimate: &Self::Estimate) -> Option<f64> {
        None
    }
}

#[derive(Clone)]
pub struct Squared;

impl Loss for Squared {
    type Estimate = ();

    fn sweep(
        &self,
        rows: &RowWeights,
        errors: Errors,
        (): &mut (),
        gradient: &mut Point,
        cx: Context,
    ) -> Result<f64> {
        rows.sweep_squares(errors, gradient, cx)
    }
}
