//! Learning in parts. Moments add up, so `partial_fit` and `merge` are exact.

use std::sync::Arc;

use super::fit::DivergenceGuard;
use super::problem::{self, Problem};
use super::{Fit, Learned, Model, Observer, Schema};
use crate::data::{Batch, Rows};
use crate::descent::{StopReason, Stopping};
use crate::error::{Error, Result};
use crate::moments::{Gram, Moments};
use crate::objective::{Context, Objective, Quadratic, Source};
use crate::settings::{Init, Solver};

impl Model {
    /// A model with these settings that has seen the rows of `earlier` and then `batch`, or
    /// `None` if no row of the batch counts.
    pub fn partial_fit(
        &self,
        earlier: Option<&Self>,
        batch: &Batch,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        let earlier = earlier.filter(|earlier| earlier.learned.is_some());
        let own = Schema::of(batch);
        let schema = earlier.and_then(Self::schema).unwrap_or(&own).named_by(&own);
        self.require_state("partial_fit", schema.features)?;
        let earlier_state = earlier.map(|earlier| earlier.state("partial_fit")).transpose()?;
        schema.check(batch.x.columns(), batch.y.columns())?;
        problem::check_shape(&self.settings, &schema)?;

        let workers = self.workers(observer);
        let rows = Rows::new(batch, self.settings.missing, &workers)?;
        let Some(fresh) =
            Moments::gather(&rows, self.settings.fit_intercept, &workers)?.map(Arc::new)
        else {
            return Ok(None);
        };
        let state =
            earlier_state.map_or_else(|| fresh.clone(), |state| Arc::new(state.merged(&fresh)));
        let mut fit = None;
        if self.settings.solver == Solver::Sgd {
            let cx = Context { rows: Some(&rows), workers: &workers };
            let previous = earlier.map(|earlier| earlier.answer(observer)).transpose()?;
            let all_rows = Problem::from_moments(&self.settings, state.clone(), &schema, &workers)?;
            fit = Some(self.one_epoch(previous, all_rows, &fresh, cx)?);
        }
        Ok(Some(self.having(Learned::new(schema, state.rows, Some(state), fit))))
    }

    /// Goes on from `previous` with an epoch on the new rows, and judges the result on all rows.
    fn one_epoch(
        &self,
        previous: Option<&Fit>,
        all_rows: Problem,
        fresh: &Moments,
        cx: Context,
    ) -> Result<Fit> {
        let mut settings = self.settings.clone();
        if let Some(fit) = previous {
            settings.init =
                Init::Given { coef: fit.coef.clone(), intercept: fit.intercept.clone() };
        }
        // Each batch is shuffled differently, and a seeded stream still repeats.
        let seed =
            problem::random_source(&settings).get_seed().wrapping_add(all_rows.rows - fresh.rows);
        let random = || fastrand::Rng::with_seed(seed);

        // An epoch weighs rows only against each other, so a batch of light ones is held back.
        let share = all_rows.state.map_or(1.0, |all| {
            let mean_weight = |m: &Moments| {
                m.weight.hi / m.rows as f64 * 2f64.powi(m.weight_exponent - all.weight_exponent)
            };
            (mean_weight(fresh) / mean_weight(&all)).min(1.0)
        });
        let whole = all_rows.objective;
        let quadratic =
            Quadratic::new(Arc::new(Gram::new(fresh, settings.fit_intercept)), &whole.coordinates);
        let part = Objective::new(
            Source::Moments(quadratic),
            whole.coordinates.clone(),
            whole.penalty.clone(),
        );
        let (mut judged, plan) = problem::descent(&settings, whole, random(), cx)?;
        let guard = DivergenceGuard::new(
            plan,
            &judged,
            previous.map_or(judged.loss(), |fit| fit.losses[0]),
        )?;
        let (mut epoch, _) = problem::descent(&settings, part, random(), cx)?;
        epoch.stopping = Stopping::after(1);
        epoch.step(cx)?;
        judged.move_towards(&epoch, share, cx)?;
        // A few rows may pull the line far from the others' without the rate being at fault.
        guard.check_step(judged.loss())?;
        if epoch.loss() > epoch.losses[0] {
            guard.check_end(judged.loss())?;
        }

        let stop_reason = judged.stop_reason().filter(|&reason| reason == StopReason::Converged);
        let mut fit = Fit::at_end_of(
            judged,
            stop_reason.unwrap_or(StopReason::MaxIter),
            all_rows.rank,
            cx.workers,
        )?;
        fit.fell_short = false;
        if let Some(previous) = previous {
            fit.losses.splice(..1, previous.losses.iter().copied());
        }
        Ok(fit)
    }

    /// A model that has seen the rows of both. Columns are matched by position.
    pub fn merge(&self, other: &Self) -> Result<Self> {
        let refuse = |reason: String| Err(Error::unavailable("merge", reason));
        if let Some(difference) = self.settings.difference(&other.settings) {
            return refuse(format!("{difference}; give both the same settings"));
        }
        if self.settings.solver == Solver::Sgd {
            return refuse(
                "solver=\"sgd\" needs the rows, which models don't keep; use another solver".into(),
            );
        }
        let (schema, state) = match (self.schema(), other.schema()) {
            (None, None) => return Self::new(self.settings.clone()),
            (Some(schema), None) => (schema.clone(), self.state("merge")?.clone()),
            (None, Some(schema)) => (schema.clone(), other.state("merge")?.clone()),
            (Some(ours), Some(theirs)) => {
                let counts = [
                    ("features", ours.features, theirs.features),
                    ("targets", ours.targets, theirs.targets),
                ];
                if let Some((what, ours, theirs)) =
                    counts.into_iter().find(|count| count.1 != count.2)
                {
                    return refuse(format!("one model has {ours} {what} and the other {theirs}"));
                }
                let state = self.state("merge")?.merged(other.state("merge")?);
                (ours.named_by(theirs), Arc::new(state))
            }
        };
        Ok(self.having(Learned::new(schema, state.rows, Some(state), None)))
    }

    /// A model with these settings that has seen the rows of `other`.
    pub fn with_rows_of(&self, other: &Self) -> Result<Self> {
        let Some(schema) = other.schema() else { return Self::new(self.settings.clone()) };
        let state = other.state("merge")?;
        problem::check_shape(&self.settings, schema)?;
        Ok(self.having(Learned::new(schema.clone(), state.rows, Some(state.clone()), None)))
    }

    /// The same model with its columns in another order, ready to merge. Each list gives the old
    /// position of every new one.
    pub fn reordered(&self, features: &[usize], targets: &[usize]) -> Result<Self> {
        let (state, mut schema) = (self.state("merge")?, self.learned()?.schema.clone());
        for (order, count) in [(features, schema.features), (targets, schema.targets)] {
            if order.len() != count || !(0..count).all(|j| order.contains(&j)) {
                return Err(Error::setting("order", order, "each column's position once"));
            }
        }
        let mut settings = self.settings.clone();
        reorder(&mut settings.alpha, features);
        if let Init::Given { coef, intercept } = &mut settings.init {
            let mut by_target: Vec<_> = coef.chunks(features.len()).collect();
            reorder(&mut by_target, targets);
            *coef = by_target.concat();
            reorder(intercept, targets);
            coef.chunks_mut(features.len()).for_each(|coef| reorder(coef, features));
        }
        for (names, order) in
            [(&mut schema.feature_names, features), (&mut schema.target_names, targets)]
        {
            reorder(names.as_deref_mut().unwrap_or_default(), order);
        }
        let order: Vec<_> =
            features.iter().copied().chain(targets.iter().map(|t| features.len() + t)).collect();
        let learned =
            Learned::new(schema, state.rows, Some(Arc::new(state.reordered(&order))), None);
        Ok(Self { settings, learned: Some(learned) })
    }
}

/// Leaves alone values that are not one per column.
fn reorder<T: Clone>(values: &mut [T], order: &[usize]) {
    if values.len() == order.len() {
        let reordered: Vec<_> = order.iter().map(|&from| values[from].clone()).collect();
        values.clone_from_slice(&reordered);
    }
}
