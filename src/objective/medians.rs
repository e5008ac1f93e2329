//! Measures the targets by medians, where outliers would swamp their means and spreads.

use std::ops::Range;

use super::coordinates::Coordinates;
use super::row_weights::RowWeights;
use crate::error::Result;
use crate::kernels::Workers;
use crate::table::{Rows, Table};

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
    /// A sample takes from each of these the first row that counts and has a value.
    fn strata(&self) -> impl Iterator<Item = Range<usize>> {
        /// The median of so many is good to a few percent.
        const SAMPLE: usize = 1 << 11;
        let rows = self.values.len();
        let stride = rows / SAMPLE + 1;
        (0..rows).step_by(stride).map(move |first| first..rows.min(first + stride))
    }

    /// Of a sample of the rows that count and have a value. It serves only to set a unit.
    pub fn rough_median(&self, value: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let first_in = |rows: Range<usize>| rows.filter(|&i| self.counts(i)).find_map(&value);
        median(self.strata().filter_map(first_in).collect())
    }

    /// The same for values that come from a column's.
    fn rough_median_of(
        &self,
        table: &Table,
        column: usize,
        value: impl Fn(f64) -> Option<f64>,
        workers: &Workers,
    ) -> Result<Option<f64>> {
        /// The first row nearly always has one. Until one has, each read is so many times as long...
        const GROWTH: usize = 16;
        /// ...up to this many rows, which stay in cache.
        const LONGEST_READ: usize = 1 << 12;
        let mut sample = Vec::new();
        let mut block = Vec::new();
        for stratum in self.strata() {
            let mut rows = stratum.start..stratum.start + 1;
            while !rows.is_empty() {
                block.resize(rows.len(), 0.0);
                table.read_column(rows.clone(), column, 0.0, &mut block);
                let mut counted = rows.clone().zip(&block).filter(|&(i, _)| self.counts(i));
                if let Some(found) = counted.find_map(|(_, &own)| value(own)) {
                    sample.push(found);
                    break;
                }
                workers.check()?;
                let length = (GROWTH * rows.len()).min(LONGEST_READ);
                rows = rows.end..stratum.end.min(rows.end + length);
            }
        }
        Ok(median(sample))
    }

    /// Of a column's values from a point, among those that are not at it.
    pub fn typical_distance(
        &self,
        table: &Table,
        column: usize,
        from: f64,
        workers: &Workers,
    ) -> Result<Option<f64>> {
        let distance = |value: f64| Some((value - from).abs()).filter(|&own| own > 0.0);
        self.rough_median_of(table, column, distance, workers)
    }
}

impl Coordinates {
    /// Returns each target's typical distance from 0.
    pub fn centre_on_medians(
        &mut self,
        rows: &Rows,
        weights: &RowWeights,
        workers: &Workers,
    ) -> Result<Vec<f64>> {
        let has_intercept = self.fit_intercept;
        let of_target = |target: usize| {
            let typical_distance = |from| weights.typical_distance(rows.y, target, from, workers);
            let centre = weights.rough_median_of(rows.y, target, Some, workers)?.unwrap_or(0.0);
            let size = typical_distance(0.0)?;
            let deviation = if has_intercept { typical_distance(centre)? } else { size };
            Ok((centre, deviation, size))
        };
        let mut sizes = Vec::new();
        workers.fold(0..rows.y.columns(), of_target, |(centre, deviation, size)| {
            self.set_target(sizes.len(), centre, deviation);
            sizes.push(size.unwrap_or(0.0));
        })?;
        Ok(sizes)
    }
}
