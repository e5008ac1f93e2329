//! Products and eigenvectors of large float64 matrices, which an interrupt can cut short.

use std::ops::Range;

use faer::linalg::matmul::triangular::BlockStructure::{
    Rectangular, TriangularLower, TriangularUpper,
};
use faer::linalg::matmul::{matmul, triangular};
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};

use super::{Workers, chunks};
use crate::error::Result;

/// The multiplications between two looks for an interrupt: some tens of milliseconds.
const BAND_OPERATIONS: usize = 1 << 29;

/// Overwrites `out` with `a · b`.
pub fn multiply(out: MatMut<f64>, a: MatRef<f64>, b: MatRef<f64>, workers: &Workers) -> Result<()> {
    workers.check()?;
    by_bands(out, Accum::Replace, 1.0, a, b, workers)
}

/// Takes `a · b` from `out`. A short product doesn't look for an interrupt.
pub fn subtract_product(
    out: MatMut<f64>,
    a: MatRef<f64>,
    b: MatRef<f64>,
    workers: &Workers,
) -> Result<()> {
    by_bands(out, Accum::Add, -1.0, a, b, workers)
}

fn by_bands(
    mut out: MatMut<f64>,
    accumulation: Accum,
    factor: f64,
    a: MatRef<f64>,
    b: MatRef<f64>,
    workers: &Workers,
) -> Result<()> {
    let band = (BAND_OPERATIONS / (a.nrows() * a.ncols()).max(1)).max(1);
    for first in (0..b.ncols()).step_by(band) {
        if first > 0 {
            workers.check()?;
        }
        let count = band.min(b.ncols() - first);
        let out = out.as_mut().subcols_mut(first, count);
        matmul(out, accumulation, a, b.subcols(first, count), factor, Par::Seq);
    }
    Ok(())
}

pub fn product(a: MatRef<f64>, b: MatRef<f64>, workers: &Workers) -> Result<Mat<f64>> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    multiply(out.as_mut(), a, b, workers)?;
    Ok(out)
}

/// The same for the lower triangle of a square `a`, in half the work.
pub fn lower_product(a: MatRef<f64>, b: MatRef<f64>, workers: &Workers) -> Result<Mat<f64>> {
    let mut out = Mat::zeros(a.nrows(), b.ncols());
    for band in chunks(b.ncols(), BAND_OPERATIONS / a.nrows().pow(2).max(1)) {
        workers.check()?;
        let out = out.subcols_mut(band.start, band.len());
        let b = b.subcols(band.start, band.len());
        triangular::matmul(
            out,
            Rectangular,
            Accum::Replace,
            a,
            TriangularLower,
            b,
            Rectangular,
            1.0,
            Par::Seq,
        );
    }
    Ok(out)
}

/// Splits some vectors into the bands that meet a square matrix together. A band is long enough to
/// pay for reading the matrix, and short enough that an interrupt can wait for it.
pub fn bands(size: usize, vectors: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
    const ENTRIES: usize = 1 << 25;
    const SHORTEST: usize = 8;
    const LONGEST: usize = 64;
    chunks(vectors, (ENTRIES / size.pow(2).max(1)).clamp(SHORTEST, LONGEST))
}

pub struct Eigen {
    /// Rising.
    pub values: Vec<f64>,
    /// A column for each value.
    pub vectors: Mat<f64>,
}

impl Eigen {
    /// Of a symmetric matrix, or `None` if the iteration fails.
    pub fn of(matrix: Mat<f64>, workers: &Workers) -> Result<Option<Self>> {
        workers.opaque(4 * matrix.nrows().pow(3), move || {
            let eigen = matrix.self_adjoint_eigen(Side::Lower).ok()?;
            let values = eigen.S().column_vector().iter().copied().collect();
            Some(Self { values, vectors: eigen.U().to_owned() })
        })
    }
}

/// `LᵀL` for a lower triangle, in a sixth of a full product's work.
pub fn gram_of_lower(lower: &Mat<f64>) -> Mat<f64> {
    let mut gram = Mat::zeros(lower.ncols(), lower.ncols());
    triangular::matmul(
        &mut gram,
        TriangularLower,
        Accum::Replace,
        lower.transpose(),
        TriangularUpper,
        lower,
        TriangularLower,
        1.0,
        Par::Seq,
    );
    for j in 0..gram.ncols() {
        for i in 0..j {
            gram[(i, j)] = gram[(j, i)];
        }
    }
    gram
}
