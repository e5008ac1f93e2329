//! Solutions in two words from a solver in float64, for a band of right-hand sides at once.

use super::System;
use crate::kernels::{TwoWordVec, sum_over, vectorised};

/// Each gains at least four digits.
pub const MOST_REFINEMENTS: usize = 6;
/// After a correction this small beside the solution, the error left is about its square.
const LAST_CORRECTION: f64 = 1e-13;

/// Sizes are weighed by the columns' `norms`.
pub fn is_last_correction(correction: &[f64], solution: &[f64], norms: &[f64]) -> bool {
    let size = |x: &[f64]| sum_over([x, norms], |[x, norm]| (x * norm).abs());
    size(correction) <= LAST_CORRECTION * size(solution)
}

/// Replaces each vector by its solution, and says whether they all settled. `roughly` does the same
/// to a few digits, for vectors that lie end to end.
pub fn refine(
    system: System,
    band: &mut [TwoWordVec],
    mut roughly: impl FnMut(&mut [f64]),
) -> bool {
    let len = system.gram.size();
    let norms: Vec<_> = (0..len).map(|j| system.norm(j)).collect();
    let added: TwoWordVec = (0..len).map(|j| system.added_to_diagonal(j)).collect();

    let mut corrections: Vec<_> = band.iter().flat_map(|b| b.hi.iter().copied()).collect();
    let mut solutions = vec![TwoWordVec::zeros(len); band.len()];
    let mut products = vec![TwoWordVec::default(); band.len()];
    let mut have_settled = false;
    for _ in 0..MOST_REFINEMENTS {
        roughly(&mut corrections);
        have_settled = true;
        for (x, correction) in solutions.iter_mut().zip(corrections.chunks(len)) {
            x.add_floats(correction);
            have_settled &= is_last_correction(correction, x.rounded(), &norms);
        }
        if have_settled {
            break;
        }
        system.gram.features.times_each(solutions.iter().zip(&mut products));
        for (i, correction) in corrections.chunks_mut(len).enumerate() {
            let sums = band[i].iter().zip(products[i].iter());
            let terms = sums.zip(added.iter().zip(solutions[i].iter()));
            vectorised(
                #[inline(always)]
                || {
                    for (left, ((b, product), (added, x))) in correction.iter_mut().zip(terms) {
                        *left = (b - (product + added * x)).hi;
                    }
                },
            );
        }
    }
    band.swap_with_slice(&mut solutions);
    have_settled
}
