//! Predictions, and how good they are.

use std::ops::Range;

use ndarray::ArrayViewMut2;

use super::{Fit, Model, Observer, workers};
use crate::data::{Batch, Rows, Table};
use crate::error::{Error, Result};
use crate::kernels::contiguous;
use crate::settings::{Missing, Reading};
use crate::warning::Warning;

/// Each is averaged over the targets.
#[derive(Clone, Copy, Debug)]
pub struct Scores {
    /// `None` for a single row, which has no variance to explain.
    pub r2: Option<f64>,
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
        let (origin, level) = match &self.anchor {
            Some(anchor) => (contiguous(&anchor.origin), anchor.level[target]),
            None => (zeros, self.intercept[target]),
        };
        out.fill(level);
        x.add_row_sums(rows, origin, contiguous(self.coef.row(target)), out);
    }
}

/// The weight, mean and squared deviations of some of a target's values, and their squared errors.
#[derive(Clone, Copy, Default)]
struct Tally {
    rows: usize,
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
        Self { rows: live().count(), weight, mean, deviations, errors }
    }

    fn add(&mut self, other: Self) {
        if other.weight > 0.0 {
            let (gap, share) =
                (other.mean - self.mean, other.weight / (self.weight + other.weight));
            self.deviations += other.deviations + self.weight * share * gap * gap;
            self.mean += share * gap;
            self.rows += other.rows;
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
    /// Writes a prediction for each row and target.
    pub fn predict(
        &self,
        x: &Table,
        reading: Reading,
        out: ArrayViewMut2<f64>,
        observer: &dyn Observer,
    ) -> Result<()> {
        let fit = self.answer(observer)?;
        let targets = fit.intercept.len();
        let out = self.checked_output(x, out, targets, observer)?;
        let design = self.design(x, reading, fit)?;
        let x = design.as_ref().unwrap_or(x);
        let zeros = vec![0.0; x.columns()];
        workers(reading, observer)?.for_each(x.chunks_of(out, targets), |(rows, out)| {
            if targets == 1 {
                fit.predict_into(x, rows.clone(), 0, &zeros, out);
                return check_predictions(x, rows, out, reading);
            }
            let mut column = vec![0.0; rows.len()];
            for target in 0..targets {
                fit.predict_into(x, rows.clone(), target, &zeros, &mut column);
                check_predictions(x, rows.clone(), &column, reading)?;
                out.chunks_mut(targets).zip(&column).for_each(|(row, &y)| row[target] = y);
            }
            Ok(())
        })
    }

    /// New rows with a column for each coefficient, or `None` if that is X itself.
    pub(super) fn design<'a>(
        &self,
        x: &'a Table<'a>,
        reading: Reading,
        fit: &'a Fit,
    ) -> Result<Option<Table<'a>>> {
        let means = fit.means.as_ref().map_or(&[][..], contiguous);
        self.learned()?.schema.coding(&self.settings).encode(x, reading.unseen, means)
    }

    /// Checks that X suits the model, and that `out` is held by row with `width` entries for each.
    pub(super) fn checked_output<'o>(
        &self,
        x: &Table,
        out: ArrayViewMut2<'o, f64>,
        width: usize,
        observer: &dyn Observer,
    ) -> Result<&'o mut [f64]> {
        self.learned()?.schema.check_features(x, observer)?;
        self.learned()?.schema.check_levels(x)?;
        let shape = out.dim();
        let fitting = out.into_slice().filter(|_| shape == (x.rows(), width));
        fitting.ok_or_else(|| {
            Error::setting(
                "the output's shape",
                shape,
                format!("{:?}, in C order", (x.rows(), width)),
            )
        })
    }

    /// R², with a warning and NaN where it has no meaning.
    pub fn score(&self, batch: &Batch, reading: Reading, observer: &dyn Observer) -> Result<f64> {
        Ok(self.scores(batch, reading, observer)?.r2.unwrap_or_else(|| {
            observer.warn(Warning::OneRowScore);
            f64::NAN
        }))
    }

    pub fn scores(
        &self,
        batch: &Batch,
        reading: Reading,
        observer: &dyn Observer,
    ) -> Result<Scores> {
        let (fit, workers) = (self.answer(observer)?, workers(reading, observer)?);
        let (targets, features) = fit.coef.dim();
        self.learned()?.schema.check(batch, observer)?;
        let design = self.design(&batch.x, reading, fit)?;
        let rows = Rows::new(batch, reading.missing, &workers)?.with_x(design.as_ref());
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
        let r2 = (totals[0].rows > 1).then(|| average(Tally::r2));
        Ok(Scores { r2, mse: average(|tally| tally.errors / tally.weight) })
    }
}

/// A value of X that isn't finite shows in the prediction, so X needs no pass of its own.
pub(super) fn check_predictions(
    x: &Table,
    rows: Range<usize>,
    predicted: &[f64],
    reading: Reading,
) -> Result<()> {
    if predicted.iter().fold(true, |finite, y| finite & y.is_finite()) {
        return Ok(());
    }
    for (row, _) in rows.zip(predicted).filter(|(_, y)| !y.is_finite()) {
        if !x.inspect_row("X", row, reading.missing == Missing::Drop)? && !x.inspect_levels(row)? {
            return Err(Error::Overflow { row });
        }
    }
    Ok(())
}
