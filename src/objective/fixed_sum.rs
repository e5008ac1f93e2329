//! What `sum_to` adds to a penalty: one Lagrange multiplier, which joins the slope of every summed
//! coefficient. With it, the optimality conditions and the proximal step go column by column again.

use super::penalty::Penalty;
use crate::kernels::{TwoWord, TwoWordVec};
use crate::solve::Gram;

/// A sum that misses by less than this share of its terms has only their rounding.
const SUM_ROUNDING: f64 = 64.0 * f64::EPSILON;
/// The sum's row is at least this many times any summed column's rounding, lest it pass for that.
const ROUNDING_MARGIN: f64 = 1e3;

/// The root nearest 0 of a function that never falls. Positive floats are ordered as their bits
/// are, so bisecting those finds it in 63 steps at any scale.
fn root(rising: impl Fn(f64) -> f64) -> f64 {
    let at_zero = rising(0.0);
    if at_zero == 0.0 || !at_zero.is_finite() {
        return 0.0;
    }
    let side = -at_zero.signum();
    let mut short = 0;
    let mut enough = f64::MAX.to_bits();
    while enough - short > 1 {
        let middle = u64::midpoint(short, enough);
        if side * rising(side * f64::from_bits(middle)) >= 0.0 {
            enough = middle;
        } else {
            short = middle;
        }
    }
    side * f64::from_bits(enough)
}

impl Penalty {
    /// The multiplier that comes closest to meeting the optimality conditions, with each column's
    /// squared violation weighed by its scale.
    pub(super) fn multiplier(&self, coef: &[f64], slopes: &[f64], scales: &[f64]) -> f64 {
        root(|multiplier| {
            let violation =
                |j: usize| scales[j] * self.least_subgradient(j, coef[j], slopes[j] + multiplier);
            self.summed().map(violation).sum()
        })
    }

    /// The slopes with that multiplier, from their `sums` over rows of this `weight`. It may all but
    /// cancel them, so it is taken off in two words, and then so is what its rounding left.
    pub fn slopes_within_sum(
        &self,
        coef: &[f64],
        mut sums: TwoWordVec,
        weight: f64,
        scales: &[f64],
    ) -> Vec<f64> {
        let rounded =
            |sums: &TwoWordVec| sums.hi.iter().map(|sum| sum / weight).collect::<Vec<_>>();
        for _ in 0..2 {
            let multiplier = self.multiplier(coef, &rounded(&sums), scales);
            self.summed().for_each(|j| sums.set(j, sums.get(j) + multiplier * weight));
        }
        rounded(&sums)
    }

    /// Moves each coefficient to `stepped(column, coef, multiplier)`, which falls as the multiplier
    /// rises. That is 0 but for the summed ones, and for those it is what meets their sum.
    #[inline]
    pub fn step_within_sum(&self, coef: &mut [f64], stepped: impl Fn(usize, f64, f64) -> f64) {
        let multiplier = self.total().map_or(0.0, |total| {
            let shortfall = |multiplier| {
                total - self.summed().map(|j| stepped(j, coef[j], multiplier)).sum::<f64>()
            };
            root(shortfall)
        });
        for (j, coef) in coef.iter_mut().enumerate() {
            *coef = stepped(j, *coef, if self.is_summed(j) { multiplier } else { 0.0 });
        }
    }

    /// How far from their sum the coefficients may be by rounding alone.
    fn sum_rounding(&self, coef: &[f64]) -> f64 {
        SUM_ROUNDING * self.summed().map(|j| coef[j].abs()).sum::<f64>()
    }

    /// Whether a coefficient can leave its kink only as another leaves its own, for the sum's sake.
    pub fn needs_partner(&self, column: usize, coef: &[f64]) -> bool {
        self.is_summed(column) && self.summed().all(|j| self.is_at_kink(j, coef[j]))
    }

    pub fn meets_sum(&self, coef: &[f64]) -> bool {
        self.total().is_none_or(|total| {
            let sum: TwoWord = self.summed().map(|j| TwoWord::from(coef[j])).sum();
            (sum - total).hi.abs() <= self.sum_rounding(coef)
        })
    }

    /// Brings coefficients within their bounds, and to their sum. Each gives way by its scale.
    pub fn confine(&self, coef: &mut [f64], scales: &[f64]) {
        if !self.is_constrained() {
            return;
        }
        for (j, coef) in coef.iter_mut().enumerate() {
            *coef = self.clamp(j, *coef);
        }
        // From far away, the first move leaves its own rounding in the sum.
        for _ in 0..2 {
            if !self.meets_sum(coef) {
                self.step_within_sum(coef, |j, coef, multiplier| {
                    self.clamp(j, coef - scales[j] * multiplier)
                });
            }
        }
    }

    /// Moves a face's optimum to the best point on it that has the sum. A multiplier pulls on all the
    /// summed columns alike, so the way there is the solution for a side of ones.
    pub fn meet_sum(
        &self,
        free: &[usize],
        goal: &mut TwoWordVec,
        solve: impl FnOnce(&mut TwoWordVec),
    ) {
        let Some(total) = self.total() else { return };
        let mut ones = TwoWordVec::zeros(goal.len());
        let movable: Vec<_> = free.iter().copied().filter(|&j| self.is_summed(j)).collect();
        for &j in &movable {
            ones.hi[j] = 1.0;
        }
        solve(&mut ones);

        let sum = |coef: &TwoWordVec| self.summed().map(|j| coef.get(j)).sum::<TwoWord>();
        let gain = sum(&ones);
        if gain.hi > 0.0 {
            goal.add_scaled((TwoWord::from(total) - sum(goal)) / gain, &ones);
        }
        // Where the others' bounds add up to the total, their rounding is all that is left for the last.
        if let [last] = movable[..]
            && let Some(kink) = self.nearest_kink(last, goal.hi[last])
            && (goal.hi[last] - kink).abs() <= self.sum_rounding(goal.rounded())
        {
            goal.set(last, kink.into());
        }
    }

    /// A constant column can take up what the others leave of the sum, so steps must move it too.
    pub fn spread_summed_constants(&self, spreads: &mut [f64]) {
        let varying = self.summed().map(|j| spreads[j]).filter(|&spread| spread > 0.0);
        let least = varying.reduce(f64::min).unwrap_or(1.0);
        for j in self.summed() {
            spreads[j] = spreads[j].max(least);
        }
    }

    /// The equations with the sum as one more row, if there is a sum. That changes no loss where the
    /// sum is met, and leaves as dependent only the columns that can trade places within it.
    pub fn with_sum_as_row(&self, gram: &Gram) -> Option<Gram> {
        let total = self.total()?;
        // Midway between the columns' sizes, the row neither drowns the small nor is lost in the large.
        let norms = || {
            self.summed()
                .filter(|&j| gram.norm(j) > gram.rounding[j].as_float64)
                .map(|j| gram.norm(j))
        };
        let extremes = norms().reduce(f64::min).zip(norms().reduce(f64::max));
        let middle =
            extremes.map_or(gram.weight.hi.sqrt(), |(least, most)| least.sqrt() * most.sqrt());
        let entry =
            self.summed().map(|j| ROUNDING_MARGIN * gram.rounding[j].own).fold(middle, f64::max);
        let square = TwoWord::product_of(entry, entry);

        let mut longer = gram.clone();
        longer.rows += 1;
        longer.effective_rows += 1.0;
        for i in self.summed() {
            for j in self.summed() {
                longer.features.set(i, j, gram.features.get(i, j) + square);
            }
        }
        for target in 0..gram.targets.rows() {
            for j in self.summed() {
                longer.targets.set(target, j, gram.targets.get(target, j) + square * total);
            }
            longer
                .target_squares
                .set(target, gram.target_squares.get(target) + square * total * total);
        }
        Some(longer)
    }
}
