//! One set of normal equations, and how much of each column is noise.

use super::Gram;
use crate::kernels::TwoWord;

/// Moments hold about 30 digits of squares, so they can't tell a combination of columns that is
/// smaller than this, relative to its terms, from zero.
pub(super) const RESOLUTION: f64 = 7e-15;

/// `XᵀX + weight · diag(ridge)`, restricted to some columns.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub gram: &'a Gram,
    pub columns: &'a [usize],
    /// A value for each feature, or none at all.
    pub ridge: &'a [f64],
}

impl System<'_> {
    pub(super) fn added_to_diagonal(&self, j: usize) -> TwoWord {
        self.ridge.get(j).map_or(TwoWord::ZERO, |&ridge| self.gram.weight * ridge)
    }

    #[inline(always)]
    pub(super) fn entry(&self, i: usize, j: usize) -> TwoWord {
        let product = self.gram.features.rows[i].get(j);
        if i == j { product + self.added_to_diagonal(j) } else { product }
    }

    pub fn norm(&self, j: usize) -> f64 {
        self.entry(j, j).hi.max(0.0).sqrt()
    }

    /// How much of a column can't be told from noise.
    pub(super) fn noise(&self, j: usize) -> f64 {
        self.gram.rounding[j].max(RESOLUTION * self.norm(j))
    }

    /// The columns that vary by more than their rounding, and those that don't.
    pub(super) fn varying_and_constant(&self) -> (Vec<usize>, Vec<usize>) {
        self.columns.iter().partition(|&&j| self.norm(j) > self.gram.rounding[j])
    }
}
