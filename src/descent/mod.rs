//! The one descent loop. The solvers differ only in their rule for a step.

mod active_set;
mod conjugate;
mod exact_block;
mod face;
mod fixed_signs;
mod gradient;
mod momentum;
mod newton;
mod on_moments;
mod on_rows;
mod path;
mod pivots;
mod preconditioner;
mod refined;
mod reweighted;
mod row_side;
mod rules;
mod smaller_side;
mod start;
mod stochastic;
mod stopping;
mod subproblem;
mod uniqueness;
mod verified;
mod working_set;

use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array1, Array2};
pub use path::{OnMoments, OnRows, Walk};
pub use refined::Refined;
pub use rules::{Plan, rules};
pub use smaller_side::SmallerSide;
pub use start::starting_points;
pub use stopping::{StopReason, Stopping};
pub use uniqueness::unidentified;

use crate::error::{Result, reserve};
use crate::objective::{Context, Objective, Point, Position, Source};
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
        Ok(objective.distance(at))
    }
}

/// A rule for each target.
pub type Rules<S> = Vec<Box<dyn Rule<S>>>;

/// A source of gradients, with the rules that suit it. The choices are in `on_moments.rs`,
/// `on_rows.rs` and `reweighted.rs`, each of which builds on those before.
pub trait Solvable: Source {
    /// What "auto" means: as much of the curvature as the objective lets a step use.
    fn automatic(objective: &Objective<Self>, tol: f64, cx: Context) -> Result<Rules<Self>>;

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

pub fn for_targets<S: Source, R: Rule<S> + 'static>(
    objective: &Objective<S>,
    rule: impl Fn() -> R,
) -> Rules<S> {
    (0..objective.coordinates.targets()).map(|_| Box::new(rule()) as _).collect()
}

/// What a step left of the gradient and the loss.
#[derive(PartialEq)]
pub enum Gradient {
    Stale,
    Updated,
}

/// One target's way down. Targets share the loop but nothing else.
struct Track<S: Source> {
    at: Position<S>,
    rule: Box<dyn Rule<S>>,
    distance: f64,
}

pub struct Descent<S: Source> {
    pub objective: Objective<S>,
    tracks: Vec<Track<S>>,
    pub stopping: Stopping,
    /// Entry k is the loss after k steps.
    pub losses: Vec<f64>,
}

/// A moment of the descent, in the user's units, with a row for each target.
#[derive(Clone, Debug)]
pub struct Step {
    pub iteration: usize,
    pub coef: Array2<f64>,
    pub intercept: Array1<f64>,
    pub loss: f64,
    /// Of half the loss: for each coefficient, and then for the intercept.
    pub gradient: Array2<f64>,
}

impl<S: Source> Descent<S> {
    pub fn new(
        objective: Objective<S>,
        starts: Vec<Point>,
        rules: Rules<S>,
        stopping: Stopping,
        cx: Context,
    ) -> Result<Self> {
        let tracks = starts.into_iter().zip(rules).enumerate();
        Self::of_tracks(
            objective,
            tracks.map(|(target, (start, rule))| (target, start, rule)),
            stopping,
            cx,
        )
    }

    fn of_tracks(
        objective: Objective<S>,
        starts: impl IntoIterator<Item = (usize, Point, Box<dyn Rule<S>>)>,
        stopping: Stopping,
        cx: Context,
    ) -> Result<Self> {
        let mut tracks = Vec::new();
        for (target, start, mut rule) in starts {
            cx.workers.check()?;
            let mut at = objective.position(target, start, cx)?;
            tracks.push(Track { distance: rule.distance(&objective, &mut at, cx)?, at, rule });
        }
        let mut descent = Self { objective, tracks, stopping, losses: Vec::new() };
        descent.record()?;
        Ok(descent)
    }

    /// Steps until a stopping rule says so. `watch` sees the start and every step.
    pub fn run(
        &mut self,
        cx: Context,
        mut watch: impl FnMut(&Self) -> Result<()>,
    ) -> Result<StopReason> {
        loop {
            watch(self)?;
            if let Some(reason) = self.stop_reason() {
                return Ok(reason);
            }
            self.step(cx)?;
            cx.workers.steps.store(self.iteration(), Relaxed);
        }
    }

    /// Step, take the new gradient, judge it, record.
    pub fn step(&mut self, cx: Context) -> Result<()> {
        for Track { at, rule, distance } in &mut self.tracks {
            cx.workers.check()?;
            if self.stopping.is_close(*distance) {
                continue;
            }
            if rule.step(&self.objective, at, cx)? == Gradient::Stale {
                self.objective.evaluate(at, cx)?;
            }
            *distance = rule.distance(&self.objective, at, cx)?;
        }
        self.record()
    }

    /// Counts as a step: a share of the way to another descent in the same coordinates.
    pub fn move_towards(&mut self, other: &Self, share: f64, cx: Context) -> Result<()> {
        for (Track { at, distance, .. }, there) in self.tracks.iter_mut().zip(other.positions()) {
            at.rounded()
                .combine(&there.point, |here, there| there + (1.0 - share) * (here - there));
            self.objective.evaluate(at, cx)?;
            *distance = self.objective.distance(at);
        }
        self.record()
    }

    fn record(&mut self) -> Result<()> {
        let loss = self.positions().map(|at| at.loss).sum::<f64>() / self.tracks.len() as f64;
        self.stopping.observe(loss);
        reserve(&mut self.losses, 1)?;
        self.losses.push(loss);
        Ok(())
    }

    pub fn stop_reason(&self) -> Option<StopReason> {
        self.stopping.reason(self.iteration(), self.distance())
    }

    pub fn iteration(&self) -> usize {
        self.losses.len() - 1
    }

    pub fn loss(&self) -> f64 {
        self.losses[self.iteration()]
    }

    /// Of the target that is farthest from its optimum; the largest float if that is unknown.
    pub fn distance(&self) -> f64 {
        self.tracks.iter().map(|track| track.distance.min(f64::MAX)).fold(0.0, f64::max)
    }

    pub fn positions(&self) -> impl Iterator<Item = &Position<S>> {
        self.tracks.iter().map(|track| &track.at)
    }

    /// After the first step, dependent columns get their least-norm coefficients.
    pub fn snapshot(&self) -> Step {
        let (targets, features) = (self.tracks.len(), self.objective.features());
        let mut step = Step {
            iteration: self.iteration(),
            coef: Array2::zeros((targets, features)),
            intercept: Array1::zeros(targets),
            loss: self.loss(),
            gradient: Array2::zeros((targets, features + 1)),
        };
        for at in self.positions() {
            let line = self.objective.line(at, step.iteration > 0);
            step.coef.row_mut(at.target).assign(&ndarray::aview1(line.coef.rounded()));
            step.intercept[at.target] = line.level.hi;
            let slopes =
                step.gradient.row_mut(at.target).into_iter().zip(self.objective.line_gradient(at));
            slopes.for_each(|(out, slope)| *out = slope);
        }
        step
    }
}
