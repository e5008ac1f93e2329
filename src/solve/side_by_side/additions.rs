//! How a solution changes when some further rows are added, for many overlapping ranges of them.
//!
//! By Woodbury's identity, adding a row is one step of Gaussian elimination on `I + XA⁻¹Xᵀ`, with the rows'
//! effects alongside. The ranges are halved again and again, and each half adds the rows that all of its
//! own hold. So no row is ever taken out. The rows' leverage bounds the condition, and float64 will do.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::further::FurtherRows;
use crate::error::Result;
use crate::kernels::vectorised;

/// Each has an entry for every coefficient, then the contrast, and then the residuals.
#[derive(Default)]
pub struct Change {
    pub steps: Vec<f64>,
    /// What the unit variances lose, and the residual squares gain.
    pub squares: Vec<f64>,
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
    /// A line for each row that is still to add: its effects, and then its products with all such rows.
    lines: Vec<f64>,
    stride: usize,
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
    /// the last starts. Each is visited in turn, with its place.
    pub fn for_each(
        &mut self,
        rows: &FurtherRows,
        ranges: &[Range<usize>],
        mut visit: impl FnMut(usize, &Change) -> Result<()>,
    ) -> Result<()> {
        let depth = 1 + ranges.len().next_power_of_two().ilog2() as usize;
        self.stages.resize_with(depth.max(self.stages.len()), Stage::default);
        self.stages[0].begin(rows, Overlap::of(ranges));
        halve(&mut self.stages, ranges, 0, &mut visit)
    }
}

/// The first stage is that of the `ranges`, which follow so many others.
fn halve(
    stages: &mut [Stage],
    ranges: &[Range<usize>],
    before: usize,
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
            || later[0].narrow(&whole[0], Overlap::of(half)),
        );
        halve(later, half, before, visit)?;
    }
    Ok(())
}

impl Stage {
    fn begin(&mut self, rows: &FurtherRows, overlap: Overlap) {
        let count = overlap.any.len();
        let effects = rows.effects.columns();
        self.make_room(count, effects);
        self.overlap = overlap;
        for own in [&mut self.change.steps, &mut self.change.squares] {
            own.clear();
            own.resize(effects, 0.0);
        }
        let lines = MatMut::from_column_major_slice_mut(
            &mut self.lines[..count * self.stride],
            self.stride,
            count,
        );
        let (mut own, products) = lines.split_at_row_mut(effects);
        own.copy_from(rows.effects.as_matrix().subrows(0, count).transpose());
        let whitened = rows.whitened.as_matrix().subrows(0, count);
        matmul(products, Accum::Replace, whitened, whitened.transpose(), 1.0, Par::Seq);
        for i in 0..count {
            self.lines[i * self.stride + effects + i] += 1.0;
        }
    }

    #[inline(always)]
    fn make_room(&mut self, count: usize, effects: usize) {
        self.stride = effects + count;
        self.lines.resize(self.lines.len().max(count * self.stride), 0.0);
    }

    /// Becomes the stage of some of the `whole`'s ranges.
    #[inline(always)]
    fn narrow(&mut self, whole: &Self, overlap: Overlap) {
        let Overlap { any, all } = whole.overlap.place(&overlap);
        let effects = whole.change.steps.len();
        self.make_room(any.len(), effects);
        self.overlap = overlap;
        self.change.steps.clone_from(&whole.change.steps);
        self.change.squares.clone_from(&whole.change.squares);
        // The rows to add go last, among the lines and within each.
        let order = [any.start..all.start, all.end..any.end, all.clone()];
        let lines = self.lines.chunks_exact_mut(self.stride);
        for (row, line) in order.iter().cloned().flatten().zip(lines) {
            let (own, products) = whole.lines[row * whole.stride..].split_at(effects);
            let mut at = effects;
            line[..at].copy_from_slice(own);
            for part in order.iter().filter(|part| !part.is_empty()) {
                line[at..][..part.len()].copy_from_slice(&products[part.clone()]);
                at += part.len();
            }
        }
        self.add_last(all.len(), any.len() - all.len());
    }

    /// Adds so many rows, whose lines follow those that are `left`.
    #[inline(always)]
    fn add_last(&mut self, count: usize, left: usize) {
        let Self { change: Change { steps, squares }, stride, .. } = self;
        let stride = *stride;
        let effects = steps.len();
        let (kept, added) = self.lines[..(left + count) * stride].split_at_mut(left * stride);
        for i in 0..count {
            let (line, later) = added[i * stride..].split_at_mut(stride);
            let own = effects + left + i;
            let scale = line[own].sqrt().recip();
            for entry in line.iter_mut() {
                *entry *= scale;
            }
            let residual = line[effects - 1];
            for ((step, square), effect) in steps.iter_mut().zip(squares.iter_mut()).zip(&*line) {
                *step += effect * residual;
                *square += effect * effect;
            }
            for (other, &factor) in later.chunks_exact_mut(stride).zip(&line[own + 1..]) {
                other.iter_mut().zip(&*line).for_each(|(entry, own)| *entry -= factor * own);
            }
        }
        if left > 0 && count > 0 {
            let added = MatRef::from_column_major_slice(added, stride, count);
            let kept = MatMut::from_column_major_slice_mut(kept, stride, left);
            let width = effects + left;
            let factors = added.subrows(effects, left).transpose();
            let lines = added.subrows(0, width);
            matmul(kept.subrows_mut(0, width), Accum::Add, lines, factors, -1.0, Par::Seq);
        }
    }
}
