//! A Cholesky factor in float64, for a sparse matrix whose factor is sparse too.

use faer::linalg::solvers::Solve;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::sparse::linalg::solvers::Llt;
use faer::sparse::{SparseColMat, Triplet};
use faer::{MatMut, Side};

use super::Workers;
use crate::error::{Result, require_memory};

pub struct SparseCholesky(Llt<usize, f64>);

impl SparseCholesky {
    /// `lower` has entries of the lower triangle, whose repeats add up. `None` if the factor would
    /// have over `most` entries, or if rounding has left the matrix indefinite.
    pub fn of(
        size: usize,
        lower: Vec<(usize, usize, f64)>,
        most: usize,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        /// Generous counts for each entry of the matrix: its copies, and the work to order and factor it.
        const ENTRY_BYTES: usize = 100;
        const ENTRY_OPERATIONS: usize = 1000;
        require_memory(ENTRY_BYTES * lower.len() + size_of::<(usize, f64)>() * most)?;
        workers.opaque(ENTRY_OPERATIONS * lower.len(), move || {
            let entries: Vec<_> =
                lower.into_iter().map(|(i, j, entry)| Triplet::new(i, j, entry)).collect();
            let matrix = SparseColMat::try_new_from_triplets(size, size, &entries).ok()?;
            let order = SymmetricOrdering::Amd;
            let params = CholeskySymbolicParams::default();
            let shape =
                factorize_symbolic_cholesky(matrix.symbolic(), Side::Lower, order, params).ok()?;
            (shape.len_val() <= most).then(|| matrix.sp_cholesky(Side::Lower).ok().map(Self))?
        })
    }

    /// `b` holds so many columns, one after another.
    pub fn solve(&self, b: &mut [f64], columns: usize) {
        let size = b.len() / columns;
        self.0.solve_in_place(MatMut::from_column_major_slice_mut(b, size, columns));
    }
}
