//! Sums that grow a row at a time, for parts too small or too many for a pass of their own.

use std::ops::Range;

use super::Moments;
use super::gather::centred;
use super::passes::Sums;
use crate::data::Rows;
use crate::kernels::{Block, Lanes, Triangle, TwoWord, vectorised};

const LANES: usize = 4;
const BLOCK_ROWS: usize = 128;
/// The blocks that a reader keeps.
const SLOTS: usize = 8;

type Run = Lanes<LANES>;

/// The products of `[1, X - origin, y - origin]` for one target, in two words.
#[derive(Clone)]
pub struct Running {
    pub rows: u64,
    size: usize,
    /// The lower triangle by row, with each row padded to whole runs.
    sums: Vec<Run>,
}

/// Where row `i` of the triangle begins.
#[inline(always)]
fn start(i: usize) -> usize {
    let full = i / LANES;
    (full + 1) * (LANES * full / 2 + i % LANES)
}

impl Running {
    pub fn new(rows: &Rows) -> Self {
        let size = rows.columns() + 1;
        Self { rows: 0, size, sums: vec![Run::ZERO; start(size)] }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.sums[..])
    }

    pub fn clear(&mut self) {
        self.rows = 0;
        self.sums.fill(Run::ZERO);
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.rows = other.rows;
        self.sums.copy_from_slice(&other.sums);
    }

    /// Becomes the rows of both, which must have one origin.
    pub fn join(&mut self, first: &Self, second: &Self) {
        self.rows = first.rows + second.rows;
        vectorised(
            #[inline(always)]
            || {
                for (sum, (&a, &b)) in self.sums.iter_mut().zip(first.sums.iter().zip(&second.sums))
                {
                    // Seen through, the loop would be vectorised across the runs, with shuffles.
                    *std::hint::black_box(sum) = a + b;
                }
            },
        );
    }

    /// `j` is at most `i`.
    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> TwoWord {
        self.sums[start(i) + j / LANES].lane(j % LANES)
    }

    /// The products of one column with itself and those before it, and then some padding.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[Run] {
        &self.sums[start(i)..][..=i / LANES]
    }

    /// A column's squared deviations from its mean.
    pub fn spread(&self, j: usize) -> f64 {
        (self.get(j, j) - self.get(j, 0) * (self.get(j, 0) / self.get(0, 0))).hi
    }

    /// Whether centring would cancel many digits, as it does about a light row that lies far out.
    pub fn is_far_from_origin(&self) -> bool {
        const MOST_CANCELLATION: f64 = 1e4;

        (1..self.size)
            .any(|j| self.get(j, j).hi > MOST_CANCELLATION * self.rows as f64 * self.spread(j))
    }

    /// Some row must have been added.
    pub fn moments(&self, origin: &[f64], rows: &Rows) -> Moments {
        let mut products = Triangle::zeros(self.size - 1, self.size);
        products.update(|i, j, product| *product = self.get(i, j));
        centred(
            &Sums { rows: usize::try_from(self.rows).unwrap_or(usize::MAX), products },
            origin,
            rows,
        )
    }
}

/// Reads rows that all count, in any order, and keeps the last few blocks of them.
pub struct Reader<'a> {
    rows: &'a Rows<'a>,
    words: [Block; 2],
    /// The block that each slot holds.
    held: [usize; SLOTS],
    weights: Vec<f64>,
    /// Each row is `[1, X, y]`, in whole runs.
    values: Vec<Run>,
    /// With a 0 first.
    origin: Vec<[f64; LANES]>,
    centred: Vec<Run>,
}

impl<'a> Reader<'a> {
    pub fn new(rows: &'a Rows<'a>) -> Self {
        let runs = (rows.columns() + 1).div_ceil(LANES);
        Self {
            rows,
            words: [(); 2].map(|()| Block::new(BLOCK_ROWS, rows.columns() + 1)),
            held: [usize::MAX; SLOTS],
            weights: vec![0.0; SLOTS * BLOCK_ROWS],
            values: vec![Run::from_fn(|i| f64::from(i == 0).into()); SLOTS * BLOCK_ROWS * runs],
            origin: vec![[0.0; LANES]; runs],
            centred: vec![Run::ZERO; runs],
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
        let (first, runs, [high, low]) = (block * BLOCK_ROWS, self.origin.len(), &mut self.words);
        let range = first..self.rows.len().min(first + BLOCK_ROWS);
        self.rows.load(range, &vec![0.0; self.rows.columns()], high);
        self.rows.read_all_low_words(first, high, low);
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
    pub fn origin(&self) -> &[f64] {
        &self.origin.as_flattened()[1..=self.rows.columns()]
    }

    pub fn move_origin_to(&mut self, row: usize) {
        let at = self.find(row) * self.origin.len();
        self.origin.iter_mut().zip(&self.values[at..]).for_each(|(origin, run)| *origin = run.hi);
        self.origin[0][0] = 0.0;
    }

    pub fn add(&mut self, rows: Range<usize>, sums: &mut Running) {
        sums.rows += rows.len() as u64;
        vectorised(
            #[inline(always)]
            || match sums.size {
                // With a constant size, the loops unroll and a row stays in registers.
                3 => self.add_rows(rows, 3, &mut [Run::ZERO; 1], &mut sums.sums),
                4 => self.add_rows(rows, 4, &mut [Run::ZERO; 1], &mut sums.sums),
                5 => self.add_rows(rows, 5, &mut [Run::ZERO; 2], &mut sums.sums),
                6 => self.add_rows(rows, 6, &mut [Run::ZERO; 2], &mut sums.sums),
                7 => self.add_rows(rows, 7, &mut [Run::ZERO; 2], &mut sums.sums),
                size => {
                    let mut centred = std::mem::take(&mut self.centred);
                    self.add_rows(rows, size, &mut centred, &mut sums.sums);
                    self.centred = centred;
                }
            },
        );
    }

    #[inline(always)]
    fn add_rows(&mut self, rows: Range<usize>, size: usize, centred: &mut [Run], sums: &mut [Run]) {
        let (runs, sums) = (centred.len(), &mut sums[..start(size)]);
        for row in rows {
            let at = self.find(row);
            let (weight, values, origin) =
                (self.weights[at], &self.values[at * runs..][..runs], &self.origin[..runs]);
            for run in 0..runs {
                centred[run] = values[run] - Run { hi: origin[run], lo: [0.0; LANES] };
            }
            for i in 0..size {
                let value = centred[i / LANES].lane(i % LANES);
                let factor = if weight == 1.0 { value } else { value * weight };
                for (sum, other) in sums[start(i)..][..=i / LANES].iter_mut().zip(&*centred) {
                    *sum = Run::from_fn(
                        #[inline(always)]
                        |j| sum.lane(j).plus_product(factor, other.lane(j)),
                    );
                }
            }
        }
    }
}
