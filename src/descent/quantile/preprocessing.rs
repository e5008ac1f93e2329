//! Comes near the optimum by a sample and Newton's steps, and then solves exactly for a slab of rows around
//! the fit. Where that fails, as among ties, it takes a larger sample and slab, and at last all the rows.

use std::ops::Range;

use ndarray::Array2;

use super::interior_point::{Sign, Solution, minimise};
use super::slab::{Glob, Sizes, Slab, nearest, sample};
use super::smoothed::{Curvature, NewtonStep};
use super::weighted::Regressors;
use crate::descent::minimise::Accuracy;
use crate::error::{Result, zeros};
use crate::kernels::{ColumnsMut, positions, vectorised};
use crate::objective::{Check, Context, FromRows, Objective, Point, Position};
use crate::plan::slab_pays;
use crate::solve::Roles;
use crate::table::Table;

/// After so many slabs have misplaced rows, all the rows are the quicker way.
const MOST_SLABS: usize = 4;
/// A slab has this many times the rows that the next of Newton's steps would pass.
const SLAB_MARGIN: f64 = 4.5;
/// Those steps go on while each is at most this share of the one before.
const LEAST_PROGRESS: f64 = 0.5;
/// Residuals round by up to this many times float64's precision of their terms.
const ROUNDINGS: f64 = 16.0;

/// A row this many typical residuals from the fit stays on its side.
const FARTHEST_RESIDUAL: f64 = 1e3;

pub type Quantiles = Objective<FromRows<Check>>;
pub type At = Position<FromRows<Check>>;

/// What the next step is.
enum Phase {
    Pilot,
    /// After the first, with its curvature and the rows that the last one passed.
    Newton {
        curvature: Option<Box<Curvature>>,
        rows_passed: f64,
    },
    Sample,
    /// So many are `done`, of which the first had this `size`.
    Slab {
        done: usize,
        size: usize,
    },
    All,
}

pub struct Preprocessing {
    roles: Roles,
    /// The kept columns that may move, unless they all may.
    basis: Option<Vec<usize>>,
    phase: Phase,
    has_stepped: bool,
    has_sampled: bool,
    has_solved_all: bool,
    /// The rows of the last slab.
    slab: Vec<usize>,
    /// Where the duals of the last step say that each row lies. A sample's say nothing.
    sides: Vec<Sign>,
    /// The rows that lie elsewhere.
    misplaced: Vec<usize>,
    /// The gradient that those duals give, in standardised units. It is infinite if the last step came up
    /// against a glob, whose dual is then not that of its rows' side.
    imbalance: f64,
}

/// No row's terms are larger than this many of their spreads, so no residual rounds by more.
fn rounding(objective: &Quantiles, at: &At) -> f64 {
    let Objective { coordinates, source, .. } = objective;
    let terms = coordinates.norm(at.point.coefs()) * (source.weights.live as f64).sqrt();
    ROUNDINGS * f64::EPSILON * (terms + at.point.bias.abs() + coordinates.target_size(at.target))
}

/// Once a step has found the outliers of y, their size can only cost digits.
fn rein_in(residuals: &mut [f64], objective: &Quantiles, at: &At) {
    let size = |row: usize| Some(at.estimate.residuals[row].abs()).filter(|&own| own > 0.0);
    let most = FARTHEST_RESIDUAL * objective.source.weights.rough_median(size).unwrap_or(0.0);
    for residual in residuals {
        *residual = residual.clamp(-most, most);
    }
}

impl Preprocessing {
    pub fn new(roles: Roles, basis: Option<Vec<usize>>) -> Self {
        Self {
            roles,
            basis,
            phase: Phase::Pilot,
            has_stepped: false,
            has_sampled: false,
            has_solved_all: false,
            slab: Vec::new(),
            sides: Vec::new(),
            misplaced: Vec::new(),
            imbalance: 0.0,
        }
    }

    fn sizes(&self, objective: &Quantiles, at: &At) -> Sizes {
        let FromRows { weights, loss } = &objective.source;
        Sizes::new(weights.live, self.roles.layout.width + 1, loss.quantiles[at.target])
    }

    /// The next of Newton's steps. `None` once they have done what they can, which sets the next phase.
    fn newton(&mut self, objective: &Quantiles, at: &At, cx: Context) -> Result<Option<Point>> {
        let Phase::Newton { ref mut curvature, rows_passed: before } = self.phase else {
            return Ok(None);
        };
        let mut curvature = curvature.take();
        let weights = &objective.source.weights;
        let sizes = self.sizes(objective, at);
        if curvature.is_none() {
            let residuals = &at.estimate.residuals;
            let rows = nearest(residuals, weights, sizes.curvature, 0.0);
            let own = rows.iter().map(|&row| -residuals[row]).collect();
            let near =
                Slab::of(cx.rows()?.x, &objective.coordinates.origin, &rows, own, weights, &[])?;
            curvature = self
                .on_copy(&near.x, cx, |regressors| Curvature::of(&near, regressors))?
                .map(Box::new);
        }
        self.phase = Phase::Sample;
        let Some(curvature) = curvature else { return Ok(None) };

        let NewtonStep { step, rows_passed } =
            curvature.step(&at.gradient, weights.total, cx.workers)?;
        let size = SLAB_MARGIN * rows_passed;
        if size > sizes.narrow as f64 && rows_passed <= LEAST_PROGRESS * before {
            self.phase = Phase::Newton { curvature: Some(curvature), rows_passed };
            return Ok(Some(step));
        }
        if size <= sizes.slab as f64 {
            #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
            // It is positive, and small.
            let size = sizes.narrow.max(size as usize);
            self.phase = Phase::Slab { done: 0, size };
        }
        Ok(None)
    }

    /// Whether a glob stopped the last step only because it was reined in, as one with an outlier in X can.
    fn is_held_back(&self) -> bool {
        self.imbalance.is_infinite() && self.misplaced.is_empty()
    }

    /// The rows of this step, unless they are all. It leaves a phase that can't go on.
    fn pick(&mut self, objective: &Quantiles, at: &At, x: &Table) -> Option<Vec<usize>> {
        let weights = &objective.source.weights;
        let sizes = self.sizes(objective, at);
        let residuals = &at.estimate.residuals;
        let pays = |first, second| slab_pays(first, second, weights.live, x, &self.roles);
        match self.phase {
            Phase::Pilot if sizes.pilot < sizes.sample && pays(sizes.pilot, sizes.curvature) => {
                Some(sample(weights, sizes.pilot))
            }
            Phase::Sample if pays(sizes.sample, sizes.slab) => {
                self.sides.clear();
                self.has_sampled = true;
                Some(sample(weights, sizes.sample))
            }
            Phase::Slab { done: 0, size } => {
                let rounding = rounding(objective, at);
                self.sides = vec![Sign::On; residuals.len()];
                let rows = self.sides.iter_mut().zip(residuals);
                vectorised(
                    #[inline(always)]
                    move || {
                        for (side, &residual) in rows {
                            let off = if residual < 0.0 { Sign::Above } else { Sign::Below };
                            *side = if residual.abs() <= rounding { Sign::On } else { off };
                        }
                    },
                );
                Some(nearest(residuals, weights, size, rounding))
            }
            // A rare level that the slab lacks upsets the whole fit, but its own rows the most.
            Phase::Slab { done: done @ ..MOST_SLABS, size }
                if (done == 1 || self.misplaced.len() <= size) && !self.is_held_back() =>
            {
                let by_size =
                    |&a: &usize, &b: &usize| residuals[b].abs().total_cmp(&residuals[a].abs());
                if self.misplaced.len() > size / 2 {
                    self.misplaced.select_nth_unstable_by(size / 2, by_size);
                }
                let mut rows = std::mem::take(&mut self.slab);
                rows.extend(self.misplaced.iter().take(size / 2));
                rows.sort_unstable();
                rows.dedup();
                Some(rows)
            }
            Phase::Pilot | Phase::Slab { .. } if !self.has_sampled => {
                self.phase = Phase::Sample;
                self.pick(objective, at, x)
            }
            _ => {
                self.phase = Phase::All;
                None
            }
        }
    }

    /// `y − ŷ`. A first fit begins at y's median, since `init` may be too far to leave them digits.
    fn residuals_of(
        &self,
        rows: &[usize],
        objective: &Quantiles,
        at: &mut At,
        cx: Context,
    ) -> Result<Vec<f64>> {
        let mut residuals = zeros(rows.len())?;
        if !self.has_stepped || matches!(self.phase, Phase::Sample) {
            at.point.clear();
            let origin = [objective.coordinates.target_origin(at.target)];
            cx.rows()?.y.of_columns(&[at.target])?.read_picked(
                rows,
                &origin,
                ColumnsMut::single(&mut residuals),
            );
            return Ok(residuals);
        }
        residuals.iter_mut().zip(rows).for_each(|(own, &row)| *own = -at.estimate.residuals[row]);
        Ok(residuals)
    }

    /// Works on a slab's columns, which are too short to share among threads.
    fn on_copy<T>(&self, x: &Array2<f64>, cx: Context, work: impl FnOnce(&Regressors) -> T) -> T {
        work(&Regressors {
            x: &x.view().into(),
            picked: None,
            origin: &vec![0.0; x.ncols()],
            roles: &Roles::plain(x.ncols(), self.roles.fit_intercept),
            basis: self.basis.as_deref(),
            workers: &cx.workers.serial(),
        })
    }

    /// Also says whether the optimum has come up against a glob.
    fn solve(
        &self,
        rows: &[usize],
        objective: &Quantiles,
        at: &mut At,
        cx: Context,
    ) -> Result<(Solution, bool)> {
        let FromRows { weights, loss } = &objective.source;
        let quantile = loss.quantiles[at.target];
        let x = cx.rows()?.x;
        let origin = &objective.coordinates.origin;
        let mut residuals = self.residuals_of(rows, objective, at, cx)?;

        if let Phase::All = self.phase {
            // The first step on all the rows takes them as they are, since one may be an outlier in X too.
            if self.has_solved_all {
                rein_in(&mut residuals, objective, at);
            }
            let picked = (rows.len() < x.rows()).then_some(rows);
            let whole = Regressors {
                x,
                picked,
                origin,
                roles: &self.roles,
                basis: self.basis.as_deref(),
                workers: cx.workers,
            };
            let weights: Vec<_> = rows.iter().map(|&row| weights.values[row]).collect();
            return Ok((minimise(&whole, residuals, weights, quantile, Accuracy::Exact)?, false));
        }

        let is_slab = matches!(self.phase, Phase::Slab { .. });
        let mut others = Vec::new();
        if is_slab {
            let overshoots = &at.estimate.residuals;
            others = Glob::of_each_side(
                x,
                origin,
                rows,
                &self.sides,
                overshoots,
                &weights.values,
                cx.workers,
            )?;
        }
        let Slab { x, mut residuals, weights } =
            Slab::of(x, origin, rows, residuals, weights, &others)?;
        if is_slab {
            rein_in(&mut residuals, objective, at);
        }
        let accuracy =
            if let Phase::Pilot = self.phase { Accuracy::Inexact } else { Accuracy::Exact };
        let optimum = self.on_copy(&x, cx, |regressors| {
            minimise(regressors, residuals, weights, quantile, accuracy)
        })?;
        let mut globs = others.iter().zip(&optimum.sides[rows.len()..]);
        let has_met_glob = globs.any(|(glob, &side)| glob.side != Sign::On && glob.side != side);
        Ok((optimum, has_met_glob))
    }

    /// A dependent column is in balance as far as the data's rounding lets it be.
    fn measure(&self, imbalance: &Point, objective: &Quantiles) -> f64 {
        let Objective { coordinates, source, .. } = objective;
        let kept = self.roles.kept();
        let is_held = |place: &usize| {
            let own = self.basis.as_ref().zip(kept.binary_search(place).ok());
            own.is_some_and(|(basis, j)| basis.binary_search(&j).is_err())
        };
        let slopes = coordinates
            .varying()
            .filter(|j| !is_held(j))
            .map(|j| imbalance.coef[j] / coordinates.spreads[j]);
        let bias = coordinates.fit_intercept.then_some(imbalance.bias);
        slopes.chain(bias).map(f64::abs).fold(0.0, f64::max) / source.weights.total
    }

    /// It leaves the residuals and the gradient stale.
    pub fn step(&mut self, objective: &Quantiles, at: &mut At, cx: Context) -> Result<()> {
        if let Some(step) = self.newton(objective, at, cx)? {
            at.point.combine(&step, |own, change| own + change);
            return Ok(());
        }
        let picked = self.pick(objective, at, cx.rows()?.x);
        let is_all = picked.is_none();
        let rows = picked.unwrap_or_else(|| objective.source.weights.live_rows().collect());
        let (Solution { step, sides, imbalance }, has_met_glob) =
            self.solve(&rows, objective, at, cx)?;
        at.point.combine(&step, |own, change| own + change);
        // Where y is mostly one value, the answer is flat, and not just nearly so.
        let noise = ROUNDINGS * f64::EPSILON * objective.coordinates.target_size(at.target);
        let spreads = objective.coordinates.spreads.iter().chain([&1.0]);
        for (own, spread) in at.point.coef.iter_mut().chain([&mut at.point.bias]).zip(spreads) {
            *own = if (*own * spread).abs() <= noise { 0.0 } else { *own };
        }
        if is_all {
            self.sides = vec![Sign::On; at.estimate.residuals.len()];
            self.has_solved_all = true;
        }
        if !self.sides.is_empty() {
            rows.iter().zip(sides).for_each(|(&row, side)| self.sides[row] = side);
        }
        self.slab = if is_all { Vec::new() } else { rows };
        self.imbalance =
            if has_met_glob { f64::INFINITY } else { self.measure(&imbalance, objective) };
        self.has_stepped = true;
        self.phase = match self.phase {
            Phase::Pilot => Phase::Newton { curvature: None, rows_passed: f64::MAX },
            Phase::Sample => Phase::Slab { done: 0, size: self.sizes(objective, at).slab },
            Phase::Slab { done, size } => Phase::Slab { done: done + 1, size },
            Phase::Newton { .. } | Phase::All => Phase::All,
        };
        Ok(())
    }

    /// At the optimum the duals are in balance, and each row lies where they say.
    pub fn distance(&mut self, objective: &Quantiles, at: &At) -> f64 {
        if self.sides.is_empty() {
            return f64::MAX;
        }
        let residuals = &at.estimate.residuals;
        let rounding = rounding(objective, at);
        let miss = |row: usize| self.sides[row].miss(residuals[row]) - rounding;
        let is_misplaced = move |(side, &residual): (&Sign, &f64)| side.miss(residual) > rounding;
        let in_run = |run: Range<usize>| {
            self.sides[run.clone()].iter().zip(&residuals[run]).map(is_misplaced)
        };
        self.misplaced = positions(residuals.len(), in_run);

        let worst = self.misplaced.iter().map(|&row| miss(row)).fold(0.0, f64::max);
        let size = |row: usize| Some(residuals[row].abs()).filter(|&own| own > rounding);
        let typical = (worst > 0.0).then(|| objective.source.weights.rough_median(size)).flatten();
        self.imbalance.max(worst / typical.unwrap_or(1.0))
    }
}
