//! The step for Huber's loss: iteratively reweighted least squares.
//!
//! Squared loss with each outlier's weight cut down lies above Huber's loss and touches it at θ,
//! so its minimiser is a safe next point, and the way there tells how far the optimum is.

use std::sync::Arc;

use super::face::project;
use super::subproblem::{Improved, Subproblem, improve};
use super::verified::Verified;
use super::{Gradient, Rule, Rules, Solvable, for_targets};
use crate::error::Result;
use crate::kernels::TwoWord;
use crate::moments::MOST_FEATURES;
use crate::objective::{
    Context, Coordinates, Errors, FinePoint, FromRows, Huber, Loss, NEAR, Objective, Point,
    Position, Profile, RowWeights, Squared,
};

type Robust = FromRows<Huber>;

/// Up to this many columns, or twice the rows, a step's moments cost less than passes would.
const FEW_COLUMNS: usize = 256;
/// From this distance on, each step's least-squares fit is solved to the end. One that stops early
/// can miss a weak direction, and its length then says nothing of the distance.
const CLOSE: f64 = 1e-4;
/// The bounds on the share of a step that is taken.
const RELAXATION: (f64, f64) = (0.01, 1.5);
/// Where the steps and their changes follow one line to within this cosine, the descent leaps.
const ALIGNED: f64 = 0.99;
/// The first leap's length in steps, and the factor by which the next may be longer or must be shorter.
const LEAP: f64 = 4.0;

#[derive(Default)]
pub struct Reweighted {
    has_begun: bool,
    /// The last full step in standardised units, and the share of it that was taken.
    previous: Option<(Point, f64)>,
    /// The length of that step, relative to the fit.
    last_length: Option<f64>,
    /// Whether that step went all the way, and whether it was short or no shorter than the one before.
    is_whole: bool,
    has_settled: bool,
    last_leap: Option<Leap>,
}

struct Leap {
    /// The full step, and the share of it that was taken.
    step: Point,
    share: f64,
    /// How many of those steps the descent has come since.
    progress: f64,
}

impl Reweighted {
    /// The scale moves with θ, which can make the steps swing back and forth for ever, or creep
    /// towards a fit with no scale at all. Aitken's relaxation shortens the first kind, and takes
    /// the second to its limit.
    fn relaxation(&mut self, step: Point, most: f64) -> f64 {
        let share = self.previous.take().map_or(1.0, |(previous, share)| {
            let mut change = previous.clone();
            change.combine(&step, |before, now| before - now);
            let best = share * previous.dot(&change) / change.dot(&change);
            let cosine = |a: &Point, b: &Point| a.dot(b) / a.dot(a).sqrt() / b.dot(b).sqrt();
            if best.abs() > LEAP
                && cosine(&previous, &step).min(cosine(&change, &step).abs()) > ALIGNED
            {
                self.leap(&step, best.abs())
            } else if best > 0.0 {
                best.clamp(RELAXATION.0, most)
            } else {
                1.0
            }
        });
        if let Some(leap) = &mut self.last_leap {
            leap.progress += share * step.dot(&leap.step) / leap.step.dot(&leap.step);
        }
        self.previous = Some((step, share));
        share
    }

    /// Like a trust region: the reach grows while leaps hold, and shrinks when one is undone.
    fn leap(&mut self, step: &Point, best: f64) -> f64 {
        let reach = match &self.last_leap {
            None => LEAP,
            Some(last) if 2.0 * last.progress > last.share => last.share * LEAP,
            Some(last) => (last.share / LEAP).max(1.0),
        };
        self.last_leap = Some(Leap { step: step.clone(), share: best.min(reach), progress: 0.0 });
        best.min(reach)
    }
}

impl Rule<Robust> for Reweighted {
    fn step(
        &mut self,
        objective: &Objective<Robust>,
        at: &mut Position<Robust>,
        cx: Context,
    ) -> Result<Gradient> {
        let (FromRows { weights: rows, loss }, coordinates) =
            (&objective.source, &objective.coordinates);
        // The first step is plain least squares: residuals from the start say nothing of outliers.
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let share = |i: usize| {
            if is_first { 1.0 } else { loss.share(&at.estimate, i, at.estimate.values[i]) }
        };
        let reweighted = Subproblem {
            x: cx.rows()?.x,
            target: at.target,
            weights: &cx.rows()?.x.map_rows(cx.workers, |i| rows.values[i] * share(i))?,
            penalty: &objective.penalty,
            penalty_weight: rows.total,
            fit_intercept: coordinates.fit_intercept,
            to_the_end: self.last_length.is_some_and(|length| length < CLOSE)
                || objective.distance(at) < CLOSE,
        };
        let line = coordinates.line(at.fine_point(), at.target);
        let improved =
            if objective.features() > MOST_FEATURES.min(FEW_COLUMNS.max(2 * rows.values.len())) {
                reweighted.improve_on_rows(line, cx)?
            } else {
                reweighted.improve_on_moments(line, cx)?
            };
        let goal = coordinates.point(improved.line, at.target).rounded();
        if is_first {
            at.point = goal;
            return Ok(Gradient::Stale);
        }

        let mut step = goal.clone();
        step.combine(&at.point, |to, from| to - from);
        let mut standardised = step.clone();
        standardised.coef *= &ndarray::aview1(&coordinates.spreads);
        let length = (standardised.dot(&standardised).sqrt() - loss.rounding(at.target)).max(0.0);
        let scale = loss.typical_residual(&at.estimate).unwrap_or(0.0);
        let length = length / (coordinates.norm(goal.coefs()) + scale);
        let is_stuck = self
            .last_length
            .replace(length)
            .is_some_and(|before| (before..CLOSE).contains(&length));
        self.has_settled = improved.is_optimal && (length <= NEAR || (self.is_whole && is_stuck));
        self.is_whole = improved.is_optimal;

        let share = self.relaxation(
            standardised,
            if objective.penalty.is_smooth() { RELAXATION.1 } else { 1.0 },
        );
        let mut moved = FinePoint::from(&at.point);
        moved.add_scaled(share, &(&step).into());
        if share > 1.0 {
            project(goal.coefs(), &mut moved.coef, None, &objective.penalty);
        }
        for j in (0..goal.coef.len()).filter(|&j| goal.coef[j] == 0.0) {
            moved.coef.set(j, TwoWord::ZERO);
        }
        at.point = moved.rounded();
        Ok(Gradient::Stale)
    }

    fn distance(
        &mut self,
        objective: &Objective<Robust>,
        at: &mut Position<Robust>,
        _: Context,
    ) -> Result<f64> {
        let (gradient, length) = (objective.distance(at), self.last_length.unwrap_or(f64::MAX));
        Ok(match (self.has_settled, self.is_whole) {
            _ if gradient == 0.0 => 0.0,
            (true, _) => gradient.min(length),
            (false, true) => length,
            (false, false) => gradient.min(length).max(CLOSE),
        })
    }
}

/// A gradient rule on Huber's loss. Its steps are no longer than the scale, so where most rows
/// fit exactly it can't move, and reweighting takes over.
pub struct WithReweighting {
    pub rule: Box<dyn Rule<Robust>>,
    pub reweighted: Reweighted,
}

impl Rule<Robust> for WithReweighting {
    fn step(
        &mut self,
        objective: &Objective<Robust>,
        at: &mut Position<Robust>,
        cx: Context,
    ) -> Result<Gradient> {
        if objective.scale_has_vanished(at) {
            return self.reweighted.step(objective, at, cx);
        }
        self.reweighted.last_length = None;
        self.rule.step(objective, at, cx)
    }

    fn distance(
        &mut self,
        objective: &Objective<Robust>,
        at: &mut Position<Robust>,
        cx: Context,
    ) -> Result<f64> {
        match self.reweighted.last_length {
            Some(_) => self.reweighted.distance(objective, at, cx),
            None => Ok(objective.distance(at)),
        }
    }
}

impl Solvable for Robust {
    fn mean_square(objective: &Objective<Self>, at: &Position<Self>, cx: Context) -> Result<f64> {
        let errors = Errors {
            point: &at.point,
            target: Some(at.target),
            coordinates: &objective.coordinates,
        };
        objective.source.weights.mean_square(errors, cx)
    }

    fn automatic(objective: &Objective<Self>, _: f64, _: Context) -> Result<Rules<Self>> {
        Ok(for_targets(objective, Reweighted::default))
    }

    fn assisted(
        rule: Box<dyn Rule<Self>>,
        objective: &Objective<Self>,
        tol: f64,
    ) -> Box<dyn Rule<Self>> {
        let rule = Box::new(WithReweighting { rule, reweighted: Reweighted::default() });
        if objective.factored.is_some() { rule } else { Box::new(Verified::new(rule, tol)) }
    }
}

impl Subproblem<'_> {
    fn improve_on_rows(&self, line: FinePoint, cx: Context) -> Result<Improved> {
        self.with_rows(cx, |rows, cx| {
            let weights = RowWeights::new(rows, cx.workers)?;
            if weights.total == 0.0 {
                return Ok(Improved { line, is_optimal: false });
            }
            let profile = Profile::of_rows(rows, &weights, self.fit_intercept, cx.workers)?;
            let penalty = self.penalty.scaled(self.penalty_weight / weights.total);
            let source = FromRows { weights: Arc::new(weights), loss: Squared };
            improve(
                Objective::new(source, Coordinates::new(profile, true), penalty, None),
                line,
                self.to_the_end,
                cx,
            )
        })
    }
}
