//! When to stop, and whether the descent had arrived by then.

use crate::objective::NEAR;
use crate::settings::{Settings, Solver, Tolerance};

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
        let (tol, max_iter) = match settings.method() {
            Solver::Auto if reads_rows => (1e-10, 10_000),
            Solver::Auto => (1e-12, 1_000),
            Solver::Gd | Solver::Momentum => (1e-9, 100_000),
            Solver::Sgd => (1e-5, 1_000),
        };
        let given = if let Tolerance::Given(tol) = settings.tol { Some(tol) } else { None };
        Self {
            stops_when_close: settings.tol != Tolerance::Off,
            tol_was_given: given.is_some(),
            patience: settings.patience,
            tol: given.unwrap_or(tol),
            ..Self::after(settings.max_iter.unwrap_or(max_iter))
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
            (self.lowest_loss, self.steps_since_lowest) = (loss, 0);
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
