//! Other fits like a given one, from a state alone: with fewer coefficients, or on other rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::covariance::Covariance;
use super::terms::ReportedTerm;
use crate::error::Result;
use crate::kernels::Workers;
use crate::solve::{Factor, Factored, Reduction, Roles, System};
use crate::state::State;

impl Covariance {
    /// The same fit on other rows.
    pub fn refit(&self, state: State, workers: &Workers) -> Result<Self> {
        Self::of_state(Arc::new(state), self.roles().clone(), self.lists_levels, workers)
    }

    fn submodel(&self, kept: Vec<usize>, roles: Roles, workers: &Workers) -> Result<Self> {
        let (reduction, gram) =
            Reduction::keeping(kept, self.reduction.state.clone(), roles, &[], workers)?;
        Self::new(reduction.into(), Factored::plain(gram, workers)?.into(), false, workers)
    }

    /// The fit that lacks these entries, among which are all those of some eliminated `categories`.
    pub(super) fn without(
        &self,
        entries: &BTreeSet<usize>,
        categories: &[usize],
        workers: &Workers,
    ) -> Result<Self> {
        let mut kept = self.reduction.kept.clone();
        kept.retain(|place| !entries.contains(&(1 + place)));
        let mut roles = self.roles().clone();
        roles.eliminated.retain(|category| !categories.contains(category));
        self.submodel(kept, roles, workers)
    }

    /// The share that the fit explains of what the effects alone would leave. NaN if there are none.
    pub(super) fn r2_within(
        &self,
        terms: &[ReportedTerm],
        target: usize,
        workers: &Workers,
    ) -> Result<f64> {
        let effects: Vec<_> = terms.iter().filter(|term| term.is_effect).collect();
        if effects.is_empty() {
            return Ok(f64::NAN);
        }
        let is_effect = |place: usize| {
            effects.iter().any(|own| own.entries.binary_search(&(1 + place)).is_ok())
        };
        let kept = &self.reduction.kept;
        let dummies: Vec<_> = (0..kept.len()).filter(|&j| is_effect(kept[j])).collect();
        let mut roles = Roles { fit_intercept: true, ..self.roles().clone() };
        roles
            .eliminated
            .retain(|&own| roles.layout.categories[own].coefs.clone().take(1).all(is_effect));
        let gram = self.gram();
        let within = if roles.eliminated == self.roles().eliminated && gram.is_centred {
            // The equations are already free of the large categories, which is the costly part.
            let system = System { columns: Some(&dummies), ..System::plain(gram) };
            let inverse = Factor::of(system, workers)?.inverse(system, workers)?;
            let explained = inverse.whiten(|j| gram.targets.get(target, j));
            (gram.target_squares.get(target) - explained.dot(&explained)).hi
        } else {
            self.submodel(dummies.iter().map(|&j| kept[j]).collect(), roles, workers)?
                .optimum(target)
                .left
        };
        let varies = within.sqrt() > self.rounding(target);
        Ok(if varies { (1.0 - self.optimum(target).left / within).max(0.0) } else { f64::NAN })
    }
}
