//! The solution for a cohort's core, and how each of its windows differs from that.

use std::ops::Range;

use super::answers::Intercept;
use super::solved::Solved;
use super::survey::Survey;
use super::systems::{SAFE_SQUARES, SummedFit, Systems};
use crate::error::Result;
use crate::inference::NO_RESIDUAL;
use crate::kernels::{Block, TwoWord, dot, vectorised};
use crate::solve::{Change, FurtherRows};
use crate::state::{Decays, Running};

/// The most that the fringe may multiply any sum of squares by. It leaves a window twelve digits.
const MOST_GROWTH: f64 = 1e4;

pub struct SharedFit<'a> {
    systems: &'a Systems<'a>,
    lane: usize,
    summed: &'a SummedFit,
    /// The fringe's high words.
    values: &'a Block,
    decays: &'a [f64],
    /// These two have the intercept last, as a `Change` has.
    coef: Vec<f64>,
    variances: Vec<f64>,
    /// Whether R² is about y's mean, or else about 0.
    is_centred: bool,
    /// The core's squares of y about that point, and the fringe's scaled steps from it.
    y_squares: f64,
    y_steps: Vec<f64>,
}

impl<'a> SharedFit<'a> {
    pub fn new(
        systems: &'a Systems<'a>,
        lane: usize,
        summed: &'a SummedFit,
        [high, low]: [&'a Block; 2],
        decays: &'a [f64],
        intercept: Intercept,
    ) -> Self {
        let size = systems.size;
        let sums: &Running = &summed.sums;
        let equations = &systems.equations;
        let mut coef: Vec<_> = equations.coef.iter().map(|own| own.hi[lane]).collect();
        coef.push((equations.contrast[0].lane(lane) + summed.origin[size - 1]).hi);
        let errors = systems.errors.found.of_coefs().iter().chain([&systems.of_contrast]);
        let variances = errors.map(|own| own[lane].powi(2)).collect();
        let is_centred = intercept != Intercept::None;
        let centre = if is_centred { sums.get(size, 0) / sums.get(0, 0) } else { TwoWord::ZERO };
        let value = |j: usize, i: usize| TwoWord { hi: high.column(j)[i], lo: low.column(j)[i] };
        let y_steps = (0..high.rows()).map(|i| (value(size, i) - value(0, i) * centre).hi);
        Self {
            systems,
            lane,
            summed,
            values: high,
            decays,
            coef,
            variances,
            is_centred,
            y_squares: if is_centred { sums.squares(size) } else { sums.get(size, size).hi },
            y_steps: y_steps.collect(),
        }
    }

    /// Whether all that was judged of the core still holds, whichever of these rows are added.
    pub fn stays_clear_with(&self, further: &FurtherRows, intercept: Intercept) -> bool {
        let Self { systems, lane, summed, .. } = *self;
        let roots = self.values.column(0);
        let weight = summed.sums.get(0, 0).hi;
        let most_weight = weight + dot(roots, roots);
        let growth = further.leverage() + most_weight / weight;
        let Survey { columns, clock, .. } = systems.survey;
        let fades = |j: usize| summed.sums.is_faint(1 + j, most_weight);
        let unspanned = systems.unspanned(lane, &summed.sums);
        let farthest = match intercept {
            Intercept::Spanned => unspanned + further.constant_missed / weight,
            Intercept::None | Intercept::Fitted => unspanned / growth,
        };
        growth <= MOST_GROWTH
            && !(clock.is_some() && columns.levels().any(fades))
            && systems.stays_independent(lane, growth)
            && systems.relations.allow(&systems.equations, lane, &further.misses)
            && systems.intercept(farthest) == Some(intercept)
            && SAFE_SQUARES.contains(&self.y_squares)
            && dot(&self.y_steps, &self.y_steps) < SAFE_SQUARES.end
    }

    /// For the window that has these `rows` of the fringe.
    pub fn write(
        &self,
        fit: usize,
        rows: Range<usize>,
        Change { steps, squares, of_sandwich, of_trace }: &Change,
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
        let count = sums.rows + rows.len() as u64;
        let mut decays = sums.decays;
        let mut trace = None;
        let mut lost = squares;
        if let Some(sandwiches) = &systems.errors.found.sandwiches {
            let own = &self.decays[rows.clone()];
            let added = Decays { total: own.iter().sum(), squares: dot(own, own) };
            decays = decays + added;
            trace = Some(sandwiches.trace[lane] + (added.total - of_trace));
            lost = of_sandwich;
        }
        let scale = (left / systems.divisor(lane, count, decays, trace)).sqrt();

        let out = solved.push(fit, count);
        let error = |whole: f64, lost: f64| scale * (whole - lost).sqrt();
        vectorised(
            #[inline(always)]
            || {
                for ((out, coef), step) in out.coef.iter_mut().zip(&self.coef).zip(steps) {
                    *out = coef + step;
                }
                for ((out, &whole), &lost) in out.std_err.iter_mut().zip(&self.variances).zip(lost)
                {
                    *out = error(whole, lost);
                }
            },
        );
        let rise = out.coef[0];
        let has_intercept = systems.survey.columns.has_intercept;
        out.coef[0] = if has_intercept { self.coef[size] + steps[size] } else { 0.0 };
        out.std_err[0] = error(self.variances[size], lost[size]);
        *out.r2 = (1.0 - (left - systems.penalty(lane, out.coef)) / y_squares).clamp(0.0, 1.0);
        let mean = |j: usize| {
            (sums.get(j, 0).hi + dot(roots, &self.values.column(j)[rows.clone()])) / weight
        };
        systems.finish(lane, summed, rise, mean, solved)
    }
}
