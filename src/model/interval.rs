//! Intervals for new rows.

use ndarray::ArrayViewMut2;

use super::predict::check_predictions;
use super::{Model, Observer, Target, workers};
use crate::data::{Table, largest_weight};
use crate::error::{Error, Result};
use crate::settings::{Missing, Reading};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IntervalKind {
    /// For a new observation.
    Prediction,
    /// For the mean.
    Confidence,
}

#[derive(Clone, Debug)]
pub struct Interval {
    pub kind: IntervalKind,
    pub level: f64,
    pub target: Target,
}

/// The t for which P(|T| ≤ t) is `level`.
pub fn critical_t(level: f64, df: f64) -> Result<f64> {
    if level > 0.0 && level < 0.5 {
        let coverage = format!("{:.12}", 1.0 - level);
        let expected = format!(
            "the interval's coverage, from 0.5 up to 1 (statsmodels' alpha={level} is level={})",
            coverage.trim_end_matches('0')
        );
        return Err(Error::setting("level", level, expected));
    }
    if !(0.5..1.0).contains(&level) {
        return Err(Error::setting("level", level, "from 0.5 up to 1, such as 0.95"));
    }
    Ok(crate::kernels::critical_t(level, df))
}

impl Model {
    /// Writes a lower and an upper bound for each row. `weights` are the new rows' precisions.
    pub fn predict_interval(
        &self,
        (x, weights): (&Table, Option<&Table>),
        Interval { kind, level, target }: Interval,
        reading: Reading,
        out: ArrayViewMut2<f64>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let target = self.learned()?.schema.pick(&target)?;
        let ((covariance, state), workers) =
            (self.covariance("predict_interval", observer)?, workers(reading, observer)?);
        let out = self.checked_output(x, out, 2, observer)?;
        let design = self.design(x, reading, self.answer(observer)?)?;
        let x = design.as_ref().unwrap_or(x);
        let spread = critical_t(level, covariance.df_resid as f64)? * covariance.sigma(target);
        if let Some(weights) = weights {
            x.check_weights(weights)?;
            largest_weight(weights, reading.missing == Missing::Drop, &workers)?;
        } else if state.weighted && kind == IntervalKind::Prediction {
            let expected = "given for the new rows after a weighted fit, since a row's noise depends on \
                            its weight (or ask for kind=\"confidence\")";
            return Err(Error::setting("sample_weight", format_args!("None"), expected));
        }
        let (coef, origin) =
            (covariance.best_coef(target), covariance.gram.centre.head(x.columns()).hi);
        let (at_origin, unit) =
            (covariance.prediction(&coef, target, origin), 2f64.powi(state.weight_exponent));
        workers.for_each(x.chunks_of(out, 2), |(rows, out)| {
            let (mut centres, mut precisions) =
                (vec![at_origin; rows.len()], vec![1.0; rows.len()]);
            x.add_row_sums(rows.clone(), origin, coef.rounded(), &mut centres);
            check_predictions(x, rows.clone(), &centres, reading)?;
            weights.inspect(|weights| weights.read_column(rows.clone(), 0, 0.0, &mut precisions));
            let leverages = covariance.leverages(x, rows, &workers)?;
            for (i, bounds) in out.chunks_mut(2).enumerate() {
                let own_noise =
                    if kind == IntervalKind::Prediction { unit / precisions[i].abs() } else { 0.0 };
                let margin = spread * (leverages[i] + own_noise).sqrt();
                bounds.copy_from_slice(&[centres[i] - margin, centres[i] + margin]);
            }
            Ok(())
        })
    }
}
