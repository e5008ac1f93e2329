//! How each of a fit's rows bears on it, as R's `hatvalues`, `rstudent` and `cooks.distance` say.

use ndarray::Array2;

use super::covariance::Covariance;
use super::design::Design;
use super::errors::Inference;
use super::leave_out::{Row, SetAside, Verdict};
use super::scores::{Chunk, NEAR_ONE, Scores};
use crate::data::{Batch, Rows};
use crate::error::{Error, Result, zero_array, zeros};
use crate::kernels::Workers;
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

impl Influence {
    /// Writes a chunk's rows. Returns those that only a fit without them can describe: their
    /// leverage is near 1, or their residual is nearly all that the fit leaves.
    fn write(&mut self, chunk: &Chunk, covariance: &Covariance) -> Vec<usize> {
        let df = covariance.df_resid as f64;
        let parameters = covariance.parameters() as f64;
        let first = chunk.span.rows.start;
        let mut doubtful = chunk.near_one.clone();
        for (out, &leverage) in self.leverage[first..].iter_mut().zip(&chunk.leverages) {
            *out = if 1.0 - leverage <= NEAR_ONE { 1.0 } else { leverage };
        }
        for (target, residuals) in chunk.residuals.iter().enumerate() {
            let sigma = Some(covariance.sigma(target)).filter(|&sigma| sigma > 0.0);
            for (i, (&residual, &weight)) in residuals.iter().zip(&chunk.weights).enumerate() {
                let at = (first + i, target);
                let leverage = self.leverage[first + i];
                let left = if leverage < 1.0 { 1.0 - leverage } else { f64::NAN };
                let standardized = residual / sigma.unwrap_or(f64::NAN) * (weight / left).sqrt();
                let of_others = if df > 1.0 { df - standardized.powi(2) } else { f64::NAN };
                doubtful.extend((of_others <= NEAR_ONE * df).then_some(i));
                self.residual[at] = if weight > 0.0 { residual } else { f64::NAN };
                self.studentized[at] = standardized * ((df - 1.0) / of_others).sqrt();
                self.cooks_distance[at] = standardized.powi(2) * leverage / (left * parameters);
            }
        }
        doubtful.sort_unstable();
        doubtful.dedup();
        doubtful.into_iter().map(|i| first + i).collect()
    }

    /// Writes one row from its prediction by the fit `without` it.
    fn write_far(
        &mut self,
        position: usize,
        row: &Row,
        without: &Covariance,
        whole: &Covariance,
        workers: &Workers,
    ) -> Result<()> {
        let odds = row.weight * without.leverage_at(&row.point(without), workers)?;
        let leverage = odds / (1.0 + odds);
        self.leverage[position] = leverage;
        for target in 0..self.residual.ncols() {
            let at = (position, target);
            let missed = row.residual(without, target);
            self.residual[at] = missed / (1.0 + odds);
            if whole.sigma(target) > 0.0 {
                let weighted = row.weight.sqrt() * missed;
                self.studentized[at] = weighted / (without.sigma(target) * (1.0 + odds).sqrt());
                self.cooks_distance[at] =
                    (weighted / whole.sigma(target)).powi(2) * leverage / whole.parameters() as f64;
            }
        }
        Ok(())
    }
}

impl Inference<'_> {
    pub fn influence(
        &self,
        batch: &Batch,
        reading: Reading,
        workers: &Workers,
    ) -> Result<Influence> {
        let Self { covariance, coding, .. } = self;
        covariance.require_leverage(WHAT, workers)?;
        covariance.require_weights(batch.weights.as_ref(), "the fit's own after a weighted fit")?;
        let design = Design::new(covariance, coding, &batch.x, reading.unseen)?;
        let rows = Rows::new(batch, reading.missing, workers)?.with_x(Some(design.x()));
        let scores = Scores::new(&design, &rows, true, false)?;
        let empty = || zero_array((rows.len(), scores.targets()));
        let mut found = Influence {
            residual: empty()?,
            studentized: empty()?,
            cooks_distance: empty()?,
            leverage: zeros(rows.len())?,
        };
        let mut weights = zeros(rows.len())?;
        let mut doubtful = Vec::new();
        let write = |chunk: Chunk| {
            doubtful.extend(found.write(&chunk, covariance));
            weights[chunk.span.rows].copy_from_slice(&chunk.weights);
            Ok(())
        };
        scores.pass(0, Ok, write, workers)?;
        if let Some(difference) = scores.into_tally().difference(covariance) {
            return Err(Error::Mismatch(format!(
                "X, y and sample_weight must be those of the fit, but {difference}. For new rows, \
                 use predict_interval"
            )));
        }
        if doubtful.is_empty() || covariance.df_resid == 0 {
            return Ok(found);
        }
        let write = |verdict: Verdict, without: &Covariance| match verdict {
            Verdict::Far(index, row) => {
                found.write_far(doubtful[index], row, without, covariance, workers)
            }
            Verdict::Decisive => Ok(()),
        };
        let set_aside = SetAside::gather(&doubtful, &weights, &design, coding, batch, workers)?;
        set_aside.judge(covariance, write, workers)?;
        Ok(found)
    }
}
