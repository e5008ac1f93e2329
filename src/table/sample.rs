//! A glance at a few evenly spaced rows, before the pass over all of them.

use super::Rows;

/// Odd, so that it has a median, and enough for that to pass over a few outliers.
const SIZE: usize = 15;
/// A block's sum of products of integers up to this size is exact.
const SMALL_INTEGER: f64 = 1e6;

/// A median within this many interquartile ranges of 0 is within about two deviations of it.
const NEAR_ZERO: f64 = 1.25;

pub struct Sample {
    /// Each is a value of its column, so taking it off leaves a constant column exactly zero and
    /// integers whole.
    pub medians: Vec<f64>,
    /// Whether each column lies so near 0 that measuring from there costs under a digit.
    pub are_near_zero: Vec<bool>,
    /// Whether a column repeats values whose products have to be rounded.
    pub has_repeats: bool,
}

impl Sample {
    pub fn of(rows: &Rows) -> Self {
        let counts = |&row: &usize| {
            let mut weight = [0.0];
            rows.read_weights(row..row + 1, &mut weight);
            weight[0] > 0.0
        };
        let count = SIZE.min(rows.len());
        let spaced = (0..count).map(|i| rows.len() / count * i + rows.len() / (2 * count));
        let mut sample = Vec::with_capacity(count * rows.columns());
        let mut scratch = Vec::new();
        for row in spaced.filter(counts) {
            let start = sample.len();
            sample.resize(start + rows.columns(), 0.0);
            rows.visit(row, &mut scratch, |j, x| sample[start + j] = x);
            // A row with a gap doesn't count, and its other values may be unlike any that do.
            if sample[start..].iter().any(|x| x.is_nan()) {
                sample.truncate(start);
            }
        }
        let mut values = Vec::with_capacity(SIZE);
        let mut are_near_zero = Vec::with_capacity(rows.columns());
        let mut has_repeats = false;
        let median = |j: usize| {
            values.clear();
            values.extend(sample.iter().skip(j).step_by(rows.columns()).filter(|x| x.is_finite()));
            values.sort_unstable_by(f64::total_cmp);
            has_repeats |= values.windows(2).any(|pair| pair[0] == pair[1])
                && (rows.is_weighted()
                    || values.iter().any(|x| x.fract() != 0.0 || x.abs() > SMALL_INTEGER));
            let quartile = |k: usize| values.get(k * values.len() / 4).copied().unwrap_or(0.0);
            are_near_zero.push(quartile(2).abs() <= NEAR_ZERO * (quartile(3) - quartile(1)));
            quartile(2)
        };
        let medians = (0..rows.columns()).map(median).collect();
        Self { medians, are_near_zero, has_repeats }
    }
}
