//! Reads the settings from Python's values. Their ranges are checked by `Settings` itself.

use ndarray::{Array1, ArrayD};
use numpy::{AllowTypeChange, PyArrayLikeDyn};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::errors::InputTypeError;
use super::spans::{SPANS, span_in_days};
use crate::many::Window;
use crate::settings::Quantiles;
use crate::{
    Bounds, Choice, Cov, Error, Halflife, Init, IntervalKind, Label, Limits, Loss, Missing,
    Reading, Settings, Solver, Target, Tolerance, Unseen,
};

type Value<'a, 'py> = &'a Bound<'py, PyAny>;

fn word<'a>(value: Value<'a, '_>) -> Option<&'a str> {
    value.cast::<PyString>().ok()?.to_str().ok()
}

fn choice<T: Copy>(value: Value, choices: &[(&str, T)]) -> Option<T> {
    let given = word(value)?;
    choices.iter().find(|(name, _)| *name == given).map(|&(_, choice)| choice)
}

/// Python counts `True` as 1, but nobody means it so.
fn number<'py, T: FromPyObjectOwned<'py>>(value: Value<'_, 'py>) -> Option<T> {
    if value.is_instance_of::<PyBool>() { None } else { value.extract().ok() }
}

/// An integer, or a float such as 1e5 that is one.
fn whole<'py, T: FromPyObjectOwned<'py>>(value: Value<'_, 'py>) -> Option<T> {
    number(value).or_else(|| {
        let float: f64 = number(value).filter(|float: &f64| float.fract() == 0.0)?;
        #[allow(clippy::cast_possible_truncation)] // It is whole, and saturates beyond all use.
        (float as i64).into_pyobject(value.py()).ok()?.extract().ok()
    })
}

fn numbers(value: Value) -> Option<ArrayD<f64>> {
    if value.is_none() || word(value).is_some() {
        return None;
    }
    if value.len().is_err() {
        return number(value).map(|single| ndarray::arr0(single).into_dyn());
    }
    let array: PyArrayLikeDyn<f64, AllowTypeChange> = value.extract().ok()?;
    Some(array.as_array().to_owned())
}

fn flat(value: Value) -> Option<Array1<f64>> {
    if let Ok(single) = value.cast::<PyFloat>() {
        return Some(ndarray::array![single.value()]);
    }
    numbers(value).map(|array| array.iter().copied().collect())
}

#[allow(clippy::option_option)] // The outer one is for a value that can't be read.
fn none_or<'py, T>(
    value: Value<'_, 'py>,
    parse: impl FnOnce(Value<'_, 'py>) -> Option<T>,
) -> Option<Option<T>> {
    if value.is_none() { Some(None) } else { parse(value).map(Some) }
}

/// Meta-estimators share their generator, so it is drawn from only if the fit `is_random`.
#[allow(clippy::option_option)]
fn seed(value: Value, is_random: bool) -> Option<Option<u64>> {
    none_or(value, number).or_else(|| {
        let draw = value.getattr("bytes").ok()?;
        if !is_random {
            return Some(None);
        }
        Some(Some(u64::from_le_bytes(draw.call1((8,)).ok()?.extract().ok()?)))
    })
}

fn labels(value: Value) -> Option<Vec<Label>> {
    let label = |item: Value| {
        word(item).map(|name| Label::Name(name.into())).or_else(|| number(item).map(Label::Number))
    };
    if value.is_none() {
        return Some(Vec::new());
    }
    match label(value).filter(|_| word(value).is_some() || value.len().is_err()) {
        Some(single) => Some(vec![single]),
        None => {
            value.len().ok().and(value.try_iter().ok())?.map(|item| label(&item.ok()?)).collect()
        }
    }
}

fn init(value: Value) -> Option<Init> {
    match word(value) {
        Some("zeros") => Some(Init::Zeros),
        Some("random") => Some(Init::Random),
        Some(_) => None,
        None if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyList>() => {
            let [coef, intercept]: [Bound<PyAny>; 2] = value.extract().ok()?;
            let coef = numbers(&coef)?;
            let width = coef.shape().last().copied().unwrap_or(1).max(1);
            let coef = coef.to_shape((coef.len() / width, width)).ok()?.into_owned();
            Some(Init::Given { coef, intercept: flat(&intercept)? })
        }
        None => number(value).map(Init::Constant),
    }
}

fn limits(value: Value) -> Option<Limits> {
    let [low, high]: [Bound<PyAny>; 2] = value.extract().ok()?;
    Some(Limits::of_sides([none_or(&low, number)?, none_or(&high, number)?]))
}

/// A column's number goes by its digits, as in a saved file.
fn bounds(value: Value) -> Option<Bounds> {
    let Ok(by_name) = value.cast::<PyDict>() else { return limits(value).map(Bounds::Shared) };
    let entry = |(key, pair): (Bound<PyAny>, Bound<PyAny>)| {
        let is_name = word(&key).is_some() || key.is_exact_instance_of::<PyInt>();
        is_name.then(|| key.to_string()).zip(limits(&pair))
    };
    by_name
        .items()
        .iter()
        .map(|item| entry(item.extract().ok()?))
        .collect::<Option<_>>()
        .map(Bounds::Named)
}

/// A splitter has no count, since its folds come with the rows.
#[allow(clippy::option_option)]
fn folds(value: Value) -> Option<Option<usize>> {
    let is_splitter = value.is_instance_of::<PyList>()
        || (word(value).is_none()
            && !value.is_instance_of::<PyInt>()
            && !value.is_instance_of::<pyo3::types::PyType>()
            && value.hasattr("split").ok()?);
    if is_splitter { Some(None) } else { whole(value).map(Some) }
}

/// A span of months has no length in days, and would pass for an integer.
fn is_numpy_span(value: Value) -> bool {
    value.get_type().name().is_ok_and(|name| name == "timedelta64")
}

fn halflife(value: Value) -> Option<Halflife> {
    let days = span_in_days(value).map(|days| Halflife::Days(days.hi));
    days.or_else(|| number(value).filter(|_| !is_numpy_span(value)).map(Halflife::Rows))
}

fn quantiles(value: Value) -> Option<Quantiles> {
    if let Ok(single) = value.cast::<PyFloat>() {
        return Some(Quantiles::One(single.value()));
    }
    let all = numbers(value)?;
    match all.ndim() {
        0 => all.first().copied().map(Quantiles::One),
        1 => Some(Quantiles::Listed(all.into_iter().collect())),
        _ => None,
    }
}

fn tolerance(value: Value) -> Option<Tolerance> {
    if word(value) == Some("auto") {
        return Some(Tolerance::Auto);
    }
    Some(none_or(value, number)?.map_or(Tolerance::Off, Tolerance::Given))
}

fn read<'py, T>(
    (name, value): (&'static str, Value<'_, 'py>),
    expected: &str,
    parse: impl FnOnce(Value<'_, 'py>) -> Option<T>,
) -> PyResult<T> {
    parse(value)
        .ok_or_else(|| InputTypeError::new_err(Error::setting(name, value, expected).to_string()))
}

/// Reads the entries of `values` that are settings. Those left out keep their defaults.
pub fn parse(values: &Bound<PyDict>) -> PyResult<Settings> {
    const COUNT: &str = "None or a whole number, at least 1";
    const FLAG: &str = "True or False";
    let Reading { missing, n_jobs, .. } = reading(values)?;
    let mut settings = Settings { missing, n_jobs, ..Settings::default() };
    for (key, value) in values {
        macro_rules! read_fields {
            ($($field:ident: $expected:expr, $parse:expr;)*) => {
                match word(&key) {
                    $(Some(stringify!($field)) => {
                        settings.$field = read((stringify!($field), &value), $expected, $parse)?;
                    })*
                    _ => {}
                }
            };
        }
        read_fields! {
            formula: r#"None or text such as "y ~ x + z""#, |v| none_or(v, |v| word(v).map(Into::into));
            solver: r#""auto", "gd", "momentum" or "sgd""#, |v| choice(v, &SOLVERS);
            learning_rate: r#""auto" or a number above 0"#, |v| match word(v) {
                Some("auto") => Some(None),
                _ => number(v).map(Some),
            };
            max_iter: COUNT, |v| none_or(v, whole);
            tol: r#""auto", None or a number, 0 or more"#, tolerance;
            patience: COUNT, |v| none_or(v, whole);
            init: r#""zeros", "random", a number or (coef, intercept)"#, init;
            batch_size: "a whole number, at least 1", whole;
            fit_intercept: FLAG, |v| v.extract().ok();
            alpha: r#""cv", "cv-1se", a number, or a list or array with one per column"#, |v| {
                settings.choice = choice(v, &CHOICES);
                settings.choice.map_or_else(|| flat(v), |_| Some(Array1::ones(1)))
            };
            cv: "a number of folds, a scikit-learn splitter such as KFold(5), or a list of (train, test) pairs", folds;
            standardize: r#""auto", True or False"#, |v| choice(v, &[("auto", None)]).or_else(|| v.extract().ok().map(Some));
            l1_ratio: "a number from 0 to 1", number;
            categorical: "None, or a list of columns' names or positions", labels;
            cov: r#""classical", "HC1", "HC3", "cluster", "HAC" or "DK""#, |v| choice(v, &COVS);
            lags: "None or a whole number, 0 or more", |v| none_or(v, whole);
            halflife: &format!("None, a number of rows, {SPANS}"), |v| none_or(v, halflife);
            positive: FLAG, |v| v.extract().ok();
            bounds: "None, a pair (low, high) of numbers or None, or a dict of such pairs by name", |v| none_or(v, bounds);
            sum_to: "None or a number", |v| none_or(v, number);
            loss: r#""squared", "huber" or "quantile""#, |v| choice(v, &LOSSES);
        }
    }
    if let Some(value) = values.get_item(intern!(values.py(), "quantile"))? {
        settings.quantiles = read(
            ("quantile", &value),
            "a number above 0 and below 1, or a list of them",
            quantiles,
        )?;
    }
    if let Some(text) = &settings.formula {
        let parser = values.py().import(intern!(values.py(), "gradfit._formula"))?;
        settings.fit_intercept &= parser.call_method1("has_intercept", (text,))?.is_truthy()?;
    }
    if let Some(value) = values.get_item(intern!(values.py(), "random_state"))? {
        let expected = "None, a whole number from 0 to 2**64 - 1, or a NumPy generator";
        settings.random_state = read(("random_state", &value), expected, |v| {
            seed(v, settings.is_random() || settings.choice.is_some())
        })?;
    }
    Ok(settings)
}

/// Like `parse`, for the settings that apply to new rows.
pub fn reading(values: &Bound<PyDict>) -> PyResult<Reading> {
    let py = values.py();
    let mut reading = Reading { missing: Missing::Raise, unseen: Unseen::Raise, n_jobs: None };
    if let Some(value) = values.get_item(intern!(py, "missing"))? {
        reading.missing =
            read(("missing", &value), r#""raise", "drop" or "fill""#, |v| choice(v, &MISSING))?;
    }
    if let Some(value) = values.get_item(intern!(py, "n_jobs"))? {
        reading.n_jobs =
            read(("n_jobs", &value), "None or a whole number other than 0", |v| none_or(v, whole))?;
    }
    if let Some(value) = values.get_item(intern!(py, "unseen"))? {
        let choices = [("raise", Unseen::Raise), ("nan", Unseen::Nan), ("mean", Unseen::Mean)];
        reading.unseen =
            read(("unseen", &value), r#""raise", "nan" or "mean""#, |v| choice(v, &choices))?;
    }
    Ok(reading)
}

pub fn level(value: Value) -> PyResult<f64> {
    read(("level", value), "a number from 0.5 up to 1, such as 0.95", number)
}

pub fn interval_kind(value: Value) -> PyResult<IntervalKind> {
    let kinds =
        [("prediction", IntervalKind::Prediction), ("confidence", IntervalKind::Confidence)];
    read(("kind", value), r#""prediction" or "confidence""#, |v| choice(v, &kinds))
}

pub fn window(value: Value) -> PyResult<Window> {
    let expected = &format!("a number of rows, None for all the rows so far, {SPANS}");
    read(("window", value), expected, |v| {
        let days = span_in_days(v).map(Window::Days);
        days.or_else(|| {
            Some(
                none_or(v, |v| whole(v).filter(|_| !is_numpy_span(v)))?
                    .map_or(Window::Expanding, Window::Rows),
            )
        })
    })
}

pub fn min_rows(value: Value) -> PyResult<Option<usize>> {
    read(("min_rows", value), "None or a whole number, at least 1", |v| none_or(v, whole))
}

pub fn target(value: Value) -> Target {
    let index = none_or(value, number).map(|index| index.map_or(Target::Only, Target::Index));
    index.unwrap_or_else(|| Target::Name(value.to_string()))
}

const SOLVERS: [(&str, Solver); 4] = [
    ("auto", Solver::Auto),
    ("gd", Solver::Gd),
    ("momentum", Solver::Momentum),
    ("sgd", Solver::Sgd),
];
const CHOICES: [(&str, Choice); 2] = [("cv", Choice::Lowest), ("cv-1se", Choice::WithinOneError)];
const COVS: [(&str, Cov); 6] = [
    ("classical", Cov::Classical),
    ("HC1", Cov::Hc1),
    ("HC3", Cov::Hc3),
    ("cluster", Cov::Cluster),
    ("HAC", Cov::Hac),
    ("DK", Cov::Dk),
];
const LOSSES: [(&str, Loss); 3] =
    [("quantile", Loss::Quantile), ("squared", Loss::Squared), ("huber", Loss::Huber)];
const MISSING: [(&str, Missing); 3] =
    [("raise", Missing::Raise), ("drop", Missing::Drop), ("fill", Missing::Fill)];
