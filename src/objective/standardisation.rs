//! The centre and the spread of every column, from moments or from rows.

use std::ops::Range;

use super::row_weights::RowWeights;
use crate::error::Result;
use crate::kernels::{Summand, Workers};
use crate::solve::Gram;
use crate::state::{SMALLEST_MAGNITUDE, check_magnitude};
use crate::table::Rows;

/// A sparse column's zeros are counted by subtraction, which leaves this share of its squared
/// mean in its variance.
const SPARSE_NOISE: f64 = 1e-12;

/// Each vector has an entry for every feature and then for every target.
pub struct Standardisation {
    pub features: usize,
    pub fit_intercept: bool,
    /// The means, or 0 without an intercept.
    pub centres: Vec<f64>,
    /// The root mean square about the centre, or 0 if that is no more than float64's rounding.
    pub spreads: Vec<f64>,
}

impl Standardisation {
    pub fn of_gram(gram: &Gram) -> Self {
        let spread = |j: usize| {
            let norm = gram.norm(j);
            if norm > gram.rounding[j].as_float64 { norm / gram.weight.hi.sqrt() } else { 0.0 }
        };
        Self {
            features: gram.size(),
            fit_intercept: gram.is_centred,
            centres: gram.centre.rounded().to_vec(),
            spreads: (0..gram.centre.len()).map(spread).collect(),
        }
    }

    /// Some row must have a positive weight.
    pub fn of_rows(
        rows: &Rows,
        weights: &RowWeights,
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let features = rows.features();
        let columns = rows.columns();
        let averages = |origin: &[f64], term| -> Result<Vec<f64>> {
            let sum_chunk = |range: Range<usize>| {
                let weights = &weights.values[range.clone()];
                let mut sums =
                    rows.x.column_sums(range.clone(), &origin[..features], weights, term);
                sums.extend(rows.y.column_sums(range, &origin[features..], weights, term));
                Ok(sums)
            };
            let mut totals = vec![0.0; columns];
            workers.fold(rows.chunks(), sum_chunk, |sums| {
                totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
            })?;
            Ok(totals.into_iter().map(|total| total / weights.total).collect())
        };
        // Measured from one of the rows, a constant column's mean is exact.
        let mut means = vec![0.0; columns];
        rows.visit(weights.live_rows().next().unwrap_or(0), &mut Vec::new(), |j, x| means[j] = x);
        let offsets = averages(&means, Summand::Plain)?;
        means.iter_mut().zip(offsets).for_each(|(mean, offset)| *mean += offset);
        let variances = averages(&means, Summand::Square)?;
        let size = |j: usize| variances[j].max(0.0).sqrt().hypot(means[j]);
        let mut absolute = Vec::new();
        if (0..columns).any(|j| size(j) < SMALLEST_MAGNITUDE) {
            absolute = averages(&vec![0.0; columns], Summand::Absolute)?;
        }
        for j in (0..columns).filter(|&j| absolute.get(j) != Some(&0.0)) {
            let size = if variances[j].is_nan() { f64::INFINITY } else { size(j) };
            check_magnitude(size, || rows.label(j))?;
        }
        if !fit_intercept {
            let spreads = (0..columns).map(size).collect();
            return Ok(Self { features, fit_intercept, centres: vec![0.0; columns], spreads });
        }
        let spread = |j: usize| {
            let is_gapped = j < features && !rows.x.is_full(j);
            let epsilon = rows.precision(j).epsilon.min(f64::EPSILON);
            let noise = if is_gapped { SPARSE_NOISE } else { epsilon * epsilon };
            if variances[j] > noise * means[j].powi(2) { variances[j].sqrt() } else { 0.0 }
        };
        Ok(Self {
            features,
            fit_intercept,
            spreads: (0..columns).map(spread).collect(),
            centres: means,
        })
    }
}
