//! How far a point is from the optimum of a quadratic: the length of Newton's step from there.

use super::from_moments::Notes;
use super::{Factored, FromMoments, Objective, Position, norm};
use crate::kernels::TwoWordVec;
use crate::solve::Workspace;

/// A gradient this small beside its terms is their rounding in two words.
const GRADIENT_ROUNDING: f64 = 1e-29;
/// Small steps on a large intercept are lost in its rounding, so this share of it is excused.
const LEVEL_ROUNDING: f64 = 1e-12;
/// Where the best coefficients are 0, distances are relative to this share of y's spread.
const LEAST_NORM: f64 = 1e-3;
/// Where a dependence holds only to rounding, the optimum is itself uncertain: by this many times
/// the relations' error, and at most by the second figure.
const UNCERTAINTY: (f64, f64) = (10.0, 1e-5);
/// Every Newton step heads for the same point, to the factor's four digits or more. So for slower
/// descents it is worked out anew only when they have come this many times closer.
const RESIGHT: f64 = 100.0;

/// Where the last Newton step would have landed, with dependent columns folded into the others so
/// that equally good answers are one point.
#[derive(Default)]
pub(super) struct Sighting {
    landing: TwoWordVec,
    /// The standardised length of that step, and of the landing point.
    length: f64,
    size: f64,
    slopes: TwoWordVec,
    gap: TwoWordVec,
    work: Workspace,
}

impl Objective<FromMoments> {
    /// Relative to the optimum. It is never less than the gradient's backward error, which doesn't
    /// rest on the factor.
    pub(super) fn newton_distance(
        &self,
        hessian: &Factored,
        at: &mut Position<FromMoments>,
    ) -> f64 {
        if !at.loss.is_finite() {
            return f64::MAX;
        }
        let (coordinates, factor) = (&self.coordinates, &hessian.factor);
        at.notes
            .sighting
            .slopes
            .refill(self.centred_slopes(&at.notes.residual_products, &at.notes.coef));
        let (on_basis, on_rest) = backward_errors(hessian, &at.notes, at.target, at.loss);
        let Notes {
            coef,
            mean_residual,
            sighting: Sighting { landing, length, size, slopes, gap, work },
            ..
        } = &mut at.notes;

        gap.refill(coef.iter());
        factor.fold(gap, work);
        let gaps = gap.iter().zip(landing.iter()).zip(&coordinates.spreads);
        let mut left = norm(gaps.map(|((here, there), spread)| (here - there).hi * spread));
        if left * RESIGHT <= *length {
            if on_basis <= GRADIENT_ROUNDING {
                slopes.refill_zeros(coef.len());
            } else {
                factor.estimate(slopes, work);
            }
            landing.refill(gap.iter().zip(slopes.iter()).map(|(here, step)| here - step));
            (*length, *size) =
                (coordinates.norm(slopes.rounded()), coordinates.norm(landing.rounded()));
            left = *length;
        }

        let level = mean_residual.hi.abs() - LEVEL_ROUNDING * at.point.level.abs();
        let unit = size.max(LEAST_NORM * coordinates.target_size(at.target));
        // A backward error can exceed the distance by a factor of the column count.
        let distance = (norm([left, level.max(0.0)].into_iter()) / unit)
            .max(on_basis.max(on_rest) / self.features() as f64);
        let uncertainty = (UNCERTAINTY.0 * factor.dependence.relative_error).min(UNCERTAINTY.1);
        if distance <= uncertainty.max(GRADIENT_ROUNDING) { 0.0 } else { distance }
    }
}

/// The largest slope, relative to the terms that make it: on the basis, and on the other columns
/// beyond what their rounding could give.
fn backward_errors(hessian: &Factored, notes: &Notes, target: usize, loss: f64) -> (f64, f64) {
    let (norms, gram, dependence) = (&hessian.norms, &*hessian.gram, &hessian.factor.dependence);
    let terms = notes.coef.rounded().iter().zip(norms).map(|(coef, norm)| coef.abs() * norm);
    let size = gram.norm(gram.size() + target) + terms.sum::<f64>();
    let beyond = |j: usize, excused: f64| {
        (notes.sighting.slopes.hi[j].abs() - excused) / norms[j].max(f64::MIN_POSITIVE)
    };
    let residual_norm = (loss * gram.weight.hi).sqrt();
    let related = dependence.relations.iter().map(|r| (r.column, r.error + r.noise));
    let constant = dependence.constant.iter().map(|&j| (j, gram.rounding[j].own));
    let on_rest = related.chain(constant).map(|(j, error)| beyond(j, error * residual_norm));
    let on_basis = dependence.basis.iter().map(|&j| beyond(j, 0.0));
    let relative = |largest: f64| if largest > 0.0 { largest / size } else { 0.0 };
    (relative(on_basis.fold(0.0, f64::max)), relative(on_rest.fold(0.0, f64::max)))
}
