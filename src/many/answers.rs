//! Reads one fit's answer out of the systems that were solved side by side.

use std::ops::Range;

use super::ambiguity::{Ambiguity, Move};
use super::solved::{Draft, Flaw, Solved};
use super::survey::Survey;
use super::systems::{LEAST_VARIATION, SummedFit, Systems};
use crate::error::Result;
use crate::state::Running;

/// The share of a constant that the columns leave. Below this range it is the rounding of two words,
/// so they span one. Above it they clearly don't. Within it, their dtypes must decide.
const DOUBTFUL_UNSPANNED: Range<f64> = 1e-26..1e-8;

#[derive(Clone, Copy, PartialEq)]
pub enum Intercept {
    Fitted,
    /// It is not asked for, but the columns span a constant.
    Spanned,
    None,
}

impl Systems<'_> {
    /// Keeps a lane's answer, unless there is any doubt of it.
    pub fn accept(&self, lane: usize, summed: &SummedFit, solved: &mut Solved) -> Result<bool> {
        let SummedFit { fits, sums, origin, .. } = summed;
        let Some(intercept) = self.verdict(lane, sums) else { return Ok(false) };
        let size = self.size;
        let explained = self.equations.explained[1].hi[lane];
        let left = self.left[lane];
        let scale = self.scales[lane];

        let out = solved.push(fits.start, sums.rows);
        let solution = self.equations.coef.iter().zip(self.errors.found.of_coefs());
        for ((coef, std_err), (own, unit_error)) in
            out.coef.iter_mut().zip(&mut *out.std_err).zip(solution)
        {
            *coef = own.hi[lane];
            *std_err = scale * unit_error[lane];
        }
        let rise = out.coef[0];
        let at_zero = self.equations.contrast[0].lane(lane) + origin[size - 1];
        out.coef[0] = if intercept == Intercept::Fitted { at_zero.hi } else { 0.0 };
        out.std_err[0] = scale * self.of_contrast[lane];
        *out.r2 = if intercept == Intercept::Spanned {
            1.0 - left / sums.squares(size)
        } else {
            (explained + self.penalty(lane, out.coef)) / (explained + left)
        };
        self.finish(lane, summed, rise, |j| sums.get(j, 0).hi / sums.get(0, 0).hi, solved)?;
        Ok(true)
    }

    /// What a lane's penalty adds to the residual squares. The intercept comes first.
    #[inline(always)]
    pub(super) fn penalty(&self, lane: usize, coef: &[f64]) -> f64 {
        let ridge = self.amendments[lane].ridge.iter();
        ridge.zip(&coef[1..]).map(|(ridge, coef)| ridge * coef * coef).sum()
    }

    /// `None` if there is any doubt of a lane's answer.
    #[inline(always)]
    pub(super) fn verdict(&self, lane: usize, sums: &Running) -> Option<Intercept> {
        let is_y_constant =
            || sums.squares(self.size) <= LEAST_VARIATION * sums.get(self.size, self.size).hi;
        self.intercept(self.unspanned(lane, sums))
            .filter(|&own| self.are_clear[lane] && !(own == Intercept::Spanned && is_y_constant()))
    }

    /// The share of a constant that the columns leave, or 1 where that is of no account.
    #[inline(always)]
    pub(super) fn unspanned(&self, lane: usize, sums: &Running) -> f64 {
        if self.survey.columns.has_intercept || !self.amendments[lane].ridge.is_empty() {
            return 1.0;
        }
        let weight = sums.get(0, 0);
        (weight - self.equations.contrast[1].lane(lane)).hi / weight.hi
    }

    #[inline(always)]
    pub(super) fn intercept(&self, unspanned: f64) -> Option<Intercept> {
        if self.survey.columns.has_intercept {
            Some(Intercept::Fitted)
        } else if unspanned < DOUBTFUL_UNSPANNED.start {
            Some(Intercept::Spanned)
        } else {
            (unspanned >= DOUBTFUL_UNSPANNED.end).then_some(Intercept::None)
        }
    }

    /// Gives the last fit its anchor, and makes NaN of what it leaves open. Its prediction at the origin is
    /// a `rise` above y's, and `mean` gives that of each of `[1, X]` about the origin.
    #[inline(always)]
    pub(super) fn finish(
        &self,
        lane: usize,
        SummedFit { sums, origin, .. }: &SummedFit,
        mut rise: f64,
        mean: impl Fn(usize) -> f64,
        solved: &mut Solved,
    ) -> Result<()> {
        let left_out = &self.amendments[lane].left_out;
        let columns = &self.survey.columns;
        let is_ambiguous = self.relations.counts[lane] > 0.0;
        let mut out = solved.last();
        out.anchor.copy_from_slice(origin);
        let mut move_to_mean = |j: usize| {
            out.anchor[j] += mean(1 + j);
            rise += (out.anchor[j] - origin[j]) * out.coef[1 + j];
        };
        if self.anchors_at_means || (is_ambiguous && columns.has_intercept) {
            (0..self.size - 1).for_each(move_to_mean);
        } else if !columns.categories.is_empty() {
            columns.levels().for_each(&mut move_to_mean);
        }
        out.anchor[self.size - 1] += rise;
        let mut is_unidentified =
            !left_out.is_empty() && self.forget_left_out(left_out, sums, origin, &mut out);
        if is_ambiguous {
            let ambiguity = self.ambiguity(lane, &out);
            is_unidentified |= self.forget_related(lane, &mut out);
            solved.leave_open(ambiguity)?;
        }
        if is_unidentified {
            solved.flag(Flaw::Unidentified);
        }
        Ok(())
    }

    /// The floats of one, for a line whose idle columns are forgotten.
    fn ambiguity(&self, lane: usize, out: &Draft) -> Vec<f64> {
        let columns = &self.survey.columns;
        let steps = self.relations.null[1..].iter().map(|own| own[lane]).collect();
        let null = Move { steps, noise: self.relations.noise[lane] };
        let mut floats = Ambiguity::floats_of(&out.coef[1..], null, out.anchor, columns);
        columns.spares.iter().for_each(|own| floats[own.column] = 0.0);
        floats
    }

    /// Makes NaN of what dependent columns leave open. Returns whether any of it was asked for.
    fn forget_related(&self, lane: usize, out: &mut Draft) -> bool {
        let mut is_wanted = false;
        for j in (0..self.size).filter(|&j| self.relations.null[j][lane] != 0.0) {
            out.forget(j..j + 1);
            is_wanted |= j > 0 && self.are_wanted[j - 1];
        }
        is_wanted
    }

    /// Makes NaN of what the idle columns leave open. Returns whether a number is to blame.
    #[inline(never)]
    fn forget_left_out(
        &self,
        left_out: &[usize],
        sums: &Running,
        origin: &[f64],
        out: &mut Draft,
    ) -> bool {
        let Survey { columns, schema, .. } = self.survey;
        for &j in left_out.iter().filter(|&&j| sums.get(j, j).hi == 0.0) {
            out.forget(j..j + 1);
        }
        let mut has_ones = false;
        let mut is_unidentified = false;
        for number in columns.numbers.iter().filter(|own| left_out.contains(&(1 + own.column))) {
            let value = origin[number.column];
            // A constant column could as well have the intercept's part, unless it is meant as one.
            if value == 1.0 && !has_ones && schema.may_be_ones(number.feature) {
                has_ones = true;
                continue;
            }
            is_unidentified |= value != 0.0 || !number.has_level;
            out.forget(0..usize::from(value != 0.0));
        }
        is_unidentified
    }
}
