//! What a fit reports: its summary, tests, intervals and influence.

use numpy::{IntoPyArray, PyArray2, PyReadwriteArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{BorrowedBatch, BorrowedTable};
use super::regressor::Regressor;
use super::settings;
use super::watcher::detached;
use crate::inference::{Estimate, Hypothesis, Subject, Weights};
use crate::{Interval, NewRows, Summary, Wald};

fn summary_fields(py: Python<'_>, summary: Summary) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    macro_rules! copy {
        ($($value:ident),*; $($array:ident),*) => {
            let Summary { $($value,)* $($array,)* folded, first_stage, sargan } = summary;
            let tests = first_stage.into_iter().map(|(name, Wald { f, df, p })| (name, (f, df, p)));
            fields.set_item("first_stage", tests.collect::<Vec<_>>())?;
            fields.set_item("sargan", sargan.map(|own| (own.statistic, own.df, own.p)))?;
            let folded = folded.into_iter().map(|own| (own.name, own.levels, own.entries.start, own.entries.end));
            fields.set_item("folded", folded.collect::<Vec<_>>())?;
            $(fields.set_item(stringify!($value), $value)?;)*
            $(fields.set_item(stringify!($array), $array.into_pyarray(py))?;)*
        };
    }
    copy!(
        target, method, names, baselines, sigma, n_samples, n_dropped, n_nonzero, df_model, df_resid,
        df_inference, r2, r2_adj, r2_within, f, f_p, log_likelihood, aic, bic, convention, kind, n_clusters, notes, is_brief, is_weighted;
        coef, std_err, t, p, vif
    );
    Ok(fields)
}

#[pyfunction]
pub fn summary<'py>(
    model: &Regressor,
    target: &Bound<'py, PyAny>,
    with_levels: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let py = target.py();
    let target = settings::target(target);
    let summary = detached(py, None, |watcher| model.0.summary(&target, with_levels, watcher))?;
    summary_fields(py, summary)
}

#[pyfunction]
pub fn coef_covariance<'py>(
    model: &Regressor,
    target: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let py = target.py();
    let target = settings::target(target);
    Ok(detached(py, None, |watcher| model.0.coef_covariance(&target, watcher))?.into_pyarray(py))
}

#[derive(FromPyObject)]
pub enum Given {
    Name(String),
    Weights(Weights),
}

type Test = (f64, (usize, u64), f64);

/// Each hypothesis is a name or some weights, with its value.
#[pyfunction]
pub fn test(
    model: &Regressor,
    hypotheses: Vec<(Given, f64)>,
    target: &Bound<PyAny>,
) -> PyResult<Test> {
    let py = target.py();
    let target = settings::target(target);
    let of_pair = |(given, value)| match given {
        Given::Name(name) => Hypothesis { subject: Subject::Name(name), value },
        Given::Weights(weights) => Hypothesis { subject: Subject::Combination(weights), value },
    };
    let hypotheses: Vec<_> = hypotheses.into_iter().map(of_pair).collect();
    let Wald { f, df, p } =
        detached(py, None, |watcher| model.0.test(&hypotheses, &target, watcher))?;
    Ok((f, df, p))
}

/// The estimate, its error, t and p.
#[pyfunction]
pub fn estimate(model: &Regressor, weights: Weights, target: &Bound<PyAny>) -> PyResult<[f64; 4]> {
    let py = target.py();
    let target = settings::target(target);
    let Estimate { coef, std_err, t, p } =
        detached(py, None, |watcher| model.0.estimate(&weights, &target, watcher))?;
    Ok([coef, std_err, t, p])
}

/// Each term's name, F, the numerator's degrees of freedom, and p.
#[pyfunction]
pub fn anova(model: &Regressor, target: &Bound<PyAny>) -> PyResult<Vec<(String, f64, usize, f64)>> {
    let py = target.py();
    let target = settings::target(target);
    let tests = detached(py, None, |watcher| model.0.anova(&target, watcher))?;
    Ok(tests.into_iter().map(|(name, Wald { f, df, p })| (name, f, df.0, p)).collect())
}

type OutlineFields = (String, bool, Vec<usize>, Vec<(String, Option<usize>)>);

/// For each term, the fields of Python's `Term`.
#[pyfunction]
pub fn outline(model: &Regressor, target: &Bound<PyAny>) -> PyResult<Vec<OutlineFields>> {
    let py = target.py();
    let target = settings::target(target);
    let terms = detached(py, None, |watcher| model.0.outline(&target, watcher))?;
    Ok(terms.into_iter().map(|own| (own.name, own.is_effect, own.indexes, own.levels)).collect())
}

/// The t for which P(|T| <= t) is `level`.
#[pyfunction]
pub fn critical_t(level: &Bound<PyAny>, df: f64) -> PyResult<f64> {
    Ok(crate::critical_t(settings::level(level)?, df)?)
}

/// `request` is the kind, the level and the target.
#[pyfunction]
pub fn predict_interval(
    model: &Regressor,
    current: &Bound<PyDict>,
    x: BorrowedTable,
    weights: Option<BorrowedTable>,
    request: [Bound<PyAny>; 3],
    mut out: PyReadwriteArray2<f64>,
) -> PyResult<()> {
    let py = current.py();
    let [kind, level, target] = &request;
    let interval = Interval {
        kind: settings::interval_kind(kind)?,
        coverage: settings::level(level)?,
        target: settings::target(target),
    };
    let weights = weights.as_ref().map(|weights| weights.view(py)).transpose()?;
    let rows = NewRows {
        x: &x.view(py)?,
        weights: weights.as_ref(),
        reading: settings::reading(current)?,
    };
    let out = out.as_array_mut();
    detached(py, None, |watcher| model.0.predict_interval(rows, interval, out, watcher))
}

/// The residuals, leverages, studentized residuals and Cook's distances.
#[pyfunction]
pub fn influence<'py>(
    model: &Regressor,
    current: &Bound<'py, PyDict>,
    batch: BorrowedBatch,
) -> PyResult<[Bound<'py, PyAny>; 4]> {
    let py = current.py();
    let reading = settings::reading(current)?;
    let found = batch.run(py, None, |batch, watcher| model.0.influence(batch, reading, watcher))?;
    Ok([
        found.residual.into_pyarray(py).into_any(),
        found.leverage.into_pyarray(py).into_any(),
        found.studentized.into_pyarray(py).into_any(),
        found.cooks_distance.into_pyarray(py).into_any(),
    ])
}
