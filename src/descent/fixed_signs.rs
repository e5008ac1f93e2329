//! With its coefficients' signs fixed, an objective with an L1 penalty or bounds is a quadratic.
//! This takes Newton's step on that, as far as the signs allow.

use super::face::{Breakpoint, first_breakpoint, project};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec};
use crate::objective::{Context, FromMoments, Objective, Position};
use crate::solve::{Dependence, Factor, System, Workspace};

/// The shares of Newton's step that the projected search tries.
const TRIAL_LENGTHS: [f64; 5] = [1.0, 0.5, 0.25, 0.1, 0.03];
/// A coefficient this small beside the others is the rounding of an exact 0.
const ROUNDED_ZERO: f64 = 1e-26;
/// A sum of slopes this small beside its terms is their rounding.
const FLAT: f64 = 1e-12;
/// Exchanges leave noise in a null vector of up to this many times the relations' error...
const NOISE_GROWTH: f64 = 1e3;
/// ...and no entry above this share of the largest is taken for that.
const MOST_NOISE: f64 = 1e-4;

#[derive(Default)]
pub struct FixedSigns {
    factor: Factor,
    work: Workspace,
}

impl FixedSigns {
    /// Moves to the best point with the present signs, or with some of them 0, and evaluates it.
    pub fn minimise(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        cx: Context,
    ) -> Result<()> {
        while !self.step(objective, at, cx)? {}
        objective.evaluate(at, cx)
    }

    /// Returns whether it arrived. If not, at least one more coefficient is now zero.
    fn step(
        &mut self,
        objective: &Objective<FromMoments>,
        at: &mut Position<FromMoments>,
        cx: Context,
    ) -> Result<bool> {
        cx.workers.check()?;
        let (source, penalty) = (&objective.source, &objective.penalty);
        let (gram, coef) = (&*source.gram, at.point.coefs());
        let columns: Vec<_> =
            (0..gram.size()).filter(|&j| coef[j] != 0.0 || !penalty.has_corner(j)).collect();
        let system = System { gram, columns: Some(&columns), ridge: &penalty.l2 };
        self.factor.load(system, cx.workers)?;
        if let Some(sparser) = follow_null_directions(&self.factor.dependence, objective, coef, cx)?
        {
            at.move_to(&source.with_best_level(sparser, at.target));
            return Ok(false);
        }

        let products = gram.targets.row(at.target);
        let pulled = products
            .iter()
            .enumerate()
            .map(|(j, product)| product - gram.weight * penalty.l1[j].copysign(coef[j]));
        let mut goal: TwoWordVec = pulled.collect();
        self.factor.solve(system, &mut goal, &mut self.work);
        self.factor.minimise_norm(system, &mut goal, &mut self.work);
        let direction = || columns.iter().map(|&j| (j, goal.hi[j] - coef[j]));
        let Some(breakpoint) =
            first_breakpoint(coef, direction(), penalty).filter(|b| b.length < 1.0)
        else {
            let (spreads, size) =
                (&objective.coordinates.spreads, objective.coordinates.norm(goal.rounded()));
            for &j in &columns {
                if penalty.has_corner(j) && goal.hi[j].abs() * spreads[j] <= ROUNDED_ZERO * size {
                    goal.set(j, TwoWord::ZERO);
                }
            }
            project(coef, &mut goal, None, penalty);
            at.move_to(&source.with_best_level(goal, at.target));
            return Ok(true);
        };

        // Stopping at the first breakpoint is sure to help. A longer step zeroes many at once, if it does.
        let try_length = |length: f64| {
            let moved = advanced(coef, direction(), Breakpoint { length, ..breakpoint }, objective);
            objective.position(at.target, source.with_best_level(moved, at.target).rounded(), cx)
        };
        let mut best = try_length(breakpoint.length)?;
        for length in TRIAL_LENGTHS.into_iter().filter(|&length| length > breakpoint.length) {
            let trial = try_length(length)?;
            if trial.loss < best.loss {
                best = trial;
            }
        }
        *at = best;
        Ok(false)
    }
}

fn advanced(
    coef: &[f64],
    direction: impl Iterator<Item = (usize, f64)>,
    Breakpoint { length, column }: Breakpoint,
    objective: &Objective<FromMoments>,
) -> TwoWordVec {
    let mut moved: TwoWordVec = coef.iter().copied().collect();
    direction.for_each(|(j, change)| moved.hi[j] += length * change);
    project(coef, &mut moved, Some(column), &objective.penalty);
    moved
}

/// Where free columns are dependent, the L1 penalty can fall with no change in the fit. Follows
/// each such direction until a coefficient reaches zero, as the simplex method does. `None` if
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
    let (penalty, spreads, mut dependence) =
        (&objective.penalty, &objective.coordinates.spreads, found.clone());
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
            || direction.iter().map(|&(j, change)| change * penalty.l1[j].copysign(coef[j]));
        let slope: f64 = slopes().sum();
        if slope.abs() <= FLAT * slopes().map(f64::abs).sum::<f64>() {
            continue;
        }
        let downhill = || direction.iter().map(|&(j, change)| (j, -slope.signum() * change));
        // A tie may have left another coefficient at its corner, and then that one blocks at once.
        let at_corner = downhill().find(|&(j, _)| coef[j] == 0.0 && penalty.has_corner(j));
        let blocked = at_corner.map(|(column, _)| Breakpoint { length: 0.0, column });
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
