//! Robust errors as a multiple of the classical ones, in each whitened direction.

use std::ops::Range;
use std::sync::OnceLock;

use faer::{Mat, MatRef, Side};
use ndarray::Array1;

use super::contrasts::Contrasts;
use super::{Covariance, Meat};
use crate::error::{Error, Result};
use crate::kernels::{Triangle, TwoWord, TwoWordVec, Workers, chunks};
use crate::model::absorb::MOST_SHOWN_LEVELS;
use crate::model::{Model, Observer, Schema};
use crate::settings::{Cov, Settings};

/// A variance below this share of the classical one is rounding.
const LEAST_RATIO: f64 = 1e-13;

pub struct Sandwich {
    /// The covariance of the whitened estimates, over sigma squared.
    pub middle: Mat<f64>,
    /// Whether it had negative eigenvalues.
    pub is_indefinite: bool,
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
            let mut sandwich = Sandwich { middle, is_indefinite: false };
            if meat.clusters.len() > 1 {
                sandwich.clip(covariance, learned.schema.clipped_blocks(&self.settings, meat));
            }
            drop(cached.set(sandwich));
        }
        Ok(Errors { sandwich: cached.get(), ..errors })
    }
}

impl Schema {
    /// The numbers' coefficients, and those of the levels that have errors in a printed table. Each
    /// block is clipped by itself, so that the numbers get fixest's errors.
    fn clipped_blocks(&self, settings: &Settings, meat: &Meat) -> [Vec<usize>; 2] {
        let mut blocks = [Vec::new(), Vec::new()];
        blocks[usize::from(self.has_categories())].push(0);
        for (j, term) in self.kept(settings).terms().enumerate() {
            if self.kind(term.feature).width() <= MOST_SHOWN_LEVELS {
                blocks[usize::from(term.level.is_some())].push(1 + j);
            }
        }
        blocks[1].retain(|&j| !meat.is_blind_to(|other| f64::from(other == j)));
        blocks
    }
}

/// Whitens both sides of the products: in two words, if float64 would cost digits.
pub fn whitened(
    covariance: &Covariance,
    products: &Triangle,
    factor: f64,
    workers: &Workers,
) -> Result<Mat<f64>> {
    if covariance.is_well_conditioned() {
        let mut matrix =
            Mat::from_fn(products.columns(), products.columns(), |i, j| products[(i, j)].hi);
        for _ in 0..2 {
            let mut turned = Mat::zeros(matrix.ncols(), covariance.inverse.dependence.rank() + 1);
            let band = |columns: Range<usize>| {
                Ok((
                    columns.start,
                    covariance.whitened_rows(matrix.subcols(columns.start, columns.len())),
                ))
            };
            workers.fold(chunks(matrix.ncols(), 128), band, |(first, band)| {
                turned.subrows_mut(first, band.ncols()).copy_from(band.transpose());
            })?;
            matrix = turned;
        }
        return Ok(matrix * factor);
    }
    let whiten = |values: &dyn Fn(usize) -> TwoWord| -> TwoWordVec {
        let slopes = covariance.whitened(|j| values(1 + j));
        [values(0) * covariance.whitened_constant()].into_iter().chain(slopes.iter()).collect()
    };
    let (size, mut one_side) = (covariance.inverse.dependence.rank() + 1, Vec::new());
    let few = |count: usize| chunks(count, 1 + (1 << 20) / (size * size));
    let first =
        |range: Range<usize>| Ok(range.map(|i| whiten(&|j| products[(i, j)])).collect::<Vec<_>>());
    workers.fold(few(products.columns()), first, |rows| one_side.extend(rows))?;
    let second = |range: Range<usize>| {
        Ok(range.map(|i| whiten(&|j| one_side[j].get(i)).hi).collect::<Vec<_>>())
    };
    let mut rows = Vec::new();
    workers.fold(few(size), second, |some| rows.extend(some))?;
    Ok(Mat::from_fn(size, size, |i, j| factor * rows[i.max(j)][i.min(j)]))
}

impl Sandwich {
    /// Sets to 0 the negative eigenvalues of each block of coefficients' covariance.
    fn clip(&mut self, covariance: &Covariance, mut blocks: [Vec<usize>; 2]) {
        let contrasts = covariance.contrasts();
        for places in &mut blocks {
            places.retain(|&j| !contrasts.unit_errors[j].is_nan());
        }
        self.is_indefinite = self.indefinite_ratios(&contrasts, &blocks.concat()).is_some();
        for places in blocks {
            if let Some(ratios) = self.indefinite_ratios(&contrasts, &places) {
                self.clip_block(covariance, &contrasts.unit_errors, &places, ratios.as_ref());
            }
        }
    }

    /// Some coefficients' covariance in units of their classical errors, if it has a negative eigenvalue.
    fn indefinite_ratios(
        &self,
        Contrasts { directions, .. }: &Contrasts,
        places: &[usize],
    ) -> Option<Mat<f64>> {
        /// An eigenvalue that is no lower than this is 0, rounded.
        const ROUNDING: f64 = -1e-10;

        let picked =
            Mat::from_fn(directions.nrows(), places.len(), |i, j| directions[(i, places[j])]);
        let ratios = picked.transpose() * &self.middle * &picked;
        (!places.is_empty() && ratios.self_adjoint_eigenvalues(Side::Lower).ok()?[0] < ROUNDING)
            .then_some(ratios)
    }

    fn clip_block(
        &mut self,
        covariance: &Covariance,
        unit_errors: &Array1<f64>,
        places: &[usize],
        ratios: MatRef<f64>,
    ) {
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
        for &(j, _) in self.meat.into_iter().flat_map(Meat::blind).flatten() {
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
