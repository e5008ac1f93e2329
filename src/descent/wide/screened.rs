//! The step for an L1 penalty or bounds, from the rows: one round on the moments of a working set.

use std::collections::HashSet;
use std::sync::Arc;

use super::monitored::Monitored;
use super::preconditioner::Preconditioner;
use crate::descent::l1::{Rounds, descend_on_working_sets, working_set};
use crate::descent::minimise::{Accuracy, Solution};
use crate::descent::rule::{Gradient, Rule};
use crate::descent::subproblem::{gather_columns, improve_on_moments};
use crate::error::Result;
use crate::objective::{Context, Face, FinePoint, NEAR, Penalty, Position, SquaredRows};
use crate::plan::room_on_rows;

type Objective = crate::objective::Objective<SquaredRows>;

/// A slope from precise residuals is right to this share of their size.
const SLOPE_ROUNDING: f64 = 16.0 * f64::EPSILON;

pub struct Screened {
    tol: f64,
    on_all_columns: Option<Monitored>,
    /// The face of each point that was optimal on its working set.
    visited: HashSet<Face>,
    is_optimal: bool,
}

impl Screened {
    pub fn new(tol: f64) -> Self {
        Self { tol, on_all_columns: None, visited: HashSet::new(), is_optimal: false }
    }
}

impl Rule<SquaredRows> for Screened {
    fn step(
        &mut self,
        objective: &Objective,
        at: &mut Position<SquaredRows>,
        cx: Context,
    ) -> Result<Gradient> {
        if self.is_optimal {
            return Ok(Gradient::Updated);
        }
        let support = Penalty::support(at.point.coefs()).count();
        let was_on_all = self.on_all_columns.is_some();
        let Some(room) =
            room_on_rows(objective.source.weights.live, objective.features(), support, was_on_all)
        else {
            let start = || Monitored::new(Arc::new(Preconditioner::diagonal(objective)), self.tol);
            return self.on_all_columns.get_or_insert_with(start).step(objective, at, cx);
        };
        self.on_all_columns = None;
        // Within a sum, the worst violators may all need others to give way.
        let room = if objective.penalty.is_separable() { room } else { objective.features() };
        let columns = working_set(objective, at, room);
        descend_on_working_sets(objective, at, columns, self, cx)?;
        Ok(Gradient::Updated)
    }

    fn distance(
        &mut self,
        objective: &Objective,
        at: &mut Position<SquaredRows>,
        cx: Context,
    ) -> Result<f64> {
        if let Some(rule) = &mut self.on_all_columns {
            return rule.distance(objective, at, cx);
        }
        let gradient = objective.scaled_gradient(at);
        // A loss that is only y's rounding has nothing left to give.
        self.is_optimal |=
            at.loss.sqrt() <= SLOPE_ROUNDING * objective.coordinates.target_size(at.target);
        if self.is_optimal || gradient == 0.0 {
            return Ok(0.0);
        }
        // Only a ridge term bounds the distance by the gradient.
        let bound = gradient / objective.least_curvature();
        Ok(if bound <= NEAR { gradient } else { bound.min(gradient.max(1.0)) })
    }
}

impl Rounds<SquaredRows> for Screened {
    fn solve(
        &mut self,
        objective: &Objective,
        columns: &[usize],
        target: usize,
        line: FinePoint,
        cx: Context,
    ) -> Result<Solution> {
        let Some(gram) = gather_columns(objective, columns, target, cx)? else {
            return Ok(Solution::unmoved(line));
        };
        let penalty = objective.penalty.of_columns(columns);
        let total_weight = objective.source.weights.total;
        improve_on_moments(gram, &penalty, total_weight, line, Accuracy::Inexact, cx)
    }

    /// It asks for no other round: that is the next step's, so the stopping rules see each one.
    fn review(
        &mut self,
        objective: &Objective,
        _: &[usize],
        at: &mut Position<SquaredRows>,
        is_optimal: bool,
        cx: Context,
    ) -> Result<Option<usize>> {
        if !is_optimal {
            objective.evaluate(at, cx)?;
            return Ok(None);
        }
        // On nearly dependent columns, a violation can lie far below the rounding of float64
        // residuals and still hide a long move. So these come from the coefficients in two words.
        let support: Vec<_> = Penalty::support(at.point.coefs()).collect();
        let (loss, gradient) =
            objective.evaluate_precisely(&at.fine_point(), Some(at.target), &support, cx)?;
        at.loss = loss;
        at.gradient = gradient.rounded();
        objective.add_multiplier(at);
        let coef = at.point.coefs();
        let holds = |j: usize| {
            Penalty::is_in_support(coef[j])
                || objective.violation(j, coef[j], at.gradient.coef[j]).abs()
                    <= SLOPE_ROUNDING * loss.sqrt()
        };
        // The same face comes back only if the worst violators were rounding.
        self.is_optimal =
            (0..coef.len()).all(holds) || !self.visited.insert(objective.penalty.face(coef));
        Ok(None)
    }
}
