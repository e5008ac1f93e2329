//! How far a point is from the optimum, free of units, as far as the gradient can tell.

use super::loss::Loss;
use super::penalised::Objective;
use super::source::{Position, Source};

/// Counts as near the optimum. The loss is quadratic in the distance, so float64 sees it stop
/// falling about a hundred times closer than this.
pub const NEAR: f64 = 1e-6;
/// Large coefficients that cancel leave rounding in the gradient. This share of their norm is
/// added to its unit, which excuses that much and no more.
const CANCELLATION: f64 = 1e-4;
/// A robust scale this small beside the fit means that most rows fit exactly.
const VANISHED_SCALE: f64 = 1e-6;

impl<S: Source> Objective<S> {
    /// The scaled gradient, or the largest float where that says nothing.
    pub fn gradient_distance(&self, at: &Position<S>) -> f64 {
        if self.scale_has_vanished(at) { f64::MAX } else { self.scaled_gradient(at) }
    }

    /// Where most rows fit exactly, a robust gradient is next to 0 however far the optimum is.
    pub fn scale_has_vanished(&self, at: &Position<S>) -> bool {
        let whole =
            || self.coordinates.norm(at.point.coefs()) + self.coordinates.target_size(at.target);
        let typical = self.source.loss().typical_residual(&at.estimate);
        typical.is_some_and(|size| size < VANISHED_SCALE * whole())
    }

    /// How far the optimality conditions are from holding: the norm of the least subgradient in
    /// standardised units, relative to y's size or to a robust scale.
    pub fn scaled_gradient(&self, at: &Position<S>) -> f64 {
        let coordinates = &self.coordinates;
        let slopes = coordinates.varying().map(|j| {
            let slope = at.gradient.coef[j] - coordinates.offsets[j] * at.gradient.bias;
            let curvature = coordinates.spreads[j].powi(2) + self.penalty.curvature()[j];
            self.penalty.least_subgradient(j, at.point.coef[j], slope) / curvature.sqrt()
        });
        let target_size = coordinates.target_size(at.target);
        let typical = self.source.loss().typical_residual(&at.estimate);
        let unit = typical.map_or(target_size, |size| size.min(target_size))
            + CANCELLATION * coordinates.norm(at.point.coefs());
        let squares: f64 = slopes.chain([at.gradient.bias]).map(|slope| slope * slope).sum();
        squares.sqrt() / unit
    }
}
