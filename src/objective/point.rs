//! A point of the descent, or a gradient or a direction there.

use ndarray::{Array1, ArrayView1};

use crate::kernels::{TwoWord, TwoWordVec, contiguous, dot};

/// The coefficients in the user's units, and the *level*: the prediction at the coordinates' origin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Point {
    pub coef: Array1<f64>,
    pub level: f64,
}

impl Point {
    pub fn zeros(features: usize) -> Self {
        Self { coef: Array1::zeros(features), level: 0.0 }
    }

    pub fn coefs(&self) -> &[f64] {
        contiguous(&self.coef)
    }

    pub fn coefs_mut(&mut self) -> &mut [f64] {
        self.coef.as_slice_mut().expect("an owned vector is contiguous")
    }

    pub fn dot(&self, other: &Self) -> f64 {
        dot(self.coefs(), other.coefs()) + self.level * other.level
    }

    /// The coefficients and then the level.
    pub fn iter(&self) -> impl Iterator<Item = f64> {
        self.coefs().iter().copied().chain([self.level])
    }

    /// Sets each entry from itself and the same entry of `other`.
    #[inline]
    pub fn combine(&mut self, other: &Self, rule: impl Fn(f64, f64) -> f64) {
        self.coefs_mut()
            .iter_mut()
            .zip(other.coefs())
            .for_each(|(ours, &theirs)| *ours = rule(*ours, theirs));
        self.level = rule(self.level, other.level);
    }

    pub fn assign(&mut self, other: &Self) {
        self.combine(other, |_, theirs| theirs);
    }
}

/// A point in two words. On nearly dependent columns, rounding the optimum to float64 would
/// move its gradient, and the intercept, by more than their own size.
#[derive(Clone, Debug, Default)]
pub struct FinePoint {
    pub coef: TwoWordVec,
    pub level: TwoWord,
}

impl FinePoint {
    pub fn zeros(features: usize) -> Self {
        Self { coef: TwoWordVec::zeros(features), level: TwoWord::ZERO }
    }

    pub fn from_line(coef: ArrayView1<f64>, intercept: f64) -> Self {
        Self { coef: coef.iter().copied().collect(), level: intercept.into() }
    }

    pub fn rounded(&self) -> Point {
        Point { coef: self.coef.rounded().to_vec().into(), level: self.level.hi }
    }

    pub fn dot(&self, other: &Self) -> f64 {
        (self.coef.dot(&other.coef) + self.level * other.level).hi
    }

    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.coef.add_scaled(factor.into(), &other.coef);
        self.level += other.level * factor;
    }
}

impl From<&Point> for FinePoint {
    fn from(point: &Point) -> Self {
        Self { coef: point.coefs().iter().copied().collect(), level: point.level.into() }
    }
}
