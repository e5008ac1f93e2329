//! The step for an L1 penalty or bounds, on a table with more columns than rows.
//!
//! Proximal descent crawls there, but few coefficients are ever nonzero. So each step gathers the
//! moments of those columns and of the ones that most want to join them, and descends on these.

use super::momentum::Momentum;
use super::subproblem::Subproblem;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, Objective, Position};

/// With more nonzero coefficients than this, steps on the rows are the cheaper.
const MOST_COLUMNS: usize = 1024;
const FEWEST_NEWCOMERS: usize = 32;

pub struct WorkingSet {
    rate: f64,
    on_all_columns: Momentum,
}

impl WorkingSet {
    pub fn new(rate: f64) -> Self {
        Self { rate, on_all_columns: Momentum::new(rate) }
    }
}

impl Rule for WorkingSet {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let nonzero = at.coef().iter().filter(|&&coef| coef != 0.0).count();
        let Some(loss) =
            objective.row_loss().filter(|_| nonzero + FEWEST_NEWCOMERS <= MOST_COLUMNS)
        else {
            return self.on_all_columns.step(objective, at, cx);
        };
        let columns = working_columns(
            objective,
            at,
            (nonzero / 2).clamp(FEWEST_NEWCOMERS, MOST_COLUMNS - nonzero),
        );
        self.on_all_columns = Momentum::new(self.rate);
        let coordinates = &objective.coordinates;
        let (mut coef, intercept) = coordinates.line(&at.theta, at.target);
        let start = (columns.iter().map(|&j| coef[j]).collect(), intercept);
        let (chosen, intercept) = cx.rows()?.x.with_columns(&columns, |x| {
            let narrow = Subproblem {
                x,
                target: at.target,
                weights: &loss.weights,
                penalty: &objective.penalty.of_columns(&columns),
                penalty_weight: loss.total,
                fit_intercept: coordinates.fit_intercept,
                on_rows: false,
            };
            narrow.improve(start, cx)
        })?;
        columns.iter().zip(chosen).for_each(|(&j, value)| coef[j] = value);
        at.theta = coordinates.theta(&coef, intercept, at.target);
        Ok(Gradient::Stale)
    }
}

/// The nonzero coefficients' columns and up to `room` that most want to join them, in order.
pub fn working_columns(objective: &Objective, at: &Position, room: usize) -> Vec<usize> {
    let (mut columns, idle): (Vec<_>, Vec<_>) =
        (0..objective.features()).partition(|&j| at.theta[j] != 0.0);
    let mut newcomers: Vec<_> =
        idle.into_iter().map(|j| (objective.urge(j, at.gradient[j]).abs(), j)).collect();
    if room < newcomers.len() {
        newcomers.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
    }
    columns.extend(newcomers.iter().take(room).map(|&(_, j)| j));
    columns.sort_unstable();
    columns
}
