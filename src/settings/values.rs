//! What the user asked for.

use ndarray::{Array1, Array2, Axis};

use super::bounds::Bounds;
use super::quantiles::Quantiles;
use crate::label::Label;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Solver {
    Auto,
    Gd,
    Momentum,
    Sgd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tolerance {
    Auto,
    Off,
    Given(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Init {
    Zeros,
    Random,
    Constant(f64),
    /// Either part has a row for each target, or one that all share.
    Given {
        coef: Array2<f64>,
        intercept: Array1<f64>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    Squared,
    Huber,
    Quantile,
}

impl Loss {
    pub fn name(self) -> &'static str {
        match self {
            Self::Squared => "squared",
            Self::Huber => "huber",
            Self::Quantile => "quantile",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missing {
    Raise,
    Drop,
    /// In X. A gap anywhere else drops its row.
    Fill,
}

impl Missing {
    /// Whether a gap that is left once X is filled, if it is, costs its row.
    pub fn drops_rows(self) -> bool {
        self != Self::Raise
    }
}

/// What a level that the fit never saw is worth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unseen {
    Raise,
    Nan,
    Mean,
}

/// Which alpha cross-validation takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Lowest,
    /// The largest within a standard error of the lowest.
    WithinOneError,
}

/// The errors that a summary gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cov {
    Classical,
    Hc1,
    Hc3,
    Cluster,
    Hac,
    /// Driscoll and Kraay's.
    Dk,
}

impl Cov {
    pub(crate) fn is_over_time(self) -> bool {
        matches!(self, Self::Hac | Self::Dk)
    }
}

/// The age at which a row's weight has halved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Halflife {
    Rows(f64),
    Days(f64),
}

impl Halflife {
    pub(crate) fn length(self) -> f64 {
        let (Self::Rows(length) | Self::Days(length)) = self;
        length
    }

    pub(crate) fn is_span(self) -> bool {
        matches!(self, Self::Days(_))
    }
}

/// The settings of a fit.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// As it was written. It comes parsed with each batch, since a dot stands for that one's columns.
    pub formula: Option<String>,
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
    /// One value for all columns, or one for each term.
    pub alpha: Array1<f64>,
    /// With one, `alpha` is the unit that the grid is measured in.
    pub choice: Option<Choice>,
    /// The number of folds, or `None` if they come with the rows.
    pub cv: Option<usize>,
    /// `None` is yes if alpha is chosen.
    pub standardize: Option<bool>,
    pub l1_ratio: f64,
    pub positive: bool,
    pub bounds: Option<Bounds>,
    /// What the numeric columns' coefficients add up to.
    pub sum_to: Option<f64>,
    pub loss: Loss,
    pub quantiles: Quantiles,
    pub missing: Missing,
    /// More columns to take as categories.
    pub categorical: Vec<Label>,
    pub cov: Cov,
    /// For errors over time. `None` takes them from the number of times.
    pub lags: Option<usize>,
    pub halflife: Option<Halflife>,
    pub n_jobs: Option<i64>,
}

/// The settings that apply to new rows. They can change after a fit.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub missing: Missing,
    pub unseen: Unseen,
    pub n_jobs: Option<i64>,
}

pub(super) const DEFAULT_BATCH_SIZE: usize = 32;

impl Default for Settings {
    fn default() -> Self {
        Self {
            formula: None,
            solver: Solver::Auto,
            learning_rate: None,
            max_iter: None,
            tol: Tolerance::Auto,
            patience: None,
            init: Init::Zeros,
            batch_size: DEFAULT_BATCH_SIZE,
            random_state: None,
            fit_intercept: true,
            alpha: Array1::zeros(1),
            choice: None,
            cv: Some(5),
            standardize: None,
            l1_ratio: 0.0,
            positive: false,
            bounds: None,
            sum_to: None,
            loss: Loss::Squared,
            quantiles: Quantiles::default(),
            missing: Missing::Raise,
            categorical: Vec::new(),
            cov: Cov::Classical,
            lags: None,
            halflife: None,
            n_jobs: None,
        }
    }
}

impl Settings {
    pub fn reading(&self) -> Reading {
        Reading { missing: self.missing, unseen: Unseen::Raise, n_jobs: self.n_jobs }
    }

    /// The loss and the rows that these settings define, with the way down that `other` does.
    #[must_use]
    pub fn descending_as(&self, other: &Self) -> Self {
        Self {
            solver: other.solver,
            learning_rate: other.learning_rate,
            max_iter: other.max_iter,
            tol: other.tol,
            patience: other.patience,
            init: other.init.clone(),
            batch_size: other.batch_size,
            random_state: if self.choice.is_some() {
                self.random_state
            } else {
                other.random_state
            },
            ..self.clone()
        }
    }

    /// The same, with alpha as a number.
    pub(crate) fn at(&self, alpha: f64) -> Self {
        let standardize = Some(self.standardizes());
        Self { alpha: Array1::from_elem(1, alpha), choice: None, standardize, ..self.clone() }
    }

    pub fn standardizes(&self) -> bool {
        self.standardize.unwrap_or(self.choice.is_some())
    }

    pub(crate) fn folds(&self) -> usize {
        self.cv.unwrap_or(0)
    }

    /// Why the textbook's errors don't hold, if they don't.
    pub(crate) fn bars_errors(&self) -> Option<&'static str> {
        [
            (self.is_penalised(), "a penalised fit is biased, so classical errors don't hold; refit with alpha=0"),
            (self.positive, "classical errors don't hold for a constrained fit; refit with positive=False"),
            (self.is_constrained(), "classical errors don't hold for a constrained fit; refit with bounds=None and sum_to=None"),
            (self.loss != Loss::Squared, "a robust or quantile fit has no model of each row's noise; refit with loss=\"squared\""),
        ]
        .into_iter()
        .find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// Whether some coefficients may not be whatever fits best.
    pub(crate) fn is_constrained(&self) -> bool {
        self.positive || self.bounds.is_some() || self.sum_to.is_some()
    }

    pub(crate) fn is_penalised(&self) -> bool {
        self.alpha.iter().any(|&alpha| alpha > 0.0)
    }

    pub(crate) fn alpha_of(&self, term: usize) -> f64 {
        self.alpha.get(term).or(self.alpha.first()).copied().unwrap_or(0.0)
    }

    /// Whether the errors read the rows again.
    pub(crate) fn needs_error_pass(&self) -> bool {
        self.cov != Cov::Classical && self.bars_errors().is_none()
    }

    /// Whether a fit draws random numbers.
    pub fn is_random(&self) -> bool {
        self.solver == Solver::Sgd || self.init == Init::Random
    }

    /// The same settings for columns in another order. Each list gives the old place of every new one.
    pub(crate) fn reordered(&self, features: &[usize], targets: &[usize]) -> Self {
        let pick = |values: &Array1<f64>, order: &[usize]| {
            if values.len() == order.len() { values.select(Axis(0), order) } else { values.clone() }
        };
        let init = match &self.init {
            Init::Given { coef, intercept } if coef.ncols() == features.len() => {
                let rows = if coef.nrows() == targets.len() { targets } else { &[0] };
                Init::Given {
                    coef: coef.select(Axis(0), rows).select(Axis(1), features),
                    intercept: pick(intercept, targets),
                }
            }
            init => init.clone(),
        };
        Self { alpha: pick(&self.alpha, features), init, ..self.clone() }
    }

    /// The solver that runs: a numeric rate makes "auto" the textbook descent.
    pub(crate) fn method(&self) -> Solver {
        match (self.solver, self.learning_rate) {
            (Solver::Auto, Some(_)) => Solver::Gd,
            (solver, _) => solver,
        }
    }

    /// The first setting that would make two models' answers differ.
    pub(crate) fn difference(&self, other: &Self) -> Option<&'static str> {
        macro_rules! first_of {
            ($($field:ident),*) => {{
                let Self { $($field,)* n_jobs: _, random_state: _, categorical: _, choice: _, quantiles: _ } = self;
                [$((*$field != other.$field).then_some(stringify!($field))),*].into_iter().flatten().next()
            }};
        }
        first_of!(
            formula,
            solver,
            learning_rate,
            max_iter,
            tol,
            patience,
            init,
            batch_size,
            fit_intercept,
            alpha,
            cv,
            standardize,
            l1_ratio,
            positive,
            bounds,
            sum_to,
            loss,
            missing,
            cov,
            lags,
            halflife
        )
        .or((self.choice != other.choice).then_some("alpha"))
        .or((self.quantiles != other.quantiles).then_some("quantile"))
    }
}
