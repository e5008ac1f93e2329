//! The model, and what it has learned.
//!
//! A model never changes. Each way of learning returns a new one, so a failure loses nothing.

use std::sync::Arc;

use super::conformal::Calibration;
use crate::design::{Coding, Expanded, Schema};
use crate::error::{Error, NAME_BYTES, Result, require_memory};
use crate::fitting::{Fit, Learned};
use crate::kernels::Workers;
use crate::observer::{Observer, workers};
use crate::settings::{Missing, Settings};
use crate::state::{Census, State};
use crate::table::{Batch, Columns};

pub struct Model {
    pub(crate) settings: Arc<Settings>,
    pub(crate) learned: Option<Arc<Learned>>,
    /// A model from the first release has none.
    pub(crate) census: Option<Census>,
    /// Any new rows end it.
    pub(crate) calibration: Option<Arc<Calibration>>,
}

impl Model {
    /// A model that has learned nothing yet.
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self {
            settings: settings.into(),
            learned: None,
            census: Some(Census::default()),
            calibration: None,
        })
    }

    pub fn fit(&self, given: &Batch, observer: &dyn Observer) -> Result<Self> {
        let settings = &self.settings;
        let workers = &self.workers(observer)?;
        settings.check_groups(given.groups.len(), given.times.is_some())?;
        let batch = &Expanded::whole(settings, given, workers)?;
        let learned = Learned::of_whole(settings, batch, observer, workers)?;
        let census = Some(Census::of(settings, given, learned.rows, workers)?);
        Ok(Self { census, ..self.having(learned) })
    }

    /// The answer, if it needs no more work.
    pub fn ready_answer(&self) -> Option<&Fit> {
        self.learned.as_ref()?.fit.get()
    }

    /// The answer. After `partial_fit` or `merge`, the first call solves for it.
    pub fn answer(&self, observer: &dyn Observer) -> Result<&Fit> {
        self.learned()?.answer(observer)
    }

    /// Like `answer`, but a rate that diverges gives way to the `current` settings' descent.
    pub fn answer_or_retry(&self, current: &Settings, observer: &dyn Observer) -> Result<&Fit> {
        self.learned()?.answer_or_retry(current, observer)
    }

    /// Of X, centred if there is an intercept. `None` for a table too wide for a state.
    pub fn rank(&self, observer: &dyn Observer) -> Result<Option<usize>> {
        self.learned()?.rank(observer)
    }

    /// One that knows these columns and nothing else, so that new rows can be matched to them.
    pub fn with_columns(&self, schema: Schema) -> Result<Self> {
        let layout = Coding::new(&schema, &self.settings).layout();
        let numbers = schema.features.count - layout.categories.len();
        let state = State::blank(&layout, numbers, schema.targets.count)?;
        Ok(self.having(Learned::unsolved(&self.settings, schema, state.into())))
    }

    /// The same answer and calibration, without any sums of the rows.
    pub fn without_state(&self, observer: &dyn Observer) -> Result<Self> {
        let learned = self.learned()?;
        let mut fit =
            Fit { path: None, rank: self.rank(observer)?, ..self.answer(observer)?.clone() };
        if learned.retained.is_some() {
            fit.means = Some(self.column_means("save", observer)?.into_owned().into());
        }
        let settings = &learned.settled(observer)?.into();
        let bare = Learned::new(settings, learned.schema.clone(), learned.rows, None, Some(fit));
        Ok(Self { calibration: self.calibration.clone(), ..self.having(bare) })
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn schema(&self) -> Option<&Schema> {
        self.learned.as_ref().map(|learned| &learned.schema)
    }

    /// The rows of positive weight that it has learned from.
    pub fn rows_seen(&self) -> u64 {
        self.learned.as_ref().map_or(0, |learned| learned.rows)
    }

    /// The rows left out for a missing value. The first release didn't count them.
    pub fn rows_dropped(&self) -> Option<u64> {
        let none = (self.settings.missing == Missing::Raise).then_some(0);
        self.census.as_ref().map(|census| census.dropped).or(none)
    }

    /// Refuses a model that has dropped every row it was given.
    pub fn require_some_row_kept(&self) -> Result<()> {
        match self.census.as_ref().and_then(Census::culprits) {
            culprits @ Some(_) if self.rows_seen() == 0 => {
                Err(Error::NoRows { culprits, is_weighted: false })
            }
            _ => Ok(()),
        }
    }

    /// A name for each coefficient, with the levels in place.
    pub fn coef_names(&self) -> Result<Vec<String>> {
        let coding = self.coding()?;
        require_memory(NAME_BYTES * coding.width())?;
        Ok(coding.names_of(&(0..coding.width()).collect::<Vec<_>>()))
    }

    /// Which of so many features must be read as categories, whatever they hold.
    pub fn categories_among(&self, given: &Columns) -> Result<Vec<usize>> {
        let listed = &self.settings.categorical;
        let Some(schema) =
            self.schema().map(Schema::inputs).filter(|own| own.features.count == given.count)
        else {
            return given.positions(listed);
        };
        let known = schema.categories().map(|(j, _)| j);
        Ok(known.chain(schema.features.labelled_by(given).positions(listed)?).collect())
    }

    pub(crate) fn having(&self, learned: Learned) -> Self {
        Self {
            settings: learned.settings.clone(),
            learned: Some(learned.into()),
            census: self.census.clone(),
            calibration: None,
        }
    }

    pub(crate) fn learned(&self) -> Result<&Learned> {
        self.learned.as_deref().ok_or_else(|| Error::unavailable("the answer", "call fit first"))
    }

    pub(super) fn coding(&self) -> Result<Coding<'_>> {
        Ok(self.learned()?.coding())
    }

    pub(crate) fn workers<'a>(&self, observer: &'a dyn Observer) -> Result<Workers<'a>> {
        workers(self.settings.reading(), observer)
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
