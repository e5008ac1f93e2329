//! Rows that are not in a system's sums, as its solution sees them.
//!
//! Both substitutions are in two words, so what comes out is good to float64 whatever the condition.

use std::iter::once;

use super::bundle::{BUNDLE, Bundle, Entries, OneSystem, ZEROS, negated, read, squares, write};
use super::equations::SideBySide;
use super::sandwiches::Sandwiches;
use crate::error::Result;
use crate::kernels::{Block, Workers, dot, vectorised};

pub struct FurtherRows {
    /// For each row's x. The last of its effects is its residual.
    pub(super) of_rows: Solutions,
    /// For each row's `BA⁻¹x`, if the errors are a sandwich's. Then the last effect is 0.
    pub(super) of_middle: Option<Solutions>,
    /// For each column, the squares that the earlier ones' regression misses of it.
    pub misses: Vec<f64>,
    /// The same for the contrast, if that holds a constant's products.
    pub constant_missed: f64,
    /// With the rows of the target and the contrast.
    factor: OneSystem,
    middle: OneSystem,
}

/// What the factor makes of a vector v for each row.
pub(super) struct Solutions {
    /// `L⁻¹v`.
    pub whitened: Block,
    /// `A⁻¹v`, then its contrast, and then one more.
    pub effects: Block,
    bundle: Bundle,
}

impl FurtherRows {
    pub fn new(capacity: usize, size: usize, has_sandwiches: bool) -> Self {
        Self {
            of_rows: Solutions::new(capacity, size),
            of_middle: has_sandwiches.then(|| Solutions::new(capacity, size)),
            misses: vec![0.0; size],
            constant_missed: 0.0,
            factor: OneSystem::new(size, 2),
            middle: OneSystem::new(if has_sandwiches { size } else { 0 }, 0),
        }
    }

    /// The `planes` are the words of `√weight · [1, x, y]`. The system has the identity's rows for those
    /// that are `left_out`.
    pub fn solve(
        &mut self,
        systems: &SideBySide,
        sandwiches: Option<&Sandwiches>,
        system: usize,
        planes: [&Block; 2],
        left_out: &[bool],
        workers: &Workers,
    ) -> Result<()> {
        self.factor.load(&systems.rows, system);
        if let Some(own) = sandwiches {
            self.middle.load(&own.middle, system);
        }
        self.misses.fill(0.0);
        self.constant_missed = 0.0;
        let rows = planes[0].rows();
        for own in once(&mut self.of_rows).chain(&mut self.of_middle) {
            own.whitened.resize(rows);
            own.effects.resize(rows);
        }
        for first in (0..rows).step_by(BUNDLE) {
            workers.check()?;
            vectorised(
                #[inline(always)]
                || self.solve_rows(planes, first, left_out),
            );
            if let Self { of_middle: Some(own), factor, middle, of_rows, .. } = self {
                vectorised(
                    #[inline(always)]
                    || own.solve_product(factor, middle, &of_rows.bundle, first, left_out),
                );
            }
        }
        Ok(())
    }

    /// The sum of the rows' leverages. No variance shrinks by more than 1 plus this, if they are all added.
    pub fn leverage(&self) -> f64 {
        let whitened = &self.of_rows.whitened;
        (0..whitened.columns()).map(|j| dot(whitened.column(j), whitened.column(j))).sum()
    }

    #[inline(always)]
    fn solve_rows(&mut self, planes: [&Block; 2], first: usize, left_out: &[bool]) {
        let Self { of_rows: own, factor, .. } = self;
        let size = left_out.len();
        for (j, miss) in self.misses.iter_mut().enumerate() {
            let values = if left_out[j] { ZEROS } else { read(planes, j, first) };
            *miss += squares(&own.whiten(&values, factor, j, first));
        }
        let residuals = own.bundle.less_row(&read(planes, size, first), factor, size, 0..size);
        write(&mut own.effects, size + 1, first, &residuals);
        if left_out[0] {
            let missed = own.bundle.less_row(&read(planes, 0, first), factor, size + 1, 0..size);
            self.constant_missed += squares(&missed);
        }
        own.unwhiten(factor, first);
    }
}

impl Solutions {
    fn new(capacity: usize, size: usize) -> Self {
        Self {
            whitened: Block::new(capacity, size),
            effects: Block::new(capacity, size + 2),
            bundle: Bundle::new(size),
        }
    }

    /// Takes the vectors' entries `j`, and returns what the earlier ones leave of them.
    #[inline(always)]
    fn whiten(&mut self, values: &Entries, factor: &OneSystem, j: usize, first: usize) -> Entries {
        let left = self.bundle.less_row(values, factor, j, 0..j);
        write(&mut self.whitened, j, first, &self.bundle.settle(&left, factor, j));
        left
    }

    /// Leaves the effects in the bundle too.
    #[inline(always)]
    fn unwhiten(&mut self, factor: &OneSystem, first: usize) {
        let Self { bundle, effects, .. } = self;
        let size = bundle.size();
        write(effects, size, first, &negated(&bundle.less_row(&ZEROS, factor, size + 1, 0..size)));
        for j in (0..size).rev() {
            let left = bundle.less_row(&bundle.get(j), factor, j, j + 1..size);
            write(effects, j, first, &bundle.settle(&left, factor, j));
        }
    }

    /// For the symmetric `middle` times some `vectors`.
    #[inline(always)]
    fn solve_product(
        &mut self,
        factor: &OneSystem,
        middle: &OneSystem,
        vectors: &Bundle,
        first: usize,
        left_out: &[bool],
    ) {
        for (j, &is_left_out) in left_out.iter().enumerate() {
            let opposite = vectors.less_row(&ZEROS, middle, j, 0..left_out.len());
            self.whiten(&if is_left_out { ZEROS } else { negated(&opposite) }, factor, j, first);
        }
        self.unwhiten(factor, first);
    }
}
