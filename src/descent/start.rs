//! Where the descent starts.

use crate::objective::{FinePoint, Objective, Point, Source};
use crate::settings::Init;

/// A point for each target, which meets the constraints.
pub fn starting_points<S: Source>(
    init: &Init,
    objective: &Objective<S>,
    random: &mut fastrand::Rng,
) -> Vec<Point> {
    let point = |target: usize| match init {
        Init::Zeros => of_line(objective, target, |_| 0.0, 0.0),
        Init::Constant(value) => of_line(objective, target, |_| *value, *value),
        Init::Given { coef, intercept } => {
            // One line serves every target.
            let coef = coef.row(target.min(coef.nrows() - 1));
            of_line(objective, target, |j| coef[j], intercept[target.min(intercept.len() - 1)])
        }
        Init::Random => drawn(objective, target, random),
    };
    (0..objective.coordinates.targets()).map(point).collect()
}

fn of_line<S: Source>(
    objective: &Objective<S>,
    target: usize,
    coef: impl Fn(usize) -> f64,
    intercept: f64,
) -> Point {
    let mut line = FinePoint::zeros(objective.features());
    for j in 0..objective.features() {
        line.coef.hi[j] = coef(j);
    }
    objective.penalty.confine(&mut line.coef.hi, objective.step_scales.coefs());
    line.bias = intercept.into();
    objective.start(line, target).rounded()
}

/// Uniform on (−1, 1) in the descent's own units, so that the data's don't matter.
fn drawn<S: Source>(objective: &Objective<S>, target: usize, random: &mut fastrand::Rng) -> Point {
    let Objective { coordinates, penalty, step_scales, .. } = objective;
    let size = if coordinates.standardised { coordinates.target_size(target) } else { 1.0 };
    let mut draw = |scale: f64| (2.0 * random.f64() - 1.0) * size * scale.sqrt();
    let mut coef: Vec<_> = step_scales.coefs().iter().map(|&scale| draw(scale)).collect();
    penalty.confine(&mut coef, step_scales.coefs());
    Point { coef: coef.into(), bias: draw(step_scales.bias) }
}
