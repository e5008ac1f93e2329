//! The model: its settings, what it has learned, and everything that can be asked of it.
//!
//! A model never changes. Each way of learning returns a new one, so a failure loses nothing.

mod distributions;
mod fit;
mod inference;
mod predict;
mod problem;
mod saved;
mod steps;
mod stream;
mod summary;

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

pub use distributions::critical_t;
pub use fit::Fit;
pub use inference::Interval;
pub use predict::Scores;
pub use steps::Steps;
pub use summary::Summary;

use crate::data::{Batch, column_label};
use crate::descent::Step;
use crate::error::{Error, Result};
use crate::kernels::{Progress, Workers};
use crate::moments::{MOST_FEATURES, Moments};
use crate::settings::{Loss, Settings};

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
}

pub struct Unobserved;

impl Observer for Unobserved {}

/// The columns that a model was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub features: usize,
    pub targets: usize,
    pub feature_names: Option<Vec<String>>,
    pub target_names: Option<Vec<String>>,
    /// Whether y was 1-D, and so predictions are.
    pub flat_target: bool,
}

impl Schema {
    fn of(batch: &Batch) -> Self {
        Self {
            features: batch.x.columns(),
            targets: batch.y.columns(),
            feature_names: batch.x.names.clone(),
            target_names: batch.y.names.clone(),
            flat_target: batch.y.flat,
        }
    }

    /// Takes the names that it lacks from `other`, so that later frames are matched by name.
    fn named_by(&self, other: &Self) -> Self {
        Self {
            feature_names: self.feature_names.as_ref().or(other.feature_names.as_ref()).cloned(),
            target_names: self.target_names.as_ref().or(other.target_names.as_ref()).cloned(),
            ..*self
        }
    }

    fn check(&self, features: usize, targets: usize) -> Result<()> {
        if features != self.features {
            return Err(Error::FeatureCount { given: features, expected: self.features });
        }
        if targets != self.targets {
            return Err(Error::TargetCount { given: targets, expected: self.targets });
        }
        Ok(())
    }

    fn label(&self, column: usize) -> String {
        column_label(
            column,
            self.features,
            self.feature_names.as_deref(),
            self.target_names.as_deref(),
        )
    }
}

pub struct Model {
    settings: Settings,
    learned: Option<Learned>,
}

struct Learned {
    schema: Schema,
    rows: u64,
    /// Kept for squared loss up to `MOST_FEATURES`.
    state: Option<Arc<Moments>>,
    /// A stream is solved when its answer is first read.
    fit: OnceLock<Fit>,
    covariance: OnceLock<inference::Covariance>,
}

impl Learned {
    fn new(schema: Schema, rows: u64, state: Option<Arc<Moments>>, fit: Option<Fit>) -> Self {
        let fit = fit.map_or_else(OnceLock::new, OnceLock::from);
        Self { schema, rows, state, fit, covariance: OnceLock::new() }
    }
}

impl Model {
    /// A model that has learned nothing yet.
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self { settings, learned: None })
    }

    pub fn schema(&self) -> Option<&Schema> {
        self.learned.as_ref().map(|learned| &learned.schema)
    }

    /// The rows of positive weight that it has learned from.
    pub fn rows_seen(&self) -> u64 {
        self.learned.as_ref().map_or(0, |learned| learned.rows)
    }

    fn having(&self, learned: Learned) -> Self {
        Self { settings: self.settings.clone(), learned: Some(learned) }
    }

    fn learned(&self) -> Result<&Learned> {
        self.learned.as_ref().ok_or_else(|| Error::unavailable("the answer", "call fit first"))
    }

    fn workers<'a>(&self, observer: &'a dyn Observer) -> Workers<'a> {
        Workers::new(self.settings.n_jobs, |progress| observer.poll(progress))
    }

    /// Refuses `what` where a model with these settings and this many features keeps no moments.
    fn require_state(&self, what: &'static str, features: usize) -> Result<()> {
        if self.settings.loss == Loss::Huber {
            let reason = "loss=\"huber\" makes a robust fit, which keeps no moments because it weighs \
                          each row by the final answer; use loss=\"squared\", or fit all the rows at once";
            return Err(Error::unavailable(what, reason));
        }
        if features > MOST_FEATURES {
            let reason = format!(
                "X has {features} columns, and moments are kept for at most {MOST_FEATURES}; \
                 use fewer columns, or fit all the rows at once"
            );
            return Err(Error::unavailable(what, reason));
        }
        Ok(())
    }

    fn state(&self, what: &'static str) -> Result<&Arc<Moments>> {
        let learned = self.learned()?;
        self.require_state(what, learned.schema.features)?;
        learned.state.as_ref().ok_or_else(|| Error::unavailable(what, "the model has no moments"))
    }
}
