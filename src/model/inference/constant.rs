//! Columns that stand in for the intercept, as a model matrix has them.

use super::covariance::Covariance;
use crate::moments::RESOLUTION;

impl Covariance {
    /// Whether the fit has an intercept, or columns that add up to one: a column of ones, or a
    /// dummy for every level.
    pub fn spans_constant(&self) -> bool {
        let gram = &self.gram;
        if gram.is_centred {
            return true;
        }
        let mut weights = self.whitened(|j| self.means.get(j) * gram.weight);
        let left = (gram.weight - weights.dot(&weights)).hi.max(0.0).sqrt();
        self.inverse.finish_solve(&mut weights);
        let noise = |j: usize| gram.rounding[j].own.max(RESOLUTION * gram.norm(j));
        left <= weights
            .rounded()
            .iter()
            .zip(&self.inverse.dependence.basis)
            .map(|(w, &j)| w.abs() * noise(j))
            .sum()
    }
}
