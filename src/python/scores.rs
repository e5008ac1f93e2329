//! The sums behind robust errors, as they pass between batches and between Dask's workers.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyType;

#[pyclass(module = "gradfit._core")]
pub struct ScoreSums(pub crate::ScoreSums);

fn unreadable(error: serde_json::Error) -> PyErr {
    PyValueError::new_err(error.to_string())
}

#[pymethods]
impl ScoreSums {
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        serde_json::from_slice(data).map(Self).map_err(unreadable)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Vec<u8>,))> {
        Ok((py.get_type::<Self>(), (serde_json::to_vec(&self.0).map_err(unreadable)?,)))
    }

    fn __copy__(&self) -> Self {
        Self(self.0.clone())
    }

    /// Adds the rows that come next.
    fn add(&mut self, py: Python, next: &Self) -> PyResult<()> {
        Ok(py.detach(|| self.0.add(&next.0))?)
    }
}
