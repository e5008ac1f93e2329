//! The factored curvature: rank, solves and the inverse.
//!
//! Each type here starts empty, and `load` fills it in the memory that it already has. So a run of
//! small problems allocates only for the first.

mod absorbed;
mod cholesky;
mod dependence;
mod factor;
mod gram;
mod inverse;
mod least_norm;
mod leverage;
mod network;
mod reduced;
mod rescue;
mod side_by_side;
mod system;

pub use absorbed::Absorbed;
pub use dependence::Dependence;
pub use factor::{Factor, Workspace, is_clear};
pub use gram::Gram;
pub use inverse::Inverse;
pub use leverage::Leverage;
pub use network::Network;
pub use rescue::LEAST_SIGNAL;
pub use side_by_side::{SYSTEMS, SideBySide};
pub use system::System;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::TwoWordVec;
    use crate::testing::{gather, plane, workers};

    #[test]
    fn loading_and_solving_again_allocates_nothing() {
        // A factor in two words, one in float64, one with a dependence, and one of a short table.
        for (rows, features, is_repeated) in
            [(30, 5, false), (400, 100, false), (30, 5, true), (4, 9, false)]
        {
            let mut data = plane(rows, features);
            if is_repeated {
                data.rows_mut().into_iter().for_each(|mut row| row[1] = row[0]);
            }
            let (part, workers) = (gather(data.view()).0, workers());
            let mut moments = part.clone();
            let (mut gram, mut factor, mut inverse, mut work, mut coef) =
                <(Gram, Factor, Inverse, Workspace, TwoWordVec)>::default();
            let mut solve = || {
                moments.merge(&part);
                moments.rows = part.rows; // The same shape each time.
                gram.load(&moments, true);
                factor.load(System::plain(&gram), &workers).unwrap();
                inverse.load(System::plain(&gram), &workers).unwrap();
                coef.refill(gram.targets.row(0).iter());
                factor.solve(System::plain(&gram), &mut coef, &mut work);
                factor.minimise_norm(System::plain(&gram), &mut coef, &mut work);
            };
            solve();
            assert_eq!(allocation_counter::measure(solve).count_total, 0, "{rows} × {features}");
            if factor.dependence.is_empty() {
                assert!(coef.rounded().iter().zip(1..).all(|(&c, j)| c == f64::from(j)));
            }
        }
    }
}
