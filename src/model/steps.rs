//! The descent one step at a time, for people who want to watch it.

use ndarray::{Array1, Array2, ArrayView1, ArrayView2, s};

use super::immutable::Model;
use crate::design::{Coding, Expanded, Schema, refuse_instruments, whole_schema};
use crate::error::{Result, reserve};
use crate::fitting::{AnyOptimiser, AnyProblem, Brief};
use crate::kernels::Workers;
use crate::objective::{Context, FinePoint};
use crate::observer::{Observer, Step, Unobserved, workers};
use crate::plan::Plan;
use crate::settings::{Cov, Settings, Solver};
use crate::table::{Batch, Rows, Table};

const WHAT: &str = "iter_steps, or a plot that runs the descent,";

/// A descent that is paused between steps. It borrows no data, so each call takes the batch again.
pub struct Steps {
    settings: Settings,
    schema: Schema,
    optimiser: Box<dyn AnyOptimiser>,
    has_begun: bool,
}

/// Hands `work` the problem of a batch, and what its steps draw on.
fn with_problem<T>(
    settings: &Settings,
    schema: &Schema,
    batch: &Batch,
    workers: &Workers,
    work: impl FnOnce(AnyProblem, Context) -> Result<T>,
) -> Result<T> {
    let coding = &Coding::new(schema, settings);
    let design = coding.encode_own(&batch.x)?;
    let rows = &Rows::new(batch, settings.missing, workers)?.with_x(design.as_ref());
    let problem =
        Brief { settings, coding, plan: &Plan::new(settings, schema), workers }.on_rows(rows)?;
    work(problem.ok_or_else(|| batch.emptiness())?, Context { rows: Some(rows), workers })
}

/// The fit at the lowest point of the model's loss, however its own descent would fare.
pub fn optimum(model: &Model, batch: &Batch, observer: &dyn Observer) -> Result<Model> {
    model.settings.refuse_halflife(WHAT)?;
    let settings = model.settings.descending_as(&Settings::default());
    Model::new(Settings { cov: Cov::Classical, lags: None, ..settings })?.fit(batch, observer)
}

/// A target as the fit sees it, which a formula may have computed.
pub fn target_values(
    model: &Model,
    batch: &Batch,
    target: usize,
    observer: &dyn Observer,
) -> Result<Vec<f64>> {
    let batch = model.expanded(batch, model.settings.reading(), &Unobserved)?;
    batch.y.copy_column(target, &model.workers(observer)?)
}

/// Likewise each feature that has a coefficient, for an X without categories.
pub fn feature_values(model: &Model, x: &Table, observer: &dyn Observer) -> Result<Vec<Vec<f64>>> {
    let workers = &model.workers(observer)?;
    let computed = model.features(x, model.settings.reading(), &Unobserved)?;
    let x = computed.as_ref().unwrap_or(x);
    (0..x.columns() - x.spares).map(|j| x.copy_column(j, workers)).collect()
}

/// The first target's loss on a batch for each row of `lines`: coefficients, then the intercept.
/// A robust one is taken at the scale of the model's fit.
pub fn losses(
    model: &Model,
    batch: &Batch,
    lines: ArrayView2<f64>,
    observer: &dyn Observer,
) -> Result<Array1<f64>> {
    let schema = &model.learned()?.schema;
    let workers = &model.workers(observer)?;
    let batch = &model.expanded(batch, model.settings.reading(), observer)?;
    let settings = &model.learned()?.settled(observer)?;
    let scales = &model.answer(observer)?.scales;
    with_problem(settings, schema, batch, workers, |mut problem, cx| {
        if let (AnyProblem::Robust(robust), Some(scales)) = (&mut problem, scales) {
            robust.objective.source.loss.hold_scale(scales[0]);
        }
        let features = cx.rows()?.features();
        let optimiser = problem.start(settings, cx)?;
        let loss_at = |line: ArrayView1<f64>| {
            workers.check()?;
            optimiser.loss_at(FinePoint::from_line(line.slice(s![..features]), line[features]), cx)
        };
        lines.rows().into_iter().map(loss_at).collect()
    })
}

impl Steps {
    /// Starts a descent as `fit` would, but lets it diverge.
    pub fn new(model: &Model, batch: &Batch, observer: &dyn Observer) -> Result<Self> {
        let settings = &model.settings;
        settings.refuse_halflife(WHAT)?;
        if settings.choice.is_some() {
            let chosen = optimum(model, batch, observer)?.learned()?.settled(observer)?;
            return Self::new(&Model::new(chosen.descending_as(settings))?, batch, observer);
        }
        let workers = &model.workers(observer)?;
        let batch = &Expanded::whole(settings, batch, workers)?;
        let rows = Rows::new(batch, settings.missing, workers)?;
        let schema = whole_schema(settings, batch, &rows, workers)?;
        refuse_instruments(WHAT, &schema)?;
        let optimiser =
            with_problem(settings, &schema, batch, workers, |own, cx| own.start(settings, cx))?;
        Ok(Self { settings: Settings::clone(settings), schema, optimiser, has_begun: false })
    }

    /// Whether a step reads the batch. Most descents run on the state alone.
    pub fn needs_rows(&self) -> bool {
        self.optimiser.reads_rows() || self.settings.solver == Solver::Sgd
    }

    /// Whether `fit` would refuse the rate after the steps so far.
    pub fn has_diverged(&self) -> bool {
        self.optimiser.has_diverged()
    }

    /// Up to `count` more steps, beginning with the start. They end where the descent stops or
    /// its loss overflows. `batch` must be the one that it began with.
    fn advance(
        &mut self,
        count: usize,
        batch: Option<&Batch>,
        observer: &dyn Observer,
        mut visit: impl FnMut(&dyn AnyOptimiser) -> Result<()>,
    ) -> Result<()> {
        let workers = workers(self.settings.reading(), observer)?;
        let again =
            |batch| Expanded::again(self.schema.transform.clone(), &self.settings, batch, &workers);
        let batch = batch.map(again).transpose()?;
        let batch = batch.as_deref();
        let rows =
            batch.map(|batch| Rows::new(batch, self.settings.missing, &workers)).transpose()?;
        let coding = Coding::new(&self.schema, &self.settings);
        let design = batch.map(|batch| coding.encode_own(&batch.x)).transpose()?.flatten();
        let rows = rows.map(|rows| rows.with_x(design.as_ref()));
        let cx = Context { rows: rows.as_ref(), workers: &workers };
        for _ in 0..count {
            if std::mem::replace(&mut self.has_begun, true) && !self.optimiser.advance(cx)? {
                break;
            }
            visit(&*self.optimiser)?;
        }
        Ok(())
    }

    pub fn next(&mut self, batch: Option<&Batch>, observer: &dyn Observer) -> Result<Option<Step>> {
        let mut next = None;
        self.advance(1, batch, observer, |optimiser| {
            next = Some(optimiser.snapshot());
            Ok(())
        })?;
        Ok(next)
    }

    /// The first target's lines from here on: after every step, and after SGD's first mini-batches too. A
    /// row has the count of whole steps so far, the coefficients, and the intercept.
    pub fn trajectory(
        &mut self,
        batch: Option<&Batch>,
        observer: &dyn Observer,
    ) -> Result<Array2<f64>> {
        /// More would merge into a blot.
        const MOST_BATCHES: usize = 2000;
        self.optimiser.keep_trail(MOST_BATCHES);
        let mut trajectory = Vec::new();
        let mut batches = 0;
        let mut width = 1;
        self.advance(usize::MAX, batch, observer, |optimiser| {
            let Step { iteration, coef, intercept, .. } = optimiser.snapshot();
            let trail = optimiser.trail(batches);
            batches += trail.len();
            width = coef.ncols() + 2;
            reserve(&mut trajectory, (trail.len() + 1) * width)?;
            for line in trail {
                trajectory.push(iteration as f64 - 1.0);
                trajectory.extend(line.coef.rounded());
                trajectory.push(line.bias.hi);
            }
            trajectory.push(iteration as f64);
            trajectory.extend(coef.row(0));
            trajectory.push(intercept[0]);
            Ok(())
        })?;
        Ok(Array2::from_shape_vec((trajectory.len() / width, width), trajectory)
            .unwrap_or_default())
    }
}
