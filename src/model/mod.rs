//! The model: its settings, what it has learned, and everything that can be asked of it.
//!
//! A model never changes. Each way of learning returns a new one, so a failure loses nothing.

mod absorb;
mod census;
mod choose;
mod coding;
mod epoch;
mod fit;
mod folds;
mod inference;
mod kinds;
mod many;
mod path;
mod penalty;
mod predict;
mod problem;
mod run;
mod saved;
mod schema;
mod short;
mod shortcomings;
mod steps;
mod stream;
mod trials;

use std::sync::{Arc, OnceLock};

pub use fit::Fit;
pub use inference::{
    Folded, Influence, Interval, IntervalKind, ScoreSums, Summary, Wald, critical_t,
};
pub use kinds::Kind;
pub use many::{Fits, GroupLines, Rolling, Window};
pub use path::Path;
pub use predict::Scores;
pub use schema::{Schema, Target};
pub use steps::Steps;

use crate::data::Columns;
use crate::descent::Step;
use crate::error::{Error, Result};
use crate::kernels::{Progress, Workers};
use crate::moments::{LevelMoments, MOST_FEATURES, Moments, Route, State};
use crate::settings::{Loss, Reading, Settings};
use crate::solve::Absorbed;
use crate::warning::Warning;

/// Follows a long job from the calling thread. An error from it stops the job.
pub trait Observer: Sync {
    /// Called about 25 times a second.
    fn poll(&self, _progress: Progress) -> Result<()> {
        Ok(())
    }

    /// Called at every step of a fit. Building the `Step` has a cost, so it is left to the observer.
    fn step(&self, _step: &dyn Fn() -> Step) -> Result<()> {
        Ok(())
    }

    fn warn(&self, _warning: Warning) {}
}

pub struct Unobserved;

impl Observer for Unobserved {}

fn workers(reading: Reading, observer: &dyn Observer) -> Result<Workers<'_>> {
    reading.check()?;
    Ok(Workers::new(reading.n_jobs, |progress| observer.poll(progress)))
}

pub struct Model {
    settings: Settings,
    learned: Option<Arc<Learned>>,
    /// A model from the first release has none.
    census: Option<census::Census>,
}

struct Learned {
    schema: Schema,
    rows: u64,
    /// Kept for squared loss up to `MOST_FEATURES`, which absorbed levels don't count towards.
    state: Option<State>,
    /// The same rows by fold, if alpha is chosen.
    folds: Option<Arc<folds::Folds>>,
    absorbed: OnceLock<Arc<Absorbed>>,
    /// How the last batch was gathered, if this model did that itself.
    route: Option<Route>,
    /// A stream is solved when its answer is first read.
    fit: OnceLock<Fit>,
    /// The rank of X, where the fit had no need of it.
    rank: OnceLock<usize>,
    covariance: OnceLock<inference::Covariance>,
    /// For errors other than classical ones, once the rows have been read again.
    meat: OnceLock<inference::Meat>,
}

impl Learned {
    fn new(schema: Schema, rows: u64, state: Option<State>, fit: Option<Fit>) -> Self {
        let fit = fit.map_or_else(OnceLock::new, OnceLock::from);
        Self {
            schema,
            rows,
            state,
            folds: None,
            absorbed: OnceLock::new(),
            route: None,
            fit,
            rank: OnceLock::new(),
            covariance: OnceLock::new(),
            meat: OnceLock::new(),
        }
    }

    fn unsolved(schema: Schema, state: Arc<Moments>) -> Self {
        Self::new(schema, state.rows, Some(State::Moments(state)), None)
    }

    fn unsolved_by_level(schema: Schema, state: LevelMoments) -> Self {
        Self::new(schema, state.numbers.rows, Some(State::Levels(Arc::new(state))), None)
    }
}

impl Model {
    /// A model that has learned nothing yet.
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self { settings, learned: None, census: Some(census::Census::default()) })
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

    /// A name for each coefficient, with the levels in place.
    pub fn coef_names(&self) -> Vec<String> {
        self.schema().map(|schema| schema.coding(&self.settings).names()).unwrap_or_default()
    }

    /// Which of so many features must be read as categories, whatever they hold.
    pub fn categories_among(&self, given: &Columns) -> Result<Vec<usize>> {
        match self.schema().filter(|schema| schema.features.count == given.count) {
            Some(schema) => {
                let known = schema.categories().map(|(j, _)| j);
                Ok(known
                    .chain(
                        schema.features.labelled_by(given).positions(&self.settings.categorical)?,
                    )
                    .collect())
            }
            None => given.positions(&self.settings.categorical),
        }
    }

    pub fn route(&self) -> Option<Route> {
        self.learned.as_ref()?.route
    }

    fn having(&self, learned: Learned) -> Self {
        Self {
            settings: self.settings.clone(),
            learned: Some(Arc::new(learned)),
            census: self.census.clone(),
        }
    }

    fn learned(&self) -> Result<&Learned> {
        self.learned.as_deref().ok_or_else(|| Error::unavailable("the answer", "call fit first"))
    }

    fn workers<'a>(&self, observer: &'a dyn Observer) -> Result<Workers<'a>> {
        workers(self.settings.reading(), observer)
    }

    fn moments(&self, what: &'static str, observer: &dyn Observer) -> Result<&Arc<Moments>> {
        self.state(what)?.moments(&self.workers(observer)?)
    }

    /// For learning in parts.
    fn state(&self, what: &'static str) -> Result<&State> {
        let learned = self.learned()?;
        learned.state.as_ref().ok_or_else(|| {
            let cause = match self.settings.loss {
                Loss::Huber => "had loss=\"huber\"".into(),
                Loss::Squared => format!("has {} columns, above {MOST_FEATURES}", learned.schema.state_width()),
            };
            let reason = format!("an earlier fit {cause}, so it kept no moments to add to; call fit on all the rows at once");
            Error::unavailable(what, reason)
        })
    }
}
