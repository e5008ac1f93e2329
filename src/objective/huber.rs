//! Huber's loss, with the scale that R's `MASS::rlm` uses: the median absolute residual.

use std::ops::Range;
use std::sync::Arc;

use super::context::Context;
use super::coordinates::Coordinates;
use super::loss::{Loss, RobustLoss};
use super::point::Point;
use super::residuals::{Residuals, average_scores};
use super::row_weights::RowWeights;
use crate::error::Result;
use crate::kernels::{Workers, order_statistics};
use crate::table::Rows;

/// Where the loss turns linear, in scales: 95% efficient on normal noise.
pub const TUNING: f64 = 1.345;
/// The median absolute value of a standard normal variable.
const NORMAL_MEDIAN: f64 = 0.6745;
#[derive(Clone)]
pub struct Huber {
    /// Each target's rounding. The scale stops there when most rows fit exactly.
    floors: Vec<f64>,
    /// Stands in for the scale that each point would get from its own residuals.
    held_scale: Option<f64>,
    root_weights: Arc<Vec<f64>>,
    typical_root: f64,
    /// Residuals weighted as the user weighted them are this much larger than these.
    unit: f64,
}

#[derive(Default)]
pub struct ScaledResiduals {
    residuals: Vec<f64>,
    scale: f64,
}

impl Huber {
    /// Also moves the coordinates to each target's median.
    pub fn new(
        rows: &Rows,
        weights: &RowWeights,
        coordinates: &mut Coordinates,
        workers: &Workers,
    ) -> Result<Self> {
        let root_weights = rows.x.map_rows(workers, |i| weights.values[i].sqrt())?;
        let typical_root = weights.rough_median(|i| Some(root_weights[i])).unwrap_or(1.0);
        let floor = |size: f64| (f64::EPSILON * size * typical_root).max(f64::MIN_POSITIVE);
        let sizes = coordinates.centre_on_medians(rows, weights, workers)?;
        let floors = sizes.into_iter().map(floor).collect();
        let root_weights = Arc::new(root_weights);
        let unit = 2f64.powi(rows.weight_exponent / 2);
        Ok(Self { floors, held_scale: None, root_weights, typical_root, unit })
    }

    /// Fixes the scale, since losses at different scales don't compare.
    pub fn hold_scale(&mut self, scale: f64) {
        self.held_scale = Some(scale / self.unit);
    }

    fn median_scale(&self, residuals: &[f64], live: usize, cx: Context) -> Result<f64> {
        let write = |rows: Range<usize>, sizes: &mut [f64]| {
            let rows = self.root_weights[rows.clone()].iter().zip(&residuals[rows]);
            for (size, (&root, residual)) in sizes.iter_mut().zip(rows) {
                *size = if root == 0.0 { f64::INFINITY } else { (root * residual).abs() };
            }
        };
        let [lower, upper] =
            order_statistics(residuals.len(), live.saturating_sub(1) / 2, write, cx.workers)?;
        Ok(if live.is_multiple_of(2) { lower.midpoint(upper) } else { lower } / NORMAL_MEDIAN)
    }

    /// ψ(r)/r: 1 up to the threshold, and falling beyond it.
    #[inline]
    fn weight(&self, scale: f64, row: usize, residual: f64) -> f64 {
        (TUNING * scale / (self.root_weights[row] * residual).abs()).min(1.0)
    }
}

impl Loss for Huber {
    type Estimate = ScaledResiduals;

    fn sweep(
        &self,
        residuals: Residuals,
        estimate: &mut ScaledResiduals,
        gradient: &mut Point,
        cx: Context,
    ) -> Result<f64> {
        let Residuals { weights, coordinates, target, .. } = residuals;

        residuals.write(&mut estimate.residuals, cx)?;
        let floor = target.map_or(0.0, |target| self.floors[target]);
        estimate.scale = match self.held_scale {
            Some(scale) => scale,
            None => self.median_scale(&estimate.residuals, weights.live, cx)?.max(floor),
        };
        average_scores(weights, coordinates, gradient, cx, |range, scores| {
            let mut sum = 0.0;
            for (i, score) in range.zip(scores) {
                let residual = estimate.residuals[i];
                let weight = self.weight(estimate.scale, i, residual);
                *score = weights.values[i] * weight * residual;
                // r² within the threshold k, and 2k|r| − k² beyond it.
                sum += *score * residual * (2.0 - weight);
            }
            sum
        })
    }

    #[inline]
    fn psi(&self, estimate: &ScaledResiduals, row: usize, residual: f64) -> f64 {
        self.weight(estimate.scale, row, residual) * residual
    }

    fn scale(&self, estimate: &ScaledResiduals) -> Option<f64> {
        Some(estimate.scale * self.unit)
    }

    fn typical_residual(&self, estimate: &ScaledResiduals) -> Option<f64> {
        Some(estimate.scale / self.typical_root)
    }
}

impl RobustLoss for Huber {
    #[inline]
    fn working_weight(&self, estimate: &ScaledResiduals, least: f64, row: usize) -> f64 {
        self.weight(estimate.scale.max(least * self.typical_root), row, estimate.residuals[row])
    }

    fn rounding(&self, target: usize) -> f64 {
        self.floors[target] / self.typical_root
    }
}
