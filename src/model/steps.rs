//! The descent one step at a time, for people who want to watch it.

use super::problem::{self, Problem};
use super::{Model, Observer};
use crate::data::{Batch, Rows};
use crate::descent::{Descent, Step};
use crate::error::{Result, reserve};
use crate::objective::{Context, Position, Source};
use crate::settings::{Settings, Solver};

/// A descent that is paused between steps. It borrows no data, so each call takes the batch again.
pub struct Steps {
    model: Model,
    descent: Descent,
    has_begun: bool,
}

impl Model {
    /// Starts a descent as `fit` would, but lets it diverge.
    pub fn steps(&self, batch: &Batch, observer: &dyn Observer) -> Result<Steps> {
        let workers = self.workers(observer);
        let rows = Rows::new(batch, self.settings.missing, &workers)?;
        let objective = Problem::from_rows(&self.settings, batch, &rows, &workers)?.objective;
        let cx = Context { rows: Some(&rows), workers: &workers };
        let (descent, _) = problem::descent(
            &self.settings,
            objective,
            problem::random_source(&self.settings),
            cx,
        )?;
        Ok(Steps { model: Self::new(self.settings.clone())?, descent, has_begun: false })
    }

    /// The first target's loss on a batch at each of `points`: coefficients, then the intercept.
    /// Huber's is taken at the solution's scale, since losses at different scales don't compare.
    pub fn losses(
        &self,
        batch: &Batch,
        points: &[f64],
        observer: &dyn Observer,
    ) -> Result<Vec<f64>> {
        let workers = self.workers(observer);
        let rows = Rows::new(batch, self.settings.missing, &workers)?;
        let Problem { mut objective, root_weight_unit, .. } =
            Problem::from_rows(&self.settings, batch, &rows, &workers)?;
        if let Source::Huber(_, huber) = &mut objective.source {
            let Settings {
                alpha, l1_ratio, positive, fit_intercept, loss, missing, n_jobs, ..
            } = self.settings.clone();
            let settings = Settings {
                fit_intercept,
                alpha,
                l1_ratio,
                positive,
                loss,
                missing,
                n_jobs,
                ..Settings::default()
            };
            let solved = Self::new(settings)?.fit(batch, observer)?;
            huber.held_scale = Some(solved.answer(observer)?.scales[0] / root_weight_unit);
        }
        let loss_at = |point: &[f64]| {
            workers.check()?;
            let (coef, intercept) = point.split_at(rows.features());
            let mut at =
                Position::new(0, objective.coordinates.theta(coef, intercept[0].into(), 0));
            objective.evaluate(&mut at, Context { rows: Some(&rows), workers: &workers })?;
            Ok(at.loss)
        };
        points.chunks_exact(rows.features() + 1).map(loss_at).collect()
    }
}

impl Steps {
    /// Whether a step reads the batch. Most descents run on the moments alone.
    pub fn needs_rows(&self) -> bool {
        self.descent.objective.row_loss().is_some() || self.model.settings.solver == Solver::Sgd
    }

    /// Up to `count` more steps, beginning with the start. They end where the descent stops or
    /// its loss overflows. `batch` must be the one that it began with.
    fn advance(
        &mut self,
        count: usize,
        batch: Option<&Batch>,
        observer: &dyn Observer,
        mut visit: impl FnMut(Step) -> Result<()>,
    ) -> Result<()> {
        let workers = self.model.workers(observer);
        let rows = batch
            .map(|batch| Rows::new(batch, self.model.settings.missing, &workers))
            .transpose()?;
        let descent = &mut self.descent;
        for _ in 0..count {
            if std::mem::replace(&mut self.has_begun, true) {
                if descent.stop_reason().is_some() || !descent.loss().is_finite() {
                    break;
                }
                descent.step(Context { rows: rows.as_ref(), workers: &workers })?;
            }
            if descent.loss().is_finite() {
                visit(descent.snapshot(descent.iteration() > 0))?;
            }
        }
        Ok(())
    }

    pub fn next(&mut self, batch: Option<&Batch>, observer: &dyn Observer) -> Result<Option<Step>> {
        let mut next = None;
        self.advance(1, batch, observer, |step| {
            next = Some(step);
            Ok(())
        })?;
        Ok(next)
    }

    /// Every remaining step's coefficients and intercept, target by target.
    pub fn path(&mut self, batch: Option<&Batch>, observer: &dyn Observer) -> Result<Vec<f64>> {
        let (mut path, features) = (Vec::new(), self.descent.objective.features());
        self.advance(usize::MAX, batch, observer, |step| {
            reserve(&mut path, step.gradient.len())?;
            for (coef, &intercept) in step.coef.chunks(features).zip(&step.intercept) {
                path.extend(coef.iter().copied().chain([intercept]));
            }
            Ok(())
        })?;
        Ok(path)
    }
}
