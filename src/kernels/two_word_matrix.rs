//! A matrix of two-word numbers, held by row, and the triangular solves on it.

use std::ops::Range;

use faer::MatRef;

use super::{Triangle, TwoWord, TwoWordSlice, TwoWordVec, TwoWords, Workers, vectorised};
use crate::error::Result;

/// Each row is its high words and then its low ones.
#[derive(Clone, Debug, Default)]
pub struct TwoWordMatrix {
    values: Vec<f64>,
    rows: usize,
    columns: usize,
}

impl TwoWordMatrix {
    /// Pages that are never written cost nothing.
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { values: vec![0.0; 2 * rows * columns], rows, columns }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> TwoWordSlice<'_> {
        let (hi, lo) =
            self.values[2 * i * self.columns..][..2 * self.columns].split_at(self.columns);
        TwoWords { hi, lo }
    }

    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> TwoWords<&mut [f64]> {
        let row = &mut self.values[2 * i * self.columns..][..2 * self.columns];
        let (hi, lo) = row.split_at_mut(self.columns);
        TwoWords { hi, lo }
    }

    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> TwoWord {
        self.row(i).get(j)
    }

    #[inline(always)]
    pub fn set(&mut self, i: usize, j: usize, value: TwoWord) {
        self.row_mut(i).set(j, value);
    }

    /// The entries rounded to float64.
    pub fn rounded(&self) -> MatRef<'_, f64> {
        MatRef::from_column_major_slice_with_stride(
            &self.values,
            self.columns,
            self.rows,
            2 * self.columns,
        )
        .transpose()
    }

    /// Swaps the first `len` entries of two rows.
    pub fn swap_rows(&mut self, a: usize, b: usize, len: usize) {
        for plane in [0, self.columns] {
            for j in plane..plane + len {
                self.values.swap(2 * a * self.columns + j, 2 * b * self.columns + j);
            }
        }
    }

    /// Swaps two entries in each of the first rows.
    pub fn swap_columns(&mut self, a: usize, b: usize, rows: usize) {
        for plane in self.values.chunks_exact_mut(self.columns).take(2 * rows) {
            plane.swap(a, b);
        }
    }

    /// A step of forward substitution. It takes from some columns of a row the multiples of all the
    /// rows above, one for each of the `factors`, and divides what is left.
    pub fn substitute_row(&mut self, columns: Range<usize>, factors: TwoWordSlice, by: TwoWord) {
        let width = self.columns;
        let (above, own) = self.values.split_at_mut(2 * width * factors.len());
        let (hi, lo) = own.split_at_mut(width);
        let mut row = TwoWords { hi: &mut hi[columns.clone()], lo: &mut lo[columns.clone()] };
        vectorised(
            #[inline(always)]
            || {
                row.add_multiples(
                    factors.len(),
                    #[inline(always)]
                    |k| {
                        let (hi, lo) = above[2 * width * k + columns.start..].split_at(width);
                        (-factors.get(k), TwoWords { hi, lo })
                    },
                );
                let inverse = TwoWord::ONE / by;
                for (hi, lo) in row.hi.iter_mut().zip(row.lo.iter_mut()) {
                    TwoWord { hi: *hi, lo: *lo } = TwoWord { hi: *hi, lo: *lo } * inverse;
                }
            },
        );
    }

    /// The products among a triangle's leading columns.
    pub fn mirrored(triangle: &Triangle, workers: &Workers) -> Result<Self> {
        /// Mirroring squares of this size reads and writes runs long enough to be fetched ahead.
        const BAND: usize = 128;
        let size = triangle.leading();
        let mut matrix = Self::zeros(size, size);
        workers.for_each(
            matrix.values.chunks_mut(2 * BAND * size.max(1)).enumerate(),
            |(job, values)| {
                let top = job * BAND;
                let mut band = [&[][..]; BAND];
                for left in (top..size).step_by(BAND) {
                    let right = size.min(left + BAND);
                    (left..right).for_each(|j| band[j - left] = triangle.row(j));
                    for (i, row) in (top..).zip(values.chunks_mut(2 * size)) {
                        let (hi, lo) = row.split_at_mut(size);
                        let first = left.max(i);
                        let column = band[first - left..right - left].iter().map(|row| row[i]);
                        TwoWords { hi: &mut hi[first..], lo: &mut lo[first..] }.assign(column);
                        if left == top {
                            TwoWords { hi, lo }.assign(triangle.row(i).iter().copied());
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(matrix)
    }

    /// A row for each of a triangle's trailing columns: its products with the leading ones.
    pub fn of_trailing(triangle: &Triangle, workers: &Workers) -> Result<Self> {
        const JOB_ENTRIES: usize = 1 << 16;
        let leading = triangle.leading();
        let mut matrix = Self::zeros(triangle.columns() - leading, leading);
        let band = JOB_ENTRIES.div_ceil(leading.max(1));
        let bands = matrix.values.chunks_mut(2 * band * leading.max(1)).enumerate();
        workers.for_each(bands, |(job, values)| {
            for (i, row) in (leading + job * band..).zip(values.chunks_mut(2 * leading)) {
                let (hi, lo) = row.split_at_mut(leading);
                TwoWords { hi, lo }.assign(triangle.row(i).iter().copied());
            }
            Ok(())
        })?;
        Ok(matrix)
    }

    /// This matrix must be symmetric, so that a sparse vector can pick out rows for columns.
    pub fn symmetric_times(&self, vector: &TwoWordVec, product: &mut TwoWordVec) {
        let nonzero = || (0..vector.len()).filter(|&j| vector.hi[j] != 0.0);
        if 2 * nonzero().count() > vector.len() {
            return product.refill((0..self.rows).map(|i| self.row(i).dot(vector)));
        }
        product.refill_zeros(vector.len());
        nonzero().for_each(|j| product.add_scaled(vector.get(j), &self.row(j)));
    }

    /// Extends the Cholesky factor in the rows above `i` by that row of a positive definite matrix.
    pub fn factor_row(&mut self, i: usize, entry: impl Fn(usize) -> TwoWord) {
        vectorised(
            #[inline(always)]
            || {
                for j in 0..=i {
                    let rest = entry(j) - self.row(i).head(j).dot(&self.row(j));
                    self.set(i, j, if j == i { rest.sqrt() } else { rest / self.get(j, j) });
                }
            },
        );
    }

    /// Solves `L x = b` in place, for as much of this lower triangle as `b` is long.
    pub fn solve_lower(&self, b: &mut TwoWordVec) {
        // Elsewhere, each fused multiply-add is a call.
        vectorised(
            #[inline(always)]
            || {
                for i in 0..b.len() {
                    b.set(i, (b.get(i) - b.head(i).dot(&self.row(i))) / self.get(i, i));
                }
            },
        );
    }

    /// The same for each column of `sides`. Their rows are those from `top` on, and all above are 0.
    pub fn solve_lower_each(&self, top: usize, sides: &mut Self) {
        for i in top..top + sides.rows {
            let factors = self.row(i).tail(top);
            sides.substitute_row(0..sides.columns, factors.head(i - top), self.get(i, i));
        }
    }

    /// Solves `Lᵀ x = b` likewise.
    pub fn solve_transposed(&self, b: &mut TwoWordVec) {
        vectorised(
            #[inline(always)]
            || {
                for i in (0..b.len()).rev() {
                    let known = b.get(i) / self.get(i, i);
                    b.set(i, known);
                    let mut rest = TwoWords { hi: &mut b.hi[..i], lo: &mut b.lo[..i] };
                    rest.add_multiples(1, |_| (-known, self.row(i)));
                }
            },
        );
    }

    /// Solves `L Lᵀ x = b` likewise.
    pub fn solve_factored(&self, b: &mut TwoWordVec) {
        self.solve_lower(b);
        self.solve_transposed(b);
    }
}
