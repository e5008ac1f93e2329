//! Measures the targets by medians, where outliers would swamp their means and spreads.

use super::coordinates::Coordinates;
use super::row_weights::RowWeights;
use crate::table::Rows;

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    let count = values.len();
    if count == 0 {
        return None;
    }
    let (below, &mut upper, _) = values.select_nth_unstable_by(count / 2, f64::total_cmp);
    let lower = if count.is_multiple_of(2) {
        below.iter().copied().fold(f64::MIN, f64::max)
    } else {
        upper
    };
    Some(lower.midpoint(upper))
}

impl RowWeights {
    /// Of a sample of the rows that count and have a value. It serves only to set a unit.
    pub fn rough_median(&self, value: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        const SAMPLE: usize = 1 << 11;
        let stride = self.values.len() / SAMPLE + 1;
        let of_run = |first: usize| {
            let run = first..self.values.len().min(first + stride);
            run.filter(|&i| self.values[i] > 0.0).find_map(&value)
        };
        median((0..self.values.len()).step_by(stride).filter_map(of_run).collect())
    }
}

impl Coordinates {
    /// Returns each target's typical distance from 0.
    pub fn centre_on_medians(&mut self, rows: &Rows, weights: &RowWeights) -> Vec<f64> {
        let of_target = |target: usize| {
            let y = |row: usize| {
                let mut value = [0.0];
                rows.y.read_column(row..row + 1, target, 0.0, &mut value);
                value[0]
            };
            let typical_distance = |from: f64| {
                weights.rough_median(|i| Some((y(i) - from).abs()).filter(|&own| own > 0.0))
            };
            let centre = weights.rough_median(|i| Some(y(i))).unwrap_or(0.0);
            let size = typical_distance(0.0);
            let deviation = if self.fit_intercept { typical_distance(centre) } else { size };
            self.set_target(target, centre, deviation);
            size.unwrap_or(0.0)
        };
        (0..rows.y.columns()).map(of_target).collect()
    }
}
