//! One set of normal equations, and how much of each column is noise.

use super::Gram;
use crate::kernels::{TwoWord, TwoWordVec};
use crate::state::{RESOLUTION, Rounding};

/// `XᵀX + weight · diag(ridge)`, restricted to some columns.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub gram: &'a Gram,
    /// `None` is all of them.
    pub columns: Option<&'a [usize]>,
    /// A value for each feature, or none at all.
    pub ridge: &'a [f64],
}

impl<'a> System<'a> {
    /// All the columns, with no ridge.
    pub fn plain(gram: &'a Gram) -> Self {
        Self { gram, columns: None, ridge: &[] }
    }

    pub(super) fn columns(&self) -> impl ExactSizeIterator<Item = usize> + Clone + use<'a> {
        let columns = self.columns;
        (0..columns.map_or(self.gram.size(), <[usize]>::len))
            .map(move |i| columns.map_or(i, |c| c[i]))
    }

    pub(super) fn added_to_diagonal(&self, j: usize) -> TwoWord {
        self.ridge.get(j).map_or(TwoWord::ZERO, |&ridge| self.gram.weight * ridge)
    }

    #[inline(always)]
    pub(super) fn entry(&self, i: usize, j: usize) -> TwoWord {
        let product = self.gram.features.get(i, j);
        if i == j { product + self.added_to_diagonal(j) } else { product }
    }

    /// Over all the columns.
    pub fn times(&self, vector: &TwoWordVec, product: &mut TwoWordVec) {
        self.gram.features.symmetric_times(vector, product);
        for j in 0..self.ridge.len() {
            product.set(j, product.get(j) + self.added_to_diagonal(j) * vector.get(j));
        }
    }

    pub fn norm(&self, j: usize) -> f64 {
        self.entry(j, j).hi.max(0.0).sqrt()
    }

    /// How much of a column can't be told from noise.
    pub(super) fn noise(&self, j: usize) -> Rounding {
        self.gram.rounding[j].at_least(RESOLUTION * self.norm(j))
    }

    /// Whether a column varies by more than float64's rounding.
    pub(super) fn varies(&self, j: usize) -> bool {
        self.norm(j) > self.gram.rounding[j].as_float64
    }
}
