//! The working fits of a robust or quantile model: for each target, least squares with the same errors.

use std::sync::OnceLock;

use super::answer::Fit;
use super::learned::Learned;
use crate::design::{Coding, Schema};
use crate::error::{Result, zeros};
use crate::inference::{Covariance, ErrorPass, Fitted, Heavy, Linearised, Meat, common_meat};
use crate::kernels::{Workers, vectorised};
use crate::objective::RowWeights;
use crate::plan::{Method, Plan};
use crate::settings::{Cov, Loss, Settings};
use crate::state::State;
use crate::table::{Batch, Columns, Rows, Table};

/// The weight in a working fit of a row whose loss has no curvature. It is too light to show in the errors.
const LEAST_CURVATURE: f64 = 1e-13;
/// Several eliminated categories can't take weights that are more uneven than this.
const LEAST_CURVATURE_IF_CROSSED: f64 = 1e-6;

/// A quantile's classical errors are a sandwich too.
pub fn working_settings(own: &Settings) -> Settings {
    let cov =
        if own.loss == Loss::Quantile && own.cov == Cov::Classical { Cov::Hc1 } else { own.cov };
    let plain = Settings::default();
    Settings {
        loss: Loss::Squared,
        quantiles: plain.quantiles.clone(),
        cov,
        ..own.descending_as(&plain)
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
    weights: RowWeights,
    heavy: Option<Heavy>,
    /// The state under the squared weights, if classical quantiles may take their errors from it.
    squared: Option<State>,
}

impl Maker<'_> {
    /// `y − ŷ`, with 0 for the rows that don't count, and for those that are only rounding.
    fn residuals(&self, target: usize, workers: &Workers) -> Result<Vec<f64>> {
        /// That of a prediction, beside the row's y, a typical y and the intercept. A few dozen terms add up to so much.
        const ROUNDING: f64 = 64.0 * f64::EPSILON;
        let Rows { x, y, .. } = self.rows;
        let origin = vec![0.0; x.columns()];
        let typical = self.weights.typical_distance(y, target, 0.0, workers)?.unwrap_or(0.0);
        let size = typical + self.fit.intercept[target].abs();
        let mut residuals = zeros(x.rows())?;
        workers.for_each(x.chunks_of(&mut residuals, 1), |(rows, out)| {
            let mut predicted = vec![0.0; rows.len()];
            self.fit.predict_into(x, rows.clone(), target, &origin, &mut predicted);
            y.read_column(rows.clone(), target, 0.0, out);
            let rows = out.iter_mut().zip(&predicted).zip(&self.weights.values[rows]);
            vectorised(
                #[inline(always)]
                move || {
                    for ((y, predicted), &weight) in rows {
                        let residual = *y - predicted;
                        let least =
                            if weight > 0.0 { ROUNDING * (y.abs() + size) } else { f64::NAN };
                        *y = if residual.abs() > least { residual } else { 0.0 };
                    }
                },
            );
            Ok(())
        })?;
        Ok(residuals)
    }

    fn linearised(&self, target: usize, workers: &Workers) -> Result<Option<Linearised>> {
        let Self { settings, fit, .. } = self;
        let is_crossed = self.plan.roles.eliminated.len() > 1;
        let fitted = Fitted {
            residuals: self.residuals(target, workers)?,
            weights: &self.weights.values,
            live: self.weights.live,
            heavy: self.heavy,
            is_classical: settings.cov == Cov::Classical,
            workers,
            least_curvature: if is_crossed { LEAST_CURVATURE_IF_CROSSED } else { LEAST_CURVATURE },
        };
        let parameters = fit.rank.unwrap_or(0) + usize::from(settings.fit_intercept);
        let Some(scales) = &fit.scales else {
            return fitted.quantile(settings.quantiles.of_target(target), parameters);
        };
        let scale = scales[target] / 2f64.powi(self.rows.weight_exponent / 2);
        if fitted.has_far_rows(scale) {
            let inliers = fitted.inlier_weights(scale)?;
            if !self.shows_noise(&inliers, target, parameters, workers)? {
                return Ok(None);
            }
        }
        fitted.huber(scale, parameters)
    }

    /// Whether the inliers have residuals of their own. If not, the scale is on its way to 0, and
    /// says only where the descent stopped.
    fn shows_noise(
        &self,
        inliers: &[f64],
        target: usize,
        parameters: usize,
        workers: &Workers,
    ) -> Result<bool> {
        /// With less of the degrees of freedom, the scale is just the smallest few residuals.
        const LEAST_SHARE: f64 = 0.01;
        let y = self.rows.y.of_columns(&[target])?;
        let inliers = Table::from(inliers);
        let rows = Rows::screened(self.rows.x, &y, &inliers);
        let Some(state) = self.plan.roles.gather_part(&rows, workers)? else { return Ok(false) };
        let roles = self.plan.roles_for(&state);
        let alone = Covariance::of_state(state.into(), roles, false, workers)?;
        let df_resid = self.weights.live.saturating_sub(parameters) as f64;
        let is_exact = alone.optimum(0).left.sqrt() <= alone.rounding(0);
        Ok(!is_exact && alone.df_resid as f64 > LEAST_SHARE * df_resid)
    }

    /// The state of X alone, under these weights or none.
    fn gather(&self, weights: Option<&[f64]>, workers: &Workers) -> Result<Option<State>> {
        let x = self.rows.x;
        let no_target = zeros(x.rows())?;
        let no_target = &Table::of_bytes(&no_target);
        let weights = weights.map(Table::from);
        let rows = weights
            .as_ref()
            .map_or(Rows::plain(x, no_target), |own| Rows::screened(x, no_target, own));
        self.plan.roles.gather_part(&rows, workers)
    }

    fn gather_squared(&self, workers: &Workers) -> Result<Option<State>> {
        if self.rows.is_plain() {
            return self.gather(None, workers);
        }
        let squares = self.rows.x.map_rows(workers, |row| self.weights.values[row].powi(2))?;
        self.gather(Some(&squares), workers)
    }

    /// `noise` is the working fit about a line of 0, so that its rows are read for the residuals alone.
    fn meat(&self, noise: Learned, own: &Linearised, workers: &Workers) -> Result<Option<Meat>> {
        if let Some((squared, slope)) = self.squared.as_ref().zip(own.common_slope)
            && let Some(meat) = common_meat(noise.covariance("cov", workers)?, squared, slope)?
        {
            return Ok(Some(meat));
        }
        let [residuals, weights] = [&own.residuals, &own.weights].map(|own| Table::from(&own[..]));
        let first = ErrorPass::of_working_fit(self.settings.loss == Loss::Quantile);
        noise.read_errors(first, &self.batch.reweighted(residuals, weights)?, workers)?;
        let mut meat = noise.meat.into_inner();
        if let Some(own) = meat.as_mut().filter(|_| self.settings.cov == Cov::Classical) {
            own.parameters = 0;
        }
        Ok(meat)
    }

    /// `None` if too many residuals are 0 to tell their spread.
    fn working(&self, target: usize, workers: &Workers) -> Result<Option<Learned>> {
        let Self { settings, schema, fit, .. } = *self;
        let Some(own) = self.linearised(target, workers)? else { return Ok(None) };
        let Some(mut state) = self.gather(Some(&own.weights), workers)? else { return Ok(None) };
        let y = state.numbers.features();
        state.numbers.epsilons[y] = f64::EPSILON;
        let mut meat = None;
        if working_settings(settings).needs_error_pass() {
            let mut noise = state.copied()?;
            noise.add_noise(own.squares);
            meat = self.meat(
                Learned::working_fit(settings, schema, target, noise, None),
                &own,
                workers,
            )?;
        }
        let coef = fit.coef.row(target).iter().copied().collect();
        let intercept = fit.intercept[target].into();
        state.set_predictions(
            y,
            state.predictions(&self.plan.roles.layout, |j| j, &coef, intercept),
        );
        state.add_noise(own.squares);
        Ok(Some(Learned::working_fit(settings, schema, target, state, meat)))
    }
}

impl Learned {
    /// That of one target of a fit which has these settings and columns.
    pub fn working_fit(
        settings: &Settings,
        schema: &Schema,
        target: usize,
        state: State,
        meat: Option<Meat>,
    ) -> Self {
        let name = schema.targets.labels.as_ref().map(|labels| vec![labels[target].clone()]);
        let schema = Schema { targets: Columns { count: 1, labels: name }, ..schema.clone() };
        Self {
            meat: meat.map_or_else(OnceLock::new, OnceLock::from),
            ..Self::unsolved(&working_settings(settings).into(), schema, state.into())
        }
    }

    pub(super) fn working_of(&self, target: usize) -> Option<&Self> {
        self.working.get(target)?.as_ref()
    }

    /// For each target of a fit on this batch, if it has errors only through working fits.
    pub(super) fn working_fits(
        &self,
        batch: &Batch,
        fit: &Fit,
        workers: &Workers,
    ) -> Result<Vec<Option<Self>>> {
        let Self { settings, schema, .. } = self;
        if settings.loss == Loss::Squared || self.bar_to_working_fits(fit).is_some() {
            return Ok(Vec::new());
        }
        let plan = Plan::new(&working_settings(settings), schema);
        let design = Coding::new(schema, settings).encode_own(&batch.x)?;
        let rows = Rows::new(batch, settings.missing, workers)?.with_x(design.as_ref());
        let weights = RowWeights::of_values(rows.screen_again(workers)?);
        let heavy = rows.is_weighted().then(|| Heavy::of(&weights)).flatten();
        let mut maker =
            Maker { settings, schema, plan, fit, batch, rows, weights, heavy, squared: None };
        let is_sandwich = settings.loss == Loss::Quantile && settings.cov == Cov::Classical;
        if is_sandwich && maker.plan.roles.eliminated.is_empty() {
            maker.squared = maker.gather_squared(workers)?;
        }
        let mut all = Vec::new();
        workers.fold_long(
            0..schema.targets.count,
            |target, workers| maker.working(target, workers),
            |own| all.push(own),
        )?;
        Ok(all)
    }

    pub(super) fn bar_to_working_fits(&self, fit: &Fit) -> Option<&'static str> {
        let squared = working_settings(&self.settings);
        let is_wide =
            fit.rank.is_none() || Plan::new(&squared, &self.schema).method == Method::OnRows;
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
        squared
            .bars_errors()
            .or(bars.into_iter().find_map(|(holds, reason)| holds.then_some(reason)))
    }
}
