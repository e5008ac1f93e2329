//! `Σ l1[j]·|w[j]| + ½·l2[j]·w[j]²`, and the bound `w[j] ≥ 0` where `positive[j]`. The level is never penalised.

use crate::moments::Rounding;
use crate::settings::Settings;
use crate::solve::Gram;

#[derive(Clone)]
pub struct Penalty {
    pub l1: Vec<f64>,
    pub l2: Vec<f64>,
    pub positive: Vec<bool>,
}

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

    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |values: &[f64]| values.iter().map(|value| value * factor).collect();
        Self { l1: scale(&self.l1), l2: scale(&self.l2), positive: self.positive.clone() }
    }

    /// The same penalty on each coefficient times its column's scale.
    pub fn in_units(mut self, scales: impl Iterator<Item = f64>) -> Self {
        for ((l1, l2), scale) in self.l1.iter_mut().zip(&mut self.l2).zip(scales) {
            (*l1, *l2) = (*l1 * scale, *l2 * scale * scale);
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
            let (rounding, norm) = (gram.rounding[j].as_float64, gram.norm(j));
            let as_float64 =
                if norm > rounding { rounding.min(MOST_SHARE * norm) } else { rounding };
            gram.rounding[j] = Rounding { own: as_float64, as_float64 };
        }
    }

    /// Whether the objective has a corner or a wall where this coefficient is 0.
    pub fn has_corner(&self, column: usize) -> bool {
        self.positive[column] || self.l1[column] > 0.0
    }

    pub fn is_smooth(&self) -> bool {
        !(0..self.l1.len()).any(|j| self.has_corner(j))
    }

    /// Twice the penalty, as the loss is twice the objective.
    pub fn doubled(&self, coef: &[f64]) -> f64 {
        let terms = coef.iter().zip(&self.l1).zip(&self.l2);
        terms.map(|((w, l1), l2)| 2.0 * l1 * w.abs() + l2 * w * w).sum()
    }

    /// The proximal step: where a coefficient that a step of this size took to `value` ends up.
    #[inline]
    pub fn shrink(&self, column: usize, value: f64, step_size: f64) -> f64 {
        let pull = step_size * self.l1[column];
        if value > pull || value.is_nan() {
            value - pull
        } else if value < -pull && !self.positive[column] {
            value + pull
        } else {
            0.0
        }
    }

    /// The subgradient nearest 0, given the smooth part's slope. It vanishes at the optimum alone.
    pub fn least_subgradient(&self, column: usize, coef: f64, slope: f64) -> f64 {
        if coef == 0.0 {
            -self.shrink(column, -slope, 1.0)
        } else {
            slope + self.l1[column].copysign(coef)
        }
    }
}
