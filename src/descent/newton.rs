//! Newton's step: θ ← θ − Hessian⁻¹ · gradient. On a quadratic it lands on the minimum.

use std::sync::Arc;

use super::{Gradient, Rule};
use crate::error::Result;
use crate::objective::{Context, Factored, FromMoments, Objective, Position};
use crate::solve::Workspace;

pub struct Newton {
    hessian: Arc<Factored>,
    work: Workspace,
}

impl Newton {
    pub fn new(hessian: Arc<Factored>) -> Self {
        Self { hessian, work: Workspace::default() }
    }
}

impl Rule<FromMoments> for Newton {
    fn step(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        _: Context,
    ) -> Result<Gradient> {
        let (factor, system) = (&self.hessian.factor, self.hessian.system());
        // The gradient is in centred coordinates. There the level has a curvature of 1, and none in
        // common with the coefficients.
        let (mut point, mut step) =
            (objective.source.centred(at.fine_point()), objective.centred_gradient(at));
        factor.solve(system, &mut step.coef, &mut self.work);
        // Dependent columns get no step, so their part would otherwise stay where it started.
        factor.fold(&mut point.coef, &mut self.work);
        point.add_scaled(-1.0, &step);
        at.move_to(&objective.source.uncentred(point));
        Ok(Gradient::Stale)
    }
}
