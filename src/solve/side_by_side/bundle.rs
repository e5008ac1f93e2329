//! A few dozen vectors that meet one system's matrices together, in two words. Here a lane is a vector.

use std::hint::black_box;
use std::ops::Range;

use super::panels::{Entry, Floats, PANEL, Precision, SYSTEMS, each_row, less_products, place};
use crate::kernels::{Block, TwoWord};

pub const BUNDLE: usize = PANEL * SYSTEMS;
const _: () = assert!(Block::ROW_MULTIPLE.is_multiple_of(BUNDLE));

/// One entry of each vector.
pub type Entries = [Entry; PANEL];
pub const ZEROS: Entries = [Entry::ZERO; PANEL];

pub struct Bundle {
    parts: [Vec<Entry>; PANEL],
}

/// One system's part of a padded triangle, mirrored, so that its columns are as quick to read as its rows.
pub struct OneSystem {
    size: usize,
    values: Vec<TwoWord>,
}

impl OneSystem {
    /// The matrix has some `more` rows below its square.
    pub fn new(size: usize, more: usize) -> Self {
        Self { size, values: vec![TwoWord::ZERO; (size + more) * size] }
    }

    pub fn load(&mut self, triangle: &[Entry], system: usize) {
        let size = self.size;
        for i in 0..self.values.len() / size {
            for (j, entry) in triangle[place(i, 0)..][..size.min(i + 1)].iter().enumerate() {
                self.values[i * size + j] = entry.lane(system);
                if i < size {
                    self.values[j * size + i] = entry.lane(system);
                }
            }
        }
    }

    #[inline(always)]
    fn row(&self, i: usize) -> &[TwoWord] {
        &self.values[i * self.size..][..self.size]
    }
}

#[inline(always)]
fn in_every_lane(value: TwoWord) -> Entry {
    Entry { hi: [value.hi; SYSTEMS], lo: [value.lo; SYSTEMS] }
}

impl Bundle {
    pub fn new(size: usize) -> Self {
        Self { parts: each_row(|_| vec![Entry::ZERO; size]) }
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.parts[0].len()
    }

    #[inline(always)]
    pub fn get(&self, j: usize) -> Entries {
        each_row(
            #[inline(always)]
            |part| self.parts[part][j],
        )
    }

    /// Takes from some values the vectors' products with row `i`, within some `columns`.
    #[inline(always)]
    pub fn less_row(
        &self,
        values: &Entries,
        matrix: &OneSystem,
        i: usize,
        columns: Range<usize>,
    ) -> Entries {
        let vectors = each_row(
            #[inline(always)]
            |part| &self.parts[part][columns.clone()],
        );
        let row = matrix.row(i)[columns].iter().copied().map(in_every_lane);
        // Seen through, the lanes would be taken two at a time.
        black_box(less_products(black_box(*values), vectors, Entry::of, row))
    }

    /// Ends a step of substitution: entry `j` is what is `left`, over the factor's diagonal entry.
    #[inline(always)]
    pub fn settle(&mut self, left: &Entries, factor: &OneSystem, j: usize) -> Entries {
        let inverse = in_every_lane(factor.row(j)[j]);
        each_row(
            #[inline(always)]
            |part| {
                self.parts[part][j] = left[part] * inverse;
                self.parts[part][j]
            },
        )
    }
}

/// Column `j` of the rows from `first` on, from their high and their low words.
#[inline(always)]
pub fn read([high, low]: [&Block; 2], j: usize, first: usize) -> Entries {
    let highs: &[Floats] = high.column(j)[first..][..BUNDLE].as_chunks().0;
    let lows: &[Floats] = low.column(j)[first..][..BUNDLE].as_chunks().0;
    each_row(
        #[inline(always)]
        |part| Entry { hi: highs[part], lo: lows[part] },
    )
}

#[inline(always)]
pub fn write(block: &mut Block, j: usize, first: usize, values: &Entries) {
    let out: &mut [Floats] = block.column_mut(j)[first..][..BUNDLE].as_chunks_mut().0;
    for (out, value) in out.iter_mut().zip(values) {
        *out = value.rounded();
    }
}

#[inline(always)]
pub fn negated(values: &Entries) -> Entries {
    each_row(
        #[inline(always)]
        |part| -values[part],
    )
}

#[inline(always)]
pub fn squares(values: &Entries) -> f64 {
    let mut sums = [0.0; SYSTEMS];
    for value in values {
        for (sum, own) in sums.iter_mut().zip(value.rounded()) {
            *sum += own * own;
        }
    }
    sums.iter().sum()
}
