//! Solves a state whose large categories are eliminated, from a line in every coefficient to another.

use std::sync::Arc;

use super::minimise::{Accuracy, Solution, minimise};
use super::path::{AlphaRange, PathSolver};
use super::subproblem::improve_on_moments;
use crate::error::Result;
use crate::objective::{Context, FinePoint, Objective, Penalty};
use crate::solve::{Reduction, Roles};
use crate::state::State;
use crate::table::Rows;

/// Gathers the state of some rows, and improves a line on that. The penalty balances a mean over
/// `total_weight`, which the rows' own weight may differ from.
pub fn improve_on_state(
    rows: &Rows,
    roles: &Roles,
    penalty: &Penalty,
    total_weight: f64,
    line: FinePoint,
    accuracy: Accuracy,
    cx: Context,
) -> Result<Solution> {
    let pose = |state: &State| {
        let penalty = penalty.scaled(total_weight / state.numbers.weight.hi);
        Ok((roles.clone(), penalty.curvature().to_vec()))
    };
    let Some((reduction, gram, _)) = Reduction::of_rows(rows, roles, pose, cx.workers)? else {
        return Ok(Solution::unmoved(line));
    };
    let penalty = penalty.of_columns(&reduction.kept);
    let start = line.of_columns(&reduction.kept);
    let solution = improve_on_moments(gram, &penalty, total_weight, start, accuracy, cx)?;
    let mut improved = reduction.expand(solution.line.into(), Some(0));
    reduction.hold_spare_levels(&mut improved, &line.into(), cx.workers)?;
    Ok(Solution { line: improved.into(), ..solution })
}

/// A ridge's path. Each alpha changes what the levels take out of the other columns.
pub struct OnLevels {
    pub state: Arc<State>,
    pub roles: Roles,
    /// That of an alpha of 1.
    pub base: Penalty,
}

impl PathSolver for OnLevels {
    fn alpha_range(&self, _: bool, _: Context) -> Result<AlphaRange> {
        let Self { state, roles, base } = self;
        let curvature = |(place, ridge): (usize, &f64)| {
            let column = roles.layout.column(place);
            let offset = if roles.fit_intercept { 0.0 } else { state.mean(column).hi };
            (state.squares(column) / state.numbers.weight.hi + offset * offset) / ridge
        };
        Ok(AlphaRange::of_ridge(
            base.curvature().iter().enumerate().map(curvature).filter(|&own| own > 0.0),
        ))
    }

    fn advance(&mut self, alpha: f64, lines: &mut [FinePoint], cx: Context) -> Result<bool> {
        let penalty = self.base.scaled(alpha);
        let (reduction, gram) = Reduction::new(
            self.state.clone(),
            self.roles.clone(),
            penalty.curvature(),
            cx.workers,
        )?;
        let penalty = penalty.of_columns(&reduction.kept);
        let objective = Objective::on_moments(gram, penalty, true, None, cx.workers)?;
        let mut have_arrived = true;
        for (target, line) in lines.iter_mut().enumerate() {
            let solution =
                minimise(objective.clone(), target, line.of_columns(&reduction.kept), cx)?;
            *line = reduction.expand(solution.line.into(), Some(target)).into();
            have_arrived &= solution.is_optimal;
        }
        Ok(have_arrived)
    }
}
