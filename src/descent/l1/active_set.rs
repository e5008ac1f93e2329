//! The step for an L1 penalty, bounds or a sum, on moments.
//!
//! Exchanges or accelerated proximal steps, in float64, find the face that the optimum lies on. There
//! the objective is a quadratic again, and Newton's step in two words finishes the job whatever
//! its conditioning.

use std::collections::HashSet;

use super::face_newton::FaceNewton;
use super::lawson_hanson::LawsonHanson;
use super::working_set::{Rounds, descend_on_working_sets, working_set};
use crate::descent::driver::Descent;
use crate::descent::minimise::Solution;
use crate::descent::momentum::Momentum;
use crate::descent::rule::{Gradient, Rule, for_targets};
use crate::descent::stopping::Stopping;
use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::objective::{
    Context, Face, FinePoint, FromMoments, Objective, Penalty, Point, Position,
};
use crate::plan::{exchanges_first, first_room_on_moments, is_support_growing};

/// Proximal steps end once the face has held for this many, or after the most.
const STEADY_STEPS: usize = 20;
const MOST_STEPS: usize = 300;
/// On nearly dependent columns a gradient below this can still be far from the optimum, so a step
/// doesn't end there unless it is optimal.
const FAINT_GRADIENT: f64 = 1e-8;
/// A violation this small beside the coefficients is the rounding of two words.
const NO_VIOLATION: f64 = 1e-31;
/// Columns that are dependent to their rounding leave up to this many times that rounding in the
/// scaled gradient.
const NOISE_MARGIN: f64 = 100.0;
/// What float64 columns may leave in it.
const LEAST_NOISE: f64 = 1e-10;

#[derive(Default)]
pub struct ActiveSet {
    newton: FaceNewton,
    /// The faces that Newton's steps have ended on.
    visited: HashSet<Face>,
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
            if !self.one_at_a_time && objective.penalty.has_kinks() {
                FaceSearch::run(objective, at, cx)?;
            }
            self.newton.minimise(objective, at, cx)?;
            let gradient = objective.scaled_gradient(at);
            let is_new = self.visited.insert(objective.penalty.face(at.point.coefs()));
            let released = to_release(objective, at);
            if released.is_empty() {
                self.final_distance = Some(0.0);
                break;
            }
            if !self.one_at_a_time {
                if is_new && gradient > FAINT_GRADIENT {
                    break;
                }
                self.one_at_a_time = true;
                self.visited.clear();
            } else if !is_new {
                // Each entry lowers the loss, so only rounding can bring the same face back.
                self.final_distance =
                    Some(if gradient < gradient_noise(objective) { 0.0 } else { gradient });
                break;
            }
            for (column, violation) in released {
                at.point.coef[column] = Penalty::beside_kink(at.point.coef[column], -violation);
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
    let roundings = objective.coordinates.varying().map(|j| gram.rounding[j].own / gram.norm(j));
    (NOISE_MARGIN * roundings.fold(0.0, f64::max)).max(LEAST_NOISE)
}

/// The coefficient at a kink that most breaks the optimality conditions, with its violation. Where
/// the sum would hold it still, the worst of those that would move the other way comes too.
fn to_release(objective: &Objective<FromMoments>, at: &Position<FromMoments>) -> Vec<(usize, f64)> {
    let penalty = &objective.penalty;
    let coef = at.point.coefs();
    let mut sums = TwoWordVec::default();
    objective.centred_slopes(at, &mut sums);
    let weight = objective.source.gram.weight.hi;
    let slopes = penalty.slopes_within_sum(coef, sums, weight, objective.step_scales.coefs());
    let is_held = |j: usize| penalty.is_at_kink(j, coef[j]);
    let worst_of = |is_wanted: &dyn Fn(usize, f64) -> bool| {
        let held = (0..coef.len()).filter(|&j| is_held(j));
        let violations = held.map(|j| (j, objective.violation(j, coef[j], slopes[j])));
        let wanted = violations.filter(|&(j, violation)| is_wanted(j, violation));
        wanted.max_by(|a, b| a.1.abs().total_cmp(&b.1.abs()))
    };

    let least = NO_VIOLATION * objective.coordinates.norm(coef);
    let Some((column, worst)) = worst_of(&|_, violation| violation.abs() > least) else {
        return Vec::new();
    };
    let mut released = vec![(column, worst)];
    if penalty.needs_partner(column, coef) {
        released.extend(worst_of(&|j, violation| {
            penalty.is_summed(j) && violation * worst.signum() < 0.0
        }));
    }
    released
}

/// Looks for the optimum's face in float64, on working sets, for as long as the support grows.
struct FaceSearch {
    rows: usize,
    room: usize,
    support: usize,
}

impl FaceSearch {
    fn run(
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        cx: Context,
    ) -> Result<()> {
        let rows = usize::try_from(objective.source.gram.rows).unwrap_or(usize::MAX);
        let room = first_room_on_moments(rows, objective.features());
        let columns = working_set(objective, at, room);
        descend_on_working_sets(objective, at, columns, &mut Self { rows, room, support: 0 }, cx)
    }
}

impl Rounds<FromMoments> for FaceSearch {
    fn solve(
        &mut self,
        objective: &Objective<FromMoments>,
        columns: &[usize],
        target: usize,
        line: FinePoint,
        cx: Context,
    ) -> Result<Solution> {
        let narrow = objective.roughly_on_columns(columns, target);
        let mut point = narrow.start(line, 0).rounded();
        let suits_exchanges =
            exchanges_first(self.rows, columns.len(), objective.penalty.has_curvature());
        if !objective.penalty.is_separable() {
            // Exchanges move one coefficient at a time, which a sum doesn't allow.
            proximal_steps(&narrow, &mut point, cx)?;
        } else if suits_exchanges || !proximal_steps(&narrow, &mut point, cx)? {
            LawsonHanson::run(&narrow, 0, point.coefs_mut(), None, cx.workers)?;
        }
        let point = narrow.source.with_best_bias(point.coefs().iter().copied().collect(), 0);
        Ok(Solution { line: narrow.coordinates.line(point, 0), is_optimal: false })
    }

    fn review(
        &mut self,
        objective: &Objective<FromMoments>,
        columns: &[usize],
        at: &mut Position<FromMoments>,
        _: bool,
        cx: Context,
    ) -> Result<Option<usize>> {
        let support = Penalty::support(at.point.coefs()).count();
        if !is_support_growing(self.support, support, self.rows)
            || columns.len() == objective.features()
        {
            return Ok(None);
        }
        objective.evaluate(at, cx)?;
        self.support = support;
        self.room = self.room.max(support / 2);
        Ok(Some(self.room))
    }
}

/// Returns whether they came to rest on one face.
fn proximal_steps(
    objective: &Objective<FromMoments>,
    point: &mut Point,
    cx: Context,
) -> Result<bool> {
    let rate = objective.largest_curvature(cx)?.recip();
    let rules = for_targets(1, || Momentum::new(rate, objective.features()));
    let stopping = Stopping::after(MOST_STEPS);
    let mut descent = Descent::new(objective.clone(), vec![point.clone()], rules, stopping, cx)?;
    let mut last_face = None;
    let mut steady = 0;
    descent.run_until(cx, |descent| {
        let face = Some(objective.penalty.face(descent.position().point.coefs()));
        steady = if face == last_face { steady + 1 } else { 0 };
        last_face = face;
        Ok((steady == STEADY_STEPS || descent.stop_reason().is_some()).then_some(()))
    })?;
    point.assign(&descent.position().point);
    Ok(steady == STEADY_STEPS)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, array};

    use super::*;
    use crate::descent::stopping::StopReason;
    use crate::settings::Settings;
    use crate::solve::Gram;
    use crate::testing::{gather, workers};

    fn solve(data: &Array2<f64>, l1: f64, positive: bool, start: f64) -> Vec<f64> {
        let features = data.ncols() - 1;
        let workers = workers();
        let cx = Context { rows: None, workers: &workers };
        let settings =
            Settings { alpha: array![l1], l1_ratio: 1.0, positive, ..Settings::default() };
        let penalty = Penalty::new(&settings, features);
        let objective = Objective::unfactored(Gram::of(&gather(data.view()), false), penalty);
        let start = Point { coef: vec![start; features].into(), bias: 0.0 };
        let rules = for_targets(1, ActiveSet::default);
        let mut descent =
            Descent::new(objective, vec![start], rules, Stopping::automatic(false), cx).unwrap();
        assert_eq!(descent.run(cx, |_| Ok(())), Ok(StopReason::Converged));
        descent.objective.line(descent.position(), true).coef.hi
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
