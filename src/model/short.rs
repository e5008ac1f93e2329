//! Tables with few rows for their columns, which "auto" solves from the rows.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::problem::{AnyProblem, Findings, Problem, examine_rows};
use super::{Schema, penalty};
use crate::data::{Rows, Storage};
use crate::descent::SmallerSide;
use crate::error::Result;
use crate::kernels::Workers;
use crate::moments::{KeptRows, MOST_FEATURES, State};
use crate::objective::{
    Context, Coordinates, FromRows, Objective, Penalty, Profile, RowWeights, Squared,
};
use crate::settings::{Loss, Settings, Solver};

/// With fewer columns the moments are as quick, and with more the factor takes seconds.
const FEATURES: RangeInclusive<usize> = 25..=2 * MOST_FEATURES;

/// `None` leaves the table to its moments, which settle any doubt about its rank.
pub fn short_problem(
    settings: &Settings,
    schema: &Schema,
    rows: &Rows,
    workers: &Workers,
) -> Result<Option<AnyProblem>> {
    let features = rows.features();
    let has_state = features <= MOST_FEATURES;
    // Wider tables with fewer rows, corners or zeros have steps that suit them better.
    let suits_wide = rows.len() > MOST_FEATURES
        && matches!(rows.x.storage, Storage::Dense(_))
        && Penalty::new(settings, 1).is_smooth();
    let is_short = FEATURES.contains(&features)
        && rows.len().max(rows.columns()) <= 2 * features
        && (has_state || suits_wide);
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
        state: has_state.then(|| State::Rows(kept.clone())),
        ..examine_rows(settings, rows, &weights, &profile, schema, workers)?
    };
    let penalty = penalty::on_rows(settings, schema, rows, &weights, workers)?;
    let source = FromRows { weights, loss: Squared };
    let objective = Objective::new(source, Coordinates::new(profile, true), penalty, None);
    let mut side = None;
    if objective.penalty.is_smooth() {
        let Some(found) =
            SmallerSide::new(kept, &objective, Context { rows: Some(rows), workers })?
        else {
            return Ok(None);
        };
        findings.rank = found.rank(settings.fit_intercept).filter(|_| has_state);
        side = Some(Arc::new(found));
    }
    Ok(Some(AnyProblem::Rows(Problem { objective, findings }, side)))
}
