//! The check loss, whose minimiser is a quantile (Koenker and Bassett 1978).

use std::ops::Range;

use super::context::Context;
use super::from_rows::FromRows;
use super::loss::Loss;
use super::penalised::Objective;
use super::point::Point;
use super::residuals::Residuals;
use super::source::Position;
use crate::error::Result;
use crate::kernels::{chunks, dot, vectorised};

/// One of so many runs of a chunk stays in the second-level cache, while every quantile reads it.
const RUNS_PER_CHUNK: usize = 16;

#[derive(Clone)]
pub struct Check {
    /// One for each target.
    pub quantiles: Vec<f64>,
}

#[derive(Default)]
pub struct CheckResiduals {
    /// `ŷ − y`, with 0 for the rows that don't count.
    pub residuals: Vec<f64>,
    quantile: f64,
}

#[inline(always)]
fn slope(residual: f64, quantile: f64) -> f64 {
    if residual > 0.0 { 1.0 - quantile } else { -quantile }
}

/// One quantile's part in a pass.
struct Sweep<'a> {
    residuals: Residuals<'a>,
    estimate: &'a mut CheckResiduals,
    gradient: &'a mut Point,
}

impl Check {
    /// `sweep` for several quantiles, with one reading of X. Returns their mean losses.
    fn sweep_together(&self, mut sweeps: Vec<Sweep>, cx: Context) -> Result<Vec<f64>> {
        let x = cx.rows()?.x;
        let make_room = |own: &mut Sweep| own.residuals.make_room(&mut own.estimate.residuals);
        cx.workers.for_each(sweeps.iter_mut(), make_room)?;
        let mut quantiles = Vec::new();
        let mut gradients = Vec::new();
        let mut outputs = Vec::new();
        for Sweep { residuals, estimate, gradient } in sweeps {
            estimate.quantile = self.quantiles[residuals.target.unwrap_or(0)];
            gradient.clear();
            quantiles.push((residuals, estimate.quantile));
            gradients.push(gradient);
            outputs.push(x.chunks_of(&mut estimate.residuals, 1));
        }
        let jobs = x.chunks().map(|chunk| {
            let parts = outputs.iter_mut().filter_map(Iterator::next);
            (chunk, parts.map(|(_, part)| part).collect())
        });
        let mut losses = vec![0.0; quantiles.len()];
        let of_chunk = |(chunk, parts)| sweep_chunk(&quantiles, chunk, parts, cx);
        cx.workers.fold(jobs, of_chunk, |all| {
            for (k, (loss, sums)) in all.into_iter().enumerate() {
                losses[k] += loss;
                gradients[k].combine(&sums, |total, sum| total + sum);
            }
        })?;
        for (k, (residuals, _)) in quantiles.iter().enumerate() {
            let total = residuals.weights.total;
            losses[k] /= total;
            gradients[k].coef /= total;
            gradients[k].bias /= total;
        }
        Ok(losses)
    }
}

/// For each quantile, writes a chunk's residuals and returns the sums of its losses and of its scores.
fn sweep_chunk(
    quantiles: &[(Residuals, f64)],
    chunk: Range<usize>,
    mut outputs: Vec<&mut [f64]>,
    cx: Context,
) -> Result<Vec<(f64, Point)>> {
    let rows = cx.rows()?;
    let mut totals = vec![(0.0, Point::zeros(rows.features())); quantiles.len()];
    // A run has to outweigh what it does once for each column.
    let run_rows = (rows.x.chunk_rows() / RUNS_PER_CHUNK).max(rows.features());
    let mut scores = Vec::new();
    for run in chunks(chunk.len(), run_rows) {
        cx.workers.check()?;
        let range = chunk.start + run.start..chunk.start + run.end;
        scores.resize(run.len(), 0.0);
        for (k, &(residuals, quantile)) in quantiles.iter().enumerate() {
            let own = &mut outputs[k][run.clone()];
            residuals.write_counted(rows, range.clone(), own);
            let pairs = own.iter().zip(&residuals.weights.values[range.clone()]).zip(&mut scores);
            vectorised(
                #[inline(always)]
                move || {
                    for ((&residual, weight), score) in pairs {
                        *score = weight * slope(residual, quantile);
                    }
                },
            );
            let sums =
                Point::of_scores(rows.x, range.clone(), &residuals.coordinates.origin, &scores);
            let (loss, total) = &mut totals[k];
            *loss += 2.0 * dot(&scores, own);
            total.combine(&sums, |total, sum| total + sum);
        }
    }
    Ok(totals)
}

impl Objective<FromRows<Check>> {
    /// `evaluate` for several quantiles, with one reading of X.
    pub fn evaluate_together(
        &self,
        mut positions: Vec<&mut Position<FromRows<Check>>>,
        cx: Context,
    ) -> Result<()> {
        let sweeps = positions.iter_mut().map(|at| Sweep {
            residuals: self.source.residuals(&self.coordinates, &at.point, Some(at.target)),
            estimate: &mut at.estimate,
            gradient: &mut at.gradient,
        });
        let losses = self.source.loss.sweep_together(sweeps.collect(), cx)?;
        for (at, loss) in positions.into_iter().zip(losses) {
            at.loss = loss;
            self.add_penalty(at);
        }
        Ok(())
    }
}

impl Loss for Check {
    type Estimate = CheckResiduals;

    fn sweep(
        &self,
        residuals: Residuals,
        estimate: &mut CheckResiduals,
        gradient: &mut Point,
        cx: Context,
    ) -> Result<f64> {
        Ok(self.sweep_together(vec![Sweep { residuals, estimate, gradient }], cx)?[0])
    }

    #[inline]
    fn psi(&self, estimate: &CheckResiduals, _row: usize, residual: f64) -> f64 {
        slope(residual, estimate.quantile)
    }
}
