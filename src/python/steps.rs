//! The iterator behind `iter_steps`.

use numpy::{IntoPyArray, PyArray2, PyArray3};
use pyo3::prelude::*;

use super::arrays::BorrowedBatch;
use super::watcher::detached;
use crate::{Batch, Observer, Result, Step};

/// The iteration, coefficients, intercepts, loss and gradient.
type StepTuple<'py> = (
    usize,
    Bound<'py, PyArray2<f64>>,
    Bound<'py, numpy::PyArray1<f64>>,
    f64,
    Bound<'py, PyArray2<f64>>,
);

#[pyclass(module = "gradfit._core")]
pub struct Steps {
    pub descent: crate::Steps,
    /// Keeps the arrays alive. They are borrowed anew for each step that reads them.
    pub batch: Py<PyAny>,
    pub shapes: [(usize, usize); 2],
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

    /// Every remaining step's coefficients and intercept, by step and by target.
    fn path<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyArray3<f64>>> {
        Ok(self.run(py, crate::Steps::path)?.into_pyarray(py))
    }
}
