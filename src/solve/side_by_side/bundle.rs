//! A few dozen vectors that meet one system's matrices together, in two words. Here a lane is a vector.

use std::hint::black_box;

use super::panels::{Entry, Floats, PANEL, Precision, SYSTEMS, each_row, less_products, place};
use crate::kernels::Block;

pub const BUNDLE: usize = PANEL * SYSTEMS;
const _: () = assert!(Block::ROW_MULTIPLE.is_multiple_of(BUNDLE));

/// One entry of each vector.
pub type Entries = [Entry; PANEL];
pub const ZEROS: Entries = [Entry::ZERO; PANEL];

pub struct Bundle {
    parts: [Vec<Entry>; PANEL],
}

/// One system's part of a padded triangle, with each entry in every lane.
#[derive(Clone, Copy)]
pub struct OneSystem<'a> {
    pub triangle: &'a [Entry],
    pub system: usize,
}

impl OneSystem<'_> {
    #[inline(always)]
    fn spread(self, entry: &Entry) -> Entry {
        let own = entry.lane(self.system % SYSTEMS);
        Entry { hi: [own.hi; SYSTEMS], lo: [own.lo; SYSTEMS] }
    }

    #[inline(always)]
    fn entry(self, i: usize, j: usize) -> Entry {
        self.spread(&self.triangle[place(i, j)])
    }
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

    /// Takes from some values the vectors' products with row `i`, before its diagonal.
    #[inline(always)]
    pub fn less_row(&self, values: &Entries, matrix: OneSystem, i: usize) -> Entries {
        let count = i.min(self.size());
        let earlier = each_row(
            #[inline(always)]
            |part| &self.parts[part][..count],
        );
        let row = matrix.triangle[place(i, 0)..][..count].iter().map(
            #[inline(always)]
            |own| matrix.spread(own),
        );
        // Seen through, the lanes would be taken two at a time.
        black_box(less_products(black_box(*values), earlier, Entry::of, row))
    }

    /// The same with column `j`, from row `first` down.
    #[inline(always)]
    pub fn less_column(
        &self,
        values: &Entries,
        matrix: OneSystem,
        j: usize,
        first: usize,
    ) -> Entries {
        let size = self.size();
        let later = each_row(
            #[inline(always)]
            |part| &self.parts[part][first..size],
        );
        let column = (first..size).map(
            #[inline(always)]
            |i| matrix.entry(i, j),
        );
        black_box(less_products(black_box(*values), later, Entry::of, column))
    }

    /// Ends a step of substitution: entry `j` is what is `left`, over the factor's diagonal entry.
    #[inline(always)]
    pub fn settle(&mut self, left: &Entries, factor: OneSystem, j: usize) -> Entries {
        let inverse = factor.entry(j, j);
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
