//! Finds the face of an optimum in float64, one coefficient at a time (Lawson and Hanson 1974).
//!
//! The factor is updated, so a change of sign costs O(k²) and conditioning costs nothing. Where the
//! nonzero columns already span the rows, one enters as another leaves, as in the simplex method.

use super::face::first_breakpoint;
use crate::error::Result;
use crate::kernels::{UpdatedCholesky, Workers, add_scaled_rows, dot};
use crate::objective::{FromMoments, Objective, Penalty};

/// A column with a smaller share of its own is dependent, as far as float64 can tell.
const LEAST_UNEXPLAINED: f64 = 1e-11;
/// If every column has this share, float64 leaves the coefficients ten digits or more.
const SOUND_UNEXPLAINED: f64 = 1e-4;
/// A violation below this share of y's size is left to two words.
const LEAST_VIOLATION: f64 = 1e-13;
/// For this many free columns, one more violator enters along with the worst.
const COLUMNS_PER_EXTRA_ENTRY: usize = 48;
/// Each column enters once or twice as a rule. Far more exchanges mean that rounding has them cycling.
const MOST_EXCHANGES_PER_COLUMN: usize = 10;
const SPARE_EXCHANGES: usize = 100;
/// A bound that lies this many times y's size away stands for none, and a move to it could overflow.
const FARTHEST_BOUND: f64 = 1e30;

/// What one optimum hands to the search for the next.
#[derive(Default)]
pub struct PassiveSet {
    /// The columns that are off their kinks, in the factor's order.
    free: Vec<usize>,
    factor: UpdatedCholesky,
    slopes: Option<Vec<f64>>,
}

pub struct LawsonHanson<'a> {
    objective: &'a Objective<FromMoments>,
    target: usize,
    coef: &'a mut [f64],
    free: Vec<usize>,
    factor: UpdatedCholesky,
}

impl<'a> LawsonHanson<'a> {
    /// Improves a target's coefficients, whose passive set may be `known`. Returns the new one if they
    /// are now optimal, and so well conditioned that two words would add nothing.
    pub fn run(
        objective: &'a Objective<FromMoments>,
        target: usize,
        coef: &'a mut [f64],
        known: Option<PassiveSet>,
        workers: &Workers,
    ) -> Result<Option<PassiveSet>> {
        let PassiveSet { free, factor, slopes } = known.unwrap_or_default();
        let mut solver = Self { objective, target, coef, free, factor };
        let slopes = if let Some(slopes) = slopes {
            slopes
        } else {
            solver.admit_free_columns(workers)?;
            solver.slopes()
        };
        let slopes = solver.search(slopes, workers)?;
        // No exchange brings back a dependent column that was left between its kinks.
        let is_loose = |&j: &usize| !objective.penalty.is_at_kink(j, solver.coef[j]);
        let is_complete =
            objective.coordinates.varying().filter(is_loose).count() <= solver.free.len();
        let is_sound =
            slopes.is_some() && is_complete && solver.factor.least_share() > SOUND_UNEXPLAINED;
        Ok(is_sound.then_some(PassiveSet { free: solver.free, factor: solver.factor, slopes }))
    }

    /// The largest first. Those that depend on them are dropped.
    fn admit_free_columns(&mut self, workers: &Workers) -> Result<()> {
        let Objective { penalty, coordinates, .. } = self.objective;
        let size = |j: usize| (self.coef[j] * coordinates.spreads[j]).abs();
        let mut order: Vec<_> =
            (0..self.coef.len()).filter(|&j| !penalty.is_at_kink(j, self.coef[j])).collect();
        order.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        for j in order {
            workers.check()?;
            if self.admit(&[j]) == 0 {
                self.coef[j] = penalty.clamp(j, 0.0);
            }
        }
        Ok(())
    }

    /// Returns the slopes at the optimum, if it gets there.
    fn search(&mut self, mut slopes: Vec<f64>, workers: &Workers) -> Result<Option<Vec<f64>>> {
        let mut last_worst = None;
        let mut came_alone = false;
        for _ in 0..MOST_EXCHANGES_PER_COLUMN * self.coef.len() + SPARE_EXCHANGES {
            workers.check()?;
            self.minimise(&slopes);
            slopes = self.slopes();
            let mut violators = self.violators(&slopes);
            let Some(&(worst, side)) = violators.first() else { return Ok(Some(slopes)) };
            // Others can crowd a column out. If it came alone, only rounding brings it straight back.
            let is_back = last_worst == Some(worst);
            if is_back && came_alone {
                break;
            }
            let extra = if is_back { 0 } else { self.free.len() / COLUMNS_PER_EXTRA_ENTRY };
            violators.truncate(1 + extra);
            last_worst = Some(worst);
            came_alone = violators.len() == 1;

            self.coef[worst] = Penalty::beside_kink(self.coef[worst], side);
            while self.admit(&[worst]) == 0 {
                if !self.make_room(worst, side) {
                    return Ok(None);
                }
                // The others made up for its move, so their slopes are as they were.
                slopes[worst] = self.slope(worst);
                violators.truncate(1);
                if self.objective.penalty.is_at_kink(worst, self.coef[worst]) {
                    break;
                }
            }
            let others: Vec<_> = violators[1..].iter().map(|&(j, _)| j).collect();
            for &(j, side) in &violators[1..=self.admit(&others)] {
                self.coef[j] = Penalty::beside_kink(self.coef[j], side);
            }
        }
        Ok(None)
    }

    /// Frees columns in turn, up to the first that depends on the free ones. Returns how many.
    fn admit(&mut self, columns: &[usize]) -> usize {
        let Objective { source, penalty, coordinates, .. } = self.objective;
        let gram = &source.gram;
        let before = self.free.len();
        let mut candidates = Vec::new();
        for &j in columns {
            let has_room = gram.residual_df(self.free.len()) > 0 || penalty.has_curvature();
            if !has_room || coordinates.spreads[j] == 0.0 {
                break;
            }
            self.free.push(j);
            let mut products = self.products(j);
            products[self.free.len() - 1] += gram.weight.hi * penalty.curvature()[j];
            candidates.push(products);
        }
        let count = self.factor.extend(candidates, LEAST_UNEXPLAINED);
        self.free.truncate(before + count);
        count
    }

    /// A column's products with the free ones.
    fn products(&self, j: usize) -> Vec<f64> {
        let row = self.objective.source.gram.features.row(j).hi;
        self.free.iter().map(|&i| row[i]).collect()
    }

    /// Of the smooth part, times the total weight.
    fn slopes(&self) -> Vec<f64> {
        let gram = &self.objective.source.gram;
        let mut slopes: Vec<_> =
            gram.targets.row(self.target).hi.iter().map(|product| -product).collect();
        let mut rows = Vec::with_capacity(self.free.len() + 1);
        for j in Penalty::support(self.coef) {
            rows.push((self.coef[j], gram.features.row(j).hi));
            slopes[j] += gram.weight.hi * self.objective.penalty.smooth_slope(j, self.coef[j]);
        }
        add_scaled_rows(&mut slopes, &rows);
        slopes
    }

    /// The same for one column.
    fn slope(&self, j: usize) -> f64 {
        let gram = &self.objective.source.gram;
        let of_penalty = gram.weight.hi * self.objective.penalty.smooth_slope(j, self.coef[j]);
        dot(self.coef, gram.features.row(j).hi) - gram.targets.get(self.target, j).hi + of_penalty
    }

    /// The worst first, each with the side that it would move to.
    fn violators(&self, slopes: &[f64]) -> Vec<(usize, f64)> {
        let objective = self.objective;
        let weight = objective.source.gram.weight.hi;
        let held = (0..slopes.len()).filter(|&j| objective.penalty.is_at_kink(j, self.coef[j]));
        let violations =
            held.map(|j| (objective.violation(j, self.coef[j], slopes[j] / weight), j));
        let least = LEAST_VIOLATION * objective.coordinates.target_size(self.target);
        let mut found: Vec<_> =
            violations.filter(|&(violation, _)| violation.abs() > least).collect();
        found.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        found.into_iter().map(|(violation, j)| (j, -violation.signum())).collect()
    }

    /// Moves the free coefficients by up to `most` times a direction. Returns the length, and the
    /// place of the one that reached a kink and left.
    fn advance(&mut self, direction: &[f64], most: f64) -> (f64, Option<usize>) {
        let moves = || self.free.iter().copied().zip(direction.iter().copied());
        let first = first_breakpoint(self.coef, moves(), &self.objective.penalty)
            .filter(|first| first.length < most);
        let length = first.map_or(most, |first| first.length);
        if length.is_finite() {
            for (j, change) in moves() {
                let value = self.coef[j] + length * change;
                // One that ties with the first stays on its side, and leaves next.
                self.coef[j] = match self.objective.penalty.kink_between(j, self.coef[j], value) {
                    Some(kink) => Penalty::beside_kink(kink, -change),
                    None => value,
                };
            }
        }
        let Some(first) = first else { return (length, None) };
        let place = self.free.iter().position(|&j| j == first.column);
        if let Some(place) = place {
            self.coef[first.column] = first.kink;
            self.free.remove(place);
            self.factor.remove(place);
        }
        (length, place)
    }

    /// Newton's steps, until one ends within the face.
    fn minimise(&mut self, slopes: &[f64]) {
        let weight = self.objective.source.gram.weight.hi;
        let penalty = &self.objective.penalty;
        let slope = |j: usize| slopes[j] + weight * penalty.slope_on_face(j, self.coef[j]);
        let mut downhill: Vec<_> = self.free.iter().map(|&j| -slope(j)).collect();
        loop {
            let mut direction = downhill.clone();
            self.factor.solve(&mut direction);
            let (length, Some(place)) = self.advance(&direction, 1.0) else { return };
            downhill.remove(place);
            for slope in &mut downhill {
                *slope *= 1.0 - length;
            }
        }
    }

    /// Moves a dependent column's coefficient to one side at the others' cost, until one of them leaves
    /// or it meets a kink of its own. Returns whether either comes to pass.
    fn make_room(&mut self, j: usize, side: f64) -> bool {
        let mut direction: Vec<_> =
            self.products(j).iter().map(|product| -side * product).collect();
        self.factor.solve(&mut direction);

        let Objective { penalty, coordinates, .. } = self.objective;
        let moves = self.free.iter().copied().zip(direction.iter().copied()).chain([(j, side)]);
        let reach = FARTHEST_BOUND * coordinates.target_size(self.target) / coordinates.spreads[j];
        let Some(first) =
            first_breakpoint(self.coef, moves, penalty).filter(|first| first.length < reach)
        else {
            return false;
        };
        if first.column == j {
            self.advance(&direction, first.length);
            self.coef[j] = first.kink;
        } else {
            self.advance(&direction, f64::INFINITY);
            self.coef[j] = penalty.clamp(j, self.coef[j] + side * first.length);
        }
        true
    }
}
