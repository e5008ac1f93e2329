//! One epoch of shuffled mini-batches.
//!
//! At a numeric rate this is the textbook method, which hovers about the optimum. At the automatic
//! rate each batch only corrects the full gradient from the start of the epoch (SVRG: Johnson and
//! Zhang 2013), so the noise fades and the descent converges.

use std::sync::Arc;

use super::gradient::descend;
use super::{Gradient, Rule};
use crate::data::Rows;
use crate::error::{Result, reserve};
use crate::kernels::dot;
use crate::objective::{Context, Objective, Position, RowLoss, Source};

/// The rows as mini-batches draw on them, shared by all targets.
pub struct Sampler {
    loss: RowLoss,
    batch_size: usize,
    /// The origin in two parts: one taken off each stored entry, and one, for columns with
    /// unstored zeros, taken off a whole batch at once.
    entry_origin: Vec<f64>,
    batch_origin: Vec<f64>,
}

impl Sampler {
    pub fn new(objective: &Objective, batch_size: usize, cx: Context) -> Result<Self> {
        let rows = cx.rows()?;
        let loss = RowLoss::new(rows, cx.workers)?;
        let origin = objective.coordinates.feature_origin().iter().enumerate();
        let (entry_origin, batch_origin) = origin
            .map(|(j, &origin)| if rows.x.is_full(j) { (origin, 0.0) } else { (0.0, origin) })
            .unzip();
        Ok(Self { batch_size: batch_size.min(loss.live), loss, entry_origin, batch_origin })
    }

    fn read(
        &self,
        rows: &Rows,
        row: usize,
        entries: &mut Vec<(usize, f64)>,
        scratch: &mut Vec<f64>,
    ) {
        entries.clear();
        rows.x.visit_row(row, scratch, |j, x| entries.push((j, x - self.entry_origin[j])));
    }

    /// A rate that no batch can overshoot, given the curvature of all the rows together.
    pub fn safe_rate(&self, objective: &Objective, curvature: f64, cx: Context) -> Result<f64> {
        let (rows, scales, origin) = (cx.rows()?, &objective.step_scales, &self.batch_origin);
        let of_zeros: f64 = origin.iter().zip(scales).map(|(o, scale)| o * o * scale).sum();
        let steepest_in = |range: std::ops::Range<usize>| {
            let (mut entries, mut scratch, mut steepest) = (Vec::new(), Vec::new(), 0.0f64);
            for row in range.filter(|&row| self.loss.weights[row] > 0.0) {
                self.read(rows, row, &mut entries, &mut scratch);
                let stored: f64 =
                    entries.iter().map(|&(j, x)| x * (x - 2.0 * origin[j]) * scales[j]).sum();
                steepest = steepest
                    .max(self.loss.weights[row] * (stored + of_zeros + scales[origin.len()]));
            }
            Ok(steepest)
        };
        let mut steepest = 0.0f64;
        cx.workers.fold(rows.x.chunks(), steepest_in, |row| steepest = steepest.max(row))?;
        let unsampled = (self.loss.live - self.batch_size) as f64;
        Ok((curvature + 2.0 * steepest / self.loss.total * unsampled / self.batch_size as f64)
            .recip())
    }
}

pub struct Stochastic {
    pub sampler: Arc<Sampler>,
    pub rate: f64,
    pub random: fastrand::Rng,
}

impl Rule for Stochastic {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let (rows, sampler, features) = (cx.rows()?, &*self.sampler, objective.features());
        let mut order = Vec::new();
        reserve(&mut order, sampler.loss.live)?;
        order.extend(sampler.loss.live_rows());
        // Fisher and Yates's shuffle, done a batch at a time so that it can be interrupted.
        let (mut remaining, random) = (&mut order[..], &mut self.random);

        let anchor = objective.coordinates.standardised.then(|| at.theta.clone());
        let level = |theta: &[f64]| theta[features] - dot(&sampler.batch_origin, theta);
        let anchor_level = anchor.as_deref().map_or(0.0, level);
        let pull = |row, residual: f64| match (&objective.source, at.scale) {
            (Source::Huber(_, huber), Some(scale)) => huber.share(row, residual, scale) * residual,
            _ => residual,
        };
        let (mut entries, mut scratch, mut gradient) =
            (Vec::new(), Vec::new(), vec![0.0; features + 1]);
        while !remaining.is_empty() {
            let (size, batch_level) = (sampler.batch_size.min(remaining.len()), level(&at.theta));
            gradient.fill(0.0);
            for drawn in 0..size {
                if drawn % 256 == 0 {
                    cx.workers.check()?;
                }
                remaining.swap(drawn, random.usize(drawn..remaining.len()));
                let (row, mut y) = (remaining[drawn], [0.0]);
                sampler.read(rows, row, &mut entries, &mut scratch);
                rows.y.read_column(
                    row..row + 1,
                    at.target,
                    objective.coordinates.target_origin(at.target),
                    &mut y,
                );
                let pull_at = |theta: &[f64], level: f64| {
                    pull(row, entries.iter().fold(level - y[0], |sum, &(j, x)| sum + x * theta[j]))
                };
                let at_anchor =
                    anchor.as_deref().map_or(0.0, |anchor| pull_at(anchor, anchor_level));
                let weighted =
                    sampler.loss.weights[row] * (pull_at(&at.theta, batch_level) - at_anchor);
                for &(j, x) in &entries {
                    gradient[j] += weighted * x;
                }
                gradient[features] += weighted;
            }
            remaining = &mut remaining[size..];

            // The safe rate is that of a full batch, so a short last one must not count for more.
            let count = if anchor.is_some() { sampler.batch_size } else { size };
            let per_weight = sampler.loss.live as f64 / (count as f64 * sampler.loss.total);
            for j in 0..=features {
                let origin = sampler.batch_origin.get(j).unwrap_or(&0.0);
                let ridge = objective.penalty.l2.get(j).unwrap_or(&0.0);
                let from_anchor =
                    anchor.as_ref().map_or(0.0, |anchor| at.gradient[j] - ridge * anchor[j]);
                gradient[j] = (gradient[j] - origin * gradient[features]) * per_weight
                    + ridge * at.theta[j]
                    + from_anchor;
            }
            descend(objective, &mut at.theta, &gradient, self.rate);
        }
        Ok(Gradient::Stale)
    }
}
