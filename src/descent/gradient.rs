//! The textbook step: θ ← θ − rate · gradient, then the penalty's pull towards 0.

use super::{Gradient, Rule};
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
    for (j, ((coef, slope), scale)) in
        point.coefs_mut().iter_mut().zip(gradient.coefs()).zip(scales.coefs()).enumerate()
    {
        *coef = objective.penalty.shrink(j, *coef - rate * scale * slope, rate * scale);
    }
    point.level -= rate * scales.level * gradient.level;
}
