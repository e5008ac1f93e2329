//! The rows that are still to be added to a solution, and the steps of elimination that add them.

use std::ops::Range;

use faer::reborrow::IntoConst;
use faer::{MatMut, MatRef};

use super::further::Solutions;
use crate::error::Result;
use crate::kernels::{Block, Workers, multiply, subtract_product};

/// A line for each row: its effects, and then its products with all the rows.
#[derive(Default)]
pub struct Pending {
    values: Vec<f64>,
    pub effects: usize,
    stride: usize,
}

impl Pending {
    #[inline(always)]
    fn make_room(&mut self, rows: usize, effects: usize) {
        self.effects = effects;
        self.stride = effects + rows;
        self.values.resize(self.values.len().max(rows * self.stride), 0.0);
    }

    /// The products are those of the `whitened` rows with the whitened `solutions`, plus a `diagonal`.
    pub fn begin(
        &mut self,
        whitened: &Block,
        solutions: &Solutions,
        diagonal: impl ExactSizeIterator<Item = f64>,
        workers: &Workers,
    ) -> Result<()> {
        let rows = diagonal.len();
        self.make_room(rows, solutions.effects.columns());
        let Self { effects, stride, .. } = *self;
        let lines =
            MatMut::from_column_major_slice_mut(&mut self.values[..rows * stride], stride, rows);
        let (mut own, products) = lines.split_at_row_mut(effects);
        own.copy_from(solutions.effects.as_matrix().subrows(0, rows).transpose());
        let [left, right] =
            [whitened, &solutions.whitened].map(|own| own.as_matrix().subrows(0, rows));
        multiply(products, left, right.transpose(), workers)?;
        for (i, entry) in diagonal.enumerate() {
            self.values[i * stride + effects + i] += entry;
        }
        Ok(())
    }

    /// Becomes some of the `whole`'s rows, in this order among the lines and within each.
    #[inline(always)]
    pub fn pick(&mut self, whole: &Self, order: &[Range<usize>]) {
        self.make_room(order.iter().map(Range::len).sum(), whole.effects);
        let lines = self.values.chunks_exact_mut(self.stride);
        for (row, line) in order.iter().cloned().flatten().zip(lines) {
            let (effects, products) = whole.line(row).split_at(whole.effects);
            let mut at = effects.len();
            line[..at].copy_from_slice(effects);
            for part in order.iter().filter(|part| !part.is_empty()) {
                line[at..][..part.len()].copy_from_slice(&products[part.clone()]);
                at += part.len();
            }
        }
    }

    #[inline(always)]
    pub fn line(&self, row: usize) -> &[f64] {
        &self.values[row * self.stride..][..self.stride]
    }

    /// A row's line, and those after it.
    #[inline(always)]
    pub fn split_at(&mut self, row: usize) -> (&mut [f64], &mut [f64]) {
        self.values[row * self.stride..].split_at_mut(self.stride)
    }

    /// The first lines, which are `left`, and the others. Each is a column.
    #[inline(always)]
    pub fn matrices(&mut self, left: usize) -> (MatMut<'_, f64>, MatRef<'_, f64>) {
        let rows = self.stride - self.effects;
        let values = &mut self.values[..rows * self.stride];
        let lines = MatMut::from_column_major_slice_mut(values, self.stride, rows);
        let (kept, added) = lines.subrows_mut(0, self.effects + left).split_at_col_mut(left);
        (kept, added.into_const())
    }
}

/// Takes a multiple of one line from each of the `later` ones.
#[inline(always)]
pub fn subtract_line(later: &mut [f64], line: &[f64], factors: &[f64]) {
    for (other, &factor) in later.chunks_exact_mut(line.len()).zip(factors) {
        other.iter_mut().zip(line).for_each(|(entry, own)| *entry -= factor * own);
    }
}

/// The same for several `lines` at once. The factors are the last entries of some `others`.
#[inline(always)]
pub fn subtract_lines(
    kept: MatMut<f64>,
    lines: MatRef<f64>,
    others: MatRef<f64>,
    workers: &Workers,
) -> Result<()> {
    let factors = others.subrows(others.nrows() - kept.ncols(), kept.ncols());
    subtract_product(kept, lines, factors.transpose(), workers)
}
