//! Where the descent starts.

use crate::objective::Objective;
use crate::settings::Init;

/// A point for each target. With `positive`, negative coefficients start at 0.
pub fn starting_points(
    init: &Init,
    objective: &Objective,
    random: &mut fastrand::Rng,
) -> Vec<Vec<f64>> {
    let (coordinates, features) = (&objective.coordinates, objective.features());
    let allowed = |coef: f64| if objective.penalty.positive { coef.max(0.0) } else { coef };
    let point = |target: usize| {
        let (coef, intercept): (Vec<f64>, f64) = match init {
            Init::Zeros => (vec![0.0; features], 0.0),
            Init::Constant(value) => (vec![allowed(*value); features], *value),
            Init::Given { coef, intercept } => {
                let own = &coef[target * features % coef.len()..][..features];
                (own.iter().copied().map(allowed).collect(), intercept[target % intercept.len()])
            }
            Init::Random => {
                // Uniform on (−1, 1) in the descent's own units, so that the data's don't matter.
                let size =
                    if coordinates.standardised { coordinates.target_size(target) } else { 1.0 };
                let mut draw = |scale: f64| (2.0 * random.f64() - 1.0) * size * scale.sqrt();
                let mut theta: Vec<_> =
                    objective.step_scales.iter().map(|&scale| draw(scale)).collect();
                theta[..features].iter_mut().for_each(|coef| *coef = allowed(*coef));
                return theta;
            }
        };
        coordinates.theta(&coef, intercept.into(), target)
    };
    (0..coordinates.targets()).map(point).collect()
}
