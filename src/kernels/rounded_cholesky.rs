//! A Cholesky factor in plain float64, for matrices that are well conditioned.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor as llt;
use faer::linalg::cholesky::llt_pivoting::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{Accum, Mat, MatMut, MatRef, Par, Spec};

use super::{TwoWord, Workers, dot};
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
    /// The smallest eigenvalue is known to well within this factor.
    pub const EIGENVALUE_MARGIN: f64 = 100.0;

    /// Of all the `columns`, or `None` if float64 finds them dependent. Their diagonal entries must
    /// be positive.
    pub fn of_all(
        columns: &[usize],
        entry: impl Fn(usize, usize) -> f64 + Sync,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let factor = Self::new(columns, &entry, None, workers)?;
        Ok((factor.basis.len() == columns.len()).then_some(factor))
    }

    /// Of as many as keep `least_pivot` of their variance given those before.
    pub fn pivoted(
        columns: &[usize],
        entry: impl Fn(usize, usize) -> f64 + Sync,
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<Self> {
        /// Pivots are found a column at a time, which from this size on takes longer than the rest.
        const LARGE: usize = 128;

        // No pivot is below the smallest eigenvalue.
        if columns.len() >= LARGE
            && let Some(factor) = Self::of_all(columns, &entry, workers)?
            && factor.smallest_eigenvalue > Self::EIGENVALUE_MARGIN * least_pivot
        {
            return Ok(factor);
        }
        Self::new(columns, &entry, Some(least_pivot), workers)
    }

    fn new(
        columns: &[usize],
        entry: &(impl Fn(usize, usize) -> f64 + Sync),
        least_pivot: Option<f64>,
        workers: &Workers,
    ) -> Result<Self> {
        /// The entries come by row and are stored by column, so a band fills whole cache lines.
        const BAND: usize = 16;
        /// Those of one job.
        const COLUMNS: usize = 128;

        let size = columns.len();
        let norms: Vec<_> = columns.iter().map(|&j| entry(j, j).sqrt()).collect();
        // An odd number of cache lines, so that columns don't compete for the same cache sets.
        let stride = (size.div_ceil(8) | 1) * 8;
        let mut values = zeros(size * stride)?;
        workers.for_each(values.chunks_mut(COLUMNS * stride).enumerate(), |(job, values)| {
            let first = job * COLUMNS;
            for top in (first..size).step_by(BAND) {
                let bottom = size.min(top + BAND);
                for (j, column) in (first..bottom).zip(values.chunks_mut(stride)) {
                    for i in top.max(j + 1)..bottom {
                        column[i] = entry(columns[i], columns[j]) / (norms[i] * norms[j]);
                    }
                    column[j] = 1.0;
                }
            }
            Ok(())
        })?;
        require_memory(product_bytes(size))?;
        let order;
        (order, values) = if let Some(least) = least_pivot {
            workers.opaque(size.pow(3) / 6, move || {
                (factor_with_pivots(square(&mut values, size), least), values)
            })?
        } else {
            let rank = if factor_by_bands(square(&mut values, size), workers)? { size } else { 0 };
            ((0..rank).collect(), values)
        };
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
        self.solve_each([b]);
    }

    /// The same for several, which read the factor only once.
    pub fn solve_each<'a>(&self, sides: impl IntoIterator<Item = &'a mut [f64]>) {
        let sides: Vec<_> = sides.into_iter().collect();
        let rank = self.basis.len();
        let units: Vec<_> = self.norms.iter().map(|norm| norm.recip()).collect();
        let mut scaled = Vec::with_capacity(sides.len() * rank);
        for b in &sides {
            scaled.extend(self.basis.iter().zip(&units).map(|(&j, unit)| b[j] * unit));
        }
        self.solve_correlations(&mut scaled, sides.len());
        for (side, b) in sides.into_iter().enumerate() {
            b.fill(0.0);
            for ((&j, unit), solved) in self.basis.iter().zip(&units).zip(&scaled[side * rank..]) {
                b[j] = solved * unit;
            }
        }
    }

    /// For each of some columns, the squares that the basis explains of it: half the work of a solve.
    /// Each comes as its products with all the columns.
    pub fn explained(&self, columns: &[&[TwoWord]]) -> Vec<f64> {
        let count = columns.len();
        let units: Vec<_> = self.norms.iter().map(|norm| norm.recip()).collect();
        let mut sides = Mat::zeros(self.basis.len(), count);
        for (side, products) in columns.iter().enumerate() {
            let entries = sides.col_as_slice_mut(side).iter_mut().zip(&self.basis);
            entries.zip(&units).for_each(|((entry, &j), unit)| *entry = products[j].hi * unit);
        }
        solve_lower_triangular_in_place(self.lower(), sides.as_mut(), Par::Seq);
        (0..count).map(|side| dot(sides.col_as_slice(side), sides.col_as_slice(side))).collect()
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

fn square(values: &mut [f64], size: usize) -> MatMut<'_, f64> {
    let stride = values.len() / size.max(1);
    MatMut::from_column_major_slice_mut(values, stride, size).subrows_mut(0, size)
}

/// Returns the columns that were factored, in order.
fn factor_with_pivots(mut matrix: MatMut<f64>, least: f64) -> Vec<usize> {
    let size = matrix.nrows();
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<usize, f64>(size, Par::Seq, Spec::default()));
    let stack = MemStack::new(&mut scratch);
    let mut order: Vec<_> = (0..size).collect();
    let inverse = &mut vec![0; size];
    let factored =
        cholesky_in_place(matrix.as_mut(), &mut order, inverse, Par::Seq, stack, Spec::default())
            .map_or(0, |(info, _)| info.rank);
    order.truncate((0..factored).take_while(|&i| matrix[(i, i)].powi(2) >= least).count());
    order
}

/// Says whether the matrix is positive definite. Each step finishes some columns, and takes them
/// out of the diagonal below. Threads share its rows in bands that no count of threads changes.
fn factor_by_bands(mut matrix: MatMut<f64>, workers: &Workers) -> Result<bool> {
    const BAND: usize = 144;
    let size = matrix.nrows();
    let mut scratch = MemBuffer::new(llt::cholesky_in_place_scratch::<f64>(
        size.min(BAND),
        Par::Seq,
        Spec::default(),
    ));
    for first in (0..size).step_by(BAND) {
        let width = BAND.min(size - first);
        let (mut top, below) =
            matrix.as_mut().subrows_mut(first, size - first).split_at_row_mut(width);
        let corner = top.as_mut().subcols_mut(first, width);
        let plain = llt::LltRegularization::default();
        let stack = MemStack::new(&mut scratch);
        if llt::cholesky_in_place(corner, plain, Par::Seq, stack, Spec::default()).is_err() {
            return Ok(false);
        }
        let (earlier, corner) = top.as_ref().subcols(0, first + width).split_at_col(first);
        let mut bands = Vec::new();
        let mut rest = below;
        while rest.nrows() > 0 {
            let height = BAND.min(rest.nrows());
            let band;
            (band, rest) = rest.split_at_row_mut(height);
            bands.push(band);
        }
        workers.for_each(bands.into_iter().enumerate(), |(place, band)| {
            let height = band.nrows();
            let (left, right) = band.split_at_col_mut(first);
            let (mut own, right) = right.split_at_col_mut(width);
            matmul(own.as_mut(), Accum::Add, left, earlier.transpose(), -1.0, Par::Seq);
            solve_lower_triangular_in_place(corner, own.as_mut().transpose_mut(), Par::Seq);
            let diagonal = right.subcols_mut(place * BAND, height);
            triangular::matmul(
                diagonal,
                TriangularLower,
                Accum::Add,
                &own,
                Rectangular,
                own.as_ref().transpose(),
                Rectangular,
                -1.0,
                Par::Seq,
            );
            Ok(())
        })?;
    }
    Ok(true)
}
