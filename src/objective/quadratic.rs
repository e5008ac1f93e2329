//! Squared loss from the moments: O(p²) a step, whatever the number of rows.

use std::sync::Arc;

use super::{Coordinates, Position};
use crate::kernels::{TwoWord, TwoWordVec, dot};
use crate::moments::Gram;

pub struct Quadratic {
    pub gram: Arc<Gram>,
    /// The means of the features and then the targets, measured from the origin.
    pub(super) offsets: TwoWordVec,
    /// Multiplies in float64: several times as fast, and wrong on ill-conditioned columns.
    pub(super) is_rough: bool,
}

impl Quadratic {
    pub fn new(gram: Arc<Gram>, coordinates: &Coordinates) -> Self {
        let offsets =
            gram.centre.iter().zip(&coordinates.origin).map(|(&mean, &origin)| mean - origin);
        Self { offsets: offsets.collect(), gram, is_rough: false }
    }

    /// The level at which the residuals have a mean of 0.
    pub fn best_level(&self, coef: &TwoWordVec, target: usize) -> TwoWord {
        self.offsets.get(coef.len() + target) - coef.dot(&self.offsets)
    }

    fn times(&self, coef: &TwoWordVec) -> TwoWordVec {
        let matrix = &self.gram.features;
        if self.is_rough {
            return matrix.rows.iter().map(|row| dot(row.rounded(), coef.rounded())).collect();
        }
        matrix.symmetric_times(coef)
    }

    /// `Xᵀ(ŷ − y)`, with both centred.
    pub fn residual_products(&self, coef: &TwoWordVec, target: usize) -> TwoWordVec {
        let mut sums = self.times(coef);
        sums.add_scaled(-TwoWord::ONE, &self.gram.targets.rows[target]);
        sums
    }

    /// Works in two words, because near a good fit the loss is a small difference of large sums.
    pub(super) fn evaluate(&self, at: &mut Position) {
        let coef: TwoWordVec = at.coef().iter().copied().collect();
        let products = &self.gram.targets.rows[at.target];
        let slopes = self.residual_products(&coef, at.target);
        let squares = self.gram.target_squares[at.target] + coef.dot(&slopes) - coef.dot(products);
        let mean_residual = -(self.best_level(&coef, at.target) - at.theta[coef.len()]).hi;
        // Unlike `max`, `clamp` lets NaN through to be noticed.
        let variance = (squares.hi / self.gram.weight.hi).clamp(0.0, f64::INFINITY);
        at.loss = variance + mean_residual * mean_residual;
        self.uncentre(&slopes, mean_residual, &mut at.gradient);
    }

    pub(super) fn curve(&self, direction: &[f64], out: &mut [f64]) {
        let (coef, level) = direction.split_at(self.gram.size());
        let coef: TwoWordVec = coef.iter().copied().collect();
        self.uncentre(&self.times(&coef), (coef.dot(&self.offsets) + level[0]).hi, out);
    }

    /// `mean(residual · [x, 1])`, from the centred sums and the mean residual.
    fn uncentre(&self, sums: &TwoWordVec, mean_residual: f64, out: &mut [f64]) {
        for ((out, sum), offset) in out.iter_mut().zip(sums.rounded()).zip(self.offsets.rounded()) {
            *out = sum / self.gram.weight.hi + offset * mean_residual;
        }
        out[sums.len()] = mean_residual;
    }
}
