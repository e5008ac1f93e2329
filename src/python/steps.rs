//! The descent laid open, for `iter_steps` and the plots.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{BorrowedBatch, BorrowedTable};
use super::regressor::Regressor;
use super::watcher::detached;
use crate::{Batch, Observer, Result, Step};

/// The iteration, coefficients, intercepts, loss and gradient.
type StepTuple<'py> =
    (usize, Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<f64>>, f64, Bound<'py, PyArray2<f64>>);

#[pyclass(module = "gradfit._core")]
pub struct Steps {
    descent: crate::Steps,
    /// Keeps the arrays alive. They are borrowed anew for each step that reads them.
    batch: Py<PyAny>,
    shapes: [(usize, usize); 2],
}

impl Steps {
    fn run<T: Send>(
        &mut self,
        py: Python,
        work: impl FnOnce(&mut crate::Steps, Option<&Batch>, &dyn Observer) -> Result<T> + Send,
    ) -> PyResult<T> {
        let needed = self.descent.needs_rows().then(|| self.batch.bind(py));
        let borrowed: Option<BorrowedBatch> = needed.map(PyAnyMethods::extract).transpose()?;
        let batch = borrowed.as_ref().map(|batch| batch.view(py)).transpose()?;
        if batch.as_ref().is_some_and(|batch| batch.shapes() != self.shapes) {
            return Err(pyo3::exceptions::PyValueError::new_err(
                "X or y changed shape during iter_steps",
            ));
        }
        detached(py, None, |watcher| work(&mut self.descent, batch.as_ref(), watcher))
    }
}

#[pymethods]
impl Steps {
    #[new]
    fn new(py: Python, model: &Regressor, batch: Bound<PyAny>) -> PyResult<Self> {
        let borrowed: BorrowedBatch = batch.extract()?;
        let (descent, shapes) = borrowed.run(py, None, |batch, watcher| {
            Ok((crate::Steps::new(&model.0, batch, watcher)?, batch.shapes()))
        })?;
        Ok(Self { descent, batch: batch.unbind(), shapes })
    }

    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<StepTuple<'py>>> {
        Ok(self.run(py, crate::Steps::next)?.map(
            |Step { iteration, coef, intercept, loss, gradient }| {
                (
                    iteration,
                    coef.into_pyarray(py),
                    intercept.into_pyarray(py),
                    loss,
                    gradient.into_pyarray(py),
                )
            },
        ))
    }

    #[getter]
    fn has_diverged(&self) -> bool {
        self.descent.has_diverged()
    }

    fn trajectory<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        Ok(self.run(py, crate::Steps::trajectory)?.into_pyarray(py))
    }
}

#[pyfunction]
pub fn optimum(py: Python, model: &Regressor, batch: BorrowedBatch) -> PyResult<Regressor> {
    batch.run(py, None, |batch, watcher| crate::optimum(&model.0, batch, watcher)).map(Regressor)
}

#[pyfunction]
pub fn losses<'py>(
    py: Python<'py>,
    model: &Regressor,
    batch: BorrowedBatch,
    lines: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let lines = lines.as_array();
    Ok(batch
        .run(py, None, |batch, watcher| crate::losses(&model.0, batch, lines, watcher))?
        .into_pyarray(py))
}

#[pyfunction]
pub fn target_values<'py>(
    py: Python<'py>,
    model: &Regressor,
    batch: BorrowedBatch,
    target: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let values = batch
        .run(py, None, |batch, watcher| crate::target_values(&model.0, batch, target, watcher))?;
    Ok(values.into_pyarray(py))
}

#[pyfunction]
pub fn feature_values<'py>(
    py: Python<'py>,
    model: &Regressor,
    x: BorrowedTable,
) -> PyResult<Vec<Bound<'py, PyArray1<f64>>>> {
    let x = x.view(py)?;
    let columns = detached(py, None, |watcher| crate::feature_values(&model.0, &x, watcher))?;
    Ok(columns.into_iter().map(|column| column.into_pyarray(py)).collect())
}

/// The least and the most that each feature's coefficient may be.
#[pyfunction]
pub fn limits(model: &Regressor) -> Vec<(f64, f64)> {
    let constraints = model.schema().constraints(model.0.settings());
    constraints.iter().map(|own| (own.limits.low, own.limits.high)).collect()
}
