//! The products of a table with categories, from their codes.
//!
//! A dummy's products are sums over its level's rows: of the other columns, and of the weights that
//! it shares with each level of another category. Those are always added in two words, so that a
//! category's dummies add up to 1 exactly. The other columns' own products come from any pass.

use std::ops::Range;

use super::passes::{Sums, for_blocks};
use crate::data::{Encoding, Indicators, Rows};
use crate::error::Result;
use crate::kernels::{
    Aligned, Block, Cells, ColumnsMut, Prefetch, Scatter, Triangle, TwoWord, TwoWordVec, Workers,
    chunks, vectorised,
};

const BLOCK_ROWS: usize = 128;
/// Rows of sums are padded to whole vectors.
const LANES: usize = 8;

pub struct LevelSums<'a> {
    categories: &'a [Indicators<'a>],
    /// Where each category's slots begin. It has one for each dummy, and one for all other rows.
    starts: Vec<usize>,
    /// For each slot, the high and then the low words of `Σ weight · [1, numbers - origin, y - origin]`.
    sums: Aligned,
    /// The weight that two slots of different categories share. It is empty unless asked for.
    pairs: Triangle,
    /// Where each slot's row of `pairs` begins.
    pair_rows: Vec<usize>,
    width: usize,
}

impl<'a> LevelSums<'a> {
    fn zeros(categories: &'a [Indicators<'a>], has_pairs: bool, columns: usize) -> Self {
        let mut starts = vec![0];
        for category in categories {
            starts.push(starts[starts.len() - 1] + category.columns.len() + 1);
        }
        let (slots, width) = (starts[starts.len() - 1], (columns + 1).next_multiple_of(LANES));
        // The last category is never the earlier one of a pair.
        let pairs = Triangle::zeros(starts[starts.len() - 2], if has_pairs { slots } else { 0 });
        let pair_rows =
            (0..pairs.columns()).map(|slot| Triangle::entries(pairs.leading(), slot)).collect();
        Self {
            categories,
            starts,
            pair_rows,
            sums: Aligned::zeros(2 * width * slots),
            pairs,
            width,
        }
    }

    /// `numbers` are the rows without their categories. Unless it `is_exact`, each term is rounded
    /// to float64 before it is added.
    pub fn gather(
        categories: &'a [Indicators<'a>],
        has_pairs: bool,
        numbers: &Rows,
        origin: &[f64],
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Self> {
        /// A chunk is long enough to outweigh its own sums, and short enough for an interrupt.
        const CHUNK_ROWS: (usize, usize) = (1 << 14, 1 << 19);
        let (mut total, zeros) = (None::<Self>, vec![0.0; BLOCK_ROWS.max(origin.len())]);
        let slots = categories.iter().map(|category| category.columns.len() + 1).sum::<usize>();
        let of_last = categories.last().map_or(0, |category| category.columns.len() + 1);
        let pair_count = if has_pairs { Triangle::entries(slots - of_last, slots) } else { 0 };
        let least = (pair_count / 2).max(8 * slots);
        let chunk_rows = (numbers.len() / 8).clamp(CHUNK_ROWS.0, CHUNK_ROWS.1).max(least);
        let sum_chunk = |chunk: Range<usize>| {
            let mut part = Self::zeros(categories, has_pairs, numbers.columns());
            let (mut low, width) = (Block::new(BLOCK_ROWS, numbers.columns() + 1), part.width);
            let (mut by_row, mut slots) =
                ([(); 2].map(|()| Aligned::zeros(BLOCK_ROWS * width)), Vec::new());
            let transpose = |block: &Block, rows: &mut Aligned| {
                let out = ColumnsMut { values: rows.get_mut(), stride: width };
                block.by_column().read(0..block.columns(), 0, &zeros[..block.rows()], out);
            };
            let about = if is_exact { &zeros[..origin.len()] } else { origin };
            for_blocks(
                numbers,
                chunk.clone(),
                BLOCK_ROWS,
                about,
                workers,
                |first, high, ahead| {
                    if is_exact {
                        numbers.read_all_low_words(first, high, &mut low);
                        shift_and_weigh(high, &mut low, origin);
                        transpose(&low, &mut by_row[1]);
                    } else if numbers.is_weighted() {
                        high.scale_by_first();
                    }
                    transpose(high, &mut by_row[0]);
                    let rows = first..chunk.end.min(first + BLOCK_ROWS);
                    part.find_slots(numbers, rows.clone(), &mut slots);
                    part.add_rows(&slots, rows.len(), by_row.each_ref().map(Aligned::get), ahead);
                },
            )?;
            Ok(part)
        };
        workers.fold(chunks(numbers.len(), chunk_rows), sum_chunk, |part| {
            let Some(total) = &mut total else { return total = Some(part) };
            total.pairs.add(&part.pairs);
            let (width, sums, terms) = (total.width, total.sums.get_mut(), part.sums.get());
            for slot in 0..slots {
                let terms = [0, 1].map(|word| &terms[(2 * slot + word) * width..]);
                Scatter { width, sums, slots: &[slot], terms, ahead: &mut Prefetch::default() }
                    .run();
            }
        })?;
        Ok(total.unwrap_or_else(|| Self::zeros(categories, has_pairs, numbers.columns())))
    }

    /// Leaves a run of the rows' slots for each category.
    fn find_slots(&self, numbers: &Rows, rows: Range<usize>, slots: &mut Vec<usize>) {
        slots.resize(rows.len() * self.categories.len(), 0);
        let runs = self.starts.iter().zip(slots.chunks_mut(rows.len()));
        for (category, (&start, run)) in self.categories.iter().zip(runs) {
            let other = category.columns.len();
            numbers.visit_slots(category, rows.clone(), |i, slot| run[i] = start + slot.min(other));
        }
    }

    fn add_rows(
        &mut self,
        slots: &[usize],
        count: usize,
        [highs, lows]: [&[f64]; 2],
        ahead: &mut Prefetch,
    ) {
        ahead.spread_over(slots.len());
        for (done, own) in slots.chunks(count).enumerate() {
            let (width, sums) = (self.width, self.sums.get_mut());
            Scatter { width, sums, slots: own, terms: [highs, lows], ahead }.run();
            for earlier in
                slots.chunks(count).take(if self.pair_rows.is_empty() { 0 } else { done })
            {
                for ((&a, &b), row) in own.iter().zip(earlier).zip(highs.chunks_exact(width)) {
                    let pair = &mut self.pairs.values[self.pair_rows[a] + b];
                    let sum = TwoWord::sum_of(pair.hi, row[0]);
                    *pair = TwoWord { hi: sum.hi, lo: pair.lo + sum.lo };
                }
            }
        }
    }

    fn sum(&self, slot: usize, column: usize) -> TwoWord {
        let row = &self.sums.get()[2 * self.width * slot..];
        TwoWord::sum_of(row[column], row[self.width + column])
    }

    /// For each column of `[1, numbers, y]`, the levels' sums, each at its own place among `width`.
    pub fn by_column(&self, columns: usize, width: usize) -> Vec<TwoWordVec> {
        let mut all: Vec<_> = (0..columns).map(|_| TwoWordVec::zeros(width)).collect();
        for (category, &start) in self.categories.iter().zip(&self.starts) {
            for (slot, j) in (start..).zip(category.columns.clone()) {
                all.iter_mut()
                    .enumerate()
                    .for_each(|(column, sums)| sums.set(j, self.sum(slot, column)));
            }
        }
        all
    }

    /// All the products, given those of the other columns about the same origin.
    pub fn complete(&self, encoding: &Encoding, numbers: &Sums, features: usize) -> Sums {
        let own = &numbers.products;
        let columns = features + own.columns() - encoding.numbers.len();
        let targets = features + 1..columns;
        let places: Vec<_> =
            [0].into_iter().chain(encoding.numbers.iter().map(|j| j + 1)).chain(targets).collect();
        let mut products = Triangle::zeros(features + 1, columns);
        for (i, &place) in places.iter().enumerate() {
            for j in (1..=i).filter(|&j| own.holds(i, j)) {
                products[(place, places[j])] = own[(i, j)];
            }
            // The totals must be those of the levels, to the last digit.
            products[(place, 0)] = (0..self.starts[1]).map(|slot| self.sum(slot, i)).sum();
        }
        let dummies = |category: usize| {
            (self.starts[category]..).zip(self.categories[category].columns.clone())
        };
        for category in 0..self.categories.len() {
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
