//! How far a point is from the optimum, free of units, where only the gradient can tell.

use super::{Loss, Objective, Position, Source, norm};

/// Counts as near the optimum. The loss is quadratic in the distance, so float64 sees it stop
/// falling about a hundred times closer than this.
pub const NEAR: f64 = 1e-6;
/// Large coefficients that cancel leave rounding in the gradient. This share of their norm is
/// added to its unit, which excuses that much and no more.
const CANCELLATION: f64 = 1e-4;
/// A robust scale this small beside the fit means that most rows fit exactly.
const VANISHED_SCALE: f64 = 1e-6;

impl<S: Source> Objective<S> {
    pub fn distance(&self, at: &mut Position<S>) -> f64 {
        S::distance(self, at)
    }

    /// Where most rows fit exactly, a robust gradient is next to 0 however far the optimum is.
    pub fn scale_has_vanished(&self, at: &Position<S>) -> bool {
        let whole =
            || self.coordinates.norm(at.point.coefs()) + self.coordinates.target_size(at.target);
        let typical = self.source.loss().typical_residual(&at.estimate);
        typical.is_some_and(|size| size < VANISHED_SCALE * whole())
    }

    /// How far the optimality conditions are from holding: the norm of the least subgradient in
    /// standardised units, relative to y's spread or to a robust scale.
    pub fn scaled_gradient(&self, at: &Position<S>) -> f64 {
        let coordinates = &self.coordinates;
        let slopes = (0..self.features()).filter(|&j| coordinates.spreads[j] > 0.0).map(|j| {
            let slope = at.gradient.coef[j] - coordinates.offsets[j] * at.gradient.level;
            let curvature = coordinates.spreads[j].powi(2) + self.penalty.l2[j];
            self.penalty.least_subgradient(j, at.point.coef[j], slope) / curvature.sqrt()
        });
        let spread = coordinates.target_size(at.target);
        let typical = self.source.loss().typical_residual(&at.estimate);
        let unit = typical.map_or(spread, |size| size.min(spread))
            + CANCELLATION * coordinates.norm(at.point.coefs());
        norm(slopes.chain([at.gradient.level])) / unit
    }
}
