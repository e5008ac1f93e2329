//! Chooses the step rule and the rate for the settings and the objective.

use std::sync::Arc;

use super::Rule;
use super::active_set::ActiveSet;
use super::conjugate::Conjugate;
use super::gradient::GradientStep;
use super::momentum::Momentum;
use super::newton::Newton;
use super::preconditioner::Preconditioner;
use super::reweighted::{Reweighted, Unstalled};
use super::stochastic::{Sampler, Stochastic};
use super::working_set::WorkingSet;
use crate::error::{Error, Result};
use crate::objective::{Context, Objective, Source};
use crate::settings::{Settings, Solver};

/// A rule for each target.
type Rules = Vec<Box<dyn Rule>>;

/// The numeric rate that the user gave, beside the limit that the data set.
#[derive(Clone, Copy)]
pub struct Plan {
    pub rate: f64,
    pub stable_rate: f64,
}

impl Plan {
    pub fn divergence(self) -> Error {
        // Rounded down, so that the rate in the message is itself stable.
        let unit = 10f64.powf(self.stable_rate.log10().floor() - 2.0);
        let rounded = format!("{:.2e}", (self.stable_rate * (1.0 - 1e-12) / unit).floor() * unit);
        let stable = format!("{:?}", rounded.parse().unwrap_or(self.stable_rate));
        let caveat = if self.rate < self.stable_rate {
            " for a full batch, and less for mini-batches"
        } else {
            ""
        };
        Error::Divergence { rate: format!("{:?}", self.rate), stable, caveat }
    }
}

fn for_targets<R: Rule + 'static>(objective: &Objective, rule: impl Fn() -> R) -> Rules {
    (0..objective.coordinates.targets()).map(|_| Box::new(rule()) as _).collect()
}

pub fn rules(
    settings: &Settings,
    objective: &Objective,
    tol: f64,
    random: &fastrand::Rng,
    cx: Context,
) -> Result<(Rules, Option<Plan>)> {
    if settings.solver == Solver::Auto && settings.learning_rate.is_none() {
        return Ok((automatic_rules(objective, tol, cx)?, None));
    }
    let curvature = objective.largest_curvature(cx)?;
    let rate = settings.learning_rate.unwrap_or(curvature.recip());
    let mut rules = match settings.solver {
        Solver::Auto | Solver::Gd => for_targets(objective, || GradientStep { rate }),
        Solver::Momentum => for_targets(objective, || Momentum::new(rate)),
        Solver::Sgd => {
            let sampler = Arc::new(Sampler::new(objective, settings.batch_size, cx)?);
            let rate = settings
                .learning_rate
                .map_or_else(|| sampler.safe_rate(objective, curvature, cx), Ok)?;
            for_targets(objective, || Stochastic {
                sampler: sampler.clone(),
                rate,
                random: random.clone(),
            })
        }
    };
    if matches!(objective.source, Source::Huber(..)) {
        let unstalled = |rule| Box::new(Unstalled { rule, reweighted: Reweighted::default() }) as _;
        rules = rules.into_iter().map(unstalled).collect();
    }
    Ok((rules, settings.learning_rate.map(|rate| Plan { rate, stable_rate: 2.0 / curvature })))
}

/// What "auto" means: as much of the curvature as the objective lets a step use.
pub(super) fn automatic_rules(objective: &Objective, tol: f64, cx: Context) -> Result<Rules> {
    Ok(match (&objective.source, objective.penalty.is_smooth()) {
        (Source::Huber(..), _) => for_targets(objective, Reweighted::default),
        (Source::Moments(_), true) => for_targets(objective, || Newton),
        (Source::Moments(_), false) => for_targets(objective, ActiveSet::default),
        (Source::Rows(loss), true) => {
            let preconditioner = Arc::new(Preconditioner::new(objective, loss, cx)?);
            for_targets(objective, || Conjugate::new(preconditioner.clone(), tol))
        }
        (Source::Rows(loss), false) => {
            let rate = objective.largest_curvature(cx)?.recip();
            if loss.live > objective.features() {
                for_targets(objective, || Momentum::new(rate))
            } else {
                for_targets(objective, || WorkingSet::new(rate))
            }
        }
    })
}
