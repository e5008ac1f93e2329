//! Predictions, and how good they are.

use std::ops::Range;

use super::{Fit, Model, Observer};
use crate::data::{Batch, Rows, Table};
use crate::error::{Error, Result};
use crate::settings::Missing;

/// Each is averaged over the targets.
#[derive(Clone, Copy, Debug)]
pub struct Scores {
    pub r2: f64,
    pub mse: f64,
}

impl Fit {
    fn predict_into(
        &self,
        x: &Table,
        rows: Range<usize>,
        target: usize,
        zeros: &[f64],
        out: &mut [f64],
    ) {
        out.fill(self.intercept[target]);
        x.add_row_sums(rows, zeros, &self.coef[target * x.columns()..][..x.columns()], out);
    }
}

/// The weight, mean and squared deviations of some of a target's values, and their squared errors.
#[derive(Clone, Copy, Default)]
struct Tally {
    weight: f64,
    mean: f64,
    deviations: f64,
    errors: f64,
}

impl Tally {
    fn of(y: &[f64], predicted: &[f64], weights: &[f64]) -> Self {
        let live = || (0..y.len()).filter(|&i| weights[i] > 0.0);
        let Some(first) = live().next().map(|i| y[i]) else { return Self::default() };
        let weight: f64 = weights.iter().sum();
        let mean = first + live().map(|i| weights[i] * (y[i] - first)).sum::<f64>() / weight;
        let deviations = live().map(|i| weights[i] * (y[i] - mean).powi(2)).sum();
        let errors = live().map(|i| weights[i] * (y[i] - predicted[i]).powi(2)).sum();
        Self { weight, mean, deviations, errors }
    }

    fn add(&mut self, other: Self) {
        if other.weight > 0.0 {
            let (gap, share) =
                (other.mean - self.mean, other.weight / (self.weight + other.weight));
            self.deviations += other.deviations + self.weight * share * gap * gap;
            self.mean += share * gap;
            self.weight += other.weight;
            self.errors += other.errors;
        }
    }

    /// For a constant target it is 1 if the predictions are exact and else 0, as in scikit-learn.
    fn r2(self) -> f64 {
        if self.deviations > 0.0 {
            1.0 - self.errors / self.deviations
        } else {
            f64::from(self.errors == 0.0)
        }
    }
}

impl Model {
    /// Writes a prediction for each row and target, row by row.
    pub fn predict(&self, x: &Table, out: &mut [f64], observer: &dyn Observer) -> Result<()> {
        let fit = self.answer(observer)?;
        let targets = fit.intercept.len();
        self.check_output(x, out, targets)?;
        let zeros = vec![0.0; x.columns()];
        self.workers(observer).for_each(x.chunks_of(out, targets), |(rows, out)| {
            if targets == 1 {
                fit.predict_into(x, rows.clone(), 0, &zeros, out);
                return self.check_predictions(x, rows, out);
            }
            let mut column = vec![0.0; rows.len()];
            for target in 0..targets {
                fit.predict_into(x, rows.clone(), target, &zeros, &mut column);
                out.iter_mut()
                    .skip(target)
                    .step_by(targets)
                    .zip(&column)
                    .for_each(|(out, &y)| *out = y);
            }
            self.check_predictions(x, rows, &column)
        })
    }

    /// Checks that X suits the model and that `out` has `width` entries a row.
    pub(super) fn check_output(&self, x: &Table, out: &[f64], width: usize) -> Result<()> {
        let schema = &self.learned()?.schema;
        schema.check(x.columns(), schema.targets)?;
        if Some(out.len()) != x.rows().checked_mul(width) {
            return Err(Error::Lengths {
                argument: "the output",
                rows: out.len() / width,
                x_rows: x.rows(),
            });
        }
        Ok(())
    }

    /// A value of X that isn't finite shows in the prediction, so X needs no pass of its own.
    pub(super) fn check_predictions(
        &self,
        x: &Table,
        rows: Range<usize>,
        predicted: &[f64],
    ) -> Result<()> {
        if predicted.iter().fold(true, |finite, y| finite & y.is_finite()) {
            return Ok(());
        }
        for (row, _) in rows.zip(predicted).filter(|(_, y)| !y.is_finite()) {
            if !x.inspect_row("X", row, self.settings.missing == Missing::Drop)? {
                return Err(Error::Overflow { row });
            }
        }
        Ok(())
    }

    pub fn scores(&self, batch: &Batch, observer: &dyn Observer) -> Result<Scores> {
        let (fit, workers) = (self.answer(observer)?, self.workers(observer));
        let (features, targets) = (batch.x.columns(), batch.y.columns());
        self.learned()?.schema.check(features, targets)?;
        let rows = Rows::new(batch, self.settings.missing, &workers)?;
        let zeros = vec![0.0; features];
        let tally_chunk = |range: Range<usize>| {
            let weights = rows.screen(range.clone())?;
            let (mut y, mut predicted) = (vec![0.0; range.len()], vec![0.0; range.len()]);
            let tally = |target| {
                rows.y.read_column(range.clone(), target, 0.0, &mut y);
                fit.predict_into(rows.x, range.clone(), target, &zeros, &mut predicted);
                Tally::of(&y, &predicted, &weights)
            };
            Ok((0..targets).map(tally).collect::<Vec<_>>())
        };
        let mut totals = vec![Tally::default(); targets];
        workers.fold(rows.x.chunks(), tally_chunk, |tallies| {
            totals.iter_mut().zip(tallies).for_each(|(total, tally)| total.add(tally));
        })?;
        if totals[0].weight == 0.0 {
            return Err(batch.emptiness());
        }
        if let Some(target) =
            totals.iter().position(|tally| !(tally.deviations + tally.errors).is_finite())
        {
            let column = format!("{} or its predictions", rows.label(features + target));
            return Err(Error::Magnitude { column, size: "large" });
        }
        let average = |score: fn(Tally) -> f64| {
            totals.iter().copied().map(score).sum::<f64>() / targets as f64
        };
        Ok(Scores { r2: average(Tally::r2), mse: average(|tally| tally.errors / tally.weight) })
    }
}
