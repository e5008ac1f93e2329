//! `Σ l1[j]·|w[j]| + ½·l2[j]·w[j]²`, and the bound `w[j] ≥ 0` where `positive[j]`.
//!
//! The ridge term is smooth, and solvers add it to the curvature. The rest is linear between its
//! *kinks*, of which a bound is one. Solvers ask where those lie, and never look inside.

use crate::settings::Settings;
use crate::solve::Gram;
use crate::state::Rounding;

#[derive(Clone)]
pub struct Penalty {
    l1: Vec<f64>,
    l2: Vec<f64>,
    positive: Vec<bool>,
}

/// For each coefficient, the kink that it lies at, or the kinks that it lies between. On one face,
/// squared loss with its penalty is a quadratic.
#[derive(PartialEq, Eq, Hash)]
pub struct Face(Vec<i8>);

impl Penalty {
    pub fn new(settings: &Settings, features: usize) -> Self {
        let part =
            |share: f64| settings.alpha.iter().cycle().take(features).map(|a| a * share).collect();
        Self {
            l1: part(settings.l1_ratio),
            l2: part(1.0 - settings.l1_ratio),
            positive: vec![settings.positive; features],
        }
    }

    pub fn without_bounds_on(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        for j in columns {
            self.positive[j] = false;
        }
        self
    }

    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |values: &[f64]| values.iter().map(|value| value * factor).collect();
        Self { l1: scale(&self.l1), l2: scale(&self.l2), positive: self.positive.clone() }
    }

    /// The same penalty on each coefficient times its column's scale.
    pub fn in_units(mut self, scales: impl Iterator<Item = f64>) -> Self {
        for ((l1, l2), scale) in self.l1.iter_mut().zip(&mut self.l2).zip(scales) {
            *l1 *= scale;
            *l2 = *l2 * scale * scale;
        }
        self
    }

    pub fn of_columns(&self, columns: &[usize]) -> Self {
        let pick = |values: &[f64]| columns.iter().map(|&j| values[j]).collect();
        let positive = columns.iter().map(|&j| self.positive[j]).collect();
        Self { l1: pick(&self.l1), l2: pick(&self.l2), positive }
    }

    pub fn covers(&self, column: usize) -> bool {
        self.l1[column] > 0.0 || self.l2[column] > 0.0
    }

    /// A penalty keeps a column's rounding from being fitted, so none of it need be set aside.
    pub fn trust_covered(&self, gram: &mut Gram) {
        /// A large offset can make float64's rounding so much of a column that the fit would miss it.
        const MOST_SHARE: f64 = 1e-10;

        for j in (0..self.l1.len()).filter(|&j| self.covers(j)) {
            let norm = gram.norm(j);
            let mut as_float64 = gram.rounding[j].as_float64;
            if norm > as_float64 {
                as_float64 = as_float64.min(MOST_SHARE * norm);
            }
            gram.rounding[j] = Rounding { own: as_float64, as_float64 };
        }
    }

    /// Twice the penalty, as the loss is twice the objective.
    pub fn doubled(&self, coef: &[f64]) -> f64 {
        let terms = coef.iter().zip(&self.l1).zip(&self.l2);
        terms.map(|((w, l1), l2)| 2.0 * l1 * w.abs() + l2 * w * w).sum()
    }

    /// What it adds to each column's curvature.
    pub fn ridge(&self) -> &[f64] {
        &self.l2
    }

    pub fn has_ridge(&self) -> bool {
        self.l2.iter().any(|&l2| l2 > 0.0)
    }

    pub fn has_bounds(&self) -> bool {
        self.positive.contains(&true)
    }

    /// The nearest value within the bounds.
    pub fn clamp(&self, column: usize, coef: f64) -> f64 {
        if self.positive[column] { coef.max(0.0) } else { coef }
    }

    pub fn has_kink(&self, column: usize) -> bool {
        self.positive[column] || self.l1[column] > 0.0
    }

    pub fn is_smooth(&self) -> bool {
        !(0..self.l1.len()).any(|j| self.has_kink(j))
    }

    pub fn nearest_kink(&self, column: usize, _coef: f64) -> Option<f64> {
        self.has_kink(column).then_some(0.0)
    }

    pub fn is_at_kink(&self, column: usize, coef: f64) -> bool {
        self.nearest_kink(column, coef) == Some(coef)
    }

    /// The first kink that a coefficient meets as it moves in the direction of `change`. One that
    /// is at a kink is taken to be leaving on a side that its bounds allow.
    pub fn kink_ahead(&self, column: usize, coef: f64, change: f64) -> Option<f64> {
        let nears_zero = (coef > 0.0 && change < 0.0) || (coef < 0.0 && change > 0.0);
        (nears_zero && self.has_kink(column)).then_some(0.0)
    }

    /// The first kink that a move reaches or passes.
    pub fn kink_between(&self, column: usize, from: f64, to: f64) -> Option<f64> {
        let is_reached = |&kink: &f64| if from > kink { to <= kink } else { to >= kink };
        self.kink_ahead(column, from, to - from).filter(is_reached)
    }

    /// A value beside a kink, which puts a coefficient on that side's face and changes no sum.
    pub fn beside_kink(kink: f64, side: f64) -> f64 {
        const INFINITESIMAL: f64 = 1e-300;
        kink + INFINITESIMAL.copysign(side)
    }

    pub fn face(&self, coef: &[f64]) -> Face {
        let side = |(j, &coef): (usize, &f64)| {
            if self.has_kink(j) { i8::from(coef > 0.0) - i8::from(coef < 0.0) } else { 0 }
        };
        Face(coef.iter().enumerate().map(side).collect())
    }

    /// Whether a smaller problem must keep a coefficient's column.
    pub fn is_in_support(coef: f64) -> bool {
        coef != 0.0
    }

    pub fn support(coef: &[f64]) -> impl Iterator<Item = usize> {
        (0..coef.len()).filter(|&j| Self::is_in_support(coef[j]))
    }

    /// The slope of all but the ridge term, on the face where a coefficient lies.
    pub fn slope_on_face(&self, column: usize, coef: f64) -> f64 {
        self.l1[column].copysign(coef)
    }

    /// How much all but the ridge term rises as a coefficient moves.
    pub fn nonsmooth_rise(&self, column: usize, from: f64, to: f64) -> f64 {
        self.l1[column] * (to.abs() - from.abs())
    }

    /// How hard the smooth part's slope pulls a coefficient into the support. It is negative if
    /// it presses against a bound.
    pub fn pull(&self, column: usize, slope: f64) -> f64 {
        if self.positive[column] { -slope } else { slope.abs() }
    }

    /// The side on which a coefficient would enter the support, as 1 or −1.
    pub fn entry_side(&self, column: usize, slope: f64) -> f64 {
        if self.positive[column] { 1.0 } else { -slope.signum() }
    }

    /// The pull that it takes to enter the support.
    pub fn threshold(&self, column: usize) -> f64 {
        self.l1[column]
    }

    /// The proximal step: where a coefficient that a step of this size took to `value` ends up.
    #[inline]
    pub fn prox(&self, column: usize, value: f64, step_size: f64) -> f64 {
        let shrinkage = step_size * self.l1[column];
        if value > shrinkage || value.is_nan() {
            value - shrinkage
        } else if value < -shrinkage && !self.positive[column] {
            value + shrinkage
        } else {
            0.0
        }
    }

    /// The subgradient nearest 0, given the smooth part's slope. It vanishes at the optimum alone.
    pub fn least_subgradient(&self, column: usize, coef: f64, slope: f64) -> f64 {
        if coef == 0.0 {
            -self.prox(column, -slope, 1.0)
        } else {
            slope + self.slope_on_face(column, coef)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_is_freed_of_its_bound_has_no_kink() {
        let settings = Settings { positive: true, ..Settings::default() };
        let penalty = Penalty::new(&settings, 2).without_bounds_on([1]);
        assert_eq!(penalty.kink_between(0, 1.0, -1.0), Some(0.0));
        assert_eq!(penalty.kink_between(0, 1.0, 0.5), None);
        assert_eq!(penalty.kink_between(1, 1.0, -1.0), None);
        assert_eq!([0, 1].map(|j| penalty.prox(j, -1.0, 1.0)), [0.0, -1.0]);
        assert!(penalty.face(&[1.0, 1.0]) == penalty.face(&[2.0, -1.0]));
        assert!(penalty.face(&[1.0, 1.0]) != penalty.face(&[0.0, 1.0]));
    }
}
