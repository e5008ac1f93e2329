//! A descent that the settings have started: its guard against divergence, and its end.

use std::collections::BTreeSet;

use ndarray::Array1;

use super::Observer;
use super::fit::{Anchor, Fit};
use super::problem::{AnyProblem, Findings, Problem};
use crate::descent::{
    Descent, GivenRate, Refined, Rules, Solvable, Step, StopReason, Stopping, for_targets, rules,
    starting_points, unidentified,
};
use crate::error::{Error, Result};
use crate::objective::{Context, FinePoint, Loss, Position, Source};
use crate::settings::Settings;

/// How many times its usual loss a sound run may reach on the way, and at its end.
pub const PASSING_LOSS: f64 = 1e12;
pub const FINAL_LOSS: f64 = 4.0;

pub struct Run<S: Source> {
    pub descent: Descent<S>,
    findings: Findings,
    /// For a numeric rate.
    plan: Option<GivenRate>,
    needs_r2: bool,
}

/// A run with any loss and any source of gradients.
pub trait AnyRun: Send + Sync {
    fn findings(&self) -> &Findings;
    fn reads_rows(&self) -> bool;
    fn snapshot(&self) -> Step;
    /// Takes a step, unless a rule has stopped the descent or its loss has overflowed.
    fn advance(&mut self, cx: Context) -> Result<bool>;
    /// Runs to the end, and refuses a rate that diverges.
    fn finish(self: Box<Self>, cx: Context, observer: &dyn Observer) -> Result<Fit>;
    /// The first target's loss for a line.
    fn loss_at(&self, line: FinePoint, cx: Context) -> Result<f64>;
}

impl AnyProblem {
    pub fn start(self, settings: &Settings, cx: Context) -> Result<Box<dyn AnyRun>> {
        let seed = seed(settings)?;
        Ok(match self {
            Self::Moments(problem) => Box::new(Run::start(problem, settings, seed, cx)?),
            Self::Rows(problem, None) => Box::new(Run::start(problem, settings, seed, cx)?),
            Self::Rows(problem, Some(side)) => {
                let rules = for_targets(&problem.objective, || Refined::new(side.clone()));
                Box::new(Run::start_with(Some(rules), problem, settings, seed, cx)?)
            }
            Self::Absorbed(problem) => problem.start(settings, seed, cx)?,
            Self::Robust(problem) => Box::new(Run::start(problem, settings, seed, cx)?),
        })
    }
}

/// Without `random_state` it comes from the system: a generator in memory would repeat itself in
/// every forked child.
pub fn seed(settings: &Settings) -> Result<u64> {
    match settings.random_state {
        None if settings.is_random() => getrandom::u64().map_err(|error| {
            Error::unavailable("a random seed", format!("{error}; set random_state"))
        }),
        seed => Ok(seed.unwrap_or(0)),
    }
}

impl<S: Solvable> Run<S> {
    pub fn start(problem: Problem<S>, settings: &Settings, seed: u64, cx: Context) -> Result<Self> {
        Self::start_with(None, problem, settings, seed, cx)
    }

    fn start_with(
        chosen: Option<Rules<S>>,
        problem: Problem<S>,
        settings: &Settings,
        seed: u64,
        cx: Context,
    ) -> Result<Self> {
        let Problem { objective, findings } = problem;
        let (stopping, mut random) = (
            Stopping::new(settings, S::READS_ROWS && findings.state.is_none()),
            fastrand::Rng::with_seed(seed),
        );
        let starts = starting_points(&settings.init, &objective, &mut random);
        let (rules, plan) = match chosen {
            Some(rules) => (rules, None),
            None => rules(settings, &objective, stopping.tol, &random, cx)?,
        };
        let descent = Descent::new(objective, starts, rules, stopping, cx)?;
        if !descent.loss().is_finite() {
            let expected = "small enough that the loss at the start is finite, penalty included";
            return Err(Error::setting(
                "init",
                format_args!("a start whose loss overflows"),
                expected,
            ));
        }
        Ok(Self { descent, findings, plan, needs_r2: settings.bars_errors().is_some() })
    }

    /// For batch descent the curvature tells of divergence before the first step. Mini-batches can
    /// also diverge at lower rates, which only the loss shows: this returns the check of a loss
    /// against so many times the larger of the first loss and the targets' own variance.
    pub fn guard(&self, first_loss: f64) -> Result<impl Fn(f64, f64) -> Result<()> + use<S>> {
        let (plan, coordinates) = (self.plan, &self.descent.objective.coordinates);
        if let Some(plan) = plan.filter(|plan| plan.rate >= plan.stable_rate) {
            return Err(plan.divergence());
        }
        let usual = (0..coordinates.targets())
            .map(|t| coordinates.target_size(t).powi(2))
            .fold(first_loss, f64::max);
        Ok(move |loss: f64, allowance: f64| match plan {
            Some(plan) if !(0.0..allowance * usual).contains(&loss) => Err(plan.divergence()),
            None if !loss.is_finite() => {
                Err(Error::Magnitude { column: "X and y".into(), size: "large" })
            }
            _ => Ok(()),
        })
    }

    pub fn into_fit(self, stop_reason: StopReason, cx: Context) -> Result<Fit> {
        let Self { descent, findings, needs_r2, .. } = self;
        let (objective, stopping) = (&descent.objective, &descent.stopping);
        let (Step { coef, intercept, .. }, distance) = (descent.snapshot(), descent.distance());
        let converged = stopping.has_arrived(stop_reason, distance);
        let (mut ambiguous, mut rank) = (BTreeSet::new(), findings.rank);
        if findings.rank.map_or(findings.state.is_some(), |rank| rank < objective.features()) {
            for at in descent.positions() {
                let (columns, regained) = unidentified(objective, at, &findings.shiftable, cx)?;
                ambiguous.extend(columns);
                rank = rank.max(findings.rank.map(|rank| rank + regained));
            }
        }
        let anchor = findings.has_long_values.then(|| {
            let origin: Array1<f64> = objective.coordinates.centres().collect();
            let level = |line: FinePoint| {
                (line.bias + line.coef.dot(&FinePoint::from_line(origin.view(), 0.0).coef)).hi
            };
            let level = descent
                .positions()
                .map(|at| level(objective.line(at, descent.iteration() > 0)))
                .collect();
            Anchor { origin, level }
        });
        let r2 = |at: &Position<S>| {
            let variance = objective.coordinates.target_spread(at.target).powi(2);
            Ok(Some(1.0 - S::mean_square(objective, at, cx)? / variance)
                .filter(|r2| r2.is_finite()))
        };
        Ok(Fit {
            r2: descent.positions().filter(|_| needs_r2).map(r2).collect::<Result<_>>()?,
            path: None,
            coef,
            intercept,
            anchor,
            means: findings.means,
            stop_reason,
            converged,
            distance,
            tol: stopping.tol,
            fell_short: !converged
                && (stopping.stops_when_close || stop_reason == StopReason::Patience),
            rank,
            unidentified: ambiguous.into_iter().collect(),
            spare_levels: 0,
            leaks: findings.leaks,
            scales: descent
                .positions()
                .map(|at| objective.source.loss().scale(&at.estimate))
                .collect(),
            losses: descent.losses.into(),
        })
    }
}

impl<S: Solvable> AnyRun for Run<S> {
    fn findings(&self) -> &Findings {
        &self.findings
    }

    fn reads_rows(&self) -> bool {
        S::READS_ROWS
    }

    fn snapshot(&self) -> Step {
        self.descent.snapshot()
    }

    fn advance(&mut self, cx: Context) -> Result<bool> {
        if self.descent.stop_reason().is_some() || !self.descent.loss().is_finite() {
            return Ok(false);
        }
        self.descent.step(cx)?;
        Ok(self.descent.loss().is_finite())
    }

    fn finish(mut self: Box<Self>, cx: Context, observer: &dyn Observer) -> Result<Fit> {
        let check = self.guard(self.descent.loss())?;
        let stop_reason = self.descent.run(cx, |descent| {
            check(descent.loss(), PASSING_LOSS)?;
            observer.step(&|| descent.snapshot())
        })?;
        check(self.descent.loss(), FINAL_LOSS)?;
        self.into_fit(stop_reason, cx)
    }

    fn loss_at(&self, line: FinePoint, cx: Context) -> Result<f64> {
        let objective = &self.descent.objective;
        Ok(objective.position(0, objective.coordinates.point(line, 0).rounded(), cx)?.loss)
    }
}
