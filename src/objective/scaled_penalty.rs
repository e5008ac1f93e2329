//! The penalty that the settings ask for, on each coefficient in the user's own units.

use super::penalty::Penalty;
use super::profile::Profile;
use super::row_weights::RowWeights;
use crate::design::Coding;
use crate::error::Result;
use crate::kernels::Workers;
use crate::settings::Settings;
use crate::state::{Column, Moments};
use crate::table::Rows;

/// A constant column is scaled by its value, so that its unit doesn't matter either.
fn scale(spread: f64, mean: f64) -> f64 {
    [spread, mean.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0)
}

impl Penalty {
    /// A bound is for numbers. On a level it would make the fit depend on which one is the baseline.
    fn unscaled(settings: &Settings, coding: &Coding) -> Self {
        let levels = coding.layout().categories.into_iter().flat_map(|own| own.coefs);
        let features = coding
            .schema
            .expansion()
            .map_or(&[][..], |own| &own.features[..own.features.len() - own.spares]);
        let contrasts = (0..features.len())
            .filter(|&j| features[j].is_contrast && !features[j].parts().is_empty());
        let unbounded = levels.chain(contrasts.map(|j| coding.place_of(j)));
        Self::new(&coding.expand(settings), coding.width()).without_bounds_on(unbounded)
    }

    /// `numbers` are the moments of the features that are no categories.
    pub fn on_moments(settings: &Settings, coding: &Coding, numbers: &Moments) -> Self {
        let penalty = Self::unscaled(settings, coding);
        if !settings.standardizes() {
            return penalty;
        }
        let layout = coding.layout();
        penalty.in_units((0..layout.width).map(|place| match layout.column(place) {
            Column::Number(j) if !coding.is_dummy(place) => {
                let varies = numbers.squares(j).sqrt() > numbers.rounding(j, true).as_float64;
                scale(f64::from(varies) * numbers.variance(j).sqrt(), numbers.means[j].hi)
            }
            _ => 1.0,
        }))
    }

    /// The rows have a column for each coefficient.
    pub fn on_rows(
        settings: &Settings,
        coding: &Coding,
        rows: &Rows,
        weights: &RowWeights,
        workers: &Workers,
    ) -> Result<Self> {
        let penalty = Self::unscaled(settings, coding);
        if !settings.standardizes() {
            return Ok(penalty);
        }
        let Profile { spreads, centres, .. } = Profile::of_rows(rows, weights, true, workers)?;
        let unit = |j: usize| if coding.is_dummy(j) { 1.0 } else { scale(spreads[j], centres[j]) };
        Ok(penalty.in_units((0..coding.width()).map(unit)))
    }
}
