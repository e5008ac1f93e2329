//! Holds a gradient rule on a wide table to its word.
//!
//! With no factor to measure by, a small gradient may lie far from the optimum. So whenever the
//! rule seems near, the automatic solver finishes a copy of the descent, to see how much was left.

use super::{Descent, Gradient, Rule, Solvable, Stopping};
use crate::error::Result;
use crate::objective::{Context, FromRows, Loss, NEAR, Objective, Point, Position};

/// The gradient must fall by this factor before it is checked again.
const RECHECK: f64 = 10.0;

pub struct Verified<L: Loss> {
    rule: Box<dyn Rule<FromRows<L>>>,
    tol: f64,
    /// The gradient at the last check, and how many times farther than that the optimum was.
    checked_at: f64,
    magnification: f64,
}

impl<L: Loss> Verified<L> {
    pub fn new(rule: Box<dyn Rule<FromRows<L>>>, tol: f64) -> Self {
        Self { rule, tol, checked_at: f64::INFINITY, magnification: 1.0 }
    }
}

impl<L: Loss> Rule<FromRows<L>> for Verified<L>
where
    FromRows<L>: Solvable<Loss = L>,
{
    fn step(
        &mut self,
        objective: &Objective<FromRows<L>>,
        at: &mut Position<FromRows<L>>,
        cx: Context,
    ) -> Result<Gradient> {
        self.rule.step(objective, at, cx)
    }

    fn distance(
        &mut self,
        objective: &Objective<FromRows<L>>,
        at: &mut Position<FromRows<L>>,
        cx: Context,
    ) -> Result<f64> {
        let gradient = self.rule.distance(objective, at, cx)?;
        let seems_near = gradient * self.magnification <= self.tol.max(NEAR);
        if seems_near && gradient > 0.0 && gradient * RECHECK < self.checked_at {
            (self.checked_at, self.magnification) =
                (gradient, (change_left(objective, at, cx)? / gradient).max(1.0));
        }
        Ok(gradient * self.magnification)
    }
}

/// How far the predictions move on the way to the optimum, relative to y's spread. Unlike the
/// coefficients, they are the same at every optimum.
fn change_left<L: Loss>(
    objective: &Objective<FromRows<L>>,
    at: &Position<FromRows<L>>,
    cx: Context,
) -> Result<f64>
where
    FromRows<L>: Solvable<Loss = L>,
{
    let (coordinates, stopping) =
        (objective.coordinates.to_standardised(), Stopping::automatic(true));
    let start = coordinates
        .point(objective.coordinates.line(at.fine_point(), at.target), at.target)
        .rounded();
    let twin =
        Objective::new(objective.source.clone(), coordinates, objective.penalty.clone(), None);
    let rule = Solvable::automatic(&twin, stopping.tol, cx)?.swap_remove(at.target);
    let mut descent = Descent::of_tracks(twin, [(at.target, start.clone(), rule)], stopping, cx)?;
    while descent.stop_reason().is_none() {
        descent.step(cx)?;
    }
    let (mut change, mut curved) = (start, Point::zeros(objective.features()));
    change.combine(&descent.tracks[0].at.point, |from, to| to - from);
    descent.objective.curve(&change, &mut curved, cx)?;
    Ok(change.dot(&curved).abs().sqrt() / objective.coordinates.target_size(at.target))
}
