//! Newton's step: θ ← θ − Hessian⁻¹ · gradient. On a quadratic it lands on the minimum.
//!
//! A factor in float64 gives only the first digits of that step, so then it is repeated until the
//! rest have come too: iterative refinement.

use std::sync::Arc;

use super::newton_distance::NewtonDistance;
use super::rule::JointRule;
use crate::error::Result;
use crate::objective::{Context, FinePoint, FromMoments, Objective, Position};
use crate::solve::{Factored, MOST_REFINEMENTS, is_last_correction};

pub struct Newton {
    distance: NewtonDistance,
}

impl Newton {
    pub fn new(hessian: Arc<Factored>, targets: usize) -> Self {
        Self { distance: NewtonDistance::new(hessian, targets) }
    }

    /// Takes the step as far as the factor gives it, and says whether that was a last correction.
    fn advance(
        &mut self,
        objective: &Objective<FromMoments>,
        positions: &mut [Position<FromMoments>],
    ) -> bool {
        // The gradient is in centred coordinates. There the bias has a curvature of 1, and none in
        // common with the coefficients.
        self.distance.find_steps(objective, positions);
        let NewtonDistance { hessian, work, steps, .. } = &mut self.distance;
        let mut is_last = true;
        for (step, at) in steps.iter().zip(positions) {
            // The cache holds the coefficients in two words, and lends them to spare a copy.
            let coef = std::mem::take(&mut at.cache.coef);
            let mut point = objective.source.centred(FinePoint { coef, bias: at.fine_bias() });
            // Dependent columns get no step, so their part would otherwise stay where it started.
            hessian.factor.fold(&mut point.coef, work);
            point.coef.subtract(step);
            point.bias -= at.cache.mean_residual;
            let point = objective.source.uncentred(point);
            at.move_to(&point);
            is_last &= is_last_correction(step.rounded(), point.coef.rounded(), &hessian.norms);
            at.cache.coef = point.coef;
        }
        is_last
    }
}

impl JointRule<FromMoments> for Newton {
    fn targets(&self) -> usize {
        self.distance.steps.len()
    }

    fn step(
        &mut self,
        objective: &Objective<FromMoments>,
        positions: &mut [Position<FromMoments>],
        _: Context,
    ) -> Result<()> {
        for _ in 0..MOST_REFINEMENTS {
            let is_last = self.advance(objective, positions);
            if !self.distance.hessian.factor.is_rounded() {
                objective.evaluate_each(positions);
                break;
            }
            if is_last {
                objective.evaluate_after(&self.distance.steps, positions);
                break;
            }
            objective.evaluate_each(positions);
        }
        Ok(())
    }

    fn distance(
        &mut self,
        objective: &Objective<FromMoments>,
        positions: &mut [Position<FromMoments>],
        _: Context,
    ) -> Result<f64> {
        Ok(self.distance.measure(objective, positions))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::descent::driver::Descent;
    use crate::descent::stopping::{StopReason, Stopping};
    use crate::objective::{Penalty, Point};
    use crate::settings::Settings;
    use crate::solve::{Factor, Gram, System};
    use crate::testing::{gather, plane, workers};

    /// Descends on y = 7 + x₀ + 2x₁ + 3x₂ with the factor of a Hessian that `damage` has changed.
    fn descend(start: f64, damage: impl Fn(&mut Gram)) -> (StopReason, usize, f64) {
        let workers = workers();
        let mut gram = Gram::of(&gather(plane(30, 3).view()), true);
        let cx = Context { rows: None, workers: &workers };
        let mut objective = Objective::on_moments(
            gram.clone(),
            Penalty::new(&Settings::default(), 3),
            true,
            None,
            &workers,
        )
        .unwrap();
        damage(&mut gram);
        let factored = Arc::get_mut(objective.factored.as_mut().unwrap()).unwrap();
        factored.factor = Factor::of(System::plain(&gram), &workers).unwrap();

        let rule = Box::new(Newton::new(objective.hessian().unwrap().clone(), 1));
        let start = Point { coef: ndarray::Array1::from_elem(3, start), bias: start };
        let mut descent =
            Descent::new(objective, vec![start], vec![rule], Stopping::automatic(false), cx)
                .unwrap();
        let reason = descent.run(cx, |_| Ok(())).unwrap();
        let coef = descent.objective.line(descent.position(), true).coef.hi;
        let error = coef.iter().zip(1..).map(|(c, j)| (c - f64::from(j)).abs()).sum();
        (reason, descent.iteration(), error)
    }

    fn scale_diagonal(gram: &mut Gram, factor: f64) {
        (0..3).for_each(|j| gram.features.set(j, j, gram.features.get(j, j) * factor));
    }

    #[test]
    fn a_sound_factor_lands_in_one_step_and_from_very_far_in_a_few() {
        assert_eq!(descend(0.0, |_| ()), (StopReason::Converged, 1, 0.0));
        assert!(matches!(descend(1e70, |_| ()), (StopReason::Converged, 2..5, ..1e-11)));
    }

    #[test]
    fn a_slightly_damaged_factor_costs_steps_and_not_the_answer() {
        assert!(matches!(
            descend(0.0, |gram| scale_diagonal(gram, 1.1)),
            (StopReason::Converged, 8..20, ..1e-10)
        ));
    }

    #[test]
    fn a_factor_whose_steps_go_nowhere_is_not_believed() {
        assert_eq!(descend(0.0, |gram| scale_diagonal(gram, 1e40)).0, StopReason::MaxIter);
    }

    #[test]
    fn a_factor_that_drops_a_column_is_not_believed() {
        let copy_first = |gram: &mut Gram| {
            for (i, j) in [(1, 0), (0, 1), (1, 1), (1, 2), (2, 1)] {
                gram.features.set(
                    i,
                    j,
                    gram.features.get(if i == 1 { 0 } else { i }, if j == 1 { 0 } else { j }),
                );
            }
        };
        assert_eq!(descend(0.0, copy_first).0, StopReason::MaxIter);
        assert_eq!(descend(0.0, |gram| gram.features.set(1, 1, 0.0.into())).0, StopReason::MaxIter);
    }
}
