//! Chooses the step rule and the rate for the settings and the objective.

use std::sync::Arc;

use super::gradient::GradientStep;
use super::momentum::Momentum;
use super::stochastic::{Sampler, Stochastic};
use super::{Rules, Solvable, for_targets};
use crate::error::{Error, Result};
use crate::objective::{Context, Objective};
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
