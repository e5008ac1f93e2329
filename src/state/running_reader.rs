//! Adds rows to running sums: a few one by one, and many by column as a pass does.

use std::ops::Range;

use super::clock::Clock;
use super::forgetting::Decays;
use super::running::{LANES, Running};
use super::scaled::ScaledRows;
use crate::kernels::{ExactProducts, Prefetch, Quad, Triangle, TwoWord, row_start, vectorised};
use crate::table::Rows;

const BLOCK_ROWS: usize = 128;
/// The blocks that a reader keeps.
const SLOTS: usize = 8;
/// Fewer rows, or fewer values, don't repay reading them by column.
const FEWEST_ROWS_BY_COLUMN: usize = 16;
const FEWEST_VALUES_BY_COLUMN: usize = 256;

/// Reads rows that all count, in any order, and keeps the last few blocks of them.
pub struct Reader<'a> {
    rows: &'a Rows<'a>,
    by_column: ScaledRows,
    /// The block that each slot holds.
    held: [usize; SLOTS],
    weights: Vec<f64>,
    /// Each row is `[1, X, y]`, in whole runs.
    values: Vec<Quad>,
    /// With a 0 first.
    origin: Vec<[f64; LANES]>,
    centred: Vec<Quad>,
    /// With the row whose decay is 1.
    pub clock: Option<(&'a Clock, usize)>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a Rows<'a>) -> Self {
        let runs = (rows.columns() + 1).div_ceil(LANES);
        Self {
            rows,
            by_column: ScaledRows::new(BLOCK_ROWS, rows),
            held: [usize::MAX; SLOTS],
            weights: vec![0.0; SLOTS * BLOCK_ROWS],
            values: Vec::new(),
            origin: vec![[0.0; LANES]; runs],
            centred: vec![Quad::ZERO; runs],
            clock: None,
        }
    }

    /// Where a row is kept.
    #[inline(always)]
    fn find(&mut self, row: usize) -> usize {
        let block = row / BLOCK_ROWS;
        if self.held[block % SLOTS] != block {
            self.load(block);
        }
        row % (SLOTS * BLOCK_ROWS)
    }

    fn load(&mut self, block: usize) {
        let first = block * BLOCK_ROWS;
        let runs = self.origin.len();
        self.by_column.read(self.rows, first..self.rows.len().min(first + BLOCK_ROWS));
        let [high, low] = self.by_column.planes();
        let end = self.values.len().max((block % SLOTS + 1) * BLOCK_ROWS * runs);
        self.values.resize(end, Quad::from_fn(|i| f64::from(i == 0).into()));
        let values = &mut self.values[block % SLOTS * BLOCK_ROWS * runs..];
        self.weights[block % SLOTS * BLOCK_ROWS..][..high.rows()].copy_from_slice(high.column(0));
        for j in 1..high.columns() {
            for (row, (&hi, &lo)) in
                values.chunks_exact_mut(runs).zip(high.column(j).iter().zip(low.column(j)))
            {
                row[j / LANES].set(j % LANES, TwoWord { hi, lo });
            }
        }
        self.held[block % SLOTS] = block;
    }

    /// Of X and then y. It starts at 0.
    #[inline]
    pub fn origin(&self) -> &[f64] {
        &self.origin.as_flattened()[1..self.by_column.planes()[0].columns()]
    }

    pub fn move_origin_to(&mut self, row: usize) {
        let at = self.find(row) * self.origin.len();
        self.origin.iter_mut().zip(&self.values[at..]).for_each(|(origin, run)| *origin = run.hi);
        self.origin[0][0] = 0.0;
        for category in self.rows.x.encoding.iter().flat_map(|own| &own.categories) {
            self.origin.as_flattened_mut()[1..][category.columns.clone()].fill(0.0);
        }
    }

    /// As it is added, with any decay.
    pub fn weight_of(&mut self, row: usize) -> f64 {
        let at = self.find(row);
        self.weights[at] * self.decay(row)
    }

    fn decay(&self, row: usize) -> f64 {
        self.clock.map_or(1.0, |(clock, present)| clock.decay(row, present))
    }

    pub fn add(&mut self, mut rows: Range<usize>, sums: &mut Running) {
        if rows.len() >= FEWEST_ROWS_BY_COLUMN && rows.len() * sums.size >= FEWEST_VALUES_BY_COLUMN
        {
            return self.add_by_column(rows, sums);
        }
        if !self.rows.is_weighted() {
            return self.add_scaled(rows, 1.0, sums);
        }
        while !rows.is_empty() {
            let in_block = rows.start..rows.end.min((rows.start + 1).next_multiple_of(BLOCK_ROWS));
            rows.start = in_block.end;
            let at = self.find(in_block.start);
            let scale = sums.admit(&self.weights[at..][..in_block.len()]);
            self.add_scaled(in_block, scale, sums);
        }
    }

    #[inline(never)]
    fn add_by_column(&mut self, rows: Range<usize>, sums: &mut Running) {
        let mut products = Triangle::zeros(sums.size, sums.size);
        for first in rows.clone().step_by(BLOCK_ROWS) {
            let own = first..rows.end.min(first + BLOCK_ROWS);
            let decays: Vec<_> = own.clone().map(|row| self.decay(row)).collect();
            self.by_column.read(self.rows, own.clone());
            let weights = self.by_column.planes()[0].column(0);
            let scale = sums.admit(weights);
            sums.rows += own.len() as u64;
            for (weight, decay) in weights.iter().zip(&decays) {
                sums.heaviest = sums.heaviest.max(weight * scale * decay);
            }
            self.multiply(decays.iter().map(|decay| scale * decay), &mut products);
            add_triangle(&products, sums.size, &mut sums.sums);
            if self.clock.is_some() {
                sums.decays = decays.iter().fold(sums.decays, |all, &own| all + Decays::of(own));
                self.by_column.read(self.rows, own);
                self.multiply(decays.iter().map(|decay| scale * decay * decay), &mut products);
                add_triangle(&products, sums.size - 1, &mut sums.sums[row_start(sums.size)..]);
            }
        }
    }

    /// Writes the products of the rows that were just read by column, with these factors on their weights.
    fn multiply(&mut self, factors: impl Iterator<Item = f64>, total: &mut Triangle) {
        self.by_column.shift_and_scale(&self.origin.as_flattened()[1..total.columns()], factors);
        total.values.fill(TwoWord::ZERO);
        let planes = self.by_column.planes();
        ExactProducts { planes, total, ahead: &mut Prefetch::default() }.run();
    }

    /// `scale` turns a weight into the units of the sums.
    fn add_scaled(&mut self, rows: Range<usize>, scale: f64, sums: &mut Running) {
        sums.rows += rows.len() as u64;
        vectorised(
            #[inline(always)]
            || match sums.size {
                // With a constant size, the loops unroll and a row stays in registers.
                3 => self.add_rows(rows, scale, 3, &mut [Quad::ZERO; 1], sums),
                4 => self.add_rows(rows, scale, 4, &mut [Quad::ZERO; 1], sums),
                5 => self.add_rows(rows, scale, 5, &mut [Quad::ZERO; 2], sums),
                6 => self.add_rows(rows, scale, 6, &mut [Quad::ZERO; 2], sums),
                7 => self.add_rows(rows, scale, 7, &mut [Quad::ZERO; 2], sums),
                size => {
                    let mut centred = std::mem::take(&mut self.centred);
                    self.add_rows(rows, scale, size, &mut centred, sums);
                    self.centred = centred;
                }
            },
        );
    }

    #[inline(always)]
    fn add_rows(
        &mut self,
        rows: Range<usize>,
        scale: f64,
        size: usize,
        centred: &mut [Quad],
        all: &mut Running,
    ) {
        let runs = centred.len();
        for row in rows {
            let at = self.find(row);
            let weight = self.weights[at] * scale;
            let mut decay = 1.0;
            if let Some((clock, present)) = self.clock {
                decay = clock.decay(row, present);
                all.decays = all.decays + Decays::of(decay);
            }
            all.heaviest = all.heaviest.max(weight * decay);
            let values = &self.values[at * runs..][..runs];
            let origin = &self.origin[..runs];
            for run in 0..runs {
                centred[run] = values[run] - Quad { hi: origin[run], lo: [0.0; LANES] };
            }
            let (once, twice) = all.sums.split_at_mut(row_start(size));
            add_products(centred, size, weight * decay, once);
            if !twice.is_empty() {
                add_products(centred, size - 1, weight * decay * decay, twice);
            }
        }
    }
}

/// Adds the weighted products of a row's first values to a padded triangle.
#[inline(always)]
fn add_products(values: &[Quad], size: usize, weight: f64, sums: &mut [Quad]) {
    let sums = &mut sums[..row_start(size)];
    let weights = Quad { hi: [weight; LANES], lo: [0.0; LANES] };
    for run in 0..size.div_ceil(LANES) {
        let weighted = if weight == 1.0 { values[run] } else { values[run] * weights };
        for i in LANES * run..size {
            let value = values[i / LANES].lane(i % LANES);
            let sum = &mut sums[row_start(i) + run];
            *sum = Quad::from_fn(
                #[inline(always)]
                |j| sum.lane(j).plus_product(value, weighted.lane(j)),
            );
        }
    }
}

/// Adds the first rows of some `products` to a padded triangle.
fn add_triangle(products: &Triangle, size: usize, sums: &mut [Quad]) {
    vectorised(
        #[inline(always)]
        || {
            for i in 0..size {
                let sums = &mut sums[row_start(i)..];
                let (fours, rest) = products.row(i).as_chunks::<LANES>();
                for (sum, terms) in sums.iter_mut().zip(fours) {
                    // Seen through, the loop would be vectorised across the runs, with shuffles.
                    let total = *sum + Quad::from_fn(|lane| terms[lane]);
                    *std::hint::black_box(sum) = total;
                }
                for (lane, &term) in rest.iter().enumerate() {
                    let last = &mut sums[fours.len()];
                    last.set(lane, last.lane(lane) + term);
                }
            }
        },
    );
}
