//! Nesterov's method, in its proximal form (Beck and Teboulle 2009), with the gradient restart
//! of O'Donoghue and Candès (2015).
//!
//! The step is taken from a point ahead of θ. The gradient is linear in θ, so the one there is
//! extrapolated from the last two and costs no evaluation.

use super::gradient::descend;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, Objective, Position};

pub struct Momentum {
    rate: f64,
    steps_since_restart: f64,
    previous_theta: Vec<f64>,
    previous_gradient: Vec<f64>,
}

impl Momentum {
    pub fn new(rate: f64) -> Self {
        Self {
            rate,
            steps_since_restart: 0.0,
            previous_theta: Vec::new(),
            previous_gradient: Vec::new(),
        }
    }

    /// Judged from the gradients: near the optimum, the losses differ by less than their rounding.
    fn loss_rose(&self, objective: &Objective, at: &Position) -> bool {
        let rise = |j: usize| {
            let (now, before) = (at.theta[j], self.previous_theta[j]);
            let l1 = objective.penalty.l1.get(j).unwrap_or(&0.0);
            at.gradient[j].midpoint(self.previous_gradient[j]) * (now - before)
                + l1 * (now.abs() - before.abs())
        };
        (0..at.theta.len()).map(rise).sum::<f64>() > 0.0
    }
}

impl Rule for Momentum {
    fn step(&mut self, objective: &Objective, at: &mut Position, _: Context) -> Result<Gradient> {
        if self.steps_since_restart > 1.0 && self.loss_rose(objective, at) {
            // Taking the step back makes every rate that plain descent survives safe here too.
            at.theta.clone_from(&self.previous_theta);
            at.gradient.clone_from(&self.previous_gradient);
            self.steps_since_restart = 0.0;
        }

        let momentum = self.steps_since_restart / (self.steps_since_restart + 3.0);
        let look_ahead = |now: &[f64], before: &[f64]| -> Vec<f64> {
            let before = if momentum > 0.0 { before } else { now };
            now.iter().zip(before).map(|(now, before)| now + momentum * (now - before)).collect()
        };
        let ahead = look_ahead(&at.theta, &self.previous_theta);
        let gradient = look_ahead(&at.gradient, &self.previous_gradient);
        self.previous_theta = std::mem::replace(&mut at.theta, ahead.clone());
        self.previous_gradient.clone_from(&at.gradient);
        descend(objective, &mut at.theta, &gradient, self.rate);

        let moving = (0..ahead.len()).filter(|&j| objective.step_scales[j] > 0.0);
        let uphill: f64 = moving
            .map(|j| {
                (ahead[j] - at.theta[j]) / objective.step_scales[j]
                    * (at.theta[j] - self.previous_theta[j])
            })
            .sum();
        self.steps_since_restart = if uphill > 0.0 { 0.0 } else { self.steps_since_restart + 1.0 };
        Ok(Gradient::Stale)
    }
}
