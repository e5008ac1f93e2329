//! The table of coefficients with their standard errors, as R's `summary.lm` gives it.

use super::distributions::{f_tail, two_sided_p};
use super::{Model, Observer};
use crate::error::Result;

/// The vectors have the intercept first, where there is one. What the data can't tell is NaN.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "python", derive(pyo3::IntoPyObject))]
pub struct Summary {
    pub coef: Vec<f64>,
    pub std_err: Vec<f64>,
    pub t: Vec<f64>,
    pub p: Vec<f64>,
    pub sigma: f64,
    pub df_model: usize,
    pub df_resid: u64,
    pub r2: f64,
    pub r2_adj: f64,
    pub f: f64,
    pub f_p: f64,
    /// Whether the residuals are no more than the inputs' rounding.
    pub is_exact: bool,
}

impl Model {
    pub fn summary(&self, target: usize, observer: &dyn Observer) -> Result<Summary> {
        let covariance = self.covariance("summary", target, observer)?;
        let state = self.state("summary")?;
        let (gram, dependence) = (&covariance.gram, &covariance.factor.dependence);
        let (coef, intercept) = covariance.best_line(target);

        // Each estimate, with its standard error for a sigma of 1.
        let mut estimates: Vec<_> = coef.iter().map(|&coef| (coef, f64::NAN)).collect();
        for (place, &j) in dependence.basis.iter().enumerate() {
            estimates[j].1 = covariance.inverse.col(place).norm_l2();
        }
        for j in dependence.unidentified() {
            estimates[j].1 = f64::NAN;
        }
        if self.settings.fit_intercept {
            estimates.insert(0, (intercept, covariance.intercept_leverage().sqrt()));
        }

        let (explained, left) = covariance.squares(target);
        let (df_model, df_resid) = (dependence.basis.len(), covariance.df_resid);
        let (sigma, df) = (covariance.sigma(target), df_resid as f64);
        let from_features: f64 =
            coef.iter().zip(&gram.rounding).map(|(c, rounding)| c.abs() * rounding).sum();
        let rounding = gram.rounding[gram.size() + target] + from_features;
        let unexplained = left / (explained + left);
        let f = explained / df_model as f64 / (sigma * sigma);
        let mut summary = Summary {
            sigma: sigma * 2f64.powi(state.weight_exponent / 2),
            df_model,
            df_resid,
            r2: explained / (explained + left),
            r2_adj: if df_resid > 0 {
                1.0 - unexplained * (df + df_model as f64) / df
            } else {
                f64::NAN
            },
            f,
            f_p: f_tail(f, df_model as f64, df),
            is_exact: df_resid > 0 && left.sqrt() <= 0.5 * rounding,
            ..Summary::default()
        };
        for (estimate, unit_error) in estimates {
            // In an exact fit, an estimate that is itself rounding would test noise against noise.
            let is_noise =
                summary.is_exact && estimate.abs() <= 4.0 * rounding / df.sqrt() * unit_error;
            let t = if is_noise { f64::NAN } else { estimate / (sigma * unit_error) };
            summary.coef.push(if unit_error.is_nan() { f64::NAN } else { estimate });
            summary.std_err.push(sigma * unit_error);
            summary.t.push(t);
            summary.p.push(two_sided_p(t, df));
        }
        Ok(summary)
    }
}
