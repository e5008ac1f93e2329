//! Refuses a descent that diverges.
//!
//! For batch descent the curvature tells of that before the first step. Mini-batches can also diverge
//! at lower rates, which only the loss shows.

use crate::descent::GivenRate;
use crate::error::{Error, Result};
use crate::objective::Coordinates;

/// How many times its usual loss a sound descent may reach on the way, and at its end.
const PASSING_LOSS: f64 = 1e12;
const FINAL_LOSS: f64 = 4.0;

pub struct Guard {
    given_rate: Option<GivenRate>,
    /// The larger of the first loss and the targets' own variance.
    usual_loss: f64,
}

impl Guard {
    pub fn new(
        given_rate: Option<GivenRate>,
        coordinates: &Coordinates,
        first_loss: f64,
    ) -> Result<Self> {
        if let Some(given) = given_rate.filter(|given| given.rate >= given.stable_rate) {
            return Err(given.divergence());
        }
        let variances = (0..coordinates.targets()).map(|t| coordinates.target_size(t).powi(2));
        Ok(Self { given_rate, usual_loss: variances.fold(first_loss, f64::max) })
    }

    pub fn check_step(&self, loss: f64) -> Result<()> {
        self.check(loss, PASSING_LOSS)
    }

    /// For a descent that has ended after these losses.
    pub fn check_end(&self, losses: &[f64]) -> Result<()> {
        losses.iter().try_for_each(|&loss| self.check_step(loss))?;
        losses.last().map_or(Ok(()), |&loss| self.check(loss, FINAL_LOSS))
    }

    fn check(&self, loss: f64, allowance: f64) -> Result<()> {
        match self.given_rate {
            Some(given) if !(0.0..allowance * self.usual_loss).contains(&loss) => {
                Err(given.divergence())
            }
            None if !loss.is_finite() => {
                Err(Error::Magnitude { column: "X and y".into(), size: "large" })
            }
            _ => Ok(()),
        }
    }
}
