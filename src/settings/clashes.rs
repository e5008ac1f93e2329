//! The settings and the methods that can't go together. docs/compatibility.md has the same as a table.

use super::values::{Cov, Loss, Missing, Settings, Solver};
use crate::error::{Error, Result};

/// Refuses the first that holds, in the words that `describe` has for it.
fn refuse<T, const N: usize>(
    clashes: [(T, bool); N],
    describe: impl FnOnce(T) -> Error,
) -> Result<()> {
    clashes.into_iter().find(|&(_, holds)| holds).map_or(Ok(()), |(own, _)| Err(describe(own)))
}

impl Settings {
    /// Forgetting ages the state, so it goes with all that needs no more than that.
    pub(super) fn check_beside_halflife(&self) -> Result<()> {
        const SUMS: &str = "needs the rows themselves, and forgetting keeps only their sums";
        let clashes = [
            (("loss", SUMS), self.loss != Loss::Squared),
            (("solver", SUMS), self.solver == Solver::Sgd),
            (("cov", SUMS), self.cov != Cov::Classical),
            (("alpha", "is chosen on folds, which ignore the rows' order"), self.choice.is_some()),
            (("missing", "fills gaps with means that don't forget"), self.missing == Missing::Fill),
        ];
        // Huber's weights are precisions, so light rows would shrink its scale.
        let remedy = if self.loss == Loss::Huber {
            "fit only the recent rows"
        } else {
            "pass weights that halve as sample_weight"
        };
        refuse(clashes, |(name, cause)| {
            Error::Mismatch(format!(
                "halflife can't go with this {name}, which {cause}; change {name}, or leave halflife \
                 out and {remedy}"
            ))
        })
    }

    pub(super) fn check_beside_quantiles(&self) -> Result<()> {
        if self.loss != Loss::Quantile {
            return Ok(());
        }
        let clashes = [
            ("alpha", self.is_penalised()),
            ("positive", self.positive),
            ("bounds or sum_to", self.is_constrained()),
            ("solver", self.solver != Solver::Auto),
            ("learning_rate", self.learning_rate.is_some()),
        ];
        refuse(clashes, |name| {
            Error::Mismatch(format!(
                "{name} can't go with loss=\"quantile\", which is solved as a linear program; leave it \
                 at its default, or use loss=\"huber\""
            ))
        })
    }

    /// Two stages are defined for plain least squares, and their errors without each row's leverage.
    pub(crate) fn check_beside_instruments(&self) -> Result<()> {
        let clashes = [
            ("alpha", self.is_penalised()),
            ("halflife", self.halflife.is_some()),
            ("positive", self.positive),
            ("bounds", self.bounds.is_some()),
            ("sum_to", self.sum_to.is_some()),
            ("loss", self.loss != Loss::Squared),
            ("solver=\"sgd\"", self.solver == Solver::Sgd),
            ("cov=\"HC3\"", self.cov == Cov::Hc3),
            ("missing=\"fill\"", self.missing == Missing::Fill),
        ];

        refuse(clashes, |name| {
            Error::Mismatch(format!(
                "{name} can't go with instruments; change it, or take the brackets out of the formula"
            ))
        })
    }

    pub(crate) fn check_for_groups(&self) -> Result<()> {
        const WHAT: &str = "fit_groups";
        let reason = "it takes no halflife; call fit_rolling with by, whose last row in each group has \
                      that group's fit";
        self.halflife
            .map_or_else(|| self.check_for_many(WHAT), |_| Err(Error::unavailable(WHAT, reason)))
    }

    pub(crate) fn check_for_windows(&self) -> Result<()> {
        self.check_for_many("fit_rolling")
    }

    /// Refuses `what`, which keeps only a state for each group or window.
    fn check_for_many(&self, what: &'static str) -> Result<()> {
        let clashes = [
            ("solver", self.solver == Solver::Sgd),
            ("loss", self.loss != Loss::Squared),
            ("cov", self.cov != Cov::Classical),
            ("alpha", self.choice.is_some()),
        ];
        refuse(clashes, |name| {
            let remedy = match name {
                "alpha" => "give alpha a number".into(),
                _ => format!("leave {name} at its default"),
            };
            let reason = format!(
                "it keeps only the sums of each part's rows, and this {name} needs the rows themselves; \
                 {remedy}, or fit each part with a model of its own"
            );
            Error::unavailable(what, reason)
        })
    }

    /// Refuses `what` where these settings need all the rows at once.
    pub(crate) fn require_parts(&self, what: &'static str) -> Result<()> {
        if self.loss != Loss::Squared {
            let reason = format!(
                "loss=\"{}\" weighs each row by the final answer, so it can't learn in parts; \
                      use loss=\"squared\", or call fit on all the rows at once",
                self.loss.name()
            );
            return Err(Error::unavailable(what, reason));
        }
        if self.choice.is_some() && (self.cv.is_none() || self.solver == Solver::Sgd) {
            let reason = "a splitter for cv, and solver=\"sgd\" with a chosen alpha, need all the rows at once; \
                      give cv a number of folds and use another solver, or call fit on rows in memory";
            return Err(Error::unavailable(what, reason));
        }
        Ok(())
    }

    /// Refuses `what`, which knows nothing of the rows' ages.
    pub(crate) fn refuse_halflife(&self, what: &'static str) -> Result<()> {
        let reason = "it can't follow the rows' ages, which halflife needs; leave halflife out, \
                      and pass weights that halve as sample_weight";
        self.halflife.map_or(Ok(()), |_| Err(Error::unavailable(what, reason)))
    }
}
