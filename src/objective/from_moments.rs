//! Squared loss from the moments: O(p²) a step, whatever the number of rows.

use std::sync::Arc;

use faer::Mat;

use super::context::Context;
use super::coordinates::Coordinates;
use super::loss::Squared;
use super::penalised::Objective;
use super::penalty::Penalty;
use super::point::{FinePoint, Point};
use super::source::{Position, Source};
use super::standardisation::Standardisation;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, TwoWordVec, Workers, dot, vectorised};
use crate::solve::{Factored, Gram};

#[derive(Clone)]
pub struct FromMoments {
    pub gram: Arc<Gram>,
    /// The means of the features and then the targets, measured from the origin.
    offsets: TwoWordVec,
    /// Multiplies in float64: several times as fast, and wrong on ill-conditioned columns.
    is_rough: bool,
}

/// The gradient at a point in two words, and the memory to work it out in.
#[derive(Default)]
pub struct Cache {
    pub coef: TwoWordVec,
    /// `Xᵀ(ŷ − y)`, with both centred.
    pub residual_products: TwoWordVec,
    pub mean_residual: TwoWord,
}

impl FromMoments {
    pub fn new(gram: Arc<Gram>, coordinates: &Coordinates) -> Self {
        let targets = (0..coordinates.targets()).map(|t| coordinates.target_origin(t));
        let origin = coordinates.origin.iter().copied().chain(targets);
        let offsets = gram.centre.iter().zip(origin).map(|(mean, origin)| mean - origin).collect();
        Self { gram, offsets, is_rough: false }
    }

    /// The point with these coefficients at which the residuals have a mean of 0.
    pub fn with_best_bias(&self, coef: TwoWordVec, target: usize) -> FinePoint {
        FinePoint { bias: self.best_bias(&coef, target), coef }
    }

    /// Measures a point's bias at the exact means, of which the origin is at best the rounding.
    pub fn centred(&self, point: FinePoint) -> FinePoint {
        FinePoint { bias: point.bias + point.coef.dot(&self.offsets), ..point }
    }

    pub fn uncentred(&self, point: FinePoint) -> FinePoint {
        FinePoint { bias: point.bias - point.coef.dot(&self.offsets), ..point }
    }

    fn best_bias(&self, coef: &TwoWordVec, target: usize) -> TwoWord {
        self.offsets.get(coef.len() + target) - coef.dot(&self.offsets)
    }

    fn times(&self, coef: &TwoWordVec, product: &mut TwoWordVec) {
        let matrix = &self.gram.features;
        if self.is_rough {
            return product.refill((0..coef.len()).map(|i| dot(matrix.row(i).hi, coef.rounded())));
        }
        matrix.symmetric_times(coef, product);
    }

    /// Works in two words, because near a good fit the loss is a small difference of large sums.
    fn evaluate_each(&self, positions: &mut [Position<Self>]) {
        let pairs = positions.iter_mut().map(|at| {
            let Cache { coef, residual_products, .. } = &mut at.cache;
            at.point.coefs().clone_into(&mut coef.hi);
            at.low_words.coefs().clone_into(&mut coef.lo);
            (&*coef, residual_products)
        });
        if self.is_rough {
            pairs.for_each(|(coef, product)| self.times(coef, product));
        } else {
            self.gram.features.times_each(pairs);
        }
        for at in positions {
            at.cache.residual_products.subtract(&self.gram.targets.row(at.target));
            self.complete(at);
        }
    }

    /// The loss and the gradient, from the cache's coefficients and its residuals' products.
    fn complete(&self, at: &mut Position<Self>) {
        let mean_residual = at.fine_bias() - self.best_bias(&at.cache.coef, at.target);
        let products = self.gram.targets.row(at.target);
        let Cache { coef, residual_products: sums, .. } = &at.cache;
        let squares =
            self.gram.target_squares.get(at.target) + coef.dot(sums) - coef.dot(&products);
        // Unlike `max`, `clamp` lets NaN through to be noticed.
        let variance = (squares.hi / self.gram.weight.hi).clamp(0.0, f64::INFINITY);
        at.loss = variance + mean_residual.hi * mean_residual.hi;
        self.uncentre(sums, mean_residual.hi, &mut at.gradient);
        at.cache.mean_residual = mean_residual;
    }

    /// `mean(residual · [x, 1])`, from the centred sums and the mean residual.
    fn uncentre(&self, sums: &TwoWordVec, mean_residual: f64, out: &mut Point) {
        let weight = self.gram.weight.hi;
        let terms = sums.rounded().iter().zip(self.offsets.rounded());
        vectorised(
            #[inline(always)]
            || {
                for (out, (sum, offset)) in out.coefs_mut().iter_mut().zip(terms) {
                    *out = sum / weight + offset * mean_residual;
                }
            },
        );
        out.bias = mean_residual;
    }
}

impl Source for FromMoments {
    type Loss = Squared;
    type Cache = Cache;
    const READS_ROWS: bool = false;

    fn loss(&self) -> &Squared {
        &Squared
    }

    fn evaluate(&self, _: &Coordinates, at: &mut Position<Self>, _: Context) -> Result<()> {
        self.evaluate_each(std::slice::from_mut(at));
        Ok(())
    }

    fn hessian_times(
        &self,
        _: &Coordinates,
        direction: &Point,
        out: &mut Point,
        _: Context,
    ) -> Result<()> {
        let FinePoint { coef, bias } = direction.into();
        let mut sums = TwoWordVec::default();
        self.times(&coef, &mut sums);
        self.uncentre(&sums, (coef.dot(&self.offsets) + bias).hi, out);
        Ok(())
    }
}

impl Objective<FromMoments> {
    pub fn on_moments(
        gram: Gram,
        penalty: Penalty,
        standardised: bool,
        known: Option<RoundedCholesky>,
        workers: &Workers,
    ) -> Result<Self> {
        let mut objective = Self::of_gram(gram, penalty, standardised);
        objective.factor(known, workers)?;
        Ok(objective)
    }

    fn uncovered(&self) -> Vec<usize> {
        (0..self.features()).filter(|&j| !self.penalty.covers(j)).collect()
    }

    /// For another loss on the same columns, the factor of those that no penalty covers.
    pub fn factor_of_uncovered(&self, workers: &Workers) -> Result<Arc<Factored>> {
        let columns = self.uncovered();
        let is_same = |own: &&Arc<Factored>| !own.is_hessian() || columns.len() == self.features();
        if let Some(factored) = self.factored.as_ref().filter(is_same) {
            return Ok(factored.clone());
        }
        Factored::new(self.source.gram.clone(), Some(columns), Vec::new(), None, workers)
            .map(Arc::new)
    }

    /// With kinks, only the columns that no penalty covers are factored. `known` is the same factor
    /// in float64.
    pub fn factor(&mut self, known: Option<RoundedCholesky>, workers: &Workers) -> Result<()> {
        let columns = (!self.penalty.is_smooth()).then(|| self.uncovered());
        let ridge = self.penalty.curvature().to_vec();
        let factored = Factored::new(self.source.gram.clone(), columns, ridge, known, workers)?;
        let coordinates = &mut self.coordinates;
        let constant = factored.factor.dependence.constant.iter();
        for &j in constant.filter(|&&j| !self.penalty.is_summed(j)) {
            coordinates.spreads[j] = 0.0;
            if coordinates.standardised {
                self.step_scales.coef[j] = 0.0;
            }
        }
        self.factored = Some(Arc::new(factored));
        Ok(())
    }

    /// For the active-set method, which factors only the columns that it needs.
    pub fn unfactored(gram: Gram, penalty: Penalty) -> Self {
        Self::of_gram(gram, penalty, true)
    }

    fn of_gram(mut gram: Gram, penalty: Penalty, standardised: bool) -> Self {
        penalty.trust_covered(&mut gram);
        let coordinates = Coordinates::new(Standardisation::of_gram(&gram), standardised);
        Self::new(FromMoments::new(Arc::new(gram), &coordinates), coordinates, penalty, None)
    }

    /// One target's objective with only some columns, worked in float64 for speed.
    pub fn roughly_on_columns(&self, features: &[usize], target: usize) -> Self {
        let coordinates = self.coordinates.of_columns(features, target);
        let gram = Arc::new(self.source.gram.of_columns(features, target));
        let source = FromMoments { is_rough: true, ..FromMoments::new(gram, &coordinates) };
        Self::new(source, coordinates, self.penalty.of_columns(features), None)
    }

    /// The factored Hessian, if the objective is a quadratic.
    pub fn hessian(&self) -> Option<&Arc<Factored>> {
        self.factored.as_ref().filter(|factored| factored.is_hessian())
    }

    /// Writes the coefficients' gradient in two words and in centred coordinates. It is times the
    /// total weight, as the Hessian is.
    pub fn centred_slopes(&self, at: &Position<FromMoments>, slopes: &mut TwoWordVec) {
        let Cache { coef, residual_products, .. } = &at.cache;
        slopes.copy_from(residual_products);
        self.penalty.add_smooth_slopes(coef, self.source.gram.weight, slopes);
    }

    /// Like `evaluate`, with one reading of the matrix for them all.
    pub fn evaluate_each(&self, positions: &mut [Position<FromMoments>]) {
        self.source.evaluate_each(positions);
        for at in positions {
            self.add_penalty(at);
        }
    }

    /// The same once these `steps` have been taken from the cache's coefficients. They must be so
    /// slight that float64 is enough for their own products.
    pub fn evaluate_after(&self, steps: &[TwoWordVec], positions: &mut [Position<FromMoments>]) {
        let backwards = Mat::from_fn(self.features(), steps.len(), |j, i| -steps[i].hi[j]);
        // The matrix is symmetric, and its transpose lies in the order that faer reads.
        let changes = self.source.gram.features.rounded().transpose() * backwards;
        for (i, at) in positions.iter_mut().enumerate() {
            at.cache.residual_products.add_floats(changes.col_as_slice(i));
            self.source.complete(at);
            self.add_penalty(at);
        }
    }
}
