//! The step for an L1 penalty or bounds, from the rows.
//!
//! Few coefficients are usually nonzero. So each step gathers the moments of those columns and of
//! the worst violators of the optimality conditions, and descends on these.

use std::collections::HashSet;

use super::conjugate::Conjugate;
use super::face::signs;
use super::subproblem::Subproblem;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::moments::MOST_FEATURES;
use crate::objective::{Context, FinePoint, FromRows, NEAR, Objective, Position, Squared};

type Rows = FromRows<Squared>;

/// With more nonzero coefficients than this, steps on all the columns of a wide table are the
/// cheaper: with more columns than rows, and with fewer, where those steps do well.
const MOST_COLUMNS: (usize, usize) = (1024, 256);
const FEWEST_ENTERING: usize = 32;
/// A slope from precise residuals is right to this share of their size.
const SLOPE_ROUNDING: f64 = 16.0 * f64::EPSILON;

pub struct WorkingSet {
    tol: f64,
    on_all_columns: Option<Conjugate>,
    /// The signs at each point that was optimal on its working set.
    visited: HashSet<Vec<i8>>,
    is_optimal: bool,
}

impl WorkingSet {
    pub fn new(tol: f64) -> Self {
        Self { tol, on_all_columns: None, visited: HashSet::new(), is_optimal: false }
    }

    /// On nearly dependent columns, a violation can lie far below the rounding of float64
    /// residuals and still hide a long move. So these come from the coefficients in two words.
    fn check_optimality(
        &mut self,
        objective: &Objective<Rows>,
        at: &mut Position<Rows>,
        cx: Context,
    ) -> Result<()> {
        let (nonzero, zeros): (Vec<_>, Vec<_>) =
            (0..objective.features()).partition(|&j| at.point.coef[j] != 0.0);
        let (loss, gradient) =
            objective.evaluate_precisely(&at.fine_point(), Some(at.target), &nonzero, cx)?;
        (at.loss, at.gradient) = (loss, gradient.rounded());
        let holds = |&j: &usize| {
            objective.violation(j, at.gradient.coef[j]).abs() <= SLOPE_ROUNDING * loss.sqrt()
        };
        // The same signs come back only if the worst violators were rounding.
        self.is_optimal = zeros.iter().all(holds) || !self.visited.insert(signs(at.point.coefs()));
        Ok(())
    }
}

impl Rule<Rows> for WorkingSet {
    fn step(
        &mut self,
        objective: &Objective<Rows>,
        at: &mut Position<Rows>,
        cx: Context,
    ) -> Result<Gradient> {
        if self.is_optimal {
            return Ok(Gradient::Updated);
        }
        let (coordinates, weights) = (&objective.coordinates, &objective.source.weights);
        let most = match objective.features() {
            ..=MOST_FEATURES => usize::MAX,
            features if weights.live > features => MOST_COLUMNS.1,
            _ => MOST_COLUMNS.0,
        };
        let nonzero = at.point.coef.iter().filter(|&&coef| coef != 0.0).count();
        if nonzero + FEWEST_ENTERING > most || (self.on_all_columns.is_some() && 2 * nonzero > most)
        {
            let rule =
                self.on_all_columns.get_or_insert_with(|| Conjugate::diagonal(objective, self.tol));
            return rule.step(objective, at, cx);
        }
        self.on_all_columns = None;

        let columns = objective.working_set(at, nonzero.clamp(FEWEST_ENTERING, most - nonzero));
        let mut line = coordinates.line(at.fine_point(), at.target);
        let (x, penalty) =
            (cx.rows()?.x.of_columns(&columns)?, objective.penalty.of_columns(&columns));
        let narrow = Subproblem::of(objective, &x, at.target, &penalty);
        let start = FinePoint {
            coef: columns.iter().map(|&j| line.coef.get(j)).collect(),
            level: line.level,
        };
        let improved = narrow.improve_on_moments(start, cx)?;
        columns
            .iter()
            .zip(improved.line.coef.iter())
            .for_each(|(&j, value)| line.coef.set(j, value));
        line.level = improved.line.level;
        at.move_to(&coordinates.point(line, at.target));
        if !improved.is_optimal {
            return Ok(Gradient::Stale);
        }
        self.check_optimality(objective, at, cx)?;
        Ok(Gradient::Updated)
    }

    fn distance(
        &mut self,
        objective: &Objective<Rows>,
        at: &mut Position<Rows>,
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
