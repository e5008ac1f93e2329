//! A squared-loss problem that one step of a harder descent solves, by a descent of its own.

use super::{Descent, Solvable, Stopping};
use crate::data::{Rows, Table};
use crate::error::Result;
use crate::moments::Moments;
use crate::objective::{Context, FinePoint, FromRows, Objective, Penalty, Squared};
use crate::solve::Gram;

/// The descent stops once the gradient has fallen by this much, or after the most steps.
const GAIN: f64 = 1e-3;
const MOST_STEPS: usize = 200;
/// From a gradient this faint, what is left may lie along weak directions. So the descent goes on
/// to the end, within this many steps.
const FAINT_GRADIENT: f64 = 1e-7;
const MOST_FINAL_STEPS: usize = 2000;
/// The distance at which it has reached that end.
const ARRIVED: f64 = 1e-13;

pub struct Subproblem<'a> {
    pub x: &'a Table<'a>,
    /// Which of the outer descent's targets to fit.
    pub target: usize,
    pub weights: &'a [f64],
    /// The penalty that balances a mean over `penalty_weight`, the outer rows' total weight.
    pub penalty: &'a Penalty,
    pub penalty_weight: f64,
    pub fit_intercept: bool,
    /// Whether to solve it, and not only to come closer.
    pub to_the_end: bool,
}

pub struct Improved {
    pub line: FinePoint,
    pub is_optimal: bool,
}

impl<'a> Subproblem<'a> {
    /// An objective on only the columns `x`, with their own penalty.
    pub fn of(
        objective: &'a Objective<FromRows<Squared>>,
        x: &'a Table<'a>,
        target: usize,
        penalty: &'a Penalty,
    ) -> Self {
        let (weights, fit_intercept) =
            (&objective.source.weights, objective.coordinates.fit_intercept);
        Self {
            x,
            target,
            weights: &weights.values,
            penalty,
            penalty_weight: weights.total,
            fit_intercept,
            to_the_end: false,
        }
    }

    pub fn with_rows<T>(
        &self,
        cx: Context,
        work: impl FnOnce(&Rows, Context) -> Result<T>,
    ) -> Result<T> {
        let (y, weights) = (cx.rows()?.y.of_columns(&[self.target])?, Table::from(self.weights));
        let rows = Rows::screened(self.x, &y, &weights);
        work(&rows, Context { rows: Some(&rows), ..cx })
    }

    /// `None` if every weight has underflowed.
    pub fn gram(&self, cx: Context) -> Result<Option<Gram>> {
        let gathered =
            self.with_rows(cx, |rows, cx| Moments::gather(rows, self.fit_intercept, cx.workers))?;
        Ok(gathered.map(|(moments, ..)| Gram::of(&moments, self.fit_intercept)))
    }

    pub fn improve_on_moments(&self, line: FinePoint, cx: Context) -> Result<Improved> {
        let Some(gram) = self.gram(cx)? else { return Ok(Improved { line, is_optimal: false }) };
        let penalty = self.penalty.scaled(self.penalty_weight / gram.weight.hi);
        if penalty.is_smooth() {
            return improve(
                Objective::on_moments(gram, penalty, true, None, cx.workers)?,
                line,
                self.to_the_end,
                cx,
            );
        }
        improve(Objective::unfactored(gram, penalty), line, self.to_the_end, cx)
    }
}

/// With `to_the_end`, it doesn't stop at a smaller gradient.
pub fn improve<S: Solvable>(
    objective: Objective<S>,
    line: FinePoint,
    to_the_end: bool,
    cx: Context,
) -> Result<Improved> {
    let start = objective.coordinates.point(line, 0).rounded();
    let rules = S::automatic(&objective, ARRIVED, cx)?;
    let mut descent =
        Descent::new(objective, vec![start], rules, Stopping::after(MOST_FINAL_STEPS), cx)?;
    let gradient = |descent: &Descent<S>| descent.objective.scaled_gradient(&descent.tracks[0].at);
    let first = gradient(&descent);
    let is_enough = |descent: &Descent<S>| {
        !to_the_end
            && first > FAINT_GRADIENT
            && (gradient(descent) <= GAIN * first || descent.iteration() >= MOST_STEPS)
    };
    descent.step(cx)?;
    while descent.distance() > ARRIVED && !is_enough(&descent) && descent.stop_reason().is_none() {
        descent.step(cx)?;
    }
    let line = descent.objective.line(&descent.tracks[0].at, true);
    Ok(Improved { line, is_optimal: descent.distance() <= ARRIVED })
}

/// One target's optimum, as closely as a fit would find it.
pub fn minimise<S: Solvable>(
    objective: Objective<S>,
    target: usize,
    line: FinePoint,
    cx: Context,
) -> Result<Improved> {
    let (start, stopping) =
        (objective.coordinates.point(line, target).rounded(), Stopping::automatic(S::READS_ROWS));
    let rule = S::automatic(&objective, stopping.tol, cx)?.swap_remove(target);
    let mut descent = Descent::of_tracks(objective, [(target, start, rule)], stopping, cx)?;
    while descent.stop_reason().is_none() {
        descent.step(cx)?;
    }
    let line = descent.objective.line(&descent.tracks[0].at, true);
    Ok(Improved { line, is_optimal: descent.stopping.is_close(descent.distance()) })
}
