//! Robust errors as a multiple of the classical ones, in each whitened direction.

use std::ops::Range;

use faer::{Mat, MatRef};

use super::combinations::{Combinations, LevelWhitening, singly};
use super::covariance::{Covariance, Entries};
use super::level_products::LevelProducts;
use super::meat::{Meat, terms_of};
use crate::design::Coding;
use crate::error::{Error, Result, require_memory};
use crate::kernels::{Triangle, TwoWord, TwoWordVec, Workers, chunks};
use crate::settings::{Cov, Settings};
use crate::solve::Inverse;

/// A variance below this share of the classical one is rounding.
pub const LEAST_RATIO: f64 = 1e-13;
/// Within this many of its own rounding errors from 0, an estimate is rounding.
const NOISE_MARGIN: f64 = 4.0;
/// The columns of one product, which then takes little enough time for an interrupt.
const BAND: usize = 128;

/// All that errors, tests and intervals are made from.
pub struct Inference<'a> {
    pub covariance: &'a Covariance,
    pub coding: Coding<'a>,
    pub settings: &'a Settings,
    /// Once the rows have been read for robust errors.
    pub meat: Option<&'a Meat>,
}

/// One target's errors, of the kind that the settings ask for.
pub struct Errors<'a> {
    pub covariance: &'a Covariance,
    pub target: usize,
    pub sigma: f64,
    /// In an exact fit, a `z` up to this is itself rounding, and would test noise against noise.
    noise: f64,
    /// The degrees of freedom of t.
    pub df: u64,
    /// `None` is classical.
    pub meat: Option<&'a Meat>,
    /// The covariance of the whitened estimates, over sigma squared. `None` is the identity, as it
    /// is where there is no noise to describe.
    pub sandwich: Option<&'a Mat<f64>>,
    levels: Option<(&'a Inverse, Vec<Option<usize>>)>,
}

impl<'a> Inference<'a> {
    /// Whether the errors are no sandwich.
    pub(super) fn is_classical(&self) -> bool {
        self.settings.cov == Cov::Classical && self.covariance.memory.is_none()
    }

    /// Those of some kept coefficients, with the intercept at 0.
    pub fn std_errors(
        &self,
        entries: &[usize],
        target: usize,
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let errors = self.errors("the errors", target, false, workers)?;
        let combinations = errors.combined(singly(entries), workers)?;
        let inflations = errors.inflations(&combinations, workers)?;
        Ok(combinations
            .unit_errors
            .iter()
            .zip(inflations)
            .map(|(own, inflation)| errors.sigma * own * inflation)
            .collect())
    }

    /// The listed levels have errors only `with_levels`.
    pub(super) fn errors(
        &self,
        what: &'static str,
        target: usize,
        with_levels: bool,
        workers: &Workers,
    ) -> Result<Errors<'a>> {
        let covariance = self.covariance;
        let mut errors = Errors::classical(covariance, target);
        let inverse = if with_levels { covariance.level_inverse(workers)? } else { None };
        let count = covariance.state().levels.count();
        errors.levels = inverse.map(|own| (own, LevelWhitening::places_in(own, count)));
        if self.is_classical() {
            return Ok(errors);
        }
        let reason = "the rows have not been read for these errors; call fit";
        let meat = self.meat.ok_or_else(|| Error::unavailable(what, reason))?;
        let clusters = meat.clusters.iter().copied().min().or(meat.panel.map(|panel| panel.times));
        let clusters = clusters.map(|count| count as u64);
        errors.meat = Some(meat);
        errors.df = clusters.map_or(errors.df, |count| count.saturating_sub(1));
        if errors.df == 0 || errors.sigma == 0.0 || errors.sigma.is_nan() {
            return Ok(errors);
        }
        let target = meat.place_of(target);
        let cached = &meat.sandwiches[target][usize::from(inverse.is_some())];
        if cached.get().is_none() {
            let n = covariance.state().numbers.rows.saturating_sub(meat.singletons) as f64;
            let k = meat.parameters as f64;
            let factor = match clusters.map(|count| count as f64) {
                Some(g) => g / (g - 1.0) * (n - 1.0) / (n - k),
                None if self.settings.cov == Cov::Hc3 => 1.0,
                None => n / (n - k),
            };
            let mut middle = whitened(covariance, &meat.products[target], workers)?;
            if let Some((inverse, levels)) = inverse.zip(meat.levels.as_ref()) {
                let products = &levels.products(covariance, workers)?[target];
                middle = with_listed_levels(&middle, products, inverse, covariance, workers)?;
            }
            drop(cached.set(middle * factor));
        }
        Ok(Errors { sandwich: cached.get(), ..errors })
    }
}

/// Maps a matrix's columns a band at a time, to so many rows.
pub fn by_bands(
    matrix: MatRef<f64>,
    rows: usize,
    map: impl Fn(MatRef<f64>) -> Mat<f64> + Sync,
    workers: &Workers,
) -> Result<Mat<f64>> {
    require_memory(8 * rows * (matrix.ncols() + 4 * BAND * workers.threads()))?;
    let mut all = Mat::zeros(rows, matrix.ncols());
    let of_band =
        |band: Range<usize>| Ok((band.start, map(matrix.subcols(band.start, band.len()))));
    workers.fold(chunks(matrix.ncols(), BAND), of_band, |(first, band)| {
        all.subcols_mut(first, band.ncols()).copy_from(band);
    })?;
    Ok(all)
}

/// Whitens both sides of the products: in two words, if float64 would cost digits.
pub fn whitened(
    covariance: &Covariance,
    products: &Triangle,
    workers: &Workers,
) -> Result<Mat<f64>> {
    if !covariance.is_well_conditioned() {
        return whitened_in_two_words(covariance, products, workers);
    }
    let columns = products.columns();
    let size = 1 + covariance.inverse.rank();
    require_memory(48 * columns * columns)?;
    let whiten = |band: MatRef<f64>| covariance.whitened_rows(band);
    let matrix = Mat::from_fn(columns, columns, |i, j| products[(i, j)].hi);
    let one_side = by_bands(matrix.as_ref(), size, whiten, workers)?;
    by_bands(one_side.transpose(), size, whiten, workers)
}

pub fn whitened_in_two_words(
    covariance: &Covariance,
    products: &Triangle,
    workers: &Workers,
) -> Result<Mat<f64>> {
    let Covariance { inverse, .. } = covariance;
    let size = 1 + inverse.rank();
    require_memory(48 * products.columns().pow(2))?;
    let whiten = |count: usize, values: &(dyn Fn(usize, usize) -> TwoWord + Sync)| {
        let with_constant = |(i, slopes): (usize, TwoWordVec)| -> TwoWordVec {
            let constant = values(i, 0) * covariance.whitened_constant();
            [constant].into_iter().chain(slopes.iter()).collect()
        };
        let of_band = |band: Range<usize>| {
            let slopes = inverse.whiten_each(band.clone(), |i, j| values(i, 1 + j));
            Ok(band.zip(slopes).map(with_constant).collect::<Vec<_>>())
        };
        let mut all = Vec::new();
        workers.fold(chunks(count, Inverse::BAND), of_band, |some| all.extend(some)).map(|()| all)
    };
    let one_side = whiten(products.columns(), &|i, j| products[(i, j)])?;
    let rows = whiten(size, &|i, j| one_side[j].get(i))?;
    Ok(Mat::from_fn(size, size, |i, j| rows[i.max(j)].hi[i.min(j)]))
}

/// Borders the whitened products of the kept columns with those of the listed levels.
fn with_listed_levels(
    kept: &Mat<f64>,
    products: &LevelProducts,
    inverse: &Inverse,
    covariance: &Covariance,
    workers: &Workers,
) -> Result<Mat<f64>> {
    let Inverse { basis, root, .. } = inverse;
    let size = 1 + covariance.gram().size();
    let [first, rank] = [kept.nrows(), basis.len()];
    require_memory(48 * (size + rank).pow(2))?;
    let whiten = |matrix: MatRef<f64>| by_bands(matrix, rank, |band| root * band, workers);
    let across = Mat::from_fn(size, rank, |i, j| products.get(basis[j], i));
    let across = whiten(covariance.whitened_rows(across.as_ref()).transpose())?;
    let pair = |a: usize, b: usize| products.get(a.max(b), size + a.min(b));
    let among = Mat::from_fn(rank, rank, |i, j| pair(basis[i], basis[j]));
    let among = whiten(whiten(among.as_ref())?.transpose())?;
    let mut all = Mat::zeros(first + rank, first + rank);
    all.submatrix_mut(0, 0, first, first).copy_from(kept);
    all.submatrix_mut(first, 0, rank, first).copy_from(&across);
    all.submatrix_mut(0, first, first, rank).copy_from(across.transpose());
    all.submatrix_mut(first, first, rank, rank).copy_from(among);
    Ok(all)
}

impl<'a> Errors<'a> {
    pub fn classical(covariance: &'a Covariance, target: usize) -> Self {
        let sigma = covariance.sigma(target);
        let df = covariance.df_resid;
        let rounding = || NOISE_MARGIN * covariance.rounding(target) / (df as f64).sqrt();
        let noise = if covariance.is_exact(target) { rounding() } else { f64::NAN };
        Self { covariance, target, sigma, noise, df, meat: None, sandwich: None, levels: None }
    }

    pub fn levels(&self) -> Option<LevelWhitening<'_>> {
        self.levels.as_ref().map(|(inverse, places)| LevelWhitening { inverse, places })
    }

    pub fn combined(&self, combinations: Vec<Entries>, workers: &Workers) -> Result<Combinations> {
        self.covariance.combined(combinations, self.levels(), workers)
    }

    /// `z` is an estimate over its classical error for a sigma of 1.
    pub fn t(&self, z: f64, inflation: f64) -> f64 {
        if z.abs() <= self.noise { f64::NAN } else { z / self.sigma / inflation }
    }

    pub fn jumps(&self) -> &[Entries] {
        self.meat.map_or(&[], |meat| &meat.jumps[meat.place_of(self.target)])
    }

    /// Whether a variance depends on the combination's coefficients, beside its whitened direction.
    pub fn needs_combinations(&self) -> bool {
        self.meat.is_some_and(|meat| !meat.hidden.is_empty()) || !self.jumps().is_empty()
    }

    /// The sandwich times some whitened directions.
    fn times(&self, directions: MatRef<f64>, workers: &Workers) -> Result<Mat<f64>> {
        match self.sandwich {
            Some(middle) => by_bands(directions, middle.nrows(), |band| middle * band, workers),
            None => Ok(directions.to_owned()),
        }
    }

    /// The variance along each whitened column over its classical one, or NaN if the rows can't tell.
    /// `combination` gives a column as one of coefficients, with its classical variance.
    pub fn ratios(
        &self,
        directions: MatRef<f64>,
        combination: impl Fn(usize) -> (Entries, f64),
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let mut ratios = vec![if self.df == 0 { f64::NAN } else { 1.0 }; directions.ncols()];
        if self.sandwich.is_some() {
            let product = self.times(directions, workers)?;
            for (j, direction) in directions.col_iter().enumerate() {
                ratios[j] = direction.transpose() * product.col(j) / direction.squared_norm_l2();
            }
        }
        for (j, ratio) in ratios.iter_mut().enumerate() {
            if self.needs_combinations() {
                let (entries, variance) = combination(j);
                let moves = self.jumps().iter().map(|jump| terms_of(jump, &entries).sum::<f64>());
                *ratio += moves.map(|step| (step / variance.sqrt()).powi(2)).sum::<f64>();
                self.meat.and_then(|meat| meat.hides(&entries)).inspect(|_| *ratio = f64::NAN);
            }
            *ratio = if *ratio > LEAST_RATIO { *ratio } else { f64::NAN };
        }
        Ok(ratios)
    }

    /// Each combination's error over its classical one, or NaN if the rows can't tell.
    pub fn inflations(&self, combinations: &Combinations, workers: &Workers) -> Result<Vec<f64>> {
        let Combinations { weights, unit_errors, directions } = combinations;
        let combination = |j: usize| (weights[j].clone(), unit_errors[j].powi(2));
        Ok(self
            .ratios(directions.as_ref(), combination, workers)?
            .into_iter()
            .map(f64::sqrt)
            .collect())
    }

    /// The covariance of the estimates along these whitened columns, over sigma squared, without the jumps.
    pub fn among(&self, directions: MatRef<f64>, workers: &Workers) -> Result<Mat<f64>> {
        let product = self.times(directions, workers)?;
        by_bands(
            product.as_ref(),
            directions.ncols(),
            |band| directions.transpose() * band,
            workers,
        )
    }

    /// That of some combinations, each in units of its classical error.
    pub fn among_coefficients(
        &self,
        combinations: &Combinations,
        workers: &Workers,
    ) -> Result<Mat<f64>> {
        let Combinations { weights, unit_errors, directions } = combinations;
        let mut among = self.among(directions.as_ref(), workers)?;
        for jump in self.jumps() {
            let step = |j: usize| terms_of(jump, &weights[j]).sum::<f64>() / unit_errors[j];
            let steps = Mat::from_fn(weights.len(), 1, |j, _| step(j));
            among += &steps * steps.transpose();
        }
        Ok(among)
    }
}
