//! Learning from all the rows at once.

use std::sync::{Arc, OnceLock};

use super::learned::Learned;
use super::problem::Brief;
use super::solve::find_path;
use crate::design::{Coding, Expanded, Schema, whole_schema};
use crate::error::Result;
use crate::inference::ErrorPass;
use crate::kernels::Workers;
use crate::objective::{Context, RowWeights};
use crate::observer::Observer;
use crate::plan::{Method, Plan};
use crate::select::{Folds, TrialRows};
use crate::settings::{Settings, Solver};
use crate::state::State;
use crate::table::{Batch, Rows, Split};
use crate::terms::Expansion;

impl Learned {
    /// Of a batch that is all the rows, with its answer and its errors.
    pub fn of_whole(
        settings: &Arc<Settings>,
        batch: &Expanded,
        observer: &dyn Observer,
        workers: &Workers,
    ) -> Result<Self> {
        let rows = &Rows::new(batch, settings.missing, workers)?;
        let schema = whole_schema(settings, batch, rows, workers)?;
        let mut learned = if let Some(halflife) = settings.halflife {
            let learned =
                Self::forgetting(settings, halflife, &schema, batch, rows, None, workers)?;
            learned.ok_or_else(|| batch.emptiness())?
        } else if settings.choice.is_some() {
            learn_by_folds(settings, schema, batch, rows, observer, workers)?
        } else if schema.is_instrumented() {
            Self::in_two_stages(settings, schema, batch, rows, observer, workers)?
        } else {
            learn(settings, schema, batch, rows, observer, workers)?
        };
        learned.working = learned.working_fits(batch, learned.answer(observer)?, workers)?;
        learned.read_errors(ErrorPass::default(), batch, workers)?;
        Ok(learned)
    }
}

/// At a given alpha.
fn learn(
    settings: &Arc<Settings>,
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
    let optimiser = problem.ok_or_else(|| batch.emptiness())?.start(settings, cx)?;
    let findings = optimiser.findings();
    let count = findings.rows;
    let retained = findings.retained.clone();
    let system = findings.system.clone().map_or_else(OnceLock::new, OnceLock::from);
    let fit = optimiser.finish(cx, observer)?;
    Ok(Learned { system, ..Learned::new(settings, schema, count, retained, Some(fit)) })
}

/// If the folds can be kept, it leaves the answer to be solved from them.
fn learn_by_folds(
    settings: &Arc<Settings>,
    schema: Schema,
    batch: &Expanded,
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
    let has_state = plan.method == Method::OnState;
    let keeps_folds = has_state && schema.expansion().is_none_or(Expansion::can_refill);
    let path = if let Some(partition) = partition.as_ref().filter(|_| keeps_folds) {
        folds.gather(coded, partition, &plan.roles, workers)?;
        if settings.solver != Solver::Sgd {
            return Learned::of_folds(settings, schema, folds)?.ok_or_else(|| batch.emptiness());
        }
        let whole = &folds.merged()?.ok_or_else(|| batch.emptiness())?.into();
        find(TrialRows::of_folds(&folds, whole, workers)?)?
    } else {
        let dealt = partition.map(|own| own.parts().map(Split::holding_out).collect::<Vec<_>>());
        let mut whole: Option<Arc<State>> = None;
        if has_state {
            let state = plan.roles.gather_part(coded, workers)?;
            whole = Some(state.ok_or_else(|| batch.emptiness())?.into());
        }
        find(TrialRows::Splits {
            splits: dealt.as_ref().unwrap_or(&batch.splits),
            batch,
            rows: coded,
            weights: &RowWeights::new(coded, workers)?,
            whole: whole.as_ref(),
        })?
    };
    let chosen = &settings.at(path.alpha()).into();
    let mut learned = learn(chosen, schema, batch, rows, observer, workers)?;
    learned.settings = settings.clone();
    if let Some(fit) = learned.fit.get_mut() {
        fit.path = Some(path);
    }
    Ok(learned)
}
