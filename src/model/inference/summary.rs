//! The table of coefficients with their standard errors, as R's `summary.lm` gives it.

use std::f64::consts::{LN_2, TAU};
use std::ops::Range;

use ndarray::{Array1, Array2, s};

use super::Covariance;
use crate::error::Result;
use crate::kernels::{f_tail, two_sided_p};
use crate::model::absorb::MOST_SHOWN_LEVELS;
use crate::model::coding::Coding;
use crate::model::{Model, Observer, Schema, Target};
use crate::moments::RESOLUTION;

/// The arrays have the intercept first, where there is one. What the data can't tell is NaN.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub target: String,
    /// Absorbed levels have no entries.
    pub names: Vec<String>,
    pub coef: Array1<f64>,
    pub std_err: Array1<f64>,
    pub t: Array1<f64>,
    pub p: Array1<f64>,
    pub vif: Array1<f64>,
    pub sigma: f64,
    pub n_samples: u64,
    /// The rows that had a missing value. A model from the first release doesn't know.
    pub n_dropped: Option<u64>,
    /// Of the coefficients, without the intercept.
    pub n_nonzero: usize,
    pub df_model: usize,
    pub df_resid: u64,
    /// Those of t, and of F's denominator.
    pub df_inference: u64,
    pub r2: f64,
    pub r2_adj: f64,
    pub f: f64,
    pub f_p: f64,
    pub log_likelihood: f64,
    pub aic: f64,
    pub bic: f64,
    /// Which errors these are.
    pub convention: String,
    pub n_clusters: Vec<usize>,
    /// The levels that the other levels' coefficients are measured from.
    pub baselines: Vec<String>,
    pub folded: Vec<Folded>,
    /// The reason for each NaN, and any cautions.
    pub notes: Vec<String>,
}

/// A category that a printed table gives one line.
#[derive(Clone, Debug)]
pub struct Folded {
    pub name: String,
    pub levels: usize,
    /// Its entries in the arrays.
    pub entries: Range<usize>,
}

/// Within this many of its own rounding errors from 0, an estimate is rounding.
const NOISE_MARGIN: f64 = 4.0;
const WHAT: &str = "summary";

impl Schema {
    pub(super) fn folded(&self, coding: &Coding, has_intercept: bool) -> Vec<Folded> {
        let (names, first) = (self.feature_names(), usize::from(has_intercept));
        let all = self.categories().map(|(j, levels)| (j, levels.names().len(), coding.span(j)));
        let large = all
            .filter(|(j, levels, _)| *levels > MOST_SHOWN_LEVELS || coding.omitted().contains(j));
        large
            .map(|(j, levels, own)| Folded {
                name: names[j].clone(),
                levels,
                entries: first + own.start..first + own.end,
            })
            .collect()
    }
}

impl Covariance {
    /// The squares that the fit explains beyond a constant, if it spans one, and their degrees of freedom.
    pub fn explained(&self, target: usize, spans_constant: bool) -> (f64, usize) {
        let ((explained, left), df) =
            (self.squares(target), self.parameters() - usize::from(spans_constant));
        if self.absorbed.is_none() && spans_constant == self.gram.is_centred {
            return (explained, df);
        }
        let (spread, rounding) = (
            self.spreads[self.gram.size() + target],
            RESOLUTION.powi(2) * self.gram.target_squares.hi[target],
        );
        (if spread > rounding { (spread - left).max(0.0) } else { 0.0 }, df)
    }
}

impl Model {
    pub fn summary(&self, target: &Target, observer: &dyn Observer) -> Result<Summary> {
        let (schema, has_intercept) = (&self.learned()?.schema, self.settings.fit_intercept);
        let target = schema.pick(target)?;
        if let Some(reason) = self.settings.bars_errors() {
            return self.estimates(target, reason, observer);
        }
        let (errors, fit) = (self.errors(WHAT, target, observer)?, self.answer(observer)?);
        let (covariance, kept, sigma) =
            (errors.covariance, schema.kept(&self.settings), errors.sigma);
        let names: Vec<_> = ["intercept".into()].into_iter().chain(kept.names()).collect();
        let (contrasts, first) = (covariance.contrasts(), usize::from(!has_intercept));
        let (unit_errors, inflations) = (&contrasts.unit_errors, errors.inflations(&contrasts));
        let mut coef = covariance.estimates(target) + 0.0 * unit_errors;
        if covariance.absorbed.is_some() {
            coef[0] = fit.intercept[target];
        }

        // In an exact fit, an estimate that is itself rounding would test noise against noise.
        let (is_exact, df_resid) = (covariance.is_exact(target), covariance.df_resid as f64);
        let noise = if is_exact {
            NOISE_MARGIN * covariance.rounding(target) / df_resid.sqrt()
        } else {
            f64::NAN
        };
        let t = (&coef / unit_errors).mapv(|z| if z.abs() <= noise { f64::NAN } else { z / sigma })
            / &inflations;
        let spans_constant = covariance.spans_constant();
        let ((explained, df_model), left) =
            (covariance.explained(target, spans_constant), covariance.squares(target).1);
        let f = match errors.meat {
            Some(_) => errors.overall_f(target, &self.workers(observer)?)?,
            None => explained / df_model as f64 / (sigma * sigma),
        };
        let norm = |j: usize| {
            if spans_constant && !covariance.gram.is_centred {
                covariance.spreads[j].sqrt()
            } else {
                covariance.gram.norm(j)
            }
        };
        let vif = |j: usize| {
            j.checked_sub(1)
                .map(norm)
                .filter(|&norm| norm > 0.0)
                .map_or(f64::NAN, |norm| (norm * unit_errors[j]).powi(2))
        };

        let lacks_f = f.is_nan() && errors.sandwich.is_some() && df_model > 0;
        let is_lost = |j: usize| inflations[j].is_nan() && !unit_errors[j].is_nan();
        let notes = self.notes((&errors, target), (&names, &coef), is_lost, lacks_f, observer)?;
        let (log_likelihood, parameters) =
            (self.log_likelihood(covariance, left), covariance.parameters() as f64 + 1.0);
        let shown = |all: Array1<f64>| all.slice_move(s![first..]);
        Ok(Summary {
            target: schema.target_names().swap_remove(target),
            baselines: schema.coding(&self.settings).baselines(),
            folded: schema.folded(&kept, has_intercept),
            vif: (first..names.len()).map(vif).collect(),
            names: names[first..].to_vec(),
            coef: shown(coef),
            std_err: shown(unit_errors * sigma * inflations),
            p: shown(t.mapv(|t| two_sided_p(t, errors.df as f64))),
            t: shown(t),
            sigma: sigma * 2f64.powi(covariance.weight_exponent / 2),
            n_samples: self.rows_seen(),
            n_dropped: self.rows_dropped(),
            n_nonzero: fit.coef.row(target).iter().filter(|&&coef| coef != 0.0).count(),
            df_model,
            df_resid: covariance.df_resid,
            df_inference: errors.df,
            r2: explained / (explained + left),
            r2_adj: if df_resid > 0.0 {
                1.0 - left / (explained + left) * (df_resid + df_model as f64) / df_resid
            } else {
                f64::NAN
            },
            f,
            f_p: f_tail(f, df_model as f64, errors.df as f64),
            log_likelihood,
            aic: 2.0 * (parameters - log_likelihood),
            bic: parameters * (self.rows_seen() as f64).ln() - 2.0 * log_likelihood,
            convention: self.convention(&errors),
            n_clusters: errors.meat.map(|meat| meat.clusters.clone()).unwrap_or_default(),
            notes,
        })
    }

    /// As R's `logLik`, for residuals with these squares.
    fn log_likelihood(&self, covariance: &Covariance, squares: f64) -> f64 {
        let (n, census) = (self.rows_seen() as f64, self.census.as_ref());
        let log_weights =
            if covariance.weighted { census.map_or(f64::NAN, |own| own.log_weights) } else { 0.0 };
        let log_variance = (squares / n).ln() + f64::from(covariance.weight_exponent) * LN_2;
        (log_weights - n * (TAU.ln() + 1.0 + log_variance)) / 2.0
    }

    /// The covariance of the summary's coefficients.
    pub fn coef_covariance(&self, target: &Target, observer: &dyn Observer) -> Result<Array2<f64>> {
        let errors = self.errors(WHAT, self.learned()?.schema.pick(target)?, observer)?;
        let (contrasts, first) =
            (errors.covariance.contrasts(), usize::from(!self.settings.fit_intercept));
        let scales = &contrasts.unit_errors * errors.sigma + 0.0 * errors.inflations(&contrasts);
        let among = errors.among(contrasts.directions.as_ref());
        let entry = |i: usize, j: usize| among[(i.max(j), i.min(j))] * (scales[i] * scales[j]);
        Ok(Array2::from_shape_fn([scales.len() - first; 2], |(i, j)| entry(first + i, first + j)))
    }
}
