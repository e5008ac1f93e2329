//! The module `gradfit._core`: arrays in, arrays out, and errors as Python's.

mod arrays;
mod error_passes;
mod errors;
mod fields;
mod formula;
mod many;
mod naming;
mod objects;
mod regressor;
mod reports;
mod saving;
mod serving;
mod settings;
mod spans;
mod steps;
mod texts;
mod values;
mod watcher;

use pyo3::prelude::*;

#[pymodule(name = "_core")]
mod core_module {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::error_passes::{ErrorPass, ErrorSums, first_error_pass};
    #[pymodule_export]
    use super::fields::{PyField, integer_codes};
    #[pymodule_export]
    use super::formula::PyFormula;
    #[pymodule_export]
    use super::many::{fit_groups, fit_rolling, predict_groups};
    #[pymodule_export]
    use super::objects::{count_days, object_codes, read_objects};
    #[pymodule_export]
    use super::regressor::Regressor;
    #[pymodule_export]
    use super::reports::{
        anova, coef_covariance, critical_t, estimate, influence, outline, predict_interval,
        summary, test,
    };
    #[pymodule_export]
    use super::saving::{check_prefix, from_bytes, to_bytes};
    #[pymodule_export]
    use super::serving::{calibrate, contributions, without_state};
    #[pymodule_export]
    use super::steps::{Steps, feature_values, limits, losses, optimum, target_values};
    #[pymodule_export]
    use super::texts::text_codes;
    #[pymodule_export]
    use super::watcher::end_callbacks;
    use crate::{Label, SimdPath};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    const MOST_FEATURES: usize = crate::plan::MOST_COLUMNS;

    /// The vector instructions in use.
    #[pyfunction]
    fn simd_path() -> &'static str {
        SimdPath::active().name
    }

    /// The vector instructions that this machine can run, widest first.
    #[pyfunction]
    fn simd_paths() -> Vec<&'static str> {
        SimdPath::available().iter().map(|path| path.name).collect()
    }

    /// Where the columns that `argument` names stand among X's.
    #[pyfunction]
    fn positions_of(wanted: Vec<Label>, given: Vec<Label>, argument: &str) -> PyResult<Vec<usize>> {
        Ok(crate::positions_of(&wanted, &given, argument)?)
    }

    /// Refuses a setting whose labels are not `own`, in order.
    #[pyfunction]
    fn check_order(given: Vec<Label>, own: Vec<Label>, setting: &str) -> PyResult<()> {
        Ok(crate::check_order(&given, &own, setting)?)
    }
}
