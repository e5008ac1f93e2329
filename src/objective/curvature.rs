//! The objective's second derivatives, which set the learning rate.

use faer::{Mat, Side};

use super::{Context, Errors, Objective, Source};
use crate::error::Result;
use crate::kernels::dot;

impl Objective {
    /// Writes the Hessian times `direction`. For Huber loss it is that of squared loss, its bound.
    pub fn curve(&self, direction: &[f64], out: &mut [f64], cx: Context) -> Result<()> {
        match &self.source {
            Source::Moments(quadratic) => quadratic.curve(direction, out),
            Source::Rows(rows) | Source::Huber(rows, _) => {
                rows.sweep(
                    Errors { theta: direction, target: None, coordinates: &self.coordinates },
                    out,
                    cx,
                )?;
            }
        }
        self.complete(direction, out);
        Ok(())
    }

    /// The largest eigenvalue of the Hessian as the steps see it, by Lanczos's method.
    /// Its inverse is a safe rate, and every rate above twice that diverges.
    pub fn largest_curvature(&self, cx: Context) -> Result<f64> {
        const MOST_STEPS: usize = 50;
        // The diagonal's sum bounds the eigenvalue; dividing by it keeps squares from overflowing.
        let coordinates = &self.coordinates;
        let mut trace = self.step_scales[self.features()];
        for (j, l2) in self.penalty.l2.iter().enumerate() {
            trace += self.step_scales[j]
                * (coordinates.spreads[j].powi(2) + coordinates.offsets[j].powi(2) + l2);
        }
        if trace == 0.0 {
            return Ok(f64::MIN_POSITIVE);
        }
        let roots: Vec<_> =
            self.step_scales.iter().map(|scale| scale.sqrt() / trace.sqrt()).collect();

        let mut random = fastrand::Rng::with_seed(0);
        let mut next: Vec<_> = roots.iter().map(|_| random.f64() - 0.5).collect();
        let (mut current, mut curved) = (vec![0.0; roots.len()], vec![0.0; roots.len()]);
        let (mut tridiagonal, mut largest) = (Mat::zeros(MOST_STEPS + 1, MOST_STEPS), 0.0);
        let mut length = dot(&next, &next).sqrt();
        for step in 0..MOST_STEPS.min(roots.len()) {
            cx.workers.check()?;
            let previous =
                std::mem::replace(&mut current, next.iter().map(|v| v / length).collect());
            let direction: Vec<_> = current.iter().zip(&roots).map(|(v, root)| v * root).collect();
            self.curve(&direction, &mut curved, cx)?;
            let along = dot(&direction, &curved);
            for (j, next) in next.iter_mut().enumerate() {
                *next = roots[j] * curved[j] - along * current[j] - length * previous[j];
            }
            length = dot(&next, &next).sqrt();
            (tridiagonal[(step, step)], tridiagonal[(step + 1, step)]) = (along, length);

            let values = tridiagonal
                .submatrix(0, 0, step + 1, step + 1)
                .self_adjoint_eigenvalues(Side::Lower);
            let estimate = values.map_or(1.0, |values| values[step]);
            let gain = estimate - std::mem::replace(&mut largest, estimate);
            if gain.min(length) <= 1e-9 * largest {
                break;
            }
        }
        Ok(largest * trace)
    }
}
