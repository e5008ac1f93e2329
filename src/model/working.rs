//! The working fits of a robust or quantile model: for each target, least squares with the same errors.

use std::sync::{Arc, OnceLock};

use super::answer::Fit;
use super::learned::{Learned, Model};
use super::plan::{Method, Plan};
use crate::design::{Coding, Schema};
use crate::error::{Result, zeros};
use crate::inference::{ErrorPass, Fitted, Linearised, Meat, Next, Summary};
use crate::kernels::Workers;
use crate::observer::Observer;
use crate::settings::{Cov, Loss, Settings};
use crate::state::State;
use crate::table::{Batch, Columns, Rows, Table};

/// With fewer rows beyond a quantile for each parameter, it is not near normal (Chernozhukov and Fernández-Val 2011).
const FEW_BEYOND: f64 = 15.0;

/// Of one target.
pub struct Working(pub Model);

impl Working {
    /// A quantile's classical errors are a sandwich too.
    pub fn settings(own: &Settings) -> Settings {
        let cov = if own.loss == Loss::Quantile && own.cov == Cov::Classical {
            Cov::Hc1
        } else {
            own.cov
        };
        let plain = Settings::default();
        Settings {
            loss: Loss::Squared,
            quantiles: plain.quantiles.clone(),
            cov,
            ..own.descending_as(&plain)
        }
    }

    pub fn new(
        own: &Settings,
        schema: &Schema,
        target: usize,
        state: State,
        meat: Option<Meat>,
    ) -> Result<Self> {
        let name = schema.targets.labels.as_ref().map(|labels| vec![labels[target].clone()]);
        let schema = Schema { targets: Columns { count: 1, labels: name }, ..schema.clone() };
        let mut learned = Learned::unsolved(schema, Arc::new(state));
        learned.meat = meat.map_or_else(OnceLock::new, OnceLock::from);
        Ok(Self(Model::new(Self::settings(own))?.having(learned)))
    }
}

/// What each target's working fit is made from.
struct Maker<'a> {
    settings: &'a Settings,
    schema: &'a Schema,
    plan: Plan,
    fit: &'a Fit,
    batch: &'a Batch<'a>,
    /// With a column for each coefficient.
    rows: Rows<'a>,
    weights: Vec<f64>,
}

impl Maker<'_> {
    /// `y − ŷ`, with 0 for the rows that don't count, and for those that are only rounding.
    fn residuals(&self, target: usize, workers: &Workers) -> Result<Vec<f64>> {
        const ROUNDING: f64 = 64.0 * f64::EPSILON;
        let Rows { x, y, .. } = self.rows;
        let origin = vec![0.0; x.columns()];
        let intercept = self.fit.intercept[target].abs();
        let mut residuals = y.copy_column(target, workers)?;
        workers.for_each(x.chunks_of(&mut residuals, 1), |(rows, out)| {
            let mut predicted = vec![0.0; rows.len()];
            self.fit.predict_into(x, rows.clone(), target, &origin, &mut predicted);
            for ((y, predicted), &weight) in out.iter_mut().zip(predicted).zip(&self.weights[rows])
            {
                let is_real =
                    weight > 0.0 && (*y - predicted).abs() > ROUNDING * (y.abs() + intercept);
                *y = if is_real { *y - predicted } else { 0.0 };
            }
            Ok(())
        })?;
        Ok(residuals)
    }

    fn linearised(&self, target: usize, workers: &Workers) -> Result<Option<Linearised>> {
        let Self { settings, fit, .. } = self;
        let fitted = Fitted {
            residuals: self.residuals(target, workers)?,
            weights: &self.weights,
            is_classical: settings.cov == Cov::Classical,
            // Several eliminated categories can't take weights that are more uneven.
            least_curvature: if self.plan.roles.eliminated.len() > 1 { 1e-6 } else { 1e-13 },
        };
        let parameters = fit.rank.unwrap_or(0) + usize::from(settings.fit_intercept);
        let Some(scales) = &fit.scales else {
            return fitted.quantile(settings.quantiles.of_target(target), parameters);
        };
        fitted.huber(scales[target] / 2f64.powi(self.rows.weight_exponent / 2), parameters)
    }

    /// `None` if too many residuals are 0 to tell their spread.
    fn working(&self, target: usize, workers: &Workers) -> Result<Option<Working>> {
        let Self { settings, schema, fit, .. } = *self;
        let Some(Linearised { weights, residuals, squares }) = self.linearised(target, workers)?
        else {
            return Ok(None);
        };
        let no_target: Vec<f64> = zeros(weights.len())?;
        let [no_target, residuals, weights] =
            [&no_target, &residuals, &weights].map(|own| Table::from(&own[..]));
        let gathered = self
            .plan
            .roles
            .gather_part(&Rows::screened(self.rows.x, &no_target, &weights), workers)?;
        let Some(mut state) = gathered else { return Ok(None) };
        // The rows are read for the residuals alone, about a fit of 0.
        let mut meat = None;
        if Working::settings(settings).needs_error_pass() {
            let mut noise = state.copied()?;
            noise.add_noise(squares);
            let Working(model) = Working::new(settings, schema, target, noise, None)?;
            let own =
                meat.insert(model.meat_of(&self.batch.reweighted(residuals, weights)?, workers)?);
            own.parameters *= usize::from(settings.cov != Cov::Classical);
        }
        let coef = fit.coef.row(target).iter().copied().collect();
        let y = state.numbers.features();
        state.set_predictions(
            y,
            &self.plan.roles.layout,
            |j| j,
            &coef,
            fit.intercept[target].into(),
        );
        state.add_noise(squares);
        Working::new(settings, schema, target, state, meat).map(Some)
    }
}

impl Model {
    /// For each target of a fit on this batch, if it has errors only through working fits.
    pub(super) fn working_fits(
        &self,
        batch: &Batch,
        fit: &Fit,
        workers: &Workers,
    ) -> Result<Vec<Option<Working>>> {
        let (settings, schema) = (&self.settings, &self.learned()?.schema);
        if settings.loss == Loss::Squared || self.bar_to_working_fits(fit)?.is_some() {
            return Ok(Vec::new());
        }
        let plan = Plan::new(&Working::settings(settings), schema);
        let design = Coding::new(schema, settings).encode_own(&batch.x)?;
        let rows = Rows::new(batch, settings.missing, workers)?.with_x(design.as_ref());
        let maker =
            Maker { settings, schema, plan, fit, batch, rows, weights: rows.screen_all(workers)? };
        let targets = schema.targets.count;
        let serial = workers.serial();
        let own = if targets > 1 { &serial } else { workers };
        let mut all = Vec::new();
        workers.fold(0..targets, |target| maker.working(target, own), |own| all.push(own))?;
        Ok(all)
    }

    fn bar_to_working_fits(&self, fit: &Fit) -> Result<Option<&'static str>> {
        let squared = Working::settings(&self.settings);
        let is_wide = fit.rank.is_none()
            || Plan::new(&squared, &self.learned()?.schema).method == Method::OnRows;
        let bars = [
            (
                squared.cov == Cov::Hc3,
                "a robust or quantile fit has no HC3 errors; refit with cov=\"HC1\"",
            ),
            (is_wide, "a robust fit has errors only with at most 2048 columns; use fewer"),
            (
                !fit.is_near_optimum(),
                "this robust or quantile fit has not converged; refit with the default solver, max_iter and tol",
            ),
        ];
        Ok(squared
            .bars_errors()
            .or(bars.into_iter().find_map(|(holds, reason)| holds.then_some(reason))))
    }

    /// Why a target's coefficients have no errors, if they have none.
    pub(super) fn bar_to_errors(
        &self,
        target: usize,
        observer: &dyn Observer,
    ) -> Result<Option<&'static str>> {
        if self.settings.loss == Loss::Squared || self.working(target).is_some() {
            return Ok(Working::settings(&self.settings).bars_errors());
        }
        let reason = if self.learned()?.working.get().is_none_or(Vec::is_empty) {
            "this model was saved with state=False or by an earlier release, and so has no sums for its errors; fit again"
        } else {
            "so many residuals are 0 that their spread can't be told; bootstrap this fit"
        };
        Ok(self.bar_to_working_fits(self.answer(observer)?)?.or(Some(reason)))
    }

    fn meat_of(&self, batch: &Batch, workers: &Workers) -> Result<Meat> {
        let inference = &self.inference_at_optimum("cov", workers)?;
        let mut pass = ErrorPass::default();
        loop {
            let sums = pass.over(batch, true, inference, workers)?;
            match pass.finish(sums, inference, workers)? {
                Next::Pass(next) => pass = next,
                Next::Done(meat) => return Ok(meat),
            }
        }
    }

    pub(super) fn working(&self, target: usize) -> Option<&Model> {
        self.learned.as_ref()?.working.get()?.get(target)?.as_ref().map(|own| &own.0)
    }

    /// Turns the summary of a working fit into this model's.
    pub(super) fn amend(&self, working: Summary, fit: &Fit, target: usize) -> Result<Summary> {
        let mut summary = Summary {
            target: self.learned()?.schema.target_names().swap_remove(target),
            is_weighted: self.census.as_ref().is_some_and(|census| census.log_weights != 0.0),
            sigma: fit.scales.as_ref().map_or(f64::NAN, |scales| scales[target]),
            r2: fit.r2.get(target).copied().flatten().unwrap_or(f64::NAN),
            r2_adj: f64::NAN,
            r2_within: f64::NAN,
            log_likelihood: f64::NAN,
            aic: f64::NAN,
            bic: f64::NAN,
            ..working
        };
        let quantile = self.settings.quantiles.of_target(target);
        let beyond = quantile.min(1.0 - quantile) * self.rows_seen() as f64;
        let parameters = self.rows_seen().saturating_sub(summary.df_resid) as f64;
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
        Ok(summary)
    }
}
