//! What each fold is trained on and tested on: a state if the plan has one, and else rows.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::Array1;

use super::folds::Folds;
use crate::descent::{OnLevels, OnMoments, OnRows, Walk};
use crate::design::Coding;
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::objective::{
    Context, Coordinates, FinePoint, FromRows, Objective, Penalty, Profile, Residuals, RowWeights,
    Squared,
};
use crate::plan::MOST_COLUMNS;
use crate::settings::Settings;
use crate::solve::{Gram, Roles};
use crate::state::State;
use crate::table::{Rows, Split};
use crate::terms::Expansion;

/// The rows have a column for each coefficient.
pub enum TrialRows<'a> {
    /// `training` has each fold's complement.
    Parts {
        folds: &'a Folds,
        training: Vec<Option<Arc<State>>>,
        whole: &'a Arc<State>,
    },
    Splits {
        splits: &'a [Split],
        rows: &'a Rows<'a>,
        whole: &'a Arc<State>,
    },
    Wide {
        splits: &'a [Split],
        rows: &'a Rows<'a>,
        whole: &'a RowWeights,
    },
}

impl<'a> TrialRows<'a> {
    pub fn of_folds(folds: &'a Folds, whole: &'a Arc<State>, workers: &Workers) -> Result<Self> {
        let training = folds.complements(workers)?.into_iter().map(|own| own.map(Arc::new));
        Ok(Self::Parts { folds, training: training.collect(), whole })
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

/// Whether a ridge's path is quicker from a spectrum of all the columns than by eliminating the
/// levels anew at each alpha.
fn suits_columns(state: &State, width: usize) -> bool {
    /// Along a grid, each level or link costs as much for each number as this many of the width cubed.
    const COST_OF_LEVEL: usize = 20_000;
    let entries = (state.levels.count() + state.levels.links.len()) * state.numbers.columns();
    width <= MOST_COLUMNS && width.pow(3) / COST_OF_LEVEL <= entries
}

impl<'a> Trials<'a> {
    /// `roles` are those of a single fit.
    pub fn new(
        settings: &'a Settings,
        coding: &'a Coding<'a>,
        mut roles: Roles,
        sample: TrialRows<'a>,
    ) -> Self {
        if let TrialRows::Parts { whole, .. } | TrialRows::Splits { whole, .. } = sample
            && !roles.eliminated.is_empty()
        {
            // A level that stayed as a column would cost a solve for the others at every alpha.
            let as_columns = !settings.is_constrained() && suits_columns(whole, roles.layout.width);
            roles.eliminated = (0..roles.layout.categories.len()).filter(|_| !as_columns).collect();
        }
        Self { settings, coding, roles, sample }
    }

    pub fn folds(&self) -> usize {
        match self.sample {
            TrialRows::Parts { folds, .. } => folds.parts.len(),
            TrialRows::Splits { splits, .. } | TrialRows::Wide { splits, .. } => splits.len(),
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
            TrialRows::Parts { whole, .. } | TrialRows::Splits { whole, .. } => whole.numbers.rows,
            TrialRows::Wide { whole, .. } => whole.live as u64,
        }
    }

    pub fn is_short(&self) -> bool {
        self.rows() < self.width() as u64
    }

    /// Of each coefficient's column, over all the rows.
    pub fn spreads(&self, workers: &Workers) -> Result<Array1<f64>> {
        let is_centred = self.settings.fit_intercept;
        let mut spreads = match self.sample {
            TrialRows::Parts { whole, .. } | TrialRows::Splits { whole, .. } => {
                whole.spreads(&self.roles.layout, is_centred)
            }
            TrialRows::Wide { rows, whole, .. } => {
                Profile::of_rows(rows, whole, is_centred, workers)?.spreads
            }
        };
        spreads.truncate(self.width());
        Ok(spreads.into())
    }

    pub fn context<'w>(&'w self, workers: &'w Workers<'w>) -> Context<'w> {
        let rows = if let TrialRows::Wide { rows, .. } = self.sample { Some(rows) } else { None };
        Context { rows, workers }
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

    fn walk_on(&self, state: Arc<State>) -> Result<Box<dyn Walk>> {
        let unit = Penalty::on_moments(self.settings, self.coding, &state.numbers);
        if !self.roles.eliminated.is_empty() {
            return Ok(Box::new(OnLevels { state, roles: self.roles.clone(), unit }));
        }
        let gram = self.gram_of(&state, self.settings.fit_intercept)?;
        Ok(Box::new(OnMoments::new(Objective::unfactored(gram, unit))))
    }

    /// A fold's training rows, with their gaps filled as those of all the rows are.
    fn training(&self, fold: usize, workers: &Workers) -> Result<Arc<State>> {
        let state = match &self.sample {
            TrialRows::Parts { training, .. } => training[fold].clone(),
            TrialRows::Splits { splits, rows, .. } | TrialRows::Wide { splits, rows, .. } => {
                let picked = splits[fold].training(rows.len());
                self.roles.gather_part(&rows.part(&picked), workers)?.map(Arc::new)
            }
        };
        state.ok_or_else(|| self.empty(fold))
    }

    /// The expansion, if the rows had gaps that it filled.
    fn filling(&self) -> Option<&Expansion> {
        self.coding
            .schema
            .expansion()
            .filter(|own| own.profiles.inputs.iter().any(|own| own.has_gaps))
    }

    /// Without a fold, on all the rows.
    pub fn walk(&self, fold: Option<usize>, workers: &Workers) -> Result<Box<dyn Walk>> {
        let Self { settings, coding, .. } = *self;
        let empty = || self.empty(fold.unwrap_or(0));
        match (&self.sample, fold) {
            (TrialRows::Parts { whole, .. } | TrialRows::Splits { whole, .. }, None) => {
                self.walk_on(Arc::clone(whole))
            }
            (TrialRows::Parts { .. } | TrialRows::Splits { .. }, Some(fold)) => {
                let mut state = self.training(fold, workers)?;
                if let Some(shears) = self.filling().map(|own| own.refill_within(&state)) {
                    Arc::make_mut(&mut state).shear(&shears);
                }
                self.walk_on(state)
            }
            (TrialRows::Wide { splits, rows, whole }, _) => {
                let picked = match fold {
                    Some(fold) => splits[fold].training(rows.len()),
                    None => (0..rows.len()).collect(),
                };
                let weights = Arc::new(whole.part(&picked).ok_or_else(empty)?);
                let profile = Profile::of_rows(rows, &weights, settings.fit_intercept, workers)?;
                let unit = Penalty::on_rows(settings, coding, rows, &weights, workers)?;
                let source = FromRows { weights, loss: Squared };
                let objective = Objective::new(source, Coordinates::new(profile, true), unit, None);
                Ok(Box::new(OnRows::new(objective)))
            }
        }
    }

    fn test_on(&self, state: &State, fold: usize, workers: &Workers) -> Result<Test<'_>> {
        let mut state = Cow::Borrowed(state);
        if let Some(expansion) = self.filling() {
            state.to_mut().shear(&expansion.refill_within(&*self.training(fold, workers)?));
        }
        if self.roles.eliminated.is_empty() {
            return Ok(Test::Moments(Box::new(self.gram_of(&state, true)?)));
        }
        Ok(Test::Levels(Box::new(state.into_owned()), &self.roles))
    }

    pub fn test(&self, fold: usize, workers: &Workers) -> Result<Test<'_>> {
        let empty = || self.empty(fold);
        match &self.sample {
            TrialRows::Parts { folds, .. } => {
                self.test_on(folds.parts[fold].as_ref().ok_or_else(empty)?, fold, workers)
            }
            TrialRows::Splits { splits, rows, .. } => {
                let state = self.roles.gather_part(&rows.part(&splits[fold].test), workers)?;
                self.test_on(&state.ok_or_else(empty)?, fold, workers)
            }
            TrialRows::Wide { splits, rows, whole } => {
                let weights = whole.part(&splits[fold].test).ok_or_else(empty)?;
                let profile =
                    Profile::of_rows(rows, &weights, self.settings.fit_intercept, workers)?;
                Ok(Test::Rows(weights, Coordinates::new(profile, true)))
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
