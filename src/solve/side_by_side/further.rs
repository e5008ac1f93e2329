//! Rows that are not in a system's sums, as its solution sees them.
//!
//! Here a lane is a row, and the factor is one system's. Both substitutions are in two words, so what
//! comes out is good to float64 whatever the condition.

use super::equations::SideBySide;
use super::panels::{Entry, Floats, PANEL, Precision, SYSTEMS, each_row, less_products, place};
use crate::kernels::{Block, dot, vectorised};

/// The rows that meet the factor together.
const BUNDLE: usize = PANEL * SYSTEMS;
const _: () = assert!(Block::ROW_MULTIPLE.is_multiple_of(BUNDLE));

pub struct FurtherRows {
    /// `L⁻¹x`. Its squares add up to a row's leverage.
    pub(super) whitened: Block,
    /// `A⁻¹x`, and then its contrast, and the row's residual.
    pub(super) effects: Block,
    /// For each column, the squares that the earlier ones' regression misses of it.
    pub misses: Vec<f64>,
    /// The same for the contrast, if that holds a constant's products.
    pub constant_missed: f64,
    bundle: [Vec<Entry>; PANEL],
}

impl FurtherRows {
    pub fn new(capacity: usize, size: usize) -> Self {
        Self {
            whitened: Block::new(capacity, size),
            effects: Block::new(capacity, size + 2),
            misses: vec![0.0; size],
            constant_missed: 0.0,
            bundle: each_row(|_| vec![Entry::ZERO; size]),
        }
    }

    /// The `planes` are the words of `√weight · [1, x, y]`. The system has the identity's rows for those
    /// that are `left_out`.
    pub fn meet(
        &mut self,
        systems: &SideBySide,
        system: usize,
        planes: [&Block; 2],
        left_out: impl Fn(usize) -> bool,
    ) {
        let rows = planes[0].rows();
        self.whitened.resize(rows);
        self.effects.resize(rows);
        self.misses.fill(0.0);
        self.constant_missed = 0.0;
        let factor = Factor { rows: &systems.rows, system };
        for first in (0..rows).step_by(BUNDLE) {
            vectorised(
                #[inline(always)]
                || {
                    self.forward(factor, planes, first, &left_out);
                    self.backward(factor, first);
                },
            );
        }
    }

    /// The sum of the rows' leverages. No variance shrinks by more than 1 plus this, if they are all added.
    pub fn leverage(&self) -> f64 {
        let columns = (0..self.whitened.columns()).map(|j| self.whitened.column(j));
        columns.map(|own| dot(own, own)).sum()
    }

    #[inline(always)]
    fn forward(
        &mut self,
        factor: Factor,
        planes: [&Block; 2],
        first: usize,
        left_out: impl Fn(usize) -> bool,
    ) {
        let size = self.misses.len();
        for j in 0..size {
            let values = if left_out(j) { [Entry::ZERO; PANEL] } else { read(planes, j, first) };
            let left = self.less_regression(&values, factor, j);
            self.misses[j] += squares(left);
            let inverse = factor.entry(j, j);
            let whitened = each_row(
                #[inline(always)]
                |part| left[part] * inverse,
            );
            self.keep(j, &whitened);
            write(&mut self.whitened, j, first, whitened);
        }
        let residuals = self.less_regression(&read(planes, size, first), factor, size);
        write(&mut self.effects, size + 1, first, residuals);
        let constants = if left_out(0) { read(planes, 0, first) } else { [Entry::ZERO; PANEL] };
        let left = self.less_regression(&constants, factor, size + 1);
        self.constant_missed += squares(left);
        write(&mut self.effects, size, first, left.map(|own| -own));
    }

    #[inline(always)]
    fn backward(&mut self, factor: Factor, first: usize) {
        let size = self.misses.len();
        for j in (0..size).rev() {
            let values = each_row(
                #[inline(always)]
                |part| self.bundle[part][j],
            );
            let later = each_row(
                #[inline(always)]
                |part| &self.bundle[part][j + 1..size],
            );
            let column = (j + 1..size).map(
                #[inline(always)]
                |i| factor.entry(i, j),
            );
            let left = less_products(values, later, Entry::of, column);
            let inverse = factor.entry(j, j);
            let solved = each_row(
                #[inline(always)]
                |part| left[part] * inverse,
            );
            self.keep(j, &solved);
            write(&mut self.effects, j, first, solved);
        }
    }

    /// Takes from some values what the whitened columns before row `i` of the factor predict.
    #[inline(always)]
    fn less_regression(&self, values: &[Entry; PANEL], factor: Factor, i: usize) -> [Entry; PANEL] {
        let count = i.min(self.misses.len());
        let earlier = each_row(
            #[inline(always)]
            |part| &self.bundle[part][..count],
        );
        let row = factor.rows[place(i, 0)..][..count].iter().map(
            #[inline(always)]
            |own| factor.spread(own),
        );
        less_products(*values, earlier, Entry::of, row)
    }

    #[inline(always)]
    fn keep(&mut self, j: usize, values: &[Entry; PANEL]) {
        for (part, &value) in self.bundle.iter_mut().zip(values) {
            part[j] = value;
        }
    }
}

/// One system's, with each entry in every lane.
#[derive(Clone, Copy)]
struct Factor<'a> {
    rows: &'a [Entry],
    system: usize,
}

impl Factor<'_> {
    #[inline(always)]
    fn spread(self, entry: &Entry) -> Entry {
        let own = entry.lane(self.system % SYSTEMS);
        Entry { hi: [own.hi; SYSTEMS], lo: [own.lo; SYSTEMS] }
    }

    #[inline(always)]
    fn entry(self, i: usize, j: usize) -> Entry {
        self.spread(&self.rows[place(i, j)])
    }
}

#[inline(always)]
fn read([high, low]: [&Block; 2], j: usize, first: usize) -> [Entry; PANEL] {
    let highs: &[Floats] = high.column(j)[first..][..BUNDLE].as_chunks().0;
    let lows: &[Floats] = low.column(j)[first..][..BUNDLE].as_chunks().0;
    each_row(
        #[inline(always)]
        |part| Entry { hi: highs[part], lo: lows[part] },
    )
}

#[inline(always)]
fn write(block: &mut Block, j: usize, first: usize, values: [Entry; PANEL]) {
    let out: &mut [Floats] = block.column_mut(j)[first..][..BUNDLE].as_chunks_mut().0;
    for (out, value) in out.iter_mut().zip(values) {
        *out = value.rounded();
    }
}

#[inline(always)]
fn squares(values: [Entry; PANEL]) -> f64 {
    let mut sums = [0.0; SYSTEMS];
    for value in values {
        for (sum, own) in sums.iter_mut().zip(value.rounded()) {
            *sum += own * own;
        }
    }
    sums.iter().sum()
}
