//! With its coefficients' signs fixed, an objective with an L1 penalty or bounds is a quadratic.
//! This takes Newton's step on that, as far as the signs allow.

use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::moments::{Dependence, Factor, System};
use crate::objective::{Context, Objective, Penalty, Position, Quadratic};

/// Heads for the best point with the present signs. Returns its coefficients if it got there;
/// if not, at least one more coefficient is now zero.
pub fn newton_within_signs(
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
    if slide(factor.dependence.clone(), objective, &mut at.theta, cx)? {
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
    objective: &Objective,
    theta: &mut [f64],
    cx: Context,
) -> Result<bool> {
    let (penalty, spreads) = (&objective.penalty, &objective.coordinates.spreads);
    let noise = (1e3 * dependence.blur).clamp(1e-12, 1e-4);
    let mut slid = false;
    for index in (0..dependence.relations.len()).rev() {
        cx.workers.check()?;
        let mut direction = dependence.null_vector(&dependence.relations[index]);
        if slid {
            // Exchanges leave noise where weights cancel, which must not pass for a way down.
            let size = |&(j, change): &(usize, f64)| change.abs() * spreads[j];
            let largest = direction.iter().map(size).fold(0.0, f64::max);
            direction.retain(|entry| size(entry) > noise * largest);
        }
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
