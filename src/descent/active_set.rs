//! The step for an L1 penalty or bounds, on moments.
//!
//! Pivots or accelerated proximal steps, in float64, find which coefficients are zero. With the
//! others' signs fixed the objective is a quadratic again, and Newton's step in two words finishes
//! the job whatever its conditioning.

use std::collections::HashSet;

use super::face::signs;
use super::fixed_signs::FixedSigns;
use super::momentum::Momentum;
use super::pivots::{INFINITESIMAL, Pivots};
use super::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, FromMoments, Objective, Point, Position};

/// Proximal steps end once the signs have held for this many, or after the most.
const STEADY_STEPS: usize = 20;
const MOST_STEPS: usize = 300;
/// On more columns than these, proximal steps come first, since they change many signs at once.
const MOST_PIVOTED: usize = 256;
/// A working set is worth growing while it gains this many nonzero coefficients.
const LEAST_GROWTH: usize = 8;
/// On nearly dependent columns a gradient below this can still be far from the optimum, so a step
/// doesn't end there unless it is optimal.
const FAINT_GRADIENT: f64 = 1e-8;
/// A violation this small beside the coefficients is the rounding of two words.
const NO_VIOLATION: f64 = 1e-31;
/// Columns that are dependent to their rounding leave up to this many times that rounding in the
/// scaled gradient, and float64 columns up to the second figure.
const GRADIENT_NOISE: (f64, f64) = (100.0, 1e-10);

#[derive(Default)]
pub struct ActiveSet {
    newton: FixedSigns,
    /// The signs at the end of each round.
    visited: HashSet<Vec<i8>>,
    /// Set once the steps in float64 have stopped helping.
    one_at_a_time: bool,
    /// Set when no step can do better.
    final_distance: Option<f64>,
}

impl Rule<FromMoments> for ActiveSet {
    fn step(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        cx: Context,
    ) -> Result<Gradient> {
        while self.final_distance.is_none() {
            if !self.one_at_a_time {
                find_signs(objective, at, cx)?;
            }
            self.newton.minimise(objective, at, cx)?;
            let gradient = objective.scaled_gradient(at);
            let is_new = self.visited.insert(signs(at.point.coefs()));
            let Some((column, slope)) = worst_violator(objective, at) else {
                self.final_distance = Some(0.0);
                break;
            };
            if self.one_at_a_time && !is_new {
                // A round lowers the loss, so only rounding can bring the same signs back.
                self.final_distance =
                    Some(if gradient < gradient_noise(objective) { 0.0 } else { gradient });
            } else if !self.one_at_a_time && is_new && gradient > FAINT_GRADIENT {
                break;
            } else {
                if !std::mem::replace(&mut self.one_at_a_time, true) {
                    self.visited.clear();
                }
                at.point.coef[column] = INFINITESIMAL.copysign(-slope);
            }
        }
        Ok(Gradient::Updated)
    }

    fn distance(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        _: Context,
    ) -> Result<f64> {
        Ok(self.final_distance.unwrap_or_else(|| match objective.scaled_gradient(at) {
            0.0 => 0.0,
            gradient => gradient.max(FAINT_GRADIENT),
        }))
    }
}

fn gradient_noise(objective: &Objective<FromMoments>) -> f64 {
    let gram = &objective.source.gram;
    let varying = (0..gram.size()).filter(|&j| objective.coordinates.spreads[j] > 0.0);
    let rounding = varying.map(|j| gram.rounding[j].own / gram.norm(j)).fold(0.0, f64::max);
    (GRADIENT_NOISE.0 * rounding).max(GRADIENT_NOISE.1)
}

/// Descends on a working set, again and again while that grows.
fn find_signs(
    objective: &Objective<FromMoments>,
    at: &mut Position<FromMoments>,
    cx: Context,
) -> Result<()> {
    let (features, rows) =
        (objective.features(), usize::try_from(objective.source.gram.rows).unwrap_or(usize::MAX));
    // No more coefficients than rows end up nonzero, and too many slow the descent to a crawl.
    let mut room = if rows > features / 3 { features } else { rows / 8 + LEAST_GROWTH };
    let mut nonzero = 0;
    loop {
        let columns = objective.working_set(at, room);
        let narrow = objective.roughly_on_columns(&columns, at.target);
        let point = at.rounded();
        let start =
            Point { coef: point.coef.select(ndarray::Axis(0), &columns), level: point.level };
        let mut part = Position::new(0, start);
        let is_small = columns.len() <= MOST_PIVOTED
            || (rows <= columns.len() && !objective.penalty.l2.iter().any(|&l2| l2 > 0.0));
        if is_small || !steps_settle(&narrow, &mut part, cx)? {
            Pivots::run(&narrow, 0, part.point.coefs_mut(), None, cx.workers)?;
        }
        let held = signs(part.point.coefs());
        columns.iter().zip(&part.point.coef).for_each(|(&j, &value)| point.coef[j] = value);
        let before =
            std::mem::replace(&mut nonzero, held.iter().filter(|&&sign| sign != 0).count());
        if columns.len() == features || nonzero < before + LEAST_GROWTH || nonzero >= rows {
            return Ok(());
        }
        let coef = at.point.coefs().iter().copied().collect();
        at.move_to(&objective.source.with_best_level(coef, at.target));
        objective.evaluate(at, cx)?;
        room = room.max(nonzero / 2);
    }
}

/// Takes accelerated proximal steps, and says whether the signs came to rest.
fn steps_settle(
    objective: &Objective<FromMoments>,
    at: &mut Position<FromMoments>,
    cx: Context,
) -> Result<bool> {
    let mut momentum =
        Momentum::new(objective.largest_curvature(cx)?.recip(), objective.features());
    let (mut held, mut steady) = (signs(at.point.coefs()), 0);
    for _ in 0..MOST_STEPS {
        cx.workers.check()?;
        objective.evaluate(at, cx)?;
        momentum.step(objective, at, cx)?;
        let before = std::mem::replace(&mut held, signs(at.point.coefs()));
        steady = if held == before { steady + 1 } else { 0 };
        if steady == STEADY_STEPS {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The zero coefficient that most breaks the optimality conditions, with its scaled slope.
fn worst_violator(
    objective: &Objective<FromMoments>,
    at: &Position<FromMoments>,
) -> Option<(usize, f64)> {
    let (sums, weight) = (at.notes.residual_products.rounded(), objective.source.gram.weight.hi);
    let zeros =
        (0..sums.len()).filter(|&j| at.point.coef[j] == 0.0 && objective.penalty.has_corner(j));
    let violations = zeros.map(|j| (j, objective.violation(j, sums[j] / weight)));
    let worst = violations.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()));
    worst.filter(|(_, slope)| {
        slope.abs() > NO_VIOLATION * objective.coordinates.norm(at.point.coefs())
    })
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::descent::{Descent, StopReason, Stopping};
    use crate::objective::Penalty;
    use crate::solve::Gram;
    use crate::testing::{gather, workers};

    fn solve(data: &Array2<f64>, l1: f64, positive: bool, start: f64) -> Vec<f64> {
        let (features, workers) = (data.ncols() - 1, workers());
        let cx = Context { rows: None, workers: &workers };
        let penalty = Penalty {
            l1: vec![l1; features],
            l2: vec![0.0; features],
            positive: vec![positive; features],
        };
        let objective = Objective::unfactored(Gram::of(&gather(data.view()).0, false), penalty);
        let start = Point { coef: vec![start; features].into(), level: 0.0 };
        let rule = Box::new(ActiveSet::default());
        let mut descent =
            Descent::new(objective, vec![start], vec![rule], Stopping::automatic(false), cx)
                .unwrap();
        assert_eq!(descent.run(cx, |_| Ok(())), Ok(StopReason::Converged));
        descent.snapshot().coef.into_iter().collect()
    }

    #[test]
    fn on_orthonormal_columns_the_lasso_is_soft_thresholding() {
        // y = 3x₀ − 2x₁ + ¼x₂, and each column has a mean square of 1.
        let data = array![
            [1., 1., 1., 1.25],
            [1., -1., -1., 4.75],
            [-1., 1., -1., -5.25],
            [-1., -1., 1., -0.75]
        ];
        for start in [0.0, 5.0] {
            assert_eq!(solve(&data, 0.5, false, start), [2.5, -1.5, 0.0]);
            assert_eq!(solve(&data, 0.5, true, start), [2.5, 0.0, 0.0]);
        }
    }

    #[test]
    fn of_two_proportional_columns_the_lasso_takes_the_larger() {
        // With w₁ alone the objective is ½(2w₁ − 4)² + w₁.
        assert_eq!(solve(&array![[1., 2., 4.], [-1., -2., -4.]], 1.0, false, 1.0), [0.0, 1.75]);
    }

    #[test]
    fn a_violation_too_faint_for_float64_still_enters() {
        // The columns differ by 2⁻³⁰ in one row, and only the second fits y.
        let gap = 2f64.powi(-30);
        assert_eq!(solve(&array![[1., 1., 1.], [0., gap, gap]], 0.0, true, 0.0), [0.0, 1.0]);
    }
}
