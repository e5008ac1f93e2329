//! The answer, from rows or from the state.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2};

use super::absorb::AbsorbedProblem;
use super::census::Census;
use super::problem::{self, AnyProblem, Problem};
use super::{Learned, Model, Observer, Path};
use crate::data::{Batch, Rows};
use crate::descent::StopReason;
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::moments::{MOST_FEATURES, State};
use crate::objective::Context;
use crate::settings::Settings;
use crate::solve::{Absorbed, Factor, Gram, System};

/// The answer, and how the descent came to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Fit {
    /// A row for each target.
    pub coef: Array2<f64>,
    pub intercept: Array1<f64>,
    pub(super) anchor: Option<Anchor>,
    /// With categories, the mean of each coefficient's column.
    pub(super) means: Option<Array1<f64>>,
    /// Entry k is the loss after k steps.
    pub losses: Array1<f64>,
    pub stop_reason: StopReason,
    pub converged: bool,
    /// The relative distance from the optimum at the end, and the one that was asked for.
    pub distance: f64,
    pub tol: f64,
    /// Whether it fell short of a goal that the settings set.
    pub fell_short: bool,
    /// `Model::rank` finds it where this is `None`.
    pub(super) rank: Option<usize>,
    /// The columns whose coefficients neither the data nor a penalty pin down.
    pub unidentified: Vec<usize>,
    /// How many absorbed levels have effects that the data can't tell, beyond the baselines.
    pub spare_levels: usize,
    /// The features that are also targets.
    pub leaks: Vec<usize>,
    /// Each target's R², for a fit that has no classical errors to give it.
    pub r2: Vec<Option<f64>>,
    pub path: Option<Path>,
    /// For Huber loss, each target's robust scale.
    pub scales: Option<Array1<f64>>,
}

/// A point to predict from. From 0, the rounding of the coefficients and of their products would
/// swamp the last digits of long integers and of dates.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Anchor {
    pub origin: Array1<f64>,
    /// Each target's prediction there.
    pub level: Array1<f64>,
}

impl Model {
    pub fn fit(&self, batch: &Batch, observer: &dyn Observer) -> Result<Self> {
        self.settings.check_groups(batch.groups.len())?;
        let mut model = match self.settings.choice {
            Some(_) => self.fit_by_folds(batch, observer)?,
            None => self.fit_at_alpha(batch, observer)?,
        };
        model.census =
            Some(Census::of(&self.settings, batch, model.rows_seen(), &self.workers(observer)?)?);
        if self.needs_scores() {
            model.take_score_sums(&model.score_sums(batch, true, observer)?, observer)?;
        }
        Ok(model)
    }

    pub(super) fn fit_at_alpha(&self, batch: &Batch, observer: &dyn Observer) -> Result<Self> {
        let (settings, workers) = (&self.settings, self.workers(observer)?);
        let rows = Rows::new(batch, settings.missing, &workers)?;
        let schema = problem::whole_schema(settings, batch, &rows, &workers)?;
        if self.needs_scores() && schema.state_width() > MOST_FEATURES && !schema.absorbs(settings)
        {
            return Err(schema.too_wide_for("cov"));
        }
        let design = schema.coding(settings).encode_own(&batch.x)?;
        let problem =
            AnyProblem::of_rows(settings, (batch, &schema), (&rows, design.as_ref()), &workers)?;
        let cx = Context { rows: Some(&rows.with_x(design.as_ref())), workers: &workers };
        let run = problem.start(settings, cx)?;
        let found = run.findings().clone();
        let learned =
            Learned::new(schema, found.rows, found.state, Some(run.finish(cx, observer)?));
        let absorbed = found.absorbed.map_or_else(OnceLock::new, OnceLock::from);
        Ok(self.having(Learned { route: found.route, absorbed, ..learned }))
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

    /// Of X, centred if there is an intercept. `None` for a table too wide for moments.
    pub fn rank(&self, observer: &dyn Observer) -> Result<Option<usize>> {
        let (learned, workers) = (self.learned()?, self.workers(observer)?);
        let known = self.answer(observer)?.rank.or(learned.rank.get().copied());
        let (None, Some(state)) = (known, &learned.state) else { return Ok(known) };
        let gram = Gram::of(state.moments(&workers)?, self.settings.fit_intercept);
        let rank = Factor::of(System::plain(&gram), &workers)?.dependence.rank();
        Ok(Some(*learned.rank.get_or_init(|| rank)))
    }

    /// The normal equations without the large categories, if the state keeps those apart.
    pub(super) fn absorbed(&self, workers: &Workers) -> Result<Option<&Arc<Absorbed>>> {
        let Learned { state: Some(State::Levels(state)), absorbed, schema, .. } = self.learned()?
        else {
            return Ok(None);
        };
        if absorbed.get().is_none() {
            drop(absorbed.set(schema.absorb(&self.settings, state.clone(), workers)?));
        }
        Ok(absorbed.get())
    }

    fn solve(&self, settings: &Settings, observer: &dyn Observer) -> Result<&Fit> {
        let (learned, workers) = (self.learned()?, self.workers(observer)?);
        problem::check_shape(settings, &learned.schema, true)?;
        let path =
            settings.choice.map(|_| self.path_of_folds(&learned.schema, &workers)).transpose()?;
        let chosen = path.as_ref().map(|path| settings.at(path.alpha()));
        let settings = chosen.as_ref().unwrap_or(settings);
        let schema = &learned.schema;
        let problem = if let Some(absorbed) = self.absorbed(&workers)? {
            AnyProblem::Absorbed(AbsorbedProblem::new(
                settings,
                schema,
                absorbed.clone(),
                &workers,
            )?)
        } else {
            let state = self.moments("the answer", observer)?.clone();
            AnyProblem::Moments(Problem::of_moments(settings, state, schema, &workers)?)
        };
        let cx = Context { rows: None, workers: &workers };
        let fit = problem.start(settings, cx)?.finish(cx, observer)?;
        let fit = Fit { path, ..fit };
        Ok(learned.fit.get_or_init(|| fit))
    }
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
            let (batch, model) = (
                Batch::new(x.into(), y.into(), None).unwrap(),
                Model::new(Settings::default()).unwrap(),
            );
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
        let (learning_rate, max_iter, tol) = (Some(0.001), Some(1), Tolerance::Off);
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
