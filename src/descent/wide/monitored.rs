//! The step for a wide table: conjugate gradients, under a monitor that judges how far they have
//! come, and calls in an exact block where they struggle.
//!
//! A small gradient is no proof: the distance can be the gradient over the least curvature. A ridge
//! term bounds that curvature. Without one, the descent goes on until the gradient is rounding.

use std::sync::Arc;

use super::conjugate::Conjugate;
use super::exact_block::ExactBlock;
use super::preconditioner::Preconditioner;
use crate::descent::rule::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, NEAR, Position, SquaredRows};
use crate::plan::BlockSchedule;

type Objective = crate::objective::Objective<SquaredRows>;

/// The updated gradient drifts, so it is taken afresh this often, and when it has fallen this far.
const REFRESH_STEPS: usize = 50;
const REFRESH_FALL: f64 = 1e-7;
/// The rounding of a gradient from the rows, per unit of curvature and of the terms' size.
const GRADIENT_ROUNDING: f64 = 8.0 * f64::EPSILON;
/// Coefficients this many times y's size cancel, and their rounding hides the weak directions.
const CANCELLING: f64 = 100.0;

pub struct Monitored {
    preconditioner: Arc<Preconditioner>,
    /// From the first position that it is shown.
    conjugate: Option<Conjugate>,
    monitor: Monitor,
}

impl Monitored {
    pub fn new(preconditioner: Arc<Preconditioner>, tol: f64) -> Self {
        let monitor = Monitor {
            tol,
            noise_gain: preconditioner.noise_gain,
            steps: 0,
            is_fresh: true,
            peak: 0.0,
            last_shortfall: f64::INFINITY,
            blocks: BlockSchedule::default(),
            is_finished: false,
        };
        Self { preconditioner, conjugate: None, monitor }
    }
}

impl Rule<SquaredRows> for Monitored {
    fn step(
        &mut self,
        objective: &Objective,
        at: &mut Position<SquaredRows>,
        cx: Context,
    ) -> Result<Gradient> {
        let conjugate =
            self.conjugate.get_or_insert_with(|| Conjugate::new(self.preconditioner.clone(), at));
        if !self.monitor.is_finished {
            conjugate.step(objective, cx)?;
            conjugate.report(at);
            self.monitor.steps += 1;
            self.monitor.is_fresh = false;
        }
        Ok(Gradient::Updated)
    }

    fn distance(
        &mut self,
        objective: &Objective,
        at: &mut Position<SquaredRows>,
        cx: Context,
    ) -> Result<f64> {
        let conjugate =
            self.conjugate.get_or_insert_with(|| Conjugate::new(self.preconditioner.clone(), at));
        let distance = self.monitor.distance(conjugate, objective, cx)?;
        conjugate.report(at);
        Ok(distance)
    }
}

struct Monitor {
    tol: f64,
    /// The preconditioner's.
    noise_gain: f64,
    steps: usize,
    /// Whether the gradient came from the rows, with no step since.
    is_fresh: bool,
    /// The largest gradient since it last did.
    peak: f64,
    /// The true gradient when the updated one last claimed to have arrived.
    last_shortfall: f64,
    blocks: BlockSchedule,
    /// Set at the limit of rounding, where steps would only wander along flat directions.
    is_finished: bool,
}

/// In standardised units, relative to y's size.
struct Assessment {
    gradient: f64,
    /// The norm of the coefficients that are worked in float64.
    size: f64,
    is_rounding: bool,
    distance: f64,
}

impl Monitor {
    fn distance(
        &mut self,
        conjugate: &mut Conjugate,
        objective: &Objective,
        cx: Context,
    ) -> Result<f64> {
        let mut now = self.assess(conjugate, objective, cx)?;
        let claims_arrival = self.has_arrived(&now);
        let has_drifted =
            self.steps.is_multiple_of(REFRESH_STEPS) || now.gradient < REFRESH_FALL * self.peak;
        if !self.is_fresh && (claims_arrival || has_drifted) {
            now = self.assess_afresh(conjugate, objective, cx)?;
            if claims_arrival && !self.has_arrived(&now) {
                // If a fresh start doesn't halve the true gradient, that too is rounding.
                now.is_rounding = 2.0 * now.gradient > self.last_shortfall;
                self.last_shortfall = now.gradient;
                conjugate.restart();
            }
        }
        if self.is_finished {
            return Ok(now.distance);
        }
        let is_slow = self.blocks.is_due(self.steps) && !self.has_arrived(&now);
        let may_hide_more = now.is_rounding && conjugate.flat_direction.is_some();
        let cancels =
            may_hide_more || (now.size > CANCELLING && (is_slow || self.has_arrived(&now)));
        if (is_slow || cancels) && self.grow_block(conjugate, objective, cancels, cx)? {
            // The descent must not end before the block has had a step.
            let unfinished = NEAR.max(2.0 * self.tol);
            return Ok(self.assess_afresh(conjugate, objective, cx)?.distance.max(unfinished));
        }
        if now.is_rounding {
            self.is_finished = true;
            now = self.assess(conjugate, objective, cx)?;
        }
        Ok(now.distance)
    }

    fn has_arrived(&self, assessment: &Assessment) -> bool {
        assessment.is_rounding || assessment.distance <= self.tol
    }

    fn assess(
        &mut self,
        conjugate: &mut Conjugate,
        objective: &Objective,
        cx: Context,
    ) -> Result<Assessment> {
        let target_size = objective.coordinates.target_size(conjugate.target);
        let squares = conjugate.squares(objective, cx)?;
        let gradient = (squares.within_face + squares.violations).sqrt() / target_size;
        self.peak = self.peak.max(gradient);

        let mut coef = conjugate.point.coef.rounded().to_vec();
        for &j in conjugate.exact_columns() {
            coef[j] = 0.0;
        }
        let size = objective.coordinates.norm(&coef) / target_size;
        let from_residuals = self.noise_gain * conjugate.loss.sqrt() / target_size;
        let rounding =
            GRADIENT_ROUNDING * (conjugate.largest_curvature * (1.0 + size) + from_residuals);
        // Curvature below this could not be told from none.
        let bound = gradient / objective.least_curvature().max(rounding / NEAR);
        let distance = if bound <= NEAR || self.is_finished {
            // Terms that cancel in float64 leave their rounding, however small the gradient.
            let least = if size > CANCELLING { f64::EPSILON * size } else { 0.0 };
            (gradient / (1.0 + size)).max(least)
        } else {
            bound.min(1.0).max(gradient)
        };
        Ok(Assessment { gradient, size, is_rounding: gradient <= rounding, distance })
    }

    fn assess_afresh(
        &mut self,
        conjugate: &mut Conjugate,
        objective: &Objective,
        cx: Context,
    ) -> Result<Assessment> {
        conjugate.refresh(objective, cx)?;
        self.is_fresh = true;
        self.peak = 0.0;
        self.assess(conjugate, objective, cx)
    }

    /// Tries a larger block. Returns whether it stays.
    fn grow_block(
        &mut self,
        conjugate: &mut Conjugate,
        objective: &Objective,
        cancels: bool,
        cx: Context,
    ) -> Result<bool> {
        self.blocks.put_off(self.steps);
        let varying = objective.coordinates.varying().count();
        let is_smooth = objective.penalty.is_smooth();

        // On a short table with no ridge, a block would lead away from the answer of least norm.
        let is_short = objective.source.weights.live <= varying;
        if is_short && is_smooth && objective.least_curvature() == 0.0 {
            return Ok(false);
        }
        let Some(size) = self.blocks.grow(self.steps, cx.rows()?.x, varying, is_smooth, cancels)
        else {
            return Ok(false);
        };
        let flat_direction = conjugate.flat_direction.take();
        let vectors = [&conjugate.point, flat_direction.as_ref().unwrap_or(&conjugate.direction)];
        let Some(block) = ExactBlock::gather(objective, size, vectors, cx)? else {
            return Ok(false);
        };
        if !cancels && size < varying && block.is_well_conditioned(cx)? {
            return Ok(false);
        }
        conjugate.use_block(block);
        self.last_shortfall = f64::INFINITY;
        Ok(true)
    }
}
