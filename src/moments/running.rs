//! Sums that grow a row at a time, for parts too small or too many for a pass of their own.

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
                    *sum = a + b;
                }
            },
        );
    }

    /// `j` is at most `i`.
    #[inline(always)]
    pub fn get(&self, i: usize, j: usize) -> TwoWord {
        self.sums[start(i) + j / LANES].lane(j % LANES)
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
    /// Each row is `[weight, X, y]`, in whole runs.
    values: Vec<Run>,
    /// With a 0 for the weight.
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
            values: vec![Run::ZERO; SLOTS * BLOCK_ROWS * runs],
            origin: vec![[0.0; LANES]; runs],
            centred: vec![Run::ZERO; runs],
        }
    }

    /// Where a row begins among the values.
    #[inline(always)]
    fn find(&mut self, row: usize) -> usize {
        let block = row / BLOCK_ROWS;
        if self.held[block % SLOTS] != block {
            self.load(block);
        }
        row % (SLOTS * BLOCK_ROWS) * self.centred.len()
    }

    fn load(&mut self, block: usize) {
        let (first, runs, [high, low]) = (block * BLOCK_ROWS, self.centred.len(), &mut self.words);
        let range = first..self.rows.len().min(first + BLOCK_ROWS);
        self.rows.load(range, &vec![0.0; self.rows.columns()], high);
        self.rows.read_all_low_words(first, high, low);
        let values = &mut self.values[block % SLOTS * BLOCK_ROWS * runs..];
        for j in 0..high.columns() {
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
        let at = self.find(row);
        self.origin.iter_mut().zip(&self.values[at..]).for_each(|(origin, run)| *origin = run.hi);
        self.origin[0][0] = 0.0;
    }

    pub fn add(&mut self, rows: std::ops::Range<usize>, sums: &mut Running) {
        sums.rows += rows.len() as u64;
        vectorised(
            #[inline(always)]
            || {
                for row in rows {
                    let at = self.find(row);
                    let weight = self.values[at].hi[0];
                    for (centred, (&run, &origin)) in
                        self.centred.iter_mut().zip(self.values[at..].iter().zip(&self.origin))
                    {
                        *centred = run - Run { hi: origin, lo: [0.0; LANES] };
                    }
                    self.centred[0] = Run::from_fn(
                        #[inline(always)]
                        |i| if i == 0 { TwoWord::ONE } else { self.centred[0].lane(i) },
                    );
                    let mut rest = &mut sums.sums[..];
                    for i in 0..sums.size {
                        let value = self.centred[i / LANES].lane(i % LANES);
                        let factor = if weight == 1.0 { value } else { value * weight };
                        let own = rest.split_off_mut(..=i / LANES).unwrap_or_default();
                        for (sum, other) in own.iter_mut().zip(&self.centred) {
                            *sum = Run::from_fn(
                                #[inline(always)]
                                |j| sum.lane(j).plus_product(factor, other.lane(j)),
                            );
                        }
                    }
                }
            },
        );
    }
}
