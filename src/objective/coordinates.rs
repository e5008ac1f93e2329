//! Where the descent measures from, and in what units.
//!
//! The textbook descent works on the data as given. The standardised one measures from the means
//! and scales each step by its column's variance, which is the same as descending on standardised
//! columns but needs no copy of them.

use super::{Profile, norm};
use crate::kernels::{TwoWord, TwoWordVec};

#[derive(Clone)]
pub struct Coordinates {
    pub standardised: bool,
    pub fit_intercept: bool,
    /// For the features and then the targets.
    pub origin: Vec<f64>,
    /// Each feature's mean, measured from the origin; 0 without an intercept.
    pub offsets: Vec<f64>,
    /// Each feature's standard deviation, or its root mean square without an intercept.
    /// It is 0 for a column that varies by no more than its rounding.
    pub spreads: Vec<f64>,
    /// A positive size in each target's units.
    target_sizes: Vec<f64>,
}

impl Coordinates {
    pub fn new(profile: &Profile, fit_intercept: bool, standardised: bool) -> Self {
        let (features, columns) = (profile.features, profile.means.len());
        let centre = |j: usize| if fit_intercept { profile.means[j] } else { 0.0 };
        let origin: Vec<_> =
            (0..columns).map(|j| if standardised { centre(j) } else { 0.0 }).collect();
        let spread = |j: usize| {
            let size = profile.root_mean_square(j);
            let spread = if fit_intercept { profile.variances[j].sqrt() } else { size };
            if spread > profile.noise[j] { spread } else { 0.0 }
        };
        let size =
            |j| [spread(j), profile.root_mean_square(j)].into_iter().find(|&size| size > 0.0);
        Self {
            standardised,
            fit_intercept,
            offsets: (0..features).map(|j| centre(j) - origin[j]).collect(),
            origin,
            spreads: (0..features).map(spread).collect(),
            target_sizes: (features..columns).map(|j| size(j).unwrap_or(1.0)).collect(),
        }
    }

    pub(super) fn of_columns(&self, features: &[usize], target: usize) -> Self {
        let pick = |values: &[f64]| features.iter().map(|&j| values[j]).collect::<Vec<_>>();
        Self {
            origin: [pick(&self.origin), vec![self.target_origin(target)]].concat(),
            offsets: pick(&self.offsets),
            spreads: pick(&self.spreads),
            target_sizes: vec![self.target_sizes[target]],
            ..*self
        }
    }

    /// Measures a target by robust statistics, where outliers would swamp its mean and spread.
    pub fn set_target(&mut self, target: usize, centre: f64, size: Option<f64>) {
        let column = self.features() + target;
        if self.standardised && self.fit_intercept {
            self.origin[column] = centre;
        }
        self.target_sizes[target] = size.unwrap_or(self.target_sizes[target]);
    }

    pub fn features(&self) -> usize {
        self.spreads.len()
    }

    pub fn targets(&self) -> usize {
        self.target_sizes.len()
    }

    pub fn target_size(&self, target: usize) -> f64 {
        self.target_sizes[target]
    }

    pub fn target_origin(&self, target: usize) -> f64 {
        self.origin[self.features() + target]
    }

    pub fn feature_origin(&self) -> &[f64] {
        &self.origin[..self.features()]
    }

    /// The norm of the coefficients in standardised units.
    pub fn norm(&self, theta: &[f64]) -> f64 {
        norm(theta.iter().zip(&self.spreads).map(|(coef, spread)| coef * spread))
    }

    pub(super) fn step_scales(&self, ridge: &[f64]) -> Vec<f64> {
        let scale = |(&spread, ridge): (&f64, &f64)| match (self.standardised, spread > 0.0) {
            (false, _) => 1.0,
            (true, true) => (spread * spread + ridge).recip(),
            (true, false) => 0.0,
        };
        self.spreads.iter().zip(ridge).map(scale).chain([f64::from(self.fit_intercept)]).collect()
    }

    /// The level less the intercept. In two words, since it may cancel to almost nothing.
    fn rise(&self, coef: &TwoWordVec, target: usize) -> TwoWord {
        coef.dot(&self.feature_origin().iter().copied().collect()) - self.target_origin(target)
    }

    pub fn intercept(&self, coef: &TwoWordVec, level: TwoWord, target: usize) -> TwoWord {
        level - self.rise(coef, target)
    }

    /// The point that predicts as these coefficients and this intercept do.
    pub fn theta(&self, coef: &[f64], intercept: TwoWord, target: usize) -> Vec<f64> {
        let level = intercept + self.rise(&coef.iter().copied().collect(), target);
        // Steps never move a constant column's coefficient here, and the level has absorbed it.
        let is_held = |spread: f64| self.standardised && spread == 0.0;
        let coef = coef
            .iter()
            .zip(&self.spreads)
            .map(|(&c, &spread)| if is_held(spread) { 0.0 } else { c });
        coef.chain([if self.fit_intercept { level.hi } else { 0.0 }]).collect()
    }

    /// The coefficients and the intercept of a point.
    pub fn line(&self, theta: &[f64], target: usize) -> (Vec<f64>, TwoWord) {
        let (coef, level) = theta.split_at(self.features());
        (coef.to_vec(), self.intercept(&coef.iter().copied().collect(), level[0].into(), target))
    }
}
