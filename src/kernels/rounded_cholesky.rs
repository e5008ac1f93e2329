//! A Cholesky factor in plain float64, for matrices that are well conditioned.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::cholesky::llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Mat, MatMut, MatRef, Par, Spec};

use super::{Workers, dot};
use crate::error::{Result, require_memory, zeros};

/// Room for the buffers in which faer packs a product's three matrices, or parts of large ones.
fn product_bytes(size: usize) -> usize {
    const MOST: usize = 16 << 20;
    MOST.min(3 * size * size * size_of::<f64>())
}

pub struct RoundedCholesky {
    /// The columns that were factored, in the order of their pivots.
    pub basis: Vec<usize>,
    /// The square roots of their diagonal entries: the factor is that of the correlations.
    norms: Vec<f64>,
    /// By column.
    values: Vec<f64>,
    stride: usize,
    /// Of the basis columns' correlations, to within a small factor.
    pub smallest_eigenvalue: f64,
}

impl RoundedCholesky {
    /// Of all the `columns`, or `None` if float64 finds them dependent. Their diagonal entries must
    /// be positive.
    pub fn of_all(
        columns: &[usize],
        entry: impl Fn(usize, usize) -> f64,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let factor = Self::new(columns, &entry, None, workers)?;
        Ok((factor.basis.len() == columns.len()).then_some(factor))
    }

    /// Of as many as keep `least_pivot` of their variance given those before.
    pub fn pivoted(
        columns: &[usize],
        entry: impl Fn(usize, usize) -> f64,
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<Self> {
        /// Pivots are found a column at a time, which from this size on takes longer than the rest.
        const LARGE: usize = 128;
        /// No pivot is below the smallest eigenvalue, which is known to well within this factor.
        const MARGIN: f64 = 100.0;

        if columns.len() >= LARGE
            && let Some(factor) = Self::of_all(columns, &entry, workers)?
            && factor.smallest_eigenvalue > MARGIN * least_pivot
        {
            return Ok(factor);
        }
        Self::new(columns, &entry, Some(least_pivot), workers)
    }

    fn new(
        columns: &[usize],
        entry: &impl Fn(usize, usize) -> f64,
        least_pivot: Option<f64>,
        workers: &Workers,
    ) -> Result<Self> {
        /// The entries come by row and are stored by column, so a band fills whole cache lines.
        const BAND: usize = 16;

        let size = columns.len();
        let norms: Vec<_> = columns.iter().map(|&j| entry(j, j).sqrt()).collect();
        // An odd number of cache lines, so that columns don't compete for the same cache sets.
        let stride = (size.div_ceil(8) | 1) * 8;
        let mut values = zeros(size * stride)?;
        for top in (0..size).step_by(BAND) {
            workers.check()?;
            let bottom = size.min(top + BAND);
            for (j, column) in values.chunks_mut(stride).enumerate().take(bottom) {
                for i in top.max(j + 1)..bottom {
                    column[i] = entry(columns[i], columns[j]) / (norms[i] * norms[j]);
                }
                column[j] = 1.0;
            }
        }
        require_memory(product_bytes(size))?;
        let (order, values) = workers.opaque(size.pow(3) / 6, move || {
            let matrix = MatMut::from_column_major_slice_mut(&mut values, stride, size);
            (factor_in_place(matrix.subrows_mut(0, size), least_pivot), values)
        })?;
        let basis = order.iter().map(|&i| columns[i]).collect();
        let norms = order.iter().map(|&i| norms[i]).collect();
        let mut factor = Self { basis, norms, values, stride, smallest_eigenvalue: 0.0 };
        factor.smallest_eigenvalue = factor.inverse_iteration();
        workers.check().map(|()| factor)
    }

    fn lower(&self) -> MatRef<'_, f64> {
        let rank = self.basis.len();
        MatRef::from_column_major_slice_with_stride(&self.values, rank, rank, self.stride)
    }

    fn solve_correlations(&self, b: &mut [f64], count: usize) {
        let mut b = MatMut::from_column_major_slice_mut(b, self.basis.len(), count);
        solve_lower_triangular_in_place(self.lower(), b.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(self.lower().transpose(), b, Par::Seq);
    }

    /// Solves in place for the basis columns' entries of `b`, and gives the others 0.
    pub fn solve(&self, b: &mut [f64]) {
        self.solve_each(b, b.len());
    }

    /// The same for each run of `len` values. Several read the factor only once.
    pub fn solve_each(&self, sides: &mut [f64], len: usize) {
        if self.basis.is_empty() {
            return sides.fill(0.0);
        }
        let mut scaled = Vec::with_capacity(sides.len());
        for b in sides.chunks(len) {
            scaled.extend(self.basis.iter().zip(&self.norms).map(|(&j, norm)| b[j] / norm));
        }
        self.solve_correlations(&mut scaled, sides.len() / len);
        sides.fill(0.0);
        for (b, solved) in sides.chunks_mut(len).zip(scaled.chunks(self.basis.len())) {
            for ((&j, norm), solved) in self.basis.iter().zip(&self.norms).zip(solved) {
                b[j] = solved / norm;
            }
        }
    }

    /// A root R of the basis columns' inverse `RᵀR`, in their order. It is a lower triangle.
    pub fn inverse_root(&self, workers: &Workers) -> Result<Mat<f64>> {
        const BAND: usize = 64;

        let rank = self.basis.len();
        require_memory(size_of::<f64>() * rank * rank + product_bytes(rank))?;
        let mut root = Mat::zeros(rank, rank);
        for (j, norm) in self.norms.iter().enumerate() {
            root[(j, j)] = norm.recip();
        }
        for first in (0..rank).step_by(BAND) {
            workers.check()?;
            let rest = rank - first;
            let band = root.submatrix_mut(first, first, rest, BAND.min(rest));
            solve_lower_triangular_in_place(
                self.lower().submatrix(first, first, rest, rest),
                band,
                Par::Seq,
            );
        }
        Ok(root)
    }

    fn inverse_iteration(&self) -> f64 {
        const ITERATIONS: usize = 4;
        let mut random = fastrand::Rng::with_seed(0);
        let mut vector: Vec<_> = self.basis.iter().map(|_| random.f64() - 0.5).collect();
        for _ in 0..ITERATIONS {
            let length = dot(&vector, &vector).sqrt();
            for entry in &mut vector {
                *entry /= length;
            }
            self.solve_correlations(&mut vector, 1);
        }
        // Without pivots, a singular matrix can overflow the solves.
        let growth = dot(&vector, &vector).sqrt();
        if growth.is_nan() { 0.0 } else { growth.recip().min(1.0) }
    }
}

/// Returns the columns that were factored, in order. Without pivots, that is all of them or none.
fn factor_in_place(mut matrix: MatMut<f64>, least_pivot: Option<f64>) -> Vec<usize> {
    let size = matrix.nrows();
    let for_pivots = cholesky_in_place_scratch::<usize, f64>(size, Par::Seq, Spec::default());
    let for_plain = llt::cholesky_in_place_scratch::<f64>(size, Par::Seq, Spec::default());
    let mut scratch = MemBuffer::new(for_pivots.or(for_plain));
    let stack = MemStack::new(&mut scratch);
    let mut order: Vec<_> = (0..size).collect();
    let rank = if let Some(least) = least_pivot {
        let inverse = &mut vec![0; size];
        let factored = cholesky_in_place(
            matrix.as_mut(),
            &mut order,
            inverse,
            Par::Seq,
            stack,
            Spec::default(),
        )
        .map_or(0, |(info, _)| info.rank);
        (0..factored).take_while(|&i| matrix[(i, i)].powi(2) >= least).count()
    } else {
        let plain = llt::LltRegularization::default();
        llt::cholesky_in_place(matrix, plain, Par::Seq, stack, Spec::default()).map_or(0, |_| size)
    };
    order.truncate(rank);
    order
}
