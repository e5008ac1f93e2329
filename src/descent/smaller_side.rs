//! The curvature of a table with few rows for its columns, factored in float64 on its smaller side.
//!
//! On the n×n side every correction is a sum of rows, so the answer is that of least norm.

use std::sync::Arc;

use super::row_side::row_side;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, TwoWordSlice, TwoWordVec, dot};
use crate::moments::{KeptRows, rough_products};
use crate::objective::{Context, FinePoint, FromRows, Squared};
use crate::solve::is_clear;

type Objective = crate::objective::Objective<FromRows<Squared>>;

/// Float64 centres the rows well enough only within this ratio of weights, and of a column's mean
/// to its spread.
const MOST_CONTRAST: f64 = 1e8;
/// A column with so little part in a random null vector may be one that the data identify.
const LEAST_NULL_SHARE: f64 = 1e-9;

pub struct SmallerSide {
    kept: Arc<KeptRows>,
    factor: RoundedCholesky,
    /// On the n×n side, each column's weight in the norm that is least: 1, or 1 over its ridge.
    scales: Option<Vec<f64>>,
    /// The square root of each row's share of the weight.
    roots: Vec<f64>,
    zeros: Vec<f64>,
    has_ridge: bool,
}

impl SmallerSide {
    /// `None` if the rank or the digits are in any doubt. Every column must have a ridge, or none.
    pub fn new(kept: Arc<KeptRows>, objective: &Objective, cx: Context) -> Result<Option<Self>> {
        let (weights, coordinates) = (&objective.source.weights, &objective.coordinates);
        let varying = coordinates.spreads.iter().filter(|&&spread| spread > 0.0).count();
        let heaviest = weights.values.iter().copied().fold(0.0, f64::max);
        let is_near = |(origin, &spread): (&f64, &f64)| {
            spread == 0.0 || origin.abs() <= MOST_CONTRAST * spread
        };
        if weights.live_rows().any(|i| MOST_CONTRAST * weights.values[i] < heaviest)
            || !coordinates.origin.iter().zip(&coordinates.spreads).all(is_near)
        {
            return Ok(None);
        }
        let mut side = Self {
            kept,
            factor: RoundedCholesky::default(),
            scales: None,
            roots: weights.values.iter().map(|weight| (weight / weights.total).sqrt()).collect(),
            zeros: vec![0.0; weights.values.len()],
            has_ridge: objective.penalty.covers(0),
        };
        let is_sound = if weights.live < varying + usize::from(coordinates.fit_intercept) {
            side.load_rows(objective, cx)? && (side.has_ridge || side.identifies_none(objective))
        } else {
            varying == objective.features() && side.load_columns(objective, cx)?
        };
        Ok(is_sound.then_some(side))
    }

    /// That of X, unless a ridge hides it.
    pub fn rank(&self, fit_intercept: bool) -> Option<usize> {
        (!self.has_ridge)
            .then(|| self.factor.basis.len() - usize::from(self.scales.is_some() && fit_intercept))
    }

    fn load_columns(&mut self, objective: &Objective, cx: Context) -> Result<bool> {
        let (rows, coordinates, l2) = (cx.rows()?, &objective.coordinates, &objective.penalty.l2);
        let mut origin = coordinates.origin.clone();
        origin.resize(rows.columns(), 0.0);
        let (products, total) =
            (rough_products(rows, &origin, cx.workers)?, objective.source.weights.total);
        let entry = |i: usize, j: usize| {
            products[(i + 1, j + 1)].hi / total + if i == j { l2[j] } else { 0.0 }
        };
        let columns: Vec<_> = (0..objective.features()).collect();
        let noise = columns
            .iter()
            .map(|&j| noise(objective, rows.precision(j).epsilon, j) / entry(j, j))
            .sum();
        is_clear(&mut self.factor, &columns, entry, noise, cx.workers)
    }

    fn load_rows(&mut self, objective: &Objective, cx: Context) -> Result<bool> {
        let (rows, spreads) = (cx.rows()?, &objective.coordinates.spreads);
        let scale = |(&spread, &l2): (&f64, &f64)| match (spread > 0.0, self.has_ridge) {
            (false, _) => 0.0,
            (true, true) => l2.recip(),
            (true, false) => 1.0,
        };
        let scales: Vec<_> = spreads.iter().zip(&objective.penalty.l2).map(scale).collect();
        let products = row_side(&scales, objective, cx)?;
        let live: Vec<_> = objective.source.weights.live_rows().collect();
        let trace: f64 = live.iter().map(|&i| products[(i, i)].hi).sum();
        // Centred rows add up to 0. That direction gets an average curvature, and no step.
        let centring = f64::from(objective.coordinates.fit_intercept) * trace / live.len() as f64;
        let entry = |i: usize, j: usize| {
            products[(i, j)].hi
                + centring * self.roots[i] * self.roots[j]
                + f64::from(self.has_ridge && i == j)
        };
        let noise: f64 = scales
            .iter()
            .enumerate()
            .map(|(j, scale)| scale * noise(objective, rows.precision(j).epsilon, j))
            .sum();
        let noise = live.iter().map(|&i| noise * self.roots[i].powi(2) / entry(i, i)).sum();
        self.scales = Some(scales);
        Ok(live.iter().all(|&i| entry(i, i).is_normal())
            && is_clear(&mut self.factor, &live, entry, noise, cx.workers)?)
    }

    /// Whether every column has a part in the null space. Nearly always it has.
    fn identifies_none(&self, objective: &Objective) -> bool {
        let (mut random, spreads) = (fastrand::Rng::with_seed(0), &objective.coordinates.spreads);
        let mut vector = FinePoint {
            coef: spreads.iter().map(|_| random.f64() + 1.0).collect(),
            level: TwoWord::ZERO,
        };
        for _ in 0..2 {
            let errors = self.errors(objective, &vector, None);
            vector.add_scaled(
                -1.0,
                &self.correction(objective, &vector, &errors, &mut self.zeros.clone()),
            );
        }
        vector.coef.rounded().iter().all(|entry| entry.abs() > LEAST_NULL_SHARE)
    }

    fn column(&self, j: usize) -> TwoWordSlice<'_> {
        TwoWordSlice { hi: self.kept.column(j), lo: &self.zeros }
    }

    /// `ŷ − y` for each row. Without a target, `ŷ`.
    pub(super) fn errors(
        &self,
        objective: &Objective,
        point: &FinePoint,
        target: Option<usize>,
    ) -> TwoWordVec {
        let coordinates = &objective.coordinates;
        let terms = || {
            point
                .coef
                .iter()
                .zip(&coordinates.origin)
                .enumerate()
                .filter(|(_, (coef, _))| coef.hi != 0.0)
        };
        let at_zero = point.level + target.map_or(0.0, |t| coordinates.target_origin(t))
            - terms().map(|(_, (coef, &origin))| coef * origin).sum::<TwoWord>();
        let mut errors: TwoWordVec = self.zeros.iter().map(|_| at_zero).collect();
        terms().for_each(|(j, (coef, _))| errors.add_scaled(coef, &self.column(j)));
        target
            .inspect(|t| errors.add_scaled(-TwoWord::ONE, &self.column(objective.features() + t)));
        errors
    }

    /// `Σᵢ scores[i] · [x − origin, 1]`.
    fn sums(&self, objective: &Objective, scores: &TwoWordVec) -> FinePoint {
        let (level, origin) = (scores.iter().sum::<TwoWord>(), &objective.coordinates.origin);
        let coef = origin
            .iter()
            .enumerate()
            .map(|(j, &origin)| self.column(j).dot(scores) - level * origin)
            .collect();
        FinePoint { coef, level: level * f64::from(objective.coordinates.fit_intercept) }
    }

    pub(super) fn gradient(
        &self,
        objective: &Objective,
        point: &FinePoint,
        errors: &TwoWordVec,
    ) -> FinePoint {
        let weights = &objective.source.weights;
        let scores = errors
            .iter()
            .zip(&weights.values)
            .map(|(error, &weight)| error * weight / weights.total)
            .collect();
        let mut gradient = self.sums(objective, &scores);
        for (j, &l2) in objective.penalty.l2.iter().enumerate() {
            gradient.coef.set(j, gradient.coef.get(j) + point.coef.get(j) * l2);
        }
        gradient
    }

    /// What to take from a point with these errors. On the n×n side, `dual` holds the multiples of
    /// the rows that make up the point, and is corrected too.
    pub(super) fn correction(
        &self,
        objective: &Objective,
        point: &FinePoint,
        errors: &TwoWordVec,
        dual: &mut [f64],
    ) -> FinePoint {
        let Some(scales) = &self.scales else {
            let mut step = self.gradient(objective, point, errors);
            self.factor.solve(&mut step.coef.hi, &mut Vec::new());
            step.coef.lo.fill(0.0);
            return step;
        };
        let centre = |values: &mut [f64]| {
            let mean = f64::from(objective.coordinates.fit_intercept) * dot(values, &self.roots);
            values.iter_mut().zip(&self.roots).for_each(|(value, root)| *value -= mean * root);
            mean
        };
        let shortfall = |((error, &root), dual): ((TwoWord, &f64), &f64)| {
            (error * root + f64::from(self.has_ridge) * dual).hi
        };
        let mut step: Vec<_> = errors.iter().zip(&self.roots).zip(&*dual).map(shortfall).collect();
        let level = centre(&mut step).into();
        self.factor.solve(&mut step, &mut Vec::new());
        centre(&mut step);
        dual.iter_mut().zip(&step).for_each(|(dual, step)| *dual -= step);
        let scores =
            step.iter().zip(&self.roots).map(|(&step, &root)| TwoWord::from(step) * root).collect();
        let sums = self.sums(objective, &scores).coef;
        FinePoint {
            coef: sums.iter().zip(scales).map(|(sum, &scale)| sum * scale).collect(),
            level,
        }
    }
}

/// The mean square of a column's rounding. A ridge keeps its dtype's from being fitted.
fn noise(objective: &Objective, epsilon: f64, j: usize) -> f64 {
    let epsilon = if objective.penalty.covers(j) { epsilon.min(f64::EPSILON) } else { epsilon };
    (epsilon.max(f64::EPSILON)
        * objective.coordinates.spreads[j].hypot(objective.coordinates.origin[j]))
    .powi(2)
}
