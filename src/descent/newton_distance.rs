//! How far a point is from the optimum of a quadratic: the length of Newton's step from there.

use std::sync::Arc;

use super::rule::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::{TwoWordVec, sum_over};
use crate::objective::{Context, Coordinates, FromMoments, Objective, Position};
use crate::solve::{Factored, Workspace};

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
    /// Newton's own steps work in these too. There is a step for each target.
    pub work: Workspace,
    pub steps: Vec<TwoWordVec>,
    /// Whether `steps` are those from the present points, which measuring may have found.
    has_steps: bool,
    iterates: Vec<Iterate>,
}

/// Where one target stands. Lengths are standardised.
#[derive(Clone, Default)]
struct Iterate {
    /// Of the point where the last Newton step would have landed.
    optimum_norm: f64,
    /// From there to the present point.
    gap: f64,
    error: BackwardError,
}

/// The largest slope, relative to the terms that make it.
#[derive(Clone, Default)]
struct BackwardError {
    on_basis: f64,
    /// Beyond what their rounding could give.
    on_other_columns: f64,
}

impl NewtonDistance {
    pub fn new(hessian: Arc<Factored>, targets: usize) -> Self {
        Self {
            hessian,
            work: Workspace::default(),
            steps: vec![TwoWordVec::default(); targets],
            has_steps: false,
            iterates: vec![Iterate::default(); targets],
        }
    }

    /// Leaves Newton's steps in `steps`, as closely as the factor gives them, for a caller who takes them.
    pub fn find_steps(
        &mut self,
        objective: &Objective<FromMoments>,
        positions: &[Position<FromMoments>],
    ) {
        if std::mem::take(&mut self.has_steps) {
            return;
        }
        for (slopes, at) in self.steps.iter_mut().zip(positions) {
            objective.centred_slopes(at, slopes);
        }
        self.hessian.factor.estimate_each(&mut self.steps, &mut self.work);
    }

    /// Of the farthest target, relative to its optimum. It is never less than the gradient's backward
    /// error, which doesn't rest on the factor.
    pub fn measure(
        &mut self,
        objective: &Objective<FromMoments>,
        positions: &[Position<FromMoments>],
    ) -> f64 {
        if !self.find_slopes(objective, positions) {
            return f64::MAX;
        }
        self.locate_optima(&objective.coordinates, positions);
        self.farthest(&objective.coordinates, positions)
    }

    /// Leaves them in `steps`, and says whether every loss is finite.
    fn find_slopes(
        &mut self,
        objective: &Objective<FromMoments>,
        positions: &[Position<FromMoments>],
    ) -> bool {
        self.has_steps = false;
        for ((iterate, slopes), at) in self.iterates.iter_mut().zip(&mut self.steps).zip(positions)
        {
            objective.centred_slopes(at, slopes);
            iterate.error =
                BackwardError::new(&self.hessian, &objective.coordinates, at, slopes.rounded());
        }
        positions.iter().all(|at| at.loss.is_finite())
    }

    /// Turns the slopes into Newton's steps.
    fn locate_optima(&mut self, coordinates: &Coordinates, positions: &[Position<FromMoments>]) {
        let is_here = |own: &Iterate| own.error.on_basis <= GRADIENT_ROUNDING;
        self.has_steps = !self.iterates.iter().any(is_here);
        if !self.iterates.iter().all(is_here) {
            self.hessian.factor.estimate_each(&mut self.steps, &mut self.work);
        }
        for ((iterate, step), at) in self.iterates.iter_mut().zip(&mut self.steps).zip(positions) {
            if is_here(iterate) {
                step.refill_zeros(at.cache.coef.len());
            }
            let here = self.hessian.factor.folded(&at.cache.coef, &mut self.work);
            iterate.optimum_norm = coordinates.distance(here, step);
            iterate.gap = coordinates.norm(step.rounded());
        }
    }

    fn farthest(&self, coordinates: &Coordinates, positions: &[Position<FromMoments>]) -> f64 {
        let distances =
            self.iterates.iter().zip(positions).map(|(own, at)| own.distance(coordinates, at));
        let distance = distances.fold(0.0, f64::max);
        let uncertainty = (UNCERTAINTY_MARGIN * self.hessian.factor.dependence.relative_error)
            .min(MOST_UNCERTAINTY);
        if distance <= uncertainty.max(GRADIENT_ROUNDING) { 0.0 } else { distance }
    }
}

impl Iterate {
    /// The largest float if it is unknown.
    fn distance(&self, coordinates: &Coordinates, at: &Position<FromMoments>) -> f64 {
        let of_bias =
            (at.cache.mean_residual.hi.abs() - BIAS_ROUNDING * at.point.bias.abs()).max(0.0);
        let unit = self.optimum_norm.max(LEAST_NORM * coordinates.target_size(at.target));
        // A backward error can exceed the distance by a factor of the column count.
        let least =
            self.error.on_basis.max(self.error.on_other_columns) / coordinates.features() as f64;
        ((self.gap * self.gap + of_bias * of_bias).sqrt() / unit).max(least).min(f64::MAX)
    }
}

impl BackwardError {
    fn new(
        hessian: &Factored,
        coordinates: &Coordinates,
        at: &Position<FromMoments>,
        slopes: &[f64],
    ) -> Self {
        let Factored { gram, norms, factor, .. } = hessian;
        let dependence = &factor.dependence;
        let terms = sum_over([at.point.coefs(), norms], |[coef, norm]| coef.abs() * norm);
        // For a constant target, the terms shrink as fast as the slopes do.
        let least = LEAST_NORM * coordinates.target_size(at.target) * gram.weight.hi.sqrt();
        let size = gram.norm(gram.size() + at.target).max(least) + terms;
        let beyond =
            |j: usize, excused: f64| (slopes[j].abs() - excused) / norms[j].max(f64::MIN_POSITIVE);
        let residual_norm = (at.loss * gram.weight.hi).sqrt();
        let related = dependence.relations.iter().map(|r| (r.column, r.error + r.noise));
        let constant = dependence.constant.iter().map(|&j| (j, gram.rounding[j].own));
        let on_others = related.chain(constant).map(|(j, error)| beyond(j, error * residual_norm));
        // A comparison is quicker than a division, which few of the columns then need.
        let on_basis = dependence.basis.iter().fold(0.0, |most, &j| {
            if slopes[j].abs() > most * norms[j] { beyond(j, 0.0).max(most) } else { most }
        });
        let relative = |largest: f64| if largest > 0.0 { largest / size } else { 0.0 };
        Self {
            on_basis: relative(on_basis),
            on_other_columns: relative(on_others.fold(0.0, f64::max)),
        }
    }
}

/// A gradient rule on a quadratic whose Hessian is factored.
pub struct WithNewtonDistance {
    rule: Box<dyn Rule<FromMoments>>,
    newton: NewtonDistance,
    last_solve: Option<Landing>,
}

/// Where a Newton step would have landed.
struct Landing {
    /// With dependent columns folded into the others, so that equally good answers are one point.
    optimum: TwoWordVec,
    step_norm: f64,
}

impl WithNewtonDistance {
    pub fn new(rule: Box<dyn Rule<FromMoments>>, hessian: Arc<Factored>) -> Self {
        Self { rule, newton: NewtonDistance::new(hessian, 1), last_solve: None }
    }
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
        let Self { newton, last_solve, .. } = self;
        let coordinates = &objective.coordinates;
        let positions = std::slice::from_ref(at);
        if !newton.find_slopes(objective, positions) {
            return Ok(f64::MAX);
        }
        let here = newton.hessian.factor.folded(&at.cache.coef, &mut newton.work);
        let gap = |own: &Landing| (coordinates.distance(here, &own.optimum), own.step_norm);
        match last_solve.as_ref().map(gap) {
            Some((gap, step_norm)) if gap * APPROACH > step_norm => newton.iterates[0].gap = gap,
            _ => {
                let mut optimum = here.clone();
                newton.locate_optima(coordinates, positions);
                optimum.subtract(&newton.steps[0]);
                let step_norm = coordinates.norm(newton.steps[0].rounded());
                *last_solve = Some(Landing { optimum, step_norm });
            }
        }
        Ok(newton.farthest(coordinates, positions))
    }
}
