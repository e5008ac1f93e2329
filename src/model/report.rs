//! What a model can say of its own certainty. The work is in `inference/`.

use ndarray::{Array2, ArrayViewMut2};

use super::calibration::calibrated_intervals;
use super::immutable::Model;
use crate::design::{Target, refuse_instruments};
use crate::error::{Error, Result};
use crate::fitting::shortcomings;
use crate::inference::{
    ErrorPass, ErrorSums, Estimate, Hypothesis, Inference, Influence, IntervalKind, NewRows,
    Outline, Summary, Wald, Weights,
};
use crate::observer::{Observer, Unobserved, workers};
use crate::settings::Reading;
use crate::state::Retained;
use crate::table::Batch;

#[derive(Clone, Debug)]
pub struct Interval {
    pub kind: IntervalKind,
    pub coverage: f64,
    pub target: Target,
}

impl Model {
    /// `None` if the errors need no pass over the rows.
    pub fn first_error_pass(&self) -> Option<ErrorPass> {
        self.settings.needs_error_pass().then(ErrorPass::default)
    }

    /// A pass's sums over some of the rows.
    pub fn error_sums(
        &self,
        pass: &ErrorPass,
        batch: &Batch,
        observer: &dyn Observer,
    ) -> Result<ErrorSums> {
        let batch = &self.expanded(batch, self.settings.reading(), &Unobserved)?;
        self.settings.check_groups(batch.groups.len(), batch.times.is_some())?;
        self.learned()?.error_sums(pass, batch, false, &self.workers(observer)?)
    }

    /// Takes a pass's sums over all the rows. Returns the next pass, unless the errors are complete.
    pub fn finish_error_pass(
        &self,
        pass: ErrorPass,
        all: ErrorSums,
        observer: &dyn Observer,
    ) -> Result<Option<ErrorPass>> {
        self.learned()?.finish_error_pass(pass, all, &self.workers(observer)?)
    }

    fn inference_of(
        &self,
        what: &'static str,
        target: &Target,
        observer: &dyn Observer,
    ) -> Result<(Inference<'_>, usize)> {
        let learned = self.learned()?;
        learned.inference_of(what, learned.schema.pick(target)?, observer)
    }

    /// Unless `with_levels`, it leaves out what a printed table doesn't show and takes long.
    pub fn summary(
        &self,
        target: &Target,
        with_levels: bool,
        observer: &dyn Observer,
    ) -> Result<Summary> {
        let learned = self.learned()?;
        let summary = learned.summary(
            learned.schema.pick(target)?,
            with_levels,
            self.census.as_ref(),
            observer,
        )?;
        Ok(Summary { n_dropped: self.rows_dropped(), ..summary })
    }

    /// The terms, as they lie in a summary.
    pub fn outline(&self, target: &Target, observer: &dyn Observer) -> Result<Vec<Outline>> {
        let learned = self.learned()?;
        learned.outline(learned.schema.pick(target)?, observer)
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

    pub fn influence(
        &self,
        batch: &Batch,
        reading: Reading,
        observer: &dyn Observer,
    ) -> Result<Influence> {
        self.settings.refuse_halflife("influence")?;
        refuse_instruments("influence", &self.learned()?.schema)?;
        let inference = self.learned()?.inference("influence", observer)?;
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
                return calibrated_intervals(
                    self,
                    calibration,
                    rows,
                    coverage,
                    target,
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
        let (inference, target) =
            self.learned()?.inference_of("predict_interval", target, observer)?;
        let features = self.features(rows.x, rows.reading, observer)?;
        let rows = NewRows { x: features.as_ref().unwrap_or(rows.x), ..rows };
        let out = self
            .learned()?
            .schema
            .checked_output(rows.x, out, 2, &|warning| observer.warn(warning))?;
        inference.intervals(rows, kind, coverage, target, out, workers)
    }

    /// For each target, how many times the terms of a prediction outweigh y. Rounding the coefficients
    /// costs as much more. Without a state, it goes by the mean prediction and the residuals.
    pub fn cancellation(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let fit = self.answer(observer)?;
        let state = self.learned()?.retained.as_ref().and_then(Retained::ready);
        let sizes = match state {
            Some(own) => own.spreads(&self.coding()?.layout(), false),
            // Some files of earlier releases have no means either.
            None => fit.means.iter().flatten().copied().collect(),
        };
        let residual = fit.losses.last().map_or(0.0, |loss| loss.sqrt());
        let of_target = |(target, &intercept): (usize, &f64)| {
            let coef = fit.coef.row(target);
            let terms = coef.iter().zip(&sizes).map(|(coef, size)| coef * size).chain([intercept]);
            let y = match state {
                Some(own) => own.numbers.root_mean_square(own.numbers.features() + target),
                None => terms.clone().sum::<f64>().abs().max(residual),
            };
            (terms.map(f64::abs).sum::<f64>() / y).max(1.0)
        };
        Ok(fit.intercept.iter().enumerate().map(of_target).collect())
    }

    pub fn warn_of_shortcomings(&self, observer: &dyn Observer) -> Result<()> {
        let fit = self.answer(observer)?;
        let heavy_loss = self.census.as_ref().and_then(|own| own.heavy_loss(self.rows_seen()));
        let rank = if fit.unidentified.is_empty() { None } else { self.rank(observer)? };
        let others = shortcomings(self.learned()?, fit, rank);
        heavy_loss.into_iter().chain(others).for_each(|warning| observer.warn(warning));
        Ok(())
    }
}
