//! What the user asked for, and the checks on it.

mod quantiles;

use std::fmt;

use ndarray::{Array1, Array2, Axis};

use crate::bounds::{self, Bounds};
use crate::error::{Error, Result};
use crate::label::Label;

pub use quantiles::Quantiles;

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

    /// Refuses a span of time without the times.
    pub(crate) fn check_times(self, has_times: bool) -> Result<()> {
        let expected = "the dates, or their column's name, when halflife is a span of time";
        require(has_times || !self.is_span(), "on", format_args!("None"), expected)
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

const DEFAULT_BATCH_SIZE: usize = 32;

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

fn require(holds: bool, name: &'static str, value: impl fmt::Debug, expected: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::setting(name, value, expected)) }
}

impl Reading {
    pub(crate) fn check(self) -> Result<()> {
        require(self.n_jobs != Some(0), "n_jobs", 0, "None, a number of threads, or -1 for all")
    }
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
        self.reading().check()?;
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
        require(self.cv.is_none_or(|folds| folds >= 2), "cv", self.folds(), "at least 2 folds")?;
        self.check_quantiles()?;
        require(
            self.choice.is_none() || self.loss == Loss::Squared,
            "alpha",
            "cv",
            "a number with loss=\"huber\"; search for one with GridSearchCV",
        )?;
        bounds::check(self.bounds.as_ref(), self.sum_to)?;
        let lags = self.lags.unwrap_or(0);
        require(
            self.lags.is_none() || self.cov.is_over_time(),
            "lags",
            lags,
            "None unless cov=\"HAC\" or \"DK\"",
        )?;
        self.check_halflife()?;
        match &self.init {
            Init::Zeros | Init::Random => Ok(()),
            Init::Constant(value) => require(value.is_finite(), "init", value, "finite"),
            Init::Given { coef, intercept } => {
                for value in coef.iter().chain(intercept) {
                    require(value.is_finite(), "init", value, "finite")?;
                }
                let valid = self.fit_intercept || intercept.iter().all(|&b| b == 0.0);
                require(valid, "init's intercept", intercept.to_vec(), "0 when fit_intercept=False")
            }
        }
    }

    /// Forgetting ages the state, so it goes with all that needs no more than that.
    fn check_halflife(&self) -> Result<()> {
        const SUMS: &str = "needs the rows themselves, and forgetting keeps only their sums";

        let Some(length) = self.halflife.map(Halflife::length) else { return Ok(()) };
        require(length > 0.0 && length.is_finite(), "halflife", length, "finite and above 0")?;
        let clashes = [
            ("loss", self.loss != Loss::Squared, SUMS),
            ("solver", self.solver == Solver::Sgd, SUMS),
            ("cov", self.cov != Cov::Classical, SUMS),
            ("alpha", self.choice.is_some(), "is chosen on folds, which ignore the rows' order"),
            ("missing", self.missing == Missing::Fill, "fills gaps with means that don't forget"),
        ];
        let Some((name, _, cause)) = clashes.into_iter().find(|&(_, clashes, _)| clashes) else {
            return Ok(());
        };
        Err(Error::Mismatch(format!(
            "halflife can't go with this {name}, which {cause}; change {name}, or leave halflife \
             out and pass weights that halve as sample_weight"
        )))
    }

    fn check_quantiles(&self) -> Result<()> {
        self.quantiles.check()?;
        if self.loss != Loss::Quantile {
            let expected = "left at 0.5 unless loss=\"quantile\"";
            return require(
                self.quantiles == Quantiles::default(),
                "quantile",
                self.quantiles.all(),
                expected,
            );
        }
        let clashes = [
            ("alpha", self.is_penalised()),
            ("positive", self.positive),
            ("bounds or sum_to", self.is_constrained()),
            ("solver", self.solver != Solver::Auto),
            ("learning_rate", self.learning_rate.is_some()),
        ];
        let Some((name, _)) = clashes.into_iter().find(|&(_, clashes)| clashes) else {
            return Ok(());
        };
        Err(Error::Mismatch(format!(
            "{name} can't go with loss=\"quantile\", which is solved as a linear program; leave it at its default, or use loss=\"huber\""
        )))
    }

    /// Checks the settings that hold a value per column, coefficient or target. A stream doesn't
    /// know its coefficients while it may find more levels.
    pub(crate) fn check_shape(
        &self,
        terms: usize,
        coefficients: Option<usize>,
        targets: usize,
    ) -> Result<()> {
        let check = |name, count: usize, all: usize, expected: fmt::Arguments| {
            if count == 1 || count == all {
                return Ok(());
            }
            Err(Error::setting(name, format_args!("{count} values"), expected.to_string()))
        };
        check(
            "alpha",
            self.alpha.len(),
            terms,
            format_args!(
                "one number, or one per {} ({terms}), or \"cv\" to choose it by cross-validation",
                if self.formula.is_some() { "term" } else { "column" }
            ),
        )?;
        let (Init::Given { coef, intercept }, Some(width)) = (&self.init, coefficients) else {
            return Ok(());
        };
        if coef.ncols() != width || (coef.nrows() != 1 && coef.nrows() != targets) {
            let given = format_args!("{} values in {} row(s)", coef.len(), coef.nrows());
            let expected = format!(
                "a value per coefficient ({width}), in one row or a row per target ({targets})"
            );
            return Err(Error::setting("init's coef", given, expected));
        }
        check(
            "init's intercept",
            intercept.len(),
            targets,
            format_args!("a value per target ({targets})"),
        )
    }

    /// Checks how many columns of groups there are, and whether there are times.
    pub fn check_groups(&self, ways: usize, has_times: bool) -> Result<()> {
        let expected = "given with cov=\"DK\", as in fit(X, y, on=\"year\"): each row's time, or a column's name";
        require(has_times || self.cov != Cov::Dk, "on", format_args!("None"), expected)?;
        self.halflife.map_or(Ok(()), |own| own.check_times(has_times))?;
        let expected = "None unless cov=\"HAC\" or \"DK\", or halflife is a span such as \"30d\", \
             since nothing else depends on the times";
        require(
            !has_times || self.cov.is_over_time() || self.halflife.is_some_and(Halflife::is_span),
            "on",
            format_args!("a time for each row"),
            expected,
        )?;

        let expected = "given with cov=\"cluster\", as in fit(X, y, groups=\"firm\"): labels, a column's name, or two of either";
        require(ways > 0 || self.cov != Cov::Cluster, "groups", format_args!("None"), expected)?;
        let given = format_args!("{ways} columns");
        let expected = "one column of labels for errors over time; pass the times as on";
        require(ways <= 1 || !self.cov.is_over_time(), "groups", given, expected)?;
        require(ways <= 2, "groups", given, "one column of labels or two")?;
        require(
            ways <= 1 || self.choice.is_none(),
            "groups",
            given,
            "one column of labels when alpha is chosen, since folds keep each group whole",
        )
    }

    /// Those of a panel. By default, fixest's rule.
    pub(crate) fn lags_for_panel(&self, times: usize) -> Result<usize> {
        let Some(lags) = self.lags else { return Ok(times.isqrt().isqrt()) };
        require(lags < times, "lags", lags, &format!("below the number of times ({times})"))
            .map(|()| lags)
    }

    /// Those of one series. By default, Newey and West's (1994) rule.
    pub(crate) fn lags_for(&self, rows: u64) -> Result<usize> {
        /// Keeps a result that should be whole from being rounded down.
        const ROUNDING: f64 = 1e-12;

        let Some(lags) = self.lags else {
            #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
            return Ok((4.0 * (rows as f64 / 100.0).powf(2.0 / 9.0) + ROUNDING) as usize);
        };
        require((lags as u64) < rows, "lags", lags, &format!("below the number of rows ({rows})"))
            .map(|()| lags)
    }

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
