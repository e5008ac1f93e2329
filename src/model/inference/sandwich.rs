//! Robust errors as a multiple of the classical ones, in each whitened direction.

use std::sync::OnceLock;

use faer::{Mat, MatRef, Side};
use ndarray::Array1;

use super::contrasts::Contrasts;
use super::{Covariance, Meat};
use crate::error::{Error, Result};
use crate::kernels::{Triangle, TwoWord, TwoWordVec, Workers};
use crate::model::{Model, Observer};
use crate::settings::Cov;

/// A variance below this share of the classical one is rounding.
const LEAST_RATIO: f64 = 1e-13;

pub struct Sandwich {
    /// The covariance of the whitened estimates, over sigma squared.
    pub middle: Mat<f64>,
    /// Whether negative eigenvalues were set to 0.
    pub is_clipped: bool,
}

/// One target's errors, of the kind that the settings ask for.
pub struct Errors<'a> {
    pub covariance: &'a Covariance,
    pub sigma: f64,
    /// The degrees of freedom of t.
    pub df: u64,
    /// `None` is classical.
    pub meat: Option<&'a Meat>,
    /// `None` is the identity, as it is where there is no noise to describe.
    pub sandwich: Option<&'a Sandwich>,
}

impl Model {
    pub(super) fn errors(
        &self,
        what: &'static str,
        target: usize,
        observer: &dyn Observer,
    ) -> Result<Errors<'_>> {
        let (learned, covariance) = (self.learned()?, self.covariance(what, observer)?);
        let (sigma, df) = (covariance.sigma(target), covariance.df_resid);
        let mut errors = Errors { covariance, sigma, df, meat: None, sandwich: None };
        if self.settings.cov == Cov::Classical {
            return Ok(errors);
        }
        let reason = "the rows have not been read for these errors; call fit";
        let meat = learned.meat.get().ok_or_else(|| Error::unavailable(what, reason))?;
        let clusters = meat.clusters.iter().min().map(|&count| count as u64);
        (errors.meat, errors.df) =
            (Some(meat), clusters.map_or(df, |count| count.saturating_sub(1)));
        if errors.df == 0 || sigma == 0.0 || sigma.is_nan() {
            return Ok(errors);
        }
        let cached = &meat
            .sandwiches
            .get_or_init(|| meat.products.iter().map(|_| OnceLock::new()).collect())[target];
        if cached.get().is_none() {
            let (n, k) = (learned.rows as f64, meat.parameters as f64);
            let factor = match clusters.map(|count| count as f64) {
                Some(g) => g / (g - 1.0) * (n - 1.0) / (n - k),
                None if self.settings.cov == Cov::Hc3 => 1.0,
                None => n / (n - k),
            };
            let middle =
                whitened(covariance, &meat.products[target], factor, &self.workers(observer)?)?;
            let mut sandwich = Sandwich { middle, is_clipped: false };
            if meat.clusters.len() > 1 {
                // As fixest does with its fixed effects, this leaves the levels out.
                let kept = learned.schema.kept(&self.settings);
                let numbers = kept.terms().enumerate().filter(|(_, term)| term.level.is_none());
                let intercept = (!learned.schema.has_categories()).then_some(0);
                sandwich.clip(
                    covariance,
                    intercept.into_iter().chain(numbers.map(|(j, _)| 1 + j)).collect(),
                );
            }
            drop(cached.set(sandwich));
        }
        Ok(Errors { sandwich: cached.get(), ..errors })
    }
}

/// Whitens both sides of the products, in two words.
fn whitened(
    covariance: &Covariance,
    products: &Triangle,
    factor: f64,
    workers: &Workers,
) -> Result<Mat<f64>> {
    let whiten = |values: &dyn Fn(usize) -> TwoWord| -> TwoWordVec {
        let slopes = covariance.whitened(|j| values(1 + j));
        [values(0) * covariance.whitened_constant()].into_iter().chain(slopes.iter()).collect()
    };
    let (size, mut one_side) = (covariance.inverse.dependence.rank() + 1, Vec::new());
    let few = |count: usize| crate::kernels::chunks(count, 1 + (1 << 20) / (size * size));
    let first = |range: std::ops::Range<usize>| {
        Ok(range.map(|i| whiten(&|j| products[(i, j)])).collect::<Vec<_>>())
    };
    workers.fold(few(products.columns()), first, |rows| one_side.extend(rows))?;
    let second = |range: std::ops::Range<usize>| {
        Ok(range.map(|i| whiten(&|j| one_side[j].get(i)).hi).collect::<Vec<_>>())
    };
    let mut rows = Vec::new();
    workers.fold(few(size), second, |some| rows.extend(some))?;
    Ok(Mat::from_fn(size, size, |i, j| factor * rows[i.max(j)][i.min(j)]))
}

impl Sandwich {
    /// Sets to 0 the negative eigenvalues of some coefficients' covariance.
    fn clip(&mut self, covariance: &Covariance, mut places: Vec<usize>) {
        /// An eigenvalue of the correlations that is no lower than this is 0, rounded.
        const ROUNDING: f64 = -1e-10;

        let Contrasts { unit_errors, directions } = covariance.contrasts();
        places.retain(|&j| !unit_errors[j].is_nan());
        let picked =
            Mat::from_fn(directions.nrows(), places.len(), |i, j| directions[(i, places[j])]);
        let ratios = picked.transpose() * &self.middle * &picked;
        let lowest =
            ratios.self_adjoint_eigenvalues(Side::Lower).ok().and_then(|all| all.first().copied());
        if places.is_empty() || lowest.is_none_or(|lowest| lowest >= ROUNDING) {
            return;
        }
        let unit = places.iter().map(|&j| unit_errors[j]).fold(0.0, f64::max);
        let error = |i: usize| unit_errors[places[i]] / unit;
        let scaled =
            Mat::from_fn(places.len(), places.len(), |i, j| ratios[(i, j)] * error(i) * error(j));
        let Ok(eigen) = scaled.self_adjoint_eigen(Side::Lower) else { return };
        for (value, vector) in eigen
            .S()
            .column_vector()
            .iter()
            .zip(eigen.U().col_iter())
            .filter(|&(&value, _)| value < 0.0)
        {
            let (gram, mut step, mut product) =
                (&covariance.gram, vec![0.0; unit_errors.len()], TwoWordVec::default());
            places
                .iter()
                .zip(vector.iter())
                .for_each(|(&j, entry)| step[j] = entry * (-value).sqrt() * unit);
            let slopes: TwoWordVec = step[1..].iter().copied().collect();
            gram.features.symmetric_times(&slopes, &mut product);
            let level = (slopes.dot(&gram.centre) + step[0]).hi
                * gram.weight.hi
                * covariance.whitened_constant();
            let step: Vec<_> =
                [level].into_iter().chain(covariance.whitened(|j| product.get(j)).hi).collect();
            self.middle += Mat::from_fn(step.len(), step.len(), |i, j| step[i] * step[j]);
        }
        self.is_clipped = true;
    }
}

impl Errors<'_> {
    /// The variance along each whitened column, over its classical variance. NaN if it is not positive.
    pub fn ratios(&self, directions: MatRef<f64>) -> Vec<f64> {
        let Some(sandwich) = self.sandwich else {
            return vec![if self.df == 0 { f64::NAN } else { 1.0 }; directions.ncols()];
        };
        let product = &sandwich.middle * directions;
        let ratio = |j: usize| {
            directions.col(j).transpose() * product.col(j) / directions.col(j).squared_norm_l2()
        };
        (0..directions.ncols())
            .map(ratio)
            .map(|ratio| if ratio > LEAST_RATIO { ratio } else { f64::NAN })
            .collect()
    }

    /// Each coefficient's error over its classical one, or NaN if the rows can't tell.
    pub fn inflations(&self, contrasts: &Contrasts) -> Array1<f64> {
        let mut inflations: Array1<_> =
            self.ratios(contrasts.directions.as_ref()).into_iter().map(f64::sqrt).collect();
        for &(j, _) in
            self.meat.iter().flat_map(|meat| meat.lone.iter().chain(&meat.confined)).flatten()
        {
            inflations[j] = f64::NAN;
        }
        inflations
    }

    /// The covariance of the estimates along these whitened columns, over sigma squared.
    pub fn among(&self, directions: MatRef<f64>) -> Mat<f64> {
        match self.sandwich {
            Some(sandwich) => directions.transpose() * &sandwich.middle * directions,
            None => directions.transpose() * directions,
        }
    }
}
