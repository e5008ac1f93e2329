//! An approximate inverse of the Hessian, for tables too wide to factor it.
//!
//! With more rows than columns it is the inverse diagonal. With fewer, it starts from the
//! inverse of the ridge term, which keeps every step on the way to the least-norm answer; a short
//! table then adds the rest through Woodbury's identity, on the n×n side.

use super::row_side::RowSide;
use crate::error::Result;
use crate::objective::{Context, Point, SquaredRows, average_scores};
use crate::plan::has_row_side;

type Objective = crate::objective::Objective<SquaredRows>;

/// The most that the data's curvature may exceed the diagonal: Woodbury's identity cancels
/// this many digits. A smaller ridge is raised to match, which costs only a few more steps.
const MOST_EXCESS: f64 = 1e8;
/// Without the n×n side, how far a column's curvature may be from the median's.
const MOST_IMBALANCE: f64 = 1e3;
/// A smaller ridge, beside its column's variance, is lost even in two words.
const LEAST_RIDGE: f64 = 1e-30;

pub struct Preconditioner {
    diagonal: Point,
    row_side: Option<RowSide>,
    /// How much it can magnify a gradient's rounding, which lies along flat directions too.
    pub noise_gain: f64,
}

impl Preconditioner {
    pub fn diagonal(objective: &Objective) -> Self {
        Self { diagonal: objective.step_scales.clone(), row_side: None, noise_gain: 1.0 }
    }

    pub fn new(objective: &Objective, cx: Context) -> Result<Self> {
        let varying = || objective.coordinates.varying();
        if objective.source.weights.live > varying().count() {
            return Ok(Self::diagonal(objective));
        }
        let (mut diagonal, excess) = inverse_ridge(objective);
        if has_row_side(cx.rows()?) {
            varying().for_each(|j| diagonal.coef[j] *= (MOST_EXCESS / excess).min(1.0));
            let row_side = RowSide::new(objective, diagonal.coefs(), true, 0.0, cx)?;
            let noise_gain = excess.clamp(1.0, MOST_EXCESS).sqrt();
            return Ok(Self { diagonal, row_side, noise_gain });
        }
        // Brings the median curvature to 1, the bias's, and reins in columns in far-off units.
        let mut curvatures: Vec<_> =
            varying().map(|j| diagonal.coef[j] / objective.step_scales.coef[j]).collect();
        let middle = curvatures.len() / 2;
        let median = *curvatures.select_nth_unstable_by(middle, f64::total_cmp).1;
        for j in varying() {
            let inverse = objective.step_scales.coef[j];
            diagonal.coef[j] = (diagonal.coef[j] / median)
                .clamp(inverse / MOST_IMBALANCE, inverse * MOST_IMBALANCE);
        }
        Ok(Self { diagonal, row_side: None, noise_gain: MOST_IMBALANCE.sqrt() })
    }

    pub fn apply(&self, objective: &Objective, gradient: &Point, cx: Context) -> Result<Point> {
        let mut scaled = gradient.clone();
        scaled.combine(&self.diagonal, |slope, inverse| slope * inverse);
        let Some(side) = &self.row_side else { return Ok(scaled) };
        let Objective { source, coordinates, .. } = objective;
        let bias = std::mem::take(&mut scaled.bias);
        let mut by_row = Vec::new();
        source.residuals(coordinates, &scaled, None).write(&mut by_row, cx)?;
        by_row.iter_mut().zip(&side.roots).for_each(|(value, root)| *value *= root);
        side.factor.solve(&mut by_row);
        average_scores(&source.weights, coordinates, &mut scaled, cx, |range, scores| {
            for (i, score) in range.zip(scores) {
                *score = by_row[i] * side.roots[i] * source.weights.total;
            }
            0.0
        })?;
        scaled.combine(gradient, |explained, slope| slope - explained);
        scaled.combine(&self.diagonal, |left, inverse| left * inverse);
        Ok(Point { bias, ..scaled })
    }
}

/// The inverse of the ridge term, with a slight one standing in where it is 0, and how far the
/// data's curvature exceeds it in all.
fn inverse_ridge(objective: &Objective) -> (Point, f64) {
    let spreads = &objective.coordinates.spreads;
    let ridge = objective.penalty.curvature();
    let total_variance: f64 = spreads.iter().map(|spread| spread * spread).sum();
    let unpenalised = ridge.iter().filter(|&&ridge| ridge == 0.0).count();
    let mut diagonal = objective.step_scales.clone();
    let mut excess = 0.0;
    for (j, variance) in spreads.iter().map(|spread| spread * spread).enumerate() {
        let stand_in =
            if unpenalised == ridge.len() { total_variance } else { variance * unpenalised as f64 };
        if variance > 0.0 {
            diagonal.coef[j] = if ridge[j] > 0.0 {
                ridge[j].max(LEAST_RIDGE * variance).recip()
            } else {
                MOST_EXCESS / stand_in
            };
            excess += variance * diagonal.coef[j];
        }
    }
    (diagonal, excess)
}
