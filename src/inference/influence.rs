//! How each of a fit's rows bears on it, as R's `hatvalues`, `rstudent` and `cooks.distance` say.

use std::ops::Range;

use ndarray::{Array2, aview1, s};

use super::covariance::Covariance;
use super::design::Design;
use super::errors::Inference;
use super::interval::require_weights;
use super::leave_out::{LeftOut, LeftOutRow, SetAside};
use super::scores::{Chunk, NEAR_ONE, Scores};
use crate::error::{Error, Result, zero_array, zeros};
use crate::kernels::{Workers, positions, vectorised};
use crate::settings::Cov;
use crate::settings::Reading;
use crate::table::{Batch, Rows};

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
    fn zeros(rows: usize, targets: usize) -> Result<Self> {
        let empty = || zero_array((rows, targets));
        Ok(Self {
            residual: empty()?,
            studentized: empty()?,
            cooks_distance: empty()?,
            leverage: zeros(rows)?,
        })
    }

    /// That of a chunk's rows, and those among them that only a fit without them can describe: their
    /// leverage is near 1, or their residual is nearly all that the fit leaves.
    fn of(chunk: &Chunk, covariance: &Covariance) -> Result<(Self, Vec<usize>)> {
        let mut own = Self::zeros(chunk.weights.len(), chunk.residuals.len())?;
        let mut doubtful = chunk.near_one.clone();
        for (out, &leverage) in own.leverage.iter_mut().zip(&chunk.leverages) {
            *out = if 1.0 - leverage <= NEAR_ONE { 1.0 } else { leverage };
        }
        for target in 0..chunk.residuals.len() {
            doubtful.extend(own.write_target(chunk, target, covariance));
        }
        doubtful.sort_unstable();
        doubtful.dedup();
        Ok((own, doubtful))
    }

    /// The leverages must be there. Returns the rows whose residual is nearly all that the fit leaves.
    fn write_target(
        &mut self,
        chunk: &Chunk,
        target: usize,
        covariance: &Covariance,
    ) -> Vec<usize> {
        let df = covariance.df_resid as f64;
        let parameters = covariance.parameters() as f64;
        let sigma = covariance.sigma(target);
        let unit = if sigma > 0.0 { sigma.recip() } else { f64::NAN };
        // In units of sigma, the squares add up to `df`. A fit without one row needs more than 1.
        let total_squares = if df > 1.0 { df } else { f64::NAN };
        let rows = chunk.weights.len();
        let leverages = &self.leverage[..rows];
        let residuals = &chunk.residuals[target][..rows];
        let mut counted_residuals = vec![0.0; rows];
        let mut studentized = vec![0.0; rows];
        let mut distances = vec![0.0; rows];
        let mut squares_without = vec![0.0; rows];
        vectorised(
            #[inline(always)]
            || {
                for (i, &weight) in chunk.weights.iter().enumerate() {
                    let left = if leverages[i] < 1.0 { 1.0 - leverages[i] } else { f64::NAN };
                    let inflation = left.recip();
                    let square = (residuals[i] * unit).powi(2) * weight * inflation;
                    let without = total_squares - square;
                    squares_without[i] = without;
                    counted_residuals[i] = if weight > 0.0 { residuals[i] } else { f64::NAN };
                    studentized[i] = (square * (df - 1.0) / without).sqrt().copysign(residuals[i]);
                    distances[i] = square * leverages[i] * inflation / parameters;
                }
            },
        );
        self.residual.column_mut(target).assign(&aview1(&counted_residuals));
        self.studentized.column_mut(target).assign(&aview1(&studentized));
        self.cooks_distance.column_mut(target).assign(&aview1(&distances));
        let is_nearly_none = |squares: &f64| *squares <= NEAR_ONE * df;
        positions(rows, |run| squares_without[run].iter().map(is_nearly_none))
    }

    fn write(&mut self, rows: Range<usize>, part: &Self) {
        let at = s![rows.clone(), ..];
        self.residual.slice_mut(at).assign(&part.residual);
        self.studentized.slice_mut(at).assign(&part.studentized);
        self.cooks_distance.slice_mut(at).assign(&part.cooks_distance);
        self.leverage[rows].copy_from_slice(&part.leverage);
    }

    /// Writes one row from its prediction by the fit `without` it.
    fn write_far(
        &mut self,
        position: usize,
        row: &LeftOutRow,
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
        let Self { covariance, coding, settings, .. } = self;
        covariance.require_leverage(WHAT, workers)?;
        require_weights(covariance, batch.weights.as_ref(), "the fit's own after a weighted fit")?;
        let design = Design::new(covariance, coding, &batch.x, reading.unseen)?;
        let rows = Rows::new(batch, reading.missing, workers)?.with_x(Some(design.x()));
        let scores = Scores::new(&design, &rows, true, false)?;
        let mut found = Influence::zeros(rows.len(), scores.targets())?;
        let mut weights = zeros(rows.len())?;
        let mut doubtful = Vec::new();
        let describe = |chunk: Chunk| Ok((Influence::of(&chunk, covariance)?, chunk));
        let write = |((part, offsets), chunk): ((Influence, Vec<usize>), Chunk)| {
            let rows = chunk.span.rows;
            doubtful.extend(offsets.iter().map(|i| rows.start + i));
            found.write(rows.clone(), &part);
            weights[rows].copy_from_slice(&chunk.weights);
            Ok(())
        };
        scores.pass(0, describe, write, workers)?;
        if let Some(difference) = scores.into_tally().difference(covariance) {
            let has_labels = settings.cov == Cov::Cluster || settings.cov.is_over_time();
            let for_gaps = if has_labels && reading.missing.drops_rows() {
                "Leave out the rows that it dropped for a gap in groups or on. "
            } else {
                ""
            };
            return Err(Error::Mismatch(format!(
                "X, y and sample_weight must be those of the fit, but {difference}. {for_gaps}For new rows, \
                 use predict_interval"
            )));
        }
        if doubtful.is_empty() || covariance.df_resid == 0 {
            return Ok(found);
        }
        let write = |verdict: LeftOut, without: &Covariance| match verdict {
            LeftOut::Far(index, row) => {
                found.write_far(doubtful[index], row, without, covariance, workers)
            }
            LeftOut::Decisive => Ok(()),
        };
        let set_aside =
            SetAside::gather(&doubtful, &weights, &design, coding, batch, &[], workers)?;
        set_aside.judge(covariance, write, workers)?;
        Ok(found)
    }
}
