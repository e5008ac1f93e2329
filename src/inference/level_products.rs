//! The products of the scores that involve the dummies of listed levels.

use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use super::design::Design;
use super::scores::Chunk;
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
}

/// Those of a run of rows, each with the rows up to `lags` before it, under Bartlett's weights.
///
/// A row is its scores, its factor and its levels.
#[derive(Clone, Serialize, Deserialize)]
pub struct LevelRuns {
    pub products: LevelProducts,
    lags: usize,
    stride: usize,
    /// The first and the last `lags` rows, which other runs reach.
    head: Vec<f64>,
    tail: Vec<f64>,
}

impl LevelRuns {
    /// So many, or none if no levels are listed.
    pub fn for_listed(design: &Design, count: usize, lags: usize) -> Result<Vec<Self>> {
        let covariance = design.covariance;
        let empty = |_| {
            Ok(Self {
                products: LevelProducts::zeros(design.size(), covariance.state().levels.count())?,
                lags,
                stride: design.size() + 1 + covariance.roles().eliminated.len(),
                head: Vec::new(),
                tail: Vec::new(),
            })
        };
        (0..if covariance.has_listed_levels() { count } else { 0 }).map(empty).collect()
    }

    /// The chunk's rows that count, for one set of its factors.
    pub fn rows_of(chunk: &Chunk, set: usize, scores: ArrayView2<f64>) -> Vec<f64> {
        let stride = scores.nrows() + 1 + chunk.span.levels.len();
        let mut rows = Vec::with_capacity(stride * scores.ncols());
        for i in (0..scores.ncols()).filter(|&i| chunk.weights[i] > 0.0) {
            rows.extend(scores.column(i));
            rows.push(chunk.factors[set][i]);
            rows.extend(chunk.span.levels.iter().map(|levels| f64::from(levels[i])));
        }
        rows
    }

    /// Adds the rows that come next.
    pub fn push(&mut self, rows: &[f64]) {
        for (i, row) in rows.chunks_exact(self.stride).enumerate() {
            for lag in 0..=self.lags.min(i) {
                self.add_pair(row, &rows[(i - lag) * self.stride..][..self.stride], lag);
            }
        }
        self.join(rows, rows);
    }

    /// Adds the run that comes next.
    pub fn add(&mut self, next: &Self) {
        self.products.add_scaled(1.0, &next.products);
        self.join(&next.head, &next.tail);
    }

    /// Adds the pairs across the seam with a run that begins and ends so.
    fn join(&mut self, head: &[f64], tail: &[f64]) {
        let mut before = std::mem::take(&mut self.tail);
        for (i, row) in head.chunks_exact(self.stride).enumerate().take(self.lags) {
            for (lag, earlier) in (i + 1..=self.lags).zip(before.chunks_exact(self.stride).rev()) {
                self.add_pair(row, earlier, lag);
            }
        }
        let reach = self.lags * self.stride;
        self.head.extend(head.iter().take(reach - self.head.len()));
        before.extend_from_slice(&tail[tail.len().saturating_sub(reach)..]);
        self.tail = before.split_off(before.len().saturating_sub(reach));
    }

    /// Adds the two rows' product and its transpose.
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // They were levels.
    fn add_pair(&mut self, row: &[f64], earlier: &[f64], lag: usize) {
        let size = self.products.size;
        let weight = if lag == 0 { 0.5 } else { 1.0 - lag as f64 / (self.lags as f64 + 1.0) };
        let shared = weight * row[size] * earlier[size];
        if shared == 0.0 {
            return;
        }
        for (&a, &b) in row[size + 1..].iter().zip(&earlier[size + 1..]) {
            self.products.add_to_kept(a as usize, weight * row[size], earlier);
            self.products.add_to_kept(b as usize, weight * earlier[size], row);
            for &other in &earlier[size + 1..] {
                let term = if a == other { 2.0 * shared } else { shared };
                self.products.add_to_pair(a as usize, other as usize, term);
            }
        }
    }
}
