//! The one loop: stop? step, gradient, record.

use std::sync::atomic::Ordering::Relaxed;

use super::rule::{Gradient, Rule, Rules};
use super::stopping::{StopReason, Stopping};
use crate::error::{Result, reserve};
use crate::objective::{Context, Objective, Point, Position, Source};

pub struct Descent<S: Source> {
    pub objective: Objective<S>,
    tracks: Vec<Track<S>>,
    pub stopping: Stopping,
    /// Entry k is the loss after k steps.
    pub losses: Vec<f64>,
}

/// One target's way down. Targets share the loop but nothing else.
struct Track<S: Source> {
    at: Position<S>,
    rule: Box<dyn Rule<S>>,
    distance: f64,
}

impl<S: Source> Descent<S> {
    /// Steps until `verdict`, which sees the start and every step, has one.
    pub(super) fn run_until<T>(
        &mut self,
        cx: Context,
        mut verdict: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if let Some(verdict) = verdict(self)? {
                return Ok(verdict);
            }
            self.step(cx)?;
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

    fn record(&mut self) -> Result<()> {
        let loss = self.positions().map(|at| at.loss).sum::<f64>() / self.tracks.len() as f64;
        self.stopping.observe(loss);
        reserve(&mut self.losses, 1)?;
        self.losses.push(loss);
        Ok(())
    }

    /// A fit's own descent: it shows its progress, and ends when a stopping rule says so.
    pub fn run(
        &mut self,
        cx: Context,
        mut watch: impl FnMut(&Self) -> Result<()>,
    ) -> Result<StopReason> {
        self.run_until(cx, |descent| {
            cx.workers.steps.store(descent.iteration(), Relaxed);
            watch(descent)?;
            Ok(descent.stop_reason())
        })
    }

    /// Takes a start and a rule for each target.
    pub fn new(
        objective: Objective<S>,
        starts: Vec<Point>,
        rules: Rules<S>,
        stopping: Stopping,
        cx: Context,
    ) -> Result<Self> {
        let mut tracks = Vec::new();
        for (target, (start, rule)) in starts.into_iter().zip(rules).enumerate() {
            tracks.push(Track::new(&objective, target, start, rule, cx)?);
        }
        Self::of_tracks(objective, tracks, stopping)
    }

    pub(super) fn of_target(
        objective: Objective<S>,
        target: usize,
        start: Point,
        rule: Box<dyn Rule<S>>,
        stopping: Stopping,
        cx: Context,
    ) -> Result<Self> {
        let track = Track::new(&objective, target, start, rule, cx)?;
        Self::of_tracks(objective, vec![track], stopping)
    }

    fn of_tracks(
        objective: Objective<S>,
        tracks: Vec<Track<S>>,
        stopping: Stopping,
    ) -> Result<Self> {
        let mut descent = Self { objective, tracks, stopping, losses: Vec::new() };
        descent.record()?;
        Ok(descent)
    }

    /// Counts as a step: a share of the way to another descent in the same coordinates.
    pub fn move_towards(&mut self, other: &Self, share: f64, cx: Context) -> Result<()> {
        for (Track { at, rule, distance }, there) in self.tracks.iter_mut().zip(other.positions()) {
            at.rounded()
                .combine(&there.point, |here, there| there + (1.0 - share) * (here - there));
            self.objective.evaluate(at, cx)?;
            *distance = rule.distance(&self.objective, at, cx)?;
        }
        self.record()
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

    /// Of a descent of one target.
    pub(super) fn position(&self) -> &Position<S> {
        &self.tracks[0].at
    }
}

impl<S: Source> Track<S> {
    fn new(
        objective: &Objective<S>,
        target: usize,
        start: Point,
        mut rule: Box<dyn Rule<S>>,
        cx: Context,
    ) -> Result<Self> {
        cx.workers.check()?;
        let mut at = objective.position(target, start, cx)?;
        let distance = rule.distance(objective, &mut at, cx)?;
        Ok(Self { at, rule, distance })
    }
}
