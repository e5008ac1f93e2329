//! The penalty that the settings ask for, on each coefficient in the user's own units.

use super::Schema;
use super::coding::Coding;
use crate::data::Rows;
use crate::error::Result;
use crate::kernels::Workers;
use crate::moments::Moments;
use crate::objective::{Penalty, Profile, RowWeights};
use crate::settings::Settings;

/// A constant column is scaled by its value, so that its unit doesn't matter either.
fn scale(deviation: f64, mean: f64) -> f64 {
    [deviation, mean.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0)
}

/// A bound is for numbers. On a level it would make the fit depend on which one is the baseline.
fn unscaled(settings: &Settings, coding: &Coding) -> Penalty {
    let levels = coding.terms().enumerate().filter(|(_, term)| term.level.is_some());
    Penalty::new(&coding.expand(settings), coding.width()).without_bounds_on(levels.map(|(j, _)| j))
}

pub fn on_moments(settings: &Settings, schema: &Schema, state: &Moments) -> Penalty {
    let coding = schema.coding(settings);
    let penalty = unscaled(settings, &coding);
    if !settings.standardizes() {
        return penalty;
    }
    penalty.in_units(coding.terms().map(|term| {
        let j = term.state_column;
        let varies = state.spread(j).sqrt() > state.rounding(j, true).as_float64;
        term.level
            .map_or(scale(f64::from(varies) * state.variance(j).sqrt(), state.means[j].hi), |_| 1.0)
    }))
}

/// The rows have a column for each coefficient.
pub fn on_rows(
    settings: &Settings,
    schema: &Schema,
    rows: &Rows,
    weights: &RowWeights,
    workers: &Workers,
) -> Result<Penalty> {
    let coding = schema.coding(settings);
    let penalty = unscaled(settings, &coding);
    if !settings.standardizes() {
        return Ok(penalty);
    }
    let Profile { spreads, centres, .. } = Profile::of_rows(rows, weights, true, workers)?;
    let terms = coding.terms().enumerate();
    Ok(penalty
        .in_units(terms.map(|(j, term)| term.level.map_or(scale(spreads[j], centres[j]), |_| 1.0))))
}
