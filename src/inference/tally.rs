//! What any pass over a fit's residuals finds on its way, and whether its rows were the fit's own.

use serde::{Deserialize, Serialize};

use super::covariance::Covariance;

/// The fit's own rows give its residuals' norm back to this share of it...
const RESIDUAL_ROUNDING: f64 = 1e-7;
/// ...and to this share of the terms that cancel in them.
const TERM_ROUNDING: f64 = 1e-9;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    /// The weight, and for each target its squared residuals and then their product with each kept
    /// column. Rows that the fit itself read need none of these.
    pub sums: Vec<f64>,
    /// The levels that have one row.
    pub singletons: Vec<usize>,
    /// The count of the other rows whose leverage is 1, or too near it for float64 to tell.
    pub near_one: u64,
}

impl Tally {
    pub fn add(&mut self, next: &Self) {
        self.rows += next.rows;
        self.sums.resize(self.sums.len().max(next.sums.len()), 0.0);
        self.sums.iter_mut().zip(&next.sums).for_each(|(sum, term)| *sum += term);
        self.singletons.extend_from_slice(&next.singletons);
        self.near_one += next.near_one;
    }

    /// How these rows differ from the fit's, if they do. Only the fit's own have residuals that are
    /// orthogonal to every column.
    pub fn difference(&self, covariance: &Covariance) -> Option<String> {
        let numbers = &covariance.state().numbers;
        if self.rows != numbers.rows {
            return Some(format!("{} rows count, and {} did in the fit", self.rows, numbers.rows));
        }
        let (weight, targets) = self.sums.split_first()?;
        let has_weight = (weight / numbers.weight.hi - 1.0).abs() <= TERM_ROUNDING;
        if !has_weight {
            return Some("their weights are not the fit's".into());
        }
        let agrees = |(target, sums): (usize, &[f64])| {
            let norm = covariance.optimum(target).left.sqrt();
            let terms = covariance.over_terms(target, |j| covariance.total_norm(j));
            let tolerance = RESIDUAL_ROUNDING * norm + TERM_ROUNDING * terms;
            let is_imposed = !covariance.optimum(target).less.is_empty();
            let is_orthogonal =
                |&j: &usize| sums[1 + j].abs() <= tolerance * covariance.total_norm(j);
            (sums[0].sqrt() - norm).abs() <= tolerance
                && (is_imposed || covariance.inverse.basis.iter().all(is_orthogonal))
        };
        let have_values = targets.chunks(1 + covariance.gram().size()).enumerate().all(agrees);
        (!have_values).then(|| "their values or weights are not the fit's".into())
    }
}
