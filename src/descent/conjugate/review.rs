//! Judges how far conjugate gradients have come, and calls in an exact block where they struggle.
//!
//! A small gradient is no proof: the distance can be the gradient over the least curvature. A ridge
//! term bounds that curvature. Without one, the descent goes on until the gradient is rounding.

use super::{Conjugate, Rows};
use crate::descent::exact_block::ExactBlock;
use crate::error::Result;
use crate::objective::{Context, NEAR, Objective};

/// The updated gradient drifts, so it is taken afresh this often, and when it has fallen this far.
const REFRESH_STEPS: usize = 50;
const REFRESH_FALL: f64 = 1e-7;
/// The rounding of a gradient from the rows, per unit of curvature and of the terms' size.
const GRADIENT_ROUNDING: f64 = 8.0 * f64::EPSILON;
/// Coefficients this many times y's spread cancel, and their rounding hides the weak directions.
const CANCELLING: f64 = 1e4;
/// A block is first tried after this many steps, and again each time that they have grown fourfold.
const PATIENCE: usize = 50;
const MOST_BLOCKS: usize = 10;
const SMALLEST_BLOCK: usize = 64;
/// For a quadratic, and within faces, each of which has its block factored anew.
const LARGEST_BLOCK: (usize, usize) = (4096, 256);

pub struct Review {
    tol: f64,
    steps: usize,
    /// Whether the gradient came from the rows, with no step since.
    is_fresh: bool,
    /// The largest gradient since it last was.
    peak: f64,
    /// The largest curvature that a step has met, in standardised units.
    largest_curvature: f64,
    /// The true gradient when the updated one last claimed to have arrived.
    last_shortfall: f64,
    next_block: usize,
    block_size: usize,
    blocks: usize,
    /// Set at the limit of rounding, where steps would only wander along flat directions.
    pub is_finished: bool,
}

impl Review {
    pub fn new(tol: f64) -> Self {
        Self {
            tol,
            steps: 0,
            is_fresh: true,
            peak: 0.0,
            largest_curvature: 1.0,
            last_shortfall: f64::INFINITY,
            next_block: PATIENCE,
            block_size: 0,
            blocks: 0,
            is_finished: false,
        }
    }
}

/// In standardised units, relative to y's spread.
struct Reading {
    gradient: f64,
    /// The norm of the coefficients that are worked in float64.
    size: f64,
    is_rounding: bool,
    distance: f64,
}

impl Conjugate {
    pub(super) fn note_step(&mut self, objective: &Objective<Rows>, curvature: f64) {
        let direction = self.direction.rounded();
        let moving =
            direction.iter().zip(objective.step_scales.iter()).filter(|&(_, scale)| scale > 0.0);
        let square: f64 = moving.map(|(change, scale)| change * change / scale).sum();
        let review = &mut self.review;
        review.largest_curvature = review.largest_curvature.max(curvature / square);
        (review.steps, review.is_fresh) = (review.steps + 1, false);
    }

    fn read(&mut self, objective: &Objective<Rows>, target: usize, cx: Context) -> Result<Reading> {
        let (within, violations) = self.squares(objective, cx)?;
        let (coordinates, mut coef) = (&objective.coordinates, self.point.coef.rounded().to_vec());
        self.exact_columns().iter().for_each(|&j| coef[j] = 0.0);
        let unit = coordinates.target_size(target);
        let (gradient, size) =
            ((within + violations).sqrt() / unit, coordinates.norm(&coef) / unit);
        let from_residuals = self.preconditioner.noise_gain * self.loss.sqrt() / unit;
        let rounding =
            GRADIENT_ROUNDING * (self.review.largest_curvature * (1.0 + size) + from_residuals);
        self.review.peak = self.review.peak.max(gradient);
        // Curvature below this could not be told from none.
        let bound = gradient / objective.least_curvature().max(rounding / NEAR);
        let is_near = bound <= NEAR || self.review.is_finished;
        // Terms that cancel in float64 leave their rounding, however small the gradient.
        let near = (gradient / (1.0 + size)).max(if size > CANCELLING {
            f64::EPSILON * size
        } else {
            0.0
        });
        let distance = if is_near { near } else { bound.min(gradient.max(1.0)).max(gradient) };
        Ok(Reading { gradient, size, is_rounding: gradient <= rounding, distance })
    }

    fn refresh(
        &mut self,
        objective: &Objective<Rows>,
        target: usize,
        cx: Context,
    ) -> Result<Reading> {
        (self.loss, self.gradient) =
            objective.evaluate_precisely(&self.point, Some(target), self.exact_columns(), cx)?;
        (self.review.is_fresh, self.review.peak) = (true, 0.0);
        self.read(objective, target, cx)
    }

    /// Returns the distance from the optimum.
    pub(super) fn review(
        &mut self,
        objective: &Objective<Rows>,
        target: usize,
        cx: Context,
    ) -> Result<f64> {
        let mut reading = self.read(objective, target, cx)?;
        let tol = self.review.tol;
        let has_arrived = |reading: &Reading| reading.is_rounding || reading.distance <= tol;
        let claims_arrival = has_arrived(&reading);
        let has_drifted = self.review.steps.is_multiple_of(REFRESH_STEPS)
            || reading.gradient < REFRESH_FALL * self.review.peak;
        if !self.review.is_fresh && (claims_arrival || has_drifted) {
            reading = self.refresh(objective, target, cx)?;
            if claims_arrival && !has_arrived(&reading) {
                // If a fresh start doesn't halve the true gradient, that too is rounding.
                let before = std::mem::replace(&mut self.review.last_shortfall, reading.gradient);
                reading.is_rounding = 2.0 * reading.gradient > before;
                self.restart();
            }
        }
        if self.review.is_finished {
            return Ok(reading.distance);
        }
        let is_slow = self.review.steps >= self.review.next_block && !has_arrived(&reading);
        let cancels = reading.size > CANCELLING && (is_slow || has_arrived(&reading));
        if (is_slow || cancels) && self.grow_block(objective, cancels, cx)? {
            return Ok(self.refresh(objective, target, cx)?.distance.max(NEAR.max(2.0 * tol)));
        }
        if reading.is_rounding {
            self.review.is_finished = true;
            reading = self.read(objective, target, cx)?;
        }
        Ok(reading.distance)
    }

    /// Tries a larger block, which may cost about as much as the steps so far. Returns whether it stays.
    fn grow_block(
        &mut self,
        objective: &Objective<Rows>,
        cancels: bool,
        cx: Context,
    ) -> Result<bool> {
        /// The products that a factor, and a gather, work out while a step reads one entry.
        const SPEED: (f64, f64) = (10.0, 50.0);
        let (review, x) = (&mut self.review, cx.rows()?.x);
        review.next_block = 4 * review.steps.max(PATIENCE);
        let varying = objective.coordinates.spreads.iter().filter(|&&spread| spread > 0.0).count();
        let is_smooth = objective.penalty.is_smooth();
        let largest = varying.min(if is_smooth { LARGEST_BLOCK.0 } else { LARGEST_BLOCK.1 });
        // On a short table with no ridge, a block would lead away from the answer of least norm.
        let is_short = objective.source.weights.live <= varying;
        let keeps_least_norm = is_short && is_smooth && objective.least_curvature() == 0.0;
        if keeps_least_norm
            || (review.block_size >= largest && !cancels)
            || review.blocks == MOST_BLOCKS
        {
            return Ok(false);
        }
        review.blocks += 1;
        let spent = review.steps as f64 * x.entries() as f64;
        let density = x.entries() as f64 / x.rows() as f64 / x.columns() as f64;
        let affordable =
            (SPEED.0 * spent).cbrt().min((SPEED.1 * spent / x.rows() as f64).sqrt() / density);
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
        let size = (affordable as usize).max(2 * review.block_size).max(SMALLEST_BLOCK);
        review.block_size = if 2 * size > largest { largest } else { size };

        let Some(block) =
            ExactBlock::gather(objective, review.block_size, [&self.point, &self.direction], cx)?
        else {
            return Ok(false);
        };
        if !cancels && review.block_size < varying && block.is_well_conditioned(cx)? {
            return Ok(false);
        }
        (self.block, review.last_shortfall) = (Some(block), f64::INFINITY);
        self.restart();
        Ok(true)
    }
}
