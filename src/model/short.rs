//! Tables with few rows for their columns, which "auto" solves from the rows.

use std::sync::Arc;

use super::Schema;
use super::problem::{AnyProblem, Findings, Problem, examine_rows};
use crate::data::Rows;
use crate::descent::SmallerSide;
use crate::error::Result;
use crate::kernels::Workers;
use crate::moments::{KeptRows, MOST_FEATURES, State};
use crate::objective::{
    Context, Coordinates, FromRows, Objective, Penalty, Profile, RowWeights, Squared,
};
use crate::settings::{Loss, Settings, Solver};
use crate::solve::SMALL;

/// `None` leaves the table to its moments, which settle any doubt about its rank.
pub fn short_problem(
    settings: &Settings,
    schema: &Schema,
    rows: &Rows,
    workers: &Workers,
) -> Result<Option<AnyProblem>> {
    let features = rows.features();
    let is_short = (SMALL + 1..=MOST_FEATURES).contains(&features)
        && rows.len() <= 2 * features
        && rows.columns() <= 2 * features;
    let is_plain = settings.method() == Solver::Auto
        && settings.loss == Loss::Squared
        && !schema.has_categories();
    if !(is_short
        && is_plain
        && settings.alpha.iter().all(|&alpha| (alpha > 0.0) == settings.is_penalised()))
    {
        return Ok(None);
    }
    let weights = Arc::new(RowWeights::new(rows, workers)?);
    let Some(kept) =
        (weights.live > 1).then(|| KeptRows::of(rows)).transpose()?.flatten().map(Arc::new)
    else {
        return Ok(None);
    };
    let profile = Profile::of_rows(rows, &weights, settings.fit_intercept, workers)?;
    let mut findings = Findings {
        state: Some(State::Rows(kept.clone())),
        ..examine_rows(rows, &weights, &profile, schema, workers)?
    };
    let (source, penalty) = (FromRows { weights, loss: Squared }, Penalty::new(settings, features));
    let objective = Objective::new(source, Coordinates::new(profile, true), penalty, None);
    let mut side = None;
    if objective.penalty.is_smooth() {
        let Some(found) =
            SmallerSide::new(kept, &objective, Context { rows: Some(rows), workers })?
        else {
            return Ok(None);
        };
        findings.rank = found.rank(settings.fit_intercept);
        side = Some(Arc::new(found));
    }
    Ok(Some(AnyProblem::Rows(Problem { objective, findings }, side)))
}
