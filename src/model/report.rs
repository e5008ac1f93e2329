//! What a model can say of its own certainty. The work is in `inference/`.

use std::sync::Arc;

use ndarray::{Array2, ArrayViewMut2};

use super::answer::FARTHEST;
use super::findings::FactoredSystem;
use super::learned::Model;
use super::plan::Plan;
use super::shortcomings::shortcomings;
use crate::design::Target;
use crate::design::refuse_instruments;
use crate::error::{Error, NAME_BYTES, Result, require_memory};
use crate::inference::{
    Covariance, ErrorPass, ErrorSums, Estimate, Hypothesis, Inference, Influence, IntervalKind,
    NewRows, Next, Outline, Summary, Term, Wald, Weights,
};
use crate::kernels::Workers;
use crate::observer::{Observer, Unobserved, workers};
use crate::settings::Loss;
use crate::settings::Quantiles;
use crate::settings::{Reading, Settings};
use crate::table::Batch;

#[derive(Clone, Debug)]
pub struct Interval {
    pub kind: IntervalKind,
    pub coverage: f64,
    pub target: Target,
}

impl Model {
    /// Of the exact optimum, whichever solver the settings name.
    pub(crate) fn covariance(&self, what: &'static str, workers: &Workers) -> Result<&Covariance> {
        let learned = self.learned()?;
        if let Some(covariance) = learned.covariance.get() {
            return Ok(covariance);
        }
        if learned.kept.is_none() {
            Plan::new(&self.settings, &learned.schema).require_state(what, "", &learned.schema)?;
        }
        let mut plan =
            Plan::new(&self.settings.descending_as(&Settings::default()), &learned.schema);
        if plan.roles.eliminated.len() > 1 {
            plan.roles = plan.roles_for(self.state_to_solve(what, workers)?);
        }
        learned.meat.get().inspect(|meat| plan.roles.eliminated.clone_from(&meat.eliminated));
        let is_same =
            |own: &&FactoredSystem| own.reduction.roles.eliminated == plan.roles.eliminated;
        let covariance = if let Some(own) = learned.system.get().filter(is_same).cloned() {
            Covariance::new(own.reduction, own.factored, plan.lists_levels, workers)?
        } else {
            let state = Arc::clone(self.state_to_solve(what, workers)?);
            Covariance::of_state(state, plan.roles, plan.lists_levels, workers)?
        };
        Ok(learned.covariance.get_or_init(|| covariance.remembering(self.memory())))
    }

    pub(super) fn inference_at_optimum(
        &self,
        what: &'static str,
        workers: &Workers,
    ) -> Result<Inference<'_>> {
        Ok(Inference {
            covariance: self.covariance(what, workers)?,
            coding: self.coding()?,
            settings: &self.settings,
            meat: self.learned()?.meat.get(),
        })
    }

    /// Refuses a fit that the errors don't describe.
    fn inference(&self, what: &'static str, observer: &dyn Observer) -> Result<Inference<'_>> {
        self.settings
            .bars_errors()
            .map_or(Ok(()), |reason| Err(Error::unavailable(what, reason)))?;
        let fit = self.answer(observer)?;
        if !fit.is_near_optimum() && self.learned()?.kept.is_some() {
            let reason = format!(
                "the descent has not converged: it stopped {}, and classical errors hold only within \
                 {FARTHEST:e} of it; refit with the default solver, learning_rate, max_iter and tol",
                fit.describe_distance()
            );
            return Err(Error::unavailable(what, reason));
        }
        self.inference_at_optimum(what, &self.workers(observer)?)
    }

    /// The same for one target, with its place there. A robust fit's is that of its working fit.
    fn inference_of(
        &self,
        what: &'static str,
        target: &Target,
        observer: &dyn Observer,
    ) -> Result<(Inference<'_>, usize)> {
        let target = self.learned()?.schema.pick(target)?;
        self.bar_to_errors(target, observer)?
            .map_or(Ok(()), |reason| Err(Error::unavailable(what, reason)))?;
        match self.working(target) {
            Some(working) => Ok((working.inference_at_optimum(what, &self.workers(observer)?)?, 0)),
            None => Ok((self.inference(what, observer)?, target)),
        }
    }

    /// `None` if the errors need no pass over the rows.
    pub fn first_error_pass(&self) -> Option<ErrorPass> {
        let stages = self.learned.as_ref().and_then(|own| own.stages.get());
        self.settings
            .needs_error_pass()
            .then(|| ErrorPass::of_first(stages.map(|own| own.count_endogenous())))
    }

    /// A pass's sums over a batch, which `is_whole` if it is the one that `fit` read.
    pub fn error_sums(
        &self,
        pass: &ErrorPass,
        batch: &Batch,
        is_whole: bool,
        observer: &dyn Observer,
    ) -> Result<ErrorSums> {
        let expanded = (!is_whole)
            .then(|| self.expanded(batch, self.settings.reading(), &Unobserved))
            .transpose()?;
        let batch = expanded.as_deref().unwrap_or(batch);
        self.settings.check_groups(batch.groups.len(), batch.times.is_some())?;
        let workers = &self.workers(observer)?;
        let inference = &self.inference_for(pass, workers)?;
        match self.stages("cov", workers)? {
            None => pass.over(batch, is_whole, inference, workers),
            Some(stages) if pass.is_second_stage => {
                let residuals = stages.residuals(batch, &self.settings, is_whole, workers)?;
                pass.over(&stages.second_rows(batch, &residuals)?, is_whole, inference, workers)
            }
            Some(stages) => pass.over(&stages.first_rows(batch)?, is_whole, inference, workers),
        }
    }

    fn inference_for(&self, pass: &ErrorPass, workers: &Workers) -> Result<Inference<'_>> {
        match self.stages("cov", workers)?.filter(|_| !pass.is_second_stage) {
            Some(stages) => Ok(stages.first_inference(&self.settings)),
            None => self.inference_at_optimum("cov", workers),
        }
    }

    /// Takes a pass's sums over all the rows. Returns the next pass, unless the errors are complete.
    pub fn finish_error_pass(
        &self,
        pass: ErrorPass,
        all: ErrorSums,
        observer: &dyn Observer,
    ) -> Result<Option<ErrorPass>> {
        let workers = &self.workers(observer)?;
        let is_second_stage = pass.is_second_stage;
        let inference = self.inference_for(&pass, workers)?;
        let mut meat = match pass.finish(all, &inference, workers)? {
            Next::Pass(next) => return Ok(Some(next)),
            Next::Done(meat) => meat,
        };
        if let Some(stages) = self.stages("cov", workers)? {
            if !is_second_stage {
                drop(stages.first_meat.set(meat));
                return Ok(Some(ErrorPass::of_second_stage()));
            }
            meat.first_stage = stages.first_tests(&self.settings, workers)?;
        }
        drop(self.learned()?.meat.set(meat));
        Ok(None)
    }

    /// Unless `with_levels`, it leaves out what a printed table doesn't show and takes long.
    pub fn summary(
        &self,
        target: &Target,
        with_levels: bool,
        observer: &dyn Observer,
    ) -> Result<Summary> {
        let target = self.learned()?.schema.pick(target)?;
        require_memory(2 * NAME_BYTES * self.coding()?.width())?;
        let summary = if let Some(working) = self.working(target) {
            let workers = &self.workers(observer)?;
            let inference = working.inference_at_optimum("summary", workers)?;
            self.amend(
                inference.summary(0, with_levels, self.census.as_ref(), workers)?,
                self.answer(observer)?,
                target,
            )?
        } else if let Some(reason) = self.bar_to_errors(target, observer)? {
            self.estimates(target, reason, observer)?
        } else {
            let workers = &self.workers(observer)?;
            let inference = self.inference("summary", observer)?;
            let mut summary =
                inference.summary(target, with_levels, self.census.as_ref(), workers)?;
            if let Some(stages) = self.stages("summary", workers)? {
                stages.amend(
                    &mut summary,
                    &inference,
                    self.kept("summary")?.state(workers)?,
                    target,
                    workers,
                )?;
            }
            summary
        };
        let coef = self.answer(observer)?.coef.row(target);
        Ok(Summary {
            method: self.method(summary.sargan.is_some(), !summary.convention.is_empty()),
            n_samples: self.rows_seen(),
            n_dropped: self.rows_dropped(),
            n_nonzero: coef.iter().filter(|&&coef| coef != 0.0).count(),
            ..summary
        })
    }

    /// What a table's title calls the fit.
    fn method(&self, has_instruments: bool, has_errors: bool) -> String {
        match (self.settings.loss, &self.settings.quantiles) {
            (Loss::Squared, _) if has_instruments => "two-stage least-squares fit".into(),
            (Loss::Squared, _) if has_errors => "least-squares fit".into(),
            (Loss::Squared, _) => "fit".into(),
            (Loss::Huber, _) => "Huber fit".into(),
            (Loss::Quantile, Quantiles::One(own)) => format!("quantile ({own}) fit"),
            (Loss::Quantile, Quantiles::Listed(_)) => "quantile fit".into(),
        }
    }

    /// The summary of a fit that has no errors, for this reason.
    fn estimates(&self, target: usize, reason: &str, observer: &dyn Observer) -> Result<Summary> {
        let fit = self.answer(observer)?;
        let coding = self.coding()?;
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
        Ok(Summary {
            is_weighted: self.census.as_ref().is_some_and(|census| census.log_weights != 0.0),
            r2: fit.r2.get(target).copied().flatten().unwrap_or(f64::NAN),
            notes: notes.into_iter().flatten().chain(coding.schema.unit_notes()).collect(),
            ..Summary::of_estimates(&coding, &places, target, coef)
        })
    }

    /// The covariance of the summary's coefficients.
    pub fn coef_covariance(&self, target: &Target, observer: &dyn Observer) -> Result<Array2<f64>> {
        let (inference, target) = self.inference_of("summary", target, observer)?;
        inference.coef_covariance(target, &self.workers(observer)?)
    }

    pub fn estimate(
        &self,
        weights: &Weights,
        target: &Target,
        observer: &dyn Observer,
    ) -> Result<Estimate> {
        let (inference, target) = self.inference_of("estimate", target, observer)?;
        inference.estimate(weights, target, &self.workers(observer)?)
    }

    pub fn test(
        &self,
        hypotheses: &[Hypothesis],
        target: &Target,
        observer: &dyn Observer,
    ) -> Result<Wald> {
        let (inference, target) = self.inference_of("test", target, observer)?;
        inference.test(hypotheses, target, &self.workers(observer)?)
    }

    /// A test for each term, with its name.
    pub fn anova(&self, target: &Target, observer: &dyn Observer) -> Result<Vec<(String, Wald)>> {
        let (inference, target) = self.inference_of("anova", target, observer)?;
        inference.anova(target, &self.workers(observer)?)
    }

    /// The terms, as they lie in a summary.
    pub fn outline(&self, target: &Target, observer: &dyn Observer) -> Result<Vec<Outline>> {
        let coding = &self.coding()?;
        let has_errors =
            self.bar_to_errors(self.learned()?.schema.pick(target)?, observer)?.is_none();
        let listed = if has_errors {
            self.inference_of("summary", target, observer)?.0.covariance.listed()
        } else {
            (0..coding.width()).collect()
        };
        let terms = Term::all(coding, &self.settings).into_iter();
        Ok(terms.map(|term| term.outline(coding, &listed, self.settings.fit_intercept)).collect())
    }

    pub fn influence(
        &self,
        batch: &Batch,
        reading: Reading,
        observer: &dyn Observer,
    ) -> Result<Influence> {
        self.refuse_halflife("influence")?;
        refuse_instruments("influence", &self.learned()?.schema)?;
        let inference = self.inference("influence", observer)?;
        let batch = &self.expanded(batch, reading, observer)?;
        inference.influence(batch, reading, &workers(reading, observer)?)
    }

    /// Writes a lower and an upper bound for each row.
    pub fn predict_interval(
        &self,
        rows: NewRows,
        Interval { kind, coverage, target: chosen }: Interval,
        out: ArrayViewMut2<f64>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let target = self.learned()?.schema.pick(&chosen)?;
        if kind == IntervalKind::Prediction {
            if let Some(calibration) = &self.calibration {
                return self.calibrated_intervals(
                    calibration,
                    rows,
                    (coverage, target),
                    out,
                    observer,
                );
            }
            if let Some(reason) = self.settings.bars_errors() {
                let reason = format!("{reason}; or calibrate this fit on rows that it never saw");
                return Err(Error::unavailable("predict_interval", reason));
            }
        }
        let workers = &workers(rows.reading, observer)?;
        let (inference, target) = self.inference_of("predict_interval", &chosen, observer)?;
        let features = self.features(rows.x, rows.reading, observer)?;
        let rows = NewRows { x: features.as_ref().unwrap_or(rows.x), ..rows };
        let out = self
            .learned()?
            .schema
            .checked_output(rows.x, out, 2, &|warning| observer.warn(warning))?;
        inference.intervals(rows, kind, coverage, target, out, workers)
    }

    pub fn warn_of_shortcomings(&self, observer: &dyn Observer) -> Result<()> {
        let fit = self.answer(observer)?;
        let heavy_loss = self.census.as_ref().and_then(|own| own.heavy_loss(self.rows_seen()));
        let rank = if fit.unidentified.is_empty() { None } else { self.rank(observer)? };
        let others = shortcomings(&self.settings, self.learned()?, fit, rank);
        heavy_loss.into_iter().chain(others).for_each(|warning| observer.warn(warning));
        Ok(())
    }
}
