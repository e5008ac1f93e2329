//! What a table says of the instruments.

use super::stages::Stages;
use crate::error::Result;
use crate::inference::{Inference, Sargan, Summary, Wald};
use crate::kernels::{Workers, chi_squared_tail};
use crate::settings::Settings;
use crate::state::State;
use crate::table::{Label, listing};

/// Staiger and Stock's (1997) rule of thumb.
const WEAK_F: f64 = 10.0;

impl Stages {
    /// For each endogenous column, the test that no instrument moves it. Robust errors must be complete.
    pub fn first_tests(&self, settings: &Settings, workers: &Workers) -> Result<Vec<Wald>> {
        let inference = self.first_inference(settings);
        let entries = self.instrument_entries();
        (0..self.endogenous.len()).map(|k| inference.test_kept(&entries, k, workers)).collect()
    }

    /// Turns the summary of the second stage into that of the model, whose own state is `state`.
    pub fn amend(
        &self,
        summary: &mut Summary,
        second: &Inference,
        state: &State,
        target: usize,
        workers: &Workers,
    ) -> Result<()> {
        let tests = match second.meat {
            Some(meat) => meat.first_stage.clone(),
            None => self.first_tests(second.settings, workers)?,
        };
        let features = second.coding.schema.feature_names();
        summary.first_stage =
            self.endogenous.iter().map(|&j| features[j].clone()).zip(tests).collect();

        let covariance = second.covariance;
        let left = covariance.optimum(target).left;
        let df = self.first.parameters().saturating_sub(covariance.parameters());
        let rows = state.numbers.rows as f64;
        let statistic =
            if df > 0 { rows * self.slopes[target].overidentified / left } else { f64::NAN };
        summary.sargan = Some(Sargan { statistic, df, p: chi_squared_tail(statistic, df as f64) });

        // R² compares the residuals with y itself, and so may be negative.
        let y = state.numbers.features() + target;
        let [ours, theirs] = [state, &self.second].map(|own| &own.numbers);
        let mut excess = ours.products[(y, y)] - theirs.products[(y, y)];
        if !covariance.spans_constant() {
            excess +=
                ours.weight * (ours.means[y] - theirs.means[y]) * (ours.means[y] + theirs.means[y]);
        }
        let of_y =
            |r2: f64| if left > 0.0 { 1.0 - left / (left / (1.0 - r2) + excess.hi) } else { r2 };
        let r2 = of_y(summary.r2);
        if left > 0.0 {
            summary.r2_adj = 1.0 - (1.0 - summary.r2_adj) * (1.0 - r2) / (1.0 - summary.r2);
        }
        summary.r2 = r2;
        summary.r2_within = of_y(summary.r2_within);
        summary.log_likelihood = f64::NAN;
        summary.aic = f64::NAN;
        summary.bic = f64::NAN;

        let untested = summary.first_stage.iter().filter(|(_, test)| test.f.is_nan());
        let untested = listing(untested.map(|(name, _)| Label::Name(name.clone())));
        if !untested.is_empty() {
            summary.notes.push(format!("The first stage of {untested} has no F: these errors can't test so many instruments at once. So they may be weak; refit with cov=\"HC1\" to see."));
        }
        let weak = summary.first_stage.iter().filter(|(_, test)| test.f < WEAK_F);
        let weak = listing(weak.map(|(name, _)| Label::Name(name.clone())));
        if !weak.is_empty() {
            summary.notes.push(format!(
                "The instruments are weak for {weak}: the first stage's F is below {WEAK_F}. The estimates \
                 then lean towards least squares, and their errors are too small."
            ));
        }
        Ok(())
    }
}
