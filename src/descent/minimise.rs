//! Descents that serve another: one target, by the automatic rule, from a line to a better one.

use super::driver::Descent;
use super::rule::Solvable;
use super::stopping::Stopping;
use crate::error::Result;
use crate::objective::{Context, FinePoint, Objective};

/// An inexact solve ends once the gradient has fallen by this much, or after the most steps.
const GAIN: f64 = 1e-3;
const MOST_INEXACT_STEPS: usize = 200;
/// From a gradient this faint, what is left may lie along weak directions, so any solve is exact.
const FAINT_GRADIENT: f64 = 1e-7;
/// An exact solve ends at this distance, closer than the descent that it serves needs to come, or
/// after the most steps.
const ARRIVED: f64 = 1e-13;
const MOST_EXACT_STEPS: usize = 2000;

pub struct Solution {
    pub line: FinePoint,
    pub is_optimal: bool,
}

impl Solution {
    /// For a problem that could not be posed.
    pub fn unmoved(line: FinePoint) -> Self {
        Self { line, is_optimal: false }
    }
}

/// Whether a step's own problem is to be solved, or only brought closer.
#[derive(Clone, Copy, PartialEq)]
pub enum Accuracy {
    Exact,
    Inexact,
}

/// One target's optimum, as closely as a fit would find it.
pub fn minimise<S: Solvable>(
    objective: Objective<S>,
    target: usize,
    line: FinePoint,
    cx: Context,
) -> Result<Solution> {
    let stopping = Stopping::automatic(S::READS_ROWS);
    let mut descent = start(objective, target, line, stopping, cx)?;
    descent.run_until(cx, |descent| Ok(descent.stop_reason()))?;
    Ok(solution(&descent))
}

/// At least one step, on an objective of one target.
pub fn improve<S: Solvable>(
    objective: Objective<S>,
    line: FinePoint,
    accuracy: Accuracy,
    cx: Context,
) -> Result<Solution> {
    let mut stopping = Stopping::after(MOST_EXACT_STEPS);
    stopping.tol = ARRIVED;
    let mut descent = start(objective, 0, line, stopping, cx)?;
    let gradient = |descent: &Descent<S>| descent.objective.scaled_gradient(descent.position());
    let first = gradient(&descent);
    let may_end_early = accuracy == Accuracy::Inexact && first > FAINT_GRADIENT;
    descent.run_until(cx, |descent| {
        let has_gained =
            || gradient(descent) <= GAIN * first || descent.iteration() >= MOST_INEXACT_STEPS;
        let is_enough = descent.distance() <= ARRIVED
            || descent.stop_reason().is_some()
            || (may_end_early && has_gained());
        Ok((is_enough && descent.iteration() > 0).then_some(()))
    })?;
    Ok(solution(&descent))
}

fn start<S: Solvable>(
    objective: Objective<S>,
    target: usize,
    line: FinePoint,
    stopping: Stopping,
    cx: Context,
) -> Result<Descent<S>> {
    let point = objective.start(line, target).rounded();
    let rules = S::automatic(&objective, 1, stopping.tol, cx)?;
    Descent::of_targets(objective, target, vec![point], rules, stopping, cx)
}

fn solution<S: Solvable>(descent: &Descent<S>) -> Solution {
    Solution {
        line: descent.objective.line(descent.position(), true),
        is_optimal: descent.distance() <= descent.stopping.tol,
    }
}
