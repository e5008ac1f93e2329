//! Gives each window of a cohort its answer, from that of the core.

use std::ops::Range;

use super::answers::Intercept;
use super::extents::Extent;
use super::solved::Solved;
use super::systems::{SAFE_SQUARES, SummedFit, Systems};
use crate::error::Result;
use crate::inference::NO_RESIDUAL;
use crate::kernels::{Block, TwoWord, dot, vectorised};
use crate::solve::{Additions, Change, FurtherRows};
use crate::state::{Running, ScaledRows};
use crate::table::Rows;

/// Leaves a window twelve digits.
const MOST_GROWTH: f64 = 1e4;

pub struct Fringe<'a> {
    rows: &'a Rows<'a>,
    extents: &'a [Extent],
    /// The rows before the core, and then those after it.
    scaled: ScaledRows,
    /// Which of those each window holds.
    ranges: Vec<Range<usize>>,
    further: FurtherRows,
    additions: Additions,
}

/// What the windows of one cohort have in common.
struct Core<'a> {
    systems: &'a Systems<'a>,
    lane: usize,
    summed: &'a SummedFit,
    /// The fringe's high words.
    values: &'a Block,
    /// These two have the intercept last, as a `Change` has.
    coef: Vec<f64>,
    variances: Vec<f64>,
    /// Whether R² is about y's mean, or else about 0.
    is_centred: bool,
    /// The core's squares of y about that point, and the fringe's scaled steps from it.
    y_squares: f64,
    y_steps: Vec<f64>,
}

impl<'a> Fringe<'a> {
    pub fn new(capacity: usize, rows: &'a Rows<'a>, extents: &'a [Extent]) -> Self {
        Self {
            rows,
            extents,
            scaled: ScaledRows::new(capacity, rows),
            ranges: Vec::new(),
            further: FurtherRows::new(capacity, rows.columns()),
            additions: Additions::default(),
        }
    }

    /// Keeps the answers of all the windows whose core is in this lane, unless there is any doubt of one.
    pub fn accept(
        &mut self,
        systems: &Systems,
        lane: usize,
        summed: &SummedFit,
        solved: &mut Solved,
    ) -> Result<bool> {
        let Some(intercept) = systems.verdict(lane, &summed.sums) else { return Ok(false) };
        self.read(summed);
        let planes = self.scaled.planes();
        let left_out = &systems.amendments[lane].left_out;
        let wakes = |&j: &usize| {
            summed.sums.get(j, j).hi == 0.0 && planes[0].column(j).iter().any(|&own| own != 0.0)
        };
        if left_out.iter().any(wakes) {
            return Ok(false);
        }
        let has_intercept = systems.survey.columns.has_intercept;
        let is_left_out = |j: usize| if j == 0 { !has_intercept } else { left_out.contains(&j) };
        self.further.meet(&systems.equations, lane, planes, is_left_out);
        let core = Core::new(systems, lane, summed, planes, intercept);
        if !core.vouches_for(&self.further, intercept) {
            return Ok(false);
        }
        let ranges = &self.ranges;
        self.additions.for_each(&self.further, ranges, |place, change| {
            core.write(summed.fits.start + place, ranges[place].clone(), change, solved)
        })?;
        Ok(true)
    }

    fn read(&mut self, SummedFit { fits, span, sums, origin }: &SummedFit) {
        let windows = &self.extents[fits.clone()];
        let start = windows[0].span.start;
        let end = windows[windows.len() - 1].span.end;
        let place = |own: &Extent| own.span.start - start..own.span.end - start - span.len();
        self.ranges.clear();
        self.ranges.extend(windows.iter().map(place));
        let fringe = (start..span.start).chain(span.end..end);
        let positions: Vec<_> = fringe.map(|row| self.rows.position(row)).collect();
        self.scaled.read(&self.rows.part(&positions), 0..positions.len());
        self.scaled.shift_and_scale(origin, sums.weight_scale());
    }
}

impl<'a> Core<'a> {
    fn new(
        systems: &'a Systems<'a>,
        lane: usize,
        summed: &'a SummedFit,
        [high, low]: [&'a Block; 2],
        intercept: Intercept,
    ) -> Self {
        let size = systems.size;
        let sums: &Running = &summed.sums;
        let equations = &systems.equations;
        let mut coef: Vec<_> = equations.coef.iter().map(|own| own.hi[lane]).collect();
        coef.push((equations.contrast[0].lane(lane) + summed.origin[size - 1]).hi);
        let errors = systems.errors.found.classical.iter();
        let mut variances: Vec<_> = errors.map(|own| own[lane].powi(2)).collect();
        variances.push(equations.contrast[1].hi[lane]);
        let is_centred = intercept != Intercept::None;
        let centre = if is_centred { sums.get(size, 0) / sums.get(0, 0) } else { TwoWord::ZERO };
        let value = |j: usize, i: usize| TwoWord { hi: high.column(j)[i], lo: low.column(j)[i] };
        let y_steps = (0..high.rows()).map(|i| (value(size, i) - value(0, i) * centre).hi);
        Self {
            systems,
            lane,
            summed,
            values: high,
            coef,
            variances,
            is_centred,
            y_squares: if is_centred { sums.squares(size) } else { sums.get(size, size).hi },
            y_steps: y_steps.collect(),
        }
    }

    /// Whether all that was judged of the core still holds, whichever of these rows are added.
    fn vouches_for(&self, further: &FurtherRows, intercept: Intercept) -> bool {
        let Self { systems, lane, summed, .. } = *self;
        let roots = self.values.column(0);
        let weight = summed.sums.get(0, 0).hi;
        let growth = 1.0 + further.leverage() + dot(roots, roots) / weight;
        let unspanned = systems.unspanned(lane, &summed.sums);
        let farthest = match intercept {
            Intercept::Spanned => unspanned + further.constant_missed / weight,
            Intercept::None | Intercept::Fitted => unspanned / growth,
        };
        growth <= MOST_GROWTH
            && systems.stays_independent(lane, growth)
            && systems.relations.allow(&systems.equations, lane, &further.misses)
            && systems.intercept(farthest) == Some(intercept)
            && SAFE_SQUARES.contains(&self.y_squares)
            && dot(&self.y_steps, &self.y_steps) < SAFE_SQUARES.end
    }

    /// For the window that has these `rows` of the fringe.
    fn write(
        &self,
        fit: usize,
        rows: Range<usize>,
        Change { steps, squares }: &Change,
        solved: &mut Solved,
    ) -> Result<()> {
        let Self { systems, lane, summed, .. } = *self;
        let size = systems.size;
        let sums = &summed.sums;
        let roots = &self.values.column(0)[rows.clone()];
        let y_steps = &self.y_steps[rows.clone()];
        let weight = sums.get(0, 0).hi + dot(roots, roots);
        let added_squares = dot(y_steps, y_steps);
        let y_total = if self.is_centred { dot(roots, y_steps) } else { 0.0 };
        let y_squares = self.y_squares + (added_squares - y_total * (y_total / weight));
        let left = systems.left[lane] + squares[size + 1];
        let is_real = left > NO_RESIDUAL * (sums.get(size, size).hi + added_squares);
        let left = if is_real { left } else { 0.0 };
        let df = systems.residual_df(lane, sums.rows + rows.len() as u64);
        let variance = left / if df > 0.0 { df } else { f64::NAN };

        let out = solved.push(fit, sums.rows + rows.len() as u64);
        let error = |whole: f64, lost: f64| variance.sqrt() * (whole - lost).sqrt();
        vectorised(
            #[inline(always)]
            || {
                for ((out, coef), step) in out.coef.iter_mut().zip(&self.coef).zip(steps) {
                    *out = coef + step;
                }
                for ((out, &whole), &lost) in
                    out.std_err.iter_mut().zip(&self.variances).zip(squares)
                {
                    *out = error(whole, lost);
                }
            },
        );
        let rise = out.coef[0];
        let has_intercept = systems.survey.columns.has_intercept;
        out.coef[0] = if has_intercept { self.coef[size] + steps[size] } else { 0.0 };
        out.std_err[0] = error(self.variances[size], squares[size]);
        *out.r2 = (1.0 - left / y_squares).max(0.0);
        let mean = |j: usize| {
            (sums.get(j, 0).hi + dot(roots, &self.values.column(j)[rows.clone()])) / weight
        };
        systems.finish(lane, summed, rise, mean, solved)
    }
}
