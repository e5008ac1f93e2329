//! Moves within a face of the objective: a set of signs, on which an L1 penalty is linear and no
//! bound is met.

use crate::kernels::{TwoWord, TwoWordVec};
use crate::objective::Penalty;

pub fn signs(coef: &[f64]) -> Vec<i8> {
    coef.iter().map(|&coef| i8::from(coef > 0.0) - i8::from(coef < 0.0)).collect()
}

/// Where a move first brings a coefficient to its corner at 0.
#[derive(Clone, Copy)]
pub struct Breakpoint {
    pub length: f64,
    pub column: usize,
}

/// The ratio test. A coefficient that is 0 already is taken to be leaving on its own side.
pub fn first_breakpoint(
    coef: &[f64],
    direction: impl Iterator<Item = (usize, f64)>,
    penalty: &Penalty,
) -> Option<Breakpoint> {
    let opposes = |j: usize, change: f64| {
        change != 0.0 && coef[j] != 0.0 && (change < 0.0) == (coef[j] > 0.0)
    };
    let blocking = direction.filter(|&(j, change)| penalty.has_corner(j) && opposes(j, change));
    let breakpoints = blocking
        .map(|(column, change)| Breakpoint { length: (coef[column] / change).abs(), column });
    breakpoints.min_by(|a, b| a.length.total_cmp(&b.length))
}

/// Projects the end of a move back onto the face: `blocker`, and whatever else has passed its
/// corner, is left at 0.
pub fn project(from: &[f64], to: &mut TwoWordVec, blocker: Option<usize>, penalty: &Penalty) {
    for (j, &from) in from.iter().enumerate().filter(|&(j, _)| penalty.has_corner(j)) {
        if (from != 0.0 && (to.hi[j] > 0.0) != (from > 0.0)) || blocker == Some(j) {
            to.set(j, TwoWord::ZERO);
        }
    }
}
