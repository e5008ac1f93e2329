//! The table of any fit: with its own errors, with those of its working fit, or with none.

use super::answer::Fit;
use super::learned::Learned;
use crate::error::{NAME_BYTES, Result, require_memory};
use crate::inference::{Outline, ReportedTerm, Summary};
use crate::observer::Observer;
use crate::settings::{Cov, Loss, Quantiles};
use crate::state::Census;

/// With fewer rows beyond a quantile for each parameter, it is not near normal (Chernozhukov and Fernández-Val 2011).
const FEW_BEYOND: f64 = 15.0;

impl Learned {
    /// Unless `with_levels`, it leaves out what a printed table doesn't show and takes long.
    pub fn summary(
        &self,
        target: usize,
        with_levels: bool,
        census: Option<&Census>,
        observer: &dyn Observer,
    ) -> Result<Summary> {
        const WHAT: &str = "summary";
        require_memory(2 * NAME_BYTES * self.coding().width())?;
        let fit = self.answer(observer)?;
        let bar = self.bar_to_errors(target, observer)?;
        let mut summary = if let Some(reason) = bar {
            self.estimates(fit, target, reason)
        } else {
            let workers = &self.workers(observer)?;
            let (inference, place) = self.inference_of(WHAT, target, observer)?;
            let mut summary = inference.summary(place, with_levels, census, workers)?;
            if let Some(stages) = self.stages(WHAT, workers)? {
                stages.amend(
                    &mut summary,
                    &inference,
                    self.state(WHAT, workers)?,
                    target,
                    workers,
                )?;
            }
            if self.settings.loss != Loss::Squared {
                summary = self.of_working_fit(summary, fit, target);
            }
            summary
        };
        if self.settings.bars_errors().is_some() {
            summary.is_weighted = census.is_some_and(|census| census.log_weights != 0.0);
            summary.r2 = fit.r2.get(target).copied().flatten().unwrap_or(f64::NAN);
        }
        summary.method = self.method(bar.is_none());
        summary.n_samples = self.rows;
        summary.n_nonzero = fit.coef.row(target).iter().filter(|&&coef| coef != 0.0).count();
        Ok(summary)
    }

    /// The terms, as they lie in a summary.
    pub fn outline(&self, target: usize, observer: &dyn Observer) -> Result<Vec<Outline>> {
        let coding = &self.coding();
        let listed = match self.bar_to_errors(target, observer)? {
            Some(_) => (0..coding.width()).collect(),
            None => self.inference_of("summary", target, observer)?.0.covariance.listed(),
        };
        let terms = ReportedTerm::all(coding, &self.settings).into_iter();
        Ok(terms.map(|term| term.outline(coding, &listed, self.settings.fit_intercept)).collect())
    }

    /// What a table's title calls the fit.
    fn method(&self, has_errors: bool) -> String {
        match (self.settings.loss, &self.settings.quantiles) {
            (Loss::Squared, _) if self.schema.is_instrumented() => {
                "two-stage least-squares fit".into()
            }
            (Loss::Squared, _) if has_errors => "least-squares fit".into(),
            (Loss::Squared, _) => "fit".into(),
            (Loss::Huber, _) => "Huber fit".into(),
            (Loss::Quantile, Quantiles::One(own)) => format!("quantile ({own}) fit"),
            (Loss::Quantile, Quantiles::Listed(_)) => "quantile fit".into(),
        }
    }

    /// The summary of a fit that has no errors, for this reason.
    fn estimates(&self, fit: &Fit, target: usize, reason: &str) -> Summary {
        let coding = self.coding();
        let has_intercept = self.settings.fit_intercept;
        let intercept = has_intercept.then(|| fit.intercept[target]);
        let coef = intercept.into_iter().chain(fit.coef.row(target).iter().copied()).collect();
        let places: Vec<_> = (0..coding.width()).collect();
        let notes = [
            Some(format!("There are no errors or p-values: {reason}.")),
            fit.path.as_ref().map(|path| {
                format!("alpha is {:?}, chosen on {} folds.", path.alpha(), path.folds())
            }),
            (!fit.converged).then(|| format!("The descent stopped {}.", fit.describe_distance())),
            (!has_intercept).then(|| "R-squared is uncentred: there is no intercept.".into()),
        ];

        Summary {
            notes: notes.into_iter().flatten().chain(coding.schema.unit_notes()).collect(),
            ..Summary::of_estimates(&coding, &places, target, coef)
        }
    }

    /// Keeps the errors of a working fit's summary, and none of its other statistics.
    fn of_working_fit(&self, working: Summary, fit: &Fit, target: usize) -> Summary {
        let mut summary = Summary {
            target: self.schema.target_names().swap_remove(target),

            sigma: fit.scales.as_ref().map_or(f64::NAN, |scales| scales[target]),

            r2_adj: f64::NAN,
            r2_within: f64::NAN,
            log_likelihood: f64::NAN,
            aic: f64::NAN,
            bic: f64::NAN,
            ..working
        };
        let quantile = self.settings.quantiles.of_target(target);
        let beyond = quantile.min(1.0 - quantile) * self.rows as f64;
        let parameters = self.rows.saturating_sub(summary.df_resid) as f64;
        if self.settings.loss == Loss::Quantile && beyond < FEW_BEYOND * parameters {
            summary.notes.push(format!("Only about {beyond:.0} rows lie beyond this quantile, for {parameters} parameters, so these errors may be far too small."));
        }
        match (self.settings.loss, self.settings.cov) {
            (Loss::Quantile, Cov::Classical) => {
                summary.kind = "kernel".into();
                summary.convention = "Powell's kernel sandwich, as quantreg's se = \"ker\"".into();
            }
            (_, Cov::Classical) => {
                summary.convention = "classical for Huber's loss, as MASS::rlm".into();
            }
            _ => {}
        }
        summary
    }
}
