//! Intervals for new rows.

use ndarray::ArrayViewMut2;

use super::Covariance;
use crate::data::{Table, WeightExtremes};
use crate::error::{Error, Result};
use crate::kernels::ColumnsMut;
use crate::model::predict::check_predictions;
use crate::model::{Model, Observer, Target, workers};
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

impl Covariance {
    /// Refuses to go without weights after a weighted fit.
    pub fn require_weights(&self, weights: Option<&Table>, expected: &str) -> Result<()> {
        if self.weighted && weights.is_none() {
            return Err(Error::setting("sample_weight", format_args!("None"), expected));
        }
        Ok(())
    }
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
        const WHAT: &str = "predict_interval";

        let (target, workers) =
            (self.learned()?.schema.pick(&target)?, workers(reading, observer)?);
        let mut errors = self.errors(WHAT, target, observer)?;
        let covariance = errors.covariance;
        if kind == IntervalKind::Prediction {
            // A new row's own noise is the larger part, and only the classical model gives that.
            (errors.df, errors.meat, errors.sandwich) = (covariance.df_resid, None, None);
            let expected = "given for the new rows after a weighted fit, since a row's noise depends on \
                            its weight (or ask for kind=\"confidence\")";
            covariance.require_weights(weights, expected)?;
        }
        if let Some(absorbed) = &covariance.absorbed {
            covariance.require_leverage(WHAT, &workers)?;
            if errors.meat.is_some() || absorbed.network.spare_levels() > 0 {
                let reason = "the effects of so many levels have errors only if the levels are all \
                              linked, and only classical ones; refit on one linked set with cov=\"classical\"";
                return Err(Error::unavailable(WHAT, reason));
            }
        }
        let mut out = self.checked_output(x, out, 2, observer)?;
        let design = self.design_for(covariance, x, reading.unseen)?;
        let (x, spread) = (design.x(), critical_t(level, errors.df as f64)? * errors.sigma);
        if let Some(weights) = weights {
            x.check_weights(weights)?;
            WeightExtremes::of(weights, reading.missing == Missing::Drop, &workers)?;
        }
        let (line, origin) = (covariance.line(target), covariance.gram.centre.head(x.columns()).hi);
        let (at_origin, unit) = (
            covariance.prediction(&line.coef, target, origin),
            2f64.powi(covariance.weight_exponent),
        );
        let jobs = design
            .chunks(0)
            .map(|rows| (out.split_off_mut(..2 * rows.len()).unwrap_or_default(), rows));
        workers.for_each(jobs, |(out, rows)| {
            let [mut centres, mut precisions, mut levels] =
                [at_origin, 1.0, 0.0].map(|value| vec![value; rows.len()]);
            x.add_row_sums(rows.clone(), origin, line.coef.rounded(), &mut centres);
            check_predictions(x, rows.clone(), &centres, reading)?;
            design.subtract_levels(&line, &rows, &mut levels)?;
            weights.inspect(|weights| weights.read_column(rows.clone(), 0, 0.0, &mut precisions));
            let (whitened, leverages) = design.leverages(rows.clone(), &workers)?;
            let mut ratios = errors.ratios(whitened.as_ref());
            if let Some(meat) = errors.meat.filter(|meat| meat.is_blind()) {
                let mut entries = vec![1.0; x.columns() + 1];
                for (row, ratio) in rows.zip(&mut ratios) {
                    let out = ColumnsMut { values: &mut entries[1..], stride: 1 };
                    x.read(row..row + 1, 0, &vec![0.0; x.columns()], out);
                    *ratio = if meat.is_blind_to(|j| entries[j]) { f64::NAN } else { *ratio };
                }
            }
            for (i, bounds) in out.chunks_mut(2).enumerate() {
                let own_noise =
                    if kind == IntervalKind::Prediction { unit / precisions[i].abs() } else { 0.0 };
                let variance = if leverages[i] == 0.0 {
                    own_noise
                } else {
                    leverages[i] * ratios[i] + own_noise
                };
                let (centre, margin) = (centres[i] - levels[i], spread * variance.sqrt());
                bounds.copy_from_slice(&[centre - margin, centre + margin]);
            }
            Ok(())
        })
    }
}
