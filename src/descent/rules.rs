//! Chooses the step rule and the rate for the settings and the objective.

use std::ops::Range;
use std::sync::Arc;

use super::gradient::GradientStep;
use super::l1::ActiveSet;
use super::momentum::Momentum;
use super::newton::Newton;
use super::newton_distance::WithNewtonDistance;
use super::reweighted::{Reweighted, WithReweighting};
use super::rule::{OneTarget, Rule, Rules, Solvable, for_targets};
use super::stochastic::{Sampler, Stochastic};
use super::subproblem::gather_columns;
use super::wide::{Monitored, Preconditioner, Screened, Verified};
use crate::error::{Error, Result};
use crate::kernels::bands;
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
    let targets = objective.coordinates.targets();
    if settings.method() == Solver::Auto {
        return Ok((S::automatic(objective, targets, tol, cx)?, None));
    }
    let curvature = objective.largest_curvature(cx)?;
    let mut sampler = None;
    let rate = if settings.solver == Solver::Sgd {
        let own = Sampler::new(&objective.coordinates, settings.batch_size, cx)?;
        let own = sampler.insert(Arc::new(own));
        settings
            .learning_rate
            .map_or_else(|| own.safe_rate(&objective.step_scales, curvature, cx), Ok)?
    } else {
        settings.learning_rate.unwrap_or(curvature.recip())
    };
    let rule = || -> Box<dyn Rule<S>> {
        match sampler.clone() {
            Some(sampler) => Box::new(Stochastic { sampler, rate, random: random.clone() }),
            None if settings.solver == Solver::Momentum => {
                Box::new(Momentum::new(rate, objective.features()))
            }
            None => Box::new(GradientStep { rate }),
        }
    };
    let assisted = |_| Box::new(OneTarget(S::assisted(rule(), objective, tol))) as _;
    let rules = (0..targets).map(assisted).collect();
    let given = settings.learning_rate.map(|rate| GivenRate {
        rate,
        stable_rate: 2.0 / curvature,
        has_standardize: settings.standardize == Some(true),
    });
    Ok((rules, given))
}

impl Solvable for FromMoments {
    fn automatic(
        objective: &Objective<Self>,
        targets: usize,
        _: f64,
        _: Context,
    ) -> Result<Rules<Self>> {
        let Some(hessian) = objective.hessian() else {
            return Ok(for_targets(targets, ActiveSet::default));
        };
        let newton = |band: Range<usize>| Box::new(Newton::new(hessian.clone(), band.len())) as _;
        Ok(bands(objective.features(), targets).map(newton).collect())
    }

    fn assisted(
        rule: Box<dyn Rule<Self>>,
        objective: &Objective<Self>,
        _: f64,
    ) -> Box<dyn Rule<Self>> {
        let Some(hessian) = objective.hessian() else { return rule };
        Box::new(WithNewtonDistance::new(rule, hessian.clone()))
    }
}

impl Solvable for SquaredRows {
    fn automatic(
        objective: &Objective<Self>,
        targets: usize,
        tol: f64,
        cx: Context,
    ) -> Result<Rules<Self>> {
        if !objective.penalty.is_smooth() {
            return Ok(for_targets(targets, || Screened::new(tol)));
        }
        let preconditioner = Arc::new(Preconditioner::new(objective, cx)?);
        Ok(for_targets(targets, || Monitored::new(preconditioner.clone(), tol)))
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
    fn automatic(_: &Objective<Self>, targets: usize, _: f64, _: Context) -> Result<Rules<Self>> {
        Ok(for_targets(targets, Reweighted::default))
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
    /// Whether that was set, as it may be in the hope of scaling the steps.
    has_standardize: bool,
}

impl GivenRate {
    pub fn divergence(self) -> Error {
        /// The limit itself is not stable, even where it is a round number.
        const JUST_BELOW: f64 = 1.0 - 1e-12;

        // Rounded down to three digits, so that the rate in the message is itself stable.
        let last_place = 10f64.powf(self.stable_rate.log10().floor() - 2.0);
        let rounded =
            format!("{:.2e}", (self.stable_rate * JUST_BELOW / last_place).floor() * last_place);
        let stable = format!("{:?}", rounded.parse().unwrap_or(self.stable_rate));
        let caveat = if self.rate < self.stable_rate {
            " for a full batch, and less for mini-batches"
        } else {
            ""
        };
        let aside = if self.has_standardize {
            ". standardize only concerns the penalty: a numeric rate steps on the columns as they are"
        } else {
            ""
        };
        Error::Divergence { rate: format!("{:?}", self.rate), stable, caveat, aside }
    }
}
