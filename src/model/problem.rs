//! Turns settings and data into an objective, and that into a descent that is ready to step.

use std::sync::Arc;

use super::Schema;
use crate::data::{Batch, Rows};
use crate::descent::{Descent, Plan, Stopping, rules, starting_points};
use crate::error::{Error, Result, require_memory};
use crate::kernels::Workers;
use crate::moments::{Factor, Gram, MOST_FEATURES, Moments, System};
use crate::objective::{
    Context, Coordinates, Huber, Objective, Penalty, Profile, Quadratic, RowLoss, Source,
};
use crate::settings::{Loss, Settings};

const MOST_COEFFICIENTS: usize = 1 << 25;

pub struct Problem {
    pub objective: Objective,
    pub rank: Option<usize>,
    pub rows: u64,
    pub state: Option<Arc<Moments>>,
    /// Residuals weighted as the user weighted them are this much larger than the objective's.
    pub root_weight_unit: f64,
}

/// Refuses a shape that doesn't suit the settings or the memory, before any work is done.
pub fn check_shape(settings: &Settings, schema: &Schema) -> Result<()> {
    /// A generous count of the floats that a descent holds for each coefficient and each target.
    const FLOATS: (usize, usize) = (24, 128);
    let size = schema.features as u128 * schema.targets as u128;
    if size > MOST_COEFFICIENTS as u128 {
        let (what, remedy) = ("X's columns times y's", "fit fewer targets at a time");
        return Err(Error::Limit { what, size, limit: MOST_COEFFICIENTS, remedy });
    }
    require_memory(8 * (FLOATS.0 * schema.features + FLOATS.1) * schema.targets)?;
    settings.check_shape(schema.features, schema.targets)
}

pub fn coordinates(settings: &Settings, profile: &Profile, schema: &Schema) -> Result<Coordinates> {
    profile.check_magnitudes(|column| schema.label(column))?;
    Ok(Coordinates::new(profile, settings.fit_intercept, settings.learning_rate.is_none()))
}

impl Problem {
    pub fn from_moments(
        settings: &Settings,
        state: Arc<Moments>,
        schema: &Schema,
        workers: &Workers,
    ) -> Result<Self> {
        require_memory(Moments::working_bytes(schema.features, state.columns(), 0))?;
        let coordinates = coordinates(settings, &Profile::of_moments(&state), schema)?;
        let gram = Arc::new(Gram::new(&state, settings.fit_intercept));
        let source = Source::Moments(Quadratic::new(gram.clone(), &coordinates));
        let mut objective =
            Objective::new(source, coordinates, Penalty::new(settings, schema.features));
        let rank = Some(factorise(&mut objective, &gram, workers)?);
        Ok(Self { objective, rank, rows: state.rows, state: Some(state), root_weight_unit: 1.0 })
    }

    pub fn from_rows(
        settings: &Settings,
        batch: &Batch,
        rows: &Rows,
        workers: &Workers,
    ) -> Result<Self> {
        let schema = Schema::of(batch);
        check_shape(settings, &schema)?;
        let mut moments = None;
        if schema.features <= MOST_FEATURES {
            let gathered = Moments::gather(rows, settings.fit_intercept, workers)?
                .ok_or_else(|| batch.emptiness())?;
            if settings.loss == Loss::Squared {
                return Self::from_moments(settings, Arc::new(gathered), &schema, workers);
            }
            moments = Some(gathered);
        }

        let loss = RowLoss::new(rows, workers)?;
        let live = loss.live as u64;
        let profile = match &moments {
            Some(moments) => Profile::of_moments(moments),
            None if live == 0 => return Err(batch.emptiness()),
            None => Profile::of_rows(rows, &loss, workers)?,
        };
        let mut coordinates = coordinates(settings, &profile, &schema)?;
        let source = match settings.loss {
            Loss::Squared => Source::Rows(loss),
            Loss::Huber => {
                let huber = Huber::new(rows, &loss, &mut coordinates, workers)?;
                Source::Huber(loss, huber)
            }
        };
        let mut objective =
            Objective::new(source, coordinates, Penalty::new(settings, schema.features));
        let gram = moments.map(|moments| Gram::new(&moments, settings.fit_intercept));
        let rank = gram.map(|gram| factorise(&mut objective, &gram, workers)).transpose()?;
        let root_weight_unit = 2f64.powi(rows.weight_exponent / 2);
        Ok(Self { objective, rank, rows: live, state: None, root_weight_unit })
    }
}

/// Returns the rank of X, which a penalty hides from the objective's own factor.
fn factorise(objective: &mut Objective, gram: &Gram, workers: &Workers) -> Result<usize> {
    objective.factorise(gram, workers)?;
    let rank = |factor: &Factor| factor.dependence.basis.len();
    match &objective.factor {
        Some(factor) if !objective.penalty.covers_any() => Ok(rank(factor)),
        _ => {
            let columns: Vec<_> = (0..gram.size()).collect();
            Ok(rank(&Factor::new(System { gram, columns: &columns, ridge: &[] }, workers)?))
        }
    }
}

pub fn random_source(settings: &Settings) -> fastrand::Rng {
    settings.random_state.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed)
}

pub fn descent(
    settings: &Settings,
    objective: Objective,
    mut random: fastrand::Rng,
    cx: Context,
) -> Result<(Descent, Option<Plan>)> {
    let stopping = Stopping::new(settings, objective.row_loss().is_none());
    let starts = starting_points(&settings.init, &objective, &mut random);
    let (rules, plan) = rules(settings, &objective, stopping.tol, &random, cx)?;
    let descent = Descent::new(objective, starts, rules, stopping, cx)?;
    if !descent.loss().is_finite() {
        let expected = "small enough that the loss at the start is finite, penalty included";
        return Err(Error::setting("init", format_args!("a start whose loss overflows"), expected));
    }
    Ok((descent, plan))
}
