//! Columns that stand in for the intercept, as a model matrix has them.

use super::covariance::Covariance;
use crate::error::Result;
use crate::model::{Model, Observer};
use crate::moments::{RESOLUTION, State};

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

impl Model {
    /// The coefficient of a model matrix's own column of ones, if the intercept has made it idle.
    /// That is no fault of the data, so it gets no warning.
    pub(in crate::model) fn idle_ones(&self, observer: &dyn Observer) -> Result<Option<usize>> {
        let (learned, fit) = (self.learned()?, self.answer(observer)?);
        let (Some(state), schema) = (
            learned.state.as_ref().and_then(State::ready).filter(|_| self.settings.fit_intercept),
            &learned.schema,
        ) else {
            return Ok(None);
        };
        let (coding, names) = (schema.coding(&self.settings), schema.feature_names());
        let terms: Vec<_> = coding.terms().collect();
        let is_meant = |j: usize| match schema.features.labels {
            Some(_) => {
                ["const", "intercept", "(intercept)"].contains(&names[j].to_lowercase().as_str())
            }
            None => schema.features.count > 1 && [0, schema.features.count - 1].contains(&j),
        };
        let is_ones = |column: usize| state.means[column].hi == 1.0 && state.spread(column) == 0.0;
        Ok(fit
            .unidentified
            .iter()
            .copied()
            .find(|&j| is_meant(terms[j].feature) && is_ones(terms[j].state_column)))
    }
}
