//! The textbook step: θ ← θ − rate · gradient, then the penalty's proximal step.

use super::rule::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, Objective, Point, Position, Source};

pub struct GradientStep {
    pub rate: f64,
}

impl<S: Source> Rule<S> for GradientStep {
    fn step(
        &mut self,
        objective: &Objective<S>,
        at: &mut Position<S>,
        _: Context,
    ) -> Result<Gradient> {
        descend(objective, &mut at.point, &at.gradient, self.rate);
        Ok(Gradient::Stale)
    }
}

pub fn descend<S>(objective: &Objective<S>, point: &mut Point, gradient: &Point, rate: f64) {
    let scales = &objective.step_scales;
    let slopes = gradient.coefs();
    let coef_scales = scales.coefs();
    objective.penalty.step_within_sum(point.coefs_mut(), |j, coef, multiplier| {
        let step_size = rate * coef_scales[j];
        objective.penalty.prox(j, coef - step_size * (slopes[j] + multiplier), step_size)
    });
    point.bias -= rate * scales.bias * gradient.bias;
}
