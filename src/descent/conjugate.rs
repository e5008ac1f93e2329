//! Preconditioned conjugate gradients (Hestenes and Stiefel 1952): the step for a quadratic that
//! is too wide to factor. Each costs one pass over the rows.
//!
//! With an L1 penalty or bounds they run within a face, as in Dostál and Schöberl's (2005) method:
//! a step that leaves it is projected back, and zeros are released once their violations
//! outweigh the gradient within it.

mod review;

use std::sync::Arc;

use super::exact_block::ExactBlock;
use super::face::{Breakpoint, first_breakpoint, project, signs};
use super::preconditioner::Preconditioner;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::TwoWord;
use crate::objective::{Context, FinePoint, FromRows, Objective, Position, Squared};

type Rows = FromRows<Squared>;

/// The shares of a step that the projected search tries.
const TRIAL_LENGTHS: [f64; 3] = [1.0, 0.3, 0.1];

pub struct Conjugate {
    preconditioner: Arc<Preconditioner>,
    block: Option<ExactBlock>,
    point: FinePoint,
    /// Of the smooth part. It is updated from step to step, and so drifts.
    gradient: FinePoint,
    loss: f64,
    /// For each coefficient that has a corner, its sign in the face; 0 holds it at the corner.
    face: Vec<i8>,
    direction: FinePoint,
    /// The last gradient's squared norm under the preconditioner. Infinity restarts the directions.
    previous_square: f64,
    review: review::Review,
}

impl Conjugate {
    pub fn new(preconditioner: Arc<Preconditioner>, tol: f64) -> Self {
        let (point, gradient, face, direction) = Default::default();
        let (review, previous_square) = (review::Review::new(tol), f64::INFINITY);
        Self {
            preconditioner,
            block: None,
            point,
            gradient,
            loss: 0.0,
            face,
            direction,
            previous_square,
            review,
        }
    }

    pub fn diagonal(objective: &Objective<Rows>, tol: f64) -> Self {
        Self::new(Arc::new(Preconditioner::diagonal(objective)), tol)
    }

    fn begin(&mut self, at: &Position<Rows>) {
        if self.face.is_empty() {
            (self.point, self.gradient, self.loss) =
                (at.fine_point(), (&at.gradient).into(), at.loss);
            (self.face, self.direction) =
                (signs(at.point.coefs()), FinePoint::zeros(at.point.coef.len()));
        }
    }

    fn report(&self, at: &mut Position<Rows>) {
        at.move_to(&self.point);
        (at.gradient, at.loss) = (self.gradient.rounded(), self.loss);
    }

    fn exact_columns(&self) -> &[usize] {
        self.block.as_ref().map_or(&[], |block| &block.columns)
    }

    fn restart(&mut self) {
        self.previous_square = f64::INFINITY;
    }

    fn is_held(&self, objective: &Objective<Rows>, column: usize) -> bool {
        self.face[column] == 0 && objective.penalty.has_corner(column)
    }

    /// The objective's gradient within the face.
    fn slope(&self, objective: &Objective<Rows>) -> FinePoint {
        let mut slope = self.gradient.clone();
        for (j, &sign) in
            self.face.iter().enumerate().filter(|&(j, _)| objective.penalty.has_corner(j))
        {
            let within = slope.coef.get(j) + objective.penalty.l1[j] * f64::from(sign);
            slope.coef.set(j, if sign == 0 { TwoWord::ZERO } else { within });
        }
        slope
    }

    /// Multiplies a slope by the inverse diagonal, or by the block's inverse where it has one.
    fn scaled(
        &mut self,
        objective: &Objective<Rows>,
        slope: &FinePoint,
        cx: Context,
    ) -> Result<FinePoint> {
        let mut scaled = slope.rounded();
        scaled.combine(&objective.step_scales, |slope, scale| slope * scale);
        let mut scaled = FinePoint::from(&scaled);
        if let Some(block) = &mut self.block {
            let is_free = |j: usize| self.face[j] != 0 || !objective.penalty.has_corner(j);
            let solved = block.solve(&slope.coef, is_free, objective.penalty.is_smooth(), cx)?;
            block
                .columns
                .iter()
                .zip(solved.iter())
                .for_each(|(&j, value)| scaled.coef.set(j, value));
        }
        Ok(scaled)
    }

    /// The squared norms, in standardised units, of the slope within the face and of the violations.
    fn squares(&mut self, objective: &Objective<Rows>, cx: Context) -> Result<(f64, f64)> {
        let slope = self.slope(objective);
        let within = self.scaled(objective, &slope, cx)?.dot(&slope).max(0.0);
        let held = (0..objective.features()).filter(|&j| self.is_held(objective, j));
        Ok((within, held.map(|j| objective.violation(j, self.gradient.coef.hi[j]).powi(2)).sum()))
    }

    fn release_violators(&mut self, objective: &Objective<Rows>) {
        let violations = self
            .gradient
            .coef
            .rounded()
            .iter()
            .enumerate()
            .map(|(j, &slope)| -objective.violation(j, slope));
        for (held, sign) in self.face.iter_mut().zip(signs(&violations.collect::<Vec<_>>())) {
            *held = if *held == 0 { sign } else { *held };
        }
        self.restart();
    }

    /// Sets the next direction, and returns the objective's slope along it.
    fn turn(&mut self, objective: &Objective<Rows>, cx: Context) -> Result<f64> {
        loop {
            let slope = self.slope(objective);
            let uphill = match self.block {
                Some(_) => self.scaled(objective, &slope, cx)?,
                None => (&self.preconditioner.apply(objective, &slope.rounded(), cx)?).into(),
            };
            let square = uphill.dot(&slope);
            let memory = square / std::mem::replace(&mut self.previous_square, square);
            let previous =
                std::mem::replace(&mut self.direction, FinePoint::zeros(objective.features()));
            self.direction.add_scaled(-1.0, &uphill);
            if memory > 0.0 {
                self.direction.add_scaled(memory, &previous);
            }
            // A released coefficient that would leave on the wrong side is held again.
            let mut is_feasible = true;
            for j in (0..objective.features()).filter(|&j| objective.penalty.has_corner(j)) {
                if self.point.coef.hi[j] == 0.0
                    && self.direction.coef.hi[j] * f64::from(self.face[j]) < 0.0
                {
                    (self.face[j], is_feasible) = (0, false);
                }
            }
            if is_feasible {
                return Ok(self.direction.dot(&slope));
            }
            self.restart();
        }
    }

    fn moved(&self, objective: &Objective<Rows>, length: f64, blocker: Option<usize>) -> FinePoint {
        let mut point = self.point.clone();
        point.add_scaled(length, &self.direction);
        project(self.point.coef.rounded(), &mut point.coef, blocker, &objective.penalty);
        point
    }

    /// Takes a step of about `length` that leaves the face, projected back, if the objective then
    /// changes by less than `to_beat`. That can zero many coefficients at once.
    fn search(
        &mut self,
        objective: &Objective<Rows>,
        target: usize,
        (length, first): (f64, Breakpoint),
        to_beat: f64,
        cx: Context,
    ) -> Result<bool> {
        for length in
            TRIAL_LENGTHS.map(|share| share * length).into_iter().filter(|&l| l > first.length)
        {
            let trial = self.moved(objective, length, Some(first.column));
            let (loss, gradient) =
                objective.evaluate_precisely(&trial, Some(target), self.exact_columns(), cx)?;
            let [from, to, slope_from, slope_to] =
                [&self.point, &trial, &self.gradient, &gradient].map(FinePoint::rounded);
            if objective.rise([&from, &to], [&slope_from, &slope_to]) < to_beat {
                (self.point, self.gradient, self.loss) = (trial, gradient, loss);
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Rule<Rows> for Conjugate {
    fn step(
        &mut self,
        objective: &Objective<Rows>,
        at: &mut Position<Rows>,
        cx: Context,
    ) -> Result<Gradient> {
        self.begin(at);
        if self.review.is_finished {
            return Ok(Gradient::Updated);
        }
        if !objective.penalty.is_smooth() {
            let (within, violations) = self.squares(objective, cx)?;
            if violations > within {
                self.release_violators(objective);
            }
        }
        let slope = self.turn(objective, cx)?;
        let (_, curved) =
            objective.evaluate_precisely(&self.direction, None, self.exact_columns(), cx)?;
        let curvature = self.direction.dot(&curved);
        let best = -slope / curvature;
        self.note_step(objective, curvature);
        let direction = self.direction.coef.rounded().iter().copied().enumerate();
        let breakpoint = first_breakpoint(self.point.coef.rounded(), direction, &objective.penalty);
        let breakpoint =
            breakpoint.filter(|first| slope < 0.0 && !(0.0..=first.length).contains(&best));
        let length = breakpoint.map_or(best, |first| first.length);
        if !(length.is_finite() && length > 0.0) {
            self.restart();
            return Ok(Gradient::Updated);
        }

        let change = length * (slope + length * curvature / 2.0);
        let has_leapt = match breakpoint {
            Some(first) if best.is_finite() => {
                self.search(objective, at.target, (best, first), change, cx)?
            }
            _ => false,
        };
        if !has_leapt {
            self.point = self.moved(objective, length, breakpoint.map(|first| first.column));
            self.gradient.add_scaled(length, &curved);
            self.loss = (self.loss + 2.0 * change).max(0.0);
        }
        if breakpoint.is_some() {
            self.restart();
        }
        self.face = signs(self.point.coef.rounded());
        self.report(at);
        Ok(Gradient::Updated)
    }

    fn distance(
        &mut self,
        objective: &Objective<Rows>,
        at: &mut Position<Rows>,
        cx: Context,
    ) -> Result<f64> {
        self.begin(at);
        let distance = self.review(objective, at.target, cx)?;
        self.report(at);
        Ok(distance)
    }
}
