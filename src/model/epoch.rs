//! `partial_fit` with SGD: one epoch on the new rows, judged on all of them.

use std::sync::Arc;

use super::problem::{Findings, Problem};
use super::run::{self, FINAL_LOSS, PASSING_LOSS, Run};
use super::{Fit, Model};
use crate::descent::{StopReason, Stopping};
use crate::error::Result;
use crate::moments::Moments;
use crate::moments::State;
use crate::objective::{Context, FromMoments, Objective};
use crate::settings::Init;
use crate::solve::Gram;

impl Model {
    /// Goes on from an earlier fit, and its line in the present coding. `fresh` are the moments of the rows in `cx`, and `all` includes them.
    pub(super) fn one_epoch(
        &self,
        start: Option<(&Fit, Init)>,
        all: Problem<FromMoments>,
        fresh: &Moments,
        cx: Context,
    ) -> Result<Fit> {
        let mut settings = self.settings.clone();
        let (previous, init) = start.unzip();
        settings.init = init.unwrap_or(settings.init);
        // Each batch is shuffled differently, and a seeded stream still repeats.
        let seed = run::seed(&settings)?.wrapping_add(all.findings.rows - fresh.rows);

        // An epoch weighs rows only against each other, so a batch of light ones is held back.
        let share = all.findings.state.as_ref().and_then(State::ready).map_or(1.0, |all| {
            let mean_weight = |m: &Moments| {
                m.weight.hi / m.rows as f64 * 2f64.powi(m.weight_exponent - all.weight_exponent)
            };
            (mean_weight(fresh) / mean_weight(all)).min(1.0)
        });
        let Objective { coordinates, penalty, .. } = &all.objective;
        let source =
            FromMoments::new(Arc::new(Gram::of(fresh, settings.fit_intercept)), coordinates);
        let objective = Objective::new(source, coordinates.clone(), penalty.clone(), None);

        let mut judged = Run::start(all, &settings, seed, cx)?;
        let check = judged.guard(previous.map_or(judged.descent.loss(), |fit| fit.losses[0]))?;
        let mut epoch =
            Run::start(Problem { objective, findings: Findings::default() }, &settings, seed, cx)?
                .descent;
        epoch.stopping = Stopping::after(1);
        epoch.step(cx)?;
        judged.descent.move_towards(&epoch, share, cx)?;
        // A few rows may pull the line far from the others' without the rate being at fault.
        check(
            judged.descent.loss(),
            if epoch.loss() > epoch.losses[0] { FINAL_LOSS } else { PASSING_LOSS },
        )?;

        let arrived =
            judged.descent.stop_reason().filter(|&reason| reason == StopReason::Converged);
        let mut fit = judged.into_fit(arrived.unwrap_or(StopReason::MaxIter), cx)?;
        fit.fell_short = false;
        if let Some(previous) = previous {
            fit.losses = previous.losses.iter().chain(fit.losses.last()).copied().collect();
        }
        Ok(fit)
    }
}
