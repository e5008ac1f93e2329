//! Moves within a face of the penalty, on which it is linear but for its ridge term.

use crate::kernels::TwoWordVec;
use crate::objective::Penalty;

/// Where a move first brings a coefficient to a kink.
#[derive(Clone, Copy)]
pub struct Breakpoint {
    pub length: f64,
    pub column: usize,
    pub kink: f64,
}

/// The ratio test. The direction comes as columns and their changes.
pub fn first_breakpoint(
    coef: &[f64],
    direction: impl Iterator<Item = (usize, f64)>,
    penalty: &Penalty,
) -> Option<Breakpoint> {
    let breakpoints = direction.filter_map(|(column, change)| {
        let kink = penalty.kink_ahead(column, coef[column], change)?;
        Some(Breakpoint { length: (kink - coef[column]) / change, column, kink })
    });
    breakpoints.min_by(|a, b| a.length.total_cmp(&b.length))
}

/// Projects the end of a move back onto the face: the `blocker`, and whatever else has passed a
/// kink, is left at that kink.
pub fn project(from: &[f64], to: &mut TwoWordVec, blocker: Option<Breakpoint>, penalty: &Penalty) {
    for (j, &from) in from.iter().enumerate() {
        if let Some(kink) = penalty.kink_between(j, from, to.hi[j]) {
            to.set(j, kink.into());
        }
    }
    if let Some(Breakpoint { column, kink, .. }) = blocker {
        to.set(column, kink.into());
    }
}
