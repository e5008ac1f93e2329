//! The passes over the rows: from a point to its residuals, and from scores to a gradient.

use std::ops::Range;

use super::context::Context;
use super::coordinates::Coordinates;
use super::point::Point;
use super::row_weights::RowWeights;
use crate::error::{Result, zeros};
use crate::kernels::vectorised;
use crate::table::Rows;

/// `ŷ − y` at one point, worked out as it is read.
#[derive(Clone, Copy)]
pub struct Residuals<'a> {
    pub point: &'a Point,
    /// `None` measures against 0, which gives the predictions.
    pub target: Option<usize>,
    pub coordinates: &'a Coordinates,
    pub weights: &'a RowWeights,
}

impl Residuals<'_> {
    /// Rows that don't count may give NaN.
    fn write_chunk(&self, rows: &Rows, range: Range<usize>, out: &mut [f64]) {
        if let Some(target) = self.target {
            rows.y.read_column(range.clone(), target, self.coordinates.target_origin(target), out);
            let bias = self.point.bias;
            vectorised(
                #[inline(always)]
                || out.iter_mut().for_each(move |out| *out = bias - *out),
            );
        } else {
            out.fill(self.point.bias);
        }
        if self.point.coefs().iter().any(|&coef| coef != 0.0) {
            rows.x.add_row_sums(range, &self.coordinates.origin, self.point.coefs(), out);
        }
    }

    /// Leaves one for each row in `out`. Rows that don't count get 0.
    pub fn write(&self, out: &mut Vec<f64>, cx: Context) -> Result<()> {
        let rows = cx.rows()?;
        self.make_room(out)?;
        cx.workers.for_each(rows.x.chunks_of(out, 1), |(range, out)| {
            self.write_counted(rows, range, out);
            Ok(())
        })
    }

    pub(super) fn make_room(&self, out: &mut Vec<f64>) -> Result<()> {
        if out.len() != self.weights.values.len() {
            *out = zeros(self.weights.values.len())?;
        }
        Ok(())
    }

    pub(super) fn write_counted(&self, rows: &Rows, range: Range<usize>, out: &mut [f64]) {
        self.write_chunk(rows, range.clone(), out);
        if self.weights.live < self.weights.values.len() {
            for (out, &weight) in out.iter_mut().zip(&self.weights.values[range]) {
                *out = if weight > 0.0 { *out } else { 0.0 };
            }
        }
    }

    /// It reads only the rows that count, since a test fold has few of them.
    pub fn mean_square(&self, cx: Context) -> Result<f64> {
        let rows = cx.rows()?;
        let in_chunk = |range: Range<usize>| {
            let weights = &self.weights.values[range.clone()];
            let mut values = vec![0.0; range.len()];
            let mut start = 0;
            for run in weights.chunk_by(|a, b| (*a > 0.0) == (*b > 0.0)) {
                let end = start + run.len();
                if run[0] > 0.0 {
                    let in_table = range.start + start..range.start + end;
                    self.write_chunk(rows, in_table, &mut values[start..end]);
                }
                start = end;
            }
            Ok(self.weights.weigh(range, &mut values))
        };
        let mut squares = 0.0;
        cx.workers.fold(rows.chunks(), in_chunk, |part| squares += part)?;
        Ok(squares / self.weights.total)
    }

    /// Writes `mean(residual · [x, 1])` and returns `mean(residual²)`.
    pub(super) fn sweep_squares(&self, out: &mut Point, cx: Context) -> Result<f64> {
        let rows = cx.rows()?;
        average_scores(self.weights, self.coordinates, out, cx, |range, scores| {
            self.write_chunk(rows, range.clone(), scores);
            self.weights.weigh(range, scores)
        })
    }
}

/// Writes `Σᵢ score[i] · [x − origin, 1]` over the total weight, and returns the mean loss.
/// `scores` writes a chunk's weighted ψ(r) and returns its loss, so the chunk is still in cache
/// when it is read again.
pub fn average_scores(
    weights: &RowWeights,
    coordinates: &Coordinates,
    out: &mut Point,
    cx: Context,
    scores: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
) -> Result<f64> {
    let rows = cx.rows()?;
    let sum_chunk = |range: Range<usize>| {
        let mut factors = vec![0.0; range.len()];
        let loss = scores(range.clone(), &mut factors);
        Ok((loss, Point::of_scores(rows.x, range, &coordinates.origin, &factors)))
    };
    let mut total_loss = 0.0;
    let mut total = Point::zeros(rows.features());
    cx.workers.fold(rows.chunks(), sum_chunk, |(loss, sums)| {
        total_loss += loss;
        total.combine(&sums, |total, sum| total + sum);
    })?;
    out.combine(&total, |_, sum| sum / weights.total);
    Ok(total_loss / weights.total)
}
