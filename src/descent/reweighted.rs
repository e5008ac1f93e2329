//! The step for Huber's loss: iteratively reweighted least squares.
//!
//! Squared loss with each outlier's weight cut down lies above Huber's loss and touches it at θ,
//! so its minimiser is a safe next point, and the way there tells how far the optimum is.

use super::subproblem::Subproblem;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::dot;
use crate::moments::MOST_FEATURES;
use crate::objective::{Context, Objective, Position, Source};

#[derive(Default)]
pub struct Reweighted {
    has_begun: bool,
    /// The last full step in standardised units, and the share of it that was taken.
    previous: Option<(Vec<f64>, f64)>,
}

impl Reweighted {
    /// The scale moves with θ, which can make the steps swing back and forth for ever. Aitken's
    /// relaxation shortens those, and lengthens steps that keep one direction.
    fn relaxation(&mut self, step: Vec<f64>, most: f64) -> f64 {
        let share = self.previous.take().map_or(1.0, |(previous, share)| {
            let change: Vec<_> =
                previous.iter().zip(&step).map(|(before, now)| before - now).collect();
            let best = share * dot(&previous, &change) / dot(&change, &change);
            if best > 0.0 { best.clamp(0.01, most) } else { 1.0 }
        });
        self.previous = Some((step, share));
        share
    }
}

impl Rule for Reweighted {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let (Source::Huber(loss, huber), Some(scale)) = (&objective.source, at.scale) else {
            unreachable!("this rule is chosen for Huber loss alone")
        };
        // The first step is plain least squares: residuals from the start say nothing of outliers.
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let share = |i: usize| if is_first { 1.0 } else { huber.share(i, at.residuals[i], scale) };
        let weights = cx.rows()?.x.map_rows(cx.workers, |i| loss.weights[i] * share(i))?;
        let (coordinates, features) = (&objective.coordinates, objective.features());
        let reweighted = Subproblem {
            x: cx.rows()?.x,
            target: at.target,
            weights: &weights,
            penalty: &objective.penalty,
            penalty_weight: loss.total,
            fit_intercept: coordinates.fit_intercept,
            // Factoring a short, wide table's moments at every step would dwarf the rest.
            on_rows: features > MOST_FEATURES.min(256.max(2 * loss.weights.len())),
        };
        let (coef, intercept) = reweighted.improve(coordinates.line(&at.theta, at.target), cx)?;
        let goal = coordinates.theta(&coef, intercept, at.target);
        if is_first {
            at.theta = goal;
            return Ok(Gradient::Stale);
        }

        let spreads = coordinates.spreads.iter().chain([&1.0]);
        let step: Vec<_> = goal
            .iter()
            .zip(&at.theta)
            .zip(spreads)
            .map(|((to, from), s)| (to - from) * s)
            .collect();
        let length = (dot(&step, &step).sqrt() - huber.rounding(at.target)).max(0.0);
        at.known_distance = Some(length / (coordinates.norm(&goal) + huber.in_target_units(scale)));
        let share = self.relaxation(step, if objective.penalty.is_smooth() { 1.5 } else { 1.0 });
        for (theta, goal) in at.theta.iter_mut().zip(goal) {
            *theta = if goal == 0.0 { 0.0 } else { *theta + share * (goal - *theta) };
        }
        Ok(Gradient::Stale)
    }
}

/// A gradient rule on Huber's loss. Its steps are no longer than the scale, so where most rows
/// fit exactly it can't move, and reweighting takes over.
pub struct Unstalled {
    pub rule: Box<dyn Rule>,
    pub reweighted: Reweighted,
}

impl Rule for Unstalled {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        if objective.scale_has_vanished(at) {
            return self.reweighted.step(objective, at, cx);
        }
        at.known_distance = None;
        self.rule.step(objective, at, cx)
    }
}
