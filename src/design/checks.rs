//! Refuses the columns that no fit should be tried on, before any work is done.

use super::coding::Coding;
use super::constraints::check_constraints;
use super::expanded::Expanded;
use super::schema::Schema;
use crate::error::{Error, Result, require_memory};
use crate::kernels::Workers;
use crate::settings::Settings;
use crate::table::{Evidence, Rows, Stage};
use crate::terms::Expansion;

/// They take 256 MB, and a descent holds several times that.
const MOST_COEFFICIENTS: usize = 1 << 25;

/// The columns of a batch that is all the data, if they are fit to use.
pub fn whole_schema(
    settings: &Settings,
    batch: &Expanded,
    rows: &Rows,
    workers: &Workers,
) -> Result<Schema> {
    let (schema, count) = Schema::survey(batch, rows, workers)?;
    if count == Some(0) {
        return Err(batch.emptiness());
    }
    let evidence = Evidence { rows: count.unwrap_or(rows.len() as u64), stage: Stage::Whole };
    schema.vet(settings, evidence)?;
    check_shape(settings, &schema, true)?;
    Ok(schema)
}

/// Refuses a shape that doesn't suit the settings or the memory.
/// The levels of a stream are not yet `final`.
pub fn check_shape(settings: &Settings, schema: &Schema, is_final: bool) -> Result<()> {
    /// Generous counts of the floats that a descent holds.
    const FLOATS_PER_COEFFICIENT: usize = 32;
    const FLOATS_PER_TARGET: usize = 256;

    if schema.is_instrumented() {
        settings.check_beside_instruments()?;
    }
    let width = Coding::new(schema, settings).width();
    let targets = schema.targets.count;
    let size = width as u128 * targets as u128;
    if size > MOST_COEFFICIENTS as u128 {
        return Err(Error::Limit {
            what: "X's columns times y's",
            size,
            limit: MOST_COEFFICIENTS,
            remedy: "fit fewer targets at a time",
        });
    }
    require_memory(8 * (FLOATS_PER_COEFFICIENT * width + FLOATS_PER_TARGET) * targets)?;
    if let Some(expansion) = schema.expansion().filter(|_| is_final) {
        expansion.check_references()?;
    }
    check_constraints(
        settings,
        schema,
        !is_final && schema.expansion().is_some_and(Expansion::may_grow),
    )?;
    let may_grow = schema.has_categories() || schema.transform.is_some();
    let coefficients = (is_final || !may_grow).then_some(width);
    settings.check_shape(schema.terms(), coefficients, targets)
}

/// Refuses `what`, whose fits may each lack some levels, where a constraint would depend on which.
pub fn refuse_constrained_levels(
    what: &'static str,
    settings: &Settings,
    schema: &Schema,
) -> Result<()> {
    let Some(expansion) = schema.expansion() else { return Ok(()) };
    let fitted = 0..schema.features.count - schema.spares();
    if !(settings.is_constrained() && fitted.into_iter().any(|j| expansion.has_category(j))) {
        return Ok(());
    }
    let reason = "positive, bounds and sum_to can't go with a term that multiplies by a category here, since a part may \
                  lack some levels; fit each part with a model of its own";
    Err(Error::unavailable(what, reason))
}

/// Refuses `what`, which works on the rows as they are, for a model with instruments.
pub fn refuse_instruments(what: &'static str, schema: &Schema) -> Result<()> {
    if !schema.is_instrumented() {
        return Ok(());
    }
    Err(Error::unavailable(
        what,
        "the formula has instruments; use fit, partial_fit or merge, or take the brackets out",
    ))
}
