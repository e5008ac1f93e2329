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
    previous_loss: f64,
}

impl Momentum {
    pub fn new(rate: f64) -> Self {
        Self {
            rate,
            steps_since_restart: 0.0,
            previous_theta: Vec::new(),
            previous_gradient: Vec::new(),
            previous_loss: f64::INFINITY,
        }
    }
}

impl Rule for Momentum {
    fn step(&mut self, objective: &Objective, at: &mut Position, _: Context) -> Result<Gradient> {
        let overshot =
            self.steps_since_restart > 1.0 && at.loss > self.previous_loss * (1.0 + 1e-12);
        if overshot && at.scale.is_none() {
            // Taking the step back makes every rate that plain descent survives safe here too.
            // Huber's loss can also rise because its scale did, so there the step stands.
            at.theta.clone_from(&self.previous_theta);
            at.gradient.clone_from(&self.previous_gradient);
        }
        if overshot {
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
        self.previous_loss = at.loss;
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
