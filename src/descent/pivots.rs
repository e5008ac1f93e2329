//! Finds the signs of an optimum in float64, one coefficient at a time (Lawson and Hanson 1974).
//!
//! The factor is updated, so a change of sign costs O(k²) and conditioning costs nothing. Where the
//! nonzero columns already span the rows, one enters as another leaves, as in the simplex method.

use super::face::first_breakpoint;
use crate::error::Result;
use crate::kernels::{UpdatedCholesky, Workers, add_scaled_rows};
use crate::objective::{FromMoments, Objective};

/// A column with a smaller share of its own is dependent, as far as float64 can tell.
const LEAST_SHARE: f64 = 1e-11;
/// If every column has this share, float64 leaves the coefficients ten digits or more.
const SOUND_SHARE: f64 = 1e-4;
/// A violation below this share of y's spread is left to two words.
const LEAST_VIOLATION: f64 = 1e-13;
/// For this many free columns, one more violator enters along with the worst.
const COMPANY: usize = 48;
/// Gives an entering coefficient its sign and nothing more.
pub const INFINITESIMAL: f64 = 1e-300;

/// An optimum's nonzero columns in the factor's order, the factor, and the slopes there.
#[derive(Default)]
pub struct Basis(Vec<usize>, UpdatedCholesky, Option<Vec<f64>>);

pub struct Pivots<'a> {
    objective: &'a Objective<FromMoments>,
    target: usize,
    coef: &'a mut [f64],
    free: Vec<usize>,
    factor: UpdatedCholesky,
}

impl<'a> Pivots<'a> {
    /// Improves a target's coefficients, whose basis may be `known`. Returns the new one if they
    /// are now optimal, and so well conditioned that two words would add nothing.
    pub fn run(
        objective: &'a Objective<FromMoments>,
        target: usize,
        coef: &'a mut [f64],
        known: Option<Basis>,
        workers: &Workers,
    ) -> Result<Option<Basis>> {
        let (features, spreads) = (coef.len(), &objective.coordinates.spreads);
        let is_new =
            |&j: &usize| known.is_none() && (coef[j] != 0.0 || !objective.penalty.has_corner(j));
        let mut order: Vec<_> = (0..features).filter(is_new).collect();
        order.sort_by(|&a, &b| {
            (coef[b] * spreads[b]).abs().total_cmp(&(coef[a] * spreads[a]).abs())
        });
        let Basis(free, factor, slopes) = known.unwrap_or_default();
        let mut pivots = Self { objective, target, coef, free, factor };
        for j in order {
            workers.check()?;
            if !pivots.admit(j) {
                pivots.coef[j] = 0.0;
            }
        }
        let (mut slopes, mut last) = (slopes.unwrap_or_else(|| pivots.slopes()), None);
        for _ in 0..10 * features + 100 {
            workers.check()?;
            pivots.minimise(&slopes);
            slopes = pivots.slopes();
            let mut violators = pivots.violators(&slopes);
            let Some(&j) = violators.first() else {
                let is_sound = pivots.factor.least_share() > SOUND_SHARE;
                return Ok(is_sound.then_some(Basis(pivots.free, pivots.factor, Some(slopes))));
            };
            // Others can crowd a column out. If it came alone, only rounding brings it straight back.
            match last {
                Some((before, 1)) if before == j => break,
                Some((before, _)) if before == j => violators.truncate(1),
                _ => violators.truncate(1 + pivots.free.len() / COMPANY),
            }
            last = Some((j, violators.len()));
            pivots.coef[j] = INFINITESIMAL.copysign(-slopes[j]);
            while !pivots.admit(j) {
                if !pivots.make_room(j) {
                    return Ok(None);
                }
                slopes = pivots.slopes();
                violators.truncate(1);
            }
            for &other in &violators[1..] {
                if !pivots.admit(other) {
                    break;
                }
                pivots.coef[other] = INFINITESIMAL.copysign(-slopes[other]);
            }
        }
        Ok(None)
    }

    fn products(&self, j: usize) -> Vec<f64> {
        let row = self.objective.source.gram.features.row(j).hi;
        self.free.iter().map(|&i| row[i]).collect()
    }

    fn admit(&mut self, j: usize) -> bool {
        let (gram, ridge) = (&self.objective.source.gram, self.objective.penalty.l2[j]);
        let square = gram.features.get(j, j).hi + gram.weight.hi * ridge;
        let has_room = gram.residual_df(self.free.len()) > 0
            || self.objective.penalty.l2.iter().any(|&l2| l2 > 0.0);
        let is_admitted = has_room
            && self.objective.coordinates.spreads[j] > 0.0
            && self.factor.push(self.products(j), square, LEAST_SHARE);
        self.free.extend(is_admitted.then_some(j));
        is_admitted
    }

    /// Of the smooth part, times the total weight.
    fn slopes(&self) -> Vec<f64> {
        let gram = &self.objective.source.gram;
        let mut slopes: Vec<_> =
            gram.targets.row(self.target).hi.iter().map(|product| -product).collect();
        let mut rows = Vec::with_capacity(self.free.len() + 1);
        for (j, &coef) in self.coef.iter().enumerate().filter(|&(_, &coef)| coef != 0.0) {
            rows.push((coef, gram.features.row(j).hi));
            slopes[j] += gram.weight.hi * self.objective.penalty.l2[j] * coef;
        }
        add_scaled_rows(&mut slopes, &rows);
        slopes
    }

    /// The worst first.
    fn violators(&self, slopes: &[f64]) -> Vec<usize> {
        let objective = self.objective;
        let zeros =
            (0..slopes.len()).filter(|&j| self.coef[j] == 0.0 && objective.penalty.has_corner(j));
        let violations = zeros.map(|j| {
            (objective.violation(j, slopes[j] / objective.source.gram.weight.hi).abs(), j)
        });
        let least = LEAST_VIOLATION * objective.coordinates.target_size(self.target);
        let mut found: Vec<_> = violations.filter(|&(size, _)| size > least).collect();
        found.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.into_iter().map(|(_, j)| j).collect()
    }

    /// Moves the free coefficients by up to `most` times a direction. Returns the length, and the
    /// place of the one that reached 0 and left.
    fn advance(&mut self, direction: &[f64], most: f64) -> (f64, Option<usize>) {
        let moves = || self.free.iter().copied().zip(direction.iter().copied());
        let first = first_breakpoint(self.coef, moves(), &self.objective.penalty)
            .filter(|first| first.length < most);
        let length = first.map_or(most, |first| first.length);
        if length.is_finite() {
            for (j, change) in moves() {
                let value = self.coef[j] + length * change;
                // One that ties with the first keeps its sign, and leaves next.
                let has_crossed =
                    self.objective.penalty.has_corner(j) && value * self.coef[j].signum() <= 0.0;
                self.coef[j] =
                    if has_crossed { INFINITESIMAL.copysign(self.coef[j]) } else { value };
            }
        }
        let place = first.and_then(|first| self.free.iter().position(|&j| j == first.column));
        if let Some(place) = place {
            self.coef[self.free.remove(place)] = 0.0;
            self.factor.remove(place);
        }
        (length, place)
    }

    /// Newton's steps, until one ends with no change of sign.
    fn minimise(&mut self, slopes: &[f64]) {
        let (weight, l1) = (self.objective.source.gram.weight.hi, &self.objective.penalty.l1);
        let mut downhill: Vec<_> =
            self.free.iter().map(|&j| -slopes[j] - weight * l1[j].copysign(self.coef[j])).collect();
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

    /// Grows a dependent column's coefficient at the others' cost, until one of them leaves.
    fn make_room(&mut self, j: usize) -> bool {
        let sign = self.coef[j].signum();
        let mut direction: Vec<_> =
            self.products(j).iter().map(|product| -sign * product).collect();
        self.factor.solve(&mut direction);
        let (length, place) = self.advance(&direction, f64::INFINITY);
        self.coef[j] += if place.is_some() { sign * length } else { 0.0 };
        place.is_some()
    }
}
