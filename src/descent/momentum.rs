//! Nesterov's method, in its proximal form (Beck and Teboulle 2009), with the gradient restart
//! of O'Donoghue and Candès (2015).
//!
//! The step is taken from a point ahead of θ. The gradient is linear in θ, so the one there is
//! extrapolated from the last two and costs no evaluation.

use super::gradient::descend;
use super::rule::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, Objective, Point, Position, Source};

pub struct Momentum {
    rate: f64,
    steps_since_restart: f64,
    previous: Point,
    previous_gradient: Point,
    ahead: Point,
    gradient_ahead: Point,
}

impl Momentum {
    pub fn new(rate: f64, features: usize) -> Self {
        let [previous, previous_gradient, ahead, gradient_ahead] =
            std::array::from_fn(|_| Point::zeros(features));
        Self { rate, steps_since_restart: 0.0, previous, previous_gradient, ahead, gradient_ahead }
    }
}

impl<S: Source> Rule<S> for Momentum {
    fn step(
        &mut self,
        objective: &Objective<S>,
        at: &mut Position<S>,
        _: Context,
    ) -> Result<Gradient> {
        let Self { previous, previous_gradient, ahead, gradient_ahead, .. } = self;
        if self.steps_since_restart > 1.0
            && objective.rise(previous, &at.point, previous_gradient, &at.gradient) > 0.0
        {
            // Taking the step back makes every rate that plain descent survives safe here too.
            at.point.assign(previous);
            at.gradient.assign(previous_gradient);
            self.steps_since_restart = 0.0;
        }

        let momentum = self.steps_since_restart / (self.steps_since_restart + 3.0);
        let extrapolate = |ahead: &mut Point, now: &Point, before: &mut Point| {
            ahead.assign(now);
            ahead.combine(before, |now, before| now + momentum * (now - before));
            before.assign(now);
        };
        extrapolate(ahead, &at.point, previous);
        extrapolate(gradient_ahead, &at.gradient, previous_gradient);
        at.point.assign(ahead);
        descend(objective, &mut at.point, gradient_ahead, self.rate);

        let now = &at.point;
        let scales = &objective.step_scales;
        let against = |ahead: f64, now: f64, before: f64, scale: f64| {
            if scale > 0.0 { (ahead - now) / scale * (now - before) } else { 0.0 }
        };
        let of_coef = (0..now.coef.len())
            .map(|j| against(ahead.coef[j], now.coef[j], previous.coef[j], scales.coef[j]));
        let uphill =
            of_coef.sum::<f64>() + against(ahead.bias, now.bias, previous.bias, scales.bias);
        self.steps_since_restart = if uphill > 0.0 { 0.0 } else { self.steps_since_restart + 1.0 };
        Ok(Gradient::Stale)
    }
}
