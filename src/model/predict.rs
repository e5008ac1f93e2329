//! Predictions, and how good they are.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ndarray::ArrayViewMut2;

use super::immutable::Model;
use super::linkage::Linkage;
use crate::design::Expanded;
use crate::error::{Error, Result, zeros};
use crate::fitting::Fit;
use crate::kernels::contiguous;
use crate::observer::{Observer, workers};
use crate::settings::{Missing, Reading};
use crate::table::{Batch, Columns, Rows, Table, column_label};
use crate::warning::Warning;

/// Each is averaged over the targets, and is NaN if a row that counts has no prediction.
#[derive(Clone, Copy, Debug)]
pub struct Metrics {
    /// `None` for a single row, which has no variance to explain.
    pub r2: Option<f64>,
    pub mse: f64,
}

/// A fit with some new rows.
pub(super) struct Predictor<'a> {
    pub fit: &'a Fit,
    pub source: &'a Table<'a>,
    /// The rows with a column for each coefficient, unless they have those already.
    encoded: Option<Table<'a>>,
    pub linkage: Option<Linkage<'a>>,
    zeros: Vec<f64>,
}

impl<'a> Predictor<'a> {
    pub fn x(&self) -> &Table<'a> {
        self.encoded.as_ref().unwrap_or(self.source)
    }

    /// `check` sees the predictions before any is taken away for its levels.
    pub fn write(
        &self,
        rows: Range<usize>,
        target: usize,
        out: &mut [f64],
        check: impl FnOnce(&[f64]) -> Result<()>,
    ) -> Result<()> {
        self.fit.predict_into(self.x(), rows.clone(), target, &self.zeros, out);
        check(out)?;
        if let Some(linkage) = &self.linkage {
            linkage.amend(rows, target, |i, _, step| out[i] += step);
        }
        Ok(())
    }
}

/// The weight, mean and squared deviations of some of a target's values, and their squared errors.
#[derive(Clone, Copy, Default)]
struct TargetSums {
    rows: usize,
    weight: f64,
    mean: f64,
    deviations: f64,
    errors: f64,
}

impl TargetSums {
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
            let gap = other.mean - self.mean;
            let share = other.weight / (self.weight + other.weight);
            self.deviations += other.deviations + self.weight * share * gap * gap;
            self.mean += share * gap;
            self.rows += other.rows;
            self.weight += other.weight;
            self.errors += other.errors;
        }
    }

    /// For a constant target it is 1 if the predictions are exact and else 0, as in scikit-learn.
    fn r2(self) -> f64 {
        if self.deviations > 0.0 || self.errors.is_nan() {
            1.0 - self.errors / self.deviations
        } else {
            f64::from(self.errors == 0.0)
        }
    }
}

impl Model {
    /// The training mean of each coefficient's column.
    pub(super) fn column_means(
        &self,
        what: &'static str,
        observer: &dyn Observer,
    ) -> Result<Cow<'_, [f64]>> {
        if let Some(means) = &self.answer(observer)?.means {
            return Ok(contiguous(means).into());
        }
        if self.learned()?.retained.is_none() {
            let reason =
                "an earlier release saved this model without its columns' means; fit again";
            return Err(Error::unavailable(what, reason));
        }
        let means = &self.learned()?.state(what, &self.workers(observer)?)?.numbers.means;
        Ok(means.iter().take(self.coding()?.width()).map(|mean| mean.hi).collect())
    }

    /// The same for each feature.
    fn feature_means(&self, observer: &dyn Observer) -> Result<Vec<f64>> {
        let coding = self.coding()?;
        let means = self.column_means("missing=\"fill\"", observer)?;
        let mean = |j: usize| means.get(coding.place_of(j)).copied().unwrap_or(0.0);
        Ok((0..coding.schema.features.count).map(mean).collect())
    }

    /// New rows as the model's features, checked against its columns.
    pub(super) fn expanded<'a>(
        &self,
        batch: &'a Batch<'a>,
        reading: Reading,
        observer: &dyn Observer,
    ) -> Result<Expanded<'a>> {
        let warn = &|warning| observer.warn(warning);
        let mut schema = Cow::Borrowed(&self.learned()?.schema);
        if self.settings.quantiles.listed().is_some() {
            schema.to_mut().targets = Columns { count: 1, ..Columns::of(&batch.y) };
        }
        let workers = &workers(reading, observer)?;
        Expanded::like(&schema, &|| self.feature_means(observer), batch, reading, warn, workers)?
            .by_quantile(&self.settings)
    }

    /// The same for an X alone. `None` if they are X itself.
    pub(super) fn features<'a>(
        &self,
        x: &'a Table<'a>,
        reading: Reading,
        observer: &dyn Observer,
    ) -> Result<Option<Table<'a>>> {
        let warn = &|warning| observer.warn(warning);
        self.learned()?.schema.features_of(
            x,
            &|| self.feature_means(observer),
            reading,
            warn,
            &workers(reading, observer)?,
        )
    }

    pub(super) fn predictor<'a>(
        &self,
        fit: &'a Fit,
        x: &'a Table<'a>,
        reading: Reading,
    ) -> Result<Predictor<'a>> {
        let coding = self.coding()?;
        let means = fit.means.as_ref().map_or(&[][..], contiguous);
        Ok(Predictor {
            fit,
            source: x,
            encoded: coding.encode(x, reading.unseen, means)?,
            linkage: Linkage::new(fit, &coding, &self.settings, x, reading.unseen),
            zeros: zeros(fit.coef.ncols())?,
        })
    }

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
        let features = self.features(x, reading, observer)?;
        let x = features.as_ref().unwrap_or(x);
        let out = self
            .learned()?
            .schema
            .checked_output(x, out, targets, &|warning| observer.warn(warning))?;
        let predictor = self.predictor(fit, x, reading)?;
        let x = predictor.x();
        workers(reading, observer)?.for_each(x.chunks_of(out, targets), |(rows, out)| {
            let check = |values: &[f64]| x.check_predictions(rows.clone(), values, reading.missing);
            if targets == 1 {
                return predictor.write(rows.clone(), 0, out, check);
            }
            let mut column = vec![0.0; rows.len()];
            for target in 0..targets {
                predictor.write(rows.clone(), target, &mut column, check)?;
                out.chunks_mut(targets).zip(&column).for_each(|(row, &y)| row[target] = y);
            }
            Ok(())
        })
    }

    /// R², with a warning and NaN where it has no meaning.
    pub fn score(&self, batch: &Batch, reading: Reading, observer: &dyn Observer) -> Result<f64> {
        Ok(self.scores(batch, reading, observer)?.r2.unwrap_or_else(|| {
            observer.warn(Warning::OneRowScore);
            f64::NAN
        }))
    }

    /// Holds a batch's targets against their predictions, a chunk at a time. `tally` takes those two
    /// and the weights, and `keep` a target with its tally. Returns the unit that the weights are in.
    pub(super) fn tally_errors<T: Send>(
        &self,
        given: &Batch,
        reading: Reading,
        observer: &dyn Observer,
        tally: impl Fn(&[f64], &[f64], &[f64]) -> T + Sync,
        mut keep: impl FnMut(usize, T) + Send,
    ) -> Result<f64> {
        let fit = self.answer(observer)?;
        let workers = workers(reading, observer)?;
        let targets = fit.intercept.len();
        let batch = &self.expanded(given, reading, observer)?;
        let predictor = self.predictor(fit, &batch.x, reading)?;
        // A row counts even if a new level leaves its features NaN.
        let no_columns = given.x.without_columns();
        let x = if reading.missing == Missing::Fill { &no_columns } else { &given.x };
        let rows = Rows::new(batch, reading.missing, &workers)?.with_x(Some(x));
        let has_rows = AtomicBool::new(false);
        let tally_chunk = |range: Range<usize>| {
            let weights = rows.screen_with_levels(range.clone())?;
            has_rows.fetch_or(weights.iter().any(|&weight| weight > 0.0), Relaxed);
            let mut y = vec![0.0; range.len()];
            let mut predicted = vec![0.0; range.len()];
            let of_target = |target| {
                let check = |values: &[f64]| {
                    for i in
                        (0..values.len()).filter(|&i| weights[i] > 0.0 && !values[i].is_finite())
                    {
                        let row = range.start + i;
                        if !predictor.x().inspect_levels(row)?
                            && !batch.x.inspect_row("X", row, true)?
                        {
                            return Err(self.too_large(target));
                        }
                    }
                    Ok(())
                };
                rows.y.read_column(range.clone(), target, 0.0, &mut y);
                predictor.write(range.clone(), target, &mut predicted, check)?;
                Ok(tally(&y, &predicted, &weights))
            };
            (0..targets).map(of_target).collect::<Result<Vec<_>>>()
        };
        workers.fold(predictor.x().chunks(), tally_chunk, |tallies| {
            tallies.into_iter().enumerate().for_each(|(target, tally)| keep(target, tally));
        })?;
        if !has_rows.into_inner() {
            return Err(batch.emptiness());
        }
        Ok(2f64.powi(rows.weight_exponent))
    }

    pub(super) fn too_large(&self, target: usize) -> Error {
        let labels = self.schema().and_then(|own| own.targets.labels.as_deref());
        let column = format!("{} or its predictions", column_label(target, 0, None, labels));
        Error::Magnitude { column, size: "large" }
    }

    pub fn scores(
        &self,
        given: &Batch,
        reading: Reading,
        observer: &dyn Observer,
    ) -> Result<Metrics> {
        let targets = self.learned()?.schema.targets.count;
        let mut totals = vec![TargetSums::default(); targets];
        self.tally_errors(given, reading, observer, TargetSums::of, |target, own| {
            totals[target].add(own);
        })?;
        let has_overflowed =
            |tally: &TargetSums| !tally.deviations.is_finite() || tally.errors.is_infinite();
        totals
            .iter()
            .position(has_overflowed)
            .map_or(Ok(()), |target| Err(self.too_large(target)))?;
        let average = |score: fn(TargetSums) -> f64| {
            totals.iter().copied().map(score).sum::<f64>() / targets as f64
        };
        let r2 = (totals[0].rows > 1).then(|| average(TargetSums::r2));
        Ok(Metrics { r2, mse: average(|tally| tally.errors / tally.weight) })
    }
}
