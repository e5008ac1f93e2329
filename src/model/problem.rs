//! Turns settings and data into an objective.

use std::ops::Range;
use std::sync::Arc;

use ndarray::Array1;

use super::absorb::AbsorbedProblem;
use super::short::short_problem;
use super::{Kind, Schema, penalty};
use crate::data::{Batch, Evidence, Rows, Stage, Table};
use crate::descent::SmallerSide;
use crate::error::{Error, Result, require_memory};
use crate::kernels::{RoundedCholesky, Workers};
use crate::moments::{Gathered, MOST_FEATURES, Moments, Route, State, check_magnitude};
use crate::objective::{
    Coordinates, Factored, FromMoments, FromRows, Huber, Objective, Profile, RowWeights, Squared,
};
use crate::settings::{Loss, Settings};
use crate::solve::{Absorbed, Factor, Gram, System};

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
    pub state: Option<State>,
    pub absorbed: Option<Arc<Absorbed>>,
    pub route: Option<Route>,
    /// The features that are also targets.
    pub leaks: Vec<usize>,
    /// Whether some column has more digits than a float64: long integers, or dates.
    pub has_long_values: bool,
    /// With categories, the mean of each coefficient's column.
    pub means: Option<Array1<f64>>,
    /// The categories whose coefficients can all move by a constant, which the intercept or the
    /// first category takes back.
    pub shiftable: Vec<Range<usize>>,
}

/// Each pairing of a loss with a source of gradients.
pub enum AnyProblem {
    Moments(Problem<FromMoments>),
    /// A short table's comes with its factor, unless it has corners.
    Rows(Problem<FromRows<Squared>>, Option<Arc<SmallerSide>>),
    Robust(Problem<FromRows<Huber>>),
    Absorbed(AbsorbedProblem),
}

/// Refuses a shape that doesn't suit the settings or the memory, before any work is done.
/// The levels of a stream are not yet `final`.
pub fn check_shape(settings: &Settings, schema: &Schema, is_final: bool) -> Result<()> {
    /// A generous count of the floats that a descent holds for each coefficient and each target.
    const FLOATS: (usize, usize) = (32, 256);
    let (width, targets) = (schema.coding(settings).width(), schema.targets.count);
    let size = width as u128 * targets as u128;
    if size > MOST_COEFFICIENTS as u128 {
        let (what, remedy) = ("X's columns times y's", "fit fewer targets at a time");
        return Err(Error::Limit { what, size, limit: MOST_COEFFICIENTS, remedy });
    }
    require_memory(8 * (FLOATS.0 * width + FLOATS.1) * targets)?;
    settings.check_shape(
        schema.features.count,
        (is_final || !schema.has_categories()).then_some(width),
        targets,
    )
}

/// The columns of a batch that is all the data, if they are fit to use.
pub fn whole_schema(
    settings: &Settings,
    batch: &Batch,
    rows: &Rows,
    workers: &Workers,
) -> Result<Schema> {
    let (schema, count) = Schema::survey(batch, rows, workers)?;
    match count {
        Some(0) => return Err(batch.emptiness()),
        Some(rows) => {
            schema.vet(settings, Evidence { rows, stage: Stage::Whole }, batch.x.dialect)?;
        }
        None => {}
    }
    check_shape(settings, &schema, true)?;
    Ok(schema)
}

/// The state of these rows, which has a column for every level.
pub fn gather(
    settings: &Settings,
    rows: &Rows,
    schema: &Schema,
    workers: &Workers,
) -> Result<Option<Gathered>> {
    let dummies = schema.every_level().encode_own(rows.x)?;
    Moments::gather(&rows.with_x(dummies.as_ref()), settings.fit_intercept, workers)
}

fn is_long_integer(epsilon: f64, mean: f64) -> bool {
    epsilon == 0.0 && mean.abs() >= 2f64.powi(f64::MANTISSA_DIGITS.cast_signed())
}

/// What the moments show by themselves. `place` finds a column of the state among theirs.
pub fn findings_of(schema: &Schema, moments: &Moments, place: impl Fn(usize) -> usize) -> Findings {
    let is_leak = |&(j, target): &(usize, usize)| {
        moments.are_equal(place(schema.state_starts()[j]), moments.features() + target)
    };
    let is_long = |j: usize| is_long_integer(moments.epsilons[j], moments.means[j].hi);
    Findings {
        rows: moments.rows,
        leaks: schema.namesakes().into_iter().filter(is_leak).map(|(j, _)| j).collect(),
        has_long_values: schema.kinds.contains(&Kind::Date) || (0..moments.features()).any(is_long),
        ..Findings::default()
    }
}

/// The normal equations, with the rank only if a penalty will hide it from the objective's factor.
fn examine(
    settings: &Settings,
    state: &Moments,
    schema: &Schema,
    known: &mut Option<RoundedCholesky>,
    workers: &Workers,
) -> Result<(Gram, Findings)> {
    require_memory(Moments::working_bytes(state.features(), state.columns(), 0))?;
    for j in (0..state.columns()).filter(|&j| state.nonzero[j]) {
        check_magnitude(state.root_mean_square(j), || schema.label(j))?;
    }
    let coding = schema.coding(settings);
    let moments = coding.select(state);
    let (gram, features) = (Gram::of(&moments, settings.fit_intercept), moments.features());
    let plain = settings
        .is_penalised()
        .then(|| Factor::reusing(known.take(), System::plain(&gram), workers))
        .transpose()?;
    let findings = Findings {
        rank: plain.map(|factor| factor.dependence.rank()),
        means: schema
            .has_categories()
            .then(|| (0..features).map(|j| moments.means[j].hi).collect()),
        shiftable: coding
            .full_categories()
            .into_iter()
            .skip(usize::from(!settings.fit_intercept))
            .collect(),
        ..findings_of(schema, state, |column| column)
    };
    Ok((gram, findings))
}

impl<S> Problem<S> {
    pub fn new(objective: Objective<S>, findings: Findings) -> Self {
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
        Self::reusing(None, settings, state, schema, workers)
    }

    /// `known` is the float64 factor of the state's centred products.
    fn reusing(
        known: Option<RoundedCholesky>,
        settings: &Settings,
        state: Arc<Moments>,
        schema: &Schema,
        workers: &Workers,
    ) -> Result<Self> {
        let mut known = known.filter(|_| settings.fit_intercept && !schema.has_categories());
        let (gram, findings) = examine(settings, &state, schema, &mut known, workers)?;
        let objective = Objective::on_moments(
            gram,
            penalty::on_moments(settings, schema, &state),
            settings.learning_rate.is_none(),
            known,
            workers,
        )?;
        Ok(Self::new(objective, Findings { state: Some(State::Moments(state)), ..findings }))
    }
}

impl AnyProblem {
    /// `rows` are the batch's own, and `design` is their X with a column for each coefficient.
    pub fn of_rows(
        settings: &Settings,
        (batch, schema): (&Batch, &Schema),
        (rows, design): (&Rows, Option<&Table>),
        workers: &Workers,
    ) -> Result<Self> {
        if let Some(short) = short_problem(settings, schema, rows, workers)? {
            return Ok(short);
        }
        if schema.absorbs(settings) {
            let problem = AbsorbedProblem::of_rows(settings, schema, rows, workers)?;
            return problem.map(Self::Absorbed).ok_or_else(|| batch.emptiness());
        }
        let mut moments = None;
        if schema.state_width() <= MOST_FEATURES {
            let (gathered, route, known) =
                gather(settings, rows, schema, workers)?.ok_or_else(|| batch.emptiness())?;
            if settings.loss == Loss::Squared {
                let mut problem =
                    Problem::reusing(known, settings, Arc::new(gathered), schema, workers)?;
                problem.findings.route = Some(route);
                return Ok(Self::Moments(problem));
            }
            moments = Some(gathered);
        }

        let rows = &rows.with_x(design);
        let weights = Arc::new(RowWeights::new(rows, workers)?);
        let (profile, penalty, factored, findings) = match moments {
            Some(moments) => {
                let (mut gram, findings) = examine(settings, &moments, schema, &mut None, workers)?;
                let penalty = penalty::on_moments(settings, schema, &moments);
                penalty.trust_covered(&mut gram);
                let (profile, factored) = (
                    Profile::of_gram(&gram),
                    Factored::new(Arc::new(gram), &penalty, false, None, workers)?,
                );
                (profile, penalty, Some(Arc::new(factored)), findings)
            }
            None if weights.live == 0 => return Err(batch.emptiness()),
            None => {
                let profile = Profile::of_rows(rows, &weights, settings.fit_intercept, workers)?;
                let findings = examine_rows(settings, rows, &weights, &profile, schema, workers)?;
                (
                    profile,
                    penalty::on_rows(settings, schema, rows, &weights, workers)?,
                    None,
                    findings,
                )
            }
        };
        let mut coordinates = Coordinates::new(profile, settings.learning_rate.is_none());
        Ok(match settings.loss {
            Loss::Squared => {
                let source = FromRows { weights, loss: Squared };
                Self::Rows(
                    Problem::new(Objective::new(source, coordinates, penalty, factored), findings),
                    None,
                )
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

pub(super) fn examine_rows(
    settings: &Settings,
    rows: &Rows,
    weights: &RowWeights,
    profile: &Profile,
    schema: &Schema,
    workers: &Workers,
) -> Result<Findings> {
    let (mut leaks, coding) = (Vec::new(), schema.coding(settings));
    for (j, target) in schema.namesakes() {
        let (x, y) = (
            rows.x.copy_column(coding.span(j).start, workers)?,
            rows.y.copy_column(target, workers)?,
        );
        leaks.extend(weights.live_rows().all(|i| x[i] == y[i]).then_some(j));
    }
    let is_long = |j: usize| is_long_integer(rows.precision(j).epsilon, profile.centres[j]);
    let has_long_values = schema.kinds.contains(&Kind::Date) || (0..rows.features()).any(is_long);
    let means = || {
        let centres = Profile::of_rows(rows, weights, true, workers)?.centres;
        Ok(centres.into_iter().take(rows.features()).collect())
    };
    Ok(Findings {
        rows: weights.live as u64,
        leaks,
        has_long_values,
        means: schema.has_categories().then(means).transpose()?,
        ..Findings::default()
    })
}
