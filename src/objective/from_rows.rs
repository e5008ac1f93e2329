//! Any loss from the rows, at the cost of a pass over them for each step.

use std::ops::Range;
use std::sync::Arc;

use super::{Context, Coordinates, Loss, Objective, Point, Position, Source};
use crate::data::Rows;
use crate::error::Result;
use crate::kernels::{Term, Workers};

#[derive(Clone)]
pub struct FromRows<L> {
    pub weights: Arc<RowWeights>,
    pub loss: L,
}

impl<L: Loss> Source for FromRows<L> {
    type Loss = L;
    type Notes = ();
    const READS_ROWS: bool = true;

    fn loss(&self) -> &L {
        &self.loss
    }

    fn evaluate(
        &self,
        coordinates: &Coordinates,
        at: &mut Position<Self>,
        cx: Context,
    ) -> Result<()> {
        let errors = Errors { point: &at.point, target: Some(at.target), coordinates };
        at.loss = self.loss.sweep(&self.weights, errors, &mut at.estimate, &mut at.gradient, cx)?;
        Ok(())
    }

    fn curve(
        &self,
        coordinates: &Coordinates,
        point: &Point,
        out: &mut Point,
        cx: Context,
    ) -> Result<()> {
        self.weights.sweep_squares(Errors { point, target: None, coordinates }, out, cx).map(drop)
    }

    fn distance(objective: &Objective<Self>, at: &mut Position<Self>) -> f64 {
        if objective.scale_has_vanished(at) { f64::MAX } else { objective.scaled_gradient(at) }
    }
}

/// The errors of one line on the rows.
#[derive(Clone, Copy)]
pub struct Errors<'a> {
    pub point: &'a Point,
    /// `None` measures against 0, which gives the predictions.
    pub target: Option<usize>,
    pub coordinates: &'a Coordinates,
}

impl Errors<'_> {
    /// Writes `ŷ − y`. Rows that don't count may give NaN.
    fn write(&self, rows: &Rows, range: Range<usize>, out: &mut [f64]) {
        if let Some(target) = self.target {
            rows.y.read_column(range.clone(), target, self.coordinates.target_origin(target), out);
            for out in out.iter_mut() {
                *out = self.point.level - *out;
            }
        } else {
            out.fill(self.point.level);
        }
        rows.x.add_row_sums(range, &self.coordinates.origin, self.point.coefs(), out);
    }
}

/// Each row's weight, and the weighted passes over the rows.
pub struct RowWeights {
    /// 0 for the rows that don't count.
    pub values: Vec<f64>,
    pub total: f64,
    /// How many rows count.
    pub live: usize,
}

impl RowWeights {
    pub fn new(rows: &Rows, workers: &Workers) -> Result<Self> {
        let values = rows.screen_all(workers)?;
        let live = values.iter().filter(|&&weight| weight > 0.0).count();
        Ok(Self { total: values.iter().sum(), live, values })
    }

    /// Of only some rows, each as often as it is picked. `None` if none of them counts.
    pub fn part(&self, picked: &[usize]) -> Option<Self> {
        let mut values = vec![0.0; self.values.len()];
        for &row in picked {
            values[row] += self.values[row];
        }
        let live = values.iter().filter(|&&weight| weight > 0.0).count();
        (live > 0).then(|| Self { total: values.iter().sum(), live, values })
    }

    pub fn mean_square(&self, errors: Errors, cx: Context) -> Result<f64> {
        let (rows, mut squares) = (cx.rows()?, 0.0);
        let in_chunk = |range: Range<usize>| {
            let mut values = vec![0.0; range.len()];
            let mut start = 0;
            for run in self.values[range.clone()].chunk_by(|a, b| (*a > 0.0) == (*b > 0.0)) {
                if run[0] > 0.0 {
                    let first = range.start + start;
                    errors.write(rows, first..first + run.len(), &mut values[start..][..run.len()]);
                }
                start += run.len();
            }
            Ok(self.weigh(range, &mut values))
        };
        cx.workers.fold(rows.chunks(), in_chunk, |part| squares += part)?;
        Ok(squares / self.total)
    }

    pub fn live_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.values.len()).filter(|&i| self.values[i] > 0.0)
    }

    pub fn write_errors(&self, errors: Errors, out: &mut [f64], cx: Context) -> Result<()> {
        let rows = cx.rows()?;
        cx.workers.for_each(rows.x.chunks_of(out, 1), |(range, out)| {
            errors.write(rows, range.clone(), out);
            for (out, &weight) in out.iter_mut().zip(&self.values[range]) {
                *out = if weight > 0.0 { *out } else { 0.0 };
            }
            Ok(())
        })
    }

    /// Writes `Σᵢ score[i] · [x - origin, 1] / total`, and returns the mean loss. `scores` writes
    /// a chunk's weighted ψ(r) and returns its loss, so the chunk is still in cache when it is read again.
    pub fn average_scores(
        &self,
        coordinates: &Coordinates,
        out: &mut Point,
        cx: Context,
        scores: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
    ) -> Result<f64> {
        let rows = cx.rows()?;
        let sum_chunk = |range: Range<usize>| {
            let mut factors = vec![0.0; range.len()];
            let loss = scores(range.clone(), &mut factors);
            let sums = rows.x.column_sums(range, &coordinates.origin, &factors, Term::Plain);
            Ok((loss, Point { coef: sums.into(), level: factors.iter().sum() }))
        };
        let (mut total_loss, mut total) = (0.0, Point::zeros(rows.features()));
        cx.workers.fold(rows.chunks(), sum_chunk, |(loss, sums)| {
            total_loss += loss;
            total.combine(&sums, |total, sum| total + sum);
        })?;
        out.combine(&total, |_, sum| sum / self.total);
        Ok(total_loss / self.total)
    }

    /// Multiplies a chunk's errors by their weights, and returns their weighted squares' sum.
    pub(super) fn weigh(&self, range: Range<usize>, errors: &mut [f64]) -> f64 {
        let mut squares = 0.0;
        for (score, &weight) in errors.iter_mut().zip(&self.values[range]) {
            let error = if weight > 0.0 { *score } else { 0.0 };
            *score = weight * error;
            squares += *score * error;
        }
        squares
    }

    /// Writes `mean(error · [x, 1])` and returns `mean(error²)`.
    pub(super) fn sweep_squares(
        &self,
        errors: Errors,
        out: &mut Point,
        cx: Context,
    ) -> Result<f64> {
        let rows = cx.rows()?;
        self.average_scores(errors.coordinates, out, cx, |range, scores| {
            errors.write(rows, range.clone(), scores);
            self.weigh(range, scores)
        })
    }
}
