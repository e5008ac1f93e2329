//! Reads one fit's answer out of the systems that were solved side by side.

use std::ops::Range;

use super::ambiguity::{Ambiguity, Move};
use super::solved::{Draft, Flaw, Solved};
use super::survey::Survey;
use super::systems::{Amendments, LEAST_VARIATION, SummedFit, Systems};
use crate::error::Result;
use crate::state::Running;

/// The share of a constant that the columns leave. Below this range it is the rounding of two words,
/// so they span one. Above it they clearly don't. Within it, their dtypes must decide.
const DOUBTFUL_UNSPANNED: Range<f64> = 1e-26..1e-8;

impl Systems<'_> {
    /// Keeps a lane's answer, unless there is any doubt of it.
    pub fn accept(
        &self,
        lane: usize,
        SummedFit { fit, sums, origin, .. }: &SummedFit,
        solved: &mut Solved,
    ) -> Result<bool> {
        let Amendments { ridge, left_out } = &self.amendments[lane];
        let columns = &self.survey.columns;
        let size = self.size;
        let has_intercept = columns.has_intercept;
        let weight = sums.get(0, 0);
        let [contrast, variance] = [0, 1].map(|part| self.equations.contrast[part].lane(lane));
        let unspanned = if has_intercept || !ridge.is_empty() {
            1.0
        } else {
            (weight - variance).hi / weight.hi
        };
        let spans_constant = unspanned < DOUBTFUL_UNSPANNED.start;
        let y_squares = sums.get(size, size).hi;
        if !self.are_clear[lane]
            || DOUBTFUL_UNSPANNED.contains(&unspanned)
            || (spans_constant && sums.squares(size) <= LEAST_VARIATION * y_squares)
        {
            return Ok(false);
        }
        let explained = self.equations.explained[1].lane(lane);
        let left = self.left[lane];
        let scale = self.scales[lane];
        let found = &self.errors.found;
        let unit_errors =
            found.sandwiches.as_ref().map_or(&found.classical, |own| &own.unit_errors);
        let is_ambiguous = self.relations.counts[lane] > 0.0;

        let mut out = solved.push(*fit, sums.rows);
        let solution = self.equations.coef.iter().zip(unit_errors);
        for ((coef, std_err), (own, unit_error)) in
            out.coef.iter_mut().zip(&mut *out.std_err).zip(solution)
        {
            *coef = own.hi[lane];
            *std_err = scale * unit_error[lane];
        }
        out.coef[0] = if has_intercept { (contrast + origin[size - 1]).hi } else { 0.0 };
        out.std_err[0] = scale * self.of_contrast[lane];
        out.anchor.copy_from_slice(origin);
        let mut rise = self.equations.coef[0].hi[lane];
        let mut move_to_mean = |j: usize| {
            out.anchor[j] += sums.get(1 + j, 0).hi / weight.hi;
            rise += (out.anchor[j] - origin[j]) * out.coef[1 + j];
        };
        if self.anchors_at_means || (is_ambiguous && has_intercept) {
            (0..size - 1).for_each(move_to_mean);
        } else if !columns.categories.is_empty() {
            columns.levels().for_each(&mut move_to_mean);
        }
        out.anchor[size - 1] += rise;
        let penalty: f64 =
            ridge.iter().zip(&out.coef[1..]).map(|(ridge, coef)| ridge * coef * coef).sum();
        *out.r2 = if spans_constant {
            1.0 - left / sums.squares(size)
        } else {
            (explained.hi + penalty) / (explained.hi + left)
        };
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
        Ok(true)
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
