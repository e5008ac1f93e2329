//! Runs a descent to its end, and refuses one that diverges.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::problem::{self, Problem};
use super::{Learned, Model, Observer, Schema};
use crate::data::{Batch, Rows};
use crate::descent::{Descent, Plan, StopReason};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::objective::Context;

/// The answer, and how the descent came to it. The serialised names are part of the saved format,
/// which holds the arrays apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// Every target's coefficients in turn.
    #[serde(skip)]
    pub coef: Vec<f64>,
    #[serde(skip)]
    pub intercept: Vec<f64>,
    /// Entry k is the loss after k steps.
    #[serde(skip)]
    pub losses: Vec<f64>,
    pub stop_reason: StopReason,
    pub converged: bool,
    /// The relative distance from the optimum at the end, and the one that was asked for.
    pub distance: f64,
    pub tol: f64,
    /// Whether it fell short of a goal that the settings set.
    pub fell_short: bool,
    pub rank: Option<usize>,
    /// The columns whose coefficients neither the data nor a penalty pin down.
    pub unidentified: Vec<usize>,
    /// For Huber loss, each target's robust scale.
    pub scales: Vec<f64>,
}

impl Fit {
    pub(super) fn at_end_of(
        descent: Descent,
        stop_reason: StopReason,
        rank: Option<usize>,
        workers: &Workers,
    ) -> Result<Self> {
        let (end, distance, stopping) =
            (descent.snapshot(true), descent.distance(), &descent.stopping);
        let converged = stopping.has_arrived(stop_reason, distance);
        let mut unidentified = BTreeSet::new();
        if rank.is_some_and(|rank| rank < descent.objective.features()) {
            for at in descent.positions() {
                unidentified.extend(descent.objective.unidentified(at, workers)?);
            }
        }
        Ok(Self {
            coef: end.coef,
            intercept: end.intercept,
            stop_reason,
            converged,
            distance,
            tol: stopping.tol,
            fell_short: !converged
                && (stopping.stops_when_close || stop_reason == StopReason::Patience),
            rank,
            unidentified: unidentified.into_iter().collect(),
            scales: descent.positions().filter_map(|at| at.scale).collect(),
            losses: descent.losses,
        })
    }
}

/// Watches a run at a numeric rate. For batch descent the curvature tells before the first step;
/// mini-batches can also diverge at lower rates, which only the loss shows.
pub(super) struct DivergenceGuard {
    plan: Option<Plan>,
    /// No sound run ends far above both its start and the targets' own variance.
    usual_loss: f64,
}

impl DivergenceGuard {
    pub fn new(plan: Option<Plan>, descent: &Descent, first_loss: f64) -> Result<Self> {
        if let Some(plan) = plan.filter(|plan| plan.rate >= plan.stable_rate) {
            return Err(plan.divergence());
        }
        let coordinates = &descent.objective.coordinates;
        let variances = (0..coordinates.targets()).map(|t| coordinates.target_size(t).powi(2));
        Ok(Self { plan, usual_loss: variances.fold(first_loss, f64::max) })
    }

    fn check(&self, loss: f64, allowance: f64) -> Result<()> {
        match self.plan {
            Some(plan) if !(0.0..allowance * self.usual_loss).contains(&loss) => {
                Err(plan.divergence())
            }
            None if !loss.is_finite() => {
                Err(Error::Magnitude { column: "X and y".into(), size: "large" })
            }
            _ => Ok(()),
        }
    }

    pub fn check_step(&self, loss: f64) -> Result<()> {
        self.check(loss, 1e12)
    }

    pub fn check_end(&self, loss: f64) -> Result<()> {
        self.check(loss, 4.0)
    }
}

impl Model {
    pub fn fit(&self, batch: &Batch, observer: &dyn Observer) -> Result<Self> {
        let workers = self.workers(observer);
        let rows = Rows::new(batch, self.settings.missing, &workers)?;
        let problem = Problem::from_rows(&self.settings, batch, &rows, &workers)?;
        let (seen, state) = (problem.rows, problem.state.clone());
        let fit =
            self.solve(problem, Context { rows: Some(&rows), workers: &workers }, observer)?;
        Ok(self.having(Learned::new(Schema::of(batch), seen, state, Some(fit))))
    }

    /// The answer, if it needs no more work.
    pub fn ready_answer(&self) -> Option<&Fit> {
        self.learned.as_ref()?.fit.get()
    }

    /// The answer. After `partial_fit` or `merge`, the first call solves for it.
    pub fn answer(&self, observer: &dyn Observer) -> Result<&Fit> {
        if let Some(fit) = self.ready_answer() {
            return Ok(fit);
        }
        let (learned, workers) = (self.learned()?, self.workers(observer));
        let state = self.state("the answer")?.clone();
        let problem = Problem::from_moments(&self.settings, state, &learned.schema, &workers)?;
        let fit = self.solve(problem, Context { rows: None, workers: &workers }, observer)?;
        Ok(learned.fit.get_or_init(|| fit))
    }

    fn solve(&self, problem: Problem, cx: Context, observer: &dyn Observer) -> Result<Fit> {
        let random = problem::random_source(&self.settings);
        let (mut descent, plan) = problem::descent(&self.settings, problem.objective, random, cx)?;
        let guard = DivergenceGuard::new(plan, &descent, descent.loss())?;
        let stop_reason = descent.run(cx, |descent| {
            guard.check_step(descent.loss())?;
            observer.step(&|| descent.snapshot(descent.iteration() > 0))
        })?;
        guard.check_end(descent.loss())?;
        let mut fit = Fit::at_end_of(descent, stop_reason, problem.rank, cx.workers)?;
        for scale in &mut fit.scales {
            *scale *= problem.root_weight_unit;
        }
        Ok(fit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Init, Settings, Solver, Tolerance, Unobserved};

    const HOURS: [f64; 6] = [9.0, 15.0, 25.0, 14.0, 10.0, 18.0];
    const SCORES: [f64; 6] = [39.0, 56.0, 93.0, 61.0, 50.0, 75.0];

    fn fit(settings: Settings) -> Result<Fit> {
        let batch = Batch::new(HOURS[..].into(), SCORES[..].into(), None)?;
        Model::new(settings)?.fit(&batch, &Unobserved)?.answer(&Unobserved).cloned()
    }

    #[test]
    fn the_default_gives_the_exact_line_correctly_rounded() {
        let fit = fit(Settings::default()).unwrap();
        assert_eq!((fit.coef[0], fit.intercept[0]), (3286.0 / 1025.0, 14054.0 / 1025.0));
    }

    #[test]
    fn every_solver_converges_at_its_own_rate() {
        for solver in [Solver::Gd, Solver::Momentum, Solver::Sgd] {
            let fit = fit(Settings { solver, init: Init::Constant(-3.0), ..Settings::default() })
                .unwrap();
            assert!(fit.converged && (fit.coef[0] - 3286.0 / 1025.0).abs() < 1e-4, "{solver:?}");
        }
    }

    #[test]
    fn one_textbook_step_from_zero_is_the_rate_times_the_mean_products() {
        let (learning_rate, max_iter, tol) = (Some(0.001), Some(1), Tolerance::Off);
        let fit = fit(Settings { learning_rate, max_iter, tol, ..Settings::default() }).unwrap();
        assert!((fit.coef[0] - 0.001 * 6220.0 / 6.0).abs() < 1e-15);
        assert!((fit.intercept[0] - 0.001 * 374.0 / 6.0).abs() < 1e-16);
    }

    #[test]
    fn a_rate_that_diverges_is_refused_with_the_largest_stable_one() {
        let error = fit(Settings { learning_rate: Some(0.01), ..Settings::default() }).unwrap_err();
        assert!(matches!(error, Error::Divergence { stable, .. } if stable == "0.00771"));
    }
}
