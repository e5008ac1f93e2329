//! What a served model needs beside `predict`: calibration, contributions and a file without sums.

use numpy::PyReadwriteArray2;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{BorrowedBatch, BorrowedTable};
use super::regressor::Regressor;
use super::settings;
use super::watcher::detached;

#[pyfunction]
pub fn calibrate(
    model: &Regressor,
    current: &Bound<PyDict>,
    batch: BorrowedBatch,
) -> PyResult<Regressor> {
    let reading = settings::reading(current)?;
    batch
        .run(current.py(), None, |batch, watcher| {
            crate::calibrate(&model.0, batch, reading, watcher)
        })
        .map(Regressor)
}

/// Each row of `out` has every target's terms in turn.
#[pyfunction]
pub fn contributions(
    model: &Regressor,
    current: &Bound<PyDict>,
    x: BorrowedTable,
    mut out: PyReadwriteArray2<f64>,
) -> PyResult<()> {
    let py = current.py();
    let reading = settings::reading(current)?;
    let x = x.view(py)?;
    let out = out.as_array_mut();
    detached(py, None, |watcher| crate::contributions(&model.0, &x, reading, out, watcher))
}

#[pyfunction]
pub fn without_state(py: Python, model: &Regressor) -> PyResult<Regressor> {
    detached(py, None, |watcher| model.0.without_state(watcher)).map(Regressor)
}
