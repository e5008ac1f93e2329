//! A parsed formula, as Python holds it.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::formula::{Formula, Side};

#[pyclass(frozen, module = "gradfit._core", name = "Formula")]
pub struct PyFormula(pub Arc<Formula>);

fn names(side: &Side) -> Vec<&str> {
    side.inputs.iter().map(|input| input.name.as_str()).collect()
}

#[pymethods]
impl PyFormula {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        let formula = serde_json::from_str(json).ok().filter(Formula::is_well_formed);
        let formula = formula
            .ok_or_else(|| PyValueError::new_err("it holds text or a number that can't be read"))?;
        Ok(Self(formula.into()))
    }

    /// The columns to read for the left side, and the count of its targets.
    #[getter]
    fn left(&self) -> (Vec<&str>, usize) {
        (names(&self.0.left), self.0.left.variables.len())
    }

    /// A prediction reads so many of the columns of the right side.
    #[getter]
    fn predictors(&self) -> usize {
        self.0.predictors()
    }

    /// The columns of the right side, and which of those are categories whatever they hold.
    #[getter]
    fn right(&self) -> (Vec<&str>, Vec<usize>) {
        let inputs = &self.0.right.inputs;
        (names(&self.0.right), (0..inputs.len()).filter(|&j| inputs[j].is_category).collect())
    }
}
