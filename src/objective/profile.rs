//! The mean and the variance of every column, from moments or from rows.

use crate::data::Rows;
use crate::error::{Error, Result};
use crate::kernels::{Term, Workers};
use crate::moments::{LARGEST_MAGNITUDE, Moments, SMALLEST_MAGNITUDE};

use super::RowLoss;

/// Each vector has an entry for every feature and then for every target.
pub struct Profile {
    pub features: usize,
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    /// The standard deviation that rounding alone could give.
    pub noise: Vec<f64>,
    nonzero: Vec<bool>,
}

impl Profile {
    pub fn of_moments(moments: &Moments) -> Self {
        Self {
            features: moments.features(),
            means: moments.means.iter().map(|mean| mean.hi).collect(),
            variances: (0..moments.columns()).map(|j| moments.variance(j)).collect(),
            noise: (0..moments.columns())
                .map(|j| moments.rounding(j, true) / moments.weight.hi.sqrt())
                .collect(),
            nonzero: moments.nonzero.clone(),
        }
    }

    /// `loss` must have a row of positive weight.
    pub fn of_rows(rows: &Rows, loss: &RowLoss, workers: &Workers) -> Result<Self> {
        let averages = |origin: &[f64], term| -> Result<Vec<f64>> {
            let sums = rows.column_sums(Some(&loss.weights), origin, term, workers)?;
            Ok(sums.into_iter().map(|sum| sum / loss.total).collect())
        };
        // Measured from one of the rows, a constant column's mean is exact.
        let mut means = rows.row(loss.weights.iter().position(|&weight| weight > 0.0).unwrap_or(0));
        let offsets = averages(&means, Term::Plain)?;
        means.iter_mut().zip(offsets).for_each(|(mean, offset)| *mean += offset);
        let mut variances = averages(&means, Term::Square)?;
        for (j, variance) in variances.iter_mut().enumerate().take(rows.features()) {
            // A sparse column's zeros are counted by subtraction, which leaves this much noise.
            if !rows.x.is_full(j) && *variance < 1e-12 * means[j].powi(2) {
                *variance = 0.0;
            }
        }
        let (features, nonzero) = (rows.features(), vec![true; means.len()]);
        let noise = rows
            .epsilons()
            .iter()
            .zip(&means)
            .map(|(epsilon, mean)| epsilon * mean.abs())
            .collect();
        let mut profile = Self { features, means, variances, noise, nonzero };
        if (0..rows.columns()).any(|j| profile.root_mean_square(j) < SMALLEST_MAGNITUDE) {
            let sizes = averages(&vec![0.0; rows.columns()], Term::Absolute)?;
            profile.nonzero = sizes.iter().map(|&size| size > 0.0).collect();
        }
        Ok(profile)
    }

    pub fn root_mean_square(&self, column: usize) -> f64 {
        self.variances[column].sqrt().hypot(self.means[column])
    }

    /// Refuses a column whose squares have lost digits to overflow or underflow.
    pub fn check_magnitudes(&self, label: impl Fn(usize) -> String) -> Result<()> {
        for (j, &nonzero) in self.nonzero.iter().enumerate() {
            let magnitude = self.root_mean_square(j);
            if nonzero && !(SMALLEST_MAGNITUDE..=LARGEST_MAGNITUDE).contains(&magnitude) {
                let size = if magnitude < 1.0 { "small" } else { "large" };
                return Err(Error::Magnitude { column: label(j), size });
            }
        }
        Ok(())
    }
}
