//! How far a point is from the optimum, free of units.

use super::{Objective, Optimum, Position, Source, norm};
use crate::kernels::{TwoWord, TwoWordVec};
use crate::moments::Dependence;

impl Objective {
    /// The relative distance from the optimum, in standardised units. Without a closed form it
    /// is how far the optimality conditions are from holding.
    pub fn distance(&self, at: &Position) -> f64 {
        if let (Source::Moments(quadratic), Some(optimum), Some(factor)) =
            (&self.source, self.optima.get(at.target), &self.factor)
        {
            return self.distance_to(
                optimum,
                &factor.dependence,
                &quadratic.offsets.rounded()[..self.features()],
                at,
            );
        }
        let measured =
            if self.scale_has_vanished(at) { f64::MAX } else { self.scaled_gradient(at) };
        at.known_distance.map_or(measured, |known| known.min(measured))
    }

    /// Dependent columns are folded into the others, so that all equally good answers are one point.
    fn distance_to(
        &self,
        optimum: &Optimum,
        dependence: &Dependence,
        offsets: &[f64],
        at: &Position,
    ) -> f64 {
        let (coordinates, features) = (&self.coordinates, self.features());
        if at.theta == optimum.theta {
            return 0.0;
        }
        let size = |reduced: &TwoWordVec| {
            norm(
                dependence
                    .basis
                    .iter()
                    .zip(reduced.rounded())
                    .map(|(&j, c)| c * coordinates.spreads[j]),
            )
        };
        let mut gap = dependence.reduce(|j| at.theta[j].into());
        gap.add_scaled(-TwoWord::ONE, &optimum.reduced);
        let error = |j: usize| at.theta[j] - optimum.theta[j];
        let offsets = offsets.iter().enumerate().map(|(j, offset)| offset * error(j));
        // Small steps on a large intercept are lost in its rounding, so its last digits are excused.
        let level =
            (error(features) + offsets.sum::<f64>()).abs() - 1e-12 * optimum.theta[features].abs();
        // The floor serves where the best coefficients are 0.
        let whole = size(&optimum.reduced).max(1e-3 * coordinates.target_size(at.target));
        let distance = size(&gap).hypot(level.max(0.0)) / whole;
        // Where a dependence holds only to rounding, the optimum is itself that uncertain.
        if distance <= (10.0 * dependence.blur).min(1e-5) { 0.0 } else { distance }
    }

    /// For Huber loss, the size of a typical residual. No row pulls harder than that.
    fn robust_size(&self, at: &Position) -> Option<f64> {
        let Source::Huber(_, huber) = &self.source else { return None };
        Some(huber.in_target_units(at.scale?))
    }

    /// Where most rows fit exactly, Huber's gradient is next to 0 however far the optimum is.
    pub fn scale_has_vanished(&self, at: &Position) -> bool {
        let whole = || self.coordinates.norm(&at.theta) + self.coordinates.target_size(at.target);
        self.robust_size(at).is_some_and(|size| size < 1e-6 * whole())
    }

    fn scaled_gradient(&self, at: &Position) -> f64 {
        let (coordinates, features) = (&self.coordinates, self.features());
        let level_slope = at.gradient[features];
        let slopes = (0..features).filter(|&j| coordinates.spreads[j] > 0.0).map(|j| {
            let slope = at.gradient[j] - coordinates.offsets[j] * level_slope;
            let curvature = coordinates.spreads[j].powi(2) + self.penalty.l2[j];
            self.penalty.steepest_slope(j, at.theta[j], slope) / curvature.sqrt()
        });
        // Large coefficients that cancel leave rounding in the gradient, and excuse only that much.
        let typical = coordinates.target_size(at.target);
        let whole = self.robust_size(at).map_or(typical, |size| size.min(typical))
            + 1e-4 * coordinates.norm(&at.theta);
        norm(slopes.chain([level_slope])) / whole
    }
}
