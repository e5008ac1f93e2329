//! The optima for a falling sequence of penalties, each found from the one before.

use super::pivots::{Basis, Pivots};
use super::subproblem::{Subproblem, minimise};
use crate::error::Result;
use crate::objective::{
    Context, FinePoint, FromMoments, FromRows, Objective, Position, Source, Squared,
};

/// With more nonzero coefficients than these, a wide table's moments are not worth keeping.
const MOST_WORKING: usize = 1024;
const FEWEST_SPARE: usize = 128;
const MOST_WORKING_SETS: usize = 30;
/// A violation below this share of y's spread is the rounding of a pass in float64.
const LEAST_VIOLATION: f64 = 1e-12;

/// A penalty lets a column in if this correlation with y would do, and it shrinks it by this share.
const FAINT_CORRELATION: f64 = 0.02;
const MILD_SHRINKAGE: f64 = 0.1;

pub trait Walk {
    /// The highest and the lowest alpha worth a look, and the one above which the penalty may
    /// still shut out a column that matters.
    fn span(&self, is_short: bool, cx: Context) -> Result<[f64; 3]>;

    /// Moves each target's line to its optimum, and says whether all arrived.
    fn advance(&mut self, alpha: f64, lines: &mut [FinePoint], cx: Context) -> Result<bool>;
}

/// `unit` has the penalty of an alpha of 1.
fn span<S: Source>(unit: &Objective<S>, is_short: bool, cx: Context) -> Result<[f64; 3]> {
    let (penalty, spreads) = (&unit.penalty, &unit.coordinates.spreads);
    let varying = || (0..unit.features()).filter(|&j| spreads[j] > 0.0);
    let or_one = |alpha: f64| if alpha.is_normal() { alpha } else { 1.0 };
    if penalty.l1[0] == 0.0 {
        // From well above all the curvature, to well below any column's own.
        let curvatures = || varying().map(|j| spreads[j].powi(2) / penalty.l2[j]);
        let least = curvatures().fold(f64::INFINITY, f64::min);
        return Ok([1e2 * or_one(curvatures().sum()), 1e-4 * or_one(least), f64::INFINITY]);
    }
    let mut top = 0.0f64;
    for target in 0..unit.coordinates.targets() {
        let at = unit.position(target, FinePoint::zeros(unit.features()).rounded(), cx)?;
        let pull = |j: usize| {
            if penalty.positive[j] { -at.gradient.coef[j] } else { at.gradient.coef[j].abs() }
        };
        top = varying().map(|j| pull(j) / penalty.l1[j]).fold(top, f64::max);
    }
    // A hair higher, so that rounding leaves no coefficient in.
    let top = or_one(top * (1.0 + 1e-13));
    let size = (0..unit.coordinates.targets())
        .map(|t| unit.coordinates.target_size(t))
        .fold(0.0, f64::max);
    let opening = |j: usize| {
        (FAINT_CORRELATION * spreads[j] * size / penalty.l1[j])
            .min(MILD_SHRINKAGE * spreads[j].powi(2) / penalty.l2[j])
    };
    Ok([
        top,
        top * if is_short { 1e-2 } else { 1e-3 },
        varying().map(opening).fold(f64::INFINITY, f64::min),
    ])
}

pub struct OnMoments {
    unit: Objective<FromMoments>,
    /// A lasso's curvature doesn't change with alpha, so each target keeps its factor.
    bases: Vec<Option<Basis>>,
}

impl OnMoments {
    pub fn new(unit: Objective<FromMoments>) -> Self {
        Self { bases: (0..unit.coordinates.targets()).map(|_| None).collect(), unit }
    }
}

impl Walk for OnMoments {
    fn span(&self, is_short: bool, cx: Context) -> Result<[f64; 3]> {
        span(&self.unit, is_short, cx)
    }

    fn advance(&mut self, alpha: f64, lines: &mut [FinePoint], cx: Context) -> Result<bool> {
        let mut objective = self.unit.with_penalty(self.unit.penalty.scaled(alpha));
        let (is_smooth, is_lasso) = (objective.penalty.is_smooth(), objective.penalty.l2[0] == 0.0);
        if is_smooth {
            objective.factor(None, cx.workers)?;
        }
        let mut have_arrived = true;
        for (target, (line, basis)) in lines.iter_mut().zip(&mut self.bases).enumerate() {
            let is_few =
                || line.coef.rounded().iter().filter(|&&coef| coef != 0.0).count() <= FEWEST_SPARE;
            if !is_smooth && (is_lasso || is_few()) {
                let mut coef = line.coef.rounded().to_vec();
                *basis = Pivots::run(
                    &objective,
                    target,
                    &mut coef,
                    basis.take().filter(|_| is_lasso),
                    cx.workers,
                )?;
                let point = objective.source.with_best_level(coef.into_iter().collect(), target);
                *line = objective.coordinates.line(point, target);
            }
            if basis.take_if(|_| !is_lasso).is_none() && basis.is_none() {
                let found = minimise(objective.clone(), target, std::mem::take(line), cx)?;
                (*line, have_arrived) = (found.line, have_arrived && found.is_optimal);
            }
        }
        Ok(have_arrived)
    }
}

/// Walks on the moments of a working set, for as long as no other column would enter.
pub struct OnRows {
    unit: Objective<FromRows<Squared>>,
    working: Vec<Option<(Vec<usize>, OnMoments)>>,
}

impl OnRows {
    pub fn new(unit: Objective<FromRows<Squared>>) -> Self {
        Self { working: (0..unit.coordinates.targets()).map(|_| None).collect(), unit }
    }

    /// Returns whether it reached the optimum.
    fn screen(
        &mut self,
        objective: &Objective<FromRows<Squared>>,
        alpha: f64,
        target: usize,
        line: &mut FinePoint,
        cx: Context,
    ) -> Result<bool> {
        let least = LEAST_VIOLATION * objective.coordinates.target_size(target);
        for _ in 0..MOST_WORKING_SETS {
            if let Some((columns, walk)) = &mut self.working[target] {
                let mut part = [FinePoint {
                    coef: columns.iter().map(|&j| line.coef.get(j)).collect(),
                    level: line.level,
                }];
                if !walk.advance(alpha, &mut part, cx)? {
                    break;
                }
                columns
                    .iter()
                    .zip(part[0].coef.iter())
                    .for_each(|(&j, coef)| line.coef.set(j, coef));
                line.level = part[0].level;
            }
            let mut at =
                Position::new(target, objective.coordinates.point(line.clone(), target).rounded());
            objective.evaluate(&mut at, cx)?;
            let holds = |j: usize| objective.violation(j, at.gradient.coef[j]).abs() <= least;
            if let Some((columns, _)) = &self.working[target]
                && (0..objective.features()).all(|j| holds(j) || columns.binary_search(&j).is_ok())
            {
                return Ok(true);
            }
            let nonzero = at.point.coef.iter().filter(|&&coef| coef != 0.0).count();
            if nonzero > MOST_WORKING {
                break;
            }
            let columns = objective.working_set(&at, FEWEST_SPARE + nonzero / 2);
            let (x, penalty) =
                (cx.rows()?.x.of_columns(&columns)?, self.unit.penalty.of_columns(&columns));
            let Some(gram) = Subproblem::of(objective, &x, target, &penalty).gram(cx)? else {
                break;
            };
            self.working[target] =
                Some((columns, OnMoments::new(Objective::unfactored(gram, penalty))));
        }
        self.working[target] = None;
        Ok(false)
    }
}

impl Walk for OnRows {
    fn span(&self, is_short: bool, cx: Context) -> Result<[f64; 3]> {
        span(&self.unit, is_short, cx)
    }

    fn advance(&mut self, alpha: f64, lines: &mut [FinePoint], cx: Context) -> Result<bool> {
        let objective = self.unit.with_penalty(self.unit.penalty.scaled(alpha));
        let mut have_arrived = true;
        for (target, line) in lines.iter_mut().enumerate() {
            if objective.penalty.is_smooth() || !self.screen(&objective, alpha, target, line, cx)? {
                let found = minimise(objective.clone(), target, std::mem::take(line), cx)?;
                (*line, have_arrived) = (found.line, have_arrived && found.is_optimal);
            }
        }
        Ok(have_arrived)
    }
}
