//! The objective's second derivatives, which set the learning rate.

use faer::{Mat, Side};

use super::context::Context;
use super::penalised::Objective;
use super::point::Point;
use super::source::Source;
use crate::error::Result;

/// The largest eigenvalue is the first to settle, and each step may cost a pass over the rows.
const MOST_LANCZOS_STEPS: usize = 50;
/// Lanczos's method ends once a step adds this share to the eigenvalue.
const SETTLED: f64 = 1e-9;

impl<S: Source> Objective<S> {
    /// The largest eigenvalue of the Hessian as the steps see it, by Lanczos's method.
    /// Its inverse is a safe rate, and every rate above twice that diverges.
    pub fn largest_curvature(&self, cx: Context) -> Result<f64> {
        // The diagonal's sum bounds the eigenvalue; dividing by it keeps squares from overflowing.
        let coordinates = &self.coordinates;
        let mut trace = self.step_scales.bias;
        for (j, ridge) in self.penalty.curvature().iter().enumerate() {
            trace += self.step_scales.coef[j]
                * (coordinates.spreads[j].powi(2) + coordinates.offsets[j].powi(2) + ridge);
        }
        if trace == 0.0 {
            return Ok(f64::MIN_POSITIVE);
        }
        let zeros = Point::zeros(self.features());
        let [mut roots, mut previous, mut current, mut direction] =
            std::array::from_fn(|_| zeros.clone());
        roots.combine(&self.step_scales, |_, scale| scale.sqrt() / trace.sqrt());

        let mut random = fastrand::Rng::with_seed(0);
        let mut draw = || random.f64() - 0.5;
        let mut next = Point { coef: zeros.coef.mapv(|_| draw()), bias: draw() };
        let steps = MOST_LANCZOS_STEPS.min(self.features() + 1);
        let mut tridiagonal = Mat::zeros(steps + 1, steps);
        let mut largest = 0.0;
        let mut length = next.dot(&next).sqrt();
        for step in 0..steps {
            cx.workers.check()?;
            std::mem::swap(&mut previous, &mut current);
            current.combine(&next, |_, next| next / length);
            direction.assign(&current);
            direction.combine(&roots, |entry, root| entry * root);
            self.hessian_times(&direction, &mut next, cx)?;
            let along = direction.dot(&next);
            next.combine(&roots, |curved, root| root * curved);
            next.combine(&current, |next, current| next - along * current);
            next.combine(&previous, |next, previous| next - length * previous);
            length = next.dot(&next).sqrt();
            tridiagonal[(step, step)] = along;
            tridiagonal[(step + 1, step)] = length;

            let values = tridiagonal
                .submatrix(0, 0, step + 1, step + 1)
                .self_adjoint_eigenvalues(Side::Lower);
            let estimate = values.map_or(1.0, |values| values[step]);
            let gain = estimate - largest;
            largest = estimate;
            if gain.min(length) <= SETTLED * largest {
                break;
            }
        }
        Ok(if largest > 0.0 { largest * trace } else { trace })
    }

    /// A bound below the Hessian's eigenvalues in standardised units, from the ridge term alone.
    pub fn least_curvature(&self) -> f64 {
        let ridge = self.penalty.curvature();
        let share = |j: usize| ridge[j] / (self.coordinates.spreads[j].powi(2) + ridge[j]);
        self.coordinates.varying().map(share).fold(1.0, f64::min)
    }
}
