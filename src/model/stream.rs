//! Learning in parts. Moments add up, so `partial_fit` and `merge` are exact.

use std::sync::Arc;

use super::problem::{self, Problem};
use super::{Learned, Model, Observer, Schema, Unobserved};
use crate::data::{Batch, Columns, Extras, Rows};
use crate::error::{Error, Result};
use crate::moments::{MOST_FEATURES, Moments};
use crate::objective::Context;
use crate::settings::{Loss, Solver};

impl Model {
    /// Refuses `what` where a model with these settings and this many features keeps no moments.
    fn require_state(&self, what: &'static str, features: usize) -> Result<()> {
        if self.settings.loss == Loss::Huber {
            let reason = "loss=\"huber\" weighs each row by the final answer, so it can't learn in parts; \
                          use loss=\"squared\", or call fit on all the rows at once";
            return Err(Error::unavailable(what, reason));
        }
        if features > MOST_FEATURES {
            let reason = format!(
                "X has {features} columns, and moments are kept for at most {MOST_FEATURES}; \
                 use fewer columns, or call fit on all the rows at once"
            );
            return Err(Error::unavailable(what, reason));
        }
        Ok(())
    }

    /// A model with these settings that has seen the rows of `earlier` and then `batch`, or
    /// `None` if no row of the batch counts.
    pub fn partial_fit(
        &self,
        earlier: Option<&Self>,
        batch: &Batch,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        const WHAT: &str = "partial_fit";
        let earlier = earlier.filter(|earlier| earlier.learned.is_some());
        let mut schema = Schema::of(batch);
        self.require_state(WHAT, schema.features.count)?;
        let earlier_state = earlier.map(|earlier| earlier.state(WHAT)).transpose()?;
        if let Some(known) = earlier.and_then(Self::schema) {
            known.check(batch, observer)?;
            schema = known.labelled_by(&schema);
        }
        problem::check_shape(&self.settings, &schema)?;

        let workers = self.workers(observer)?;
        let rows = Rows::new(batch, self.settings.missing, &workers)?;
        let Some((mut state, route)) =
            Moments::gather(&rows, self.settings.fit_intercept, &workers)?
        else {
            return Ok(None);
        };
        let fresh = (self.settings.solver == Solver::Sgd).then(|| state.clone());
        earlier_state.inspect(|earlier| state.merge(earlier));
        let state = Arc::new(state);
        let learned = Learned { route: Some(route), ..Learned::unsolved(schema, state.clone()) };
        if let Some(fresh) = fresh {
            // Rows that a diverging rate left unsolved are still rows, so the descent starts afresh.
            let previous = match earlier.map(|earlier| earlier.answer(observer)) {
                Some(Err(Error::Divergence { .. })) => None,
                outcome => outcome.transpose()?,
            };
            let all = Problem::of_moments(&self.settings, state, &learned.schema, &workers)?;
            let fit = self.one_epoch(
                previous,
                all,
                &fresh,
                Context { rows: Some(&rows), workers: &workers },
            )?;
            learned.fit.get_or_init(|| fit);
        }
        Ok(Some(self.having(learned)))
    }

    /// A model that has seen the rows of both, which must have the same settings.
    pub fn merge(&self, other: &Self, observer: &dyn Observer) -> Result<Self> {
        let refuse = |reason: String| Err(Error::unavailable("merge", reason));
        let reordered =
            self.orders_in(other, &Unobserved)?.map(|[x, y]| other.settings.reordered(&x, &y));
        if let Some(name) = self.settings.difference(reordered.as_ref().unwrap_or(&other.settings))
        {
            return refuse(format!("the two models differ in {name}; give both the same settings"));
        }
        if self.settings.solver == Solver::Sgd {
            return refuse(
                "solver=\"sgd\" needs the rows, which models don't keep; use another solver".into(),
            );
        }
        self.absorb(other, observer)
    }

    /// A model with these settings that has seen the rows of both.
    pub fn absorb(&self, other: &Self, observer: &dyn Observer) -> Result<Self> {
        const WHAT: &str = "merge";
        let (Some(ours), Some(theirs)) = (self.schema(), other.schema()) else {
            return self.with_rows_of(if self.learned.is_some() { self } else { other });
        };
        let mut state = match self.orders_in(other, observer)? {
            Some([features, targets]) => other.state(WHAT)?.of_columns(&features, &targets),
            None => Moments::clone(other.state(WHAT)?),
        };
        state.merge(self.state(WHAT)?);
        Ok(self.having(Learned::unsolved(ours.labelled_by(theirs), Arc::new(state))))
    }

    /// Where our features and our targets stand among another model's, unless they are in order.
    fn orders_in(&self, other: &Self, observer: &dyn Observer) -> Result<Option<[Vec<usize>; 2]>> {
        let (Some(ours), Some(theirs)) = (self.schema(), other.schema()) else { return Ok(None) };
        let orders = [
            order(&ours.features, &theirs.features, "features", observer)?,
            order(&ours.targets, &theirs.targets, "targets", observer)?,
        ];
        Ok(Some(orders).filter(|orders| !orders.iter().all(|order| order.is_sorted())))
    }

    /// A model with these settings that has seen the rows of `other`.
    pub fn with_rows_of(&self, other: &Self) -> Result<Self> {
        const WHAT: &str = "learning in parts";
        let Some(schema) = other.schema() else { return Self::new(self.settings.clone()) };
        self.require_state(WHAT, schema.features.count)?;
        problem::check_shape(&self.settings, schema)?;
        Ok(self.having(Learned::unsolved(schema.clone(), other.state(WHAT)?.clone())))
    }
}

/// Where each of our columns stands among theirs.
fn order(
    ours: &Columns,
    theirs: &Columns,
    what: &str,
    observer: &dyn Observer,
) -> Result<Vec<usize>> {
    const OWNER: &str = "the other model";
    let order = match &theirs.labels {
        Some(labels) => ours.select(labels, OWNER, Extras::Refuse)?,
        None => (0..theirs.count).collect(),
    };
    if order.len() != ours.count {
        let reason = format!(
            "one model has {} {what} and the other {}; fit both on the same columns",
            ours.count, theirs.count
        );
        return Err(Error::unavailable("merge", reason));
    }
    ours.doubt(theirs.labels.as_deref(), OWNER).into_iter().for_each(|doubt| observer.warn(doubt));
    Ok(order)
}
