//! What a solver must give the loop, and what a source of gradients must give the solvers.

use crate::error::Result;
use crate::objective::{Context, Objective, Position, Source};
use crate::solve::Gram;

/// How one solver moves the point.
pub trait Rule<S: Source>: Send + Sync {
    fn step(
        &mut self,
        objective: &Objective<S>,
        at: &mut Position<S>,
        cx: Context,
    ) -> Result<Gradient>;

    /// The relative distance from the optimum. A rule may know it better than the gradient tells.
    fn distance(
        &mut self,
        objective: &Objective<S>,
        at: &mut Position<S>,
        _: Context,
    ) -> Result<f64> {
        Ok(objective.gradient_distance(at))
    }
}

/// What a step left of the gradient and the loss.
#[derive(PartialEq)]
pub enum Gradient {
    Stale,
    Updated,
}

/// How the loop moves some targets together. Most rules take one, and those that take several share
/// each reading of a matrix among them.
pub trait JointRule<S: Source>: Send + Sync {
    fn targets(&self) -> usize;

    /// Brings the gradients and the losses up to date at points that no step has led to.
    fn evaluate(
        &mut self,
        objective: &Objective<S>,
        positions: &mut [Position<S>],
        cx: Context,
    ) -> Result<()> {
        positions.iter_mut().try_for_each(|at| objective.evaluate(at, cx))
    }

    /// Leaves the gradients and the losses up to date.
    fn step(
        &mut self,
        objective: &Objective<S>,
        positions: &mut [Position<S>],
        cx: Context,
    ) -> Result<()>;

    /// That of the farthest.
    fn distance(
        &mut self,
        objective: &Objective<S>,
        positions: &mut [Position<S>],
        cx: Context,
    ) -> Result<f64>;
}

pub struct OneTarget<S: Source>(pub Box<dyn Rule<S>>);

impl<S: Source> JointRule<S> for OneTarget<S> {
    fn targets(&self) -> usize {
        1
    }

    fn step(
        &mut self,
        objective: &Objective<S>,
        positions: &mut [Position<S>],
        cx: Context,
    ) -> Result<()> {
        match self.0.step(objective, &mut positions[0], cx)? {
            Gradient::Stale => objective.evaluate(&mut positions[0], cx),
            Gradient::Updated => Ok(()),
        }
    }

    fn distance(
        &mut self,
        objective: &Objective<S>,
        positions: &mut [Position<S>],
        cx: Context,
    ) -> Result<f64> {
        self.0.distance(objective, &mut positions[0], cx)
    }
}

/// Between them they take every target, in order.
pub type Rules<S> = Vec<Box<dyn JointRule<S>>>;

pub fn for_targets<S: Source, R: Rule<S> + 'static>(
    targets: usize,
    rule: impl Fn() -> R,
) -> Rules<S> {
    (0..targets).map(|_| Box::new(OneTarget(Box::new(rule()))) as _).collect()
}

/// A source of gradients, with the rules that suit it.
pub trait Solvable: Source + Clone {
    /// What "auto" means: as much of the curvature as the objective lets a step use.
    fn automatic(
        objective: &Objective<Self>,
        targets: usize,
        tol: f64,
        cx: Context,
    ) -> Result<Rules<Self>>;

    /// Adds what a rule that follows the gradient alone needs on this source.
    fn assisted(
        rule: Box<dyn Rule<Self>>,
        objective: &Objective<Self>,
        tol: f64,
    ) -> Box<dyn Rule<Self>>;

    /// The mean squared error at a point.
    fn mean_square(objective: &Objective<Self>, at: &Position<Self>, _: Context) -> Result<f64> {
        Ok((at.loss - objective.penalty.doubled(at.point.coefs())).max(0.0))
    }

    /// The normal equations of some columns, for an objective that has not factored them all.
    fn gram_of(_: &Objective<Self>, _columns: &[usize], _: Context) -> Result<Option<Gram>> {
        Ok(None)
    }
}
