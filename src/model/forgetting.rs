//! Learning with a `halflife`: the state so far ages, and the new rows join it with weights by age.

use super::learned::{Learned, Model};
use super::plan::Plan;
use crate::design::{Coding, Schema};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::settings::Settings;
use crate::state::{Aged, Memory, State};
use crate::table::{Rows, Table};
use crate::terms::Expansion;

/// What is left of the `earlier` state and the rows, unsolved. That state has the `schema`'s columns.
pub(super) fn learn_and_forget(
    settings: &Settings,
    schema: &Schema,
    rows: &Rows,
    aged: &Aged,
    earlier: Option<State>,
    workers: &Workers,
) -> Result<Option<Learned>> {
    let plan = Plan::new(settings, schema);
    plan.require_state("halflife", "", schema)?;
    let design = Coding::new(schema, settings).encode_own(rows.x)?;
    let weights = Table::from(&aged.weights[..]);
    let rows = Rows::screened(design.as_ref().unwrap_or(rows.x), rows.y, &weights);
    let Some(mut state) = plan.roles.gather_part(&rows, workers)? else { return Ok(None) };
    if let Some(mut earlier) = earlier {
        aged.age(&mut earlier);
        state.merge(&earlier)?;
    }
    for products in schema.expansion().into_iter().flat_map(Expansion::numbers_with_levels) {
        state.forget_faded_among(&products);
    }
    state.forget_faded(workers)?;
    let (schema, state) = schema.without_idle_levels(state)?;
    Ok(Some(Learned::unsolved(schema, state.into())))
}

impl Model {
    pub(super) fn memory(&self) -> Option<Memory> {
        self.census.as_ref()?.memory
    }

    /// Refuses `what`, which knows nothing of the rows' ages.
    pub(super) fn refuse_halflife(&self, what: &'static str) -> Result<()> {
        let reason = "it can't follow the rows' ages, which halflife needs; leave halflife out, \
             and pass weights that halve as sample_weight";
        self.settings.halflife.map_or(Ok(()), |_| Err(Error::unavailable(what, reason)))
    }
}
