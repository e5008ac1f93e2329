//! Keeps the directions that look like a coarse dtype's rounding, but explain y.
//!
//! In float32, shares that sum to 1 and the squares of a narrow range of latitudes both leave a
//! direction of about the rounding's size. Only y can tell the two apart. So the doubtful columns
//! join the factor by forward selection, and an F test says how many of them stay.

use super::System;
use super::cholesky::TwoWordCholesky;
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers, f_tail};

/// No share of y's variance above this is ever put down to rounding. That of float16 shares,
/// against a y that they fit perfectly, is about a tenth of it.
pub const LEAST_SIGNAL: f64 = 1e-4;
/// The test's level is 1/rows², within these bounds. Small tables could reach no stricter one.
const LEVELS: (f64, f64) = (1e-6, 1e-2);
/// Once some direction is real, so are any that explain this share of the residual variance.
const LEAST_GAIN: f64 = 5e-3;
/// However uneven the weights, the test keeps this many degrees of freedom, if there are the rows.
const FEWEST_DF: f64 = 8.0;
/// Storing a value leaves at most this share of the rounding that its dtype is allowed.
const STORAGE_SHARE: f64 = 0.5;

struct ForwardSelection<'a> {
    factor: &'a mut TwoWordCholesky,
    /// For each target, its coordinates along the pivots.
    whitened: TwoWordMatrix,
    targets: Vec<TargetFit>,
}

struct TargetFit {
    /// The sum of squares that the pivots so far leave.
    left: TwoWord,
    /// What the rounding of the clear columns could leave in the fit.
    rounding: f64,
}

pub fn rescue(factor: &mut TwoWordCholesky, system: System, workers: &Workers) -> Result<()> {
    if factor.undecided_end == factor.rank || factor.rank == factor.most_rank {
        return Ok(());
    }
    let whitened = TwoWordMatrix::zeros(system.gram.targets.rows(), factor.slots.len());
    ForwardSelection { factor, whitened, targets: Vec::new() }.run(system, workers)
}

impl ForwardSelection<'_> {
    fn run(mut self, system: System, workers: &Workers) -> Result<()> {
        let clear = self.factor.rank;
        self.fit_targets(system);
        let mut beyond_storage = clear;
        while self.factor.rank < self.factor.most_rank
            && let Some(best) = self.most_explanatory(system)
        {
            workers.check()?;
            let noise = self.factor.regress(best, system);
            let error = self.factor.slots[best].error();
            self.factor.slots[best].is_doubtful = false;
            if error <= noise.as_float64 {
                continue;
            }
            for target in 0..self.targets.len() {
                let along =
                    self.slope(best, target, system) / self.factor.slots[best].unexplained.sqrt();
                self.whitened.set(target, self.factor.rank, along);
                self.targets[target].left -= along * along;
            }
            self.factor.pivot(best, system);
            if error > STORAGE_SHARE * noise.own {
                beyond_storage = self.factor.rank;
            }
        }
        let gram = system.gram;
        let df = system.gram.residual_df(self.factor.rank) as f64;
        // Among a few heavy rows, any direction would seem to explain much.
        let df = df.min((df - (gram.rows as f64 - gram.effective_rows)).max(FEWEST_DF));
        let needed = |target| self.rank_needed(target, clear, df, system.gram.rows as f64);
        // With no degrees of freedom left, any direction fits y, so only its size can speak.
        let rank = if df > 0.0 {
            (0..self.targets.len()).map(needed).fold(clear, usize::max)
        } else {
            beyond_storage
        };
        self.factor.truncate(rank, system);
        Ok(())
    }

    fn fit_targets(&mut self, system: System) {
        let Self { whitened, targets, .. } = self;
        let vector = &mut TwoWordVec::default();
        let gram = system.gram;
        let basis = &self.factor.slots[..self.factor.rank];

        for (target, total) in gram.target_squares.iter().enumerate() {
            vector.refill(basis.iter().map(|slot| gram.targets.get(target, slot.column)));
            self.factor.lower.solve_lower(vector);
            whitened.row_mut(target).assign(vector.iter());
            let left = total - vector.dot(vector);
            self.factor.lower.solve_transposed(vector);
            let terms = vector.rounded().iter().zip(basis);
            let error: f64 =
                terms.map(|(coef, slot)| coef.abs() * system.noise(slot.column).own).sum();
            targets.push(TargetFit { left, rounding: error.powi(2).min(LEAST_SIGNAL * total.hi) });
        }
    }

    /// The product of a slot with a target's residuals.
    fn slope(&self, slot: usize, target: usize, system: System) -> TwoWord {
        let whitened = self.whitened.row(target);
        let explained = self.factor.lower.row(slot).head(self.factor.rank).dot(&whitened);
        system.gram.targets.get(target, self.factor.slots[slot].column) - explained
    }

    fn most_explanatory(&self, system: System) -> Option<usize> {
        let correlation = |slot: usize| {
            let targets = self.targets.iter().enumerate();
            let each = targets.map(|(t, TargetFit { left, .. })| {
                self.slope(slot, t, system).hi.abs() / left.hi.sqrt()
            });
            each.fold(0.0, f64::max) / self.factor.slots[slot].error()
        };
        let doubtful = (self.factor.rank..self.factor.undecided_end)
            .filter(|&i| self.factor.slots[i].is_doubtful);
        doubtful.map(|i| (correlation(i), i)).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, i)| i)
    }

    /// The fewest pivots that leave nothing of note in one target.
    fn rank_needed(&self, target: usize, clear: usize, df: f64, rows: f64) -> usize {
        let Self { whitened, targets, .. } = self;
        let left = targets[target].left.hi.max(0.0);
        let rounding = targets[target].rounding;
        let level = rows.powi(-2).clamp(LEVELS.0, LEVELS.1);
        let gain = |pivot: usize| whitened.get(target, pivot).hi.powi(2);
        let p_value = |gain: f64, count: f64| {
            if left > 0.0 { f_tail(gain / count / (left / df), count, df) } else { 0.0 }
        };
        let matters = |&first: &usize| {
            let all = (first..self.factor.rank).map(gain).sum::<f64>();
            let count = (self.factor.rank - first) as f64;
            // The best of several directions is held to Bonferroni's bound.
            let is_significant = p_value(all, count).min(count * p_value(gain(first), 1.0)) < level;
            all > rounding && (is_significant || (first > clear && all > LEAST_GAIN * left))
        };
        clear + (clear..self.factor.rank).take_while(matters).count()
    }
}
