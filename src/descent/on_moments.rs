//! The rules for squared loss on moments.

use super::active_set::ActiveSet;
use super::newton::Newton;
use super::{Rule, Rules, Solvable, for_targets};
use crate::error::Result;
use crate::objective::{Context, FromMoments, Objective};

impl Solvable for FromMoments {
    fn automatic(objective: &Objective<Self>, _: f64, _: Context) -> Result<Rules<Self>> {
        Ok(match objective.hessian() {
            Some(hessian) => for_targets(objective, || Newton::new(hessian.clone())),
            None => for_targets(objective, ActiveSet::default),
        })
    }

    fn assisted(rule: Box<dyn Rule<Self>>, _: &Objective<Self>, _: f64) -> Box<dyn Rule<Self>> {
        rule
    }
}
