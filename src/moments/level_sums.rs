//! The products of a table with categories, from their codes.
//!
//! A dummy's products are sums over its level's rows: of the other columns, and of the weights that
//! it shares with each level of another category. Those are always taken in two words, so that a
//! category's dummies add up to 1 exactly. The other columns' own products come from any pass.

use std::ops::Range;

use super::passes::{Sums, for_blocks};
use crate::data::{Encoding, Rows};
use crate::error::Result;
use crate::kernels::{Block, Cells, ColumnsMut, Triangle, TwoWord, Workers, chunks, vectorised};

const BLOCK_ROWS: usize = 128;
/// Rows of sums are padded to whole vectors.
const LANES: usize = 8;

pub struct LevelSums<'a> {
    encoding: &'a Encoding<'a>,
    /// Where each category's slots begin. It has one for each dummy, and one for all other rows.
    starts: Vec<usize>,
    /// For each slot, the high and then the low words of `Σ weight · [1, numbers - origin, y - origin]`.
    sums: Vec<f64>,
    /// The weight that two slots of different categories share.
    pairs: Triangle,
    width: usize,
}

impl<'a> LevelSums<'a> {
    fn zeros(encoding: &'a Encoding<'a>, columns: usize) -> Self {
        let mut starts = vec![0];
        for category in &encoding.categories {
            starts.push(starts[starts.len() - 1] + category.columns.len() + 1);
        }
        let (slots, width) = (starts[starts.len() - 1], (columns + 1).next_multiple_of(LANES));
        // The last category is never the earlier one of a pair.
        let pairs = Triangle::zeros(starts[starts.len() - 2], slots);
        Self { encoding, starts, sums: vec![0.0; 2 * width * slots], pairs, width }
    }

    /// `numbers` are the rows without their categories.
    pub fn gather(
        encoding: &'a Encoding<'a>,
        numbers: &Rows,
        origin: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        /// A chunk is long enough to outweigh its own sums, and short enough for an interrupt.
        const CHUNK_ROWS: (usize, usize) = (1 << 14, 1 << 19);
        let (mut total, zeros) =
            (Self::zeros(encoding, numbers.columns()), vec![0.0; BLOCK_ROWS.max(origin.len())]);
        let chunk_rows =
            (numbers.len() / 8).clamp(CHUNK_ROWS.0, CHUNK_ROWS.1).max(total.pairs.values.len() / 2);
        let sum_chunk = |chunk: Range<usize>| {
            let mut part = Self::zeros(encoding, numbers.columns());
            let mut low = Block::new(BLOCK_ROWS, numbers.columns() + 1);
            let (mut by_row, mut slots) =
                ([(); 2].map(|()| vec![0.0; BLOCK_ROWS * part.width]), Vec::new());
            for_blocks(
                numbers,
                chunk.clone(),
                BLOCK_ROWS,
                &zeros[..origin.len()],
                workers,
                |first, high, _| {
                    numbers.read_all_low_words(first, high, &mut low);
                    shift_and_weigh(high, &mut low, origin);
                    for (block, values) in [&*high, &low].into_iter().zip(&mut by_row) {
                        let out = ColumnsMut { values, stride: part.width };
                        block.by_column().read(0..block.columns(), 0, &zeros[..block.rows()], out);
                    }
                    part.add_rows(
                        numbers,
                        first..chunk.end.min(first + BLOCK_ROWS),
                        &by_row,
                        &mut slots,
                    );
                },
            )?;
            Ok(part)
        };
        workers.fold(chunks(numbers.len(), chunk_rows), sum_chunk, |part| {
            total.pairs.add(&part.pairs);
            let rows =
                total.sums.chunks_mut(2 * total.width).zip(part.sums.chunks(2 * total.width));
            rows.for_each(|(sums, part)| {
                accumulate(sums, &part[..total.width], &part[total.width..]);
            });
        })?;
        Ok(total)
    }

    /// `slots` is left with a run of the rows' slots for each category.
    fn add_rows(
        &mut self,
        numbers: &Rows,
        rows: Range<usize>,
        [highs, lows]: &[Vec<f64>; 2],
        slots: &mut Vec<usize>,
    ) {
        let (count, width) = (rows.len(), self.width);
        slots.clear();
        for (category, start) in self.encoding.categories.iter().zip(&self.starts) {
            numbers.visit_slots(category, rows.clone(), |_, slot| {
                slots.push(start + slot.min(category.columns.len()));
            });
        }
        vectorised(
            #[inline(always)]
            || {
                for (done, own) in slots.chunks(count).enumerate() {
                    for ((&slot, high), low) in
                        own.iter().zip(highs.chunks_exact(width)).zip(lows.chunks_exact(width))
                    {
                        accumulate(&mut self.sums[2 * width * slot..][..2 * width], high, low);
                    }
                    for earlier in slots.chunks(count).take(done) {
                        for ((&a, &b), &weight) in
                            own.iter().zip(earlier).zip(highs.iter().step_by(width))
                        {
                            let pair = &mut self.pairs[(a, b)];
                            let sum = TwoWord::sum_of(pair.hi, weight);
                            *pair = TwoWord { hi: sum.hi, lo: pair.lo + sum.lo };
                        }
                    }
                }
            },
        );
    }

    fn sum(&self, slot: usize, column: usize) -> TwoWord {
        let row = &self.sums[2 * self.width * slot..];
        TwoWord::sum_of(row[column], row[self.width + column])
    }

    /// All the products, given those of the other columns about the same origin.
    pub fn complete(&self, numbers: &Sums, features: usize) -> Sums {
        let own = &numbers.products;
        let columns = features + own.columns() - self.encoding.numbers.len();
        let targets = features + 1..columns;
        let places: Vec<_> = [0]
            .into_iter()
            .chain(self.encoding.numbers.iter().map(|j| j + 1))
            .chain(targets)
            .collect();
        let mut products = Triangle::zeros(features + 1, columns);
        for (i, &place) in places.iter().enumerate() {
            for j in (1..=i).filter(|&j| own.holds(i, j)) {
                products[(place, places[j])] = own[(i, j)];
            }
            // The totals must be those of the levels, to the last digit.
            products[(place, 0)] = (0..self.starts[1]).map(|slot| self.sum(slot, i)).sum();
        }
        let dummies = |category: usize| {
            (self.starts[category]..).zip(self.encoding.categories[category].columns.clone())
        };
        for category in 0..self.encoding.categories.len() {
            for (slot, column) in dummies(category) {
                products[(column + 1, column + 1)] = self.sum(slot, 0);
                for (i, &place) in places.iter().enumerate() {
                    products[(column + 1, place)] = self.sum(slot, i);
                }
                for (other, earlier) in (0..category).flat_map(dummies) {
                    products[(column + 1, earlier + 1)] = self.pairs[(slot, other)] + 0.0;
                }
            }
        }
        Sums { rows: numbers.rows, products }
    }
}

/// Adds a row of two-word terms to a row of high words and then low ones.
#[inline(always)]
fn accumulate(sums: &mut [f64], high: &[f64], low: &[f64]) {
    let (highs, lows) = sums.split_at_mut(high.len());
    let sums = highs.as_chunks_mut::<LANES>().0.iter_mut().zip(lows.as_chunks_mut::<LANES>().0);
    for ((highs, lows), (high, low)) in
        sums.zip(high.as_chunks::<LANES>().0.iter().zip(low.as_chunks::<LANES>().0))
    {
        let added: [TwoWord; LANES] = std::array::from_fn(|i| TwoWord::sum_of(highs[i], high[i]));
        *lows = std::array::from_fn(|i| lows[i] + (added[i].lo + low[i]));
        *highs = added.map(|sum| sum.hi);
    }
}

/// Turns `[weight, values]` into `weight · [1, values - origin]`.
fn shift_and_weigh(high: &mut Block, low: &mut Block, origin: &[f64]) {
    vectorised(
        #[inline(always)]
        || {
            let ((weights, columns), (_, low_columns)) = (high.split_first(), low.split_first());
            for ((column, low_column), &origin) in columns.zip(low_columns).zip(origin) {
                for ((hi, lo), &weight) in column.iter_mut().zip(low_column).zip(&*weights) {
                    TwoWord { hi: *hi, lo: *lo } = (TwoWord::sum_of(*hi, -origin) + *lo) * weight;
                }
            }
        },
    );
}
