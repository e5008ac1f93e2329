//! Near its optimum, a robust or quantile fit varies as a weighted least-squares fit would.
//!
//! That *working* fit's weights are the loss's curvature, and its weighted residuals are the loss's
//! slopes. So it has the same sandwich (Huber 1967), and every error and test can be read from it.

use std::array::from_fn;
use std::f64::consts::TAU;
use std::ops::Range;

use super::covariance::Covariance;
use super::meat::Meat;
use crate::error::{Result, zeros};
use crate::kernels::{
    TwoWord, Workers, chunks, dot, exponential, normal_quantile, order_statistics, sum, vectorised,
};
use crate::objective::{RowWeights, TUNING};
use crate::state::State;

const CHUNK_ROWS: usize = 1 << 14;

/// The rows of a working fit.
pub struct Linearised {
    pub weights: Vec<f64>,
    pub residuals: Vec<f64>,
    /// What stands for its residual sum of squares.
    pub squares: f64,
    /// Each row's score over its own weight, if that is the same in all.
    pub common_slope: Option<f64>,
}

/// The meat of scores that are one `slope` times the weights. So it is the state under the `squared` weights,
/// which every quantile shares. `None` where it takes a pass to take effects out.
pub fn common_meat(covariance: &Covariance, squared: &State, slope: f64) -> Result<Option<Meat>> {
    if covariance.elimination().is_some() {
        return Ok(None);
    }
    let columns: Vec<_> = covariance.reduction.columns().collect();
    let moments = squared.moments_of(&columns)?;
    let mut products = moments.products_about(TwoWord::ONE, &covariance.gram().centre);
    let unit = slope / covariance.sigma(0);
    products.update(|_, _, product| *product = *product * unit * unit);
    let eliminated = covariance.roles().eliminated.clone();
    Ok(unit.is_finite().then(|| Meat::new(eliminated, vec![products], 0)))
}

/// The rows that outweigh the others, where the weights are too uneven for quantreg's bandwidth. That follows the
/// typical row, and so would leave the kernel none of these but those on the fit.
#[derive(Clone, Copy)]
pub struct Heavy {
    least_weight: f64,
    count: usize,
    /// As many rows of equal weight would tell as much as all (Kish 1965).
    effective_rows: f64,
}

impl Heavy {
    pub fn of(weights: &RowWeights) -> Option<Self> {
        /// The weight of the rows that tell the most may be so many times the median...
        const MOST_UNEVENNESS: f64 = 10.0;
        /// ...and a row with this share of it is one of them.
        const LEAST_SHARE: f64 = 0.25;
        let RowWeights { values, total, .. } = weights;
        let telling = dot(values, values) / total;
        if telling <= MOST_UNEVENNESS * weights.rough_median(|row| Some(values[row]))? {
            return None;
        }
        let least_weight = LEAST_SHARE * telling;
        let count = values.iter().filter(|&&weight| weight >= least_weight).count();
        Some(Self { least_weight, count, effective_rows: total / telling })
    }
}

/// A fit at its optimum.
pub struct Fitted<'a> {
    /// `y − ŷ`, with 0 for the rows that don't count, and for those that are only rounding.
    pub residuals: Vec<f64>,
    pub weights: &'a [f64],
    /// How many rows count.
    pub live: usize,
    /// If there are such rows, a quantile's kernel takes the residuals without their weights.
    pub heavy: Option<Heavy>,
    /// Whether the errors may assume the loss's own model of the noise.
    pub is_classical: bool,
    /// A row without curvature gets this much, so that it still has a slope.
    pub least_curvature: f64,
    pub workers: &'a Workers<'a>,
}

impl Fitted<'_> {
    fn live_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|&i| self.weights[i] > 0.0)
    }

    /// `of_row` turns a row's weight and residual into its working weight and its score. It must be
    /// `#[inline(always)]`.
    fn linearised(
        mut self,
        of_row: impl Fn(f64, f64) -> [f64; 2] + Copy + Sync,
        common_slope: Option<f64>,
    ) -> Result<Option<Linearised>> {
        let mut weights = zeros(self.weights.len())?;
        let of_chunk = |((residuals, working), weights): ((&mut [f64], &mut [f64]), &[f64])| {
            let rows = residuals.iter_mut().zip(&mut *working).zip(weights);
            vectorised(
                #[inline(always)]
                move || {
                    for ((residual, working), &weight) in rows {
                        let [curvature, score] = of_row(weight, *residual);
                        *working =
                            if weight > 0.0 { curvature.max(f64::MIN_POSITIVE) } else { 0.0 };
                        *residual = if weight > 0.0 { score } else { 0.0 };
                    }
                },
            );
            let sums = [dot(residuals, residuals), sum(working)];
            let rows = residuals.iter_mut().zip(&*working);
            vectorised(
                #[inline(always)]
                move || rows.for_each(|(score, working)| *score /= working.max(f64::MIN_POSITIVE)),
            );
            Ok(sums)
        };
        let jobs = self.residuals.chunks_mut(CHUNK_ROWS).zip(weights.chunks_mut(CHUNK_ROWS));
        let mut sums = [0.0; 2];
        self.workers.fold(jobs.zip(self.weights.chunks(CHUNK_ROWS)), of_chunk, |own| {
            sums = from_fn(|j| sums[j] + own[j]);
        })?;
        let [squares, total] = sums;
        let squares = self.live as f64 * squares / total;
        let residuals = self.residuals;
        Ok(squares.is_normal().then_some(Linearised { weights, residuals, squares, common_slope }))
    }

    /// Whether some residuals lie far beyond Huber's scale, as they do if that has collapsed.
    pub fn has_far_rows(&self, scale: f64) -> bool {
        const FAR: f64 = 100.0;
        let mut rows = self.weights.iter().zip(&self.residuals);
        rows.any(|(weight, residual)| weight * (residual / scale).powi(2) > FAR * FAR)
    }

    /// The weights, with 0 for the rows where Huber's loss is linear.
    pub fn inlier_weights(&self, scale: f64) -> Result<Vec<f64>> {
        let mut inliers = zeros(self.weights.len())?;
        for ((own, &weight), residual) in inliers.iter_mut().zip(self.weights).zip(&self.residuals)
        {
            *own = if (weight.sqrt() * residual).abs() <= TUNING * scale { weight } else { 0.0 };
        }
        Ok(inliers)
    }

    /// Classical errors are those of `summary(MASS::rlm(…))`, with Huber's (1981) correction.
    pub fn huber(self, scale: f64, parameters: usize) -> Result<Option<Linearised>> {
        let threshold = TUNING * scale;
        let least = self.least_curvature;
        if !self.is_classical {
            return self.linearised(
                #[inline(always)]
                move |weight, residual| {
                    let own = weight.sqrt() * residual;
                    let curvature = if own.abs() <= threshold { 1.0 } else { least };
                    [weight * curvature, weight.sqrt() * own.max(-threshold).min(threshold)]
                },
                None,
            );
        }
        let [mut rows, mut within, mut squares] = [0.0; 3];
        for i in self.live_rows() {
            let size = (self.weights[i].sqrt() * self.residuals[i]).abs();
            rows += 1.0;
            within += f64::from(size <= threshold);
            squares += size.min(threshold).powi(2);
        }
        let share = within / rows;
        let correction = 1.0 + parameters as f64 * (1.0 - share) / ((rows - 1.0) * share);
        let squares = squares * (correction / share).powi(2);
        let weights = self.weights.to_vec();
        Ok(squares.is_normal().then_some(Linearised {
            weights,
            residuals: self.residuals,
            squares,
            common_slope: None,
        }))
    }

    /// The fit passes through a row for each parameter, which so has no sign. In a tail those rows tell the
    /// most, so they get what the others' slopes lack of their expected squares. Any more are ties, and share that.
    fn slope_on_fit(&self, quantile: f64, parameters: usize) -> f64 {
        let [mut on_fit, mut lacking] = [0.0f64; 2];
        for residual in self.live_rows().map(|i| self.residuals[i]) {
            let slope = if residual == 0.0 { 0.0 } else { quantile - f64::from(residual < 0.0) };
            on_fit += f64::from(residual == 0.0);
            lacking += quantile * (1.0 - quantile) - slope * slope;
        }
        let size = (lacking / on_fit).max(0.0).sqrt().min(quantile.max(1.0 - quantile));
        size.copysign(quantile - 0.5) * (parameters as f64 / on_fit).min(1.0)
    }

    /// Powell's (1991) kernel estimate of the residuals' density. Classical errors are those of quantreg's
    /// `se = "ker"`, where each score has its expected square.
    pub fn quantile(self, quantile: f64, parameters: usize) -> Result<Option<Linearised>> {
        let width = self.bandwidth(quantile)?;
        let Self { is_classical, least_curvature, .. } = self;
        let usual_slope = (quantile * (1.0 - quantile)).sqrt();
        let slope_on_fit =
            if is_classical { usual_slope } else { self.slope_on_fit(quantile, parameters) };
        let least_exponent = least_curvature.ln();
        let is_uneven = self.heavy.is_some();
        let unit = width.recip();
        let area = width * TAU.sqrt();
        self.linearised(
            #[inline(always)]
            move |weight, residual| {
                let factor = if is_uneven { 1.0 } else { weight };
                let distance = factor * residual * unit;
                let density = exponential((-0.5 * distance * distance).max(least_exponent));
                let slope = if is_classical || residual == 0.0 {
                    slope_on_fit
                } else {
                    quantile - f64::from(residual < 0.0)
                };
                [weight * factor * density, weight * slope * area]
            },
            is_classical.then_some(usual_slope * area),
        )
    }

    /// The rows that set the bandwidth.
    fn count(&self) -> usize {
        self.heavy.map_or(self.live, |own| own.count)
    }

    /// Hall and Sheather's (1988) span of quantiles, in the units of the kernel's residuals.
    fn bandwidth(&self, quantile: f64) -> Result<f64> {
        /// The interquartile range of a standard normal variable, as quantreg rounds it.
        const NORMAL_RANGE: f64 = 1.34;
        let rows = self.count() as f64;
        let effective_rows = self.heavy.map_or(rows, |own| own.effective_rows);
        let z = normal_quantile(quantile);
        let shape = 1.5 * (-z * z).exp() / TAU / (2.0 * z * z + 1.0);
        let mut span = (normal_quantile(0.975).powi(2) * shape / effective_rows).cbrt();
        while span > quantile.min(1.0 - quantile) {
            span /= 2.0;
        }
        let lower = self.quartile(1)?;
        let upper = self.quartile(3)?;
        // The quartiles' midpoint is within two deviations of the mean, so squares about it keep their digits.
        let centre = lower.midpoint(upper);
        let of_chunk = |rows: Range<usize>| {
            let mut values = vec![0.0; rows.len()];
            self.write_residuals(rows, centre, &mut values);
            for value in &mut values {
                *value -= centre;
            }
            Ok([sum(&values), dot(&values, &values)])
        };
        let mut sums = [0.0; 2];
        self.workers.fold(chunks(self.weights.len(), CHUNK_ROWS), of_chunk, |own| {
            sums = from_fn(|j| sums[j] + own[j]);
        })?;
        let [total, squares] = sums;
        let deviation = ((squares - total * (total / rows)) / (rows - 1.0)).sqrt();
        Ok((normal_quantile(quantile + span) - normal_quantile(quantile - span))
            * deviation.min((upper - lower) / NORMAL_RANGE))
    }

    /// The kernel's residuals of some rows, with a `filler` for those that don't set the bandwidth.
    fn write_residuals(&self, rows: Range<usize>, filler: f64, out: &mut [f64]) {
        let rows = self.weights[rows.clone()].iter().zip(&self.residuals[rows]);
        let is_uneven = self.heavy.is_some();
        let least = self.heavy.map_or(0.0_f64.next_up(), |own| own.least_weight);
        vectorised(
            #[inline(always)]
            move || {
                for (out, (&weight, &residual)) in out.iter_mut().zip(rows) {
                    let factor = if is_uneven { 1.0 } else { weight };
                    *out = if weight >= least { factor * residual } else { filler };
                }
            },
        );
    }

    /// Of those that set the bandwidth, as R's `quantile` interpolates it.
    fn quartile(&self, which: usize) -> Result<f64> {
        let place = which * (self.count() - 1);
        let write = |rows, out: &mut [f64]| self.write_residuals(rows, f64::INFINITY, out);
        let [lower, upper] = order_statistics(self.weights.len(), place / 4, write, self.workers)?;
        Ok(if place.is_multiple_of(4) {
            lower
        } else {
            lower + (upper - lower) * (place % 4) as f64 / 4.0
        })
    }
}
