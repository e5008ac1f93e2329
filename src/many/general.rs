//! Solves one fit from its state as a model does, with any settings that need no more.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Axis};

use super::columns::Columns;
use super::solved::{Flaw, Solved};
use super::survey::Survey;
use crate::design::{Coding, Schema};
use crate::error::{Error, Result};
use crate::inference::{Covariance, Optimum};
use crate::kernels::{Progress, TwoWord, TwoWordVec, Workers};
use crate::model::{Fit, Learned, MOST_COLUMNS, Model, Plan};
use crate::observer::Observer;
use crate::settings::{Init, Settings};
use crate::solve::Roles;
use crate::state::{Kept, State};
use crate::table::{self, Rows};

/// What the fits of one target have in common.
pub struct General<'a> {
    pub survey: &'a Survey<'a>,
    /// They all count, and have a column for every level.
    pub rows: &'a Rows<'a>,
    pub workers: &'a Workers<'a>,
    settings: Settings,
    schema: Schema,
    /// They only say how accurately to gather.
    roles: Roles,
}

/// Passes on an interrupt, and none of a single fit's steps or warnings.
struct Within<'a>(&'a Workers<'a>);

impl Observer for Within<'_> {
    fn poll(&self, _: Progress) -> Result<()> {
        self.0.check()
    }
}

impl<'a> General<'a> {
    pub fn new(
        survey: &'a Survey<'a>,
        target: usize,
        rows: &'a Rows<'a>,
        workers: &'a Workers<'a>,
    ) -> Self {
        let mut settings = Settings { n_jobs: Some(1), ..survey.settings.clone() };
        if let Init::Given { coef, intercept } = &mut settings.init {
            *coef = coef.select(Axis(0), &[target.min(coef.nrows() - 1)]);
            *intercept = Array1::from_elem(1, intercept[target.min(intercept.len() - 1)]);
        }
        let schema = Schema { targets: table::Columns::of(rows.y), ..survey.schema.clone() };
        let plain = Settings { fit_intercept: settings.fit_intercept, ..Settings::default() };
        let roles = Plan::new(&plain, &schema).roles;
        Self { survey, rows, workers, settings, schema, roles }
    }

    /// Makes a pass of its own over a fit's rows.
    pub fn gather(&self, fit: usize, span: Range<usize>, solved: &mut Solved) -> Result<()> {
        let state = self.roles.gather_part(&self.rows.within(span), self.workers)?;
        state.map_or(Ok(()), |state| self.solve(fit, state, solved))
    }

    /// The state has all the levels, of which some may have no weight.
    pub fn solve(&self, id: usize, state: State, solved: &mut Solved) -> Result<()> {
        self.workers.check()?;
        let all = &self.survey.columns;
        let levels = all.levels().zip(&state.levels.weights.hi);
        let present: Vec<_> = levels.filter(|&(_, &weight)| weight > 0.0).map(|(j, _)| j).collect();
        let model = self.model_of(state)?;
        let fit = model.answer(&Within(self.workers)).map_err(for_one_of_many)?;
        let learned = model.learned()?;
        let state = model.kept("the answer")?.state(self.workers)?;
        let coding = &Coding::new(&learned.schema, model.settings());
        let layout = coding.layout();
        let out = solved.push(id, learned.rows);

        let mut column_of = vec![0; layout.width];
        for (number, mean) in all.numbers.iter().zip(&state.numbers.means) {
            column_of[coding.place_of(number.feature)] = number.column;
            out.anchor[number.column] = if all.has_intercept { mean.hi } else { 0.0 };
        }
        all.levels().for_each(|j| out.anchor[j] = 0.0);
        for (&j, weight) in present.iter().zip(&state.levels.weights.hi) {
            out.anchor[j] = (weight / state.numbers.weight.hi).max(f64::MIN_POSITIVE);
            out.coef[1 + j] = 0.0;
        }
        for own in &layout.categories {
            own.pairs().for_each(|(place, level)| column_of[place] = present[level]);
        }
        out.anchor[all.width] = prediction_at(fit, column_of.iter().map(|&j| out.anchor[j]));

        let has_errors = model.settings().bars_errors().is_none();
        let is_in_doubt = !fit.unidentified.is_empty() || fit.spare_levels > 0;
        let covariance =
            (has_errors || is_in_doubt).then(|| model.covariance("the errors", self.workers));
        let covariance = covariance.transpose()?;
        let Identified { entries: identified, ones } = match covariance {
            Some(covariance) => Identified::of(covariance, fit, coding, model.settings()),
            None => Identified { entries: vec![true; 1 + layout.width], ones: None },
        };
        let target_of = |entry: usize| entry.checked_sub(1).map_or(0, |j| 1 + column_of[j]);
        for (entry, &value) in fit.intercept.iter().chain(&fit.coef).enumerate() {
            out.coef[target_of(entry)] = if identified[entry] { value } else { f64::NAN };
        }
        match covariance.filter(|_| has_errors && fit.is_near_optimum()) {
            Some(covariance) => {
                let kept = covariance.reduction.kept.iter().map(|place| 1 + place);
                let entries = [0].into_iter().chain(kept).filter(|&entry| identified[entry]);
                let contrasts = covariance.contrasts(entries.collect(), None, self.workers)?;
                for (&entry, error) in contrasts.entries.iter().zip(&contrasts.unit_errors) {
                    out.std_err[target_of(entry)] = covariance.sigma(0) * error;
                }
                let (explained, _) = covariance.explained(0, covariance.spans_constant());
                let Optimum { left, .. } = covariance.optimum(0);
                *out.r2 = explained / (explained + left);
            }
            None if has_errors => *out.r2 = r2_of(fit, state, coding, all),
            None => *out.r2 = fit.r2[0].unwrap_or(f64::NAN),
        }

        if (0..=layout.width).any(|entry| !identified[entry] && Some(entry) != ones) {
            solved.flag(Flaw::Unidentified);
        }
        if fit.fell_short {
            solved.flag(Flaw::Unconverged);
        }
        Ok(())
    }

    /// One that has seen only these rows, and so knows only their levels.
    fn model_of(&self, mut state: State) -> Result<Model> {
        let weights = &state.levels.weights.hi;
        let schema = self.schema.narrowed(|level| weights[level] > 0.0);
        let mut settings = self.settings.clone();
        if schema.width() < self.schema.width() {
            state = schema.widened(&state, &self.schema, None)?.into_owned();
            if let Init::Given { coef, intercept } = &self.settings.init {
                let coding = Coding::new(&schema, &self.settings);
                settings.init = coding.start_from(coef, intercept, &self.schema, &self.settings)?;
            }
        }
        if schema.width() > MOST_COLUMNS {
            Plan::new(&settings, &schema).require_state(self.survey.what, "", &schema)?;
        }
        let rows = state.numbers.rows;
        let learned = Learned::new(schema, rows, Some(Kept::State(Arc::new(state))), None);
        Ok(Model { settings, learned: Some(Arc::new(learned)), census: None })
    }
}

fn for_one_of_many(mut error: Error) -> Error {
    if let Error::Divergence { caveat, .. } = &mut error {
        *caveat = " for the first fit that diverges, and may be less for others";
    }
    error
}

/// The point has a value for each coefficient.
fn prediction_at(fit: &Fit, point: impl Iterator<Item = f64>) -> f64 {
    let origin = |j: usize| fit.anchor.as_ref().map_or(0.0, |anchor| anchor.origin[j]);
    let start = fit.anchor.as_ref().map_or(&fit.intercept, |anchor| &anchor.prediction)[0];
    let rise = |(j, value)| TwoWord::sum_of(value, -origin(j)) * fit.coef[(0, j)];
    (point.enumerate().map(rise).sum::<TwoWord>() + start).hi
}

/// That of a descent which stopped short of least squares.
fn r2_of(fit: &Fit, state: &State, coding: &Coding, all: &Columns) -> f64 {
    let coef: TwoWordVec = fit.coef.iter().copied().collect();
    let error = state.mean_squared_error(&coding.layout(), &coef, fit.intercept[0].into(), 0);
    let y = state.numbers.features();
    let is_centred = all.has_intercept || !all.stand_in.is_empty();
    let mean = if is_centred { 0.0 } else { state.numbers.means[y].hi };
    1.0 - error / (state.numbers.variance(y) + mean * mean)
}

struct Identified {
    /// For the intercept, and then for each coefficient.
    entries: Vec<bool>,
    /// The entry of a model matrix's own column of ones, which the intercept makes idle.
    ones: Option<usize>,
}

impl Identified {
    /// The covariance knows what the rows can't tell, and the fit which of that a penalty settles.
    fn of(covariance: &Covariance, fit: &Fit, coding: &Coding, settings: &Settings) -> Self {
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
                    settings.alpha_of(coding.term(place).feature) > 0.0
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
        Self { entries, ones: ones.filter(|_| settings.fit_intercept) }
    }
}
