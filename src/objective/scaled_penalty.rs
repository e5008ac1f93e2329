//! The penalty that the settings ask for, on each coefficient in the user's own units.

use super::penalty::Penalty;
use super::row_weights::RowWeights;
use super::standardisation::Standardisation;
use crate::design::Coding;
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::plan::MOST_COLUMNS;
use crate::settings::Settings;
use crate::state::{Column, Moments};
use crate::table::Rows;

/// A constant column is scaled by its value, so that its unit doesn't matter either.
fn scale(spread: f64, mean: f64) -> f64 {
    [spread, mean.abs()].into_iter().find(|&size| size > 0.0).unwrap_or(1.0)
}

impl Penalty {
    fn unscaled(settings: &Settings, coding: &Coding) -> Self {
        let penalty = Self::new(&coding.expand(settings), coding.width());
        if !settings.is_constrained() {
            return penalty;
        }
        let of_features = coding.schema.constraints(settings);
        penalty
            .with_constraints(coding.coefficients().map(|own| of_features[own.feature]).collect())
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
        if settings.sum_to.is_some() && coding.width() > MOST_COLUMNS {
            let reason = format!(
                "it needs the products of all the columns, and X makes {}, where the most is {MOST_COLUMNS}; use fewer, or set \
       sum_to=None. Levels count only under an L1 penalty, or with a solver or a learning_rate other than \"auto\"",
                coding.width()
            );
            return Err(Error::unavailable("sum_to", reason));
        }
        let penalty = Self::unscaled(settings, coding);
        if !settings.standardizes() {
            return Ok(penalty);
        }
        let Standardisation { spreads, centres, .. } =
            Standardisation::of_rows(rows, weights, true, workers)?;
        let unit = |j: usize| if coding.is_dummy(j) { 1.0 } else { scale(spreads[j], centres[j]) };
        Ok(penalty.in_units((0..coding.width()).map(unit)))
    }
}
