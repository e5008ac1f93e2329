//! The class `gradfit._core.Regressor`. Like the model inside it, it never changes.

use ndarray::{ArrayView, ArrayViewMut2, Axis, RemoveAxis};
use numpy::{PyArray1, PyReadwriteArrayDyn, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use super::arrays::{BorrowedBatch, BorrowedTable};
use super::fields::PyField;
use super::formula::PyFormula;
use super::settings;
use super::watcher::{Reporter, detached};
use crate::design::{Expanded, whole_schema};
use crate::fitting::Learned;
use crate::table::{GAP_LEVEL, IndexSet, Levels, Name, Rows};
use crate::{Columns, Extras, Field, Fit, Kind, Label, Model, Schema, Stage, Unobserved, saved};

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

/// An array whose first axis is the targets. After a 1-D y it loses that axis, and may be a float.
fn by_target<'py, D: RemoveAxis>(
    py: Python<'py>,
    values: ArrayView<f64, D>,
    is_flat: bool,
) -> PyResult<Bound<'py, PyAny>> {
    match (is_flat, values.ndim()) {
        (true, 1) => values.first().into_bound_py_any(py),
        (true, _) => Ok(values.index_axis(Axis(0), 0).to_pyarray(py).into_any()),
        (false, _) => Ok(values.to_pyarray(py).into_any()),
    }
}

#[pymethods]
impl Regressor {
    #[new]
    fn new(settings: &Bound<PyDict>) -> PyResult<Self> {
        Ok(Self(Model::new(settings::parse(settings)?)?))
    }

    fn fit(&self, py: Python, batch: BorrowedBatch, reporter: Reporter) -> PyResult<Self> {
        batch.run(py, reporter, |batch, watcher| self.0.fit(batch, watcher)).map(Self)
    }

    fn partial_fit(
        &self,
        py: Python,
        earlier: Option<&Self>,
        batch: BorrowedBatch,
        reporter: Reporter,
    ) -> PyResult<Option<Self>> {
        let earlier = earlier.map(|earlier| &earlier.0);
        let grown = batch
            .run(py, reporter, |batch, watcher| self.0.partial_fit(earlier, batch, watcher))?;
        Ok(grown.map(Self))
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

    /// A model that knows the columns and levels of all these rows, and nothing else.
    fn with_columns_of(&self, py: Python, batch: BorrowedBatch) -> PyResult<Self> {
        let settings = self.0.settings();
        let schema = batch.run(py, None, |batch, watcher| {
            let workers = self.0.workers(watcher)?;
            let batch = &Expanded::whole(settings, batch, &workers)?;
            let rows = Rows::new(batch, settings.missing, &workers)?;
            whole_schema(settings, batch, &rows, &workers)
        })?;
        Ok(Self(self.0.having(Learned::new(&self.0.settings, schema, 0, None, None))))
    }

    /// Works out the answer that `partial_fit` and `merge` put off. Should its rate diverge, it
    /// descends as `current` says.
    fn solve(&self, current: &Bound<PyDict>, reporter: Reporter) -> PyResult<()> {
        // Settings that are not valid yet are for the next fit to refuse.
        let settings = settings::parse(current).unwrap_or_else(|_| self.0.settings().clone());
        detached(current.py(), reporter, |watcher| {
            if self.0.ready_answer().is_none() {
                self.0.vet(&settings, Stage::Read)?;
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

    /// The caller allocates `out`, so that a lack of memory is a `MemoryError`.
    fn predict(
        &self,
        current: &Bound<PyDict>,
        x: BorrowedTable,
        mut out: PyReadwriteArrayDyn<f64>,
    ) -> PyResult<()> {
        let py = current.py();
        let reading = settings::reading(current)?;
        let x = x.view(py)?;
        let out = ArrayViewMut2::from_shape((x.rows(), self.targets()), out.as_slice_mut()?)
            .map_err(|error| PyValueError::new_err(error.to_string()))?;
        detached(py, None, |watcher| self.0.predict(&x, reading, out, watcher))
    }

    fn score(&self, current: &Bound<PyDict>, batch: BorrowedBatch) -> PyResult<f64> {
        let reading = settings::reading(current)?;
        batch.run(current.py(), None, |batch, watcher| self.0.score(batch, reading, watcher))
    }

    fn mse(&self, current: &Bound<PyDict>, batch: BorrowedBatch) -> PyResult<f64> {
        let reading = settings::reading(current)?;
        batch.run(current.py(), None, |batch, watcher| {
            Ok(self.0.scores(batch, reading, watcher)?.mse)
        })
    }

    fn check_for_groups(&self) -> PyResult<()> {
        Ok(self.0.settings().check_for_groups()?)
    }

    fn check_for_windows(&self) -> PyResult<()> {
        Ok(self.0.settings().check_for_windows()?)
    }

    fn cancellation(&self, py: Python) -> PyResult<Vec<f64>> {
        detached(py, None, |watcher| self.0.cancellation(watcher))
    }

    fn check_groups(&self, ways: usize, has_times: bool) -> PyResult<()> {
        Ok(self.0.settings().check_groups(ways, has_times)?)
    }

    #[getter]
    fn rows_dropped(&self) -> Option<u64> {
        self.0.rows_dropped()
    }

    /// Which of a frame's columns to read as X, in order. With `exact`, it may have no others.
    fn select_features(&self, labels: Vec<Label>, exact: bool) -> PyResult<Vec<usize>> {
        Ok(self.schema().inputs().select_features(&labels, extras(exact))?)
    }

    fn select_targets(&self, labels: Vec<Label>, exact: bool) -> PyResult<Vec<usize>> {
        Ok(self.schema().select_targets(&labels, extras(exact))?)
    }

    /// Which of X's features must be read as categories, whatever they hold.
    fn categories_among(&self, count: usize, labels: Option<Vec<Label>>) -> PyResult<Vec<usize>> {
        Ok(self.0.categories_among(&Columns { count, labels })?)
    }

    fn vet(&self, is_whole: bool) -> PyResult<()> {
        let stage = if is_whole { Stage::Whole } else { Stage::Growing };
        Ok(self.0.vet(self.0.settings(), stage)?)
    }

    /// The features' fields, with this model's names for their levels.
    fn renamed(
        &self,
        py: Python,
        mut fields: Vec<Option<Py<PyField>>>,
        learns: bool,
    ) -> PyResult<Vec<Option<Py<PyField>>>> {
        for (j, field) in fields.iter_mut().enumerate() {
            let Some(field) = field else { continue };
            if let Field::Codes(dictionary) = &field.get().field
                && let Some(renamed) = self.schema().renamed(j, dictionary, learns)
            {
                *field = Py::new(py, field.get().renamed(Some(renamed)))?;
            }
        }
        Ok(fields)
    }

    /// The levels of one of X's columns in their order, as far as they are kept. A gap is none.
    fn levels_of(&self, input: usize) -> Vec<&str> {
        let names = self.schema().levels_of_input(input).map_or(&[][..], Levels::names);
        names.iter().map(Name::as_str).filter(|&name| name != GAP_LEVEL).collect()
    }

    fn pick_target(&self, target: &Bound<PyAny>) -> PyResult<usize> {
        Ok(self.schema().pick(&settings::target(target))?)
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let data = detached(py, None, |watcher| saved::to_bytes(&self.0, "", watcher))?;
        let restore = py.import("gradfit._saving")?.getattr("core_from_bytes")?;
        Ok((restore, (PyBytes::new(py, &data),)))
    }

    #[getter]
    fn n_jobs(&self) -> Option<i64> {
        self.0.settings().n_jobs
    }

    #[getter]
    fn rows_seen(&self) -> u64 {
        self.0.rows_seen()
    }

    #[getter]
    fn features(&self) -> usize {
        match self.formula() {
            Some(_) => self.feature_names().len(),
            None => self.schema().inputs().features.count,
        }
    }

    #[getter]
    fn formula_text(&self) -> Option<&str> {
        self.0.settings().formula.as_deref()
    }

    /// That of the rows so far.
    #[getter]
    fn formula(&self) -> Option<PyFormula> {
        self.schema().transform.as_ref()?.formula().cloned().map(PyFormula)
    }

    #[getter]
    fn lists_quantiles(&self) -> bool {
        self.0.settings().quantiles.listed().is_some()
    }

    #[getter]
    fn fills_gaps(&self) -> bool {
        self.0.settings().missing == crate::Missing::Fill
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
        self.schema()
            .inputs()
            .features
            .labels
            .iter()
            .flatten()
            .any(|label| matches!(label, Label::Name(_)))
    }

    /// Whether it has categories, or is set to, or has a formula that may name some.
    #[getter]
    fn expects_categories(&self) -> bool {
        let settings = self.0.settings();
        self.schema().has_categories()
            || !settings.categorical.is_empty()
            || settings.formula.is_some()
    }

    /// The columns that had "dates" or "durations", or dates as their "levels".
    #[getter]
    fn time_columns(&self) -> Vec<(usize, &'static str)> {
        let inputs = self.schema().inputs();
        let describe = |(j, kind): (usize, &Kind)| match kind {
            Kind::Date => Some((j, "dates")),
            Kind::Duration => Some((j, "durations")),
            Kind::Category(_) => inputs.zones.get(j)?.map(|_| (j, "levels")),
            Kind::Number => None,
        };
        inputs.kinds.iter().enumerate().filter_map(describe).collect()
    }

    #[getter]
    fn coef_names(&self) -> PyResult<Vec<String>> {
        Ok(self.0.coef_names()?)
    }

    /// Those of `Expansion::sorted_names`.
    #[getter]
    fn sorted_names(&self) -> Vec<(String, String)> {
        self.schema().expansion().map(crate::terms::Expansion::sorted_names).unwrap_or_default()
    }

    /// For each coefficient, its `Coding::family`.
    #[getter]
    fn families(&self) -> PyResult<Vec<Option<usize>>> {
        let coding = self.0.learned()?.coding();
        Ok((0..coding.width()).map(|place| coding.family(place)).collect())
    }

    #[getter]
    fn feature_names(&self) -> Vec<String> {
        let Some(PyFormula(formula)) = self.formula() else {
            return self.schema().inputs().feature_names();
        };
        let distinct: IndexSet<_> =
            formula.right.inputs.iter().map(|own| own.name.clone()).collect();
        distinct.into_iter().collect()
    }

    #[getter]
    fn term_names(&self) -> Vec<String> {
        self.schema().term_names()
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
