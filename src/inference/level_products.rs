//! The products of the scores that involve the dummies of listed levels.

use serde::{Deserialize, Serialize};

use crate::error::{Result, zeros};

/// For each level, its products with the `size` entries of a centred row, and then with the levels
/// up to itself.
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
}
