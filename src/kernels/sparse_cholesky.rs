//! A Cholesky factor in float64, for a sparse matrix whose factor is sparse too.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::LltRegularization;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, LltRef, SymbolicCholesky, SymmetricOrdering,
    factorize_symbolic_cholesky,
};
use faer::sparse::{SparseColMat, Triplet};
use faer::{Conj, MatMut, Par, Side, Spec};

use super::Workers;
use crate::error::{Result, require_memory};

/// A generous count for each entry of the matrix, of the work to order or to factor it.
const ENTRY_OPERATIONS: usize = 1000;

pub struct SparseCholesky {
    matrix: SparseColMat<usize, f64>,
    shape: SymbolicCholesky<usize>,
    factor: Vec<f64>,
}

impl SparseCholesky {
    /// `lower` has the whole diagonal and other entries of the lower triangle, whose repeats add up. `None` if the
    /// factor would have over `most` entries, or if rounding has left the matrix indefinite.
    pub fn of(
        size: usize,
        lower: Vec<(usize, usize, f64)>,
        most: usize,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        /// For each entry, in all its copies.
        const ENTRY_BYTES: usize = 100;
        require_memory(ENTRY_BYTES * lower.len() + size_of::<(usize, f64)>() * most)?;
        workers.opaque(ENTRY_OPERATIONS * lower.len(), move || {
            let entries: Vec<_> =
                lower.into_iter().map(|(i, j, entry)| Triplet::new(i, j, entry)).collect();
            let matrix = SparseColMat::try_new_from_triplets(size, size, &entries).ok()?;
            let order = SymmetricOrdering::Amd;
            let params = CholeskySymbolicParams::default();
            let shape =
                factorize_symbolic_cholesky(matrix.symbolic(), Side::Lower, order, params).ok()?;
            if shape.len_val() > most {
                return None;
            }
            Self { matrix, factor: vec![0.0; shape.len_val()], shape }.factored()
        })
    }

    /// The same with another diagonal, which spares ordering the matrix again.
    pub fn with_diagonal(
        mut self,
        diagonal: impl Iterator<Item = f64>,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        for (j, entry) in diagonal.enumerate() {
            self.matrix[(j, j)] = entry;
        }
        workers.opaque(ENTRY_OPERATIONS * self.matrix.compute_nnz(), move || self.factored())
    }

    fn factored(mut self) -> Option<Self> {
        let needs = self.shape.factorize_numeric_llt_scratch::<f64>(Par::Seq, Spec::default());
        let mut scratch = MemBuffer::try_new(needs).ok()?;
        self.shape
            .factorize_numeric_llt(
                &mut self.factor,
                self.matrix.as_ref(),
                Side::Lower,
                LltRegularization::default(),
                Par::Seq,
                MemStack::new(&mut scratch),
                Spec::default(),
            )
            .ok()?;
        Some(self)
    }

    /// `b` holds so many columns, one after another.
    pub fn solve(&self, b: &mut [f64], columns: usize) {
        let size = b.len() / columns;
        let b = MatMut::from_column_major_slice_mut(b, size, columns);
        let mut scratch =
            MemBuffer::new(self.shape.solve_in_place_scratch::<f64>(columns, Par::Seq));
        LltRef::new(&self.shape, &self.factor).solve_in_place_with_conj(
            Conj::No,
            b,
            Par::Seq,
            MemStack::new(&mut scratch),
        );
    }
}
