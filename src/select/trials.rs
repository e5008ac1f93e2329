//! What each fold is trained on and tested on: a state if the plan has one, and else rows.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::Array1;

use super::folds::Folds;
use crate::descent::{OnLevels, OnMoments, OnRows, PathSolver};
use crate::design::{Coding, Expanded};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::objective::{
    Context, Coordinates, FinePoint, Objective, Penalty, Residuals, RowWeights, Standardisation,
};
use crate::plan::path_keeps_levels;
use crate::settings::Settings;
use crate::solve::{Gram, Roles};
use crate::state::State;
use crate::table::{Rows, Split};
use crate::terms::Expansion;

pub enum TrialRows<'a> {
    /// Each fold has a state, and `training` has its complement's.
    Parts { folds: &'a Folds, training: Vec<Option<Arc<State>>>, whole: &'a Arc<State> },
    /// Each fold reads the rows again.
    Splits {
        splits: &'a [Split],
        batch: &'a Expanded<'a>,
        /// The batch's, with a column for each coefficient.
        rows: &'a Rows<'a>,
        weights: &'a RowWeights,
        /// `None` if the plan has no state.
        whole: Option<&'a Arc<State>>,
    },
}

impl<'a> TrialRows<'a> {
    pub fn of_folds(folds: &'a Folds, whole: &'a Arc<State>, workers: &Workers) -> Result<Self> {
        let training = folds.complements(workers)?.into_iter().map(|own| own.map(Arc::new));
        Ok(Self::Parts { folds, training: training.collect(), whole })
    }

    fn whole(&self) -> Option<&'a Arc<State>> {
        match *self {
            Self::Parts { whole, .. } => Some(whole),
            Self::Splits { whole, .. } => whole,
        }
    }
}

pub struct Trials<'a> {
    /// With an alpha of 1.
    pub settings: &'a Settings,
    coding: &'a Coding<'a>,
    roles: Roles,
    sample: TrialRows<'a>,
}

pub enum Test<'a> {
    Moments(Box<Gram>),
    Levels(Box<State>, &'a Roles),
    Rows(RowWeights, Coordinates),
}

impl<'a> Trials<'a> {
    /// `roles` are those of a single fit.
    pub fn new(
        settings: &'a Settings,
        coding: &'a Coding<'a>,
        mut roles: Roles,
        sample: TrialRows<'a>,
    ) -> Self {
        if let Some(whole) = sample.whole()
            && !roles.eliminated.is_empty()
        {
            // A level that stayed as a column would cost a solve for the others at every alpha.
            let as_columns =
                !settings.is_constrained() && path_keeps_levels(whole, roles.layout.width);
            roles.eliminated = (0..roles.layout.categories.len()).filter(|_| !as_columns).collect();
        }
        Self { settings, coding, roles, sample }
    }

    pub fn folds(&self) -> usize {
        match self.sample {
            TrialRows::Parts { folds, .. } => folds.parts.len(),
            TrialRows::Splits { splits, .. } => splits.len(),
        }
    }

    pub fn targets(&self) -> usize {
        self.coding.schema.targets.count
    }

    /// The coefficients of each target.
    pub fn width(&self) -> usize {
        self.roles.layout.width
    }

    fn rows(&self) -> u64 {
        match self.sample {
            TrialRows::Parts { whole, .. } => whole.numbers.rows,
            TrialRows::Splits { weights, .. } => weights.live as u64,
        }
    }

    pub fn is_short(&self) -> bool {
        self.rows() < self.width() as u64
    }

    /// Of each coefficient's column, over all the rows.
    pub fn spreads(&self, workers: &Workers) -> Result<Array1<f64>> {
        let is_centred = self.settings.fit_intercept;
        let mut spreads = match self.sample {
            TrialRows::Parts { whole, .. } | TrialRows::Splits { whole: Some(whole), .. } => {
                whole.spreads(&self.roles.layout, is_centred)
            }
            TrialRows::Splits { rows, weights, .. } => {
                Standardisation::of_rows(rows, weights, is_centred, workers)?.spreads
            }
        };
        spreads.truncate(self.width());
        Ok(spreads.into())
    }

    /// Hands `work` what a fold draws on. The gaps in any rows hold its own training means.
    /// Without a fold, they hold those of all the rows.
    pub fn with_context<T>(
        &self,
        fold: Option<usize>,
        workers: &Workers,
        work: impl FnOnce(Context) -> Result<T>,
    ) -> Result<T> {
        let TrialRows::Splits { splits, batch, rows, weights, .. } = self.sample else {
            return work(Context { rows: None, workers });
        };
        let mut refilled = None;
        if let Some(fold) = fold.filter(|_| self.filling().is_some()) {
            let training = weights.part(&splits[fold].training(rows.len()));
            let training = training.ok_or_else(|| self.empty(fold))?;
            refilled = batch.refilled(self.settings, &training.values, workers)?;
        }
        let x = refilled.as_ref().map(|own| &own.x);
        let encoded = x.map(|x| self.coding.encode_own(x)).transpose()?.flatten();
        work(Context { rows: Some(&rows.with_x(encoded.as_ref().or(x))), workers })
    }

    fn empty(&self, fold: usize) -> Error {
        let reason = format!(
            "fold {fold} of {} has no row to train on or none to test on, among {} rows that \
             count; lower cv, or add rows or groups",
            self.folds(),
            self.rows()
        );
        Error::unavailable("cross-validation", reason)
    }

    fn gram_of(&self, state: &State, is_centred: bool) -> Result<Gram> {
        Ok(Gram::of(&*state.select(&self.roles.layout, &self.roles.kept())?, is_centred))
    }

    fn solver_on(&self, state: Arc<State>) -> Result<Box<dyn PathSolver>> {
        let base = Penalty::on_moments(self.settings, self.coding, &state.numbers);
        if !self.roles.eliminated.is_empty() {
            return Ok(Box::new(OnLevels { state, roles: self.roles.clone(), base }));
        }
        let gram = self.gram_of(&state, self.settings.fit_intercept)?;
        Ok(Box::new(OnMoments::new(Objective::unfactored(gram, base))))
    }

    fn solver_on_rows(&self, weights: RowWeights, cx: Context) -> Result<Box<dyn PathSolver>> {
        let base = Penalty::on_rows(self.settings, self.coding, cx.rows()?, &weights, cx.workers)?;
        Ok(Box::new(OnRows::new(Objective::on_rows(
            weights,
            self.settings.fit_intercept,
            base,
            cx,
        )?)))
    }

    /// The expansion, if the rows had gaps that it filled.
    fn filling(&self) -> Option<&Expansion> {
        self.coding.schema.expansion().filter(|own| own.has_gaps())
    }

    /// Without a fold, on all the rows. The context is the fold's own.
    pub fn solver(&self, fold: Option<usize>, cx: Context) -> Result<Box<dyn PathSolver>> {
        let Some(fold) = fold else {
            return match self.sample {
                TrialRows::Parts { whole, .. } | TrialRows::Splits { whole: Some(whole), .. } => {
                    self.solver_on(whole.clone())
                }
                TrialRows::Splits { weights, .. } => self.solver_on_rows(weights.clone(), cx),
            };
        };
        let empty = || self.empty(fold);
        match &self.sample {
            TrialRows::Parts { training, .. } => {
                let mut state = training[fold].clone().ok_or_else(empty)?;
                if let Some(shears) = self.filling().map(|own| own.refill_within(&state)) {
                    Arc::make_mut(&mut state).shear(&shears);
                }
                self.solver_on(state)
            }
            TrialRows::Splits { splits, rows, weights, whole, .. } => {
                let picked = splits[fold].training(rows.len());
                if whole.is_none() {
                    return self.solver_on_rows(weights.part(&picked).ok_or_else(empty)?, cx);
                }
                let state = self.roles.gather_part(&cx.rows()?.part(&picked), cx.workers)?;
                self.solver_on(state.ok_or_else(empty)?.into())
            }
        }
    }

    fn test_on(&self, state: Cow<State>) -> Result<Test<'_>> {
        if self.roles.eliminated.is_empty() {
            return Ok(Test::Moments(Box::new(self.gram_of(&state, true)?)));
        }
        Ok(Test::Levels(Box::new(state.into_owned()), &self.roles))
    }

    /// The context is the fold's own.
    pub fn test(&self, fold: usize, cx: Context) -> Result<Test<'_>> {
        let empty = || self.empty(fold);
        match &self.sample {
            TrialRows::Parts { folds, training, .. } => {
                let mut state = Cow::Borrowed(folds.parts[fold].as_ref().ok_or_else(empty)?);
                if let Some((expansion, training)) = self.filling().zip(training[fold].as_ref()) {
                    state.to_mut().shear(&expansion.refill_within(training));
                }
                self.test_on(state)
            }
            TrialRows::Splits { splits, whole: Some(_), .. } => {
                let state =
                    self.roles.gather_part(&cx.rows()?.part(&splits[fold].test), cx.workers)?;
                self.test_on(Cow::Owned(state.ok_or_else(empty)?))
            }
            TrialRows::Splits { splits, weights, .. } => {
                let weights = weights.part(&splits[fold].test).ok_or_else(empty)?;
                let standardisation = Standardisation::of_rows(
                    cx.rows()?,
                    &weights,
                    self.settings.fit_intercept,
                    cx.workers,
                )?;
                Ok(Test::Rows(weights, Coordinates::new(standardisation, true)))
            }
        }
    }
}

impl Test<'_> {
    /// The mean squared error, averaged over the targets.
    pub fn error(&self, lines: &[FinePoint], cx: Context) -> Result<f64> {
        let error = |(target, line): (usize, &FinePoint)| match self {
            Self::Moments(gram) => Ok(gram.mean_squared_error(&line.coef, line.bias, target)),
            Self::Levels(state, roles) => {
                Ok(state.mean_squared_error(&roles.layout, &line.coef, line.bias, target))
            }
            Self::Rows(weights, coordinates) => {
                let point = &coordinates.measured(line.clone(), target).rounded();
                Residuals { point, target: Some(target), coordinates, weights }.mean_square(cx)
            }
        };
        let checked = |line| cx.workers.check().and_then(|()| error(line));
        Ok(lines.iter().enumerate().map(checked).sum::<Result<f64>>()? / lines.len() as f64)
    }
}
