//! A fit for each group, or for each window. Sums only ever grow, so no row outside a fit bears on it.

mod groups;
mod queue;
mod windows;

pub use groups::GroupLines;
use ndarray::{Array2, Array3};
use queue::Solved;
pub use windows::{Rolling, Window};

use super::census::Census;
use super::{Learned, Model, Observer, Schema, problem};
use crate::data::{Batch, Field, NO_KEY, Rows, Table, listing, missing_label, sorted_keys};
use crate::error::{Error, NAME_BYTES, Result, require_memory, zero_array, zeros};
use crate::kernels::Workers;
use crate::moments::{MOST_FEATURES, Moments};
use crate::settings::{Missing, Settings};
use crate::warning::Warning;

/// Each array has a row for every fit, and then an axis for the targets.
pub struct Fits {
    pub coef: Array3<f64>,
    pub intercept: Array2<f64>,
    /// With the intercept's first, if there is one.
    pub std_err: Array3<f64>,
    pub r2: Array2<f64>,
    pub n_samples: Vec<i64>,
    /// For groups: the mean of the rows, or 0 without an intercept, and then the prediction there.
    pub anchors: Array3<f64>,
    /// For groups: a row of each.
    pub first_rows: Vec<usize>,
    /// Knows the columns and nothing else, so that new rows can be matched to them.
    pub columns: Model,
    is_unidentified: Vec<bool>,
}

/// A batch that is fit to use.
struct Survey<'a> {
    rows: Rows<'a>,
    schema: Schema,
    counts: Vec<bool>,
    /// Each row's group, or none at all without `by`.
    keys: Vec<u32>,
    groups: usize,
}

impl Model {
    /// Refuses the settings that need a descent, or a second pass.
    pub fn check_many(&self, what: &'static str) -> Result<()> {
        let own = &self.settings;
        let allowed = Settings {
            fit_intercept: own.fit_intercept,
            alpha: own.alpha.clone(),
            standardize: own.standardize,
            missing: own.missing,
            cv: own.cv,
            l1_ratio: if own.is_penalised() { 0.0 } else { own.l1_ratio },
            ..Settings::default()
        };
        allowed.difference(own).map_or(Ok(()), |name| {
            let reason = format!(
                "it solves least squares or ridge exactly, with classical errors, and {name} asks for something \
                 else; {}, or fit each part with a model of its own",
                if name == "alpha" { "give alpha a number".into() } else { format!("leave {name} at its default") }
            );
            Err(Error::unavailable(what, reason))
        })
    }

    fn survey<'a>(
        &self,
        what: &'static str,
        batch: &'a Batch<'a>,
        workers: &Workers,
    ) -> Result<Survey<'a>> {
        self.check_many(what)?;
        let (x, rows) = (&batch.x, Rows::new(batch, self.settings.missing, workers)?);
        let categories = (0..x.fields.len()).filter(|&j| matches!(x.fields[j], Field::Codes(_)));
        let names = listing(categories.map(|j| Schema::of(batch).feature_label(j)));
        if !names.is_empty() {
            let reason = format!(
                "X has text or categories in {names}; drop them, add them to by, or turn them into dummies"
            );
            return Err(Error::unavailable(what, reason));
        }
        if x.columns() > MOST_FEATURES {
            let (what, size) = ("X's column count", x.columns() as u128);
            return Err(Error::Limit { what, size, limit: MOST_FEATURES, remedy: "use fewer" });
        }
        let schema = problem::whole_schema(&self.settings, batch, &rows, workers)?;
        let mut counts = zeros(rows.len())?;
        workers.for_each(x.chunks_of(&mut counts, 1), |(range, counts)| {
            counts
                .iter_mut()
                .zip(rows.screen(range)?)
                .for_each(|(counts, weight)| *counts = weight > 0.0);
            Ok(())
        })?;
        let (keys, groups) = group_keys(&batch.groups, workers)?;
        if self.settings.missing == Missing::Raise
            && let Some(row) = keys.iter().position(|&key| key == NO_KEY)
        {
            return Err(missing_label("by", row));
        }
        if !counts.contains(&true) {
            return Err(batch.emptiness_with(&batch.groups_as("by")));
        }
        Ok(Survey { rows, schema, counts, keys, groups })
    }

    /// Warns if most rows had a gap. Only so many are `kept` by any fit.
    fn warn_of_dropped_rows(
        &self,
        batch: &Batch,
        on: Option<&Table>,
        kept: usize,
        observer: &dyn Observer,
    ) -> Result<()> {
        if self.settings.missing == Missing::Raise || 2 * kept >= batch.x.rows() {
            return Ok(());
        }
        let mut labels: Vec<(_, &Table)> = Vec::new();
        labels.extend(batch.groups.iter().map(|keys| ("by", keys)));
        labels.extend(on.map(|dates| ("on", dates)));
        let workers = self.workers(observer)?;
        let census = Census::with_labels(&self.settings, batch, &labels, kept as u64, &workers)?;
        census.heavy_loss(kept as u64).into_iter().for_each(|warning| observer.warn(warning));
        Ok(())
    }
}

/// `sorted_keys`, if there is the memory for their names.
fn group_keys(by: &[Table], workers: &Workers) -> Result<(Vec<u32>, usize)> {
    let names: usize = by.iter().filter_map(Table::dictionary).map(|own| own.entries.len()).sum();
    let rows = by.first().map_or(0, Table::rows);
    require_memory(NAME_BYTES * names + size_of::<u32>() * rows)?;
    sorted_keys(by, workers)
}

impl Survey<'_> {
    /// One past the last group, for a row that has none.
    fn group(&self, row: usize) -> usize {
        self.keys.get(row).map_or(0, |&key| (key as usize).min(self.groups))
    }
}

impl Fits {
    fn new(model: &Model, survey: &Survey, count: usize, has_anchors: bool) -> Result<Self> {
        let (features, targets) = (survey.rows.features(), survey.schema.targets.count);
        let by_column = |count, width| zero_array((count, targets, width));
        let by_target = || zero_array((count, targets));
        Ok(Self {
            coef: by_column(count, features)?,
            intercept: by_target()?,
            std_err: by_column(count, features + usize::from(model.settings.fit_intercept))?,
            r2: by_target()?,
            n_samples: zeros(count)?,
            anchors: by_column(if has_anchors { count } else { 0 }, features + 1)?,
            first_rows: Vec::new(),
            columns: model.having(Learned::unsolved(
                survey.schema.clone(),
                Moments::blank(features, targets).into(),
            )),
            is_unidentified: zeros(count)?,
        })
    }

    fn write(&mut self, target: usize, solved: &Solved) {
        let (_, targets, features) = self.coef.dim();
        let errors = self.std_err.dim().2;
        let [coef, std_err, anchors] = [&mut self.coef, &mut self.std_err, &mut self.anchors]
            .map(|own| own.as_slice_mut().unwrap_or_default());
        for (fit, rows, estimate) in solved.iter() {
            let at = fit * targets + target;
            coef[at * features..][..features].copy_from_slice(&estimate.coef[1..]);
            std_err[at * errors..][..errors]
                .copy_from_slice(&estimate.std_err[features + 1 - errors..]);
            if let Some(anchor) = anchors.get_mut(at * (features + 1)..(at + 1) * (features + 1)) {
                anchor.copy_from_slice(estimate.anchor);
            }
            (self.intercept[(fit, target)], self.r2[(fit, target)]) =
                (estimate.coef[0], *estimate.r2);
            self.n_samples[fit] = rows.cast_signed();
        }
        solved.unidentified.iter().for_each(|&fit| self.is_unidentified[fit] = true);
    }

    /// `parts` says what the fits are of, and `name` how to find one.
    fn warn(&self, parts: &'static str, name: impl Fn(usize) -> String, observer: &dyn Observer) {
        let unidentified = || (0..self.n_samples.len()).filter(|&fit| self.is_unidentified[fit]);
        let first: Vec<_> = unidentified().take(5).map(name).collect();
        if !first.is_empty() {
            let (count, all) = (unidentified().count(), self.n_samples.len());
            observer.warn(Warning::UnidentifiedFits { count, all, parts, first: first.join(", ") });
        }
    }
}
