//! Preconditioned conjugate gradients (Hestenes and Stiefel 1952), for a quadratic that is too wide
//! to factor. Each step costs one pass over the rows.
//!
//! With an L1 penalty or bounds they run within a face, as in Dostál and Schöberl's (2005) method:
//! a step that leaves it is projected back, and coefficients are released from their kinks once
//! their violations outweigh the gradient within it.

use std::sync::Arc;

use super::exact_block::ExactBlock;
use super::preconditioner::Preconditioner;
use crate::descent::l1::{Breakpoint, first_breakpoint, project};
use crate::error::Result;
use crate::kernels::TwoWord;
use crate::objective::{Context, FinePoint, Penalty, Position, SquaredRows};

type Objective = crate::objective::Objective<SquaredRows>;

/// The shares of a step that the projected search tries.
const TRIAL_LENGTHS: [f64; 3] = [1.0, 0.3, 0.1];

/// Columns that have so small a share of the largest curvature may also have one that no gradient can show.
const FLAT: f64 = 1e-8;

pub struct Conjugate {
    preconditioner: Arc<Preconditioner>,
    block: Option<ExactBlock>,
    pub target: usize,
    pub point: FinePoint,
    /// Of the smooth part. It is updated from step to step, and so drifts.
    gradient: FinePoint,
    pub loss: f64,
    /// Coefficients on the face: the point's, with those that are released moved off their kinks.
    on_face: Vec<f64>,
    pub direction: FinePoint,
    /// The last gradient's squared norm under the preconditioner. Infinity restarts the directions.
    previous_square: f64,
    /// The largest that a step has met, in standardised units.
    pub largest_curvature: f64,
    /// One along which a step met almost none, before there was a block.
    pub flat_direction: Option<FinePoint>,
}

/// The squared norms of the gradient's two parts, in standardised units.
pub struct Squares {
    pub within_face: f64,
    pub violations: f64,
}

impl Conjugate {
    pub fn new(preconditioner: Arc<Preconditioner>, at: &Position<SquaredRows>) -> Self {
        Self {
            preconditioner,
            block: None,
            target: at.target,
            point: at.fine_point(),
            gradient: (&at.gradient).into(),
            loss: at.loss,
            on_face: at.point.coefs().to_vec(),
            direction: FinePoint::zeros(at.point.coef.len()),
            previous_square: f64::INFINITY,
            largest_curvature: 1.0,
            flat_direction: None,
        }
    }

    pub fn step(&mut self, objective: &Objective, cx: Context) -> Result<()> {
        if !objective.penalty.is_smooth() {
            let squares = self.squares(objective, cx)?;
            if squares.violations > squares.within_face {
                self.release_violators(objective);
            }
        }
        let slope = self.turn(objective, cx)?;
        let (_, curved) =
            objective.evaluate_precisely(&self.direction, None, self.exact_columns(), cx)?;
        let curvature = self.direction.dot(&curved);
        self.observe_curvature(objective, curvature);
        let best = -slope / curvature;
        let direction = self.direction.coef.rounded().iter().copied().enumerate();
        let blocker = first_breakpoint(self.point.coef.rounded(), direction, &objective.penalty)
            .filter(|first| slope < 0.0 && !(0.0..=first.length).contains(&best));
        let length = blocker.map_or(best, |first| first.length);
        if !(length.is_finite() && length > 0.0) {
            self.restart();
            return Ok(());
        }

        let change = length * (slope + length * curvature / 2.0);
        let went_further = match blocker {
            Some(first) if best.is_finite() => self.search(objective, best, first, change, cx)?,
            _ => false,
        };
        if !went_further {
            self.point = self.moved(objective, length, blocker);
            self.gradient.add_scaled(length, &curved);
            self.loss = (self.loss + 2.0 * change).max(0.0);
        }
        if blocker.is_some() {
            self.restart();
        }
        self.on_face.copy_from_slice(self.point.coef.rounded());
        Ok(())
    }

    pub fn report(&self, at: &mut Position<SquaredRows>) {
        at.move_to(&self.point);
        at.gradient = self.gradient.rounded();
        at.loss = self.loss;
    }

    /// Takes the loss and the gradient from the rows again.
    pub fn refresh(&mut self, objective: &Objective, cx: Context) -> Result<()> {
        let exact = self.exact_columns();
        (self.loss, self.gradient) =
            objective.evaluate_precisely(&self.point, Some(self.target), exact, cx)?;
        Ok(())
    }

    pub fn restart(&mut self) {
        self.previous_square = f64::INFINITY;
    }

    pub fn use_block(&mut self, block: ExactBlock) {
        self.block = Some(block);
        self.restart();
    }

    pub fn exact_columns(&self) -> &[usize] {
        self.block.as_ref().map_or(&[], |block| &block.columns)
    }

    pub fn squares(&mut self, objective: &Objective, cx: Context) -> Result<Squares> {
        let slope = self.slope(&objective.penalty);
        let within_face = self.scaled(objective, &slope, cx)?.dot(&slope).max(0.0);
        let held = (0..objective.features()).filter(|&j| self.is_held(&objective.penalty, j));
        let violations = held.map(|j| self.violation(objective, j).powi(2)).sum();
        Ok(Squares { within_face, violations })
    }

    fn is_held(&self, penalty: &Penalty, column: usize) -> bool {
        penalty.is_at_kink(column, self.on_face[column])
    }

    fn violation(&self, objective: &Objective, column: usize) -> f64 {
        objective.violation(column, self.on_face[column], self.gradient.coef.hi[column])
    }

    /// The objective's gradient within the face.
    fn slope(&self, penalty: &Penalty) -> FinePoint {
        let mut slope = self.gradient.clone();
        for j in (0..self.on_face.len()).filter(|&j| penalty.has_kink(j)) {
            let within = slope.coef.get(j) + penalty.slope_on_face(j, self.on_face[j]);
            slope.coef.set(j, if self.is_held(penalty, j) { TwoWord::ZERO } else { within });
        }
        slope
    }

    /// Multiplies a slope by the inverse diagonal, or by the block's inverse where it has one.
    fn scaled(
        &mut self,
        objective: &Objective,
        slope: &FinePoint,
        cx: Context,
    ) -> Result<FinePoint> {
        let mut scaled = slope.rounded();
        scaled.combine(&objective.step_scales, |slope, scale| slope * scale);
        let mut scaled = FinePoint::from(&scaled);
        if let Some(block) = &mut self.block {
            let is_free = |j: usize| !objective.penalty.is_at_kink(j, self.on_face[j]);
            let solved = block.solve(&slope.coef, is_free, objective.penalty.is_smooth(), cx)?;
            for (&j, value) in block.columns.iter().zip(solved.iter()) {
                scaled.coef.set(j, value);
            }
        }
        Ok(scaled)
    }

    fn release_violators(&mut self, objective: &Objective) {
        for j in 0..objective.features() {
            let violation = self.violation(objective, j);
            if self.is_held(&objective.penalty, j) && violation != 0.0 {
                self.on_face[j] = Penalty::beside_kink(self.on_face[j], -violation);
            }
        }
        self.restart();
    }

    /// Sets the next direction, and returns the objective's slope along it.
    fn turn(&mut self, objective: &Objective, cx: Context) -> Result<f64> {
        loop {
            let slope = self.slope(&objective.penalty);
            let uphill = match self.block {
                Some(_) => self.scaled(objective, &slope, cx)?,
                None => (&self.preconditioner.apply(objective, &slope.rounded(), cx)?).into(),
            };
            let square = uphill.dot(&slope);
            let memory = square / self.previous_square;
            self.previous_square = square;
            let mut direction = FinePoint::zeros(objective.features());
            direction.add_scaled(-1.0, &uphill);
            if memory > 0.0 {
                direction.add_scaled(memory, &self.direction);
            }
            self.direction = direction;
            if !self.hold_returning() {
                return Ok(self.direction.dot(&slope));
            }
            self.restart();
        }
    }

    /// Holds again the released coefficients that would leave on the wrong side, if there are any.
    fn hold_returning(&mut self) -> bool {
        let mut has_held = false;
        let moves = self.point.coef.rounded().iter().zip(self.direction.coef.rounded());
        for (on_face, (&coef, change)) in self.on_face.iter_mut().zip(moves) {
            if *on_face != coef && change * (*on_face - coef).signum() < 0.0 {
                *on_face = coef;
                has_held = true;
            }
        }
        has_held
    }

    fn observe_curvature(&mut self, objective: &Objective, curvature: f64) {
        let direction = self.direction.rounded();
        let moving =
            direction.iter().zip(objective.step_scales.iter()).filter(|&(_, scale)| scale > 0.0);
        let square: f64 = moving.map(|(change, scale)| change * change / scale).sum();
        self.largest_curvature = self.largest_curvature.max(curvature / square);
        if self.block.is_none() && curvature / square < FLAT * self.largest_curvature {
            self.flat_direction = Some(self.direction.clone());
        }
    }

    fn moved(&self, objective: &Objective, length: f64, blocker: Option<Breakpoint>) -> FinePoint {
        let mut point = self.point.clone();
        point.add_scaled(length, &self.direction);
        project(self.point.coef.rounded(), &mut point.coef, blocker, &objective.penalty);
        point
    }

    /// Takes a step of about `length` that leaves the face, projected back, if the objective then
    /// changes by less than `to_beat`. That can bring many coefficients to their kinks at once.
    fn search(
        &mut self,
        objective: &Objective,
        length: f64,
        first: Breakpoint,
        to_beat: f64,
        cx: Context,
    ) -> Result<bool> {
        let lengths = TRIAL_LENGTHS.map(|share| share * length);
        for length in lengths.into_iter().filter(|&length| length > first.length) {
            let trial = self.moved(objective, length, Some(first));
            let (loss, gradient) = objective.evaluate_precisely(
                &trial,
                Some(self.target),
                self.exact_columns(),
                cx,
            )?;
            let [from, to, before, after] =
                [&self.point, &trial, &self.gradient, &gradient].map(FinePoint::rounded);
            if objective.rise(&from, &to, &before, &after) < to_beat {
                self.point = trial;
                self.gradient = gradient;
                self.loss = loss;
                return Ok(true);
            }
        }
        Ok(false)
    }
}
