//! What a table says of the instruments.

use super::stages::Stages;
use crate::error::Result;
use crate::inference::{Covariance, Inference, Sargan, Summary, Wald};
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
        let excess = self.lost(state, (y, y), covariance.spans_constant());
        let of_y =
            |r2: f64| if left > 0.0 { 1.0 - left / (left / (1.0 - r2) + excess) } else { r2 };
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
            summary.notes.push(format!("The first stage of {untested} has no F: these errors can't test its instruments, since the clusters are too few or one row or cluster decides an instrument. So they may be weak; refit with cov=\"classical\" to see."));
        }
        let weak = summary.first_stage.iter().filter(|(_, test)| test.f < WEAK_F);
        let weak = listing(weak.map(|(name, _)| Label::Name(name.clone())));
        if !weak.is_empty() {
            summary.notes.push(format!(
                "The instruments are weak for {weak}: the first stage's F is below {WEAK_F}. The estimates \
                 then lean towards least squares, and their errors are too small."
));
        }
        if weak.is_empty() && self.endogenous.len() > 1 {
            let conditional =
                self.conditional_tests(second, state, df).into_iter().zip(&summary.first_stage);
            let weak = conditional.filter(|&(f, _)| f < WEAK_F);
            let weak = listing(
                weak.map(|(f, (name, _))| format!("{} ({f:.2})", Label::Name(name.clone()))),
            );
            summary.notes.extend((!weak.is_empty()).then(|| format!(
"The instruments are weak together: they hardly move one endogenous column apart from the others. \
                 The conditional F of Sanderson and Windmeijer is below {WEAK_F} for {weak}, so their errors \
                 are too small. Add an instrument that moves only one of them."
)));
        }
        Ok(())
    }

    /// How much less the product of two numbers is in the second stage than in the model's `state`.
    fn lost(&self, state: &State, (i, j): (usize, usize), is_centred: bool) -> f64 {
        let [ours, theirs] = [state, &self.second].map(|own| &own.numbers);
        let mut lost = ours.products[(i, j)] - theirs.products[(i, j)];
        if !is_centred {
            lost +=
                ours.weight * (ours.means[i] * ours.means[j] - theirs.means[i] * theirs.means[j]);
        }
        lost.hi
    }

    /// For each endogenous column, the classical F of the instruments once the other such columns are allowed for
    /// (Sanderson and Windmeijer 2016). There are so many `spare` instruments.
    fn conditional_tests(&self, second: &Inference, state: &State, spare: usize) -> Vec<f64> {
        let Covariance { inverse, reduction, .. } = second.covariance;
        let whitened = |&feature: &usize| {
            let place = second.coding.place_of(feature);
            let at = inverse.basis.iter().position(|&j| reduction.kept[j] == place)?;
            Some(inverse.root.col(at))
        };
        let Some(columns) = self.endogenous.iter().map(whitened).collect::<Option<Vec<_>>>() else {
            return Vec::new();
        };
        // What the second stage's columns have lost are the products of the first stage's residuals.
        let is_centred = self.first.gram().is_centred;
        let of_residuals =
            |i: usize, j: usize| self.lost(state, (self.outcomes[i], self.outcomes[j]), is_centred);
        let count = columns.len();
        let of_column = |k: usize| {
            let variance = columns[k].squared_norm_l2();
            // Those of the combination that the other columns' fits leave of this one's.
            let weights: Vec<f64> =
                columns.iter().map(|own| own.transpose() * columns[k] / variance).collect();
            let row = |i: usize| {
                (0..count).map(|j| weights[i] * of_residuals(i, j) * weights[j]).sum::<f64>()
            };
            let noise = (0..count).map(row).sum::<f64>().max(0.0) / self.first.exact_df;
            (variance * (spare + 1) as f64 * noise).recip()
        };
        (0..count).map(of_column).collect()
    }
}
