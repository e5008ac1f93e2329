//! What the user asked for, and the checks on it.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Solver {
    Auto,
    Gd,
    Momentum,
    Sgd,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tolerance {
    Auto,
    Off,
    Given(f64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Init {
    Zeros,
    Random,
    Constant(f64),
    /// Either part holds one target's values, shared by all, or every target's in turn.
    Given {
        coef: Vec<f64>,
        intercept: Vec<f64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    Squared,
    Huber,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    Raise,
    Drop,
}

/// The settings of a fit. Their serialised names are part of the saved format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub solver: Solver,
    /// `None` takes the rate from the curvature, in standardised coordinates.
    pub learning_rate: Option<f64>,
    pub max_iter: Option<usize>,
    pub tol: Tolerance,
    pub patience: Option<usize>,
    pub init: Init,
    pub batch_size: usize,
    pub random_state: Option<u64>,
    pub fit_intercept: bool,
    /// One value for all columns, or one for each.
    pub alpha: Vec<f64>,
    pub l1_ratio: f64,
    pub positive: bool,
    pub loss: Loss,
    pub missing: Missing,
    pub n_jobs: Option<i64>,
}

const DEFAULT_BATCH_SIZE: usize = 32;

impl Default for Settings {
    fn default() -> Self {
        Self {
            solver: Solver::Auto,
            learning_rate: None,
            max_iter: None,
            tol: Tolerance::Auto,
            patience: None,
            init: Init::Zeros,
            batch_size: DEFAULT_BATCH_SIZE,
            random_state: None,
            fit_intercept: true,
            alpha: vec![0.0],
            l1_ratio: 0.0,
            positive: false,
            loss: Loss::Squared,
            missing: Missing::Raise,
            n_jobs: None,
        }
    }
}

fn require(
    holds: bool,
    name: &'static str,
    value: impl std::fmt::Debug,
    expected: &str,
) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::setting(name, value, expected)) }
}

impl Settings {
    /// Checks all that can be checked without the data. Each comparison is false for NaN.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(rate) = self.learning_rate {
            let valid = rate > 0.0 && rate.is_finite();
            require(valid, "learning_rate", rate, "\"auto\" or a finite number above 0")?;
        }
        if let Tolerance::Given(tol) = self.tol {
            let valid = tol >= 0.0 && tol.is_finite();
            require(valid, "tol", tol, "\"auto\", None or a finite number, 0 or more")?;
        }
        require(self.max_iter != Some(0), "max_iter", 0, "None or at least 1")?;
        require(self.patience != Some(0), "patience", 0, "None or at least 1")?;
        require(self.n_jobs != Some(0), "n_jobs", 0, "None, a number of threads, or -1 for all")?;
        require(self.batch_size > 0, "batch_size", 0, "at least 1")?;
        require(
            self.solver == Solver::Sgd || self.batch_size == DEFAULT_BATCH_SIZE,
            "batch_size",
            self.batch_size,
            "left at its default unless solver=\"sgd\": the other solvers use every row in each step",
        )?;
        for &alpha in &self.alpha {
            require(alpha >= 0.0 && alpha.is_finite(), "alpha", alpha, "finite and 0 or more")?;
        }
        require((0.0..=1.0).contains(&self.l1_ratio), "l1_ratio", self.l1_ratio, "from 0 to 1")?;
        match &self.init {
            Init::Zeros | Init::Random => Ok(()),
            Init::Constant(value) => require(value.is_finite(), "init", value, "finite"),
            Init::Given { coef, intercept } => {
                for value in coef.iter().chain(intercept) {
                    require(value.is_finite(), "init", value, "finite")?;
                }
                let valid = self.fit_intercept || intercept.iter().all(|&b| b == 0.0);
                require(valid, "init's intercept", intercept, "0 when fit_intercept=False")
            }
        }
    }

    /// Checks the settings that hold a value per column or target.
    pub(crate) fn check_shape(&self, features: usize, targets: usize) -> Result<()> {
        let check = |name, count: usize, shared: usize, all: usize, each: &str| {
            if count == shared || count == all {
                return Ok(());
            }
            Err(Error::setting(name, format_args!("{count} values"), format!("{each} ({all})")))
        };
        check("alpha", self.alpha.len(), 1, features, "one number, or one per column")?;
        if let Init::Given { coef, intercept } = &self.init {
            check(
                "init's coef",
                coef.len(),
                features,
                features * targets,
                "a value per coefficient",
            )?;
            check("init's intercept", intercept.len(), 1, targets, "a value per target")?;
        }
        Ok(())
    }

    /// The solver that runs: a numeric rate makes "auto" the textbook descent.
    pub(crate) fn method(&self) -> Solver {
        match (self.solver, self.learning_rate) {
            (Solver::Auto, Some(_)) => Solver::Gd,
            (solver, _) => solver,
        }
    }

    /// Describes the first setting that would make two models' answers differ.
    pub(crate) fn difference(&self, other: &Self) -> Option<String> {
        let (ours, theirs) = (serde_json::json!(self), serde_json::json!(other));
        let mut fields = ours.as_object()?.iter();
        let (name, value) =
            fields.find(|&(name, value)| name != "n_jobs" && theirs[name] != *value)?;
        Some(format!("{name} is {value} in one model and {} in the other", theirs[name]))
    }
}
