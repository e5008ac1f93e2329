//! Turns settings and data into an objective.

use std::sync::Arc;

use super::Schema;
use crate::data::{Batch, Rows};
use crate::error::{Error, Result, require_memory};
use crate::kernels::Workers;
use crate::moments::{MOST_FEATURES, Moments, Route, check_magnitude};
use crate::objective::{
    Coordinates, Factored, FromMoments, FromRows, Huber, Objective, Penalty, Profile, RowWeights,
    Squared,
};
use crate::settings::{Loss, Settings};
use crate::solve::{Factor, Gram, System};

const MOST_COEFFICIENTS: usize = 1 << 25;

/// An objective, and what was found of the data on the way to it.
pub struct Problem<S> {
    pub objective: Objective<S>,
    pub findings: Findings,
}

#[derive(Clone, Default)]
pub struct Findings {
    pub rows: u64,
    pub rank: Option<usize>,
    pub state: Option<Arc<Moments>>,
    pub route: Option<Route>,
    /// The features that are also targets.
    pub leaks: Vec<usize>,
    /// Whether some column is of integers with more digits than a float64 has.
    pub has_long_integers: bool,
}

/// Each pairing of a loss with a source of gradients.
pub enum AnyProblem {
    Moments(Problem<FromMoments>),
    Wide(Problem<FromRows<Squared>>),
    Robust(Problem<FromRows<Huber>>),
}

/// Refuses a shape that doesn't suit the settings or the memory, before any work is done.
pub fn check_shape(settings: &Settings, schema: &Schema) -> Result<()> {
    /// A generous count of the floats that a descent holds for each coefficient and each target.
    const FLOATS: (usize, usize) = (32, 256);
    let (features, targets) = (schema.features.count, schema.targets.count);
    let size = features as u128 * targets as u128;
    if size > MOST_COEFFICIENTS as u128 {
        let (what, remedy) = ("X's columns times y's", "fit fewer targets at a time");
        return Err(Error::Limit { what, size, limit: MOST_COEFFICIENTS, remedy });
    }
    require_memory(8 * (FLOATS.0 * features + FLOATS.1) * targets)?;
    settings.check_shape(features, targets)
}

fn is_long_integer(epsilon: f64, mean: f64) -> bool {
    epsilon == 0.0 && mean.abs() >= 2f64.powi(f64::MANTISSA_DIGITS.cast_signed())
}

/// The normal equations, with the rank only if a penalty will hide it from the objective's factor.
fn examine(
    settings: &Settings,
    moments: &Moments,
    schema: &Schema,
    workers: &Workers,
) -> Result<(Gram, Findings)> {
    let features = moments.features();
    require_memory(Moments::working_bytes(features, moments.columns(), 0))?;
    for j in (0..moments.columns()).filter(|&j| moments.nonzero[j]) {
        check_magnitude(moments.root_mean_square(j), || schema.label(j))?;
    }
    let gram = Gram::of(moments, settings.fit_intercept);
    let plain =
        settings.is_penalised().then(|| Factor::of(System::plain(&gram), workers)).transpose()?;
    let leaks = schema
        .namesakes()
        .into_iter()
        .filter(|&(j, target)| moments.are_equal(j, features + target));
    let findings = Findings {
        rows: moments.rows,
        rank: plain.map(|factor| factor.dependence.rank()),
        leaks: leaks.map(|(j, _)| j).collect(),
        has_long_integers: (0..features)
            .any(|j| is_long_integer(moments.epsilons[j], moments.means[j].hi)),
        ..Findings::default()
    };
    Ok((gram, findings))
}

impl<S> Problem<S> {
    fn new(objective: Objective<S>, findings: Findings) -> Self {
        let own_rank =
            objective.factored.as_ref().map(|factored| factored.factor.dependence.rank());
        Self { findings: Findings { rank: findings.rank.or(own_rank), ..findings }, objective }
    }
}

impl Problem<FromMoments> {
    pub fn of_moments(
        settings: &Settings,
        state: Arc<Moments>,
        schema: &Schema,
        workers: &Workers,
    ) -> Result<Self> {
        let (gram, findings) = examine(settings, &state, schema, workers)?;
        let penalty = Penalty::new(settings, state.features());
        let objective =
            Objective::on_moments(gram, penalty, settings.learning_rate.is_none(), workers)?;
        Ok(Self::new(objective, Findings { state: Some(state), ..findings }))
    }
}

impl AnyProblem {
    pub fn of_rows(
        settings: &Settings,
        batch: &Batch,
        rows: &Rows,
        schema: &Schema,
        workers: &Workers,
    ) -> Result<Self> {
        check_shape(settings, schema)?;
        let mut moments = None;
        if rows.features() <= MOST_FEATURES {
            let (gathered, route) = Moments::gather(rows, settings.fit_intercept, workers)?
                .ok_or_else(|| batch.emptiness())?;
            if settings.loss == Loss::Squared {
                let mut problem =
                    Problem::of_moments(settings, Arc::new(gathered), schema, workers)?;
                problem.findings.route = Some(route);
                return Ok(Self::Moments(problem));
            }
            moments = Some(gathered);
        }

        let (weights, penalty) =
            (Arc::new(RowWeights::new(rows, workers)?), Penalty::new(settings, rows.features()));
        let (profile, factored, findings) = match moments {
            Some(moments) => {
                let (mut gram, findings) = examine(settings, &moments, schema, workers)?;
                penalty.trust_covered(&mut gram);
                let (profile, factored) = (
                    Profile::of_gram(&gram),
                    Factored::new(Arc::new(gram), &penalty, false, workers)?,
                );
                (profile, Some(Arc::new(factored)), findings)
            }
            None if weights.live == 0 => return Err(batch.emptiness()),
            None => {
                let profile = Profile::of_rows(rows, &weights, settings.fit_intercept, workers)?;
                let findings = examine_wide(rows, &weights, &profile, schema, workers)?;
                (profile, None, findings)
            }
        };
        let mut coordinates = Coordinates::new(profile, settings.learning_rate.is_none());
        Ok(match settings.loss {
            Loss::Squared => {
                let source = FromRows { weights, loss: Squared };
                Self::Wide(Problem::new(
                    Objective::new(source, coordinates, penalty, factored),
                    findings,
                ))
            }
            Loss::Huber => {
                let source = FromRows {
                    loss: Huber::new(rows, &weights, &mut coordinates, workers)?,
                    weights,
                };
                Self::Robust(Problem::new(
                    Objective::new(source, coordinates, penalty, factored),
                    findings,
                ))
            }
        })
    }
}

fn examine_wide(
    rows: &Rows,
    weights: &RowWeights,
    profile: &Profile,
    schema: &Schema,
    workers: &Workers,
) -> Result<Findings> {
    let mut leaks = Vec::new();
    for (j, target) in schema.namesakes() {
        let (x, y) = (rows.x.copy_column(j, workers)?, rows.y.copy_column(target, workers)?);
        leaks.extend(weights.live_rows().all(|i| x[i] == y[i]).then_some(j));
    }
    let is_long = |j: usize| is_long_integer(rows.precision(j).epsilon, profile.centres[j]);
    let has_long_integers = (0..rows.features()).any(is_long);
    Ok(Findings { rows: weights.live as u64, leaks, has_long_integers, ..Findings::default() })
}
