//! The textbook step: θ ← θ − rate · gradient, then the penalty's pull towards 0.

use super::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, Objective, Position};

pub struct GradientStep {
    pub rate: f64,
}

impl Rule for GradientStep {
    fn step(&mut self, objective: &Objective, at: &mut Position, _: Context) -> Result<Gradient> {
        descend(objective, &mut at.theta, &at.gradient, self.rate);
        Ok(Gradient::Stale)
    }
}

pub fn descend(objective: &Objective, theta: &mut [f64], gradient: &[f64], rate: f64) {
    for (j, (theta, slope)) in theta.iter_mut().zip(gradient).enumerate() {
        let rate = rate * objective.step_scales[j];
        *theta = objective.penalty.shrink(j, *theta - rate * slope, rate);
    }
}
