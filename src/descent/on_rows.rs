//! The rules for squared loss from the rows.

use std::sync::Arc;

use super::conjugate::Conjugate;
use super::preconditioner::Preconditioner;
use super::subproblem::Subproblem;
use super::verified::Verified;
use super::working_set::WorkingSet;
use super::{Rule, Rules, Solvable, for_targets};
use crate::error::Result;
use crate::objective::{Context, FromRows, Objective, Squared};
use crate::solve::Gram;

impl Solvable for FromRows<Squared> {
    fn automatic(objective: &Objective<Self>, tol: f64, cx: Context) -> Result<Rules<Self>> {
        if !objective.penalty.is_smooth() {
            return Ok(for_targets(objective, || WorkingSet::new(tol)));
        }
        let preconditioner = Arc::new(Preconditioner::new(objective, cx)?);
        Ok(for_targets(objective, || Conjugate::new(preconditioner.clone(), tol)))
    }

    fn assisted(rule: Box<dyn Rule<Self>>, _: &Objective<Self>, tol: f64) -> Box<dyn Rule<Self>> {
        Box::new(Verified::new(rule, tol))
    }

    fn gram_of(
        objective: &Objective<Self>,
        columns: &[usize],
        cx: Context,
    ) -> Result<Option<Gram>> {
        let (x, penalty) =
            (cx.rows()?.x.of_columns(columns)?, objective.penalty.of_columns(columns));
        let mut gram = Subproblem::of(objective, &x, 0, &penalty).gram(cx)?;
        if let Some(gram) = &mut gram {
            penalty.trust_covered(gram);
        }
        Ok(gram)
    }
}
