//! The class `gradfit._core.Regressor`. Like the model inside it, it never changes.

use ndarray::ArrayViewMut2;
use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadwriteArray2, PyReadwriteArrayDyn,
    ToPyArray,
};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arrays::{BorrowedBatch, BorrowedTable, dialect};
use super::fields::PyField;
use super::results::{by_target, summary_fields};
use super::scores::{ErrorPass, ErrorSums};
use super::settings;
use super::steps::Steps;
use super::watcher::{Reporter, detached};
use crate::{
    Columns, Dialect, Extras, Field, Fit, Interval, Label, Model, NewRows, Schema, Stage,
    Unobserved, Wald, saved,
};

#[pyclass(frozen, module = "gradfit._core")]
pub struct Regressor(pub Model);

impl Regressor {
    fn answer(&self) -> PyResult<&Fit> {
        Ok(self.0.answer(&Unobserved)?)
    }

    pub(super) fn schema(&self) -> &Schema {
        static EMPTY: std::sync::LazyLock<Schema> = std::sync::LazyLock::new(Schema::default);
        self.0.schema().unwrap_or(&EMPTY)
    }
}

fn extras(exact: bool) -> Extras {
    if exact { Extras::Refuse } else { Extras::Ignore }
}

#[pymethods]
impl Regressor {
    #[new]
    fn new(settings: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self(Model::new(settings::parse(settings)?)?))
    }

    fn fit(&self, py: Python, batch: BorrowedBatch, reporter: Reporter) -> PyResult<Self> {
        let batch = batch.view(py)?;
        detached(py, reporter, |watcher| self.0.fit(&batch, watcher)).map(Self)
    }

    fn partial_fit(
        &self,
        py: Python,
        earlier: Option<&Self>,
        batch: BorrowedBatch,
        reporter: Reporter,
    ) -> PyResult<Option<Self>> {
        let (batch, earlier) = (batch.view(py)?, earlier.map(|earlier| &earlier.0));
        Ok(detached(py, reporter, |watcher| self.0.partial_fit(earlier, &batch, watcher))?
            .map(Self))
    }

    fn merge(&self, py: Python, other: &Self) -> PyResult<Self> {
        detached(py, None, |watcher| self.0.merge(&other.0, watcher)).map(Self)
    }

    fn plus(&self, py: Python, other: &Self) -> PyResult<Self> {
        detached(py, None, |watcher| self.0.plus(&other.0, watcher)).map(Self)
    }

    fn with_rows_of(&self, other: Option<&Self>) -> PyResult<Self> {
        Ok(Self(self.0.with_rows_of(&other.unwrap_or(self).0)?))
    }

    /// Works out the answer that `partial_fit` and `merge` put off. Should its rate diverge, it
    /// descends as `current` says.
    fn solve(&self, current: &Bound<PyDict>, reporter: Reporter) -> PyResult<()> {
        // Settings that are not valid yet are for the next fit to refuse.
        let settings = settings::parse(current).unwrap_or_else(|_| self.0.settings().clone());
        detached(current.py(), reporter, |watcher| {
            if self.0.ready_answer().is_none() {
                self.0.vet(&settings, Stage::Read, Dialect::default())?;
            }
            self.0.answer_or_retry(&settings, watcher).map(drop)
        })
    }

    fn require_some_row_kept(&self) -> PyResult<()> {
        Ok(self.0.require_some_row_kept()?)
    }

    /// Of each coefficient's column, unless a file from before version 3 has lost them.
    fn path_spreads<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyArray1<f64>>>> {
        let spreads = self.answer()?.path.as_ref().and_then(|path| path.spreads.as_ref());
        Ok(spreads.map(|spreads| spreads.to_pyarray(py)))
    }

    fn warn_of_shortcomings(&self, py: Python) -> PyResult<()> {
        detached(py, None, |watcher| self.0.warn_of_shortcomings(watcher))
    }

    fn steps(&self, py: Python, batch: Bound<PyAny>) -> PyResult<Steps> {
        let borrowed: BorrowedBatch = batch.extract()?;
        let view = borrowed.view(py)?;
        let descent = detached(py, None, |watcher| self.0.steps(&view, watcher))?;
        Ok(Steps { descent, shapes: view.shapes(), batch: batch.unbind() })
    }

    fn optimum(&self, py: Python, batch: BorrowedBatch) -> PyResult<Self> {
        let batch = batch.view(py)?;
        detached(py, None, |watcher| self.0.optimum(&batch, watcher)).map(Self)
    }

    fn losses<'py>(
        &self,
        py: Python<'py>,
        batch: BorrowedBatch,
        lines: PyReadonlyArray2<f64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (batch, lines) = (batch.view(py)?, lines.as_array());
        Ok(detached(py, None, |watcher| self.0.losses(&batch, lines, watcher))?.into_pyarray(py))
    }

    /// The caller allocates `out`, so that a lack of memory is a `MemoryError`.
    fn predict(
        &self,
        current: &Bound<PyDict>,
        x: BorrowedTable,
        mut out: PyReadwriteArrayDyn<f64>,
    ) -> PyResult<()> {
        let (py, reading) = (current.py(), settings::reading(current)?);
        let x = x.view(py)?;
        let out = ArrayViewMut2::from_shape((x.rows(), self.targets()), out.as_slice_mut()?)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        detached(py, None, |watcher| self.0.predict(&x, reading, out, watcher))
    }

    /// `request` is the kind, the level and the target.
    fn predict_interval(
        &self,
        current: &Bound<PyDict>,
        x: BorrowedTable,
        weights: Option<BorrowedTable>,
        request: [Bound<PyAny>; 3],
        mut out: PyReadwriteArray2<f64>,
    ) -> PyResult<()> {
        let py = current.py();
        let [kind, level, target] = &request;
        let interval = Interval {
            kind: settings::interval_kind(kind)?,
            coverage: settings::level(level)?,
            target: settings::target(target),
        };
        let weights = weights.as_ref().map(|weights| weights.view(py)).transpose()?;
        let rows = NewRows {
            x: &x.view(py)?,
            weights: weights.as_ref(),
            reading: settings::reading(current)?,
        };
        let out = out.as_array_mut();
        detached(py, None, |watcher| self.0.predict_interval(rows, interval, out, watcher))
    }

    fn score(&self, current: &Bound<PyDict>, batch: BorrowedBatch) -> PyResult<f64> {
        let (batch, reading) = (batch.view(current.py())?, settings::reading(current)?);
        detached(current.py(), None, |watcher| self.0.score(&batch, reading, watcher))
    }

    fn mse(&self, current: &Bound<PyDict>, batch: BorrowedBatch) -> PyResult<f64> {
        let (batch, reading) = (batch.view(current.py())?, settings::reading(current)?);
        detached(current.py(), None, |watcher| Ok(self.0.scores(&batch, reading, watcher)?.mse))
    }

    fn summary<'py>(
        &self,
        target: &Bound<'py, PyAny>,
        with_levels: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let (py, target) = (target.py(), settings::target(target));
        summary_fields(
            py,
            detached(py, None, |watcher| self.0.summary(&target, with_levels, watcher))?,
        )
    }

    fn coef_covariance<'py>(
        &self,
        target: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (py, target) = (target.py(), settings::target(target));
        Ok(detached(py, None, |watcher| self.0.coef_covariance(&target, watcher))?.into_pyarray(py))
    }

    fn test(
        &self,
        names: Vec<String>,
        target: &Bound<PyAny>,
    ) -> PyResult<(f64, (usize, u64), f64)> {
        let (py, target) = (target.py(), settings::target(target));
        let Wald { f, df, p } =
            detached(py, None, |watcher| self.0.test(&names, &target, watcher))?;
        Ok((f, df, p))
    }

    /// The residuals, leverages, studentized residuals and Cook's distances.
    fn influence<'py>(
        &self,
        current: &Bound<'py, PyDict>,
        batch: BorrowedBatch,
    ) -> PyResult<[Bound<'py, PyAny>; 4]> {
        let py = current.py();
        let (batch, reading) = (batch.view(py)?, settings::reading(current)?);
        let found = detached(py, None, |watcher| self.0.influence(&batch, reading, watcher))?;
        let [residual, studentized, cooks] =
            [found.residual, found.studentized, found.cooks_distance]
                .map(|own| own.into_pyarray(py).into_any());
        Ok([residual, found.leverage.into_pyarray(py).into_any(), studentized, cooks])
    }

    fn check_many(&self, method: &str) -> PyResult<()> {
        Ok(crate::many::check_settings(
            self.0.settings(),
            if method == "fit_rolling" { "fit_rolling" } else { "fit_groups" },
        )?)
    }

    fn check_groups(&self, ways: usize) -> PyResult<()> {
        Ok(self.0.settings().check_groups(ways)?)
    }

    fn first_error_pass(&self) -> Option<ErrorPass> {
        self.0.first_error_pass().map(ErrorPass)
    }

    fn error_sums(
        &self,
        py: Python,
        error_pass: &ErrorPass,
        batch: BorrowedBatch,
    ) -> PyResult<ErrorSums> {
        let batch = batch.view(py)?;
        detached(py, None, |watcher| self.0.error_sums(&error_pass.0, &batch, false, watcher))
            .map(ErrorSums)
    }

    /// Returns the next pass, unless the errors are complete.
    fn finish_error_pass(
        &self,
        py: Python,
        error_pass: &mut ErrorPass,
        all: &ErrorSums,
    ) -> PyResult<Option<ErrorPass>> {
        let finished = std::mem::take(&mut error_pass.0);
        let next = detached(py, None, |watcher| {
            self.0.finish_error_pass(finished, all.0.clone(), watcher)
        })?;
        Ok(next.map(ErrorPass))
    }

    #[getter]
    fn rows_dropped(&self) -> Option<u64> {
        self.0.rows_dropped()
    }

    /// Which of a frame's columns to read as X, in order. With `exact`, it may have no others.
    fn select_features(&self, labels: Vec<Label>, exact: bool) -> PyResult<Vec<usize>> {
        Ok(self.schema().select_features(&labels, extras(exact))?)
    }

    fn select_targets(&self, labels: Vec<Label>, exact: bool) -> PyResult<Vec<usize>> {
        Ok(self.schema().select_targets(&labels, extras(exact))?)
    }

    /// Which of X's features must be read as categories, whatever they hold.
    fn categories_among(&self, count: usize, labels: Option<Vec<Label>>) -> PyResult<Vec<usize>> {
        Ok(self.0.categories_among(&Columns { count, labels })?)
    }

    fn vet(&self, is_whole: bool, library: &str) -> PyResult<()> {
        let stage = if is_whole { Stage::Whole } else { Stage::Growing };
        Ok(self.0.vet(self.0.settings(), stage, dialect(library))?)
    }

    /// The features' fields, with this model's names for their levels.
    fn renamed(
        &self,
        py: Python,
        mut fields: Vec<Option<Py<PyField>>>,
    ) -> PyResult<Vec<Option<Py<PyField>>>> {
        for (j, field) in fields.iter_mut().enumerate() {
            let Some(field) = field else { continue };
            if let Field::Codes(dictionary) = &field.get().field
                && let Some(renamed) = self.schema().renamed(j, dictionary)
            {
                *field = Py::new(py, field.get().renamed(Some(renamed)))?;
            }
        }
        Ok(fields)
    }

    fn pick_target(&self, target: &Bound<PyAny>) -> PyResult<usize> {
        Ok(self.schema().pick(&settings::target(target))?)
    }

    fn to_bytes<'py>(&self, py: Python<'py>, attachment: &str) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(
            py,
            &detached(py, None, |watcher| saved::to_bytes(&self.0, attachment, watcher))?,
        ))
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<(Self, String)> {
        let (model, attachment) = saved::from_bytes(data)?;
        Ok((Self(model), attachment))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((py.import("gradfit._saving")?.getattr("core_from_bytes")?, (self.to_bytes(py, "")?,)))
    }

    #[staticmethod]
    fn check_prefix(prefix: &[u8], size: u64) -> PyResult<()> {
        saved::check_prefix(prefix, size)?;
        Ok(())
    }

    #[getter]
    fn rows_seen(&self) -> u64 {
        self.0.rows_seen()
    }

    #[getter]
    fn features(&self) -> usize {
        self.schema().features.count
    }

    #[getter]
    fn targets(&self) -> usize {
        self.schema().targets.count
    }

    #[getter]
    fn flat_target(&self) -> bool {
        self.schema().flat_target
    }

    /// Whether X's columns had labels other than numbers.
    #[getter]
    fn is_named(&self) -> bool {
        self.schema().features.labels.iter().flatten().any(|label| matches!(label, Label::Name(_)))
    }

    /// Whether it has categories, or is set to.
    #[getter]
    fn expects_categories(&self) -> bool {
        self.schema().has_categories() || !self.0.settings().categorical.is_empty()
    }

    #[getter]
    fn coef_names(&self) -> PyResult<Vec<String>> {
        Ok(self.0.coef_names()?)
    }

    #[getter]
    fn feature_names(&self) -> Vec<String> {
        self.schema().feature_names()
    }

    #[getter]
    fn target_names(&self) -> Vec<String> {
        self.schema().target_names()
    }

    #[getter]
    fn coef<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        by_target(py, self.answer()?.coef.view(), self.flat_target())
    }

    #[getter]
    fn intercept<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        by_target(py, self.answer()?.intercept.view(), self.flat_target())
    }

    #[getter]
    fn scale<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.answer()?
            .scales
            .as_ref()
            .map(|scales| by_target(py, scales.view(), self.flat_target()))
            .transpose()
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
        Ok(self.answer()?.stop_reason.name())
    }

    #[getter]
    fn categorical<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let value = |label: &Label| match label {
            Label::Name(name) => name.into_bound_py_any(py),
            Label::Number(position) => position.into_bound_py_any(py),
        };
        self.0.settings().categorical.iter().map(value).collect()
    }

    #[getter]
    fn needs_splits(&self) -> bool {
        self.0.settings().choice.is_some() && self.0.settings().cv.is_none()
    }

    /// The chosen alpha, whether it is for standardised columns, and the fields of `Path`.
    #[getter]
    fn path<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, pyo3::types::PyTuple>>> {
        let Some(path) = &self.answer()?.path else { return Ok(None) };
        let arrays = (
            path.alphas.to_pyarray(py),
            path.coef.to_pyarray(py),
            path.intercept.to_pyarray(py),
            path.mse.to_pyarray(py),
        );
        (path.alpha(), self.0.settings().standardizes(), arrays).into_pyobject(py).map(Some)
    }

    #[getter]
    fn rank(&self, py: Python) -> PyResult<Option<usize>> {
        detached(py, None, |watcher| self.0.rank(watcher))
    }
}
