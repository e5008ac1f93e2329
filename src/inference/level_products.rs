//! The products of the scores that involve the dummies of listed levels.

use serde::{Deserialize, Serialize};

use super::design::Design;
use super::score_rows::ScoreRow;
use crate::error::{Result, zeros};

/// For each level, its products with the `size` entries of a centred row, and then with the levels
/// up to itself. Pages that no pair of levels touches cost nothing.
#[derive(Clone, Serialize, Deserialize)]
pub struct LevelProducts {
    size: usize,
    pub values: Vec<f64>,
}

impl LevelProducts {
    pub fn entries(size: usize, levels: usize) -> usize {
        levels * size + levels * (levels + 1) / 2
    }

    pub fn new(size: usize, values: Vec<f64>) -> Self {
        Self { size, values }
    }

    pub fn zeros(size: usize, levels: usize) -> Result<Self> {
        Ok(Self { size, values: zeros(Self::entries(size, levels))? })
    }

    /// `column` counts the entries of a centred row, and then the levels.
    pub fn get(&self, level: usize, column: usize) -> f64 {
        self.values[Self::entries(self.size, level) + column]
    }

    #[inline]
    pub fn add_to_kept(&mut self, level: usize, factor: f64, scores: &[f64]) {
        let sums = &mut self.values[Self::entries(self.size, level)..][..self.size];
        sums.iter_mut().zip(scores).for_each(|(sum, score)| *sum += factor * score);
    }

    #[inline]
    pub fn add_to_pair(&mut self, a: usize, b: usize, term: f64) {
        self.values[Self::entries(self.size, a.max(b)) + self.size + a.min(b)] += term;
    }

    pub fn add_scaled(&mut self, factor: f64, other: &Self) {
        let terms = self.values.iter_mut().zip(&other.values).filter(|(_, term)| **term != 0.0);
        terms.for_each(|(sum, term)| *sum += factor * term);
    }

    /// Zeros for so many sets of factors, or none if no levels are listed.
    pub(super) fn for_listed(design: &Design, sets: usize) -> Result<Vec<Self>> {
        let covariance = design.covariance;
        let count = if covariance.has_listed_levels() { sets } else { 0 };
        (0..count).map(|_| Self::zeros(design.size(), covariance.state().levels.count())).collect()
    }

    /// Adds `weight` times the product of a row's score with itself, for one set of factors.
    #[inline]
    pub(super) fn add_square(&mut self, row: ScoreRow, set: usize, weight: f64) {
        let square = weight * row.factors[set] * row.factors[set];
        for (done, level) in row.levels().enumerate().filter(|_| square != 0.0) {
            self.add_to_kept(level, square, row.centred);
            row.levels().take(done + 1).for_each(|other| self.add_to_pair(level, other, square));
        }
    }

    /// Likewise, the product of two rows' scores and its transpose.
    pub(super) fn add_pair(&mut self, [row, other]: [ScoreRow; 2], set: usize, weight: f64) {
        let shared = weight * row.factors[set] * other.factors[set];
        if shared == 0.0 {
            return;
        }
        for (a, b) in row.levels().zip(other.levels()) {
            self.add_to_kept(a, shared, other.centred);
            self.add_to_kept(b, shared, row.centred);
            for theirs in other.levels() {
                self.add_to_pair(a, theirs, if a == theirs { 2.0 * shared } else { shared });
            }
        }
    }
}
