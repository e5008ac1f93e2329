//! The answer, from the state.

use super::answer::Fit;
use super::findings::rank_of;
use super::learned::Learned;
use super::problem::{AnyProblem, Brief};
use crate::design::{Coding, Schema, check_shape};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::objective::Context;
use crate::observer::Observer;
use crate::plan::Plan;
use crate::select::{Folds, Path, TrialRows, Trials};
use crate::settings::Settings;

impl Learned {
    pub fn answer(&self, observer: &dyn Observer) -> Result<&Fit> {
        self.fit.get().map_or_else(|| self.solve(&self.settings, observer), Ok)
    }

    /// Like `answer`. But if its own rate diverges, it descends as `current` says: on the
    /// same loss, so that a stream loses nothing and means what it did.
    pub fn answer_or_retry(&self, current: &Settings, observer: &dyn Observer) -> Result<&Fit> {
        match self.answer(observer) {
            Err(Error::Divergence { .. }) => {
                let settings = self.settings.descending_as(current);
                settings.check()?;
                self.solve(&settings, observer)
            }
            outcome => outcome,
        }
    }

    /// Of X, centred if there is an intercept. `None` for a table too wide for a state.
    pub fn rank(&self, observer: &dyn Observer) -> Result<Option<usize>> {
        let known = self.answer(observer)?.rank.or(self.rank.get().copied());
        let (None, Some(retained)) = (known, &self.retained) else { return Ok(known) };
        let workers = &self.workers(observer)?;
        let plan = &Plan::new(&self.settings, &self.schema);
        let rank = rank_of(retained.state(workers)?.clone(), plan, workers)?;
        Ok(Some(*self.rank.get_or_init(|| rank)))
    }

    /// The settings of the answer itself: with any chosen alpha as a number.
    pub fn settled(&self, observer: &dyn Observer) -> Result<Settings> {
        let path = self.answer(observer)?.path.as_ref();
        Ok(path
            .map_or_else(|| Settings::clone(&self.settings), |path| self.settings.at(path.alpha())))
    }

    fn solve(&self, settings: &Settings, observer: &dyn Observer) -> Result<&Fit> {
        const WHAT: &str = "the answer";
        let workers = &self.workers(observer)?;
        check_shape(settings, &self.schema, true)?;
        let state = self.state_to_solve(WHAT, workers)?;
        let folds = settings.choice.map(|_| self.folds(&self.settings)).transpose()?;
        let of_folds = |folds: &Folds| {
            let sample = TrialRows::of_folds(folds, state, workers)?;
            find_path(&self.settings, &self.schema, sample, workers)
        };
        let path = folds.map(|folds| of_folds(folds)).transpose()?;
        let chosen = path.as_ref().map(|path| settings.at(path.alpha()));
        let settings = chosen.as_ref().unwrap_or(settings);

        let plan = &Plan::new(settings, &self.schema);
        plan.require_state(WHAT, "", &self.schema)?;
        let coding = &Coding::new(&self.schema, settings);
        let brief = Brief { settings, coding, plan, workers };
        let mut problem = brief.on_state(state, self.stages(WHAT, workers)?)?;
        problem.findings.system.take().map(|system| self.system.set(system));
        let cx = Context { rows: None, workers };
        let fit = AnyProblem::OnState(problem).start(settings, cx)?.finish(cx, observer)?;
        let fit = Fit { path, ..fit };
        Ok(self.fit.get_or_init(|| fit))
    }
}

pub(super) fn find_path(
    settings: &Settings,
    schema: &Schema,
    sample: TrialRows,
    workers: &Workers,
) -> Result<Path> {
    let roles = Plan::new(settings, schema).roles;
    Path::find(&Trials::new(settings, &Coding::new(schema, settings), roles, sample), workers)
}
