//! Learning with a `halflife`: the sums so far age, and the new rows join them with weights by age.

use std::sync::Arc;

use super::learned::Learned;
use crate::design::{Coding, Schema};
use crate::error::Result;
use crate::kernels::Workers;
use crate::plan::Plan;
use crate::settings::{Halflife, Settings};
use crate::state::{Aged, Decayed, Memory, State};
use crate::table::{Batch, Rows, Table};
use crate::terms::Expansion;

impl Learned {
    /// What is left of the `earlier` rows and of these, unsolved. `None` if none of these counts.
    pub fn forgetting(
        settings: &Arc<Settings>,
        halflife: Halflife,
        schema: &Schema,
        batch: &Batch,
        rows: &Rows,
        earlier: Option<&Self>,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let plan = Plan::new(settings, schema);
        plan.require_state("halflife", "", schema)?;
        let memory = earlier.and_then(|own| own.memory.as_deref());
        let aged =
            Aged::new(rows, batch.times.as_ref(), halflife, memory.map(|own| own.ages), workers)?;
        let Some(Aged { ages, once, twice }) = aged else { return Ok(None) };

        let design = Coding::new(schema, settings).encode_own(rows.x)?;
        let gather = |decayed: Decayed, before: Option<&State>| -> Result<Option<State>> {
            let weights = Table::from(&decayed.weights[..]);
            let rows = Rows::screened(design.as_ref().unwrap_or(rows.x), rows.y, &weights);
            let Some(mut state) = plan.roles.gather_part(&rows, workers)? else { return Ok(None) };
            if let Some((before, earlier)) = before.zip(earlier) {
                let mut before = schema.widened(before, &earlier.schema, None)?.into_owned();
                decayed.age(&mut before);
                state.merge(&before)?;
            }
            Ok(Some(state))
        };
        let before = earlier.map(|own| own.state("halflife", workers)).transpose()?;
        let state = gather(once, before.map(Arc::as_ref))?;
        let squared = gather(twice, memory.map(|own| &own.squared))?;
        let Some((mut state, squared)) = state.zip(squared) else { return Ok(None) };

        let mut memory = Memory { ages: ages.after(rows.len(), halflife), squared };
        for products in schema.expansion().into_iter().flat_map(Expansion::numbers_with_levels) {
            memory.forget_faded_among(&mut state, &products);
        }
        memory.forget_faded(&mut state, workers)?;
        let schema = schema.without_idle_levels(&mut state, Some(&mut memory.squared))?;
        Ok(Some(Self {
            memory: Some(memory.into()),
            ..Self::unsolved(settings, schema, state.into())
        }))
    }

    /// The same fit once so many rows have come that don't count. `None` if those age nothing.
    pub fn after_idle_rows(&self, rows: usize) -> Option<Self> {
        let memory = self.memory.as_deref()?;
        let ages = memory.ages.after(rows, self.settings.halflife?);
        (ages != memory.ages).then(|| Self {
            memory: Some(Memory { ages, squared: memory.squared.clone() }.into()),
            ..Self::new(
                &self.settings,
                self.schema.clone(),
                self.rows,
                self.retained.clone(),
                self.fit.get().cloned(),
            )
        })
    }
}
