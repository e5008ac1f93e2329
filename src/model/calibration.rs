//! Calibrates a model on held-out rows, and gives its intervals from then on.

use std::sync::Arc;

use ndarray::ArrayViewMut2;

use super::conformal::Calibration;
use super::immutable::Model;
use crate::error::{Error, Result, reserve, zero_array};
use crate::inference::{NewRows, check_coverage};
use crate::kernels::TwoWordVec;
use crate::observer::{Observer, workers};
use crate::settings::{Missing, Reading};
use crate::state::Retained;
use crate::table::{Batch, WeightExtremes};
use crate::warning::Warning;

/// What it costs to sort one error, as `Workers::opaque` counts.
const SORTING_OPERATIONS: usize = 100;

/// The same fit, whose prediction intervals come from its errors on this batch.
pub fn calibrate(
    model: &Model,
    batch: &Batch,
    reading: Reading,
    observer: &dyn Observer,
) -> Result<Model> {
    let sizes = |y: &[f64], predicted: &[f64], weights: &[f64]| -> Vec<_> {
        // A row that has no prediction gets no interval either.
        let live = (0..y.len()).filter(|&i| weights[i] > 0.0 && !predicted[i].is_nan());
        live.map(|i| (y[i] - predicted[i]).abs() * weights[i].sqrt()).collect()
    };
    let mut all = vec![Vec::new(); model.learned()?.schema.targets.count];
    all.iter_mut().try_for_each(|own| reserve(own, batch.x.rows()))?;
    let keep = |target: usize, sizes: Vec<f64>| all[target].extend(sizes);
    let unit = model.tally_errors(batch, reading, observer, sizes, keep)?.sqrt();

    let rows = all[0].len();
    if rows == 0 {
        let reason = "none of these rows has a prediction, since each has a level that is unseen \
                      or not linked; pass other rows, or set unseen=\"mean\"";
        return Err(Error::unavailable("calibrate", reason));
    }
    if batch.weights.is_none() && has_training_errors(model, &all[0]) {
        observer.warn(Warning::CalibratedOnTraining);
    }
    let workers = workers(reading, observer)?;
    let mut errors = zero_array((all.len(), Calibration::kept(rows)))?;
    for (mut sizes, mut kept) in all.into_iter().zip(errors.rows_mut()) {
        let first = rows - kept.len();
        let sort = move || {
            sizes.select_nth_unstable_by(first, f64::total_cmp);
            sizes[first..].sort_unstable_by(f64::total_cmp);
            sizes
        };
        let sizes = workers.opaque(SORTING_OPERATIONS * rows, sort)?;
        kept.iter_mut().zip(&sizes[first..]).for_each(|(kept, size)| *kept = size * unit);
    }
    if let Some(((target, _), _)) = errors.indexed_iter().find(|(_, size)| !size.is_finite()) {
        return Err(model.too_large(target));
    }
    let calibration = Calibration { rows, is_weighted: batch.weights.is_some(), errors };
    Ok(Model {
        settings: model.settings.clone(),
        learned: model.learned.clone(),
        census: model.census.clone(),
        calibration: Some(Arc::new(calibration)),
    })
}

/// Whether the first target's errors have the count and the squares of the fit's own.
fn has_training_errors(model: &Model, sizes: &[f64]) -> bool {
    /// Far more than the rounding of either sum, and far less than two samples differ by.
    const SAME: f64 = 1e-10;

    let state =
        model.learned.as_ref().and_then(|own| own.retained.as_ref()).and_then(Retained::ready);
    let state = state.filter(|own| own.numbers.rows == sizes.len() as u64);
    let (Some(state), Some(fit), Ok(coding)) = (state, model.ready_answer(), model.coding()) else {
        return false;
    };
    let coef: TwoWordVec = fit.coef.row(0).iter().copied().collect();
    let own = state.mean_squared_error(&coding.layout(), &coef, fit.intercept[0].into(), 0);
    let given = sizes.iter().map(|size| size * size).sum::<f64>() / sizes.len() as f64;
    (own - given).abs() < SAME * own
}

/// Writes a lower and an upper bound for each row.
pub(super) fn calibrated_intervals(
    model: &Model,
    calibration: &Calibration,
    NewRows { x, weights, reading }: NewRows,
    coverage: f64,
    target: usize,
    mut out: ArrayViewMut2<f64>,
    observer: &dyn Observer,
) -> Result<()> {
    check_coverage(coverage)?;
    let margin = calibration.margin(coverage, target)?;
    let workers = &workers(reading, observer)?;
    let precisions = match (weights, calibration.is_weighted) {
        (None, false) => Vec::new(),
        (Some(weights), true) => {
            x.check_weights(weights)?;
            WeightExtremes::of(weights, reading.missing != Missing::Raise, workers)?;
            weights.copy_column(0, workers)?
        }
        (None, true) => {
            let expected = "given for the new rows, since calibrate had weights";
            return Err(Error::setting("sample_weight", format_args!("None"), expected));
        }
        (Some(_), false) => {
            let expected = "left out, or given to calibrate too";
            return Err(Error::setting("sample_weight", format_args!("weights"), expected));
        }
    };
    let mut predicted = zero_array((x.rows(), calibration.errors.nrows()))?;
    model.predict(x, reading, predicted.view_mut(), observer)?;
    let pairs = out.rows_mut().into_iter().zip(predicted.column(target));
    for (row, (mut bounds, value)) in pairs.enumerate() {
        let margin = precisions.get(row).map_or(margin, |weight| margin / weight.abs().sqrt());
        bounds[0] = value - margin;
        bounds[1] = value + margin;
    }
    Ok(())
}
