//! The objective's second derivatives, which set the learning rate.

use faer::{Mat, Side};

use super::{Context, Objective, Point, Source};
use crate::error::Result;

const MOST_LANCZOS_STEPS: usize = 50;
/// Lanczos's method ends once a step adds this share to the eigenvalue.
const SETTLED: f64 = 1e-9;

impl<S: Source> Objective<S> {
    /// Writes the Hessian times `direction`. For Huber loss it is that of squared loss, its bound.
    pub fn curve(&self, direction: &Point, out: &mut Point, cx: Context) -> Result<()> {
        self.source.curve(&self.coordinates, direction, out, cx)?;
        self.complete(direction, out);
        Ok(())
    }

    /// The largest eigenvalue of the Hessian as the steps see it, by Lanczos's method.
    /// Its inverse is a safe rate, and every rate above twice that diverges.
    pub fn largest_curvature(&self, cx: Context) -> Result<f64> {
        // The diagonal's sum bounds the eigenvalue; dividing by it keeps squares from overflowing.
        let coordinates = &self.coordinates;
        let mut trace = self.step_scales.level;
        for (j, l2) in self.penalty.l2.iter().enumerate() {
            trace += self.step_scales.coef[j]
                * (coordinates.spreads[j].powi(2) + coordinates.offsets[j].powi(2) + l2);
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
        let mut next = Point { coef: zeros.coef.mapv(|_| draw()), level: draw() };
        let steps = MOST_LANCZOS_STEPS.min(self.features() + 1);
        let (mut tridiagonal, mut largest) = (Mat::zeros(steps + 1, steps), 0.0);
        let mut length = next.dot(&next).sqrt();
        for step in 0..steps {
            cx.workers.check()?;
            std::mem::swap(&mut previous, &mut current);
            current.combine(&next, |_, next| next / length);
            direction.assign(&current);
            direction.combine(&roots, |entry, root| entry * root);
            self.curve(&direction, &mut next, cx)?;
            let along = direction.dot(&next);
            next.combine(&roots, |curved, root| root * curved);
            next.combine(&current, |next, current| next - along * current);
            next.combine(&previous, |next, previous| next - length * previous);
            length = next.dot(&next).sqrt();
            (tridiagonal[(step, step)], tridiagonal[(step + 1, step)]) = (along, length);

            let values = tridiagonal
                .submatrix(0, 0, step + 1, step + 1)
                .self_adjoint_eigenvalues(Side::Lower);
            let estimate = values.map_or(1.0, |values| values[step]);
            let gain = estimate - std::mem::replace(&mut largest, estimate);
            if gain.min(length) <= SETTLED * largest {
                break;
            }
        }
        Ok(largest * trace)
    }

    /// A bound below the Hessian's eigenvalues in standardised units, from the ridge term alone.
    pub fn least_curvature(&self) -> f64 {
        let columns = self.coordinates.spreads.iter().zip(&self.penalty.l2);
        let share = |(spread, l2): (&f64, &f64)| l2 / (spread * spread + l2);
        columns.filter(|(spread, _)| **spread > 0.0).map(share).fold(1.0, f64::min)
    }
}
