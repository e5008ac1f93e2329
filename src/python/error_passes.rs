//! The passes for robust errors, and their sums, as they go between batches and Dask's workers.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::arrays::BorrowedBatch;
use super::regressor::Regressor;
use super::watcher::detached;
use crate::Observer;
use crate::kernels::Workers;

#[pyclass(module = "gradfit._core")]
pub struct ErrorPass(pub crate::ErrorPass);

#[pyclass(module = "gradfit._core")]
pub struct ErrorSums(pub crate::ErrorSums);

type Pickled<'py> = (Bound<'py, PyType>, (Vec<u8>,));

fn unreadable(error: serde_json::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pyfunction]
pub fn first_error_pass(model: &Regressor) -> Option<ErrorPass> {
    model.0.first_error_pass().map(ErrorPass)
}

#[pymethods]
impl ErrorPass {
    fn sums(&self, py: Python, model: &Regressor, batch: BorrowedBatch) -> PyResult<ErrorSums> {
        batch
            .run(py, None, |batch, watcher| model.0.error_sums(&self.0, batch, watcher))
            .map(ErrorSums)
    }

    /// Returns the next pass, unless the errors are complete.
    fn finish(&mut self, py: Python, model: &Regressor, all: &ErrorSums) -> PyResult<Option<Self>> {
        let finished = std::mem::take(&mut self.0);
        let next = detached(py, None, |watcher| {
            model.0.finish_error_pass(finished, all.0.clone(), watcher)
        })?;
        Ok(next.map(Self))
    }

    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        serde_json::from_slice(data).map(Self).map_err(unreadable)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Pickled<'py>> {
        Ok((py.get_type::<Self>(), (serde_json::to_vec(&self.0).map_err(unreadable)?,)))
    }
}

#[pymethods]
impl ErrorSums {
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        serde_json::from_slice(data).map(Self).map_err(unreadable)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Pickled<'py>> {
        Ok((py.get_type::<Self>(), (serde_json::to_vec(&self.0).map_err(unreadable)?,)))
    }

    fn __copy__(&self) -> Self {
        Self(self.0.clone())
    }

    /// Adds the rows that come next.
    fn add(&mut self, py: Python, next: &Self) -> PyResult<()> {
        detached(py, None, |watcher| {
            self.0.add(&next.0, &Workers::new(Some(1), |own| watcher.poll(own)))
        })
    }
}
