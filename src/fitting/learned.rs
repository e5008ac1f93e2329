//! What has been learned of some rows. All that follows from it is worked out when it is first read.

use std::sync::{Arc, OnceLock};

use super::answer::Fit;
use super::findings::FactoredSystem;
use crate::design::{Coding, Schema};
use crate::error::{Error, Result};
use crate::inference::{Covariance, Meat};
use crate::instruments::Stages;
use crate::kernels::Workers;
use crate::observer::{Observer, workers};
use crate::plan::{MOST_COLUMNS, Method, Plan};
use crate::select::Folds;
use crate::settings::{Loss, Settings};
use crate::state::{Memory, Retained, State};

pub struct Learned {
    pub settings: Arc<Settings>,
    pub schema: Schema,
    pub rows: u64,
    /// For squared loss, if the plan has a state.
    pub retained: Option<Retained>,
    /// The same rows by fold, if alpha is chosen.
    pub folds: Option<Arc<Folds>>,
    /// With a `halflife`.
    pub memory: Option<Arc<Memory>>,
    /// A stream is solved when its answer is first read.
    pub fit: OnceLock<Fit>,
    /// What the descent factored, if errors can be made from that.
    pub(super) system: OnceLock<FactoredSystem>,
    /// The rank of X, where the fit had no need of it.
    pub(super) rank: OnceLock<usize>,
    pub(super) covariance: OnceLock<Covariance>,
    pub(super) stages: OnceLock<Arc<Stages>>,
    /// For errors that are a sandwich, once its middle is known.
    pub meat: OnceLock<Meat>,
    /// For another loss, each target's working fit, if it has errors.
    pub working: Vec<Option<Self>>,
}

impl Learned {
    pub fn new(
        settings: &Arc<Settings>,
        schema: Schema,
        rows: u64,
        retained: Option<Retained>,
        fit: Option<Fit>,
    ) -> Self {
        Self {
            settings: settings.clone(),
            schema,
            rows,
            retained,
            folds: None,
            memory: None,
            fit: fit.map_or_else(OnceLock::new, OnceLock::from),
            system: OnceLock::new(),
            rank: OnceLock::new(),
            covariance: OnceLock::new(),
            stages: OnceLock::new(),
            meat: OnceLock::new(),
            working: Vec::new(),
        }
    }

    pub fn unsolved(settings: &Arc<Settings>, schema: Schema, state: Arc<State>) -> Self {
        Self::new(settings, schema, state.numbers.rows, Some(Retained::State(state)), None)
    }

    /// `None` if no row counts.
    pub fn of_folds(
        settings: &Arc<Settings>,
        schema: Schema,
        folds: Folds,
    ) -> Result<Option<Self>> {
        let Some(whole) = folds.merged()? else { return Ok(None) };
        Ok(Some(Self {
            folds: Some(Arc::new(folds)),
            ..Self::unsolved(settings, schema, Arc::new(whole))
        }))
    }

    pub fn coding(&self) -> Coding<'_> {
        Coding::new(&self.schema, &self.settings)
    }

    pub fn workers<'a>(&self, observer: &'a dyn Observer) -> Result<Workers<'a>> {
        workers(self.settings.reading(), observer)
    }

    pub fn state(&self, what: &'static str, workers: &Workers) -> Result<&Arc<State>> {
        self.retained(what)?.state(workers)
    }

    /// Refuses `what` if the model has kept nothing to go on from.
    pub fn retained(&self, what: &'static str) -> Result<&Retained> {
        if let Some(retained) = &self.retained {
            return Ok(retained);
        }
        let cause = match self.settings.loss {
            loss @ (Loss::Huber | Loss::Quantile) => format!("had loss=\"{}\"", loss.name()),
            Loss::Squared if Plan::new(&self.settings, &self.schema).method == Method::OnState => {
                let remedy = if what == "predict_interval" {
                    "calibrate it for prediction intervals, "
                } else {
                    ""
                };
                let reason = format!(
                    "this model was saved with state=False, and so has no sums of its rows; \
                     {remedy}load a file that has them, or fit again"
                );
                return Err(Error::unavailable(what, reason));
            }
            Loss::Squared => {
                format!("had {} columns, above {MOST_COLUMNS}", self.coding().width())
            }
        };
        let reason = format!(
            "an earlier fit {cause}, so it kept no moments to add to; call fit on all the rows at once"
        );
        Err(Error::unavailable(what, reason))
    }

    /// The folds of the rows so far, if they suit these settings.
    pub fn folds(&self, settings: &Settings) -> Result<&Arc<Folds>> {
        self.retained("cross-validation")?;
        let suits =
            |folds: &&Arc<Folds>| settings.cv.is_none_or(|count| count == folds.parts.len());
        self.folds.as_ref().filter(suits).ok_or_else(|| {
            let reason = "the earlier rows were not dealt into as many folds as cv now asks for; \
                          start again with fit or a new model, or give alpha a number";
            Error::unavailable("cross-validation", reason)
        })
    }
}
