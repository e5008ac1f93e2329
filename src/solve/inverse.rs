//! `(XᵀX)⁻¹` on the independent columns, as the root that whitens them.

use faer::Mat;

use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, TwoWordMatrix, TwoWordVec, Workers};

/// With `XᵀX = LLᵀ`, the inverse is `L⁻ᵀL⁻¹`. Everything is in the order of `basis`.
pub struct Inverse {
    pub basis: Vec<usize>,
    /// `L⁻¹`, rounded.
    pub root: Mat<f64>,
    /// `L`, where float64 would cost digits.
    lower: Option<TwoWordMatrix>,
}

impl Inverse {
    pub(super) fn of_rounded(factor: &RoundedCholesky, workers: &Workers) -> Result<Self> {
        Ok(Self { basis: factor.basis.clone(), root: factor.inverse_root(workers)?, lower: None })
    }

    pub(super) fn of_two_words(
        basis: Vec<usize>,
        lower: TwoWordMatrix,
        workers: &Workers,
    ) -> Result<Self> {
        let mut root = Mat::zeros(basis.len(), basis.len());
        let mut row = TwoWordVec::default();
        for i in 0..basis.len() {
            workers.check()?;
            row.refill((0..=i).map(|j| f64::from(j == i)));
            lower.solve_transposed(&mut row);
            for (j, &entry) in row.rounded().iter().enumerate() {
                root[(i, j)] = entry;
            }
        }
        Ok(Self { basis, root, lower: Some(lower) })
    }

    pub fn rank(&self) -> usize {
        self.basis.len()
    }

    /// `L⁻¹ · values`. Its squared norm is `valuesᵀ (XᵀX)⁻¹ values`.
    pub fn whiten(&self, values: impl Fn(usize) -> TwoWord) -> TwoWordVec {
        let mut whitened: TwoWordVec = self.basis.iter().map(|&j| values(j)).collect();
        if let Some(lower) = &self.lower {
            lower.solve_lower(&mut whitened);
            return whitened;
        }
        let product = &self.root * faer::ColRef::from_slice(whitened.rounded());
        product.iter().copied().collect()
    }

    /// The square root of a diagonal entry.
    pub fn root_variance(&self, place: usize) -> f64 {
        self.root.col(place).norm_l2()
    }
}
