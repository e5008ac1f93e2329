//! The saved format, with Python's attributes as its attachment.

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::regressor::Regressor;
use super::watcher::detached;
use crate::saved;

#[pyfunction]
pub fn to_bytes<'py>(
    py: Python<'py>,
    model: &Regressor,
    attachment: &str,
) -> PyResult<Bound<'py, PyBytes>> {
    let data = detached(py, None, |watcher| saved::to_bytes(&model.0, attachment, watcher))?;
    Ok(PyBytes::new(py, &data))
}

#[pyfunction]
pub fn from_bytes(data: &[u8]) -> PyResult<(Regressor, String)> {
    let (model, attachment) = saved::from_bytes(data)?;
    Ok((Regressor(model), attachment))
}

#[pyfunction]
pub fn check_prefix(prefix: &[u8], size: u64) -> PyResult<()> {
    saved::check_prefix(prefix, size)?;
    Ok(())
}
