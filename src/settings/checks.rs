//! Refuses a setting that is out of its range, or that doesn't suit the data's shape.

use std::fmt;

use super::bounds;
use super::quantiles::Quantiles;
use super::values::{
    Cov, DEFAULT_BATCH_SIZE, Halflife, Init, Loss, Reading, Settings, Solver, Tolerance,
};
use crate::error::{Error, Result};

pub(super) fn require(
    holds: bool,
    name: &'static str,
    value: impl fmt::Debug,
    expected: &str,
) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::setting(name, value, expected)) }
}

impl Reading {
    pub(crate) fn check(self) -> Result<()> {
        require(self.n_jobs != Some(0), "n_jobs", 0, "None, a number of threads, or -1 for all")
    }
}

impl Halflife {
    /// Refuses a span of time without the times.
    pub(crate) fn check_times(self, has_times: bool) -> Result<()> {
        let expected = "the dates, or their column's name, when halflife is a span of time";
        require(has_times || !self.is_span(), "on", format_args!("None"), expected)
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
        self.quantiles.check()?;
        let is_default = self.quantiles == Quantiles::default();
        require(
            is_default || self.loss == Loss::Quantile,
            "quantile",
            self.quantiles.all(),
            "left at 0.5 unless loss=\"quantile\"",
        )?;
        self.check_beside_quantiles()?;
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
        if let Some(length) = self.halflife.map(Halflife::length) {
            require(length > 0.0 && length.is_finite(), "halflife", length, "finite and above 0")?;
            self.check_beside_halflife()?;
        }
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
}
