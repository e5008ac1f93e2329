//! On one face of its penalty, the objective is a quadratic. This takes Newton's step on that, in
//! two words, as far as the face allows.

use super::face::{Breakpoint, first_breakpoint, project};
use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::objective::{Context, FromMoments, Objective, Penalty, Position};
use crate::solve::{Dependence, Factor, Gram, System, Workspace};

/// The shares of Newton's step that the projected search tries.
const TRIAL_LENGTHS: [f64; 5] = [1.0, 0.5, 0.25, 0.1, 0.03];
/// A coefficient this near a kink, beside the others, is off it only by rounding.
const KINK_ROUNDING: f64 = 1e-26;
/// A sum of slopes this small beside its terms is their rounding.
const FLAT: f64 = 1e-12;
/// Exchanges leave noise in a null vector of up to this many times the relations' error...
const NOISE_GROWTH: f64 = 1e3;
/// ...and no entry above this share of the largest is taken for that.
const MOST_NOISE: f64 = 1e-4;

#[derive(Default)]
pub struct FaceNewton {
    /// The equations with the sum as a row, if there is one.
    with_sum: Option<Gram>,
}

impl FaceNewton {
    /// Moves to the best point of the present face, or of one at its edge, and evaluates it.
    pub fn minimise(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        cx: Context,
    ) -> Result<()> {
        if self.with_sum.is_none() {
            self.with_sum = objective.penalty.with_sum_as_row(&objective.source.gram);
        }
        while !self.step(objective, at, cx)? {}
        objective.evaluate(at, cx)
    }

    /// Returns whether it arrived. If not, at least one more coefficient is now at a kink.
    fn step(
        &self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        cx: Context,
    ) -> Result<bool> {
        cx.workers.check()?;
        let Objective { source, penalty, .. } = objective;
        let gram = &*source.gram;
        let coef = at.point.coefs();
        let columns: Vec<_> =
            (0..gram.size()).filter(|&j| !penalty.is_at_kink(j, coef[j])).collect();
        let system = System {
            gram: self.with_sum.as_ref().unwrap_or(gram),
            columns: Some(&columns),
            ridge: penalty.curvature(),
        };
        let factor = Factor::of(system, cx.workers)?;
        if let Some(sparser) = follow_null_directions(&factor.dependence, objective, coef, cx)? {
            at.move_to(&source.with_best_bias(sparser, at.target));
            return Ok(false);
        }

        let products = gram.targets.row(at.target);
        let pulled = products
            .iter()
            .enumerate()
            .map(|(j, product)| product - gram.weight * penalty.slope_on_face(j, coef[j]));
        let mut goal: TwoWordVec = pulled.collect();
        // A coefficient that a bound holds away from 0 still predicts.
        let held = || Penalty::support(coef).filter(|&j| penalty.is_at_kink(j, coef[j]));
        held().for_each(|j| goal.add_scaled((-coef[j]).into(), &gram.features.row(j)));
        let work = &mut Workspace::default();
        let mut solve = |side: &mut TwoWordVec| {
            factor.solve(system, side, work);
            factor.minimise_norm(system, side, work);
        };
        solve(&mut goal);
        held().for_each(|j| goal.set(j, coef[j].into()));
        penalty.meet_sum(&columns, &mut goal, solve);

        let direction = || columns.iter().map(|&j| (j, goal.hi[j] - coef[j]));
        let Some(breakpoint) =
            first_breakpoint(coef, direction(), penalty).filter(|b| b.length < 1.0)
        else {
            snap_to_kinks(objective, &mut goal);
            project(coef, &mut goal, None, penalty);
            at.move_to(&source.with_best_bias(goal, at.target));
            return Ok(true);
        };

        // Stopping at the first breakpoint is sure to help. A longer step reaches many kinks at once, if it does.
        let try_length = |length: f64| {
            let moved = advanced(coef, direction(), Breakpoint { length, ..breakpoint }, objective);
            objective.position(at.target, source.with_best_bias(moved, at.target).rounded(), cx)
        };
        let mut best = try_length(breakpoint.length)?;
        // Its projection onto the face would break a sum.
        let lengths = TRIAL_LENGTHS.into_iter().filter(|_| penalty.is_separable());
        for length in lengths.filter(|&length| length > breakpoint.length) {
            let trial = try_length(length)?;
            if trial.loss < best.loss {
                best = trial;
            }
        }
        *at = best;
        Ok(false)
    }
}

fn snap_to_kinks(objective: &Objective<FromMoments>, coef: &mut TwoWordVec) {
    let rounding = KINK_ROUNDING * objective.coordinates.norm(coef.rounded());
    for (j, &spread) in objective.coordinates.spreads.iter().enumerate() {
        let penalty = &objective.penalty;
        // A constant column fits nothing, so it stays as near 0 as it may.
        if spread == 0.0 && penalty.has_kink(j) {
            coef.set(j, penalty.clamp(j, 0.0).into());
        } else if let Some(kink) = penalty.nearest_kink(j, coef.hi[j])
            && (coef.hi[j] - kink).abs() * spread <= rounding
        {
            coef.set(j, kink.into());
        }
    }
}

fn advanced(
    coef: &[f64],
    direction: impl Iterator<Item = (usize, f64)>,
    end: Breakpoint,
    objective: &Objective<FromMoments>,
) -> TwoWordVec {
    let mut moved: TwoWordVec = coef.iter().copied().collect();
    direction.for_each(|(j, change)| moved.hi[j] += end.length * change);
    project(coef, &mut moved, Some(end), &objective.penalty);
    moved
}

/// Where free columns are dependent, the L1 penalty can fall with no change in the fit. Follows
/// each such direction until a coefficient reaches a kink, as the simplex method does. `None` if
/// there is no such direction.
fn follow_null_directions(
    found: &Dependence,
    objective: &Objective<FromMoments>,
    coef: &[f64],
    cx: Context,
) -> Result<Option<TwoWordVec>> {
    if found.relations.is_empty() {
        return Ok(None);
    }
    let penalty = &objective.penalty;
    let spreads = &objective.coordinates.spreads;
    let mut dependence = found.clone();
    let noise = (NOISE_GROWTH * dependence.relative_error).clamp(FLAT, MOST_NOISE);
    let mut moved: Option<TwoWordVec> = None;
    for relation in (0..dependence.relations.len()).rev() {
        cx.workers.check()?;
        let mut direction: Vec<_> = dependence.null_vector(relation).collect();
        if moved.is_some() {
            let size = |&(j, change): &(usize, f64)| change.abs() * spreads[j];
            let largest = direction.iter().map(size).fold(0.0, f64::max);
            direction.retain(|entry| size(entry) > noise * largest);
        }
        let coef = moved.as_ref().map_or(coef, TwoWordVec::rounded);
        let slopes =
            || direction.iter().map(|&(j, change)| change * penalty.slope_on_face(j, coef[j]));
        let slope: f64 = slopes().sum();
        if slope.abs() <= FLAT * slopes().map(f64::abs).sum::<f64>() {
            continue;
        }
        let downhill = || direction.iter().map(|&(j, change)| (j, -slope.signum() * change));
        // A tie may have left another coefficient at its kink, and then that one blocks at once.
        let at_kink = downhill().find(|&(j, _)| penalty.is_at_kink(j, coef[j]));
        let blocked =
            at_kink.map(|(column, _)| Breakpoint { length: 0.0, column, kink: coef[column] });
        let Some(breakpoint) = blocked.or_else(|| first_breakpoint(coef, downhill(), penalty))
        else {
            continue;
        };
        moved = Some(advanced(coef, downhill(), breakpoint, objective));
        if let Some(place) = dependence.basis.iter().position(|&j| j == breakpoint.column) {
            dependence.exchange(relation, place);
        }
        dependence.swap_remove(relation);
    }
    Ok(moved)
}
