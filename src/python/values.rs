//! What one of Python's own values is: a number, text, a date, a duration or a gap.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use super::errors::InputTypeError;
use crate::days;
use crate::kernels::TwoWord;

pub const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;

#[derive(Clone, Copy)]
pub enum Value {
    Gap,
    Number(TwoWord),
    Flag(bool),
    Text,
    /// With whether it has a time zone.
    Date(TwoWord, bool),
    Duration(TwoWord),
    Other,
}

impl Value {
    pub fn of(value: &Bound<PyAny>) -> PyResult<Self> {
        static DESCRIBED: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

        if let Ok(float) = value.cast::<PyFloat>() {
            return Ok(if float.value().is_nan() {
                Self::Gap
            } else {
                Self::Number(float.value().into())
            });
        }
        if value.is_instance_of::<PyString>() {
            return Ok(Self::Text);
        }
        if let Ok(flag) = value.cast::<PyBool>() {
            return Ok(Self::Flag(flag.is_true()));
        }
        if value.is_instance_of::<PyInt>()
            && let Ok(integer) = value.extract::<i128>()
        {
            #[allow(clippy::cast_possible_truncation)]
            return Ok(Self::Number(TwoWord {
                hi: integer as f64,
                lo: (integer - integer as f64 as i128) as f64,
            }));
        }
        if value.is_none() {
            return Ok(Self::Gap);
        }
        // The rarer types are easier told apart in Python.
        let described = DESCRIBED
            .import(value.py(), "gradfit._inputs.scalars", "described")?
            .call1((value,))?;
        let (kind, plain): (String, Bound<PyAny>) = described.extract()?;
        Ok(match kind.as_str() {
            "plain" => Self::of(&plain)?,
            "dates" | "zoned dates" => {
                Self::Date(days(plain.extract()?, NANOSECONDS_PER_DAY), kind != "dates")
            }
            "durations" => Self::Duration(days(plain.extract()?, NANOSECONDS_PER_DAY)),
            _ => Self::Other,
        })
    }
}

pub fn mixed_zones(owner: &str, value: &Bound<PyAny>) -> PyErr {
    InputTypeError::new_err(format!(
        "{owner} holds times with a zone and without, such as {value}; give them all a zone, or none"
    ))
}
