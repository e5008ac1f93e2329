//! Where the descent starts.

use ndarray::Array1;

use crate::objective::{FinePoint, Objective, Point, Source};
use crate::settings::Init;

/// A point for each target. With `positive`, negative coefficients start at 0.
pub fn starting_points<S: Source>(
    init: &Init,
    objective: &Objective<S>,
    random: &mut fastrand::Rng,
) -> Vec<Point> {
    let (coordinates, features) = (&objective.coordinates, objective.features());
    let allowed =
        |(j, coef): (usize, f64)| if objective.penalty.positive[j] { coef.max(0.0) } else { coef };
    let point = |target: usize| {
        let line = match init {
            Init::Zeros => FinePoint::zeros(features),
            Init::Constant(value) => (&Point {
                coef: Array1::from_shape_fn(features, |j| allowed((j, *value))),
                level: *value,
            })
                .into(),
            Init::Given { coef, intercept } => FinePoint {
                coef: coef
                    .row(target.min(coef.nrows() - 1))
                    .iter()
                    .copied()
                    .enumerate()
                    .map(allowed)
                    .collect(),
                level: intercept[target.min(intercept.len() - 1)].into(),
            },
            Init::Random => {
                // Uniform on (−1, 1) in the descent's own units, so that the data's don't matter.
                let size =
                    if coordinates.standardised { coordinates.target_size(target) } else { 1.0 };
                let mut draw = |scale: f64| (2.0 * random.f64() - 1.0) * size * scale.sqrt();
                let scales = &objective.step_scales;
                return Point {
                    coef: scales
                        .coef
                        .iter()
                        .map(|&scale| draw(scale))
                        .enumerate()
                        .map(allowed)
                        .collect(),
                    level: draw(scales.level),
                };
            }
        };
        coordinates.point(line, target).rounded()
    };
    (0..coordinates.targets()).map(point).collect()
}
