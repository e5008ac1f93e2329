//! Copies the fit of one group or window into the columns that all the fits share.

use ndarray::Array1;

use super::ambiguity::{Ambiguity, Move};
use super::columns::{Number, SharedColumns};
use super::solved::Draft;
use crate::design::Coding;
use crate::error::Result;
use crate::fitting::{Fit, Learned};
use crate::inference::{Covariance, Optimum};
use crate::kernels::{TwoWord, TwoWordVec, Workers};
use crate::settings::Settings;
use crate::state::State;

/// Its entries are the intercept, and then its own coefficients.
pub struct SingleFit<'a> {
    learned: &'a Learned,
    fit: &'a Fit,
    state: &'a State,
    coding: Coding<'a>,
    all: &'a SharedColumns,
    /// For each of its own coefficients.
    column_of: Vec<usize>,
    has_errors: bool,
    /// Where there are errors, or some doubt of the rank.
    covariance: Option<&'a Covariance>,
    /// For each entry.
    pub identified: Vec<bool>,
    /// The entry of a model matrix's own column of ones, which the intercept makes idle.
    ones: Option<usize>,
}

/// `means` are those of a state's numbers.
pub fn anchor_at(means: &Array1<TwoWord>, all: &SharedColumns, anchor: &mut [f64]) {
    for (number, mean) in all.in_state().zip(means) {
        anchor[number.column] = if all.has_intercept { mean.hi } else { 0.0 };
    }
}

impl<'a> SingleFit<'a> {
    /// `present` are the columns of its levels.
    pub fn new(
        learned: &'a Learned,
        fit: &'a Fit,
        present: &[usize],
        all: &'a SharedColumns,
        workers: &Workers,
    ) -> Result<Self> {
        let coding = learned.coding();
        let layout = coding.layout();
        let mut column_of = vec![0; layout.width];
        for number in &all.numbers {
            column_of[coding.place_of(number.feature)] = number.column;
        }
        for own in &layout.categories {
            own.pairs().for_each(|(place, level)| column_of[place] = present[level]);
        }
        let has_errors = learned.settings.bars_errors().is_none();
        let is_in_doubt = !fit.unidentified.is_empty() || fit.spare_levels > 0;
        let covariance = (has_errors || is_in_doubt)
            .then(|| learned.covariance("the errors", workers))
            .transpose()?;
        let (identified, ones) = match covariance {
            Some(covariance) => identify(covariance, fit, &coding, &learned.settings),
            None => (vec![true; 1 + layout.width], None),
        };
        let state = learned.state("the answer", workers)?;
        Ok(Self {
            learned,
            fit,
            state,
            coding,
            all,
            column_of,
            has_errors,
            covariance,
            identified,
            ones,
        })
    }

    /// Where an entry stands in a `Draft`.
    fn shared(&self, entry: usize) -> usize {
        entry.checked_sub(1).map_or(0, |place| 1 + self.column_of[place])
    }

    /// The products with a level that its rows lack.
    fn lacking(&self) -> impl Iterator<Item = &Number> {
        let numbers = self.all.numbers.iter().zip(&self.state.numbers.nonzero);
        numbers.filter(|&(own, &is_nonzero)| own.has_level && !is_nonzero).map(|(own, _)| own)
    }

    /// Writes the anchor and every coefficient, identified or not.
    pub fn write_line(&self, present: &[usize], out: &mut Draft) {
        let Self { fit, state, all, .. } = *self;
        anchor_at(&state.numbers.means, all, out.anchor);
        all.levels().for_each(|j| out.anchor[j] = 0.0);
        for (&j, weight) in present.iter().zip(&state.levels.weights.hi) {
            out.anchor[j] = (weight / state.numbers.weight.hi).max(f64::MIN_POSITIVE);
            out.coef[1 + j] = 0.0;
        }
        out.anchor[all.width] = prediction_at(fit, self.column_of.iter().map(|&j| out.anchor[j]));
        for (entry, &value) in fit.intercept.iter().chain(&fit.coef).enumerate() {
            out.coef[self.shared(entry)] = value;
        }
        all.spares.iter().for_each(|own| out.coef[1 + own.column] = 0.0);
        self.lacking().for_each(|own| out.coef[1 + own.column] = f64::NAN);
    }

    /// The floats of one, for a line that has been written.
    pub fn ambiguity(&self, out: &Draft) -> Vec<f64> {
        let mut coef = out.coef[1..].to_vec();
        let null = match self.covariance.filter(|_| self.identified.contains(&false)) {
            Some(covariance) => Ambiguity::move_of(covariance, &mut coef, &self.column_of),
            None => Move::none(coef.len()),
        };
        let mut floats = Ambiguity::floats_of(&coef, null, out.anchor, self.all);
        // A gap where these rows had none is only filled.
        let marks_gaps = |own: &&Number| {
            self.coding.schema.expansion().is_some_and(|all| {
                all.marks_gaps(own.feature) && all.features[own.feature].is_dummy()
            })
        };
        self.lacking().filter(marks_gaps).for_each(|own| floats[own.column] = 0.0);
        floats
    }

    /// Writes those that there are, and R².
    pub fn write_errors(&self, out: &mut Draft, workers: &Workers) -> Result<()> {
        let Some(covariance) =
            self.covariance.filter(|_| self.has_errors && self.fit.is_near_optimum())
        else {
            *out.r2 = if self.has_errors { self.r2() } else { self.fit.r2[0].unwrap_or(f64::NAN) };
            return Ok(());
        };
        let kept = covariance.reduction.kept.iter().map(|place| 1 + place);
        let entries = [0].into_iter().chain(kept).filter(|&entry| self.identified[entry]);
        let entries: Vec<_> = entries.collect();
        let inference = self.learned.inference_at_optimum("the errors", workers)?;
        for (&entry, error) in entries.iter().zip(inference.std_errors(&entries, 0, workers)?) {
            out.std_err[self.shared(entry)] = error;
        }
        let (explained, _) = covariance.explained(0, covariance.spans_constant());
        let Optimum { left, .. } = covariance.optimum(0);
        *out.r2 = explained / (explained + left);
        Ok(())
    }

    /// That of a descent which stopped short of least squares.
    fn r2(&self) -> f64 {
        let Self { fit, state, all, .. } = *self;
        let coef: TwoWordVec = fit.coef.iter().copied().collect();
        let error =
            state.mean_squared_error(&self.coding.layout(), &coef, fit.intercept[0].into(), 0);
        let y = state.numbers.features();
        let is_centred = all.has_intercept || !all.stand_in.is_empty();
        let mean = if is_centred { 0.0 } else { state.numbers.means[y].hi };
        1.0 - error / (state.numbers.variance(y) + mean * mean)
    }

    /// Makes NaN of them. Returns whether any is worth a warning.
    pub fn forget_unidentified(&self, out: &mut Draft) -> bool {
        let lacking: Vec<_> = self.lacking().map(|own| 1 + own.column).collect();
        let mut is_wanted = false;
        for entry in (0..self.identified.len()).filter(|&entry| !self.identified[entry]) {
            let shared = self.shared(entry);
            out.coef[shared] = f64::NAN;
            is_wanted |= entry > 0
                && Some(entry) != self.ones
                && lacking.binary_search(&shared).is_err()
                && !self.coding.is_nuisance(entry - 1);
        }
        is_wanted
    }
}

/// The point has a value for each coefficient.
fn prediction_at(fit: &Fit, point: impl Iterator<Item = f64>) -> f64 {
    let origin = |j: usize| fit.anchor.as_ref().map_or(0.0, |anchor| anchor.origin[j]);
    let start = fit.anchor.as_ref().map_or(&fit.intercept, |anchor| &anchor.prediction)[0];
    let rise = |(j, value)| TwoWord::sum_of(value, -origin(j)) * fit.coef[(0, j)];
    (point.enumerate().map(rise).sum::<TwoWord>() + start).hi
}

/// Whether each entry is identified, and which is a column of ones. The covariance knows what the
/// rows can't tell, and the fit which of that a penalty settles.
fn identify(
    covariance: &Covariance,
    fit: &Fit,
    coding: &Coding,
    settings: &Settings,
) -> (Vec<bool>, Option<usize>) {
    let mut entries = covariance.identified();
    if covariance.elimination().is_some() && !covariance.lists_levels {
        for line in covariance.null_lines() {
            let steps = entries[1..].iter_mut().zip(line.coef.rounded());
            steps.for_each(|(is_identified, &step)| *is_identified &= step == 0.0);
        }
    }
    if settings.bars_errors().is_some() {
        for (place, is_identified) in entries[1..].iter_mut().enumerate() {
            *is_identified |= if covariance.roles().is_eliminated(place) {
                settings.alpha_of(coding.schema.term_of(coding.coefficient(place).feature)) > 0.0
            } else {
                fit.unidentified.binary_search(&place).is_err()
            };
        }
    }
    // A constant column could as well have the intercept's part, unless it is meant as one.
    let constant = covariance.dependence().constant.iter();
    let places = constant.filter(|&&j| covariance.means.hi[j] != 0.0);
    let mut ones = None;
    for place in places.map(|&j| covariance.reduction.kept[j]) {
        if ones.is_none() && coding.is_ones(place, covariance.state()) {
            ones = Some(1 + place);
        } else {
            entries[0] &= entries[1 + place];
        }
    }
    entries[0] |= !settings.fit_intercept;
    (entries, ones.filter(|_| settings.fit_intercept))
}
