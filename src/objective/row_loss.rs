//! Squared loss from the rows, for tables too wide for moments. Huber loss builds on it.

use std::ops::Range;

use super::{Context, Coordinates, Position};
use crate::data::Rows;
use crate::error::Result;
use crate::kernels::{Term, Workers};

pub struct RowLoss {
    /// 0 for the rows that don't count.
    pub weights: Vec<f64>,
    pub total: f64,
    /// How many rows count.
    pub live: usize,
}

/// The errors of one line on the rows.
#[derive(Clone, Copy)]
pub struct Errors<'a> {
    pub theta: &'a [f64],
    /// `None` measures against 0, which gives the predictions.
    pub target: Option<usize>,
    pub coordinates: &'a Coordinates,
}

impl Errors<'_> {
    /// Writes `ŷ − y`. Rows that don't count may give NaN.
    fn write(&self, rows: &Rows, range: Range<usize>, out: &mut [f64]) {
        let (coef, level) = self.theta.split_at(rows.features());
        if let Some(target) = self.target {
            rows.y.read_column(range.clone(), target, self.coordinates.target_origin(target), out);
            for out in out.iter_mut() {
                *out = level[0] - *out;
            }
        } else {
            out.fill(level[0]);
        }
        rows.x.add_row_sums(range, self.coordinates.feature_origin(), coef, out);
    }
}

impl RowLoss {
    pub fn new(rows: &Rows, workers: &Workers) -> Result<Self> {
        let weights = rows.screen_all(workers)?;
        let live = weights.iter().filter(|&&weight| weight > 0.0).count();
        Ok(Self { total: weights.iter().sum(), live, weights })
    }

    pub fn live_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|&i| self.weights[i] > 0.0)
    }

    pub fn write_errors(&self, errors: Errors, out: &mut [f64], cx: Context) -> Result<()> {
        let rows = cx.rows()?;
        cx.workers.for_each(rows.x.chunks_of(out, 1), |(range, out)| {
            errors.write(rows, range.clone(), out);
            for (out, &weight) in out.iter_mut().zip(&self.weights[range]) {
                *out = if weight > 0.0 { *out } else { 0.0 };
            }
            Ok(())
        })
    }

    /// Writes `Σᵢ pull[i] · [x - origin, 1] / total`, and returns the mean loss. `pulls` writes
    /// a chunk's pulls and returns its loss, so the chunk is still in cache when it is read again.
    pub fn average_pulls(
        &self,
        coordinates: &Coordinates,
        out: &mut [f64],
        cx: Context,
        pulls: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
    ) -> Result<f64> {
        let rows = cx.rows()?;
        let sum_chunk = |range: Range<usize>| {
            let mut factors = vec![0.0; range.len()];
            let loss = pulls(range.clone(), &mut factors);
            let sums =
                rows.x.column_sums(range, coordinates.feature_origin(), &factors, Term::Plain);
            Ok((loss, sums, factors.iter().sum::<f64>()))
        };
        let mut total_loss = 0.0;
        out.fill(0.0);
        cx.workers.fold(rows.x.chunks(), sum_chunk, |(loss, sums, level)| {
            total_loss += loss;
            out.iter_mut().zip(&sums).for_each(|(out, sum)| *out += sum);
            out[sums.len()] += level;
        })?;
        for out in out {
            *out /= self.total;
        }
        Ok(total_loss / self.total)
    }

    /// Writes `mean(error · [x, 1])` and returns `mean(error²)`.
    pub(super) fn sweep(&self, errors: Errors, out: &mut [f64], cx: Context) -> Result<f64> {
        let rows = cx.rows()?;
        self.average_pulls(errors.coordinates, out, cx, |range, pulls| {
            errors.write(rows, range.clone(), pulls);
            let mut loss = 0.0;
            for (pull, &weight) in pulls.iter_mut().zip(&self.weights[range]) {
                let error = if weight > 0.0 { *pull } else { 0.0 };
                *pull = weight * error;
                loss += *pull * error;
            }
            loss
        })
    }

    pub(super) fn evaluate(
        &self,
        at: &mut Position,
        coordinates: &Coordinates,
        cx: Context,
    ) -> Result<()> {
        let errors = Errors { theta: &at.theta, target: Some(at.target), coordinates };
        at.loss = self.sweep(errors, &mut at.gradient, cx)?;
        Ok(())
    }
}
