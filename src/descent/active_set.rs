//! The step for an L1 penalty or bounds, on moments.
//!
//! Accelerated proximal descent finds which coefficients are zero. With the others' signs fixed
//! the objective is a quadratic again, and Newton's step finishes the job whatever its
//! conditioning, as in the active-set method of Lawson and Hanson (1974).

use std::collections::HashSet;

use super::fixed_signs::newton_within_signs;
use super::momentum::Momentum;
use super::working_set::working_columns;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::objective::{Context, Objective, Position, Quadratic, Source};

/// Proximal steps end once the signs have held for this many, or after the most.
const STEADY_STEPS: usize = 20;
const MOST_STEPS: usize = 1000;
/// On nearly dependent columns a gradient below this can still be far from the optimum, so a step
/// doesn't end there unless it is optimal.
const FAINT_GRADIENT: f64 = 1e-8;
/// Gives a coefficient its sign and nothing more.
const SEED: f64 = 1e-300;

#[derive(Default)]
pub struct ActiveSet {
    /// The signs at the end of each round.
    visited: HashSet<Vec<i8>>,
    /// Set once proximal steps, which work in float64, have stopped helping.
    one_at_a_time: bool,
}

fn signs(at: &Position) -> Vec<i8> {
    at.coef().iter().map(|&coef| i8::from(coef > 0.0) - i8::from(coef < 0.0)).collect()
}

impl Rule for ActiveSet {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let Source::Moments(quadratic) = &objective.source else {
            unreachable!("this rule is chosen for moments alone")
        };
        while at.known_distance.is_none() {
            if !self.one_at_a_time {
                find_signs(objective, quadratic, at, cx)?;
            }
            let coef = loop {
                if let Some(coef) = newton_within_signs(objective, quadratic, at, cx)? {
                    break coef;
                }
            };
            objective.evaluate(at, cx)?;
            let (distance, is_new) = (objective.distance(at), self.visited.insert(signs(at)));
            let Some((column, slope)) = keenest_newcomer(objective, quadratic, &coef, at) else {
                at.known_distance = Some(0.0);
                break;
            };
            if self.one_at_a_time && !is_new {
                // A round lowers the loss, so only rounding can bring the same signs back.
                at.known_distance =
                    Some(if distance < rounding_in_gradient(objective, quadratic) {
                        0.0
                    } else {
                        distance
                    });
            } else if !self.one_at_a_time && is_new && distance > FAINT_GRADIENT {
                break;
            } else {
                if !std::mem::replace(&mut self.one_at_a_time, true) {
                    self.visited.clear();
                }
                at.theta[column] = SEED.copysign(-slope);
            }
        }
        Ok(Gradient::Updated)
    }
}

/// The most that columns which are dependent to their rounding can leave in the scaled gradient.
fn rounding_in_gradient(objective: &Objective, quadratic: &Quadratic) -> f64 {
    let columns = quadratic.gram.rounding.iter().zip(&objective.coordinates.spreads);
    let relative =
        columns.filter(|(_, spread)| **spread > 0.0).map(|(rounding, spread)| rounding / spread);
    (100.0 * relative.fold(0.0, f64::max) / quadratic.gram.weight.hi.sqrt()).max(1e-10)
}

/// Accelerated proximal descent on the nonzero coefficients and those that most want to join
/// them, again and again while many more are waiting.
fn find_signs(
    objective: &Objective,
    quadratic: &Quadratic,
    at: &mut Position,
    cx: Context,
) -> Result<()> {
    let (features, rows) =
        (objective.features(), usize::try_from(quadratic.gram.rows).unwrap_or(usize::MAX));
    // No more coefficients than rows end up nonzero, and too many slow the descent to a crawl.
    let mut room = if rows > features { features } else { rows / 8 + 8 };
    let mut nonzero = 0;
    loop {
        let columns = working_columns(objective, at, room);
        let narrow = objective.roughly_on_columns(quadratic, &columns, at.target);
        let mut part =
            Position::new(0, columns.iter().chain([&features]).map(|&j| at.theta[j]).collect());
        let (mut momentum, mut steady) = (Momentum::new(narrow.largest_curvature(cx)?.recip()), 0);
        for _ in 0..MOST_STEPS {
            cx.workers.check()?;
            let before = signs(&part);
            narrow.evaluate(&mut part, cx)?;
            momentum.step(&narrow, &mut part, cx)?;
            steady = if signs(&part) == before { steady + 1 } else { 0 };
            if steady == STEADY_STEPS {
                break;
            }
        }
        columns
            .iter()
            .chain([&features])
            .zip(&part.theta)
            .for_each(|(&j, &value)| at.theta[j] = value);
        let before =
            std::mem::replace(&mut nonzero, part.coef().iter().filter(|&&c| c != 0.0).count());
        if columns.len() == features || nonzero < before + 8 || nonzero >= rows {
            return Ok(());
        }
        objective.evaluate(at, cx)?;
        room = room.max(nonzero / 2);
    }
}

/// The zero coefficient that most breaks the optimality conditions, with its scaled slope.
/// `coef` is unrounded, because its rounding alone can outweigh the slopes.
fn keenest_newcomer(
    objective: &Objective,
    quadratic: &Quadratic,
    coef: &TwoWordVec,
    at: &Position,
) -> Option<(usize, f64)> {
    let (sums, weight) = (quadratic.residual_products(coef, at.target), quadratic.gram.weight.hi);
    let slope = |j: usize| (j, objective.urge(j, sums.rounded()[j] / weight));
    let zeros = (0..coef.len()).filter(|&j| at.theta[j] == 0.0 && objective.penalty.has_corner(j));
    let keenest = zeros.map(slope).max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    keenest.filter(|(_, slope)| slope.abs() > 1e-28 * objective.coordinates.norm(&at.theta))
}
