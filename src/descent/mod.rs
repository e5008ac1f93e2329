//! The one descent loop. The solvers differ only in their rule for a step.

mod active_set;
mod conjugate;
mod fixed_signs;
mod gradient;
mod momentum;
mod newton;
mod preconditioner;
mod reweighted;
mod rules;
mod start;
mod stochastic;
mod stopping;
mod subproblem;
mod working_set;

use std::sync::atomic::Ordering::Relaxed;

pub use rules::{Plan, rules};
pub use start::starting_points;
pub use stopping::{StopReason, Stopping};

use crate::error::{Result, reserve};
use crate::objective::{Context, Objective, Position};

/// How one solver moves the point.
pub trait Rule: Send + Sync {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient>;
}

/// What a step left of the gradient and the loss.
#[derive(PartialEq)]
pub enum Gradient {
    Stale,
    Updated,
}

/// One target's way down. Targets share the loop but nothing else.
struct Track {
    at: Position,
    rule: Box<dyn Rule>,
    distance: f64,
}

pub struct Descent {
    pub objective: Objective,
    tracks: Vec<Track>,
    pub stopping: Stopping,
    /// Entry k is the loss after k steps.
    pub losses: Vec<f64>,
}

/// A moment of the descent, in the user's units. Each vector holds every target's values in turn.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub iteration: usize,
    pub coef: Vec<f64>,
    pub intercept: Vec<f64>,
    pub loss: f64,
    /// Of half the loss, with the intercept last.
    pub gradient: Vec<f64>,
}

impl Descent {
    pub fn new(
        objective: Objective,
        starts: Vec<Vec<f64>>,
        rules: Vec<Box<dyn Rule>>,
        stopping: Stopping,
        cx: Context,
    ) -> Result<Self> {
        let mut tracks = Vec::new();
        for (target, (theta, rule)) in starts.into_iter().zip(rules).enumerate() {
            cx.workers.check()?;
            let mut at = Position::new(target, theta);
            objective.evaluate(&mut at, cx)?;
            tracks.push(Track { distance: objective.distance(&at), at, rule });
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

    /// Step, take the new gradient, record.
    pub fn step(&mut self, cx: Context) -> Result<()> {
        for Track { at, rule, distance } in &mut self.tracks {
            cx.workers.check()?;
            if self.stopping.is_close(*distance) {
                continue;
            }
            if rule.step(&self.objective, at, cx)? == Gradient::Stale {
                self.objective.evaluate(at, cx)?;
            }
            *distance = self.objective.distance(at);
        }
        self.record()
    }

    /// Counts as a step: a share of the way to another descent in the same coordinates.
    pub fn move_towards(&mut self, other: &Self, share: f64, cx: Context) -> Result<()> {
        for (Track { at, distance, .. }, there) in self.tracks.iter_mut().zip(other.positions()) {
            at.theta
                .iter_mut()
                .zip(&there.theta)
                .for_each(|(here, there)| *here = there + (1.0 - share) * (*here - there));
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

    pub fn positions(&self) -> impl Iterator<Item = &Position> {
        self.tracks.iter().map(|track| &track.at)
    }

    /// With `tidy`, dependent columns get their least-norm coefficients.
    pub fn snapshot(&self, tidy: bool) -> Step {
        let mut step = Step { iteration: self.iteration(), loss: self.loss(), ..Step::default() };
        for at in self.positions() {
            let (coef, intercept) = self.objective.report(at, tidy);
            step.coef.extend(coef);
            step.intercept.push(intercept);
            step.gradient.extend(self.objective.report_gradient(at));
        }
        step
    }
}
