//! Each row's weight, for the sources that read the rows.

use std::ops::Range;

use crate::error::Result;
use crate::kernels::{Workers, sum};
use crate::table::Rows;

#[derive(Clone)]
pub struct RowWeights {
    /// 0 for the rows that don't count.
    pub values: Vec<f64>,
    pub total: f64,
    /// How many rows count.
    pub live: usize,
}

impl RowWeights {
    pub fn new(rows: &Rows, workers: &Workers) -> Result<Self> {
        rows.screen_all(workers).map(Self::of_values)
    }

    pub fn of_values(values: Vec<f64>) -> Self {
        let live = values.iter().filter(|&&weight| weight > 0.0).count();
        Self { total: sum(&values), live, values }
    }

    /// Of only some rows, each as often as it is picked. `None` if none of them counts.
    pub fn part(&self, picked: &[usize]) -> Option<Self> {
        let mut values = vec![0.0; self.values.len()];
        for &row in picked {
            values[row] += self.values[row];
        }
        Some(Self::of_values(values)).filter(|part| part.live > 0)
    }

    /// Where all the rows count, this reads no weight.
    #[inline]
    pub fn counts(&self, row: usize) -> bool {
        self.live == self.values.len() || self.values[row] > 0.0
    }

    pub fn live_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.values.len()).filter(|&i| self.counts(i))
    }

    /// Multiplies a chunk's residuals by their weights, and returns their weighted squares' sum.
    pub(super) fn weigh(&self, range: Range<usize>, residuals: &mut [f64]) -> f64 {
        let mut squares = 0.0;
        for (score, &weight) in residuals.iter_mut().zip(&self.values[range]) {
            let residual = if weight > 0.0 { *score } else { 0.0 };
            *score = weight * residual;
            squares += *score * residual;
        }
        squares
    }
}
