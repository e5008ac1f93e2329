//! The table of coefficients with their standard errors, as R's `summary.lm` gives it.

use ndarray::Array1;

use super::{Kind, Model, Observer, Schema, Target};
use crate::data::{Label, listing};
use crate::error::Result;
use crate::kernels::{f_tail, two_sided_p};
use crate::solve::LEAST_SIGNAL;

/// The arrays have the intercept first, where there is one. What the data can't tell is NaN.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub target: String,
    pub names: Vec<String>,
    pub coef: Array1<f64>,
    pub std_err: Array1<f64>,
    pub t: Array1<f64>,
    pub p: Array1<f64>,
    pub sigma: f64,
    pub n_samples: u64,
    /// Of the coefficients, without the intercept.
    pub n_nonzero: usize,
    pub df_model: usize,
    pub df_resid: u64,
    pub r2: f64,
    pub r2_adj: f64,
    pub f: f64,
    pub f_p: f64,
    /// The levels that the other levels' coefficients are measured from.
    pub baselines: Vec<String>,
    /// The reason for each NaN, and any cautions.
    pub notes: Vec<String>,
}

/// Within this many of its own rounding errors from 0, an estimate is rounding.
const NOISE_MARGIN: f64 = 4.0;

impl Model {
    pub fn summary(&self, target: &Target, observer: &dyn Observer) -> Result<Summary> {
        let schema = &self.learned()?.schema;
        if let Some(reason) = self.settings.bars_errors() {
            return self.estimates(schema.pick(target)?, reason, observer);
        }
        let (target, (covariance, state)) =
            (schema.pick(target)?, self.covariance("summary", observer)?);
        let (gram, dependence) = (&covariance.gram, &covariance.inverse.dependence);
        let coef = covariance.best_coef(target);

        // Each estimate, and its standard error for a sigma of 1.
        let (mut names, mut estimates) = (self.coef_names(), coef.rounded().to_vec());
        let mut unit_errors = vec![f64::NAN; gram.size()];
        for (place, &j) in dependence.basis.iter().enumerate() {
            unit_errors[j] = covariance.inverse.root_variance(place);
        }
        dependence.unidentified().into_iter().for_each(|j| unit_errors[j] = f64::NAN);
        if gram.is_centred {
            names.insert(0, "intercept".into());
            estimates.insert(0, covariance.prediction(&coef, target, &[]));
            unit_errors.insert(0, covariance.intercept_leverage().sqrt());
        }
        let (mut estimates, unit_errors) = (Array1::from(estimates), Array1::from(unit_errors));
        estimates.zip_mut_with(&unit_errors, |estimate, error| *estimate += 0.0 * error);

        let ((explained, left), df_model, df_resid) =
            (covariance.squares(target), dependence.rank(), covariance.df_resid);
        let (is_centred, mut explained, mut df_model) =
            (covariance.spans_constant(), explained, df_model);
        if is_centred && !gram.is_centred {
            (explained, df_model) =
                ((state.spread(state.features() + target) - left).max(0.0), df_model - 1);
        }
        let (sigma, df) = (covariance.sigma(target), df_resid as f64);
        // Exact columns still round in the sums.
        let error = |j: usize| gram.rounding[j].own.max(f64::EPSILON * gram.norm(j));
        let from_features: f64 =
            coef.rounded().iter().enumerate().map(|(j, c)| c.abs() * error(j)).sum();
        let rounding = error(gram.size() + target) + from_features;
        let is_exact = df_resid > 0
            && left.sqrt() <= 0.5 * rounding
            && left <= LEAST_SIGNAL * gram.target_squares.hi[target];
        // In an exact fit, an estimate that is itself rounding would test noise against noise.
        let noise = if is_exact { NOISE_MARGIN * rounding / df.sqrt() } else { f64::NAN };
        let t = (&estimates / &unit_errors)
            .mapv(|z| if z.abs() <= noise { f64::NAN } else { z / sigma });

        let ones = self.idle_ones(observer)?.map(|j| j + 1);
        let unknown = (0..names.len()).filter(|&j| estimates[j].is_nan() && Some(j) != ones);
        let unknown = listing(unknown.map(|j| Label::Name(names[j].clone())));
        let notes = [
            about(unknown, "The data cannot identify {}: the columns are constant or linearly dependent. Drop the redundant ones."),
            ones.map(|j| format!("'{}' is a column of ones, so the intercept stands for it.", names[j])),
            (!is_centred).then(|| "R-squared and F are uncentred: there is no intercept, and the columns span no constant.".into()),
            (df_resid == 0).then(|| "There are no residual degrees of freedom, so no errors. Add rows.".into()),
            is_exact.then(|| "The fit is exact to rounding, so the errors measure only that rounding.".into()),
        ];
        let f = explained / df_model as f64 / (sigma * sigma);
        Ok(Summary {
            target: schema.target_names().swap_remove(target),
            names,
            baselines: schema.coding(&self.settings).baselines(),
            coef: estimates,
            std_err: unit_errors * sigma,
            p: t.mapv(|t| two_sided_p(t, df)),
            t,
            sigma: sigma * 2f64.powi(state.weight_exponent / 2),
            n_samples: state.rows,
            n_nonzero: self
                .answer(observer)?
                .coef
                .row(target)
                .iter()
                .filter(|&&coef| coef != 0.0)
                .count(),
            df_model,
            df_resid,
            r2: explained / (explained + left),
            r2_adj: if df_resid > 0 {
                1.0 - left / (explained + left) * (df + df_model as f64) / df
            } else {
                f64::NAN
            },
            f,
            f_p: f_tail(f, df_model as f64, df),
            notes: notes.into_iter().flatten().chain(schema.unit_notes()).collect(),
        })
    }
}

fn about(names: String, note: &str) -> Option<String> {
    (!names.is_empty()).then(|| note.replacen("{}", &names, 1))
}

impl Schema {
    pub(super) fn unit_notes(&self) -> impl Iterator<Item = String> {
        let of_kind = |kind: Kind| {
            listing(
                (0..self.kinds.len())
                    .filter(|&j| self.kinds[j] == kind)
                    .map(|j| self.feature_label(j)),
            )
        };
        let dates = about(of_kind(Kind::Date), "The dates in {} count days since 1970-01-01 UTC.");
        dates.into_iter().chain(about(of_kind(Kind::Duration), "The durations in {} count days."))
    }
}
