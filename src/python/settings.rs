//! Reads the settings from Python's values. Their ranges are checked by `Settings` itself.

use numpy::{AllowTypeChange, PyArrayLikeDyn};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyString, PyTuple};

use super::InputTypeError;
use crate::{Error, Init, Loss, Missing, Settings, Solver, Tolerance};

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

fn numbers(value: Value) -> Option<Vec<f64>> {
    if value.is_none() || word(value).is_some() {
        return None;
    }
    if value.len().is_err() {
        return number(value).map(|single| vec![single]);
    }
    let array: PyArrayLikeDyn<f64, AllowTypeChange> = value.extract().ok()?;
    Some(array.as_array().iter().copied().collect())
}

#[allow(clippy::option_option)] // The outer one is for a value that can't be read.
fn none_or<'py, T: FromPyObjectOwned<'py>>(value: Value<'_, 'py>) -> Option<Option<T>> {
    if value.is_none() { Some(None) } else { number(value).map(Some) }
}

fn init(value: Value) -> Option<Init> {
    match word(value) {
        Some("zeros") => Some(Init::Zeros),
        Some("random") => Some(Init::Random),
        Some(_) => None,
        None if value.is_instance_of::<PyTuple>() || value.is_instance_of::<PyList>() => {
            let [coef, intercept]: [Bound<PyAny>; 2] = value.extract().ok()?;
            Some(Init::Given { coef: numbers(&coef)?, intercept: numbers(&intercept)? })
        }
        None => number(value).map(Init::Constant),
    }
}

fn tolerance(value: Value) -> Option<Tolerance> {
    if word(value) == Some("auto") {
        return Some(Tolerance::Auto);
    }
    Some(none_or(value)?.map_or(Tolerance::Off, Tolerance::Given))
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
    let mut settings = Settings::default();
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
            solver: r#""auto", "gd", "momentum" or "sgd""#, |v| choice(v, &SOLVERS);
            learning_rate: r#""auto" or a number above 0"#, |v| match word(v) {
                Some("auto") => Some(None),
                _ => number(v).map(Some),
            };
            max_iter: COUNT, none_or;
            tol: r#""auto", None or a number, 0 or more"#, tolerance;
            patience: COUNT, none_or;
            init: r#""zeros", "random", a number or (coef, intercept)"#, init;
            batch_size: "a whole number, at least 1", number;
            random_state: "None or a whole number from 0 to 2**64 - 1", none_or;
            fit_intercept: FLAG, |v| v.extract().ok();
            alpha: "a number, or a list or array with one per column", numbers;
            l1_ratio: "a number from 0 to 1", number;
            positive: FLAG, |v| v.extract().ok();
            loss: r#""squared" or "huber""#, |v| choice(v, &LOSSES);
            missing: r#""raise" or "drop""#, |v| choice(v, &MISSING);
            n_jobs: "None or a whole number other than 0", none_or;
        }
    }
    Ok(settings)
}

const SOLVERS: [(&str, Solver); 4] = [
    ("auto", Solver::Auto),
    ("gd", Solver::Gd),
    ("momentum", Solver::Momentum),
    ("sgd", Solver::Sgd),
];
const LOSSES: [(&str, Loss); 2] = [("squared", Loss::Squared), ("huber", Loss::Huber)];
const MISSING: [(&str, Missing); 2] = [("raise", Missing::Raise), ("drop", Missing::Drop)];
