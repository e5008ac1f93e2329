//! `(XᵀX)⁻¹` on the independent columns, as the root that whitens them.

use std::ops::Range;

use faer::Mat;

use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, TwoWordMatrix, TwoWordVec, Workers, chunks};

/// With `XᵀX = LLᵀ`, the inverse is `L⁻ᵀL⁻¹`. Everything is in the order of `basis`.
pub struct Inverse {
    pub basis: Vec<usize>,
    /// `L⁻¹`, rounded.
    pub root: Mat<f64>,
    /// `L`, where float64 would cost digits.
    lower: Option<TwoWordMatrix>,
}

/// Zeros, with so many columns as fill whole vectors.
fn sides(rows: usize, count: usize) -> TwoWordMatrix {
    TwoWordMatrix::zeros(rows, count.next_multiple_of(8))
}

impl Inverse {
    /// So many vectors are best whitened at once.
    pub const BAND: usize = 32;

    pub(super) fn of_rounded(factor: &RoundedCholesky, workers: &Workers) -> Result<Self> {
        Ok(Self { basis: factor.basis.clone(), root: factor.inverse_root(workers)?, lower: None })
    }

    pub(super) fn of_two_words(
        basis: Vec<usize>,
        lower: TwoWordMatrix,
        workers: &Workers,
    ) -> Result<Self> {
        let rank = basis.len();
        let mut root = Mat::zeros(rank, rank);
        for columns in chunks(rank, Self::BAND) {
            workers.check()?;
            let top = columns.start;
            let mut band = sides(rank - top, columns.len());
            (0..columns.len()).for_each(|j| band.set(j, j, TwoWord::ONE));
            lower.solve_lower_each(top, &mut band);
            let solved = band.rounded().subcols(0, columns.len());
            root.submatrix_mut(top, top, rank - top, columns.len()).copy_from(solved);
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

    /// The same for several vectors, whose `values` go by their number and then the column.
    pub fn whiten_each(
        &self,
        numbers: Range<usize>,
        values: impl Fn(usize, usize) -> TwoWord,
    ) -> Vec<TwoWordVec> {
        let Some(lower) = &self.lower else {
            return numbers.map(|number| self.whiten(|j| values(number, j))).collect();
        };
        let mut band = sides(self.rank(), numbers.len());
        for (place, &j) in self.basis.iter().enumerate() {
            band.row_mut(place).assign(numbers.clone().map(|number| values(number, j)));
        }
        lower.solve_lower_each(0, &mut band);
        let column = |side: usize| (0..self.rank()).map(|place| band.get(place, side)).collect();
        (0..numbers.len()).map(column).collect()
    }

    /// The square root of a diagonal entry.
    pub fn root_variance(&self, place: usize) -> f64 {
        self.root.col(place).norm_l2()
    }
}
