//! A pivoted Cholesky factor in plain float64, for matrices that are well conditioned.

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::cholesky::llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, MatRef, Par, Spec};

use super::{Workers, dot};
use crate::error::{Result, require_memory, zeros};

/// Room for the buffers in which faer packs the operands of a large product.
const PRODUCT_BYTES: usize = 16 << 20;

/// It can be loaded again, and then keeps its memory.
#[derive(Default)]
pub struct RoundedCholesky {
    /// The columns that were factored, in the order of their pivots.
    pub basis: Vec<usize>,
    /// The square roots of their diagonal entries: the factor is that of the correlations.
    norms: Vec<f64>,
    matrix: Matrix,
    /// Of the basis columns' correlations, to within a small factor.
    pub smallest_eigenvalue: f64,
    vector: Vec<f64>,
}

/// All that the factorisation writes, so that it can move to another thread and back.
#[derive(Default)]
struct Matrix {
    size: usize,
    /// By column.
    values: Vec<f64>,
    /// The order of the pivots, and then its inverse.
    order: Vec<usize>,
    factored: usize,
    scratch: Vec<std::mem::MaybeUninit<u8>>,
}

impl RoundedCholesky {
    /// Factors as many of `columns` as keep `least_pivot` of their variance given those before.
    /// Their diagonal entries must be positive.
    pub fn load(
        &mut self,
        columns: &[usize],
        entry: impl Fn(usize, usize) -> f64,
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<()> {
        /// Pivots are found a column at a time, which from this size on takes longer than the rest.
        const LARGE: usize = 128;
        /// No pivot is below the smallest eigenvalue, which is known to well within this factor.
        const MARGIN: f64 = 100.0;

        if columns.len() >= LARGE {
            self.factor(columns, &entry, least_pivot, false, workers)?;
            if self.basis.len() == columns.len() && self.smallest_eigenvalue > MARGIN * least_pivot
            {
                return Ok(());
            }
        }
        self.factor(columns, &entry, least_pivot, true, workers)
    }

    fn factor(
        &mut self,
        columns: &[usize],
        entry: &impl Fn(usize, usize) -> f64,
        least_pivot: f64,
        pivots: bool,
        workers: &Workers,
    ) -> Result<()> {
        /// The entries come by row and are stored by column, so a band fills whole cache lines.
        const BAND: usize = 16;
        let Self { basis, norms, matrix, .. } = self;
        let size = columns.len();
        norms.clear();
        norms.extend(columns.iter().map(|&j| entry(j, j).sqrt()));
        matrix.size = size;
        if matrix.values.len() < size * matrix.stride() {
            matrix.values = zeros(size * matrix.stride())?;
        }
        let stride = matrix.stride();
        for top in (0..size).step_by(BAND) {
            workers.check()?;
            let bottom = size.min(top + BAND);
            for (j, column) in matrix.values.chunks_mut(stride).enumerate().take(bottom) {
                for i in top.max(j + 1)..bottom {
                    column[i] = entry(columns[i], columns[j]) / (norms[i] * norms[j]);
                }
                column[j] = 1.0;
            }
        }
        require_memory(PRODUCT_BYTES.min(24 * size * size))?;
        let taken = std::mem::take(matrix);
        *matrix = workers.opaque(size.pow(3) / 6, move || taken.factored(pivots))?;
        let is_large = |&i: &usize| matrix.values[i * stride + i].powi(2) >= least_pivot;
        let rank = (0..matrix.factored).take_while(is_large).count();
        basis.clear();
        basis.extend(matrix.order[..rank].iter().map(|&i| columns[i]));
        norms.clear();
        norms.extend(basis.iter().map(|&j| entry(j, j).sqrt()));
        let mut vector = std::mem::take(&mut self.vector);
        self.smallest_eigenvalue = self.inverse_iteration(&mut vector);
        self.vector = vector;
        workers.check()
    }

    fn solve_correlations(&self, b: &mut [f64], count: usize) {
        let rank = self.basis.len();
        let Matrix { values, .. } = &self.matrix;
        let lower =
            MatRef::from_column_major_slice_with_stride(values, rank, rank, self.matrix.stride());
        let mut b = MatMut::from_column_major_slice_mut(b, rank, count);
        solve_lower_triangular_in_place(lower, b.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(lower.transpose(), b, Par::Seq);
    }

    /// Solves in place for the basis columns' entries of `b`, and gives the others 0.
    pub fn solve(&self, b: &mut [f64], scratch: &mut Vec<f64>) {
        self.solve_each(b, b.len(), scratch);
    }

    /// The same for each run of `len` values. Several read the factor only once.
    pub fn solve_each(&self, sides: &mut [f64], len: usize, scratch: &mut Vec<f64>) {
        if self.basis.is_empty() {
            return sides.fill(0.0);
        }
        scratch.clear();
        for b in sides.chunks(len) {
            scratch.extend(self.basis.iter().zip(&self.norms).map(|(&j, norm)| b[j] / norm));
        }
        self.solve_correlations(scratch, sides.len() / len);
        sides.fill(0.0);
        for (b, solved) in sides.chunks_mut(len).zip(scratch.chunks(self.basis.len())) {
            for ((&j, norm), solved) in self.basis.iter().zip(&self.norms).zip(solved) {
                b[j] = solved / norm;
            }
        }
    }

    /// A root R of the basis columns' inverse `RᵀR`, in their order. It is a lower triangle.
    pub fn inverse_root(&self, workers: &Workers) -> Result<Mat<f64>> {
        const BAND: usize = 64;

        let rank = self.basis.len();
        let Matrix { values, .. } = &self.matrix;
        let lower =
            MatRef::from_column_major_slice_with_stride(values, rank, rank, self.matrix.stride());
        require_memory(8 * rank * rank + PRODUCT_BYTES.min(24 * rank * rank))?;
        let mut root = Mat::zeros(rank, rank);
        for (j, norm) in self.norms.iter().enumerate() {
            root[(j, j)] = norm.recip();
        }
        for first in (0..rank).step_by(BAND) {
            workers.check()?;
            let rest = rank - first;
            let band = root.submatrix_mut(first, first, rest, BAND.min(rest));
            solve_lower_triangular_in_place(
                lower.submatrix(first, first, rest, rest),
                band,
                Par::Seq,
            );
        }
        Ok(root)
    }

    fn inverse_iteration(&self, vector: &mut Vec<f64>) -> f64 {
        const ITERATIONS: usize = 4;
        let mut random = fastrand::Rng::with_seed(0);
        vector.clear();
        vector.extend(self.basis.iter().map(|_| random.f64() - 0.5));
        for _ in 0..ITERATIONS {
            let length = dot(vector, vector).sqrt();
            for entry in vector.iter_mut() {
                *entry /= length;
            }
            self.solve_correlations(vector, 1);
        }
        dot(vector, vector).sqrt().recip().min(1.0)
    }
}

impl Matrix {
    /// An odd number of cache lines, so that columns don't compete for the same cache sets.
    fn stride(&self) -> usize {
        (self.size.div_ceil(8) | 1) * 8
    }

    fn factored(mut self, pivots: bool) -> Self {
        let size = self.size;
        let stride = self.stride();
        let needed: StackReq =
            cholesky_in_place_scratch::<usize, f64>(size, Par::Seq, Spec::default())
                .or(llt::cholesky_in_place_scratch::<f64>(size, Par::Seq, Spec::default()));
        self.scratch.resize(needed.unaligned_bytes_required(), std::mem::MaybeUninit::uninit());
        self.order.resize(2 * size, 0);
        let (order, inverse) = self.order.split_at_mut(size);
        let lower =
            MatMut::from_column_major_slice_mut(&mut self.values[..size * stride], stride, size)
                .subrows_mut(0, size);
        let stack = MemStack::new(&mut self.scratch);
        self.factored = if pivots {
            cholesky_in_place(lower, order, inverse, Par::Seq, stack, Spec::default())
                .map_or(0, |(info, _)| info.rank)
        } else {
            order.iter_mut().zip(0..).for_each(|(column, place)| *column = place);
            let plain = llt::LltRegularization::default();
            llt::cholesky_in_place(lower, plain, Par::Seq, stack, Spec::default())
                .map_or(0, |_| size)
        };
        self
    }
}
