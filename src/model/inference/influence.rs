//! How each of a fit's rows bears on it, as R's `hatvalues`, `rstudent` and `cooks.distance` say.

use std::ops::Range;

use ndarray::{Array2, s};

use super::scores::FULL_LEVERAGE;
use crate::data::{Batch, Rows};
use crate::error::{Result, zero_array, zeros};
use crate::model::{Model, Observer, workers};
use crate::settings::Reading;

const WHAT: &str = "influence";

/// Each has a row for every row given, which is NaN where that doesn't count.
pub struct Influence {
    /// These three have a column for each target.
    pub residual: Array2<f64>,
    pub studentized: Array2<f64>,
    pub cooks_distance: Array2<f64>,
    pub leverage: Vec<f64>,
}

impl Model {
    pub fn influence(
        &self,
        batch: &Batch,
        reading: Reading,
        observer: &dyn Observer,
    ) -> Result<Influence> {
        let (covariance, workers) =
            (self.covariance(WHAT, observer)?, &workers(reading, observer)?);
        self.learned()?.schema.check(batch, observer)?;
        covariance.require_leverage(WHAT, workers)?;
        covariance.require_weights(batch.weights.as_ref(), "the fit's own after a weighted fit")?;
        let design = self.design_for(covariance, &batch.x, reading.unseen)?;
        let rows = Rows::new(batch, reading.missing, workers)?.with_x(Some(design.x()));
        let lines: Vec<_> = (0..batch.y.columns()).map(|target| covariance.line(target)).collect();
        let (df, parameters) = (covariance.df_resid as f64, covariance.parameters() as f64);
        let sigmas: Vec<_> = (0..lines.len())
            .map(|target| covariance.sigma(target))
            .map(|sigma| if sigma > 0.0 { sigma } else { f64::NAN })
            .collect();

        let of_chunk = |range: Range<usize>| {
            let (weights, mut leverages) = (
                design.weights(&rows, range.clone(), false)?,
                design.leverages(range.clone(), workers)?.1,
            );
            for (leverage, &weight) in leverages.iter_mut().zip(&weights) {
                *leverage = if weight > 0.0 { *leverage * weight } else { f64::NAN };
                *leverage = if (1.0 - *leverage).abs() <= FULL_LEVERAGE { 1.0 } else { *leverage };
            }
            let mut parts =
                [(); 3].map(|()| Array2::from_elem((range.len(), lines.len()), f64::NAN));
            for (target, line) in lines.iter().enumerate() {
                let residuals = design.residuals(line, rows.y, range.clone())?;
                for i in (0..range.len()).filter(|&i| weights[i] > 0.0) {
                    let left = if leverages[i] < 1.0 { 1.0 - leverages[i] } else { f64::NAN };
                    let standardized = residuals[i] / sigmas[target] * (weights[i] / left).sqrt();
                    parts[0][(i, target)] = residuals[i];
                    parts[1][(i, target)] =
                        standardized * ((df - 1.0) / (df - standardized.powi(2)).max(0.0)).sqrt();
                    parts[2][(i, target)] =
                        standardized.powi(2) * leverages[i] / (left * parameters);
                    if df <= 1.0 {
                        parts[1][(i, target)] = f64::NAN;
                    }
                }
            }
            Ok((range, parts, leverages))
        };
        let empty = || zero_array((rows.len(), lines.len()));
        let (mut all, mut leverage) = ([empty()?, empty()?, empty()?], zeros(rows.len())?);
        workers.fold(design.chunks(0), of_chunk, |(range, parts, leverages)| {
            all.iter_mut()
                .zip(parts)
                .for_each(|(all, part)| all.slice_mut(s![range.clone(), ..]).assign(&part));
            leverage[range].copy_from_slice(&leverages);
        })?;
        let [residual, studentized, cooks_distance] = all;
        Ok(Influence { residual, studentized, cooks_distance, leverage })
    }
}
