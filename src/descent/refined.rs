//! Newton's step for a table with few rows for its columns. It comes from a factor in float64, and
//! is refined against the rows in two words (Björck 1987).

use std::sync::Arc;

use super::{Gradient, Rule, SmallerSide};
use crate::error::Result;
use crate::objective::{Context, FinePoint, FromRows, Position, Squared};

type Rows = FromRows<Squared>;
type Objective = crate::objective::Objective<Rows>;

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

impl Rule<Rows> for Refined {
    /// It starts from 0, since any other start would leave its part in the null space.
    fn step(
        &mut self,
        objective: &Objective,
        at: &mut Position<Rows>,
        cx: Context,
    ) -> Result<Gradient> {
        if self.distance.is_some() {
            return Ok(Gradient::Updated);
        }
        let (side, coordinates, weights) =
            (&self.side, &objective.coordinates, &objective.source.weights);
        let (mut point, mut dual) =
            (FinePoint::zeros(objective.features()), vec![0.0; weights.values.len()]);
        let (mut errors, mut last) =
            (side.errors(objective, &point, Some(at.target)), f64::INFINITY);
        for _ in 0..MOST_ROUNDS {
            cx.workers.check()?;
            let correction = side.correction(objective, &point, &errors, &mut dual);
            point.add_scaled(-1.0, &correction);
            errors = side.errors(objective, &point, Some(at.target));
            let norm = coordinates
                .norm(point.coef.rounded())
                .max(f64::EPSILON * coordinates.target_size(at.target));
            last = coordinates.norm(correction.coef.rounded()) / norm;
            if last <= LAST_CORRECTION {
                break;
            }
        }
        let squares: f64 = errors
            .rounded()
            .iter()
            .zip(&weights.values)
            .map(|(error, weight)| weight * error * error)
            .sum();
        at.loss = squares / weights.total + objective.penalty.doubled(point.coef.rounded());
        at.gradient = side.gradient(objective, &point, &errors).rounded();
        at.move_to(&point);
        self.distance = Some(if last <= LAST_CORRECTION { 0.0 } else { last });
        Ok(Gradient::Updated)
    }

    fn distance(&mut self, _: &Objective, _: &mut Position<Rows>, _: Context) -> Result<f64> {
        Ok(self.distance.unwrap_or(f64::MAX))
    }
}
