//! Chooses the step rule and the rate for the settings and the objective.

use std::sync::Arc;

use super::gradient::GradientStep;
use super::l1::ActiveSet;
use super::momentum::Momentum;
use super::newton::Newton;
use super::newton_distance::{NewtonDistance, WithNewtonDistance};
use super::reweighted::{Reweighted, WithReweighting};
use super::rule::{Rule, Rules, Solvable, for_targets};
use super::stochastic::{Sampler, Stochastic};
use super::subproblem::gather_columns;
use super::wide::{Monitored, Preconditioner, Screened, Verified};
use crate::error::{Error, Result};
use crate::objective::{
    Context, FromMoments, FromRows, Objective, Position, RobustLoss, SquaredRows,
};
use crate::settings::{Settings, Solver};
use crate::solve::Gram;

pub fn rules<S: Solvable>(
    settings: &Settings,
    objective: &Objective<S>,
    tol: f64,
    random: &fastrand::Rng,
    cx: Context,
) -> Result<(Rules<S>, Option<GivenRate>)> {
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
            let rate = match settings.learning_rate {
                Some(rate) => rate,
                None => sampler.safe_rate(&objective.step_scales, curvature, cx)?,
            };
            for_targets(objective, || Stochastic {
                sampler: sampler.clone(),
                rate,
                random: random.clone(),
            })
        }
    };
    let rules = rules.into_iter().map(|rule| S::assisted(rule, objective, tol)).collect();
    let given = settings.learning_rate.map(|rate| GivenRate { rate, stable_rate: 2.0 / curvature });
    Ok((rules, given))
}

impl Solvable for FromMoments {
    fn automatic(objective: &Objective<Self>, _: f64, _: Context) -> Result<Rules<Self>> {
        Ok(match objective.hessian() {
            Some(hessian) => for_targets(objective, || Newton::new(hessian.clone())),
            None => for_targets(objective, ActiveSet::default),
        })
    }

    fn assisted(
        rule: Box<dyn Rule<Self>>,
        objective: &Objective<Self>,
        _: f64,
    ) -> Box<dyn Rule<Self>> {
        let Some(hessian) = objective.hessian() else { return rule };
        Box::new(WithNewtonDistance { rule, distance: NewtonDistance::new(hessian.clone()) })
    }
}

impl Solvable for SquaredRows {
    fn automatic(objective: &Objective<Self>, tol: f64, cx: Context) -> Result<Rules<Self>> {
        if !objective.penalty.is_smooth() {
            return Ok(for_targets(objective, || Screened::new(tol)));
        }
        let preconditioner = Arc::new(Preconditioner::new(objective, cx)?);
        Ok(for_targets(objective, || Monitored::new(preconditioner.clone(), tol)))
    }

    fn assisted(rule: Box<dyn Rule<Self>>, _: &Objective<Self>, tol: f64) -> Box<dyn Rule<Self>> {
        Box::new(Verified::new(rule, tol))
    }

    fn gram_of(
        objective: &Objective<Self>,
        columns: &[usize],
        cx: Context,
    ) -> Result<Option<Gram>> {
        let mut gram = gather_columns(objective, columns, 0, cx)?;
        if let Some(gram) = &mut gram {
            objective.penalty.of_columns(columns).trust_covered(gram);
        }
        Ok(gram)
    }
}

impl<L: RobustLoss> Solvable for FromRows<L> {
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

    fn mean_square(objective: &Objective<Self>, at: &Position<Self>, cx: Context) -> Result<f64> {
        let Objective { source, coordinates, .. } = objective;
        source.residuals(coordinates, &at.point, Some(at.target)).mean_square(cx)
    }
}

/// The numeric rate that the user gave, beside the limit that the data set.
#[derive(Clone, Copy)]
pub struct GivenRate {
    pub rate: f64,
    pub stable_rate: f64,
}

impl GivenRate {
    pub fn divergence(self) -> Error {
        /// The limit itself is not stable, even where it is a round number.
        const JUST_BELOW: f64 = 1.0 - 1e-12;

        // Rounded down to three digits, so that the rate in the message is itself stable.
        let unit = 10f64.powf(self.stable_rate.log10().floor() - 2.0);
        let rounded = format!("{:.2e}", (self.stable_rate * JUST_BELOW / unit).floor() * unit);
        let stable = format!("{:?}", rounded.parse().unwrap_or(self.stable_rate));
        let caveat = if self.rate < self.stable_rate {
            " for a full batch, and less for mini-batches"
        } else {
            ""
        };
        Error::Divergence { rate: format!("{:?}", self.rate), stable, caveat }
    }
}
