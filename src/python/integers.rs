//! Codes for a column of integers that is a category, such as ids.

use compact_str::ToCompactString;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::objects::PyField;
use crate::data::{Name, factorise};
use crate::error::require_memory;
use crate::{Dictionary, Field, Source};

#[pyfunction]
pub fn integer_codes(
    values: PyReadonlyArray1<'_, i64>,
) -> PyResult<(Bound<'_, PyArray1<u32>>, PyField)> {
    let (py, values) = (values.py(), values.as_slice()?);
    let (codes, levels) = py.detach(|| factorise(values))?;
    require_memory(size_of::<Name>() * levels.len())?;
    let entries = levels.iter().map(|level| Some(level.to_compact_string())).collect();
    let dictionary = Dictionary {
        entries,
        has_numbers: true,
        is_tidy: true,
        ..Dictionary::new(Source::Unordered)
    };
    Ok((codes.into_pyarray(py), Field::Codes(dictionary.into()).into()))
}
