//! A fit for each group or window, as Python's `Fits` takes it.

use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray3, PyReadwriteArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{BorrowedBatch, BorrowedTable, views};
use super::regressor::Regressor;
use super::settings;
use super::watcher::{Reporter, detached};
use crate::many::{self, Fits, GroupLines, Rolling};

fn fields<'py>(py: Python<'py>, model: &Regressor, fits: Fits) -> PyResult<Bound<'py, PyDict>> {
    let fields = PyDict::new(py);
    macro_rules! copy {
        ($($array:ident),*) => { $(fields.set_item(stringify!($array), fits.$array.into_pyarray(py))?;)* };
    }
    copy!(
        coef,
        intercept,
        std_err,
        r2,
        n_samples,
        anchors,
        ambiguous,
        ambiguities,
        first_rows,
        predicted,
        residual
    );
    fields.set_item("columns", Regressor(model.0.with_columns(fits.schema)?))?;
    Ok(fields)
}

#[pyfunction]
pub fn fit_groups<'py>(
    py: Python<'py>,
    model: &Regressor,
    batch: BorrowedBatch,
    reporter: Reporter,
) -> PyResult<Bound<'py, PyDict>> {
    let fits = batch
        .run(py, reporter, |batch, watcher| many::fit_groups(model.0.settings(), batch, watcher))?;
    fields(py, model, fits)
}

#[pyfunction]
pub fn fit_rolling<'py>(
    model: &Regressor,
    current: &Bound<PyDict>,
    batch: BorrowedBatch,
    window: &Bound<'py, PyAny>,
    min_rows: &Bound<PyAny>,
    reporter: Reporter,
) -> PyResult<Bound<'py, PyDict>> {
    let py = window.py();
    let on = batch.dates.as_ref().map(|dates| dates.view(py)).transpose()?;
    let rolling = Rolling {
        window: settings::window(window)?,
        on: on.as_ref(),
        min_rows: settings::min_rows(min_rows)?,
        unseen: settings::reading(current)?.unseen,
    };
    let fits = batch.run(py, reporter, |batch, watcher| {
        many::fit_rolling(model.0.settings(), batch, &rolling, watcher)
    })?;
    fields(py, model, fits)
}

/// The groups' coefficients and anchors, which of them are ambiguous, and their ambiguities.
type Lines<'py> = (
    PyReadonlyArray3<'py, f64>,
    PyReadonlyArray3<'py, f64>,
    PyReadonlyArray1<'py, usize>,
    PyReadonlyArray1<'py, f64>,
);

#[pyfunction]
pub fn predict_groups(
    columns: &Regressor,
    current: &Bound<PyDict>,
    x: BorrowedTable,
    by: Vec<BorrowedTable>,
    keys: Vec<BorrowedTable>,
    lines: Lines,
    mut out: PyReadwriteArray2<f64>,
) -> PyResult<()> {
    let py = current.py();
    let reading = settings::reading(current)?;
    let x = x.view(py)?;
    let by = views(&by, py)?;
    let keys = views(&keys, py)?;
    let (coef, anchors, ambiguous, ambiguities) = lines;
    let lines = GroupLines {
        schema: columns.schema(),
        settings: columns.0.settings(),
        keys: &keys,
        coef: coef.as_array(),
        anchors: anchors.as_array(),
        ambiguous: ambiguous.as_slice()?,
        ambiguities: ambiguities.as_slice()?,
    };
    let out = out.as_array_mut();
    if !lines.anchors.is_standard_layout() {
        return Err(PyValueError::new_err("expected anchors in C order"));
    }
    detached(py, None, |watcher| lines.predict(&x, &by, reading, out, watcher))
}
