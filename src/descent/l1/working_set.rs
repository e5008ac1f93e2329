//! The one loop over working sets.
//!
//! Few coefficients are usually nonzero. So a round solves for those and for the worst violators of
//! the optimality conditions, and then looks at the other columns again.

use crate::descent::minimise::Solution;
use crate::error::Result;
use crate::objective::{Context, FinePoint, Objective, Penalty, Position, Source};

/// What one method does in a round.
pub trait Rounds<S: Source> {
    /// Improves a line that has only these columns.
    fn solve(
        &mut self,
        objective: &Objective<S>,
        columns: &[usize],
        target: usize,
        line: FinePoint,
        cx: Context,
    ) -> Result<Solution>;

    /// Judges the new point, which `is_optimal` on these columns or not, and whose gradient is
    /// stale. For another round, it evaluates the point and says how many columns may enter.
    fn review(
        &mut self,
        objective: &Objective<S>,
        columns: &[usize],
        at: &mut Position<S>,
        is_optimal: bool,
        cx: Context,
    ) -> Result<Option<usize>>;
}

/// `columns` is the first working set.
pub fn descend_on_working_sets<S: Source>(
    objective: &Objective<S>,
    at: &mut Position<S>,
    mut columns: Vec<usize>,
    rounds: &mut impl Rounds<S>,
    cx: Context,
) -> Result<()> {
    loop {
        let mut line = objective.coordinates.line(at.fine_point(), at.target);
        let part = rounds.solve(objective, &columns, at.target, line.of_columns(&columns), cx)?;
        line.set_columns(&columns, &part.line);
        at.move_to(&objective.start(line, at.target));
        match rounds.review(objective, &columns, at, part.is_optimal, cx)? {
            Some(room) => columns = working_set(objective, at, room),
            None => return Ok(()),
        }
    }
}

/// The support and the `room` worst violators, in order. Those nearest to a violation make up the
/// number.
pub fn working_set<S: Source>(
    objective: &Objective<S>,
    at: &Position<S>,
    room: usize,
) -> Vec<usize> {
    let penalty = &objective.penalty;
    let excess = |j: usize| match objective.step_scales.coef[j] {
        0.0 => f64::NEG_INFINITY,
        scale => penalty.excess_pull(j, at.gradient.coef[j]) * scale.sqrt(),
    };
    let coef = at.point.coefs();
    let others = (0..coef.len()).filter(|&j| !Penalty::is_in_support(coef[j]));
    let mut violators: Vec<_> = others.map(|j| (excess(j), j)).collect();
    if room < violators.len() {
        violators.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
    }
    let entering = violators.iter().take(room).map(|&(_, j)| j);
    let mut columns: Vec<_> = Penalty::support(coef).chain(entering).collect();
    columns.sort_unstable();
    columns
}
