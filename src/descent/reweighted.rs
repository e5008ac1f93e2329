//! The step for Huber's loss: iteratively reweighted least squares.
//!
//! Squared loss with each outlier's weight cut down lies above Huber's loss and touches it at θ,
//! so its minimiser is a safe next point.

use super::subproblem::Subproblem;
use super::{Gradient, Rule};
use crate::error::{Result, filled};
use crate::moments::MOST_FEATURES;
use crate::objective::{Context, Objective, Position, Source};

#[derive(Default)]
pub struct Reweighted {
    weights: Vec<f64>,
}

impl Rule for Reweighted {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let (Source::Huber(loss, huber), Some(scale)) = (&objective.source, at.scale) else {
            unreachable!("this rule is chosen for Huber loss alone")
        };
        // The first step is plain least squares: residuals from the start say nothing of outliers.
        let is_first = self.weights.is_empty();
        if is_first {
            self.weights = filled(0.0, loss.weights.len())?;
            self.weights.copy_from_slice(&loss.weights);
        } else {
            for (i, weight) in self.weights.iter_mut().enumerate() {
                *weight = loss.weights[i] * huber.share(i, at.residuals[i], scale);
            }
        }
        let (coordinates, features) = (&objective.coordinates, objective.features());
        let reweighted = Subproblem {
            x: cx.rows()?.x,
            target: at.target,
            weights: &self.weights,
            penalty: &objective.penalty,
            penalty_weight: loss.total,
            fit_intercept: coordinates.fit_intercept,
        };
        let (coef, intercept) = reweighted.improve(coordinates.line(&at.theta, at.target), cx)?;
        let theta = coordinates.theta(&coef, intercept, at.target);

        // On moments the subproblem is solved outright, so a short step means a fixed point.
        if !is_first && features <= MOST_FEATURES {
            let change: Vec<_> = theta.iter().zip(&at.theta).map(|(new, old)| new - old).collect();
            let size = coordinates.norm(&theta) + coordinates.target_size(at.target);
            at.known_distance = Some(coordinates.norm(&change).hypot(change[features]) / size);
        }
        at.theta = theta;
        Ok(Gradient::Stale)
    }
}
