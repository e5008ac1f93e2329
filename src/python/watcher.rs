//! Runs Rust work with the GIL released, coming back for Ctrl-C and for progress reports.

use std::sync::OnceLock;

use pyo3::intern;
use pyo3::prelude::*;

use crate::{Error, Observer, Progress, Result, Step};

pub struct Watcher {
    /// A `gradfit._progress.Reporter`.
    reporter: Option<Py<PyAny>>,
    wants_steps: bool,
    /// The Python exception behind `Error::Interrupted`.
    raised: OnceLock<PyErr>,
}

impl Watcher {
    fn attach(&self, call: impl FnOnce(Python) -> PyResult<()>) -> Result<()> {
        // There is nothing to attach to in a daemon thread while the interpreter exits.
        Python::try_attach(call).unwrap_or(Ok(())).map_err(|raised| {
            drop(self.raised.set(raised));
            Error::Interrupted
        })
    }
}

impl Observer for Watcher {
    fn poll(&self, progress: Progress) -> Result<()> {
        self.attach(|py| {
            py.check_signals()?;
            let Some(reporter) = &self.reporter else { return Ok(()) };
            reporter.call_method1(py, "update", (progress.rows_read, progress.steps)).map(drop)
        })
    }

    fn step(&self, step: &dyn Fn() -> Step) -> Result<()> {
        let Some(reporter) = self.reporter.as_ref().filter(|_| self.wants_steps) else {
            return Ok(());
        };
        let Step { iteration, coef, intercept, loss, .. } = step();
        self.attach(|py| {
            reporter.call_method1(py, "step", (iteration, coef, intercept, loss)).map(drop)
        })
    }
}

pub fn detached<T: Send>(
    py: Python,
    reporter: Option<Bound<PyAny>>,
    work: impl FnOnce(&Watcher) -> Result<T> + Send,
) -> PyResult<T> {
    let wants_steps = match &reporter {
        Some(reporter) => reporter.getattr(intern!(py, "wants_steps"))?.is_truthy()?,
        None => false,
    };
    let watcher =
        Watcher { reporter: reporter.map(Bound::unbind), wants_steps, raised: OnceLock::new() };
    py.detach(|| work(&watcher))
        .map_err(|error| watcher.raised.into_inner().unwrap_or_else(|| error.into()))
}
