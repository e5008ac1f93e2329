//! A point of the descent, or a gradient or a direction there.

use std::ops::Range;

use ndarray::{Array1, ArrayView1};

use crate::kernels::{Summand, TwoWord, TwoWordVec, contiguous, dot, sum};
use crate::solve::Line;
use crate::table::Table;

/// The coefficients in the user's units, and the *bias*: the prediction at the coordinates' origin.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Point {
    pub coef: Array1<f64>,
    pub bias: f64,
}

impl Point {
    pub fn zeros(features: usize) -> Self {
        Self { coef: Array1::zeros(features), bias: 0.0 }
    }

    /// `Σᵢ scores[i] · [x − origin, 1]`, over some rows.
    pub fn of_scores(x: &Table, rows: Range<usize>, origin: &[f64], scores: &[f64]) -> Self {
        Self { coef: x.column_sums(rows, origin, scores, Summand::Plain).into(), bias: sum(scores) }
    }

    pub fn coefs(&self) -> &[f64] {
        contiguous(&self.coef)
    }

    pub fn coefs_mut(&mut self) -> &mut [f64] {
        self.coef.as_slice_mut().expect("an owned vector is contiguous")
    }

    pub fn dot(&self, other: &Self) -> f64 {
        dot(self.coefs(), other.coefs()) + self.bias * other.bias
    }

    /// The coefficients and then the bias.
    pub fn iter(&self) -> impl Iterator<Item = f64> {
        self.coefs().iter().copied().chain([self.bias])
    }

    /// Sets each entry from itself and the same entry of `other`.
    #[inline]
    pub fn combine(&mut self, other: &Self, operation: impl Fn(f64, f64) -> f64) {
        self.coefs_mut()
            .iter_mut()
            .zip(other.coefs())
            .for_each(|(ours, &theirs)| *ours = operation(*ours, theirs));
        self.bias = operation(self.bias, other.bias);
    }

    pub fn clear(&mut self) {
        self.coef.fill(0.0);
        self.bias = 0.0;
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
    pub bias: TwoWord,
}

impl FinePoint {
    pub fn zeros(features: usize) -> Self {
        Self { coef: TwoWordVec::zeros(features), bias: TwoWord::ZERO }
    }

    pub fn from_line(coef: ArrayView1<f64>, intercept: f64) -> Self {
        Self { coef: coef.iter().copied().collect(), bias: intercept.into() }
    }

    pub fn rounded(&self) -> Point {
        Point { coef: self.coef.rounded().to_vec().into(), bias: self.bias.hi }
    }

    pub fn of_columns(&self, columns: &[usize]) -> Self {
        Self { coef: columns.iter().map(|&j| self.coef.get(j)).collect(), bias: self.bias }
    }

    /// Takes the bias and these columns' coefficients from a point that has no others.
    pub fn set_columns(&mut self, columns: &[usize], part: &Self) {
        for (&j, coef) in columns.iter().zip(part.coef.iter()) {
            self.coef.set(j, coef);
        }
        self.bias = part.bias;
    }

    pub fn dot(&self, other: &Self) -> f64 {
        (self.coef.dot(&other.coef) + self.bias * other.bias).hi
    }

    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        self.coef.add_scaled(factor.into(), &other.coef);
        self.bias += other.bias * factor;
    }
}

impl From<&Point> for FinePoint {
    fn from(point: &Point) -> Self {
        Self { coef: point.coefs().iter().copied().collect(), bias: point.bias.into() }
    }
}

impl From<Line> for FinePoint {
    fn from(Line { coef, intercept }: Line) -> Self {
        Self { coef, bias: intercept }
    }
}

impl From<FinePoint> for Line {
    fn from(FinePoint { coef, bias }: FinePoint) -> Self {
        Self { coef, intercept: bias }
    }
}
