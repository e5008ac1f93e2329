//! How far a point is from the optimum of a quadratic: the length of Newton's step from there.

use std::sync::Arc;

use super::rule::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::objective::{Context, Coordinates, FromMoments, Objective, Position};
use crate::solve::Factored;
use crate::solve::Workspace;

/// A gradient this small beside its terms is their rounding in two words.
const GRADIENT_ROUNDING: f64 = 1e-29;
/// Small steps on a large intercept are lost in its rounding, so this share of it is excused.
const BIAS_ROUNDING: f64 = 1e-12;
/// Where the best coefficients are 0, distances are relative to this share of y's size.
const LEAST_NORM: f64 = 1e-3;
/// Where a dependence holds only to rounding, the optimum is itself uncertain: by this many times
/// the relations' error, up to the most.
const UNCERTAINTY_MARGIN: f64 = 10.0;
const MOST_UNCERTAINTY: f64 = 1e-5;
/// Every Newton step heads for the same point, to the factor's four digits or more. So for slower
/// descents it is worked out anew only when they have come this many times closer.
const APPROACH: f64 = 100.0;

pub struct NewtonDistance {
    pub hessian: Arc<Factored>,
    /// Newton's own steps work in it too.
    pub work: Workspace,
    /// Where the last Newton step would have landed, with dependent columns folded into the others
    /// so that equally good answers are one point.
    optimum: TwoWordVec,
    /// The standardised norms of that point, and of that step.
    optimum_norm: f64,
    step_norm: f64,
    /// The present point, folded likewise.
    folded: TwoWordVec,
    slopes: TwoWordVec,
}

/// The largest slope, relative to the terms that make it.
struct BackwardError {
    on_basis: f64,
    /// Beyond what their rounding could give.
    on_other_columns: f64,
}

impl NewtonDistance {
    pub fn new(hessian: Arc<Factored>) -> Self {
        Self {
            hessian,
            work: Workspace::default(),
            optimum: TwoWordVec::default(),
            optimum_norm: 0.0,
            step_norm: 0.0,
            folded: TwoWordVec::default(),
            slopes: TwoWordVec::default(),
        }
    }

    /// Relative to the optimum. It is never less than the gradient's backward error, which doesn't
    /// rest on the factor.
    pub fn measure(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &Position<FromMoments>,
    ) -> f64 {
        if !at.loss.is_finite() {
            return f64::MAX;
        }
        let coordinates = &objective.coordinates;
        self.slopes.refill(objective.centred_slopes(at));
        let error = self.backward_error(at);
        self.folded.refill(at.cache.coef.iter());
        self.hessian.factor.fold(&mut self.folded, &mut self.work);

        let pairs = self.folded.iter().zip(self.optimum.iter()).zip(&coordinates.spreads);
        let squares = pairs.map(|((here, there), spread)| ((here - there).hi * spread).powi(2));
        let mut of_coef = squares.sum::<f64>().sqrt();
        if of_coef * APPROACH <= self.step_norm {
            self.locate_optimum(coordinates, error.on_basis <= GRADIENT_ROUNDING);
            of_coef = self.step_norm;
        }
        let of_bias =
            (at.cache.mean_residual.hi.abs() - BIAS_ROUNDING * at.point.bias.abs()).max(0.0);
        let unit = self.optimum_norm.max(LEAST_NORM * coordinates.target_size(at.target));
        // A backward error can exceed the distance by a factor of the column count.
        let least = error.on_basis.max(error.on_other_columns) / objective.features() as f64;
        let distance = ((of_coef * of_coef + of_bias * of_bias).sqrt() / unit).max(least);
        let uncertainty = (UNCERTAINTY_MARGIN * self.hessian.factor.dependence.relative_error)
            .min(MOST_UNCERTAINTY);
        if distance <= uncertainty.max(GRADIENT_ROUNDING) { 0.0 } else { distance }
    }

    /// Turns the slopes into Newton's step.
    fn locate_optimum(&mut self, coordinates: &Coordinates, is_here: bool) {
        let step = &mut self.slopes;
        if is_here {
            step.refill_zeros(self.folded.len());
        } else {
            self.hessian.factor.estimate(step, &mut self.work);
        }
        self.optimum.refill(self.folded.iter().zip(step.iter()).map(|(here, step)| here - step));
        self.step_norm = coordinates.norm(step.rounded());
        self.optimum_norm = coordinates.norm(self.optimum.rounded());
    }

    fn backward_error(&self, at: &Position<FromMoments>) -> BackwardError {
        let Factored { gram, norms, factor, .. } = &*self.hessian;
        let dependence = &factor.dependence;
        let terms = at.point.coefs().iter().zip(norms).map(|(coef, norm)| coef.abs() * norm);
        let size = gram.norm(gram.size() + at.target) + terms.sum::<f64>();
        let beyond = |j: usize, excused: f64| {
            (self.slopes.hi[j].abs() - excused) / norms[j].max(f64::MIN_POSITIVE)
        };
        let residual_norm = (at.loss * gram.weight.hi).sqrt();
        let related = dependence.relations.iter().map(|r| (r.column, r.error + r.noise));
        let constant = dependence.constant.iter().map(|&j| (j, gram.rounding[j].own));
        let on_others = related.chain(constant).map(|(j, error)| beyond(j, error * residual_norm));
        let on_basis = dependence.basis.iter().map(|&j| beyond(j, 0.0));
        let relative = |largest: f64| if largest > 0.0 { largest / size } else { 0.0 };
        BackwardError {
            on_basis: relative(on_basis.fold(0.0, f64::max)),
            on_other_columns: relative(on_others.fold(0.0, f64::max)),
        }
    }
}

/// A gradient rule on a quadratic whose Hessian is factored.
pub struct WithNewtonDistance {
    pub rule: Box<dyn Rule<FromMoments>>,
    pub distance: NewtonDistance,
}

impl Rule<FromMoments> for WithNewtonDistance {
    fn step(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        cx: Context,
    ) -> Result<Gradient> {
        self.rule.step(objective, at, cx)
    }

    fn distance(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        _: Context,
    ) -> Result<f64> {
        Ok(self.distance.measure(objective, at))
    }
}
