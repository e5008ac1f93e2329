//! Newton's step for a table with few rows for its columns. It comes from a factor in float64, and
//! is refined against the rows in two words (Björck 1987).

use std::sync::Arc;

use super::smaller_side::SmallerSide;
use crate::descent::rule::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, FinePoint, Position, SquaredRows};

type Objective = crate::objective::Objective<SquaredRows>;

/// Each round gains at least four digits.
const MOST_ROUNDS: usize = 8;
/// After a correction this small beside the solution, the error left is below float64's rounding.
const LAST_CORRECTION: f64 = 1e-11;

pub struct Refined {
    side: Arc<SmallerSide>,
    /// The size of the last correction, once there has been a step.
    distance: Option<f64>,
}

impl Refined {
    pub fn new(side: Arc<SmallerSide>) -> Self {
        Self { side, distance: None }
    }
}

impl Rule<SquaredRows> for Refined {
    /// It starts from 0, since any other start would leave its part in the null space.
    fn step(
        &mut self,
        objective: &Objective,
        at: &mut Position<SquaredRows>,
        cx: Context,
    ) -> Result<Gradient> {
        if self.distance.is_some() {
            return Ok(Gradient::Updated);
        }
        let side = &self.side;
        let coordinates = &objective.coordinates;
        let weights = &objective.source.weights;
        let mut point = FinePoint::zeros(objective.features());
        let mut dual = vec![0.0; weights.values.len()];
        let mut residuals = side.residuals(objective, &point, Some(at.target));
        let mut last = f64::INFINITY;
        for _ in 0..MOST_ROUNDS {
            cx.workers.check()?;
            let correction = side.correction(objective, &point, &residuals, &mut dual);
            point.add_scaled(-1.0, &correction);
            residuals = side.residuals(objective, &point, Some(at.target));
            let norm = coordinates
                .norm(point.coef.rounded())
                .max(f64::EPSILON * coordinates.target_size(at.target));
            last = coordinates.norm(correction.coef.rounded()) / norm;
            if last <= LAST_CORRECTION {
                break;
            }
        }
        let squares: f64 = residuals
            .rounded()
            .iter()
            .zip(&weights.values)
            .map(|(residual, weight)| weight * residual * residual)
            .sum();
        at.loss = squares / weights.total + objective.penalty.doubled(point.coef.rounded());
        at.gradient = side.gradient(objective, &point, &residuals).rounded();
        at.move_to(&point);
        self.distance = Some(if last <= LAST_CORRECTION { 0.0 } else { last });
        Ok(Gradient::Updated)
    }

    fn distance(
        &mut self,
        _: &Objective,
        _: &mut Position<SquaredRows>,
        _: Context,
    ) -> Result<f64> {
        Ok(self.distance.unwrap_or(f64::MAX))
    }
}
