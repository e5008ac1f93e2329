//! `(XᵀX)⁻¹` on the independent columns, in factored form.

use faer::Mat;

use super::cholesky::TwoWordCholesky;
use super::{Dependence, System};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, Workers};

/// With `XᵀX = LLᵀ` in two words, the inverse is `L⁻ᵀL⁻¹`. Everything is in the basis's order.
pub struct Inverse {
    pub dependence: Dependence,
    /// `L⁻¹`, rounded.
    pub root: Mat<f64>,
    factor: TwoWordCholesky,
    row: TwoWordVec,
}

impl Default for Inverse {
    fn default() -> Self {
        let (dependence, factor, row) = Default::default();
        Self { dependence, root: Mat::new(), factor, row }
    }
}

impl Inverse {
    pub fn load(&mut self, system: System, workers: &Workers) -> Result<()> {
        self.factor.load(system, &mut self.dependence, workers)?;
        let rank = self.dependence.rank();
        self.root.resize_with(rank, rank, |_, _| 0.0);
        for i in 0..rank {
            workers.check()?;
            self.row.refill((0..=i).map(|j| f64::from(j == i)));
            self.factor.lower.solve_transposed(&mut self.row);
            for (j, &entry) in self.row.rounded().iter().enumerate() {
                self.root[(i, j)] = entry;
            }
        }
        Ok(())
    }

    /// Writes `L⁻¹ · values`. Its squared norm is `valuesᵀ (XᵀX)⁻¹ values`.
    pub fn whiten(&self, values: impl Fn(usize) -> TwoWord, whitened: &mut TwoWordVec) {
        whitened.refill(self.dependence.basis.iter().map(|&j| values(j)));
        self.factor.lower.solve_lower(whitened);
    }

    /// Turns whitened values into `(XᵀX)⁻¹ · values`.
    pub fn finish_solve(&self, whitened: &mut TwoWordVec) {
        self.factor.lower.solve_transposed(whitened);
    }

    /// The square root of a diagonal entry.
    pub fn root_variance(&self, place: usize) -> f64 {
        self.root.col(place).norm_l2()
    }
}
