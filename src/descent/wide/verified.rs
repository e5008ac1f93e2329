//! Holds a gradient rule on a wide table to its word.
//!
//! With no factor to measure by, a small gradient may lie far from the optimum. So whenever the
//! rule seems near, the automatic solver finishes a copy of the descent, to see how much was left.

use crate::descent::minimise::minimise;
use crate::descent::rule::{Gradient, Rule, Solvable};
use crate::error::Result;
use crate::objective::{Context, NEAR, Objective, Point, Position};

/// The gradient must fall by this factor before it is checked again.
const RECHECK: f64 = 10.0;

pub struct Verified<S: Solvable> {
    rule: Box<dyn Rule<S>>,
    tol: f64,
    /// The gradient at the last check, and how many times farther than that the optimum was.
    checked_at: f64,
    magnification: f64,
}

impl<S: Solvable> Verified<S> {
    pub fn new(rule: Box<dyn Rule<S>>, tol: f64) -> Self {
        Self { rule, tol, checked_at: f64::INFINITY, magnification: 1.0 }
    }
}

impl<S: Solvable> Rule<S> for Verified<S> {
    fn step(
        &mut self,
        objective: &Objective<S>,
        at: &mut Position<S>,
        cx: Context,
    ) -> Result<Gradient> {
        self.rule.step(objective, at, cx)
    }

    fn distance(
        &mut self,
        objective: &Objective<S>,
        at: &mut Position<S>,
        cx: Context,
    ) -> Result<f64> {
        let gradient = self.rule.distance(objective, at, cx)?;
        let seems_near = gradient * self.magnification <= self.tol.max(NEAR);
        if seems_near && gradient > 0.0 && gradient * RECHECK < self.checked_at {
            self.checked_at = gradient;
            self.magnification = (change_left(objective, at, cx)? / gradient).max(1.0);
        }
        Ok(gradient * self.magnification)
    }
}

/// How far the predictions move on the way to the optimum, relative to y's size. Unlike the
/// coefficients, they are the same at every optimum.
fn change_left<S: Solvable>(
    objective: &Objective<S>,
    at: &Position<S>,
    cx: Context,
) -> Result<f64> {
    let coordinates = objective.coordinates.to_standardised();
    let twin =
        Objective::new(objective.source.clone(), coordinates, objective.penalty.clone(), None);
    let line = objective.coordinates.line(at.fine_point(), at.target);
    let optimum = minimise(twin.clone(), at.target, line.clone(), cx)?.line;
    let mut change = twin.coordinates.point(optimum, at.target);
    change.add_scaled(-1.0, &twin.coordinates.point(line, at.target));
    let change = change.rounded();
    let mut curved = Point::zeros(objective.features());
    twin.hessian_times(&change, &mut curved, cx)?;
    Ok(change.dot(&curved).abs().sqrt() / objective.coordinates.target_size(at.target))
}
