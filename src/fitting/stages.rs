//! A fit with instruments: its rows make one state, and that makes both stages.

use std::sync::Arc;

use super::learned::Learned;
use crate::design::{Coding, Schema};
use crate::error::{Error, Result};
use crate::inference::Covariance;
use crate::instruments::Stages;
use crate::kernels::Workers;
use crate::observer::Observer;
use crate::plan::{Plan, stages_try_float64};
use crate::settings::Settings;
use crate::state::State;
use crate::table::{Batch, Rows};

impl Learned {
    pub(super) fn in_two_stages(
        settings: &Arc<Settings>,
        schema: Schema,
        batch: &Batch,
        rows: &Rows,
        observer: &dyn Observer,
        workers: &Workers,
    ) -> Result<Self> {
        let plan = Plan::new(settings, &schema);
        plan.require_state("two-stage least squares", "", &schema)?;
        let design = Coding::new(&schema, settings).encode_own(&batch.x)?;
        let rows = &rows.with_x(design.as_ref());
        let roles = plan.roles_to_gather(&schema);
        if roles.eliminated.is_empty() {
            let state = roles.gather_part(rows, workers)?.ok_or_else(|| batch.emptiness())?;
            return Ok(Self::unsolved(settings, schema, state.into()));
        }
        // Only the stages can tell whether float64 was enough for what the levels leave.
        let is_exact = !stages_try_float64(rows.len(), roles.layout.width);
        let gathered = State::gather(rows, roles.fit_intercept, is_exact, workers)?;
        let state = Arc::new(gathered.ok_or_else(|| batch.emptiness())?.state);
        let trial = Self::unsolved(settings, schema.clone(), state.clone());
        if is_exact {
            return Ok(trial);
        }
        match trial.answer(observer).and_then(|_| trial.has_enough_digits(workers)) {
            Ok(true) => Ok(trial),
            Err(error @ (Error::Interrupted | Error::Memory { .. })) => Err(error),
            _ => Ok(Self::unsolved(settings, schema, state.gather_exactly(rows, workers)?.into())),
        }
    }

    fn has_enough_digits(&self, workers: &Workers) -> Result<bool> {
        let second = self.covariance("the answer", workers)?.elimination();
        let has_first =
            self.stages("the answer", workers)?.is_some_and(Stages::is_well_conditioned);
        Ok(has_first && second.is_some_and(|own| own.is_well_conditioned))
    }

    /// `None` without instruments.
    pub(super) fn stages(&self, what: &'static str, workers: &Workers) -> Result<Option<&Stages>> {
        let Self { schema, stages, .. } = self;
        let Some(expansion) = schema.expansion().filter(|_| schema.is_instrumented()) else {
            return Ok(None);
        };
        if stages.get().is_none() {
            let covariance_of = |first: &Schema, state: Arc<State>| {
                let plan = Plan::for_errors(&self.settings, first);
                plan.require_state("the first stage", "", first)?;
                let mut roles = plan.roles_for(&state);
                // Stages that eliminate the same categories share their solves and their pass for errors.
                if roles.fit_intercept {
                    roles.eliminated =
                        Plan::for_errors(&self.settings, schema).roles_for(&state).eliminated;
                }
                Covariance::of_state(state, roles, false, workers)
            };
            let state = self.state(what, workers)?;
            drop(stages.set(Stages::new(schema, expansion, state, covariance_of, workers)?.into()));
        }
        Ok(stages.get().map(Arc::as_ref))
    }

    /// The state whose least squares is the answer.
    pub(super) fn state_to_solve(
        &self,
        what: &'static str,
        workers: &Workers,
    ) -> Result<&Arc<State>> {
        match self.stages(what, workers)? {
            Some(stages) => Ok(&stages.second),
            None => self.state(what, workers),
        }
    }
}
