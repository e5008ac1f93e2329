//! One epoch of shuffled mini-batches.
//!
//! At a numeric rate this is the textbook method, which hovers about the optimum. At the automatic
//! rate each batch only corrects the full gradient from the start of the epoch (SVRG: Johnson and
//! Zhang 2013), so the noise fades and the descent converges.

use std::sync::Arc;

use super::gradient::descend;
use super::rule::{Gradient, Rule};
use crate::error::{Result, reserve};
use crate::kernels::dot;
use crate::objective::{
    Context, Coordinates, Loss, Objective, Point, Position, RowWeights, Source,
};
use crate::table::SingleRow;

/// A batch looks for Ctrl-C once in this many rows, which costs nothing beside reading them.
const ROWS_BETWEEN_CHECKS: usize = 256;

/// The rows as mini-batches draw on them, shared by all targets.
pub struct Sampler {
    weights: RowWeights,
    batch_size: usize,
    /// The origin in two parts: one taken off each stored entry, and one, for columns with
    /// unstored zeros, taken off a whole batch at once.
    entry_origin: Vec<f64>,
    batch_origin: Vec<f64>,
}

impl Sampler {
    pub fn new(coordinates: &Coordinates, batch_size: usize, cx: Context) -> Result<Self> {
        let rows = cx.rows()?;
        let weights = RowWeights::new(rows, cx.workers)?;
        let origin = coordinates.origin.iter().enumerate();
        let (entry_origin, batch_origin) = origin
            .map(|(j, &origin)| if rows.x.is_full(j) { (origin, 0.0) } else { (0.0, origin) })
            .unzip();
        Ok(Self { batch_size: batch_size.min(weights.live), weights, entry_origin, batch_origin })
    }

    /// A rate that no batch can overshoot, given the curvature of all the rows together.
    pub fn safe_rate(&self, step_scales: &Point, curvature: f64, cx: Context) -> Result<f64> {
        let rows = cx.rows()?;
        let scales = step_scales.coefs();
        let origin = &self.batch_origin;
        let of_zeros: f64 = origin.iter().zip(scales).map(|(o, scale)| o * o * scale).sum();
        let steepest_in = |range: std::ops::Range<usize>| {
            let mut x_row = SingleRow::default();
            let mut steepest = 0.0f64;
            for row in range.filter(|&row| self.weights.values[row] > 0.0) {
                x_row.read(rows.x, row, &self.entry_origin);
                let stored: f64 =
                    x_row.entries().map(|(j, x)| x * (x - 2.0 * origin[j]) * scales[j]).sum();
                steepest =
                    steepest.max(self.weights.values[row] * (stored + of_zeros + step_scales.bias));
            }
            Ok(steepest)
        };
        let mut steepest = 0.0f64;
        cx.workers.fold(rows.x.chunks(), steepest_in, |row| steepest = steepest.max(row))?;
        let unsampled = (self.weights.live - self.batch_size) as f64;
        Ok((curvature + 2.0 * steepest / self.weights.total * unsampled / self.batch_size as f64)
            .recip())
    }
}

pub struct Stochastic {
    pub sampler: Arc<Sampler>,
    pub rate: f64,
    pub random: fastrand::Rng,
}

impl<S: Source> Rule<S> for Stochastic {
    fn step(
        &mut self,
        objective: &Objective<S>,
        at: &mut Position<S>,
        cx: Context,
    ) -> Result<Gradient> {
        let rows = cx.rows()?;
        let sampler = &*self.sampler;
        let target_origin = objective.coordinates.target_origin(at.target);
        let mut order = Vec::new();
        reserve(&mut order, sampler.weights.live)?;
        order.extend(sampler.weights.live_rows());
        // Fisher and Yates's shuffle, done a batch at a time so that it can be interrupted.
        let mut remaining = &mut order[..];

        let epoch_start = objective.coordinates.standardised.then(|| at.point.clone());
        let bias = |point: &Point| point.bias - dot(&sampler.batch_origin, point.coefs());
        let start_bias = epoch_start.as_ref().map_or(0.0, bias);
        let mut x_row = SingleRow::default();
        let mut gradient = Point::zeros(objective.features());
        while !remaining.is_empty() {
            let size = sampler.batch_size.min(remaining.len());
            let batch_bias = bias(&at.point);
            gradient.clear();
            for drawn in 0..size {
                if drawn % ROWS_BETWEEN_CHECKS == 0 {
                    cx.workers.check()?;
                }
                remaining.swap(drawn, self.random.usize(drawn..remaining.len()));
                let row = remaining[drawn];
                let mut y = [0.0];
                x_row.read(rows.x, row, &sampler.entry_origin);
                rows.y.read_column(row..row + 1, at.target, target_origin, &mut y);
                let score_at = |point: &Point, bias: f64| {
                    let residual = bias - y[0] + x_row.dot(point.coefs());
                    objective.source.loss().psi(&at.estimate, row, residual)
                };
                let at_start = epoch_start
                    .as_ref()
                    .map_or(0.0, |epoch_start| score_at(epoch_start, start_bias));
                let weighted =
                    sampler.weights.values[row] * (score_at(&at.point, batch_bias) - at_start);
                x_row.add_to(gradient.coefs_mut(), weighted);
                gradient.bias += weighted;
            }
            remaining = &mut remaining[size..];

            // The safe rate is that of a full batch, so a short last one must not count for more.
            let count = if epoch_start.is_some() { sampler.batch_size } else { size };
            let per_weight = sampler.weights.live as f64 / (count as f64 * sampler.weights.total);
            for (j, origin) in sampler.batch_origin.iter().enumerate() {
                let of_penalty = |point: &Point| objective.penalty.smooth_slope(j, point.coef[j]);
                let of_batch = (gradient.coef[j] - origin * gradient.bias) * per_weight;
                let of_all_rows = epoch_start
                    .as_ref()
                    .map_or(0.0, |epoch_start| at.gradient.coef[j] - of_penalty(epoch_start));
                gradient.coef[j] = of_batch + of_penalty(&at.point) + of_all_rows;
            }
            gradient.bias = gradient.bias * per_weight
                + if epoch_start.is_some() { at.gradient.bias } else { 0.0 };
            descend(objective, &mut at.point, &gradient, self.rate);
            if at.trail.len() < at.trail_length && !remaining.is_empty() {
                at.trail.push(at.point.clone());
            }
        }
        Ok(Gradient::Stale)
    }
}
