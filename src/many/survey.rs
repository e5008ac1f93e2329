//! Checks the settings and the rows for many fits, and finds each row's group.

use crate::design::{Schema, whole_schema};
use crate::error::{Error, NAME_BYTES, Result, require_memory, zeros};
use crate::kernels::Workers;
use crate::observer::{Observer, workers};
use crate::settings::{Missing, Settings};
use crate::state::Census;
use crate::table::{Batch, Field, NO_KEY, Rows, Table, listing, missing_label, sorted_keys};

/// Every fit is from its own moments, which then take 34 MB.
const MOST_FEATURES: usize = 2048;

/// A batch that is fit to use.
pub struct Survey<'a> {
    pub settings: &'a Settings,
    pub rows: Rows<'a>,
    pub schema: Schema,
    pub counts: Vec<bool>,
    /// Each row's group, or none at all without `by`.
    pub keys: Vec<u32>,
    pub groups: usize,
}

/// Refuses the settings that need a descent, or a second pass.
pub fn check_settings(own: &Settings, what: &'static str) -> Result<()> {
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

impl<'a> Survey<'a> {
    pub fn new(
        settings: &'a Settings,
        what: &'static str,
        batch: &'a Batch<'a>,
        workers: &Workers,
    ) -> Result<Self> {
        check_settings(settings, what)?;
        let x = &batch.x;
        let rows = Rows::new(batch, settings.missing, workers)?;
        let categories = (0..x.fields.len()).filter(|&j| matches!(x.fields[j], Field::Codes(_)));
        let names = listing(categories.map(|j| Schema::of(batch).feature_label(j)));
        if !names.is_empty() {
            let reason = format!(
                "X has text or categories in {names}; drop them, add them to by, or turn them into dummies"
            );
            return Err(Error::unavailable(what, reason));
        }
        if x.columns() > MOST_FEATURES {
            return Err(Error::Limit {
                what: "X's column count",
                size: x.columns() as u128,
                limit: MOST_FEATURES,
                remedy: "use fewer",
            });
        }
        let schema = whole_schema(settings, batch, &rows, workers)?;
        let mut counts = zeros(rows.len())?;
        workers.for_each(x.chunks_of(&mut counts, 1), |(range, counts)| {
            counts
                .iter_mut()
                .zip(rows.screen(range)?)
                .for_each(|(counts, weight)| *counts = weight > 0.0);
            Ok(())
        })?;
        let (keys, groups) = group_keys(&batch.groups, workers)?;
        if settings.missing == Missing::Raise
            && let Some(row) = keys.iter().position(|&key| key == NO_KEY)
        {
            return Err(missing_label("by", row));
        }
        if !counts.contains(&true) {
            return Err(batch.emptiness_with(&batch.groups_as("by")));
        }
        Ok(Self { settings, rows, schema, counts, keys, groups })
    }

    /// One past the last group, for a row that has none.
    pub fn group(&self, row: usize) -> usize {
        self.keys.get(row).map_or(0, |&key| (key as usize).min(self.groups))
    }

    /// Warns if most rows had a gap. Only so many are `kept` by any fit.
    pub fn warn_of_dropped_rows(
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
        let workers = workers(self.settings.reading(), observer)?;
        let census = Census::with_labels(self.settings, batch, &labels, kept as u64, &workers)?;
        census.heavy_loss(kept as u64).into_iter().for_each(|warning| observer.warn(warning));
        Ok(())
    }
}

/// `sorted_keys`, if there is the memory for their names.
pub fn group_keys(by: &[Table], workers: &Workers) -> Result<(Vec<u32>, usize)> {
    let names: usize = by.iter().filter_map(Table::dictionary).map(|own| own.entries.len()).sum();
    let rows = by.first().map_or(0, Table::rows);
    require_memory(NAME_BYTES * names + size_of::<u32>() * rows)?;
    sorted_keys(by, workers)
}
