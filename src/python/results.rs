//! Results in the shapes that Python's users see.

use ndarray::{ArrayView, Axis, RemoveAxis};
use numpy::{IntoPyArray, ToPyArray};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::Summary;

/// An array whose first axis is the targets. After a 1-D y it loses that axis, and may be a float.
pub fn by_target<'py, D: RemoveAxis>(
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

pub fn summary_fields(py: Python<'_>, summary: Summary) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    macro_rules! copy {
        ($($value:ident),*; $($array:ident),*) => {
            let Summary { $($value,)* $($array,)* folded } = summary;
            let folded = folded.into_iter().map(|own| (own.name, own.levels, own.entries.start, own.entries.end));
            fields.set_item("folded", folded.collect::<Vec<_>>())?;
            $(fields.set_item(stringify!($value), $value)?;)*
            $(fields.set_item(stringify!($array), $array.into_pyarray(py))?;)*
        };
    }
    copy!(
        target, names, baselines, sigma, n_samples, n_dropped, n_nonzero, df_model, df_resid,
        df_inference, r2, r2_adj, f, f_p, log_likelihood, aic, bic, convention, n_clusters, notes, is_brief, is_weighted;
        coef, std_err, t, p, vif
    );
    Ok(fields)
}
