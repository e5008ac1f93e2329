//! A ridge at every alpha and for every target, from one eigendecomposition.
//!
//! With D the penalty's curvature at an alpha of 1, the vectors have `WᵀDW = I` and `WᵀXᵀXW = Λ`. So
//! `(XᵀX + αD)⁻¹ = W (Λ + α)⁻¹ Wᵀ`. Its rounding is relative to the largest eigenvalue, which is
//! too coarse for small alphas on dependent or badly scaled columns. So each answer comes with an
//! estimate of its error, and is refined in two words or declined if that is too large.

use std::sync::Arc;

use faer::{Mat, MatMut};

use crate::error::{Result, require_memory};
use crate::kernels::{Eigen, TwoWordVec, Workers, bands, dot, lower_product, multiply, product};
use crate::objective::{FinePoint, FromMoments, Objective};
use crate::solve::{Gram, System, refine};

/// Up to this condition number, each round of refinement gains at least four digits.
const MOST_CONDITION: f64 = 1e11;
/// The standardised coefficients' relative error at which a single fit would stop.
const COEF_TOLERANCE: f64 = 1e-12;
/// Leaves a held-out error ten digits.
const ERROR_TOLERANCE: f64 = 1e-11;

pub struct Spectrum {
    gram: Arc<Gram>,
    /// The ridge at an alpha of 1.
    base: Vec<f64>,
    /// D is scaled by this, so that the values are near 1 whatever the columns' units.
    scale: f64,
    /// Rising. There is one for each column that varies, and at least one.
    values: Vec<f64>,
    /// A row for each feature, and a column for each value.
    vectors: Mat<f64>,
    /// `WᵀXᵀy`, a column for each target.
    along: Mat<f64>,
    /// Of the features.
    norms: Vec<f64>,
    /// Of the vectors, as standardised coefficients.
    lengths: Vec<f64>,
}

fn squares(values: &[f64]) -> f64 {
    dot(values, values)
}

fn column_dots(a: &Mat<f64>, b: &Mat<f64>) -> impl Iterator<Item = f64> {
    (0..a.ncols()).map(|j| dot(a.col_as_slice(j), b.col_as_slice(j)))
}

fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, f64::max)
}

impl Spectrum {
    /// A bound on the memory that one keeps.
    pub fn bytes(features: usize, targets: usize) -> usize {
        (24 * features + 512).saturating_mul(features + targets)
    }

    /// `base` has the ridge of an alpha of 1. `None` if no column varies, or the numbers overflow.
    pub fn new(base: &Objective<FromMoments>, workers: &Workers) -> Result<Option<Self>> {
        let gram = base.source.gram.clone();
        let size = gram.size();
        let targets = base.coordinates.targets();
        require_memory(4 * Self::bytes(size, targets))?;
        let base = base.penalty.curvature().to_vec();
        let norms: Vec<_> = (0..size).map(|j| gram.norm(j)).collect();
        let columns: Vec<_> = (0..size).filter(|&j| norms[j] > 0.0).collect();
        let root = |j: usize| gram.weight.hi.sqrt() * base[j].sqrt();
        let reach = largest(columns.iter().map(|&j| norms[j] / root(j)));
        let factors: Vec<_> = columns.iter().map(|&j| (root(j) * reach).recip()).collect();
        let scale = reach * reach;
        if !scale.is_normal() || !factors.iter().all(|factor| factor.is_normal()) {
            return Ok(None);
        }
        let matrix = Mat::from_fn(columns.len(), columns.len(), |i, j| {
            gram.features.row(columns[j]).hi[columns[i]] * factors[i] * factors[j]
        });
        let Some(eigen) = Eigen::of(matrix, workers)? else { return Ok(None) };
        let mut vectors = Mat::zeros(size, columns.len());
        let mut lengths = Vec::new();
        for k in 0..columns.len() {
            let vector = vectors.col_as_slice_mut(k);
            let entries = eigen.vectors.col_as_slice(k).iter().zip(&factors);
            for (&j, (entry, factor)) in columns.iter().zip(entries) {
                vector[j] = entry * factor;
            }
            lengths.push(standardised_norm(vector, &norms));
        }
        let products = Mat::from_fn(size, targets, |j, target| gram.targets.row(target).hi[j]);
        let along = product(vectors.transpose(), products.as_ref(), workers)?;
        Ok(Some(Self { gram, base, scale, values: eigen.values, vectors, along, norms, lengths }))
    }

    /// The diagonal of `(Λ + α)⁻¹`, unless the values' rounding is a large part of it.
    fn inverses(&self, alpha: f64) -> Option<Vec<f64>> {
        let alpha = alpha / self.scale;
        let least = self.values[0] + alpha;
        let is_sound = least > 0.0 && self.values[self.values.len() - 1] < MOST_CONDITION * least;
        is_sound.then(|| self.values.iter().map(|value| (value + alpha).recip()).collect())
    }

    /// For each alpha, the mean squared error on other rows, averaged over the targets, if float64
    /// is enough for it. Their sums must be centred.
    pub fn errors(
        &self,
        test: &Gram,
        alphas: &[f64],
        workers: &Workers,
    ) -> Result<Vec<Option<f64>>> {
        let size = test.size();
        let rank = self.values.len();
        let targets = self.along.ncols();
        // The held-out sums are moved to the centre that the fits share, and turned by the vectors.
        let weight = test.weight.hi;
        let centres = test.centre.iter().zip(self.gram.centre.iter());
        let shifts: Vec<_> = centres.map(|(theirs, ours)| (theirs - ours).hi).collect();
        let moved = |sum: f64, i: usize, j: usize| sum + weight * shifts[i] * shifts[j];
        // Their products with each other are this triangle plus its transpose.
        let half = |i: usize, j: usize| {
            moved(test.features.row(j).hi[i], i, j) * if i == j { 0.5 } else { 1.0 }
        };
        let half =
            lower_product(Mat::from_fn(size, size, half).as_ref(), self.vectors.as_ref(), workers)?;
        let of_targets =
            Mat::from_fn(size, targets, |j, t| moved(test.targets.row(t).hi[j], j, size + t));
        let held_out = product(self.vectors.transpose(), of_targets.as_ref(), workers)?;
        let constant: f64 =
            (0..targets).map(|t| moved(test.target_squares.hi[t], size + t, size + t)).sum();

        // Summed over the targets, the squared error is a quadratic in the inverses.
        let curvatures: Vec<_> = column_dots(&self.vectors, &half).map(|own| 2.0 * own).collect();
        let steepest = largest(curvatures.iter().copied());
        let mut linear = vec![0.0; rank];
        let mut overlaps = vec![0.0; rank];
        for t in 0..targets {
            for (k, (along, held_out)) in
                self.along.col_as_slice(t).iter().zip(held_out.col_as_slice(t)).enumerate()
            {
                linear[k] += along * held_out;
                overlaps[k] += along * along;
            }
        }

        let all: Vec<_> = alphas.iter().map(|&alpha| self.inverses(alpha)).collect();
        let inverses =
            Mat::from_fn(rank, all.len(), |k, i| all[i].as_ref().map_or(0.0, |own| own[k]));
        let quadratics = self.quadratics(&half, &inverses, workers)?;

        let error = |(i, inverses): (usize, Option<Vec<f64>>)| {
            let inverses = inverses?;
            let left = constant - 2.0 * dot(&inverses, &linear) + 2.0 * quadratics[i];
            let solved: f64 = (0..rank).map(|k| inverses[k] * overlaps[k] * inverses[k]).sum();
            let of_sums = f64::EPSILON * (constant + steepest * solved);
            let gain = |k: usize| (curvatures[k] + f64::EPSILON * steepest) * inverses[k].powi(2);
            let of_fits =
                backward_error(&inverses) * (solved * largest((0..rank).map(gain))).sqrt();
            let rounding = of_sums + 2.0 * of_fits * left.sqrt();
            let is_accurate = left.is_finite() && rounding <= ERROR_TOLERANCE * left;
            is_accurate.then(|| left / weight / targets as f64)
        };
        Ok(all.into_iter().enumerate().map(error).collect())
    }

    /// For each column of `inverses`, `wᵀLw` summed over the targets' coefficients. `half` is `LW`.
    fn quadratics(
        &self,
        half: &Mat<f64>,
        inverses: &Mat<f64>,
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let (rank, targets) = self.along.shape();
        let fits = inverses.ncols() * targets;
        if 2 * fits < rank {
            let solved = Mat::from_fn(rank, fits, |k, i| {
                inverses[(k, i / targets)] * self.along[(k, i % targets)]
            });
            let coef = product(self.vectors.as_ref(), solved.as_ref(), workers)?;
            let images = product(half.as_ref(), solved.as_ref(), workers)?;
            let terms: Vec<_> = column_dots(&coef, &images).collect();
            return Ok(terms.chunks(targets).map(|own| own.iter().sum()).collect());
        }
        // Summed over the targets first, no alpha's cost grows with them.
        let mut form = product(self.vectors.transpose(), half.as_ref(), workers)?;
        let overlaps = product(self.along.as_ref(), self.along.transpose(), workers)?;
        for k in 0..rank {
            let entries = form.col_as_slice_mut(k).iter_mut().zip(overlaps.col_as_slice(k));
            entries.for_each(|(entry, overlap)| *entry *= overlap);
        }
        let images = product(form.as_ref(), inverses.as_ref(), workers)?;
        Ok(column_dots(inverses, &images).collect())
    }

    /// Writes each target's coefficients in turn, and its intercept. Says if float64 was enough.
    pub fn fit(
        &self,
        alpha: f64,
        coef: &mut [f64],
        intercepts: &mut [f64],
        workers: &Workers,
    ) -> Result<bool> {
        let Some(inverses) = self.inverses(alpha) else { return Ok(false) };
        let size = self.norms.len();
        let mut solved = self.along.clone();
        shrink(&mut solved, &inverses);
        let out = MatMut::from_column_major_slice_mut(coef, size, intercepts.len());
        multiply(out, self.vectors.as_ref(), solved.as_ref(), workers)?;
        let gain = largest(inverses.iter().zip(&self.lengths).map(|(a, b)| a * b));
        let centre = &self.gram.centre;
        for (target, (coef, intercept)) in coef.chunks(size).zip(intercepts).enumerate() {
            let length = squares(solved.col_as_slice(target)).sqrt();
            let error = backward_error(&inverses) * gain * length;
            let is_accurate = error <= COEF_TOLERANCE * standardised_norm(coef, &self.norms);
            if !is_accurate {
                return Ok(false);
            }
            *intercept = (centre.get(size + target) - centre.dot_floats(coef)).hi;
        }
        Ok(true)
    }

    /// Moves each target's line to its optimum in two words. Says whether they all arrived.
    pub fn refine(&self, alpha: f64, lines: &mut [FinePoint], workers: &Workers) -> Result<bool> {
        let Some(inverses) = self.inverses(alpha) else { return Ok(false) };
        let size = self.norms.len();
        let ridge: Vec<_> = self.base.iter().map(|base| base * alpha).collect();
        let system = System { gram: &self.gram, columns: None, ridge: &ridge };
        let roughly = |sides: &mut [f64]| {
            let count = sides.len() / size;
            let mut sides = MatMut::from_column_major_slice_mut(sides, size, count);
            let mut solved = self.vectors.transpose() * sides.as_ref();
            shrink(&mut solved, &inverses);
            sides.copy_from(&self.vectors * solved);
        };
        for targets in bands(size, lines.len()) {
            workers.check()?;
            let products = |target| self.gram.targets.row(target).iter().collect();
            let mut band: Vec<TwoWordVec> = targets.clone().map(products).collect();
            if !refine(system, &mut band, roughly) {
                return Ok(false);
            }
            for (target, coef) in targets.zip(band) {
                let bias = self.gram.centre.get(size + target) - coef.dot(&self.gram.centre);
                lines[target] = FinePoint { coef, bias };
            }
        }
        Ok(true)
    }
}

/// How far the equations that are solved may be from the true ones.
fn backward_error(inverses: &[f64]) -> f64 {
    f64::EPSILON / inverses[inverses.len() - 1]
}

fn shrink(along: &mut Mat<f64>, inverses: &[f64]) {
    for column in 0..along.ncols() {
        along.col_as_slice_mut(column).iter_mut().zip(inverses).for_each(|(a, b)| *a *= b);
    }
}

fn standardised_norm(coef: &[f64], norms: &[f64]) -> f64 {
    let standardised: Vec<_> = coef.iter().zip(norms).map(|(coef, norm)| coef * norm).collect();
    squares(&standardised).sqrt()
}
