//! How a caller follows a long job.

use ndarray::{Array1, Array2};

use crate::error::Result;
use crate::kernels::{Progress, Workers};
use crate::settings::Reading;
use crate::warning::Warning;

/// A moment of the descent, in the user's units, with a row for each target.
#[derive(Clone, Debug)]
pub struct Step {
    pub iteration: usize,
    pub coef: Array2<f64>,
    pub intercept: Array1<f64>,
    pub loss: f64,
    /// Of half the loss: for each coefficient, and then for the intercept.
    pub gradient: Array2<f64>,
}

/// Follows a long job from the calling thread. An error from it stops the job.
pub trait Observer: Sync {
    /// Called about 25 times a second.
    fn poll(&self, _progress: Progress) -> Result<()> {
        Ok(())
    }

    /// Called at every step of a fit. Building the `Step` has a cost, so it is left to the observer.
    fn step(&self, _step: &dyn Fn() -> Step) -> Result<()> {
        Ok(())
    }

    fn warn(&self, _warning: Warning) {}
}

pub struct Unobserved;

impl Observer for Unobserved {}

pub fn workers(reading: Reading, observer: &dyn Observer) -> Result<Workers<'_>> {
    reading.check()?;
    Ok(Workers::new(reading.n_jobs, |progress| observer.poll(progress)))
}
