//! Gathers a state as accurately as its equations need: in float64, and again in two words if that
//! turns out to be too little.

use std::ops::Range;
use std::sync::Arc;

use super::gram::Gram;
use super::reduction::{Reduction, Roles};
use crate::error::{Error, Result};
use crate::kernels::{RoundedCholesky, Workers};
use crate::state::{Moments, State};
use crate::table::Rows;

impl Roles {
    /// With few rows for the columns, float64 is seldom enough. With many levels as columns, the
    /// factor that would judge it costs more than two words do.
    fn may_round(&self, rows: &Rows, workers: &Workers) -> Result<bool> {
        /// The time of a product in two words, over that of one product in the factor.
        const TWO_WORD_COST: f64 = 64.0;
        let width = self.layout.width;
        let entries = self.layout.numbers() + self.layout.categories.len() + 1;
        let in_two_words = TWO_WORD_COST * rows.len() as f64 * (entries as f64).powi(2);
        let repays_judging = rows.len() > 2 * width && (width as f64).powi(3) < in_two_words;
        let is_worth_trying = !self.eliminated.is_empty() || repays_judging;
        Ok(is_worth_trying && !self.fails_on_sample(rows, workers)?)
    }

    /// Beside categories, sums that prove too rough cost two passes. A few of many rows can foresee that.
    fn fails_on_sample(&self, rows: &Rows, workers: &Workers) -> Result<bool> {
        /// With these, the sample takes about a hundredth of the time, and has rows enough to judge by.
        const SAMPLE: usize = 1024;
        const FEWEST_ROWS: usize = 512 * SAMPLE;
        const NUMBERS: Range<usize> = 4..SAMPLE / 16;
        let numbers = self.layout.numbers();
        if rows.len() < FEWEST_ROWS || !NUMBERS.contains(&numbers) {
            return Ok(false);
        }
        let Some(all) = rows.x.numbers()? else { return Ok(false) };
        let x = all.of_columns(&(0..numbers).collect::<Vec<_>>())?;
        let picked: Vec<_> =
            (0..SAMPLE).map(|i| rows.position(i * (rows.len() / SAMPLE))).collect();
        // A bad value is for the pass itself to name.
        match Moments::gather_rounded(&rows.with_x(Some(&x)).part(&picked), &workers.serial()) {
            Ok(Some(sample)) => {
                Ok(!sample.are_well_conditioned(&[], self.fit_intercept, workers)?)
            }
            Err(Error::Interrupted) => Err(Error::Interrupted),
            _ => Ok(false),
        }
    }

    /// The state of some rows that others may join, or `None` if none counts. X must be encoded.
    pub fn gather_part(&self, rows: &Rows, workers: &Workers) -> Result<Option<State>> {
        let gather = |is_exact| State::gather(rows, self.fit_intercept, is_exact, workers);
        // Later rows can leave less of a column, once the effects are out.
        let gathered = gather(!self.eliminated.is_empty() || !self.may_round(rows, workers)?)?;
        if let Some(own) = gathered.as_ref().filter(|own| own.has_rounded_levels)
            && !own.state.is_well_conditioned(&self.layout, self.fit_intercept, workers)?
        {
            return own.state.gather_exactly(rows, workers).map(Some);
        }
        Ok(gathered.map(|own| own.state))
    }
}

impl Reduction {
    /// Of all the rows, or `None` if none counts. X must be encoded. `pose` gives the final roles and the ridge. Last
    /// come the centred products as a float64 factor, if judging them made one.
    pub fn of_rows(
        rows: &Rows,
        roles: &Roles,
        pose: impl FnOnce(&State) -> Result<(Roles, Vec<f64>)>,
        workers: &Workers,
    ) -> Result<Option<(Self, Gram, Option<RoundedCholesky>)>> {
        let Some(gathered) =
            State::gather(rows, roles.fit_intercept, !roles.may_round(rows, workers)?, workers)?
        else {
            return Ok(None);
        };
        let (roles, ridge) = pose(&gathered.state)?;
        let reduction = Self::unreduced(roles.kept(), Arc::new(gathered.state), roles);
        let (reduction, gram) =
            reduction.reduced(&ridge, gathered.has_rounded_levels.then_some(rows), workers)?;
        Ok(Some((reduction, gram, gathered.factor)))
    }
}
