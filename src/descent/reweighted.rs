//! The step for a robust loss: iteratively reweighted least squares.
//!
//! Squared loss with the working weights lies above the loss and touches it at θ, so
//! its minimiser is a safe next point, and the way there tells how far the optimum is.

use super::eliminating::improve_on_state;
use super::l1::project;
use super::minimise::{Accuracy, Solution, improve};
use super::relaxation::Relaxation;
use super::rule::{Gradient, Rule};
use crate::error::{Error, Result};
use crate::objective::{
    Context, FinePoint, FromRows, NEAR, Objective, Point, Position, RobustLoss, RowWeights,
};
use crate::plan::{eliminated_under_uneven_weights, reweights_on_state};
use crate::solve::Roles;
use crate::state::Layout;
use crate::table::{Rows, Table};

/// From this distance on, each step's least-squares fit is exact. One that stops early can miss a
/// weak direction, and its length then says nothing of the distance.
const CLOSE: f64 = 1e-4;
/// Any share of a step below 2 lowers the bounding quadratic. With kinks, none above 1 is sure to.
const MOST_RELAXATION: f64 = 1.5;
/// Steps within the residuals' rounding are only that, once so many in a row are not the shortest yet.
const MOST_IDLE_STEPS: usize = 4;

#[derive(Default)]
pub struct Reweighted {
    /// The categories that each least-squares fit eliminates.
    eliminated: Vec<usize>,
    has_begun: bool,
    relaxation: Relaxation,
    /// The typical residual before the last step.
    typical_before: f64,
    /// The length of the last full step, in standardised units.
    last_length: f64,
    /// The same, relative to the fit.
    last_relative: Option<f64>,
    /// Whether that step's least-squares fit was optimal.
    was_exact: bool,
    /// Whether it was also short, or no shorter than the one before.
    has_settled: bool,
    shortest: Option<f64>,
    /// The exact steps in a row that were within the residuals' rounding, and not the shortest.
    idle_steps: usize,
}

impl<L: RobustLoss> Rule<FromRows<L>> for Reweighted {
    fn step(
        &mut self,
        objective: &Objective<FromRows<L>>,
        at: &mut Position<FromRows<L>>,
        cx: Context,
    ) -> Result<Gradient> {
        let solution = match self.least_squares(objective, at, cx) {
            // A scale near 0 makes the weights too uneven to eliminate several categories.
            Err(Error::WeakLinks) if self.has_begun => {
                self.eliminated = eliminated_under_uneven_weights(&self.roles(objective, cx)?)?;
                self.least_squares(objective, at, cx)?
            }
            other => other?,
        };
        self.typical_before = typical_residual(objective, at);
        let goal = objective.start(solution.line, at.target).rounded();
        if !self.has_begun {
            self.has_begun = true;
            at.point = goal;
            return Ok(Gradient::Stale);
        }

        let mut step = goal.clone();
        step.combine(&at.point, |to, from| to - from);
        let mut standardised = step.clone();
        standardised.coef *= &ndarray::aview1(&objective.coordinates.spreads);
        self.last_length = standardised.dot(&standardised).sqrt();
        let length = relative_length(objective, at, self.last_length, &goal);
        self.observe(length, residual_rounding(objective, at), solution.is_optimal);

        let penalty = &objective.penalty;
        let most = if penalty.is_smooth() { MOST_RELAXATION } else { 1.0 };
        let share = self.relaxation.share(standardised, most);
        let mut moved = FinePoint::from(&at.point);
        moved.add_scaled(share, &(&step).into());
        if share > 1.0 {
            project(goal.coefs(), &mut moved.coef, None, penalty);
        }
        at.point = moved.rounded();
        // A share of each step would never quite bring a coefficient to its kink.
        for j in (0..goal.coef.len()).filter(|&j| penalty.is_at_kink(j, goal.coef[j])) {
            at.point.coef[j] = goal.coef[j];
        }
        // Moving only some of them to a kink breaks their sum.
        if !penalty.meets_sum(at.point.coefs()) {
            at.point = goal;
        }
        penalty.confine(at.point.coefs_mut(), objective.step_scales.coefs());
        Ok(Gradient::Stale)
    }

    fn distance(
        &mut self,
        objective: &Objective<FromRows<L>>,
        at: &mut Position<FromRows<L>>,
        _: Context,
    ) -> Result<f64> {
        let gradient = objective.gradient_distance(at);
        let length = self.last_relative.unwrap_or(f64::MAX);
        if gradient == 0.0 || self.idle_steps >= MOST_IDLE_STEPS {
            return Ok(0.0);
        }
        let distance = if self.has_settled {
            gradient.min(length)
        } else if self.was_exact {
            length
        } else {
            gradient.min(length).max(CLOSE)
        };
        Ok(distance.max(self.scale_drift(objective, at)))
    }
}

impl Reweighted {
    pub fn eliminating(eliminated: Vec<usize>) -> Self {
        Self { eliminated, ..Self::default() }
    }

    fn roles<L: RobustLoss>(
        &self,
        objective: &Objective<FromRows<L>>,
        cx: Context,
    ) -> Result<Roles> {
        let layout = Layout::of(cx.rows()?.x);
        let fit_intercept = objective.coordinates.fit_intercept;
        Ok(Roles { layout, eliminated: self.eliminated.clone(), fit_intercept })
    }

    /// The first fit is not reweighted: residuals from the start say nothing of outliers.
    fn least_squares<L: RobustLoss>(
        &self,
        objective: &Objective<FromRows<L>>,
        at: &Position<FromRows<L>>,
        cx: Context,
    ) -> Result<Solution> {
        let FromRows { weights, loss } = &objective.source;
        let x = cx.rows()?.x;
        let least_scale = self.least_scale(objective, at);
        let working_weights = x.map_rows(cx.workers, |i| {
            let factor = if self.has_begun {
                loss.working_weight(&at.estimate, least_scale, i)
            } else {
                1.0
            };
            weights.values[i] * factor
        })?;
        let y = cx.rows()?.y.of_columns(&[at.target])?;
        let working_weights = Table::from(&working_weights[..]);
        let rows = Rows::screened(x, &y, &working_weights);
        let cx = Context { rows: Some(&rows), ..cx };

        let is_close = self.last_relative.is_some_and(|length| length < CLOSE)
            || objective.gradient_distance(at) < CLOSE;
        let accuracy = if is_close { Accuracy::Exact } else { Accuracy::Inexact };
        let line = objective.coordinates.line(at.fine_point(), at.target);
        let roles = self.roles(objective, cx)?;
        let is_wide = !reweights_on_state(rows.len(), roles.kept().len());
        if is_wide && objective.penalty.is_separable() {
            return fit_on_rows(objective, line, accuracy, cx);
        }
        improve_on_state(&rows, &roles, &objective.penalty, weights.total, line, accuracy, cx)
    }

    /// If most rows fit exactly whatever the line, the scale is 0 from the start. A residual that passed near 0
    /// would then seem to stay there. So the weights' scale falls only with the steps (Daubechies and others 2010).
    fn least_scale<L: RobustLoss>(
        &self,
        objective: &Objective<FromRows<L>>,
        at: &Position<FromRows<L>>,
    ) -> f64 {
        /// A scale below this share of y's size is rounding.
        const ROUNDING: f64 = 1e-13;
        const SHARE_OF_STEP: f64 = 1e-2;

        let size = objective.coordinates.target_size(at.target);
        let is_rounding = typical_residual(objective, at) <= ROUNDING * size;
        if is_rounding { SHARE_OF_STEP * self.last_length } else { 0.0 }
    }

    /// How far the last step moved the scale, beside y's size. A level that takes up a far outlier makes every
    /// step look short beside the fit, but not this. A slight rise is rounding and doesn't count, or the descent might never end.
    fn scale_drift<L: RobustLoss>(
        &self,
        objective: &Objective<FromRows<L>>,
        at: &Position<FromRows<L>>,
    ) -> f64 {
        let coordinates = &objective.coordinates;
        let scale = typical_residual(objective, at);
        let fall = self.typical_before - scale;
        let rise = -fall - f64::EPSILON * coordinates.norm(at.point.coefs());
        fall.max(rise) / (coordinates.target_size(at.target) + scale)
    }

    fn observe(&mut self, length: f64, rounding: f64, is_exact: bool) {
        let shortest = self.shortest.unwrap_or(f64::INFINITY);
        let is_idle = is_exact && (shortest..=rounding).contains(&length);
        self.idle_steps = if is_idle { self.idle_steps + 1 } else { 0 };
        if is_exact {
            self.shortest = Some(shortest.min(length));
        }
        let is_stuck = self.last_relative.is_some_and(|before| (before..CLOSE).contains(&length));
        self.has_settled = is_exact && (length <= NEAR || (self.was_exact && is_stuck));
        self.was_exact = is_exact;
        self.last_relative = Some(length);
    }
}

fn typical_residual<L: RobustLoss>(
    objective: &Objective<FromRows<L>>,
    at: &Position<FromRows<L>>,
) -> f64 {
    objective.source.loss.typical_residual(&at.estimate).unwrap_or(0.0)
}

/// Of a standardised step beyond y's rounding, beside the fit that it leads to.
fn relative_length<L: RobustLoss>(
    objective: &Objective<FromRows<L>>,
    at: &Position<FromRows<L>>,
    length: f64,
    goal: &Point,
) -> f64 {
    let loss = &objective.source.loss;
    let length = (length - loss.rounding(at.target)).max(0.0);
    length / (objective.coordinates.norm(goal.coefs()) + typical_residual(objective, at))
}

/// Beside y's size. Coefficients that cancel leave it in the weights, and so in every step.
fn residual_rounding<L: RobustLoss>(
    objective: &Objective<FromRows<L>>,
    at: &Position<FromRows<L>>,
) -> f64 {
    let coordinates = &objective.coordinates;
    let terms = coordinates.norm(at.point.coefs()) / coordinates.target_size(at.target);
    (f64::EPSILON * terms).min(NEAR)
}

fn fit_on_rows<L>(
    objective: &Objective<FromRows<L>>,
    line: FinePoint,
    accuracy: Accuracy,
    cx: Context,
) -> Result<Solution> {
    let weights = RowWeights::new(cx.rows()?, cx.workers)?;
    if weights.total == 0.0 {
        return Ok(Solution::unmoved(line));
    }
    let penalty = objective.penalty.scaled(objective.source.weights.total / weights.total);
    let reweighted = Objective::on_rows(weights, objective.coordinates.fit_intercept, penalty, cx)?;
    improve(reweighted, line, accuracy, cx)
}

/// A gradient rule on a robust loss. Its steps are no longer than the scale, so where most rows
/// fit exactly it can't move, and reweighting takes over.
pub struct WithReweighting<L: RobustLoss> {
    pub rule: Box<dyn Rule<FromRows<L>>>,
    pub reweighted: Reweighted,
}

impl<L: RobustLoss> Rule<FromRows<L>> for WithReweighting<L> {
    fn step(
        &mut self,
        objective: &Objective<FromRows<L>>,
        at: &mut Position<FromRows<L>>,
        cx: Context,
    ) -> Result<Gradient> {
        if objective.scale_has_vanished(at) {
            return self.reweighted.step(objective, at, cx);
        }
        self.reweighted.last_relative = None;
        self.rule.step(objective, at, cx)
    }

    fn distance(
        &mut self,
        objective: &Objective<FromRows<L>>,
        at: &mut Position<FromRows<L>>,
        cx: Context,
    ) -> Result<f64> {
        match self.reweighted.last_relative {
            Some(_) => self.reweighted.distance(objective, at, cx),
            None => Ok(objective.gradient_distance(at)),
        }
    }
}
