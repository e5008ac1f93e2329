//! How a solution changes when some further rows are added, for many overlapping ranges of them.
//!
//! By Woodbury's identity, adding a row is one step of Gaussian elimination on `I + XA⁻¹Xᵀ`, with the rows'
//! effects alongside. The ranges are halved again and again, and each half adds the rows that all of its
//! own hold. So no row is ever taken out. The rows' leverage bounds the condition, and float64 will do.
//!
//! A sandwich `A⁻¹BA⁻¹` is the derivative of `(A - εB)⁻¹`. So its changes come from the same steps,
//! differentiated in ε.

use std::ops::Range;

use faer::reborrow::ReborrowMut;

use super::further::FurtherRows;
use super::pending::{Pending, subtract_line, subtract_lines};
use crate::error::Result;
use crate::kernels::{Workers, vectorised};

/// Adding so many takes some tens of milliseconds at the most columns.
const ROWS_BETWEEN_CHECKS: usize = 8;

/// Each vector has an entry for every coefficient, then the contrast, and then the residuals.
#[derive(Default)]
pub struct Change {
    pub steps: Vec<f64>,
    /// What the classical unit variances lose, and the residual squares gain.
    pub squares: Vec<f64>,
    /// What a sandwich's variances lose. It is empty without one.
    pub of_sandwich: Vec<f64>,
    /// What the trace of `A⁻¹B` loses, after it has gained the rows' decays.
    pub of_trace: f64,
}

/// The rows that some ranges hold, and those that they all do.
#[derive(Clone, Default)]
struct Overlap {
    any: Range<usize>,
    all: Range<usize>,
}

/// What is known once the rows that some ranges all hold are added.
#[derive(Default)]
struct Stage {
    overlap: Overlap,
    change: Change,
    pending: Pending,
    /// Its derivative, for a sandwich.
    slopes: Pending,
}

#[derive(Default)]
pub struct Additions {
    /// One for each halving.
    stages: Vec<Stage>,
}

impl Overlap {
    fn of(ranges: &[Range<usize>]) -> Self {
        let first = &ranges[0];
        let last = &ranges[ranges.len() - 1];
        Self { any: first.start..last.end, all: last.start..first.end }
    }

    /// Where a part's rows stand among those that are still to add. It adds `all` of them.
    fn place(&self, part: &Self) -> Self {
        let place = |rows: &Range<usize>| {
            rows.start - self.any.start..rows.end - self.any.start - self.all.len()
        };
        Self { any: place(&part.any), all: place(&part.all) }
    }
}

impl Additions {
    /// Neither end of a range comes before that of the one before. The first starts at 0, and ends where
    /// the last starts. Each is visited in turn, with its place. A row's weight in B is that in A times its decay.
    pub fn for_each(
        &mut self,
        rows: &FurtherRows,
        decays: &[f64],
        ranges: &[Range<usize>],
        workers: &Workers,
        mut visit: impl FnMut(usize, &Change) -> Result<()>,
    ) -> Result<()> {
        let depth = 1 + ranges.len().next_power_of_two().ilog2() as usize;
        self.stages.resize_with(depth.max(self.stages.len()), Stage::default);
        self.stages[0].begin(rows, decays, Overlap::of(ranges), workers)?;
        halve(&mut self.stages, ranges, 0, workers, &mut visit)
    }
}

/// The first stage is that of the `ranges`, which follow so many others.
fn halve(
    stages: &mut [Stage],
    ranges: &[Range<usize>],
    before: usize,
    workers: &Workers,
    visit: &mut impl FnMut(usize, &Change) -> Result<()>,
) -> Result<()> {
    let (whole, later) = stages.split_at_mut(1);
    if ranges.len() == 1 {
        return visit(before, &whole[0].change);
    }
    let (first, second) = ranges.split_at(ranges.len() / 2);
    for (half, before) in [(first, before), (second, before + first.len())] {
        vectorised(
            #[inline(always)]
            || later[0].narrow(&whole[0], Overlap::of(half), workers),
        )?;
        halve(later, half, before, workers, visit)?;
    }
    Ok(())
}

impl Stage {
    fn begin(
        &mut self,
        rows: &FurtherRows,
        decays: &[f64],
        overlap: Overlap,
        workers: &Workers,
    ) -> Result<()> {
        let whitened = &rows.of_rows.whitened;
        self.pending.begin(whitened, &rows.of_rows, decays.iter().map(|_| 1.0), workers)?;
        let zeros = vec![0.0; self.pending.effects];
        self.change = Change { steps: zeros.clone(), squares: zeros.clone(), ..Change::default() };
        if let Some(of_middle) = &rows.of_middle {
            self.slopes.begin(whitened, of_middle, decays.iter().copied(), workers)?;
            self.change.of_sandwich = zeros;
        }
        self.overlap = overlap;
        Ok(())
    }

    /// Becomes the stage of some of the `whole`'s ranges.
    #[inline(always)]
    fn narrow(&mut self, whole: &Self, overlap: Overlap, workers: &Workers) -> Result<()> {
        let Overlap { any, all } = whole.overlap.place(&overlap);
        let left = any.len() - all.len();
        let has_sandwich = !whole.change.of_sandwich.is_empty();
        self.overlap = overlap;
        self.change.steps.clone_from(&whole.change.steps);
        self.change.squares.clone_from(&whole.change.squares);
        self.change.of_sandwich.clone_from(&whole.change.of_sandwich);
        self.change.of_trace = whole.change.of_trace;
        // The rows to add go last.
        let order = [any.start..all.start, all.end..any.end, all.clone()];
        self.pending.pick(&whole.pending, &order);
        if has_sandwich {
            self.slopes.pick(&whole.slopes, &order);
        }
        for row in left..any.len() {
            let scale = self.add(row);
            if has_sandwich {
                self.differentiate(row, scale);
            }
            if (row - left + 1).is_multiple_of(ROWS_BETWEEN_CHECKS) {
                workers.check()?;
            }
        }
        if left == 0 || all.is_empty() {
            return Ok(());
        }
        let (kept, added) = self.pending.matrices(left);
        subtract_lines(kept, added, added, workers)?;
        if has_sandwich {
            let (mut kept, slopes) = self.slopes.matrices(left);
            subtract_lines(kept.rb_mut(), slopes, added, workers)?;
            subtract_lines(kept, added, slopes, workers)?;
        }
        Ok(())
    }

    /// Adds a row to the solution, and takes its part out of the later lines. Its own line is divided
    /// by the root of the pivot. Returns that root's inverse.
    #[inline(always)]
    fn add(&mut self, row: usize) -> f64 {
        let Change { steps, squares, .. } = &mut self.change;
        let own = steps.len() + row;
        let (line, later) = self.pending.split_at(row);
        let scale = line[own].sqrt().recip();
        for entry in line.iter_mut() {
            *entry *= scale;
        }
        let residual = line[steps.len() - 1];
        for ((step, square), effect) in steps.iter_mut().zip(squares).zip(&*line) {
            *step += effect * residual;
            *square += effect * effect;
        }
        subtract_line(later, line, &line[own + 1..]);
        scale
    }

    /// The derivative of each step of `add`.
    #[inline(always)]
    fn differentiate(&mut self, row: usize, scale: f64) {
        let own = self.pending.effects + row;
        let line = self.pending.line(row);
        let (slopes, later) = self.slopes.split_at(row);
        let rate = slopes[own] * scale * scale;
        for (slope, entry) in slopes.iter_mut().zip(line) {
            *slope = *slope * scale - 0.5 * rate * entry;
        }
        self.change.of_trace += rate;
        for ((lost, slope), effect) in self.change.of_sandwich.iter_mut().zip(&*slopes).zip(line) {
            *lost += 2.0 * effect * slope;
        }
        subtract_line(later, slopes, &line[own + 1..]);
        subtract_line(later, line, &slopes[own + 1..]);
    }
}
