//! The class `gradfit._core.Regressor`. Like the model inside it, it never changes.

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadwriteArray2, PyReadwriteArrayDyn,
    ToPyArray,
};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arrays::{BorrowedBatch, BorrowedTable, by_target};
use super::settings;
use super::steps::Steps;
use super::watcher::detached;
use crate::{Fit, Interval, Model, Schema, StopReason, Summary, Unobserved};

#[pyclass(frozen, module = "gradfit._core")]
pub struct Regressor(Model);

impl Regressor {
    fn answer(&self) -> PyResult<&Fit> {
        Ok(self.0.answer(&Unobserved)?)
    }

    fn of_schema<T: Default>(&self, get: impl FnOnce(&Schema) -> T) -> T {
        self.0.schema().map(get).unwrap_or_default()
    }
}

#[pymethods]
impl Regressor {
    #[new]
    fn new(settings: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self(Model::new(settings::parse(settings)?)?))
    }

    fn fit(
        &self,
        py: Python,
        batch: BorrowedBatch,
        reporter: Option<Bound<PyAny>>,
    ) -> PyResult<Self> {
        let batch = batch.view(py)?;
        detached(py, reporter, |watcher| self.0.fit(&batch, watcher)).map(Self)
    }

    fn partial_fit(
        &self,
        py: Python,
        earlier: Option<&Self>,
        batch: BorrowedBatch,
        reporter: Option<Bound<PyAny>>,
    ) -> PyResult<Option<Self>> {
        let (batch, earlier) = (batch.view(py)?, earlier.map(|earlier| &earlier.0));
        Ok(detached(py, reporter, |watcher| self.0.partial_fit(earlier, &batch, watcher))?
            .map(Self))
    }

    fn merge(&self, py: Python, other: &Self) -> PyResult<Self> {
        detached(py, None, |_| self.0.merge(&other.0)).map(Self)
    }

    fn with_rows_of(&self, other: Option<&Self>) -> PyResult<Self> {
        Ok(Self(self.0.with_rows_of(&other.unwrap_or(self).0)?))
    }

    fn reordered(&self, features: Vec<usize>, targets: Vec<usize>) -> PyResult<Self> {
        Ok(Self(self.0.reordered(&features, &targets)?))
    }

    /// Works out the answer that `partial_fit` and `merge` put off.
    fn solve(&self, py: Python, reporter: Option<Bound<PyAny>>) -> PyResult<()> {
        detached(py, reporter, |watcher| self.0.answer(watcher).map(drop))
    }

    fn steps(&self, py: Python, batch: Bound<PyAny>) -> PyResult<Steps> {
        let borrowed: BorrowedBatch = batch.extract()?;
        let view = borrowed.view(py)?;
        let descent = detached(py, None, |watcher| self.0.steps(&view, watcher))?;
        Ok(Steps { descent, shapes: view.shapes(), batch: batch.unbind() })
    }

    fn losses<'py>(
        &self,
        py: Python<'py>,
        batch: BorrowedBatch,
        points: PyReadonlyArray2<f64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (batch, points): (_, Vec<_>) =
            (batch.view(py)?, points.as_array().iter().copied().collect());
        Ok(detached(py, None, |watcher| self.0.losses(&batch, &points, watcher))?.into_pyarray(py))
    }

    /// The caller allocates `out`, so that a lack of memory is a `MemoryError`.
    fn predict(
        &self,
        py: Python,
        x: BorrowedTable,
        mut out: PyReadwriteArrayDyn<f64>,
    ) -> PyResult<()> {
        let (x, out) = (x.view(py)?, out.as_slice_mut()?);
        detached(py, None, |watcher| self.0.predict(&x, out, watcher))
    }

    fn predict_interval(
        &self,
        py: Python,
        x: BorrowedTable,
        weights: Option<BorrowedTable>,
        request: (bool, f64, usize),
        mut out: PyReadwriteArray2<f64>,
    ) -> PyResult<()> {
        let (x, out) = (x.view(py)?, out.as_slice_mut()?);
        let weights = weights.as_ref().map(|weights| weights.view(py)).transpose()?;
        let (for_mean, level, target) = request;
        let request =
            (if for_mean { Interval::Confidence } else { Interval::Prediction }, level, target);
        detached(py, None, |watcher| {
            self.0.predict_interval(&x, weights.as_ref(), request, out, watcher)
        })
    }

    /// R² and the mean squared error.
    fn scores(&self, py: Python, batch: BorrowedBatch) -> PyResult<(f64, f64)> {
        let batch = batch.view(py)?;
        detached(py, None, |watcher| self.0.scores(&batch, watcher))
            .map(|scores| (scores.r2, scores.mse))
    }

    fn summary(&self, py: Python, target: usize) -> PyResult<Summary> {
        detached(py, None, |watcher| self.0.summary(target, watcher))
    }

    fn to_bytes<'py>(&self, py: Python<'py>, attachment: &str) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.0.to_bytes(attachment))
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<(Self, String)> {
        let (model, attachment) = Model::from_bytes(data)?;
        Ok((Self(model), attachment))
    }

    #[staticmethod]
    fn check_prefix(prefix: &[u8], size: u64) -> PyResult<()> {
        Ok(Model::check_prefix(prefix, size)?)
    }

    #[getter]
    fn rows_seen(&self) -> u64 {
        self.0.rows_seen()
    }

    #[getter]
    fn features(&self) -> usize {
        self.of_schema(|schema| schema.features)
    }

    #[getter]
    fn targets(&self) -> usize {
        self.of_schema(|schema| schema.targets)
    }

    #[getter]
    fn flat_target(&self) -> bool {
        self.of_schema(|schema| schema.flat_target)
    }

    #[getter]
    fn feature_names(&self) -> Option<&[String]> {
        self.0.schema()?.feature_names.as_deref()
    }

    #[getter]
    fn target_names(&self) -> Option<&[String]> {
        self.0.schema()?.target_names.as_deref()
    }

    #[getter]
    fn coef<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<f64>>> {
        by_target(py, &self.answer()?.coef, self.targets())
    }

    #[getter]
    fn intercept<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.answer()?.intercept.to_pyarray(py))
    }

    #[getter]
    fn scales<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.answer()?.scales.to_pyarray(py))
    }

    #[getter]
    fn loss_history<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<f64>>> {
        Ok(self.answer()?.losses.to_pyarray(py))
    }

    #[getter]
    fn n_iter(&self) -> PyResult<usize> {
        Ok(self.answer()?.losses.len() - 1)
    }

    #[getter]
    fn converged(&self) -> PyResult<bool> {
        Ok(self.answer()?.converged)
    }

    #[getter]
    fn stop_reason(&self) -> PyResult<&'static str> {
        Ok(match self.answer()?.stop_reason {
            StopReason::Converged => "converged",
            StopReason::MaxIter => "max_iter",
            StopReason::Patience => "patience",
        })
    }

    /// The distance reached and the one asked for, if the descent fell short of it.
    #[getter]
    fn shortfall(&self) -> PyResult<Option<(f64, f64)>> {
        let fit = self.answer()?;
        Ok(fit.fell_short.then_some((fit.distance, fit.tol)))
    }

    #[getter]
    fn rank(&self) -> PyResult<Option<usize>> {
        Ok(self.answer()?.rank)
    }

    #[getter]
    fn unidentified(&self) -> PyResult<&[usize]> {
        Ok(&self.answer()?.unidentified)
    }
}
