//! The table of coefficients with their standard errors, as R's `summary.lm` gives it.

use std::f64::consts::{LN_2, TAU};
use std::ops::Range;

use ndarray::{Array1, Array2};

use super::combinations::{Combinations, singly};
use super::covariance::Covariance;
use super::errors::{Errors, Inference};
use super::notes::Omissions;
use super::statistics::{Sargan, Wald};
use super::terms::{MOST_PRINTED_LEVELS, ReportedTerm};
use crate::design::{Coding, Schema};
use crate::error::{Result, zero_array};
use crate::kernels::{Workers, f_tail, two_sided_p};
use crate::plan::MOST_SHOWN_LEVELS;
use crate::state::Census;
use crate::table::Levels;

const WHAT: &str = "summary";

/// The arrays have the intercept first, where there is one. What the data can't tell is NaN.
#[derive(Clone, Debug)]
pub struct Summary {
    pub target: String,
    /// What kind of fit it is, as in "least-squares fit".
    pub method: String,
    /// Levels that are not listed have no entries.
    pub names: Vec<String>,
    pub coef: Array1<f64>,
    pub std_err: Array1<f64>,
    pub t: Array1<f64>,
    pub p: Array1<f64>,
    pub vif: Array1<f64>,
    /// Whether some folded levels' errors, and a robust F, are still to be worked out.
    pub is_brief: bool,
    pub is_weighted: bool,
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
    /// Of what the effects alone would leave.
    pub r2_within: f64,
    pub f: f64,
    pub f_p: f64,
    pub log_likelihood: f64,
    pub aic: f64,
    pub bic: f64,
    /// Which errors these are.
    pub convention: String,
    /// The same in a few words.
    pub kind: String,
    pub n_clusters: Vec<usize>,
    /// For each endogenous column, the test that no instrument moves it.
    pub first_stage: Vec<(String, Wald)>,
    pub sargan: Option<Sargan>,
    /// The levels that the other levels' coefficients are measured from, but for effects'.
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

/// Whether a table gives a line to each of so many levels of a feature.
fn is_printed(schema: &Schema, feature: usize, levels: usize) -> bool {
    let most = if schema.formula().is_some() { MOST_PRINTED_LEVELS } else { MOST_SHOWN_LEVELS };
    levels <= most && !schema.is_effect(feature)
}

impl Summary {
    /// With only the estimates of the `listed` coefficients, and of any intercept before them.
    pub fn of_estimates(
        coding: &Coding,
        listed: &[usize],
        target: usize,
        coef: Array1<f64>,
    ) -> Self {
        let first = coef.len() - listed.len();
        let features = coding.schema.feature_names();
        let mut folded = Vec::new();
        for ((j, _), own) in coding.schema.categories().zip(coding.layout().categories) {
            let entry = |place: usize| first + listed.partition_point(|&other| other < place);
            let entries = entry(own.coefs.start)..entry(own.coefs.end);
            if !is_printed(coding.schema, j, own.levels.len()) || entries.len() < own.coefs.len() {
                folded.push(Folded {
                    name: features[j].clone(),
                    levels: own.levels.len(),
                    entries,
                });
            }
        }
        let intercept = std::iter::repeat_n("intercept".into(), first);
        let unknown = Array1::from_elem(coef.len(), f64::NAN);
        Self {
            target: coding.schema.target_names().swap_remove(target),
            names: intercept.chain(coding.names_of(listed)).collect(),
            coef,
            std_err: unknown.clone(),
            t: unknown.clone(),
            p: unknown.clone(),
            vif: unknown,
            is_brief: false,
            is_weighted: false,
            sigma: f64::NAN,
            n_samples: 0,
            n_dropped: None,
            n_nonzero: 0,
            df_model: 0,
            df_resid: 0,
            df_inference: 0,
            r2: f64::NAN,
            r2_adj: f64::NAN,
            r2_within: f64::NAN,
            f: f64::NAN,
            f_p: f64::NAN,
            log_likelihood: f64::NAN,
            aic: f64::NAN,
            bic: f64::NAN,
            convention: String::new(),
            method: String::new(),
            kind: String::new(),
            n_clusters: Vec::new(),
            first_stage: Vec::new(),
            sargan: None,
            baselines: coding.baselines_of(|feature| !coding.schema.is_effect(feature)),
            folded,
            notes: Vec::new(),
        }
    }
}

/// Those of a summary's arrays: the intercept at 0, and the coefficients at one more than their places.
fn entries_of_summary(covariance: &Covariance) -> Vec<usize> {
    let intercept = covariance.roles().fit_intercept.then_some(0);
    intercept.into_iter().chain(covariance.listed().into_iter().map(|place| 1 + place)).collect()
}

/// The norm that a variance inflation factor compares a coefficient's own part with.
fn norm_for_vif(covariance: &Covariance, place: usize, spans_constant: bool) -> f64 {
    let is_within = covariance.elimination().is_some() && !covariance.lists_levels;
    match covariance.reduction.kept.binary_search(&place) {
        Ok(j) if is_within || !spans_constant => covariance.gram().norm(j),
        _ => covariance.state().squares(covariance.roles().layout.column(place)).sqrt(),
    }
}

/// As R's `logLik`. Decays are no precisions, so a fit that forgets has none.
fn log_likelihood(covariance: &Covariance, target: usize, census: Option<&Census>) -> f64 {
    if covariance.memory.is_some() {
        return f64::NAN;
    }
    let numbers = &covariance.state().numbers;
    let n = numbers.rows as f64;
    let log_weights =
        if numbers.weighted { census.map_or(f64::NAN, |own| own.log_weights) } else { 0.0 };
    let log_variance =
        (covariance.optimum(target).left / n).ln() + f64::from(numbers.weight_exponent) * LN_2;
    (log_weights - n * (TAU.ln() + 1.0 + log_variance)) / 2.0
}

impl Errors<'_> {
    /// Writes the errors of some of a summary's `entries`. Returns those that have a classical error,
    /// but none of this kind.
    fn write(
        &self,
        summary: &mut Summary,
        entries: &[usize],
        is_wanted: impl Fn(usize) -> bool,
        workers: &Workers,
    ) -> Result<Vec<usize>> {
        let covariance = self.covariance;
        let wanted: Vec<_> = (0..entries.len()).filter(|&i| is_wanted(entries[i])).collect();
        let combinations =
            self.combined(wanted.iter().map(|&i| vec![(entries[i], 1.0)]).collect(), workers)?;
        let inflations = self.inflations(&combinations, workers)?;
        let spans_constant = covariance.spans_constant();
        let mut lost = Vec::new();
        for ((&i, unit_error), inflation) in
            wanted.iter().zip(combinations.unit_errors).zip(inflations)
        {
            let z = summary.coef[i] / unit_error;
            summary.std_err[i] = unit_error * self.sigma * inflation;
            summary.t[i] = self.t(z, inflation);
            summary.p[i] = two_sided_p(summary.t[i], self.df as f64);
            let norm =
                entries[i].checked_sub(1).map(|j| norm_for_vif(covariance, j, spans_constant));
            let norm = norm.filter(|&norm| norm > 0.0);
            summary.vif[i] = norm.map_or(f64::NAN, |norm| (norm * unit_error).powi(2));
            lost.extend((inflation.is_nan() && !unit_error.is_nan()).then_some(entries[i]));
        }
        Ok(lost)
    }
}

impl Inference<'_> {
    /// Unless `with_levels`, it leaves out what a printed table doesn't show and takes long.
    pub fn summary(
        &self,
        target: usize,
        with_levels: bool,
        census: Option<&Census>,
        workers: &Workers,
    ) -> Result<Summary> {
        let covariance = self.covariance;
        let entries = entries_of_summary(covariance);
        let identified = covariance.identified();
        let line = covariance.line(target);
        let estimate = |&entry: &usize| match entry {
            _ if !identified[entry] => f64::NAN,
            0 => line.intercept.hi,
            _ => line.coef.hi[entry - 1],
        };
        let coef = entries.iter().map(estimate).collect();
        let mut summary = Summary::of_estimates(&self.coding, &covariance.listed(), target, coef);
        let errors = self.errors(WHAT, target, false, workers)?;
        let mut lost =
            errors.write(&mut summary, &entries, |j| !covariance.is_eliminated(j), workers)?;

        let schema = self.coding.schema;
        let is_shown = |(category, (feature, levels)): (usize, (usize, &Levels))| {
            covariance.roles().eliminated.contains(&category)
                && is_printed(schema, feature, levels.count())
        };
        let with_levels = with_levels || schema.categories().enumerate().any(is_shown);
        let mut detailed = None;
        if covariance.has_listed_levels() {
            let is_hidden = |&&j: &&usize| {
                let is_hidden = || self.meat.is_some_and(|meat| meat.hides(&[(j, 1.0)]).is_some());
                covariance.is_eliminated(j) && identified[j] && is_hidden()
            };
            lost.extend(entries.iter().filter(is_hidden));
            summary.is_brief = !with_levels;
            if with_levels {
                let errors = detailed.insert(self.errors(WHAT, target, true, workers)?);
                errors.write(&mut summary, &entries, |j| covariance.is_eliminated(j), workers)?;
            }
        }

        let (explained, df_model) = covariance.explained(target, covariance.spans_constant());
        let left = covariance.optimum(target).left;
        let f = match errors.meat {
            Some(_) => detailed.as_ref().unwrap_or(&errors).overall_f(workers)?,
            None => explained / df_model as f64 / errors.sigma.powi(2),
        };
        let gaps = Omissions {
            unidentified: entries.iter().copied().filter(|&entry| !identified[entry]).collect(),
            lost,
            lacks_f: f.is_nan() && errors.sandwich.is_some() && df_model > 0 && !summary.is_brief,
        };
        let numbers = &covariance.state().numbers;
        let df_resid = covariance.exact_df;
        let unexplained = left / (explained + left) * (df_resid + df_model as f64) / df_resid;
        let log_likelihood = log_likelihood(covariance, target, census);
        // R counts sigma as one.
        let parameters = covariance.parameters() as f64 + 1.0;
        Ok(Summary {
            is_weighted: covariance.is_weighted(),
            sigma: errors.sigma * covariance.sigma_unit(),
            df_model,
            df_resid: covariance.df_resid,
            df_inference: errors.df,
            r2: explained / (explained + left),
            r2_adj: if covariance.df_resid > 0 { 1.0 - unexplained } else { f64::NAN },
            r2_within: covariance.r2_within(
                &ReportedTerm::all(&self.coding, self.settings),
                target,
                workers,
            )?,
            f,
            f_p: f_tail(f, df_model as f64, errors.df as f64),
            log_likelihood,
            aic: 2.0 * (parameters - log_likelihood),
            bic: parameters * (numbers.rows as f64).ln() - 2.0 * log_likelihood,
            convention: self.convention(),
            kind: self.kind(),
            n_clusters: errors.meat.map(|meat| meat.clusters.clone()).unwrap_or_default(),
            notes: self.notes(&errors, gaps, census),
            ..summary
        })
    }

    /// The covariance of the summary's coefficients.
    pub fn coef_covariance(&self, target: usize, workers: &Workers) -> Result<Array2<f64>> {
        let errors = self.errors(WHAT, target, true, workers)?;
        let combinations =
            errors.combined(singly(&entries_of_summary(self.covariance)), workers)?;
        let inflations = errors.inflations(&combinations, workers)?;
        let among = errors.among_coefficients(&combinations, workers)?;
        let Combinations { unit_errors, .. } = combinations;
        let scale = |j: usize| unit_errors[j] * errors.sigma + 0.0 * inflations[j];
        let mut matrix = zero_array((unit_errors.len(), unit_errors.len()))?;
        for ((i, j), entry) in matrix.indexed_iter_mut() {
            *entry = among[(i.max(j), i.min(j))] * (scale(i) * scale(j));
        }
        Ok(matrix)
    }
}
