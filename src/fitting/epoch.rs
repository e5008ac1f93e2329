//! `partial_fit` with SGD: one epoch on the new rows, judged on all of them.

use std::sync::Arc;

use super::answer::Fit;
use super::findings::Findings;
use super::learned::Learned;
use super::optimiser::{self, Problem};
use super::problem::Brief;
use crate::descent::{StopReason, Stopping};
use crate::design::Schema;
use crate::error::{Error, Result};
use crate::objective::{Context, FromMoments, Objective};
use crate::observer::Observer;
use crate::settings::Settings;
use crate::solve::Gram;
use crate::state::{Moments, State};
use crate::table::Rows;

/// `state` includes the `fresh` one, which is that of the rows.
pub fn epoch_on(
    brief: &Brief,
    earlier: Option<(&Learned, &Schema)>,
    state: &Arc<State>,
    fresh: &State,
    rows: &Rows,
    observer: &dyn Observer,
) -> Result<Fit> {
    // Rows that a diverging rate left unsolved are still rows, so the descent starts afresh.
    let previous = match earlier.map(|(earlier, _)| earlier.answer(observer)) {
        Some(Err(Error::Divergence { .. })) => None,
        outcome => outcome.transpose()?,
    };
    let mut settings = brief.settings.clone();
    if let Some((fit, (earlier, known))) = previous.zip(earlier) {
        settings.init =
            brief.coding.start_from(&fit.coef, &fit.intercept, known, &earlier.settings)?;
    }
    let roles = &brief.plan.roles;
    let moments = fresh.select(&roles.layout, &roles.kept())?;
    let share = share_of_step(&fresh.numbers, &state.numbers);
    let cx = Context { rows: Some(rows), workers: brief.workers };
    one_epoch(&settings, previous, brief.on_state(state, None)?, &moments, share, cx)
}

/// An epoch weighs rows only against each other, so a batch of light ones takes only this share of its step.
fn share_of_step(fresh: &Moments, all: &Moments) -> f64 {
    let mean_weight = |own: &Moments| {
        own.weight.hi / own.rows as f64 * 2f64.powi(own.weight_exponent - all.weight_exponent)
    };
    (mean_weight(fresh) / mean_weight(all)).min(1.0)
}

/// Goes on from the `previous` fit, which the settings start at. `fresh` are the moments of the rows
/// in `cx`, and `all` includes them.
fn one_epoch(
    settings: &Settings,
    previous: Option<&Fit>,
    all: Problem<FromMoments>,
    fresh: &Moments,
    share: f64,
    cx: Context,
) -> Result<Fit> {
    // Each batch is shuffled differently, and a seeded stream still repeats.
    let seed = optimiser::seed(settings)?.wrapping_add(all.findings.rows - fresh.rows);
    let Objective { coordinates, penalty, .. } = &all.objective;
    let source = FromMoments::new(Arc::new(Gram::of(fresh, settings.fit_intercept)), coordinates);
    let objective = Objective::new(source, coordinates.clone(), penalty.clone(), None);

    let mut judged = all.start(settings, seed, cx)?;
    let guard = judged.guard(previous.map_or(judged.descent.loss(), |fit| fit.losses[0]))?;
    let mut epoch = Problem::new(objective, Findings::default()).start(settings, seed, cx)?.descent;
    epoch.stopping = Stopping::after(1);
    epoch.step(cx)?;
    judged.descent.move_towards(&epoch, share, cx)?;
    // A few rows may pull the line far from the others' without the rate being at fault.
    let loss = judged.descent.loss();
    if epoch.loss() > epoch.losses[0] {
        guard.check_end(&[loss])?;
    } else {
        guard.check_step(loss)?;
    }

    let arrived = judged.descent.stop_reason().filter(|&reason| reason == StopReason::Converged);
    let mut fit = judged.into_fit(arrived.unwrap_or(StopReason::MaxIter), cx)?;
    fit.fell_short = false;
    if let Some(previous) = previous {
        fit.losses = previous.losses.iter().chain(fit.losses.last()).copied().collect();
    }
    Ok(fit)
}
