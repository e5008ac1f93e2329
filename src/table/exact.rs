//! A table's products in two words, for the few columns whose terms cancel.

use std::ops::Range;

use super::{Storage, Table};
use crate::kernels::{TwoWord, TwoWordVec};

impl Table<'_> {
    /// Writes what float64 left out of `rounded`, a column's values in `rows`.
    pub(crate) fn read_low_words(
        &self,
        rows: impl Iterator<Item = usize>,
        column: usize,
        rounded: &[f64],
        out: &mut [f64],
    ) {
        out.fill(0.0);
        let precision = self.precision(column);
        if let Storage::Dense(dense) = &self.storage
            && precision.may_have_rounded(rounded)
        {
            for ((row, value), out) in rows.zip(rounded).zip(out) {
                if *value != 0.0 && value.abs() >= precision.two_words_from {
                    *out = dense.low_word(row, column);
                }
            }
        }
    }

    /// One column's values, with 0 for a gap.
    pub(crate) fn read_exactly(&self, rows: Range<usize>, column: usize, out: &mut TwoWordVec) {
        out.refill_zeros(rows.len());
        self.read_column(rows.clone(), column, 0.0, &mut out.hi);
        for value in &mut out.hi {
            *value = if value.is_nan() { 0.0 } else { *value };
        }
        self.read_low_words(rows, column, &out.hi, &mut out.lo);
    }

    /// Adds `Σⱼ x[i, j] · factors[j]` to each `out[i]`, over `columns`, which must be in order.
    pub(crate) fn add_exact_row_sums(
        &self,
        rows: Range<usize>,
        columns: &[usize],
        factors: &TwoWordVec,
        out: &mut TwoWordVec,
    ) {
        if let Storage::Sparse(sparse) = &self.storage {
            for (i, row) in rows.enumerate() {
                let entries = sparse.row(row).filter(|(j, _)| columns.binary_search(j).is_ok());
                out.set(i, entries.fold(out.get(i), |sum, (j, x)| sum + factors.get(j) * x));
            }
            return;
        }
        let mut values = TwoWordVec::default();
        for &j in columns {
            self.read_exactly(rows.clone(), j, &mut values);
            out.add_scaled(factors.get(j), &values);
        }
    }

    /// `Σᵢ x[i, j] · factors[i]` for each of `columns`, skipping rows of factor 0.
    pub(crate) fn exact_column_sums(
        &self,
        rows: Range<usize>,
        columns: &[usize],
        factors: &TwoWordVec,
    ) -> Vec<TwoWord> {
        if let Storage::Sparse(sparse) = &self.storage {
            let mut sums = vec![TwoWord::ZERO; columns.len()];
            for (row, factor) in rows.zip(factors.iter()).filter(|(_, factor)| factor.hi != 0.0) {
                for (j, x) in sparse.row(row) {
                    if let Ok(place) = columns.binary_search(&j) {
                        sums[place] += factor * x;
                    }
                }
            }
            return sums;
        }
        let mut values = TwoWordVec::default();
        let sum = |&j: &usize| {
            self.read_exactly(rows.clone(), j, &mut values);
            values.dot(factors)
        };
        columns.iter().map(sum).collect()
    }
}
