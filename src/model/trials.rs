//! What each fold is trained on and tested on: moments if the table has them, and else rows.

use std::sync::Arc;

use ndarray::Array1;

use super::folds::merged;
use super::{Schema, penalty, problem};
use crate::data::{Rows, Split};
use crate::descent::{OnMoments, OnRows, Walk};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::moments::Moments;
use crate::objective::{
    Context, Coordinates, FinePoint, FromRows, Objective, Profile, Residuals, RowWeights, Squared,
};
use crate::settings::Settings;
use crate::solve::Gram;

pub enum Sample<'a> {
    Parts { parts: &'a [Option<Moments>], whole: &'a Moments },
    Splits { splits: &'a [Split], rows: &'a Rows<'a>, whole: &'a Moments },
    Wide { splits: &'a [Split], rows: &'a Rows<'a>, whole: &'a RowWeights },
}

pub struct Trials<'a> {
    /// With an alpha of 1.
    pub settings: &'a Settings,
    pub schema: &'a Schema,
    pub sample: Sample<'a>,
}

pub enum Test {
    Moments(Box<Gram>),
    Rows(RowWeights, Coordinates),
}

/// The spread of each coefficient's column.
pub fn spreads_in(state: &Moments, schema: &Schema, settings: &Settings) -> Array1<f64> {
    let spread = |j: usize| {
        if settings.fit_intercept { state.variance(j).sqrt() } else { state.root_mean_square(j) }
    };
    schema.coding(settings).terms().map(|term| spread(term.state_column)).collect()
}

impl Trials<'_> {
    /// Of each coefficient's column, over all the rows.
    pub fn spreads(&self, workers: &Workers) -> Result<Array1<f64>> {
        match self.sample {
            Sample::Parts { whole, .. } | Sample::Splits { whole, .. } => {
                Ok(spreads_in(whole, self.schema, self.settings))
            }
            Sample::Wide { rows, whole, .. } => {
                let profile = Profile::of_rows(rows, whole, self.settings.fit_intercept, workers)?;
                Ok(profile.spreads[..rows.features()].iter().copied().collect())
            }
        }
    }

    pub fn folds(&self) -> usize {
        match self.sample {
            Sample::Parts { parts, .. } => parts.len(),
            Sample::Splits { splits, .. } | Sample::Wide { splits, .. } => splits.len(),
        }
    }

    /// The targets, and the coefficients of each.
    pub fn shape(&self) -> (usize, usize) {
        (self.schema.targets.count, self.schema.coding(self.settings).width())
    }

    fn rows(&self) -> u64 {
        match self.sample {
            Sample::Parts { whole, .. } | Sample::Splits { whole, .. } => whole.rows,
            Sample::Wide { whole, .. } => whole.live as u64,
        }
    }

    pub fn is_short(&self) -> bool {
        self.rows() < self.shape().1 as u64
    }

    pub fn context<'w>(&'w self, workers: &'w Workers<'w>) -> Context<'w> {
        Context {
            rows: if let Sample::Wide { rows, .. } = self.sample { Some(rows) } else { None },
            workers,
        }
    }

    fn empty(&self, fold: usize) -> Error {
        let (folds, rows) = (self.folds(), self.rows());
        let reason = format!(
            "fold {fold} of {folds} has no row to train on or none to test on, among {rows} rows that \
             count; lower cv, or add rows or groups"
        );
        Error::unavailable("cross-validation", reason)
    }

    fn gather(&self, rows: &Rows, picked: &[usize], workers: &Workers) -> Result<Option<Moments>> {
        Ok(problem::gather(self.settings, &rows.part(picked), self.schema, workers)?
            .map(|(moments, ..)| moments))
    }

    /// Without a fold, on all the rows.
    pub fn walk(&self, fold: Option<usize>, workers: &Workers) -> Result<Box<dyn Walk>> {
        let (settings, empty) = (self.settings, || self.empty(fold.unwrap_or(0)));
        let on_moments = |state: &Moments| {
            let (gram, unit) = (
                Gram::of(state, settings.fit_intercept),
                penalty::on_moments(settings, self.schema, state),
            );
            Box::new(OnMoments::new(Objective::unfactored(gram, unit)))
        };
        Ok(match (&self.sample, fold) {
            (Sample::Parts { whole, .. } | Sample::Splits { whole, .. }, None) => on_moments(whole),
            (Sample::Parts { parts, .. }, Some(fold)) => on_moments(
                &merged(parts[..fold].iter().chain(&parts[fold + 1..])).ok_or_else(empty)?,
            ),
            (Sample::Splits { splits, rows, .. }, Some(fold)) => on_moments(
                &self
                    .gather(rows, &splits[fold].training(rows.len()), workers)?
                    .ok_or_else(empty)?,
            ),
            (Sample::Wide { splits, rows, whole }, _) => {
                let picked = fold.map_or_else(
                    || (0..rows.len()).collect(),
                    |fold| splits[fold].training(rows.len()),
                );
                let weights = Arc::new(whole.part(&picked).ok_or_else(empty)?);
                let profile = Profile::of_rows(rows, &weights, settings.fit_intercept, workers)?;
                let unit = penalty::on_rows(settings, self.schema, rows, &weights, workers)?;
                let source = FromRows { weights, loss: Squared };
                Box::new(OnRows::new(Objective::new(
                    source,
                    Coordinates::new(profile, true),
                    unit,
                    None,
                )))
            }
        })
    }

    pub fn test(&self, fold: usize, workers: &Workers) -> Result<Test> {
        let on_moments = |state: &Moments| Test::Moments(Box::new(Gram::of(state, true)));
        let test = match &self.sample {
            Sample::Parts { parts, .. } => parts[fold].as_ref().map(on_moments),
            Sample::Splits { splits, rows, .. } => {
                self.gather(rows, &splits[fold].test, workers)?.as_ref().map(on_moments)
            }
            Sample::Wide { splits, rows, whole } => {
                let Some(weights) = whole.part(&splits[fold].test) else {
                    return Err(self.empty(fold));
                };
                let profile =
                    Profile::of_rows(rows, &weights, self.settings.fit_intercept, workers)?;
                Some(Test::Rows(weights, Coordinates::new(profile, true)))
            }
        };
        test.ok_or_else(|| self.empty(fold))
    }
}

impl Test {
    /// The mean squared error, averaged over the targets.
    pub fn error(&self, lines: &[FinePoint], cx: Context) -> Result<f64> {
        let error = |(target, line): (usize, &FinePoint)| match self {
            Self::Moments(gram) => Ok(gram.mean_squared_error(&line.coef, line.bias, target)),
            Self::Rows(weights, coordinates) => {
                let point = &coordinates.measured(line.clone(), target).rounded();
                Residuals { point, target: Some(target), coordinates, weights }.mean_square(cx)
            }
        };
        Ok(lines.iter().enumerate().map(error).sum::<Result<f64>>()? / lines.len() as f64)
    }
}
