//! A few rows that stand for all: those in a slab around the fit, and the mean of the others on each side.
//!
//! Their loss is nowhere above that of all the rows. So their optimum is the true one if it leaves
//! each of the others on its side (Portnoy and Koenker 1997).

use ndarray::{Array2, ShapeBuilder};

use super::interior_point::Sign;
use crate::error::{Result, zeros};
use crate::kernels::{ColumnsMut, Summand, Workers, dot, positions, sum, vectorised};
use crate::objective::RowWeights;
use crate::table::Table;

pub struct Slab {
    /// Measured from the origin.
    pub x: Array2<f64>,
    /// `y − ŷ`.
    pub residuals: Vec<f64>,
    pub weights: Vec<f64>,
}

/// How many rows each phase takes.
pub struct Sizes {
    /// Of a rough fit, and of the curvature around it.
    pub pilot: usize,
    pub curvature: usize,
    /// A slab no wider than this is quicker than another of Newton's steps.
    pub narrow: usize,
    /// Where those steps fail: of an exact fit, and of the slab that its error calls for.
    pub sample: usize,
    pub slab: usize,
}

impl Sizes {
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // They are positive, and few.
    pub fn new(rows: usize, parameters: usize, quantile: f64) -> Self {
        /// For each parameter: the pilot's rows on the thinner side of its fit, and so on.
        const PILOT: f64 = 25.0;
        const CURVATURE: usize = 256;
        const LEAST_SLAB: usize = 48;
        /// A row in a slab costs about as much as so many in a pass.
        const SLAB_COST: usize = 150;
        /// A slab's width, in standard errors of the sample's fit.
        const WIDTH: f64 = 7.0;
        /// A slab this share of the sample's size costs little beside that.
        const LEAST_OF_SAMPLE: f64 = 0.25;

        let variance = quantile * (1.0 - quantile);
        let sample = (rows as f64 * parameters as f64).powf(2.0 / 3.0);
        let error = (variance * parameters as f64 / sample).sqrt();
        let narrow = (LEAST_SLAB * parameters).max(rows / SLAB_COST);
        Self {
            pilot: (PILOT * parameters as f64 / variance) as usize,
            curvature: (CURVATURE * parameters).max(narrow).min((variance * rows as f64) as usize),
            narrow,
            sample: sample.ceil() as usize,
            slab: (WIDTH * error * rows as f64).max(LEAST_OF_SAMPLE * sample).ceil() as usize,
        }
    }
}

/// One place at random from each run, so that no period can mislead it.
fn one_in_each(stride: usize, places: usize) -> impl Iterator<Item = usize> {
    let mut random = fastrand::Rng::with_seed(0);
    let stride = stride.max(1);
    (0..places)
        .step_by(stride)
        .map(move |first| first + random.usize(..stride))
        .filter(move |&own| own < places)
}

/// About `count` of the rows that count.
pub fn sample(weights: &RowWeights, count: usize) -> Vec<usize> {
    one_in_each(weights.live / count, weights.values.len())
        .filter(|&row| weights.counts(row))
        .collect()
}

/// About `count` rows near the fit, and as many of those that are on it to within `rounding`.
pub fn nearest(residuals: &[f64], weights: &RowWeights, count: usize, rounding: f64) -> Vec<usize> {
    /// With so many of a sample within reach, that is good to about a tenth.
    const WITHIN_REACH: usize = 128;
    let size = |row: usize| residuals[row].abs();
    let seen = sample(weights, WITHIN_REACH * weights.live.div_ceil(count));
    let mut sizes: Vec<_> =
        seen.iter().map(|&row| size(row)).filter(|&own| own > rounding).collect();
    let rank = count * seen.len() / weights.live;
    let reach = if rank < sizes.len() {
        *sizes.select_nth_unstable_by(rank, f64::total_cmp).1
    } else {
        f64::MAX
    };
    let near =
        positions(residuals.len(), |run| residuals[run].iter().map(move |own| own.abs() <= reach));
    let near = near.into_iter().filter(|&row| weights.counts(row));
    let (on, off): (Vec<_>, Vec<_>) = near.partition(|&row| size(row) <= rounding);
    // Ties can put far more than was asked for within reach.
    let thinned =
        |own: Vec<usize>| one_in_each(own.len() / count, own.len()).map(move |place| own[place]);
    let mut rows: Vec<_> = thinned(on).chain(thinned(off)).collect();
    rows.sort_unstable();
    rows
}

impl Slab {
    /// Of the `picked` rows, which have these residuals.
    pub fn of(
        x: &Table,
        origin: &[f64],
        picked: &[usize],
        residuals: Vec<f64>,
        weights: &RowWeights,
        others: &[Glob],
    ) -> Result<Self> {
        let stride = picked.len() + others.len();
        let mut values = zeros(stride * x.columns())?;
        x.read_picked(picked, origin, ColumnsMut { values: &mut values, stride });
        let x = Array2::from_shape_vec((stride, x.columns()).f(), values).expect("it was sized so");
        let mut slab =
            Self { x, residuals, weights: picked.iter().map(|&row| weights.values[row]).collect() };
        for (row, mean) in (picked.len()..).zip(others) {
            slab.x.row_mut(row).assign(&ndarray::aview1(&mean.x));
            slab.residuals.push(mean.residual);
            slab.weights.push(mean.weight);
        }
        Ok(slab)
    }
}

/// The rows on one side of the fit, as their mean. The name is Portnoy and Koenker's.
pub struct Glob {
    pub side: Sign,
    x: Vec<f64>,
    residual: f64,
    weight: f64,
}

impl Glob {
    /// Of the rows that are not `picked`. The overshoots are `ŷ − y`.
    pub fn of_each_side(
        x: &Table,
        origin: &[f64],
        picked: &[usize],
        sides: &[Sign],
        overshoots: &[f64],
        weights: &[f64],
        workers: &Workers,
    ) -> Result<Vec<Self>> {
        const SIDES: [Sign; 3] = [Sign::Above, Sign::Below, Sign::On];
        let blank = |side| Self { side, x: vec![0.0; x.columns()], residual: 0.0, weight: 0.0 };
        let of_chunk = |rows: std::ops::Range<usize>| {
            let [first, end] =
                [rows.start, rows.end].map(|own| picked.partition_point(|&row| row < own));
            let mut factors = vec![0.0; rows.len()];
            Ok(SIDES.map(|side| {
                let own = sides[rows.clone()].iter().zip(&weights[rows.clone()]);
                let pairs = factors.iter_mut().zip(own);
                vectorised(
                    #[inline(always)]
                    move || {
                        for (factor, (&own, &weight)) in pairs {
                            *factor = if own == side { weight } else { 0.0 };
                        }
                    },
                );
                for row in &picked[first..end] {
                    factors[row - rows.start] = 0.0;
                }
                let weight = sum(&factors);
                if weight == 0.0 {
                    return blank(side);
                }
                let residual = -dot(&factors, &overshoots[rows.clone()]);
                Self {
                    side,
                    x: x.column_sums(rows.clone(), origin, &factors, Summand::Plain),
                    residual,
                    weight,
                }
            }))
        };
        let mut totals = SIDES.map(blank);
        workers.fold(x.chunks(), of_chunk, |parts| {
            for (total, part) in totals.iter_mut().zip(parts) {
                total.x.iter_mut().zip(part.x).for_each(|(total, own)| *total += own);
                total.residual += part.residual;
                total.weight += part.weight;
            }
        })?;
        let mean = |Self { side, x, residual, weight }| Self {
            side,
            x: x.iter().map(|sum| sum / weight).collect(),
            residual: residual / weight,
            weight,
        };
        Ok(totals.into_iter().filter(|own| own.weight > 0.0).map(mean).collect())
    }
}
