//! The model, and what it has learned.
//!
//! A model never changes. Each way of learning returns a new one, so a failure loses nothing.

use std::sync::{Arc, OnceLock};

use super::answer::Fit;
use super::calibration::Calibration;
use super::findings::FactoredSystem;
use super::plan::{MOST_COLUMNS, Method, Plan};
use super::working::Working;
use crate::design::{Coding, Schema};
use crate::error::{Error, NAME_BYTES, Result, require_memory};
use crate::inference::{Covariance, Meat};
use crate::instruments::Stages;
use crate::kernels::{TwoWordVec, Workers};
use crate::observer::{Observer, workers};
use crate::select::Folds;
use crate::settings::{Loss, Missing, Settings};
use crate::state::{Census, Kept, LevelSums, Links, Moments, State};
use crate::table::Columns;

pub struct Model {
    pub(crate) settings: Settings,
    pub(crate) learned: Option<Arc<Learned>>,
    /// A model from the first release has none.
    pub(crate) census: Option<Census>,
    /// Any new rows end it.
    pub(crate) calibration: Option<Arc<Calibration>>,
}

pub struct Learned {
    pub schema: Schema,
    pub rows: u64,
    /// For squared loss, if the plan has a state.
    pub kept: Option<Kept>,
    /// The same rows by fold, if alpha is chosen.
    pub folds: Option<Arc<Folds>>,
    /// A stream is solved when its answer is first read.
    pub fit: OnceLock<Fit>,
    /// What the descent factored, if errors can be made from that.
    pub(super) system: OnceLock<FactoredSystem>,
    /// The rank of X, where the fit had no need of it.
    pub(super) rank: OnceLock<usize>,
    pub(super) covariance: OnceLock<Covariance>,
    pub(super) stages: OnceLock<Arc<Stages>>,
    /// For errors other than classical ones, once the rows have been read again.
    pub meat: OnceLock<Meat>,
    /// For another loss, each target's, if it has errors.
    pub working: OnceLock<Vec<Option<Working>>>,
}

impl Learned {
    pub fn new(schema: Schema, rows: u64, kept: Option<Kept>, fit: Option<Fit>) -> Self {
        Self {
            schema,
            rows,
            kept,
            folds: None,
            fit: fit.map_or_else(OnceLock::new, OnceLock::from),
            system: OnceLock::new(),
            rank: OnceLock::new(),
            covariance: OnceLock::new(),
            stages: OnceLock::new(),
            meat: OnceLock::new(),
            working: OnceLock::new(),
        }
    }

    pub(super) fn unsolved(schema: Schema, state: Arc<State>) -> Self {
        Self::new(schema, state.numbers.rows, Some(Kept::State(state)), None)
    }

    /// `None` if no row counts.
    pub(super) fn of_folds(schema: Schema, folds: Folds) -> Result<Option<Self>> {
        let Some(whole) = folds.merged()? else { return Ok(None) };
        Ok(Some(Self { folds: Some(Arc::new(folds)), ..Self::unsolved(schema, Arc::new(whole)) }))
    }
}

impl Model {
    /// A model that has learned nothing yet.
    pub fn new(settings: Settings) -> Result<Self> {
        settings.check()?;
        Ok(Self { settings, learned: None, census: Some(Census::default()), calibration: None })
    }

    /// One that knows these columns and nothing else, so that new rows can be matched to them.
    pub fn with_columns(&self, schema: Schema) -> Result<Self> {
        let layout = Coding::new(&schema, &self.settings).layout();
        let categories: Vec<_> = layout.categories.iter().map(|own| own.levels.clone()).collect();
        let numbers =
            Moments::blank(schema.features.count - categories.len(), schema.targets.count);
        let mut levels = LevelSums::default();
        if !categories.is_empty() {
            levels = LevelSums {
                categories,
                weights: (0..layout.levels()).map(|_| 1.0).collect(),
                sums: vec![TwoWordVec::zeros(layout.levels()); numbers.columns()],
                links: Links::new(layout.levels(), [].into_iter())?,
            };
        }
        Ok(self.having(Learned::unsolved(schema, Arc::new(State { numbers, levels }))))
    }

    /// The same answer and calibration, without any sums of the rows.
    pub fn without_state(&self, observer: &dyn Observer) -> Result<Self> {
        let learned = self.learned()?;
        let mut fit =
            Fit { path: None, rank: self.rank(observer)?, ..self.answer(observer)?.clone() };
        if learned.kept.is_some() {
            fit.means = Some(self.column_means("save", observer)?.into_owned().into());
        }
        Ok(Self {
            settings: self.settled(observer)?,
            calibration: self.calibration.clone(),
            ..self.having(Learned::new(learned.schema.clone(), learned.rows, None, Some(fit)))
        })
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
        let learned = Some(Arc::new(learned));
        Self {
            settings: self.settings.clone(),
            learned,
            census: self.census.clone(),
            calibration: None,
        }
    }

    pub(crate) fn learned(&self) -> Result<&Learned> {
        self.learned.as_deref().ok_or_else(|| Error::unavailable("the answer", "call fit first"))
    }

    pub(super) fn coding(&self) -> Result<Coding<'_>> {
        Ok(Coding::new(&self.learned()?.schema, &self.settings))
    }

    pub(crate) fn workers<'a>(&self, observer: &'a dyn Observer) -> Result<Workers<'a>> {
        workers(self.settings.reading(), observer)
    }

    /// Refuses `what` if the model has kept nothing to go on from.
    pub(crate) fn kept(&self, what: &'static str) -> Result<&Kept> {
        if let Some(kept) = &self.learned()?.kept {
            return Ok(kept);
        }
        let cause = match self.settings.loss {
            loss @ (Loss::Huber | Loss::Quantile) => format!("had loss=\"{}\"", loss.name()),
            Loss::Squared
                if Plan::new(&self.settings, &self.learned()?.schema).method == Method::OnState =>
            {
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
                format!("had {} columns, above {MOST_COLUMNS}", self.coding()?.width())
            }
        };
        let reason = format!(
            "an earlier fit {cause}, so it kept no moments to add to; call fit on all the rows at once"
        );
        Err(Error::unavailable(what, reason))
    }

    /// The folds of the rows so far, if they suit these settings.
    pub(super) fn folds(&self, settings: &Settings) -> Result<&Arc<Folds>> {
        self.kept("cross-validation")?;
        let suits =
            |folds: &&Arc<Folds>| settings.cv.is_none_or(|count| count == folds.parts.len());
        self.learned()?.folds.as_ref().filter(suits).ok_or_else(|| {
            let reason = "the earlier rows were not dealt into as many folds as cv now asks for; \
                          start again with fit or a new model, or give alpha a number";
            Error::unavailable("cross-validation", reason)
        })
    }
}
