//! The optima for a falling sequence of penalties, each found from the one before.

use super::l1::{LawsonHanson, PassiveSet, Rounds, descend_on_working_sets, working_set};
use super::minimise::{Solution, minimise};
use super::subproblem::gather_columns;
use crate::error::Result;
use crate::objective::{
    Context, FinePoint, FromMoments, Objective, Penalty, Point, Position, Source, SquaredRows,
};
use crate::plan::{path_exchanges, room_on_path};

/// A ridge's path runs from this many times all the curvature, where next to nothing is fitted,
/// to this share of any column's own, where next to nothing is shrunk.
const HIGHEST_RIDGE: f64 = 1e2;
const LOWEST_RIDGE: f64 = 1e-4;
/// A lasso's path ends at this share of its first alpha. A short table would be interpolated there,
/// so its path ends sooner.
const LOWEST_LASSO: f64 = 1e-3;
const LOWEST_SHORT_LASSO: f64 = 1e-2;
/// It begins this much above the alpha that lets the first column in, lest rounding should.
const JUST_ABOVE: f64 = 1.0 + 1e-13;
/// A penalty lets a column in if this correlation with y would do, and it shrinks it by this share.
const FAINT_CORRELATION: f64 = 0.02;
const MILD_SHRINKAGE: f64 = 0.1;

/// Only rounding could keep one alpha's working set changing for longer.
const MOST_ROUNDS: usize = 30;
/// A violation below this share of y's size is the rounding of a pass in float64.
const LEAST_VIOLATION: f64 = 1e-12;

pub trait PathSolver {
    fn alpha_range(&self, is_short: bool, cx: Context) -> Result<AlphaRange>;

    /// Moves each target's line to its optimum, and says whether all arrived.
    fn advance(&mut self, alpha: f64, lines: &mut [FinePoint], cx: Context) -> Result<bool>;

    /// The objective at an alpha of 1, if it is a quadratic on moments.
    fn quadratic(&self) -> Option<&Objective<FromMoments>> {
        None
    }
}

/// The alphas that are worth a look.
pub struct AlphaRange {
    pub top: f64,
    pub bottom: f64,
    /// Above this, the penalty may still shut out a column that matters.
    pub opening: f64,
}

fn or_one(alpha: f64) -> f64 {
    if alpha.is_normal() { alpha } else { 1.0 }
}

impl AlphaRange {
    /// Each curvature is a column's variance over its ridge at an alpha of 1.
    pub(super) fn of_ridge(curvatures: impl Iterator<Item = f64>) -> Self {
        let curvatures: Vec<_> = curvatures.collect();
        Self {
            top: HIGHEST_RIDGE * or_one(curvatures.iter().sum()),
            bottom: LOWEST_RIDGE * or_one(curvatures.into_iter().fold(f64::INFINITY, f64::min)),
            opening: f64::INFINITY,
        }
    }

    /// `base` has the penalty of an alpha of 1.
    fn of<S: Source>(base: &Objective<S>, is_short: bool, cx: Context) -> Result<Self> {
        let Objective { penalty, coordinates, .. } = base;
        let variance = |j: usize| coordinates.spreads[j].powi(2);
        if !(0..base.features()).any(|j| penalty.has_slope(j)) {
            return Ok(Self::of_ridge(
                coordinates.varying().map(|j| variance(j) / penalty.curvature()[j]),
            ));
        }
        let mut first_entry = 0.0f64;
        let mut size = 0.0f64;
        for target in 0..coordinates.targets() {
            // Where the heaviest penalty leaves the coefficients, and the loss's own slopes there.
            let mut at = Position::new(target, Point::zeros(base.features()));
            penalty.confine(at.point.coefs_mut(), base.step_scales.coefs());
            base.source.evaluate(coordinates, &mut at, cx)?;
            let entry = |j: usize| penalty.entry_factor(j, at.gradient.coef[j]);
            first_entry = coordinates.varying().map(entry).fold(first_entry, f64::max);
            size = size.max(coordinates.target_size(target));
        }
        let opening = |j: usize| {
            let entry =
                penalty.factor_to_hold(j, FAINT_CORRELATION * coordinates.spreads[j] * size);
            entry.min(MILD_SHRINKAGE * variance(j) / penalty.curvature()[j])
        };
        let top = or_one(first_entry * JUST_ABOVE);
        Ok(Self {
            top,
            bottom: top * if is_short { LOWEST_SHORT_LASSO } else { LOWEST_LASSO },
            opening: coordinates.varying().map(opening).fold(f64::INFINITY, f64::min),
        })
    }
}

pub struct OnMoments {
    base: Objective<FromMoments>,
    /// A lasso's curvature doesn't change with alpha, so each target keeps its factor.
    passive_sets: Vec<Option<PassiveSet>>,
}

impl OnMoments {
    pub fn new(base: Objective<FromMoments>) -> Self {
        Self { passive_sets: (0..base.coordinates.targets()).map(|_| None).collect(), base }
    }
}

impl PathSolver for OnMoments {
    fn quadratic(&self) -> Option<&Objective<FromMoments>> {
        self.base.penalty.is_smooth().then_some(&self.base)
    }

    fn alpha_range(&self, is_short: bool, cx: Context) -> Result<AlphaRange> {
        AlphaRange::of(&self.base, is_short, cx)
    }

    fn advance(&mut self, alpha: f64, lines: &mut [FinePoint], cx: Context) -> Result<bool> {
        let mut objective = self.base.with_penalty(self.base.penalty.scaled(alpha));
        let is_smooth = objective.penalty.is_smooth();
        let has_curvature = objective.penalty.has_curvature();
        let suits_exchanges = !is_smooth && objective.penalty.is_separable();
        if is_smooth {
            objective.factor(None, cx.workers)?;
        }
        let mut have_arrived = true;
        for (target, (line, passive)) in lines.iter_mut().zip(&mut self.passive_sets).enumerate() {
            let support = Penalty::support(line.coef.rounded()).count();
            if suits_exchanges && path_exchanges(support, has_curvature) {
                let mut coef = line.coef.rounded().to_vec();
                objective.penalty.confine(&mut coef, objective.step_scales.coefs());
                let known = passive.take().filter(|_| !has_curvature);
                *passive = LawsonHanson::run(&objective, target, &mut coef, known, cx.workers)?;
                let point = objective.source.with_best_bias(coef.into_iter().collect(), target);
                *line = objective.coordinates.line(point, target);
                if passive.is_some() {
                    continue;
                }
            }
            let solution = minimise(objective.clone(), target, std::mem::take(line), cx)?;
            *line = solution.line;
            have_arrived &= solution.is_optimal;
        }
        Ok(have_arrived)
    }
}

/// Solves on the moments of a working set, for as long as no other column would enter.
pub struct OnRows {
    base: Objective<SquaredRows>,
    /// For each target.
    gathered: Vec<Option<WorkingMoments>>,
}

struct WorkingMoments {
    columns: Vec<usize>,
    solver: OnMoments,
}

impl OnRows {
    pub fn new(base: Objective<SquaredRows>) -> Self {
        Self { gathered: (0..base.coordinates.targets()).map(|_| None).collect(), base }
    }
}

impl PathSolver for OnRows {
    fn alpha_range(&self, is_short: bool, cx: Context) -> Result<AlphaRange> {
        AlphaRange::of(&self.base, is_short, cx)
    }

    fn advance(&mut self, alpha: f64, lines: &mut [FinePoint], cx: Context) -> Result<bool> {
        let base = &self.base;
        let objective = base.with_penalty(base.penalty.scaled(alpha));
        let mut have_arrived = true;
        for (target, (line, gathered)) in lines.iter_mut().zip(&mut self.gathered).enumerate() {
            if !objective.penalty.is_smooth() {
                let mut rounds =
                    PathRounds { base, alpha, gathered, rounds: 0, has_arrived: false };
                rounds.run(&objective, target, line, cx)?;
                if rounds.has_arrived {
                    continue;
                }
                *gathered = None;
            }
            let solution = minimise(objective.clone(), target, std::mem::take(line), cx)?;
            *line = solution.line;
            have_arrived &= solution.is_optimal;
        }
        Ok(have_arrived)
    }
}

/// One target's way to the next alpha, on working sets.
struct PathRounds<'a> {
    base: &'a Objective<SquaredRows>,
    alpha: f64,
    gathered: &'a mut Option<WorkingMoments>,
    rounds: usize,
    has_arrived: bool,
}

impl PathRounds<'_> {
    fn run(
        &mut self,
        objective: &Objective<SquaredRows>,
        target: usize,
        line: &mut FinePoint,
        cx: Context,
    ) -> Result<()> {
        let start = objective.start(line.clone(), target).rounded();
        let mut at = Position::new(target, start);
        let columns = if let Some(gathered) = self.gathered {
            gathered.columns.clone()
        } else {
            objective.evaluate(&mut at, cx)?;
            let Some(room) = self.room(&at) else { return Ok(()) };
            working_set(objective, &at, room)
        };
        descend_on_working_sets(objective, &mut at, columns, self, cx)?;
        *line = objective.coordinates.line(at.fine_point(), target);
        Ok(())
    }

    fn room(&self, at: &Position<SquaredRows>) -> Option<usize> {
        let support = Penalty::support(at.point.coefs()).count();
        room_on_path(support).filter(|_| self.rounds < MOST_ROUNDS)
    }
}

impl Rounds<SquaredRows> for PathRounds<'_> {
    fn solve(
        &mut self,
        _: &Objective<SquaredRows>,
        columns: &[usize],
        target: usize,
        mut line: FinePoint,
        cx: Context,
    ) -> Result<Solution> {
        self.rounds += 1;
        if self.gathered.as_ref().is_none_or(|gathered| gathered.columns != columns) {
            *self.gathered = gather_columns(self.base, columns, target, cx)?.map(|gram| {
                let base = Objective::unfactored(gram, self.base.penalty.of_columns(columns));
                WorkingMoments { columns: columns.to_vec(), solver: OnMoments::new(base) }
            });
        }
        let Some(WorkingMoments { solver, .. }) = self.gathered else {
            return Ok(Solution::unmoved(line));
        };
        let is_optimal = solver.advance(self.alpha, std::slice::from_mut(&mut line), cx)?;
        Ok(Solution { line, is_optimal })
    }

    fn review(
        &mut self,
        objective: &Objective<SquaredRows>,
        columns: &[usize],
        at: &mut Position<SquaredRows>,
        is_optimal: bool,
        cx: Context,
    ) -> Result<Option<usize>> {
        if !is_optimal {
            return Ok(None);
        }
        objective.evaluate(at, cx)?;
        let least = LEAST_VIOLATION * objective.coordinates.target_size(at.target);
        let holds =
            |j: usize| objective.violation(j, at.point.coef[j], at.gradient.coef[j]).abs() <= least;
        self.has_arrived =
            (0..objective.features()).all(|j| holds(j) || columns.binary_search(&j).is_ok());
        Ok(if self.has_arrived { None } else { self.room(at) })
    }
}
