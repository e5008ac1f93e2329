//! Preconditioned conjugate gradients (Hestenes and Stiefel 1952): the step for a quadratic that
//! is too wide to factor. Each costs one pass over the rows.

use std::sync::Arc;

use super::preconditioner::Preconditioner;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::dot;
use crate::objective::{Context, Objective, Position};

/// The gradient is updated from step to step and drifts, so it is taken afresh this often.
const REFRESH: usize = 50;

pub struct Conjugate {
    preconditioner: Arc<Preconditioner>,
    tol: f64,
    direction: Vec<f64>,
    previous_fall: f64,
    steps: usize,
}

impl Conjugate {
    pub fn new(preconditioner: Arc<Preconditioner>, tol: f64) -> Self {
        Self { preconditioner, tol, direction: Vec::new(), previous_fall: f64::INFINITY, steps: 0 }
    }
}

impl Rule for Conjugate {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let uphill = self.preconditioner.apply(objective, &at.gradient, cx)?;
        let fall = dot(&uphill, &at.gradient);
        let memory = fall / std::mem::replace(&mut self.previous_fall, fall);
        self.direction.resize(uphill.len(), 0.0);
        self.direction.iter_mut().zip(uphill).for_each(|(d, uphill)| *d = memory * *d - uphill);

        let mut curved = vec![0.0; self.direction.len()];
        objective.curve(&self.direction, &mut curved, cx)?;
        let slope = dot(&self.direction, &at.gradient);
        let length = -slope / dot(&self.direction, &curved);
        // At the limit of rounding, the gradient is noise that would only lead along flat directions.
        if !length.is_finite() || objective.distance(at) < 1e-15 {
            (self.direction, self.previous_fall) = (Vec::new(), f64::INFINITY);
            return Ok(Gradient::Stale);
        }
        for (j, curved) in curved.iter().enumerate() {
            at.theta[j] += length * self.direction[j];
            at.gradient[j] += length * curved;
        }
        at.loss = (at.loss + length * slope).max(0.0);

        self.steps += 1;
        let is_due = self.steps.is_multiple_of(REFRESH) || objective.distance(at) <= self.tol;
        Ok(if is_due { Gradient::Stale } else { Gradient::Updated })
    }
}
