//! Huber's loss, with the scale that R's `MASS::rlm` uses: the median absolute residual.

use super::{Context, Coordinates, Errors, Position, RowLoss};
use crate::data::Rows;
use crate::error::{Result, filled, reserve};

/// Where the loss turns linear, in scales: 95% efficient on normal noise.
const TUNING: f64 = 1.345;
/// The median absolute value of a standard normal variable.
const NORMAL_MEDIAN: f64 = 0.6745;

pub struct Huber {
    /// Each target's rounding. The scale stops there when most rows fit exactly.
    floors: Vec<f64>,
    /// Stands in for the scale that each point would get from its own residuals.
    pub held_scale: Option<f64>,
    root_weights: Vec<f64>,
    typical_root: f64,
}

fn median(values: impl Iterator<Item = f64>, most: usize) -> Result<Option<f64>> {
    let mut sample = Vec::new();
    reserve(&mut sample, most)?;
    sample.extend(values);
    let (count, middle) = (sample.len(), sample.len() / 2);
    if count == 0 {
        return Ok(None);
    }
    let (below, &mut upper, _) = sample.select_nth_unstable_by(middle, f64::total_cmp);
    let lower = if count % 2 == 0 { below.iter().copied().fold(f64::MIN, f64::max) } else { upper };
    Ok(Some(lower.midpoint(upper)))
}

impl Huber {
    /// Also moves the coordinates to each target's median.
    pub fn new(rows: &Rows, loss: &RowLoss, coordinates: &mut Coordinates) -> Result<Self> {
        let (mut y, mut root_weights) = (filled(0.0, rows.len())?, filled(0.0, rows.len())?);
        root_weights.iter_mut().zip(&loss.weights).for_each(|(root, weight)| *root = weight.sqrt());
        let typical_root =
            median(loss.live_rows().map(|i| root_weights[i]), y.len())?.unwrap_or(1.0);
        let mut floors = Vec::new();
        for (target, epsilon) in rows.y.epsilons().into_iter().enumerate() {
            rows.y.read_column(0..rows.len(), target, 0.0, &mut y);
            let values = || loss.live_rows().map(|i| y[i]);
            let typical_distance = |from: f64| {
                median(
                    values().map(|y| (y - from).abs()).filter(|&distance| distance > 0.0),
                    y.len(),
                )
            };
            let centre = median(values(), y.len())?.unwrap_or(0.0);
            let size = typical_distance(0.0)?;
            let spread = if coordinates.fit_intercept { typical_distance(centre)? } else { size };
            coordinates.set_target(target, centre, spread);
            floors.push((epsilon * size.unwrap_or(0.0) * typical_root).max(f64::MIN_POSITIVE));
        }
        Ok(Self { floors, held_scale: None, root_weights, typical_root })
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
            at.residuals = filled(0.0, count)?;
        }
        let errors = Errors { theta: &at.theta, target: Some(at.target), coordinates };
        loss.write_errors(errors, &mut at.residuals, cx)?;
        let residuals = &at.residuals;
        let sizes = loss.live_rows().map(|i| (self.root_weights[i] * residuals[i]).abs());
        let scale = match self.held_scale {
            Some(scale) => scale,
            None => {
                (median(sizes, count)?.unwrap_or(0.0) / NORMAL_MEDIAN).max(self.floors[at.target])
            }
        };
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
