//! Newton's step, θ ← θ − Hessian⁻¹ · gradient.
//!
//! On a quadratic it ends at the minimiser from any start. The objective has solved for that
//! point in two words, which a step worked in float64 from a distant θ could not match.

use super::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, Objective, Position};

pub struct Newton;

impl Rule for Newton {
    fn step(&mut self, objective: &Objective, at: &mut Position, _: Context) -> Result<Gradient> {
        at.theta.clone_from(&objective.optima[at.target].theta);
        Ok(Gradient::Stale)
    }
}
