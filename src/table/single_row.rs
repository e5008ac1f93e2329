//! One row at a time, for a caller that takes them in any order.

use super::view::{Storage, Table};
use crate::kernels::dot;

/// One row's stored entries, less their origins.
#[derive(Default)]
pub struct SingleRow {
    values: Vec<f64>,
    /// `None` if it stores them all.
    columns: Option<Vec<usize>>,
}

impl SingleRow {
    #[inline(always)]
    pub fn read(&mut self, table: &Table, row: usize, origin: &[f64]) {
        match &table.storage {
            Storage::Dense(dense) => {
                self.columns = None;
                dense.read_row(row, &mut self.values);
                self.values.iter_mut().zip(origin).for_each(|(x, origin)| *x -= origin);
            }
            Storage::Sparse(sparse) => {
                let columns = self.columns.get_or_insert_default();
                columns.clear();
                self.values.clear();
                for (j, x) in sparse.row(row) {
                    columns.push(j);
                    self.values.push(x - origin[j]);
                }
            }
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        let column = |place: usize| self.columns.as_ref().map_or(place, |own| own[place]);
        self.values.iter().enumerate().map(move |(place, &x)| (column(place), x))
    }

    #[inline(always)]
    pub fn dot(&self, coef: &[f64]) -> f64 {
        match &self.columns {
            None => dot(&self.values, coef),
            Some(columns) => columns.iter().zip(&self.values).map(|(&j, x)| x * coef[j]).sum(),
        }
    }

    #[inline(always)]
    pub fn add_to(&self, sums: &mut [f64], factor: f64) {
        match &self.columns {
            None => sums.iter_mut().zip(&self.values).for_each(|(sum, x)| *sum += factor * x),
            Some(columns) => {
                columns.iter().zip(&self.values).for_each(|(&j, x)| sums[j] += factor * x);
            }
        }
    }
}
