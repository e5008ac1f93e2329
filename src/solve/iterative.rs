//! Conjugate gradients on the reduced equations, with the diagonal as the preconditioner.
//!
//! Holding a level at 0 leaves a weak direction, which costs many steps. So the levels that known
//! null vectors hold move freely, and the solution is taken back along those at the end.

use std::array::from_fn;

use super::echelon::Echelon;
use super::reduced::Reduced;
use super::ties::{BAND, Band, scaled};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::kernels::plus;

/// A solve ends when the residual has fallen by this...
pub const FULL: f64 = 1e-13;
/// ...but a correction to one needs few digits of its own.
pub const CORRECTION: f64 = 1e-6;
/// A probe ends when the residual's square has fallen by this.
const PROBE_FALL: f64 = 1e-8;

/// A solve for a known point leaves less than this of a direction that is no dependence.
pub const LEAST_PART: f64 = 1e-5;

#[derive(Clone, Copy, Default)]
pub struct Probe {
    pub is_quick: bool,
    /// Whether it has shown that no free level depends on the others.
    pub has_full_rank: bool,
}

pub struct Iterative<'a> {
    reduced: &'a Reduced,
    null_vectors: &'a Echelon,
    /// One over the diagonal, or 0 for a level that doesn't move.
    scales: Vec<f64>,
}

/// The sum of a term for each place.
fn total(terms: impl Iterator<Item = Band>) -> Band {
    terms.fold([0.0; BAND], |sum, term| from_fn(|j| sum[j] + term[j]))
}

impl<'a> Iterative<'a> {
    pub fn new(reduced: &'a Reduced, free: &[usize], null_vectors: &'a Echelon) -> Self {
        let mut scales = vec![0.0; reduced.size()];
        let pivots = (0..reduced.size()).filter(|&place| null_vectors.holds(place));
        for place in pivots.chain(free.iter().copied()) {
            scales[place] = reduced.diagonal[place].recip();
        }
        Self { reduced, null_vectors, scales }
    }

    /// Exact arithmetic would take a step for each level, and rounding multiplies that.
    fn most_steps(&self) -> usize {
        const STEPS_PER_LEVEL: usize = 20;
        const SPARE_STEPS: usize = 1000;

        SPARE_STEPS + STEPS_PER_LEVEL * self.scales.len()
    }

    /// Solves in place for the free levels, and gives the others 0.
    pub fn solve(&self, b: &mut [Band], tolerance: f64, workers: &Workers) -> Result<()> {
        let goes_on = |step, _, _: &[Band]| step < self.most_steps();
        // Rounding can hold the last digits back, and the caller's refinement regains those.
        if self.descend(b, tolerance * tolerance, goes_on, workers)? <= tolerance {
            return Ok(());
        }
        Err(Error::WeakLinks)
    }

    /// Finds whether a solve would take no more than about so many steps. It gives up once it falls
    /// behind. If it doesn't, and `seeks_rank`, it goes on until that shows.
    pub fn probe(&self, steps: f64, seeks_rank: bool, workers: &Workers) -> Result<Probe> {
        const FIRST_STEPS: usize = 8;

        let pace = (FULL * FULL).powf(steps.recip());
        let mut random = fastrand::Rng::with_seed(0);
        let draw = |scale: &f64| from_fn(|_| (random.f64() - 0.5) * scale.sqrt());
        let point: Vec<Band> = self.scales.iter().map(draw).collect();
        let mut history = Vec::new();
        let goes_on = |step: usize, left: f64| {
            history.push(left);
            // The first steps are quick however weak the links, so the later half must keep pace too.
            let since = if step < FIRST_STEPS { 0 } else { step / 2 };
            let keeps_pace =
                |since: usize| left <= history[since] * pace.powf((step - since) as f64);
            if left > PROBE_FALL { keeps_pace(0) && keeps_pace(since) } else { seeks_rank }
        };
        let (unsolved, left) = self.solve_for_point(&point, goes_on, workers)?;
        Ok(Probe { is_quick: left <= PROBE_FALL, has_full_rank: self.is_negligible(&unsolved) })
    }

    /// Solving for a point gives it back, but for its part along the dependences.
    pub fn part_unsolved(&self, point: &[Band], workers: &Workers) -> Result<Vec<Band>> {
        let (unsolved, left) = self.solve_for_point(point, |_, _| true, workers)?;
        if left <= FULL || self.is_negligible(&unsolved) {
            Ok(unsolved)
        } else {
            Err(Error::WeakLinks)
        }
    }

    /// Returns what the solution lacks of the point, and then the same as `descend`. It stops early if
    /// that is negligible.
    fn solve_for_point(
        &self,
        point: &[Band],
        mut goes_on: impl FnMut(usize, f64) -> bool,
        workers: &Workers,
    ) -> Result<(Vec<Band>, f64)> {
        let unsolved = |solved: &[Band]| {
            let mut part: Vec<_> =
                point.iter().zip(solved).map(|(&x, &own)| plus(x, -1.0, own)).collect();
            self.null_vectors.ground(&mut part);
            part
        };
        let goes_on = |step, left, solved: &[Band]| {
            step < self.most_steps()
                && goes_on(step, left)
                && (left > PROBE_FALL || !self.is_negligible(&unsolved(solved)))
        };
        let mut solved = self.reduced.times(point, workers)?;
        let left = self.descend(&mut solved, FULL * FULL, goes_on, workers)?;
        Ok((unsolved(&solved), left))
    }

    fn is_negligible(&self, part: &[Band]) -> bool {
        let mut entries = part.iter().zip(&self.scales);
        entries.all(|(own, scale)| own.iter().all(|x| x * x <= LEAST_PART * LEAST_PART * scale))
    }

    /// Steps until the residual's square has fallen by `goal`, and returns the share that is left of it.
    /// Each column stops by itself, so it doesn't depend on those beside it.
    fn descend(
        &self,
        b: &mut [Band],
        goal: f64,
        mut goes_on: impl FnMut(usize, f64, &[Band]) -> bool,
        workers: &Workers,
    ) -> Result<f64> {
        let size = |residual: &[Band]| {
            total(residual.iter().zip(&self.scales).map(|(r, scale)| r.map(|r| r * scale * r)))
        };
        let mut residual = b.to_vec();
        self.null_vectors.complete(&mut residual);
        let mut direction: Vec<_> =
            residual.iter().zip(&self.scales).map(|(&r, &scale)| scaled(scale, r)).collect();
        let first = size(&residual);
        let worst = |left: Band| (0..BAND).map(|j| left[j] / first[j]).fold(0.0, f64::max);
        let mut left = first;
        let mut is_moving = first.map(|size| size > 0.0);
        b.fill([0.0; BAND]);
        for step in 0.. {
            if !is_moving.contains(&true) || !goes_on(step, worst(left), b) {
                break;
            }
            let product = self.reduced.times(&direction, workers)?;
            let curvature =
                total(direction.iter().zip(&product).map(|(d, p)| from_fn(|j| d[j] * p[j])));
            let mut rate: Band = from_fn(|j| left[j] / curvature[j]);
            for j in 0..BAND {
                is_moving[j] &= rate[j] > 0.0 && rate[j].is_finite();
                rate[j] = if is_moving[j] { rate[j] } else { 0.0 };
            }
            for ((x, r), (d, p)) in
                b.iter_mut().zip(&mut residual).zip(direction.iter().zip(&product))
            {
                *x = from_fn(|j| x[j] + rate[j] * d[j]);
                *r = from_fn(|j| r[j] - rate[j] * p[j]);
            }
            self.null_vectors.complete(&mut residual);
            let before = std::mem::replace(&mut left, size(&residual));
            is_moving = from_fn(|j| is_moving[j] && left[j] > goal * first[j]);
            let momentum: Band = from_fn(|j| if is_moving[j] { left[j] / before[j] } else { 0.0 });
            for ((d, r), scale) in direction.iter_mut().zip(&residual).zip(&self.scales) {
                *d = from_fn(|j| r[j] * scale + momentum[j] * d[j]);
            }
        }
        self.null_vectors.ground(b);
        Ok(worst(left))
    }
}
