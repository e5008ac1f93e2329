//! Aitken's relaxation of a fixed-point iteration: the share of each full step to take.
//!
//! A robust scale moves with θ, which can make the steps swing back and forth for ever, or creep
//! towards a fit with no scale at all. This shortens the first kind, and extrapolates the second.

use crate::objective::Point;

/// A smaller share would leave the next steps too alike to tell anything by.
const LEAST_RELAXATION: f64 = 0.01;
/// Steps are extrapolated where they and their changes follow one line to within this cosine.
const ALIGNED: f64 = 0.99;
/// The first extrapolation's length in steps, and the factor by which the next may be longer or
/// must be shorter.
const REACH: f64 = 4.0;

#[derive(Default)]
pub struct Relaxation {
    previous: Option<Move>,
    last_extrapolation: Option<Move>,
    /// How many of its steps the descent has come since that extrapolation began.
    progress: f64,
}

struct Move {
    /// The full step, and the share of it that was taken.
    step: Point,
    share: f64,
}

impl Relaxation {
    /// The step is in standardised units. Only an extrapolation takes more than `most` of it.
    pub fn share(&mut self, step: Point, most: f64) -> f64 {
        let share =
            self.previous.take().map_or(1.0, |previous| self.aitken(&previous, &step, most));
        if let Some(last) = &self.last_extrapolation {
            self.progress += share * step.dot(&last.step) / last.step.dot(&last.step);
        }
        self.previous = Some(Move { step, share });
        share
    }

    fn aitken(&mut self, previous: &Move, step: &Point, most: f64) -> f64 {
        let mut change = previous.step.clone();
        change.combine(step, |before, now| before - now);
        let best = previous.share * previous.step.dot(&change) / change.dot(&change);
        let alignment = cosine(&previous.step, step).min(cosine(&change, step).abs());
        if best.abs() > REACH && alignment > ALIGNED {
            self.extrapolate(step, best.abs())
        } else if best > 0.0 {
            best.clamp(LEAST_RELAXATION, most)
        } else {
            1.0
        }
    }

    /// Like a trust region: the reach grows while extrapolations hold, and shrinks when more than
    /// half of one is undone.
    fn extrapolate(&mut self, step: &Point, best: f64) -> f64 {
        let reach = match &self.last_extrapolation {
            None => REACH,
            Some(last) if 2.0 * self.progress > last.share => last.share * REACH,
            Some(last) => (last.share / REACH).max(1.0),
        };
        let share = best.min(reach);
        self.last_extrapolation = Some(Move { step: step.clone(), share });
        self.progress = 0.0;
        share
    }
}

fn cosine(a: &Point, b: &Point) -> f64 {
    a.dot(b) / a.dot(a).sqrt() / b.dot(b).sqrt()
}
