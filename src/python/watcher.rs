//! Runs Rust work with the GIL released, coming back for Ctrl-C, progress reports and warnings.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use pyo3::intern;
use pyo3::prelude::*;

use crate::{Error, Observer, Progress, Result, Step, Warning};

/// The thread that is shutting the interpreter down, and how many are inside a callback.
static EXITING: OnceLock<ThreadId> = OnceLock::new();
static CALLBACKS: AtomicUsize = AtomicUsize::new(0);

/// For `atexit`. Python ends a daemon thread by unwinding it, which aborts the process if that
/// thread is in Python code that Rust called. So this waits for such calls, and allows no more.
#[pyfunction]
pub fn end_callbacks(py: Python) {
    /// A callback may be stuck on a full pipe, or have been left behind by a fork.
    const LONGEST_WAIT: Duration = Duration::from_secs(1);
    EXITING.get_or_init(|| thread::current().id());
    std::sync::atomic::fence(SeqCst);
    let start = Instant::now();
    py.detach(|| {
        while CALLBACKS.load(SeqCst) > 0 && start.elapsed() < LONGEST_WAIT {
            thread::sleep(Duration::from_millis(1));
        }
    });
}

fn call_back(call: impl FnOnce(Python) -> PyResult<()>) -> PyResult<()> {
    CALLBACKS.fetch_add(1, SeqCst);
    let is_allowed = EXITING.get().is_none_or(|&exiting| exiting == thread::current().id());
    let outcome = if is_allowed { Python::try_attach(call) } else { None };
    CALLBACKS.fetch_sub(1, SeqCst);
    outcome.unwrap_or(Ok(()))
}

/// A `gradfit._progress.Reporter`.
pub type Reporter<'py> = Option<Bound<'py, PyAny>>;

pub struct Watcher {
    reporter: Option<Py<PyAny>>,
    wants_steps: bool,
    /// The Python exception behind `Error::Interrupted`.
    raised: OnceLock<PyErr>,
    warnings: Mutex<Vec<Warning>>,
}

impl Watcher {
    fn attach(&self, call: impl FnOnce(Python) -> PyResult<()>) -> Result<()> {
        call_back(call).map_err(|raised| {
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
        let values = (iteration, coef.flatten().to_vec(), intercept.to_vec(), loss);
        self.attach(|py| reporter.call_method1(py, "step", values).map(drop))
    }

    fn warn(&self, warning: Warning) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }
}

/// Warnings are issued once the work has succeeded.
pub fn detached<T: Send>(
    py: Python,
    reporter: Reporter,
    work: impl FnOnce(&Watcher) -> Result<T> + Send,
) -> PyResult<T> {
    let wants_steps = match &reporter {
        Some(reporter) => reporter.getattr(intern!(py, "wants_steps"))?.is_truthy()?,
        None => false,
    };
    let watcher = Watcher {
        reporter: reporter.map(Bound::unbind),
        wants_steps,
        raised: OnceLock::new(),
        warnings: Mutex::default(),
    };
    let outcome = py.detach(|| work(&watcher));
    let value =
        outcome.map_err(|error| watcher.raised.into_inner().unwrap_or_else(|| error.into()))?;
    for warning in watcher.warnings.into_inner().unwrap_or_else(PoisonError::into_inner) {
        call_back(|py| issue(py, &warning))?;
    }
    Ok(value)
}

fn issue(py: Python, warning: &Warning) -> PyResult<()> {
    let errors = py.import("gradfit._errors")?;
    let category = match warning {
        Warning::Rank { .. }
        | Warning::Disconnected { .. }
        | Warning::UnidentifiedFits { .. }
        | Warning::FitsWithoutBaseline { .. } => errors.getattr("RankWarning")?,
        Warning::Convergence { .. }
        | Warning::PathConvergence { .. }
        | Warning::UnconvergedFits { .. } => errors.getattr("ConvergenceWarning")?,
        _ => py.get_type::<pyo3::exceptions::PyUserWarning>().into_any(),
    };
    errors.call_method1("warn", (warning.to_string(), category)).map(drop)
}
