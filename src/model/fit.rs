//! The answer, from rows or from the state.

use std::sync::OnceLock;

use super::answer::Fit;
use super::findings::rank_of;
use super::forgetting::learn_and_forget;
use super::learned::{Learned, Model};
use super::plan::{Method, Plan};
use super::problem::{AnyProblem, Brief};
use crate::design::{Coding, Expanded, Schema, check_shape, whole_schema};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::objective::{Context, RowWeights};
use crate::observer::Observer;
use crate::select::{Folds, Path, TrialRows, Trials};
use crate::settings::{Settings, Solver};
use crate::state::{Aged, Census, State};
use crate::table::{Batch, Rows, Split};

impl Model {
    pub fn fit(&self, given: &Batch, observer: &dyn Observer) -> Result<Self> {
        let settings = &self.settings;
        let workers = &self.workers(observer)?;
        settings.check_groups(given.groups.len(), given.times.is_some())?;
        let batch = &Expanded::whole(settings, given, workers)?;
        let rows = &Rows::new(batch, settings.missing, workers)?;
        let schema = whole_schema(settings, batch, batch.origin.clone(), rows, workers)?;
        let mut memory = None;
        let learned = match (settings.halflife, settings.choice) {
            (Some(halflife), _) => {
                let aged = Aged::new(rows, batch.times.as_ref(), halflife, None, workers)?;
                let aged = &aged.ok_or_else(|| batch.emptiness())?;
                memory = Some(aged.memory.after(rows.len(), halflife));
                let learned = learn_and_forget(settings, &schema, rows, aged, None, workers)?;
                learned.ok_or_else(|| batch.emptiness())?
            }
            (_, Some(_)) => learn_by_folds(settings, schema, batch, rows, observer, workers)?,
            _ if schema.is_instrumented() => {
                self.in_two_stages(schema, batch, rows, observer, workers)?
            }
            _ => learn(settings, schema, batch, rows, observer, workers)?,
        };
        let census = Some(Census { memory, ..Census::of(settings, given, learned.rows, workers)? });
        let model = Self { census, ..self.having(learned) };
        drop(model.learned()?.working.set(model.working_fits(
            batch,
            model.answer(observer)?,
            workers,
        )?));
        let mut next = model.first_error_pass();
        while let Some(pass) = next {
            let sums = model.error_sums(&pass, batch, true, observer)?;
            next = model.finish_error_pass(pass, sums, observer)?;
        }
        Ok(model)
    }

    /// The answer, if it needs no more work.
    pub fn ready_answer(&self) -> Option<&Fit> {
        self.learned.as_ref()?.fit.get()
    }

    /// The answer. After `partial_fit` or `merge`, the first call solves for it.
    pub fn answer(&self, observer: &dyn Observer) -> Result<&Fit> {
        self.ready_answer().map_or_else(|| self.solve(&self.settings, observer), Ok)
    }

    /// Like `answer`. But if the model's own rate diverges, it descends as `current` says: on the
    /// same loss, so that the stream loses nothing and means what it did.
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
        let learned = self.learned()?;
        let known = self.answer(observer)?.rank.or(learned.rank.get().copied());
        let (None, Some(kept)) = (known, &learned.kept) else { return Ok(known) };
        let workers = &self.workers(observer)?;
        let plan = &Plan::new(&self.settings, &learned.schema);
        let rank = rank_of(kept.state(workers)?.clone(), plan, workers)?;
        Ok(Some(*learned.rank.get_or_init(|| rank)))
    }

    /// The settings of the answer itself: with any chosen alpha as a number.
    pub(super) fn settled(&self, observer: &dyn Observer) -> Result<Settings> {
        let path = self.answer(observer)?.path.as_ref();
        Ok(path.map_or_else(|| self.settings.clone(), |path| self.settings.at(path.alpha())))
    }

    fn solve(&self, settings: &Settings, observer: &dyn Observer) -> Result<&Fit> {
        let learned = self.learned()?;
        let workers = &self.workers(observer)?;
        check_shape(settings, &learned.schema, true)?;
        let state = self.state_to_solve("the answer", workers)?;
        let folds = settings.choice.map(|_| self.folds(&self.settings)).transpose()?;
        let of_folds = |folds: &Folds| {
            let sample = TrialRows::of_folds(folds, state, workers)?;
            find_path(&self.settings, &learned.schema, sample, workers)
        };
        let path = folds.map(|folds| of_folds(folds)).transpose()?;
        let chosen = path.as_ref().map(|path| settings.at(path.alpha()));
        let settings = chosen.as_ref().unwrap_or(settings);
        let plan = &Plan::new(settings, &learned.schema);
        plan.require_state("the answer", "", &learned.schema)?;
        let coding = &Coding::new(&learned.schema, settings);
        let brief = Brief { settings, coding, plan, workers };
        let mut problem = match self.stages("the answer", workers)? {
            Some(stages) => brief.on_second_stage(stages)?,
            None => brief.on_state(state.clone())?,
        };
        problem.findings.system.take().map(|system| learned.system.set(system));
        let cx = Context { rows: None, workers };
        let fit = AnyProblem::OnState(problem).start(settings, cx)?.finish(cx, observer)?;
        let fit = Fit { path, ..fit };
        Ok(learned.fit.get_or_init(|| fit))
    }
}

/// At a given alpha.
fn learn(
    settings: &Settings,
    schema: Schema,
    batch: &Batch,
    rows: &Rows,
    observer: &dyn Observer,
    workers: &Workers,
) -> Result<Learned> {
    let plan = &Plan::new(settings, &schema);
    if settings.needs_error_pass() {
        plan.require_state("cov", "", &schema)?;
    }
    let coding = &Coding::new(&schema, settings);
    let design = coding.encode_own(&batch.x)?;
    let rows = &rows.with_x(design.as_ref());
    let problem = Brief { settings, coding, plan, workers }.on_rows(rows)?;
    let cx = Context { rows: Some(rows), workers };
    let run = problem.ok_or_else(|| batch.emptiness())?.start(settings, cx)?;
    let findings = run.findings();
    let count = findings.rows;
    let kept = findings.kept.clone();
    let system = findings.system.clone().map_or_else(OnceLock::new, OnceLock::from);
    let fit = run.finish(cx, observer)?;
    Ok(Learned { system, ..Learned::new(schema, count, kept, Some(fit)) })
}

/// If the folds can be kept, it leaves the answer to be solved from them.
fn learn_by_folds(
    settings: &Settings,
    schema: Schema,
    batch: &Batch,
    rows: &Rows,
    observer: &dyn Observer,
    workers: &Workers,
) -> Result<Learned> {
    let plan = Plan::new(settings, &schema);
    let mut folds = Folds::new(settings, batch);
    let partition = folds.deal_all(settings, batch, rows, workers)?;
    let design = Coding::new(&schema, settings).encode_own(&batch.x)?;
    let coded = &rows.with_x(design.as_ref());
    let find = |sample: TrialRows| find_path(settings, &schema, sample, workers);
    let path = match (plan.method, partition) {
        (Method::OnRows, partition) => {
            let dealt =
                partition.map(|own| own.parts().map(Split::holding_out).collect::<Vec<_>>());
            let splits = dealt.as_ref().unwrap_or(&batch.splits);
            find(TrialRows::Wide { splits, rows: coded, whole: &RowWeights::new(coded, workers)? })?
        }
        (Method::OnState, Some(partition)) => {
            folds.gather(coded, &partition, &plan.roles, workers)?;
            if settings.solver != Solver::Sgd {
                return Learned::of_folds(schema, folds)?.ok_or_else(|| batch.emptiness());
            }
            let whole = &folds.merged()?.ok_or_else(|| batch.emptiness())?.into();
            find(TrialRows::of_folds(&folds, whole, workers)?)?
        }
        (Method::OnState, None) => {
            let whole: Option<State> = plan.roles.gather_part(coded, workers)?;
            let whole = &whole.ok_or_else(|| batch.emptiness())?.into();
            find(TrialRows::Splits { splits: &batch.splits, rows: coded, whole })?
        }
    };
    let mut learned = learn(&settings.at(path.alpha()), schema, batch, rows, observer, workers)?;
    if let Some(fit) = learned.fit.get_mut() {
        fit.path = Some(path);
    }
    Ok(learned)
}

fn find_path(
    settings: &Settings,
    schema: &Schema,
    sample: TrialRows,
    workers: &Workers,
) -> Result<Path> {
    let roles = Plan::new(settings, schema).roles;
    Path::find(&Trials::new(settings, &Coding::new(schema, settings), roles, sample), workers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Init, Solver, Tolerance, Unobserved};

    const HOURS: [f64; 6] = [9.0, 15.0, 25.0, 14.0, 10.0, 18.0];
    const SCORES: [f64; 6] = [39.0, 56.0, 93.0, 61.0, 50.0, 75.0];

    fn fit(settings: Settings) -> Result<Fit> {
        let batch = Batch::new(HOURS[..].into(), SCORES[..].into(), None)?;
        Model::new(settings)?.fit(&batch, &Unobserved)?.answer(&Unobserved).cloned()
    }

    #[test]
    fn the_default_gives_the_exact_line_correctly_rounded() {
        let fit = fit(Settings::default()).unwrap();
        assert_eq!((fit.coef[(0, 0)], fit.intercept[0]), (3286.0 / 1025.0, 14054.0 / 1025.0));
    }

    #[test]
    fn a_small_fit_allocates_little_whatever_its_columns() {
        let allocations = |features: usize| {
            let data = crate::testing::noisy(30, features);
            let (x, y) = data.view().split_at(ndarray::Axis(1), features);
            let batch = Batch::new(x.into(), y.into(), None).unwrap();
            let model = Model::new(Settings::default()).unwrap();
            allocation_counter::measure(|| drop(model.fit(&batch, &Unobserved).unwrap()))
                .count_total
        };
        allocations(1); // The vector path and the core count are found once.
        let counts = [allocations(3), allocations(24)];
        assert!(counts[0] < 80 && counts[1] < 90, "{counts:?}");
    }

    #[test]
    fn every_solver_converges_at_its_own_rate() {
        for solver in [Solver::Gd, Solver::Momentum, Solver::Sgd] {
            let fit = fit(Settings { solver, init: Init::Constant(-3.0), ..Settings::default() })
                .unwrap();
            assert!(
                fit.converged && (fit.coef[(0, 0)] - 3286.0 / 1025.0).abs() < 1e-4,
                "{solver:?}"
            );
        }
    }

    #[test]
    fn one_textbook_step_from_zero_is_the_rate_times_the_mean_products() {
        let learning_rate = Some(0.001);
        let max_iter = Some(1);
        let tol = Tolerance::Off;
        let fit = fit(Settings { learning_rate, max_iter, tol, ..Settings::default() }).unwrap();
        assert!((fit.coef[(0, 0)] - 0.001 * 6220.0 / 6.0).abs() < 1e-15);
        assert!((fit.intercept[0] - 0.001 * 374.0 / 6.0).abs() < 1e-16);
    }

    #[test]
    fn a_rate_that_diverges_is_refused_with_the_largest_stable_one() {
        let error = fit(Settings { learning_rate: Some(0.01), ..Settings::default() }).unwrap_err();
        assert!(matches!(error, Error::Divergence { stable, .. } if stable == "0.00771"));
    }
}
