//! When to stop, and whether the descent had arrived by then.

use crate::objective::NEAR;
use crate::settings::{Loss, Settings, Solver, Tolerance};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StopReason {
    Converged,
    MaxIter,
    Patience,
}

impl StopReason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::MaxIter => "max_iter",
            Self::Patience => "patience",
        }
    }
}

struct Defaults {
    tol: f64,
    max_iter: usize,
}

/// Steps in two words land on the optimum, so few are needed.
const AUTO_ON_MOMENTS: Defaults = Defaults { tol: 1e-12, max_iter: 1_000 };
/// Passes in float64 leave more rounding, and conjugate gradients take more steps.
const AUTO_ON_ROWS: Defaults = Defaults { tol: 1e-10, max_iter: 10_000 };
/// Most steps solve a linear program.
const QUANTILE: Defaults = Defaults { tol: 1e-9, max_iter: 20 };
/// Steps are cheap, and their number grows with the condition number.
const FULL_GRADIENT: Defaults = Defaults { tol: 1e-9, max_iter: 100_000 };
/// Each step is an epoch over the rows.
const STOCHASTIC: Defaults = Defaults { tol: 1e-5, max_iter: 1_000 };

pub struct Stopping {
    pub max_iter: usize,
    pub tol: f64,
    pub stops_when_close: bool,
    tol_was_given: bool,
    patience: Option<usize>,
    lowest_loss: f64,
    steps_since_lowest: usize,
}

impl Stopping {
    pub fn new(settings: &Settings, reads_rows: bool) -> Self {
        let defaults = match settings.method() {
            Solver::Auto if settings.loss == Loss::Quantile => QUANTILE,
            Solver::Auto if reads_rows => AUTO_ON_ROWS,
            Solver::Auto => AUTO_ON_MOMENTS,
            Solver::Gd | Solver::Momentum => FULL_GRADIENT,
            Solver::Sgd => STOCHASTIC,
        };
        let given = if let Tolerance::Given(tol) = settings.tol { Some(tol) } else { None };
        Self {
            stops_when_close: settings.tol != Tolerance::Off,
            tol_was_given: given.is_some(),
            patience: settings.patience,
            tol: given.unwrap_or(defaults.tol),
            ..Self::after(settings.max_iter.unwrap_or(defaults.max_iter))
        }
    }

    /// As the default settings would.
    pub(super) fn automatic(reads_rows: bool) -> Self {
        Self::new(&Settings::default(), reads_rows)
    }

    /// Stops after exactly this many steps.
    pub fn after(max_iter: usize) -> Self {
        Self {
            max_iter,
            tol: 0.0,
            stops_when_close: false,
            tol_was_given: false,
            patience: None,
            lowest_loss: f64::INFINITY,
            steps_since_lowest: 0,
        }
    }

    pub(super) fn observe(&mut self, loss: f64) {
        if loss < self.lowest_loss {
            self.lowest_loss = loss;
            self.steps_since_lowest = 0;
        } else {
            self.steps_since_lowest += 1;
        }
    }

    pub(super) fn is_close(&self, distance: f64) -> bool {
        self.stops_when_close && distance <= self.tol
    }

    pub(super) fn reason(&self, iteration: usize, distance: f64) -> Option<StopReason> {
        if self.is_close(distance) {
            Some(StopReason::Converged)
        } else if self.patience.is_some_and(|patience| self.steps_since_lowest >= patience) {
            Some(StopReason::Patience)
        } else {
            (iteration >= self.max_iter).then_some(StopReason::MaxIter)
        }
    }

    pub fn has_arrived(&self, reason: StopReason, distance: f64) -> bool {
        let is_strict =
            self.tol_was_given || (self.stops_when_close && reason == StopReason::MaxIter);
        distance <= if is_strict { self.tol } else { self.tol.max(NEAR) }
    }
}
