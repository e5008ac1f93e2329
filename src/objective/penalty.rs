//! `Σ l1[j]·|w[j]| + ½·l2[j]·w[j]²`, within each coefficient's bounds and perhaps at a given sum.
//!
//! The ridge term is the *smooth* part, and solvers ask for its slope and its curvature. The rest is
//! linear between its *kinks*, of which a bound is one. Solvers ask where those lie, and for its prox.

use crate::kernels::{TwoWord, TwoWordVec, sum_over};
use crate::settings::{Constraint, Limits, Settings};
use crate::solve::Gram;
use crate::state::Rounding;

#[derive(Clone)]
pub struct Penalty {
    l1: Vec<f64>,
    l2: Vec<f64>,
    /// For each coefficient, or none at all.
    constraints: Vec<Constraint>,
    /// What the summed coefficients add up to.
    total: Option<f64>,
}

/// For each coefficient, the kink that it lies at, or the kinks that it lies between. On one face,
/// squared loss with its penalty is a quadratic.
#[derive(PartialEq, Eq, Hash)]
pub struct Face(Vec<i8>);

/// A way off a kink.
struct Exit {
    /// 1 or −1.
    side: f64,
    /// The objective's, that way.
    slope: f64,
}

impl Penalty {
    /// On numeric columns that have no names.
    pub fn new(settings: &Settings, features: usize) -> Self {
        let part =
            |share: f64| settings.alpha.iter().cycle().take(features).map(|a| a * share).collect();
        let constrained = if settings.is_constrained() { features } else { 0 };
        Self {
            l1: part(settings.l1_ratio),
            l2: part(1.0 - settings.l1_ratio),
            constraints: vec![Constraint::on_numbers(settings); constrained],
            total: settings.sum_to,
        }
    }

    pub fn with_constraints(self, constraints: Vec<Constraint>) -> Self {
        Self { constraints, ..self }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        let scale = |values: &[f64]| values.iter().map(|value| value * factor).collect();
        Self {
            l1: scale(&self.l1),
            l2: scale(&self.l2),
            constraints: self.constraints.clone(),
            ..*self
        }
    }

    /// The same penalty on each coefficient times its column's scale.
    pub fn in_units(mut self, scales: impl Iterator<Item = f64>) -> Self {
        for ((l1, l2), scale) in self.l1.iter_mut().zip(&mut self.l2).zip(scales) {
            *l1 *= scale;
            *l2 = *l2 * scale * scale;
        }
        self
    }

    /// A summed coefficient that is left out must be 0.
    pub fn of_columns(&self, columns: &[usize]) -> Self {
        let pick = |values: &[f64]| columns.iter().map(|&j| values[j]).collect();
        let constraints =
            columns.iter().filter_map(|&j| self.constraints.get(j).copied()).collect();
        Self { l1: pick(&self.l1), l2: pick(&self.l2), constraints, ..*self }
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
        sum_over([coef, &self.l1, &self.l2], |[w, l1, l2]| 2.0 * l1 * w.abs() + l2 * w * w)
    }

    /// What it adds to the Hessian, which is a diagonal.
    pub fn curvature(&self) -> &[f64] {
        &self.l2
    }

    pub fn has_curvature(&self) -> bool {
        self.l2.iter().any(|&l2| l2 > 0.0)
    }

    #[inline]
    pub fn smooth_slope(&self, column: usize, coef: f64) -> f64 {
        self.l2[column] * coef
    }

    /// Adds those slopes in two words, each times a `weight`.
    pub fn add_smooth_slopes(&self, coef: &TwoWordVec, weight: TwoWord, slopes: &mut TwoWordVec) {
        for (j, &l2) in self.l2.iter().enumerate().filter(|&(_, &l2)| l2 > 0.0) {
            slopes.set(j, slopes.get(j) + weight * l2 * coef.get(j));
        }
    }

    fn limits(&self, column: usize) -> Limits {
        self.constraints.get(column).map_or(Limits::OPEN, |own| own.limits)
    }

    pub(super) fn total(&self) -> Option<f64> {
        self.total
    }

    /// Whether each coefficient can move by itself, as none can within a sum.
    pub fn is_separable(&self) -> bool {
        self.total.is_none()
    }

    pub fn is_summed(&self, column: usize) -> bool {
        self.constraints.get(column).is_some_and(|own| own.is_summed)
    }

    pub(super) fn summed(&self) -> impl Iterator<Item = usize> {
        (0..self.l1.len()).filter(|&j| self.is_summed(j))
    }

    pub fn is_constrained(&self) -> bool {
        self.total.is_some() || self.constraints.iter().any(|own| own.limits != Limits::OPEN)
    }

    /// The nearest value within the bounds.
    pub fn clamp(&self, column: usize, coef: f64) -> f64 {
        self.limits(column).clamp(coef)
    }

    fn turns_at_zero(&self, column: usize) -> bool {
        let Limits { low, high } = self.limits(column);
        self.l1[column] > 0.0 && low < 0.0 && high > 0.0
    }

    fn kinks(&self, column: usize) -> impl Iterator<Item = f64> {
        let Limits { low, high } = self.limits(column);
        [low, if self.turns_at_zero(column) { 0.0 } else { f64::INFINITY }, high]
            .into_iter()
            .filter(|kink| kink.is_finite())
    }

    /// Whether it rises between its kinks, even without its ridge term.
    pub fn has_slope(&self, column: usize) -> bool {
        self.l1[column] > 0.0
    }

    pub fn has_kink(&self, column: usize) -> bool {
        self.l1[column] > 0.0 || self.limits(column) != Limits::OPEN
    }

    pub fn has_kinks(&self) -> bool {
        (0..self.l1.len()).any(|j| self.has_kink(j))
    }

    /// Whether it is a ridge term and no more.
    pub fn is_smooth(&self) -> bool {
        self.is_separable() && !self.has_kinks()
    }

    pub fn nearest_kink(&self, column: usize, coef: f64) -> Option<f64> {
        self.kinks(column).min_by(|a, b| (a - coef).abs().total_cmp(&(b - coef).abs()))
    }

    pub fn is_at_kink(&self, column: usize, coef: f64) -> bool {
        let Limits { low, high } = self.limits(column);
        (coef == 0.0 && self.l1[column] > 0.0)
            || ((coef == low || coef == high) && coef.is_finite())
    }

    /// The first kink that a coefficient meets as it moves in the direction of `change`. One that
    /// is at a kink leaves it, unless that is a bound in its way.
    #[inline]
    pub fn kink_ahead(&self, column: usize, coef: f64, change: f64) -> Option<f64> {
        let Limits { low, high } = self.limits(column);
        let side = change.signum();
        let (behind, ahead) = if change > 0.0 { (low, high) } else { (high, low) };
        let kink = if side * coef < side * behind {
            behind
        } else if side * coef < 0.0 && self.turns_at_zero(column) {
            0.0
        } else {
            ahead
        };
        (change.abs() > 0.0 && kink.is_finite()).then_some(kink)
    }

    /// The first kink that a move reaches or passes.
    #[inline]
    pub fn kink_between(&self, column: usize, from: f64, to: f64) -> Option<f64> {
        let is_reached = |&kink: &f64| if to < from { to <= kink } else { to >= kink };
        self.kink_ahead(column, from, to - from).filter(is_reached)
    }

    /// A value beside a kink, which puts a coefficient on that side's face and changes no sum by more than its rounding.
    pub fn beside_kink(kink: f64, side: f64) -> f64 {
        const INFINITESIMAL: f64 = 1e-300;
        if kink == 0.0 {
            INFINITESIMAL.copysign(side)
        } else if side > 0.0 {
            kink.next_up()
        } else {
            kink.next_down()
        }
    }

    pub fn face(&self, coef: &[f64]) -> Face {
        let side = |(j, &coef): (usize, &f64)| {
            self.kinks(j).map(|kink| i8::from(coef > kink) - i8::from(coef < kink)).sum::<i8>()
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

    /// The slopes of all but the ridge term, just below a coefficient and just above it.
    fn slopes_beside(&self, column: usize, coef: f64) -> [f64; 2] {
        let Limits { low, high } = self.limits(column);
        let l1 = self.l1[column];
        let below = if coef > 0.0 { l1 } else { -l1 };
        let above = if coef < 0.0 { -l1 } else { l1 };
        [
            if coef <= low { f64::NEG_INFINITY } else { below },
            if coef >= high { f64::INFINITY } else { above },
        ]
    }

    /// The easier way off a coefficient's nearest kink, given the smooth part's slope.
    fn exit(&self, column: usize, coef: f64, slope: f64) -> Exit {
        let kink = self.nearest_kink(column, coef).unwrap_or(coef);
        let [below, above] = self.slopes_beside(column, kink);
        let down = -(slope + below);
        let up = slope + above;
        if up <= down { Exit { side: 1.0, slope: up } } else { Exit { side: -1.0, slope: down } }
    }

    /// The side that it leads to: 1 or −1.
    pub fn exit_side(&self, column: usize, coef: f64, slope: f64) -> f64 {
        self.exit(column, coef, slope).side
    }

    /// Whether a coefficient could leave its kink at no cost. `size` is that of the loss's slopes along its
    /// column, and a descent that stopped short may have left the share `shortfall` of that in them.
    pub fn is_degenerate(
        &self,
        column: usize,
        coef: f64,
        slope: f64,
        size: f64,
        shortfall: f64,
    ) -> bool {
        /// The rounding of a slope, as a share of the L1 term's or, at a bound, of the loss's.
        const ROUNDING: f64 = 1e-12;
        let rise = self.exit(column, coef, slope).slope;
        if self.has_slope(column) {
            rise <= self.l1[column] * ROUNDING + 2.0 * shortfall * size
        } else if size == 0.0 {
            rise.is_finite()
        } else {
            rise <= ROUNDING.max(shortfall) * size
        }
    }

    /// How hard the smooth part's slope pulls a coefficient away from the value nearest 0 that it
    /// may take. It is negative if it presses against a bound.
    fn pull(&self, column: usize, slope: f64) -> f64 {
        let Limits { low, high } = self.limits(column);
        let up = if high > low.max(0.0) { -slope } else { f64::NEG_INFINITY };
        let down = if low < high.min(0.0) { slope } else { f64::NEG_INFINITY };
        up.max(down)
    }

    /// How much harder a slope pulls than the penalty holds. The columns with the most are the first to enter.
    pub fn excess_pull(&self, column: usize, slope: f64) -> f64 {
        self.pull(column, slope) - self.l1[column]
    }

    /// The multiple of this penalty that just holds a coefficient against a pull.
    pub fn factor_to_hold(&self, column: usize, pull: f64) -> f64 {
        pull / self.l1[column]
    }

    /// The same for the pull of a slope. Below that multiple, the coefficient moves.
    pub fn entry_factor(&self, column: usize, slope: f64) -> f64 {
        // Within a sum, a coefficient may have to give way to another.
        let pull = if self.is_summed(column) { slope.abs() } else { self.pull(column, slope) };
        self.factor_to_hold(column, pull)
    }

    /// The proximal step: where a coefficient that a step of this size took to `value` ends up.
    #[inline]
    pub fn prox(&self, column: usize, value: f64, step_size: f64) -> f64 {
        let shrinkage = step_size * self.l1[column];
        let shrunk = if value > shrinkage || value.is_nan() {
            value - shrinkage
        } else if value < -shrinkage {
            value + shrinkage
        } else {
            0.0
        };
        self.clamp(column, shrunk)
    }

    /// The subgradient nearest 0, given the smooth part's slope. It vanishes at the optimum alone.
    #[inline]
    pub fn least_subgradient(&self, column: usize, coef: f64, slope: f64) -> f64 {
        let [below, above] = self.slopes_beside(column, coef);
        if slope + below > 0.0 {
            slope + below
        } else if slope + above < 0.0 || slope.is_nan() {
            slope + above
        } else {
            0.0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_that_is_freed_of_its_bound_has_no_kink() {
        let settings = Settings { positive: true, ..Settings::default() };
        let constraints = vec![Constraint::on_numbers(&settings), Constraint::FREE];
        let penalty = Penalty::new(&settings, 2).with_constraints(constraints);
        assert_eq!(penalty.kink_between(0, 1.0, -1.0), Some(0.0));
        assert_eq!(penalty.kink_between(0, 1.0, 0.5), None);
        assert_eq!(penalty.kink_between(1, 1.0, -1.0), None);
        assert_eq!([0, 1].map(|j| penalty.prox(j, -1.0, 1.0)), [0.0, -1.0]);
        assert!(penalty.face(&[1.0, 1.0]) == penalty.face(&[2.0, -1.0]));
        assert!(penalty.face(&[1.0, 1.0]) != penalty.face(&[0.0, 1.0]));
    }
}
