//! The curvature of a table with few rows for its columns, factored in float64 on its smaller side.
//!
//! On the n×n side every correction is a sum of rows, so the answer is that of least norm.

use std::sync::Arc;

use super::row_side::RowSide;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, TwoWordSlice, TwoWordVec, dot};
use crate::objective::{Context, FinePoint, Penalty, SquaredRows};
use crate::solve::clear_factor;
use crate::state::{RetainedRows, rough_products};

type Objective = crate::objective::Objective<SquaredRows>;

/// Float64 centres the rows well enough only within this ratio of weights, and of a column's mean
/// to its spread.
const MOST_RATIO: f64 = 1e8;
/// A column with so little part in a random null vector may be one that the data identify.
const LEAST_NULL_SHARE: f64 = 1e-9;
/// One projection on the null space leaves the factor's error, and a second takes that out.
const PROJECTIONS: usize = 2;

pub struct SmallerSide {
    retained: Arc<RetainedRows>,
    side: SideFactor,
    /// The low words of any kept column.
    zeros: Vec<f64>,
    has_ridge: bool,
    live_rows: usize,
}

enum SideFactor {
    Columns(RoundedCholesky),
    Rows {
        side: RowSide,
        /// Each column's weight in the norm that is least: 1, or 1 over its ridge.
        scales: Vec<f64>,
    },
}

impl SmallerSide {
    /// `None` if the rank or the digits are in any doubt. Every column must have a ridge, or none.
    pub fn new(
        retained: Arc<RetainedRows>,
        objective: &Objective,
        cx: Context,
    ) -> Result<Option<Self>> {
        if !can_centre(objective) {
            return Ok(None);
        }
        let weights = &objective.source.weights;
        let varying = objective.coordinates.varying().count();
        let has_ridge = objective.penalty.has_curvature();
        let has_null_space =
            weights.live < varying + usize::from(objective.coordinates.fit_intercept);
        let side = if has_null_space {
            SideFactor::of_rows(objective, has_ridge, cx)?
        } else if varying == objective.features() {
            SideFactor::of_columns(objective, cx)?
        } else {
            None
        };
        let Some(side) = side else { return Ok(None) };
        let zeros = vec![0.0; weights.values.len()];
        let found = Self { retained, side, zeros, has_ridge, live_rows: weights.live };
        Ok((has_ridge || !has_null_space || found.identifies_none(objective)).then_some(found))
    }

    /// That of X, unless a ridge hides it.
    pub fn rank(&self, fit_intercept: bool) -> Option<usize> {
        (!self.has_ridge).then(|| match &self.side {
            SideFactor::Columns(factor) => factor.basis.len(),
            SideFactor::Rows { .. } => self.live_rows - usize::from(fit_intercept),
        })
    }

    /// Whether every column has a part in the null space. Nearly always it has.
    fn identifies_none(&self, objective: &Objective) -> bool {
        let mut random = fastrand::Rng::with_seed(0);
        let coef = (0..objective.features()).map(|_| random.f64() + 1.0).collect();
        let mut vector = FinePoint { coef, bias: TwoWord::ZERO };
        for _ in 0..PROJECTIONS {
            let residuals = self.residuals(objective, &vector, None);
            let seen = self.correction(objective, &vector, &residuals, &mut self.zeros.clone());
            vector.add_scaled(-1.0, &seen);
        }
        vector.coef.rounded().iter().all(|entry| entry.abs() > LEAST_NULL_SHARE)
    }

    fn column(&self, j: usize) -> TwoWordSlice<'_> {
        TwoWordSlice { hi: self.retained.column(j), lo: &self.zeros }
    }

    /// `ŷ − y` for each row. Without a target, `ŷ`.
    pub(super) fn residuals(
        &self,
        objective: &Objective,
        point: &FinePoint,
        target: Option<usize>,
    ) -> TwoWordVec {
        let coordinates = &objective.coordinates;

        let at_origin = point.coef.dot_floats(&coordinates.origin);
        let intercept =
            point.bias + target.map_or(0.0, |t| coordinates.target_origin(t)) - at_origin;
        let mut residuals: TwoWordVec = self.zeros.iter().map(|_| intercept).collect();
        for j in Penalty::support(point.coef.rounded()) {
            residuals.add_scaled(point.coef.get(j), &self.column(j));
        }
        if let Some(target) = target {
            residuals.subtract(&self.column(objective.features() + target));
        }
        residuals
    }

    /// `Σᵢ scores[i] · [x − origin, 1]`.
    fn sums(&self, objective: &Objective, scores: &TwoWordVec) -> FinePoint {
        let total: TwoWord = scores.iter().sum();
        let origin = objective.coordinates.origin.iter().enumerate();
        let coef = origin.map(|(j, &origin)| self.column(j).dot(scores) - total * origin).collect();
        FinePoint { coef, bias: total * f64::from(objective.coordinates.fit_intercept) }
    }

    pub(super) fn gradient(
        &self,
        objective: &Objective,
        point: &FinePoint,
        residuals: &TwoWordVec,
    ) -> FinePoint {
        let weights = &objective.source.weights;
        let rows = residuals.iter().zip(&weights.values);
        let scores = rows.map(|(residual, &weight)| residual * weight / weights.total).collect();
        let mut gradient = self.sums(objective, &scores);
        objective.penalty.add_smooth_slopes(&point.coef, TwoWord::ONE, &mut gradient.coef);
        gradient
    }

    /// What to take from a point with these residuals. On the n×n side, `dual` holds the multiples
    /// of the rows that make up the point, and is corrected too.
    pub(super) fn correction(
        &self,
        objective: &Objective,
        point: &FinePoint,
        residuals: &TwoWordVec,
        dual: &mut [f64],
    ) -> FinePoint {
        match &self.side {
            SideFactor::Columns(factor) => {
                let mut step = self.gradient(objective, point, residuals);
                factor.solve(&mut step.coef.hi);
                step.coef.lo.fill(0.0);
                step
            }
            SideFactor::Rows { side: RowSide { factor, roots }, scales } => {
                let centre = |values: &mut [f64]| {
                    let mean = f64::from(objective.coordinates.fit_intercept) * dot(values, roots);
                    values.iter_mut().zip(roots).for_each(|(value, root)| *value -= mean * root);
                    mean
                };
                let shortfall = |i: usize| {
                    (residuals.get(i) * roots[i] + f64::from(self.has_ridge) * dual[i]).hi
                };
                let mut step: Vec<_> = (0..roots.len()).map(shortfall).collect();
                let bias = centre(&mut step).into();
                factor.solve(&mut step);
                centre(&mut step);
                dual.iter_mut().zip(&step).for_each(|(dual, step)| *dual -= step);
                let scores = (0..roots.len()).map(|i| TwoWord::from(step[i]) * roots[i]).collect();
                let sums = self.sums(objective, &scores).coef;
                let coef = sums.iter().zip(scales).map(|(sum, &scale)| sum * scale).collect();
                FinePoint { coef, bias }
            }
        }
    }
}

impl SideFactor {
    fn of_columns(objective: &Objective, cx: Context) -> Result<Option<Self>> {
        let rows = cx.rows()?;
        let mut origin = objective.coordinates.origin.clone();
        origin.resize(rows.columns(), 0.0);
        let products = rough_products(rows, &origin, cx.workers)?;
        let total = objective.source.weights.total;
        let ridge = objective.penalty.curvature();
        let entry = |i: usize, j: usize| {
            products[(i + 1, j + 1)].hi / total + if i == j { ridge[j] } else { 0.0 }
        };
        let columns: Vec<_> = (0..objective.features()).collect();
        let relative_noise =
            |j: usize| noise(objective, rows.precision(j).epsilon, j) / entry(j, j);
        let noise = (0..objective.features()).map(relative_noise).sum();
        Ok(clear_factor(&columns, entry, noise, cx.workers)?.map(Self::Columns))
    }

    fn of_rows(objective: &Objective, has_ridge: bool, cx: Context) -> Result<Option<Self>> {
        let rows = cx.rows()?;
        let mut scales = vec![0.0; objective.features()];
        for j in objective.coordinates.varying() {
            scales[j] = if has_ridge { objective.penalty.curvature()[j].recip() } else { 1.0 };
        }
        let scaled_noise = |j: usize| scales[j] * noise(objective, rows.precision(j).epsilon, j);
        let noise = (0..objective.features()).map(scaled_noise).sum();
        let side = RowSide::new(objective, &scales, has_ridge, noise, cx)?;
        Ok(side.map(|side| Self::Rows { side, scales }))
    }
}

fn can_centre(objective: &Objective) -> bool {
    let Objective { source, coordinates, .. } = objective;
    let weights = &source.weights;
    let heaviest = weights.values.iter().copied().fold(0.0, f64::max);
    let is_near = |j: usize| coordinates.origin[j].abs() <= MOST_RATIO * coordinates.spreads[j];
    weights.live_rows().all(|i| MOST_RATIO * weights.values[i] >= heaviest)
        && coordinates.varying().all(is_near)
}

/// The mean square of a column's rounding. A ridge keeps its dtype's from being fitted.
fn noise(objective: &Objective, epsilon: f64, j: usize) -> f64 {
    let Objective { penalty, coordinates, .. } = objective;
    let epsilon = if penalty.covers(j) { f64::EPSILON } else { epsilon.max(f64::EPSILON) };
    (epsilon * coordinates.spreads[j].hypot(coordinates.origin[j])).powi(2)
}
