//! Newton's steps from a rough fit, which bring it so near the optimum that a narrow slab decides that.
//!
//! The check loss has no curvature, but its mean over many rows has: the products of the rows near the
//! fit, over the width that they lie in (Powell 1991).

use super::slab::Slab;
use super::weighted::{NewtonSystem, Regressors};
use crate::error::Result;
use crate::kernels::{Workers, dot, largest_size};
use crate::objective::Point;

pub struct Curvature {
    system: NewtonSystem,
    /// The count and the weight of the rows that are within `reach` of the fit.
    rows: usize,
    weight: f64,
    reach: f64,
}

pub struct NewtonStep {
    pub step: Point,
    /// About how many rows are nearer to the fit than the step moves it.
    pub rows_passed: f64,
}

impl Curvature {
    /// `near` has every row within some distance of the fit. `None` if they leave some coefficient open.
    pub fn of(near: &Slab, regressors: &Regressors) -> Result<Option<Self>> {
        let reach = largest_size(&near.residuals);
        let columns = regressors.basis.map_or(regressors.x.columns(), <[usize]>::len);
        let system =
            regressors.weighted(&near.weights)?.filter(|own| own.rank() == columns && reach > 0.0);
        Ok(system.map(|system| Self {
            system,
            rows: near.weights.len(),
            weight: near.weights.iter().sum(),
            reach,
        }))
    }

    /// `gradient` is that of the mean loss of all the rows, which have this `total` weight.
    pub fn step(&self, gradient: &Point, total: f64, workers: &Workers) -> Result<NewtonStep> {
        let mut sums = gradient.clone();
        sums.combine(gradient, |own, _| -2.0 * self.reach * total * own);
        let step = self.system.solve(&sums, &vec![0.0; sums.coef.len()], workers)?;
        let mean_square = (dot(step.coefs(), sums.coefs()) + step.bias * sums.bias) / self.weight;
        Ok(NewtonStep { step, rows_passed: self.rows as f64 * mean_square.sqrt() / self.reach })
    }
}
