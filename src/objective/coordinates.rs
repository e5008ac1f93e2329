//! Where the descent measures from, and in what units.
//!
//! The textbook descent works on the data as given. The standardised one measures from the means
//! and scales each step by its column's variance, which is the same as descending on standardised
//! columns but needs no copy of them.

use super::point::{FinePoint, Point};
use super::standardisation::Standardisation;
use crate::kernels::{TwoWord, TwoWordVec, sum_over};

#[derive(Clone)]
pub struct Coordinates {
    pub standardised: bool,
    pub fit_intercept: bool,
    /// Of the features.
    pub origin: Vec<f64>,
    /// Each feature's mean, measured from the origin; 0 without an intercept.
    pub offsets: Vec<f64>,
    /// Each feature's standard deviation, or its root mean square without an intercept.
    /// It is 0 for a column that varies by no more than its rounding.
    pub spreads: Vec<f64>,
    targets: Vec<TargetScale>,
}

#[derive(Clone, Copy)]
struct TargetScale {
    centre: f64,
    /// A positive size in its units.
    size: f64,
    spread: f64,
}

impl TargetScale {
    fn new(centre: f64, spread: f64) -> Self {
        let size = [spread, centre.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0);
        Self { centre, size, spread }
    }
}

impl Coordinates {
    pub fn new(standardisation: Standardisation, standardised: bool) -> Self {
        let Standardisation { features, fit_intercept, mut centres, mut spreads } = standardisation;
        let of_targets = centres.drain(features..).zip(spreads.drain(features..));
        let targets = of_targets.map(|(centre, spread)| TargetScale::new(centre, spread)).collect();
        let zeros = vec![0.0; features];
        let (origin, offsets) = if standardised { (centres, zeros) } else { (zeros, centres) };
        Self { standardised, fit_intercept, origin, offsets, spreads, targets }
    }

    pub fn to_standardised(&self) -> Self {
        let origin = self.centres().collect();
        let offsets = vec![0.0; self.features()];
        Self { standardised: true, origin, offsets, ..self.clone() }
    }

    pub(super) fn of_columns(&self, features: &[usize], target: usize) -> Self {
        let pick = |values: &[f64]| features.iter().map(|&j| values[j]).collect();
        Self {
            origin: pick(&self.origin),
            offsets: pick(&self.offsets),
            spreads: pick(&self.spreads),
            targets: vec![self.targets[target]],
            ..*self
        }
    }

    /// Measures a target by robust statistics, where outliers would swamp its mean and spread.
    pub(super) fn set_target(&mut self, target: usize, centre: f64, size: Option<f64>) {
        let centre = if self.fit_intercept { centre } else { 0.0 };
        self.targets[target] = TargetScale {
            centre,
            size: size.unwrap_or(self.target_size(target)),
            ..self.targets[target]
        };
    }

    pub fn features(&self) -> usize {
        self.spreads.len()
    }

    /// The features that vary by more than their rounding.
    pub fn varying(&self) -> impl Iterator<Item = usize> {
        (0..self.features()).filter(|&j| self.spreads[j] > 0.0)
    }

    pub fn targets(&self) -> usize {
        self.targets.len()
    }

    /// The features' means, or 0 without an intercept.
    pub fn centres(&self) -> impl Iterator<Item = f64> {
        self.origin.iter().zip(&self.offsets).map(|(origin, offset)| origin + offset)
    }

    pub fn target_size(&self, target: usize) -> f64 {
        self.targets[target].size
    }

    /// Like `spreads`.
    pub fn target_spread(&self, target: usize) -> f64 {
        self.targets[target].spread
    }

    pub fn target_origin(&self, target: usize) -> f64 {
        if self.standardised { self.targets[target].centre } else { 0.0 }
    }

    /// The norm of coefficients in standardised units.
    pub fn norm(&self, coef: &[f64]) -> f64 {
        sum_over([coef, &self.spreads], |[coef, spread]| (coef * spread).powi(2)).sqrt()
    }

    /// The norm of a difference, which may be far smaller than either.
    pub fn distance(&self, a: &TwoWordVec, b: &TwoWordVec) -> f64 {
        let square =
            |[a, a_low, b, b_low, spread]: [f64; 5]| (((a - b) + (a_low - b_low)) * spread).powi(2);
        sum_over([&a.hi, &a.lo, &b.hi, &b.lo, &self.spreads], square).sqrt()
    }

    pub(super) fn step_scales(&self, ridge: &[f64]) -> Point {
        let scale = |(&spread, ridge): (&f64, &f64)| match (self.standardised, spread > 0.0) {
            (false, _) => 1.0,
            (true, true) => (spread * spread + ridge).recip(),
            (true, false) => 0.0,
        };
        Point {
            coef: self.spreads.iter().zip(ridge).map(scale).collect(),
            bias: self.fit_intercept.into(),
        }
    }

    /// In two words, since it may cancel to almost nothing.
    fn bias_less_intercept(&self, point: &FinePoint, target: usize) -> TwoWord {
        point.coef.dot_floats(&self.origin) - self.target_origin(target)
    }

    /// A point as a line, whose bias is the intercept. A line means the same in any coordinates.
    pub fn line(&self, mut point: FinePoint, target: usize) -> FinePoint {
        if self.standardised {
            point.bias -= self.bias_less_intercept(&point, target);
        }
        point
    }

    /// The point that predicts as a line does.
    pub fn measured(&self, mut line: FinePoint, target: usize) -> FinePoint {
        line.bias = if self.fit_intercept {
            line.bias + self.bias_less_intercept(&line, target)
        } else {
            TwoWord::ZERO
        };
        line
    }

    /// The same, as a start for a descent.
    pub fn point(&self, line: FinePoint, target: usize) -> FinePoint {
        let mut line = self.measured(line, target);
        // Steps never move a constant column's coefficient here, and the bias has taken its part.
        for j in (0..self.features()).filter(|&j| self.standardised && self.spreads[j] == 0.0) {
            line.coef.set(j, TwoWord::ZERO);
        }
        line
    }
}
