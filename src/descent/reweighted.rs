//! The step for Huber's loss: iteratively reweighted least squares.
//!
//! Squared loss with each outlier's weight cut down lies above Huber's loss and touches it at θ,
//! so its minimiser is a safe next point, and the way there tells how far the optimum is.

use super::face::project;
use super::subproblem::Subproblem;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::TwoWord;
use crate::moments::MOST_FEATURES;
use crate::objective::{Context, FinePoint, FromRows, Huber, Loss, Objective, Point, Position};

type Robust = FromRows<Huber>;

/// Up to this many columns, or twice the rows, a step's moments cost less than passes would.
const FEW_COLUMNS: usize = 256;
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
        self.last_length = Some(length / (coordinates.norm(goal.coefs()) + scale));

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
        Ok(objective.distance(at).min(self.last_length.unwrap_or(f64::MAX)))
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
        self.reweighted.distance(objective, at, cx)
    }
}
