//! The moments that one step of a descent on the rows gathers, and the problem that they pose.

use super::minimise::{Accuracy, Solution, improve};
use crate::error::Result;
use crate::objective::{Context, FinePoint, Objective, Penalty, SquaredRows};
use crate::solve::Gram;
use crate::state::Moments;
use crate::table::{Rows, Table};

/// Of some of an objective's columns, and one of its targets. `None` if every weight has underflowed.
pub fn gather_columns(
    objective: &Objective<SquaredRows>,
    columns: &[usize],
    target: usize,
    cx: Context,
) -> Result<Option<Gram>> {
    let x = cx.rows()?.x.of_columns(columns)?;
    let y = cx.rows()?.y.of_columns(&[target])?;
    let weights = Table::from(&objective.source.weights.values[..]);
    let fit_intercept = objective.coordinates.fit_intercept;
    let gathered = Moments::gather(&Rows::screened(&x, &y, &weights), fit_intercept, cx.workers)?;
    Ok(gathered.map(|moments| Gram::of(&moments, fit_intercept)))
}

/// The penalty balances a mean over `total_weight`, which the moments' own weight may differ from.
pub fn improve_on_moments(
    gram: Gram,
    penalty: &Penalty,
    total_weight: f64,
    line: FinePoint,
    accuracy: Accuracy,
    cx: Context,
) -> Result<Solution> {
    let penalty = penalty.scaled(total_weight / gram.weight.hi);
    let objective = if penalty.is_smooth() {
        Objective::on_moments(gram, penalty, true, None, cx.workers)?
    } else {
        Objective::unfactored(gram, penalty)
    };
    improve(objective, line, accuracy, cx)
}
