//! The one loop: stop? step, gradient, record.

use std::sync::atomic::Ordering::Relaxed;

use super::rule::{JointRule, Rules};
use super::stopping::{StopReason, Stopping};
use crate::error::{Result, reserve};
use crate::objective::{Context, Objective, Point, Position, Source};

/// With fewer multiplications in the gradients, a step is over before a thread would start.
const THREADED_STEP: usize = 1 << 21;

pub struct Descent<S: Source> {
    pub objective: Objective<S>,
    tracks: Vec<Track<S>>,
    pub stopping: Stopping,
    /// Entry k is the loss after k steps.
    pub losses: Vec<f64>,
}

/// The way down of the targets that share a rule. Tracks share the loop but nothing else.
struct Track<S: Source> {
    positions: Vec<Position<S>>,
    rule: Box<dyn JointRule<S>>,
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
        let Self { objective, tracks, stopping, .. } = self;
        each_track(objective, tracks, cx, |Track { positions, rule, distance }, cx| {
            if !stopping.is_close(*distance) {
                rule.step(objective, positions, cx)?;
                *distance = rule.distance(objective, positions, cx)?;
            }
            Ok(())
        })?;
        self.record()
    }

    fn record(&mut self) -> Result<()> {
        let loss = self.positions().map(|at| at.loss).sum::<f64>() / self.targets() as f64;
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

    /// Takes a start for each target.
    pub fn new(
        objective: Objective<S>,
        starts: Vec<Point>,
        rules: Rules<S>,
        stopping: Stopping,
        cx: Context,
    ) -> Result<Self> {
        Self::of_targets(objective, 0, starts, rules, stopping, cx)
    }

    /// Of as many targets as there are starts, from the `first` on.
    pub(super) fn of_targets(
        objective: Objective<S>,
        first: usize,
        starts: Vec<Point>,
        rules: Rules<S>,
        stopping: Stopping,
        cx: Context,
    ) -> Result<Self> {
        let mut remaining = (first..).zip(starts).map(|(target, at)| Position::new(target, at));
        let track = |rule: Box<dyn JointRule<S>>| {
            let positions = remaining.by_ref().take(rule.targets()).collect();
            Track { positions, rule, distance: f64::MAX }
        };
        let mut tracks: Vec<_> = rules.into_iter().map(track).collect();
        each_track(&objective, &mut tracks, cx, |track, cx| track.measure(&objective, cx))?;
        let mut descent = Self { objective, tracks, stopping, losses: Vec::new() };
        descent.record()?;
        Ok(descent)
    }

    /// Counts as a step: a share of the way to another descent in the same coordinates.
    pub fn move_towards(&mut self, other: &Self, share: f64, cx: Context) -> Result<()> {
        let positions = self.tracks.iter_mut().flat_map(|track| &mut track.positions);
        for (at, there) in positions.zip(other.positions()) {
            at.rounded()
                .combine(&there.point, |here, there| there + (1.0 - share) * (here - there));
        }
        let objective = &self.objective;
        each_track(objective, &mut self.tracks, cx, |track, cx| track.measure(objective, cx))?;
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
        self.tracks.iter().flat_map(|track| &track.positions)
    }

    /// Has the first target keep so many points of its trail.
    pub fn keep_trail(&mut self, length: usize) {
        self.tracks[0].positions[0].trail_length = length;
    }

    fn targets(&self) -> usize {
        self.tracks.iter().map(|track| track.positions.len()).sum()
    }

    /// That of the first target.
    pub fn position(&self) -> &Position<S> {
        &self.tracks[0].positions[0]
    }
}

impl<S: Source> Track<S> {
    /// For points that no step has led to.
    fn measure(&mut self, objective: &Objective<S>, cx: Context) -> Result<()> {
        self.rule.evaluate(objective, &mut self.positions, cx)?;
        self.distance = self.rule.distance(objective, &mut self.positions, cx)?;
        Ok(())
    }
}

/// A pass over the rows has threads of its own. On moments, the tracks share them.
fn each_track<S: Source>(
    objective: &Objective<S>,
    tracks: &mut [Track<S>],
    cx: Context,
    work: impl Fn(&mut Track<S>, Context) -> Result<()> + Sync,
) -> Result<()> {
    let operations = objective.features().pow(2).saturating_mul(objective.coordinates.targets());
    if !S::READS_ROWS && operations >= THREADED_STEP {
        return cx.workers.for_each(tracks.iter_mut(), |track| work(track, cx));
    }
    tracks.iter_mut().try_for_each(|track| cx.workers.check().and_then(|()| work(track, cx)))
}
