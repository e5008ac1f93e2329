//! Chooses the step rule and the rate for the settings and the objective.

use std::sync::Arc;

use super::active_set::ActiveSet;
use super::conjugate::Conjugate;
use super::gradient::GradientStep;
use super::momentum::Momentum;
use super::newton::Newton;
use super::preconditioner::Preconditioner;
use super::reweighted::{Reweighted, WithReweighting};
use super::stochastic::{Sampler, Stochastic};
use super::verified::Verified;
use super::working_set::WorkingSet;
use super::{Rule, Rules, Solvable};
use crate::error::{Error, Result};
use crate::objective::{Context, FromMoments, FromRows, Huber, Objective, Source, Squared};
use crate::settings::{Settings, Solver};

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

fn for_targets<S: Source, R: Rule<S> + 'static>(
    objective: &Objective<S>,
    rule: impl Fn() -> R,
) -> Rules<S> {
    (0..objective.coordinates.targets()).map(|_| Box::new(rule()) as _).collect()
}

pub fn rules<S: Solvable>(
    settings: &Settings,
    objective: &Objective<S>,
    tol: f64,
    random: &fastrand::Rng,
    cx: Context,
) -> Result<(Rules<S>, Option<Plan>)> {
    if settings.method() == Solver::Auto {
        return Ok((S::automatic(objective, tol, cx)?, None));
    }
    let curvature = objective.largest_curvature(cx)?;
    let rate = settings.learning_rate.unwrap_or(curvature.recip());
    let rules = match settings.solver {
        Solver::Auto | Solver::Gd => for_targets(objective, || GradientStep { rate }),
        Solver::Momentum => for_targets(objective, || Momentum::new(rate, objective.features())),
        Solver::Sgd => {
            let sampler = Arc::new(Sampler::new(&objective.coordinates, settings.batch_size, cx)?);
            let rate = settings
                .learning_rate
                .map_or_else(|| sampler.safe_rate(&objective.step_scales, curvature, cx), Ok)?;
            for_targets(objective, || Stochastic {
                sampler: sampler.clone(),
                rate,
                random: random.clone(),
            })
        }
    };
    let rules = rules.into_iter().map(|rule| S::assisted(rule, objective, tol)).collect();
    Ok((rules, settings.learning_rate.map(|rate| Plan { rate, stable_rate: 2.0 / curvature })))
}

impl Solvable for FromMoments {
    fn automatic(objective: &Objective<Self>, _: f64, _: Context) -> Result<Rules<Self>> {
        Ok(match objective.hessian() {
            Some(hessian) => for_targets(objective, || Newton::new(hessian.clone())),
            None => for_targets(objective, ActiveSet::default),
        })
    }

    fn assisted(rule: Box<dyn Rule<Self>>, _: &Objective<Self>, _: f64) -> Box<dyn Rule<Self>> {
        rule
    }
}

impl Solvable for FromRows<Squared> {
    fn automatic(objective: &Objective<Self>, tol: f64, cx: Context) -> Result<Rules<Self>> {
        if !objective.penalty.is_smooth() {
            return Ok(for_targets(objective, || WorkingSet::new(tol)));
        }
        let preconditioner = Arc::new(Preconditioner::new(objective, cx)?);
        Ok(for_targets(objective, || Conjugate::new(preconditioner.clone(), tol)))
    }

    fn assisted(rule: Box<dyn Rule<Self>>, _: &Objective<Self>, tol: f64) -> Box<dyn Rule<Self>> {
        Box::new(Verified::new(rule, tol))
    }
}

impl Solvable for FromRows<Huber> {
    fn automatic(objective: &Objective<Self>, _: f64, _: Context) -> Result<Rules<Self>> {
        Ok(for_targets(objective, Reweighted::default))
    }

    fn assisted(
        rule: Box<dyn Rule<Self>>,
        objective: &Objective<Self>,
        tol: f64,
    ) -> Box<dyn Rule<Self>> {
        let rule = Box::new(WithReweighting { rule, reweighted: Reweighted::default() });
        if objective.factored.is_some() { rule } else { Box::new(Verified::new(rule, tol)) }
    }
}
