//! The setting `quantile`.

use crate::error::{Error, Result};

/// The solver's first moves grow as 1/τ², and its products overflow from about 1e-103.
const LEAST_QUANTILE: f64 = 1e-50;

#[derive(Clone, Debug, PartialEq)]
pub enum Quantiles {
    /// For every target.
    One(f64),
    /// Each makes a target of the same y.
    Listed(Vec<f64>),
}

impl Default for Quantiles {
    fn default() -> Self {
        Self::One(0.5)
    }
}

impl Quantiles {
    pub fn of_target(&self, target: usize) -> f64 {
        match self {
            Self::One(own) => *own,
            Self::Listed(all) => all[target],
        }
    }

    pub fn listed(&self) -> Option<&[f64]> {
        if let Self::Listed(all) = self { Some(all) } else { None }
    }

    pub fn all(&self) -> &[f64] {
        match self {
            Self::One(own) => std::slice::from_ref(own),
            Self::Listed(all) => all,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let mut all = self.all().to_vec();
        if let Some(own) = all.iter().find(|&&own| !(own > 0.0 && own < 1.0)) {
            return Err(Error::setting(
                "quantile",
                own,
                "above 0 and below 1, such as 0.9 for the 90th percentile",
            ));
        }
        if let Some(own) = all.iter().find(|&&own| own < LEAST_QUANTILE) {
            let expected = format!(
                "at least {LEAST_QUANTILE:e}, which is small enough to fit the lowest rows"
            );
            return Err(Error::setting("quantile", own, &expected));
        }
        all.sort_unstable_by(f64::total_cmp);
        if all.is_empty() || all.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(Error::setting(
                "quantile",
                self.all(),
                "a number, or a list of different ones",
            ));
        }
        Ok(())
    }
}
