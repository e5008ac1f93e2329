//! Huber's loss, with the scale that R's `MASS::rlm` uses: the median absolute residual.

use super::{Context, Coordinates, Errors, Position, RowLoss};
use crate::data::Rows;
use crate::error::{Result, zeros};
use crate::kernels::Workers;

/// Where the loss turns linear, in scales: 95% efficient on normal noise.
const TUNING: f64 = 1.345;
/// The median absolute value of a standard normal variable.
const NORMAL_MEDIAN: f64 = 0.6745;
const SAMPLE: usize = 1 << 14;

pub struct Huber {
    /// Each target's rounding. The scale stops there when most rows fit exactly.
    floors: Vec<f64>,
    /// Stands in for the scale that each point would get from its own residuals.
    pub held_scale: Option<f64>,
    root_weights: Vec<f64>,
    typical_root: f64,
}

/// The median of the `count` smallest values.
fn median(mut values: Vec<f64>, count: usize) -> Option<f64> {
    if count == 0 {
        return None;
    }
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    let lower = if count.is_multiple_of(2) {
        below.iter().copied().fold(f64::MIN, f64::max)
    } else {
        upper
    };
    Some(lower.midpoint(upper))
}

impl Huber {
    /// Also moves the coordinates to each target's median.
    pub fn new(
        rows: &Rows,
        loss: &RowLoss,
        coordinates: &mut Coordinates,
        workers: &Workers,
    ) -> Result<Self> {
        // These medians only set units, so a sample of the rows will do.
        let rough_median = |value: &dyn Fn(usize) -> Option<f64>| {
            workers.check()?;
            let sample: Vec<_> =
                loss.live_rows().filter_map(value).step_by(rows.len() / SAMPLE + 1).collect();
            let count = sample.len();
            Ok(median(sample, count))
        };
        let root_weights = rows.x.map_rows(workers, |i| loss.weights[i].sqrt())?;
        let typical_root = rough_median(&|i| Some(root_weights[i]))?.unwrap_or(1.0);
        let mut floors = Vec::new();
        for (target, epsilon) in rows.y.epsilons().into_iter().enumerate() {
            let y = rows.y.copy_column(target, workers)?;
            let typical_distance =
                |from: f64| rough_median(&|i| (y[i] != from).then(|| (y[i] - from).abs()));
            let centre = rough_median(&|i| Some(y[i]))?.unwrap_or(0.0);
            let size = typical_distance(0.0)?;
            let spread = if coordinates.fit_intercept { typical_distance(centre)? } else { size };
            coordinates.set_target(target, centre, spread);
            floors.push((epsilon * size.unwrap_or(0.0) * typical_root).max(f64::MIN_POSITIVE));
        }
        Ok(Self { floors, held_scale: None, root_weights, typical_root })
    }

    fn scale(&self, residuals: &[f64], target: usize, loss: &RowLoss, cx: Context) -> Result<f64> {
        let size = |i: usize| match self.root_weights[i] {
            0.0 => f64::INFINITY,
            root => (root * residuals[i]).abs(),
        };
        let (sizes, live) = (cx.rows()?.x.map_rows(cx.workers, size)?, loss.live);
        let median = cx.workers.opaque(50 * sizes.len(), move || median(sizes, live))?;
        Ok((median.unwrap_or(0.0) / NORMAL_MEDIAN).max(self.floors[target]))
    }

    /// A scale is of weighted residuals; this is the residual of a typical row.
    pub fn in_target_units(&self, scale: f64) -> f64 {
        scale / self.typical_root
    }

    pub fn rounding(&self, target: usize) -> f64 {
        self.in_target_units(self.floors[target])
    }

    /// The share of its weight that a row keeps: 1 up to the threshold, and falling beyond it.
    #[inline]
    pub fn share(&self, row: usize, residual: f64, scale: f64) -> f64 {
        (TUNING * scale / (self.root_weights[row] * residual).abs()).min(1.0)
    }

    pub(super) fn evaluate(
        &self,
        at: &mut Position,
        loss: &RowLoss,
        coordinates: &Coordinates,
        cx: Context,
    ) -> Result<()> {
        let count = loss.weights.len();
        if at.residuals.len() != count {
            at.residuals = zeros(count)?;
        }
        let errors = Errors { theta: &at.theta, target: Some(at.target), coordinates };
        loss.write_errors(errors, &mut at.residuals, cx)?;
        let residuals = &at.residuals;
        let scale =
            self.held_scale.map_or_else(|| self.scale(residuals, at.target, loss, cx), Ok)?;
        at.scale = Some(scale);
        at.loss = loss.average_pulls(coordinates, &mut at.gradient, cx, |range, pulls| {
            let mut sum = 0.0;
            for (i, pull) in range.zip(pulls) {
                let share = self.share(i, residuals[i], scale);
                *pull = loss.weights[i] * share * residuals[i];
                // r² within the threshold k, and 2k|r| − k² beyond it.
                sum += *pull * residuals[i] * (2.0 - share);
            }
            sum
        })?;
        Ok(())
    }
}
