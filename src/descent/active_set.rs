//! The step for an L1 penalty or bounds, on moments.
//!
//! Accelerated proximal descent finds which coefficients are zero. With the others' signs fixed
//! the objective is a quadratic again, and Newton's step finishes the job whatever its
//! conditioning, as in the active-set method of Lawson and Hanson (1974).

use std::collections::HashSet;

use super::momentum::Momentum;
use super::{Gradient, Rule};
use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::moments::{Dependence, Factor, System};
use crate::objective::{Context, Objective, Penalty, Position, Quadratic, Source};

/// Proximal steps end once the signs have held for this many, or after the most.
const STEADY_STEPS: usize = 20;
const MOST_STEPS: usize = 1000;
/// On nearly dependent columns a gradient below this can still be far from the optimum, so a step
/// doesn't end there unless it is optimal.
const FAINT_GRADIENT: f64 = 1e-8;
/// Gives a coefficient its sign and nothing more.
const SEED: f64 = 1e-300;

pub struct ActiveSet {
    /// `None` skips the proximal steps, which crawl with fewer rows than columns.
    rate: Option<f64>,
    visited: HashSet<Vec<i8>>,
}

impl ActiveSet {
    pub fn new(rate: Option<f64>) -> Self {
        Self { rate, visited: HashSet::new() }
    }
}

fn signs(at: &Position) -> Vec<i8> {
    at.coef().iter().map(|&coef| i8::from(coef > 0.0) - i8::from(coef < 0.0)).collect()
}

impl Rule for ActiveSet {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let Source::Moments(quadratic) = &objective.source else {
            unreachable!("this rule is chosen for moments alone")
        };
        if at.known_distance.is_some() {
            return Ok(Gradient::Updated);
        }
        if let Some(rate) = self.rate {
            descend_until_signs_hold(objective, at, rate, cx)?;
        }
        for round in 0.. {
            let coef = loop {
                if let Some(coef) = newton_within_signs(objective, quadratic, at, cx)? {
                    break coef;
                }
            };
            objective.evaluate(at, cx)?;
            let newcomers = newcomers(objective, quadratic, &coef, at);
            // Each round lowers the loss, so signs can only come back through rounding.
            if newcomers.is_empty() || (round > 0 && !self.visited.insert(signs(at))) {
                at.known_distance = Some(0.0);
                break;
            }
            if round > 0 && objective.distance(at) > FAINT_GRADIENT {
                break;
            }
            for (j, slope) in newcomers {
                at.theta[j] = SEED.copysign(-slope);
            }
        }
        Ok(Gradient::Updated)
    }
}

fn descend_until_signs_hold(
    objective: &Objective,
    at: &mut Position,
    rate: f64,
    cx: Context,
) -> Result<()> {
    let (mut momentum, mut steady) = (Momentum::new(rate), 0);
    for _ in 0..MOST_STEPS {
        cx.workers.check()?;
        let before = signs(at);
        momentum.step(objective, at, cx)?;
        objective.evaluate(at, cx)?;
        steady = if signs(at) == before { steady + 1 } else { 0 };
        if steady == STEADY_STEPS {
            break;
        }
    }
    Ok(())
}

/// The zero coefficients that most break the optimality conditions, with their scaled slopes.
/// `coef` is unrounded, because its rounding alone can outweigh the slopes.
fn newcomers(
    objective: &Objective,
    quadratic: &Quadratic,
    coef: &TwoWordVec,
    at: &Position,
) -> Vec<(usize, f64)> {
    let (sums, weight) = (quadratic.residual_products(coef, at.target), quadratic.gram.weight.hi);
    let noise = 1e-28 * objective.coordinates.norm(&at.theta);
    let slope = |j: usize| {
        let slope = objective.penalty.steepest_slope(j, 0.0, sums.rounded()[j] / weight);
        (j, slope * objective.step_scales[j].sqrt())
    };
    let zeros: Vec<_> = (0..coef.len())
        .filter(|&j| at.theta[j] == 0.0 && objective.penalty.has_corner(j))
        .collect();
    let mut slopes: Vec<_> =
        zeros.iter().copied().map(slope).filter(|(_, slope)| slope.abs() > noise).collect();
    slopes.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    slopes.truncate(8 + (coef.len() - zeros.len()) / 4);
    slopes
}

/// Heads for the best point with the present signs. Returns its coefficients if it got there;
/// if not, at least one more coefficient is now zero.
fn newton_within_signs(
    objective: &Objective,
    quadratic: &Quadratic,
    at: &mut Position,
    cx: Context,
) -> Result<Option<TwoWordVec>> {
    cx.workers.check()?;
    let (gram, penalty) = (&*quadratic.gram, &objective.penalty);
    let is_free = |&j: &usize| at.theta[j] != 0.0 || !penalty.has_corner(j);
    let columns: Vec<_> = (0..gram.size()).filter(is_free).collect();
    let system = System { gram, columns: &columns, ridge: &penalty.l2 };
    let factor = Factor::new(system, cx.workers)?;
    if slide(factor.dependence.clone(), penalty, &mut at.theta, cx)? {
        return Ok(None);
    }

    let products = gram.targets.rows[at.target].iter().enumerate();
    let pulled =
        products.map(|(j, product)| product - gram.weight * penalty.l1[j].copysign(at.theta[j]));
    let goal = factor.solve(system, &pulled.collect());
    let direction: Vec<_> = columns.iter().map(|&j| (j, goal.rounded()[j] - at.theta[j])).collect();
    let with_best_level =
        |coef: &TwoWordVec| [coef.rounded(), &[quadratic.best_level(coef, at.target).hi]].concat();
    let Some((reach, blocker)) =
        first_zero(&at.theta, &direction, penalty).filter(|zero| zero.0 < 1.0)
    else {
        at.theta = with_best_level(&goal);
        return Ok(Some(goal));
    };

    if at.theta[blocker].abs() == SEED {
        for (j, change) in direction {
            if at.theta[j].abs() == SEED && (change < 0.0) == (at.theta[j] > 0.0) {
                at.theta[j] = 0.0;
            }
        }
        return Ok(None);
    }
    // Stopping at the first zero is sure to help. A longer step zeroes many at once, if it does.
    let try_length = |length: f64| {
        let mut coef = at.coef().to_vec();
        advance(&mut coef, &direction, length, blocker, penalty);
        let mut trial = Position::new(at.target, with_best_level(&coef.into_iter().collect()));
        objective.evaluate(&mut trial, cx).map(|()| trial)
    };
    let mut best = try_length(reach)?;
    for length in [1.0, 0.5, 0.25, 0.1, 0.03].into_iter().filter(|&length| length > reach) {
        let trial = try_length(length)?;
        if trial.loss < best.loss {
            best = trial;
        }
    }
    at.theta = best.theta;
    Ok(None)
}

/// How far along `direction` a coefficient first meets its corner, and which one.
fn first_zero(
    theta: &[f64],
    direction: &[(usize, f64)],
    penalty: &Penalty,
) -> Option<(f64, usize)> {
    let opposes = |j: usize, change: f64| {
        change != 0.0 && (theta[j] == 0.0 || (change < 0.0) == (theta[j] > 0.0))
    };
    let blocking =
        direction.iter().filter(|&&(j, change)| penalty.has_corner(j) && opposes(j, change));
    blocking.map(|&(j, change)| ((theta[j] / change).abs(), j)).min_by(|a, b| a.0.total_cmp(&b.0))
}

/// Moves along `direction`, leaving at zero `blocker` and whatever else would pass its corner.
fn advance(
    theta: &mut [f64],
    direction: &[(usize, f64)],
    length: f64,
    blocker: usize,
    penalty: &Penalty,
) {
    for &(j, change) in direction {
        let moved = theta[j] + length * change;
        let passes =
            penalty.has_corner(j) && (theta[j] == 0.0 || (moved > 0.0) != (theta[j] > 0.0));
        theta[j] = if passes || j == blocker { 0.0 } else { moved };
    }
}

/// Where free columns are dependent, the L1 penalty can fall with no change in the fit. Follows
/// each such direction until a coefficient reaches zero, and returns whether any did.
fn slide(
    mut dependence: Dependence,
    penalty: &Penalty,
    theta: &mut [f64],
    cx: Context,
) -> Result<bool> {
    let mut slid = false;
    for index in (0..dependence.relations.len()).rev() {
        cx.workers.check()?;
        let mut direction = dependence.null_vector(&dependence.relations[index]);
        let slopes =
            || direction.iter().map(|&(j, change)| change * penalty.l1[j].copysign(theta[j]));
        let slope: f64 = slopes().sum();
        if slope.abs() <= 1e-12 * slopes().map(f64::abs).sum::<f64>() {
            continue;
        }
        for (_, change) in &mut direction {
            *change *= -slope.signum();
        }
        let Some((reach, blocker)) = first_zero(theta, &direction, penalty) else { continue };
        advance(theta, &direction, reach, blocker, penalty);
        if let Some(place) = dependence.basis.iter().position(|&j| j == blocker) {
            dependence.exchange(index, place);
        }
        dependence.relations.swap_remove(index);
        slid = true;
    }
    Ok(slid)
}
