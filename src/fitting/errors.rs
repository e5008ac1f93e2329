//! What a fit's errors are read from, and the passes that robust ones take. The work is in `inference/`.

use std::sync::Arc;

use super::answer::FARTHEST;
use super::findings::FactoredSystem;
use super::learned::Learned;
use crate::error::{Error, Result};
use crate::inference::{Covariance, ErrorPass, ErrorSums, Inference, Next};
use crate::kernels::Workers;
use crate::observer::Observer;
use crate::plan::Plan;
use crate::settings::Loss;
use crate::solve::Roles;
use crate::table::Batch;

impl Learned {
    /// Of the exact optimum, whichever solver the settings name.
    pub fn covariance(&self, what: &'static str, workers: &Workers) -> Result<&Covariance> {
        if let Some(covariance) = self.covariance.get() {
            return Ok(covariance);
        }
        if self.retained.is_none() {
            Plan::new(&self.settings, &self.schema).require_state(what, "", &self.schema)?;
        }
        let plan = Plan::for_errors(&self.settings, &self.schema);
        let roles = match self.meat.get() {
            // Sums that were saved are of the columns that their own release kept.
            Some(meat) => Roles { eliminated: meat.eliminated.clone(), ..plan.roles },
            None => plan.roles_for(self.state_to_solve(what, workers)?),
        };
        let is_same = |own: &&FactoredSystem| own.reduction.roles.eliminated == roles.eliminated;
        let mut covariance = if let Some(own) = self.system.get().filter(is_same).cloned() {
            Covariance::new(own.reduction, own.factored, plan.lists_levels, workers)?
        } else {
            let state = Arc::clone(self.state_to_solve(what, workers)?);
            Covariance::of_state(state, roles, plan.lists_levels, workers)?
        };
        if let Some(memory) = &self.memory {
            drop(self.meat.set(covariance.remember(memory.clone(), workers)?));
        }
        Ok(self.covariance.get_or_init(|| covariance))
    }

    pub fn inference_at_optimum(
        &self,
        what: &'static str,
        workers: &Workers,
    ) -> Result<Inference<'_>> {
        Ok(Inference {
            covariance: self.covariance(what, workers)?,
            coding: self.coding(),
            settings: &self.settings,
            meat: self.meat.get(),
        })
    }

    /// Refuses a fit that the errors don't describe.
    pub fn inference(&self, what: &'static str, observer: &dyn Observer) -> Result<Inference<'_>> {
        if let Some(reason) = self.settings.bars_errors() {
            return Err(Error::unavailable(what, reason));
        }
        let fit = self.answer(observer)?;
        if !fit.is_near_optimum() && self.retained.is_some() {
            let reason = format!(
                "the descent has not converged: it stopped {}, and classical errors hold only within \
                 {FARTHEST:e} of it; refit with the default solver, learning_rate, max_iter and tol",
                fit.describe_distance()
            );
            return Err(Error::unavailable(what, reason));
        }
        self.inference_at_optimum(what, &self.workers(observer)?)
    }

    /// The same for one target, with its place there. A robust fit's is that of its working fit.
    pub fn inference_of(
        &self,
        what: &'static str,
        target: usize,
        observer: &dyn Observer,
    ) -> Result<(Inference<'_>, usize)> {
        if let Some(working) = self.working_of(target) {
            return Ok((working.inference_at_optimum(what, &self.workers(observer)?)?, 0));
        }
        match self.bar_to_errors(target, observer)? {
            Some(reason) => Err(Error::unavailable(what, reason)),
            None => Ok((self.inference(what, observer)?, target)),
        }
    }

    /// Why a target's coefficients have no errors, if they have none.
    pub(super) fn bar_to_errors(
        &self,
        target: usize,
        observer: &dyn Observer,
    ) -> Result<Option<&'static str>> {
        if self.settings.loss == Loss::Squared {
            return Ok(self.settings.bars_errors());
        }
        if self.working_of(target).is_some() {
            return Ok(None);
        }
        let reason = if self.working.is_empty() {
            "this model was saved with state=False or by an earlier release, and so has no sums for its errors; fit again"
        } else {
            "so many residuals are 0 that their spread can't be told; bootstrap this fit"
        };
        Ok(self.bar_to_working_fits(self.answer(observer)?).or(Some(reason)))
    }

    /// Runs every pass that the errors need, on the batch that was learned from.
    pub(super) fn read_errors(
        &self,
        first: ErrorPass,
        batch: &Batch,
        workers: &Workers,
    ) -> Result<()> {
        let mut next = self.settings.needs_error_pass().then_some(first);
        while let Some(pass) = next {
            let sums = self.error_sums(&pass, batch, true, workers)?;
            next = self.finish_error_pass(pass, sums, workers)?;
        }
        Ok(())
    }

    /// A pass's sums over a batch of the features, which `is_whole` if it is the one that was learned from.
    pub fn error_sums(
        &self,
        pass: &ErrorPass,
        batch: &Batch,
        is_whole: bool,
        workers: &Workers,
    ) -> Result<ErrorSums> {
        let inference = &self.inference_for(pass, workers)?;
        match self.stages("cov", workers)? {
            None => pass.over(batch, is_whole, inference, workers),
            Some(stages) if pass.is_second_stage => {
                let residuals = stages.residuals(batch, &self.settings, is_whole, workers)?;
                pass.over(&stages.second_rows(batch, &residuals)?, is_whole, inference, workers)
            }
            Some(stages) => pass.over(&stages.first_rows(batch)?, is_whole, inference, workers),
        }
    }

    fn inference_for(&self, pass: &ErrorPass, workers: &Workers) -> Result<Inference<'_>> {
        let inference = self.inference_at_optimum("cov", workers)?;
        match self.stages("cov", workers)?.filter(|_| !pass.is_second_stage) {
            Some(stages) => Ok(stages.first_inference_beside(&inference)),
            None => Ok(inference),
        }
    }

    /// Takes a pass's sums over all the rows. Returns the next pass, unless the errors are complete.
    pub fn finish_error_pass(
        &self,
        pass: ErrorPass,
        all: ErrorSums,
        workers: &Workers,
    ) -> Result<Option<ErrorPass>> {
        let is_second_stage = pass.is_second_stage;
        let inference = self.inference_for(&pass, workers)?;
        let mut meat = match pass.finish(all, &inference, workers)? {
            Next::Pass(next) => return Ok(Some(next)),
            Next::Done(meat) => meat,
        };
        if let Some(stages) = self.stages("cov", workers)? {
            if !is_second_stage {
                let second = self.inference_at_optimum("cov", workers)?;
                let derived = stages.derivation(&second).and_then(|own| own.meat(&meat));
                drop(stages.first_meat.set(meat));
                let Some(derived) = derived else { return Ok(Some(ErrorPass::of_second_stage())) };
                meat = derived;
            }
            meat.first_stage = stages.first_tests(&self.settings, workers)?;
        }
        drop(self.meat.set(meat));
        Ok(None)
    }
}
