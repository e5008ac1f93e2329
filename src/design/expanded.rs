//! The caller's rows as a model's features. Without a formula or gaps to fill, they are the same.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::repeated::repeated;
use super::schema::{Kind, Schema, Transform};
use super::transform::{IN_PARTS, require_parts};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::settings::{Missing, Reading, Settings, Unseen};
use crate::table::{Batch, Field, Rows, Table};
use crate::terms::{filled, targets};
use crate::warning::Warning;

/// Gives each feature's mean in the fit, for a model that was fitted without filling gaps.
pub type Means<'a> = &'a dyn Fn() -> Result<Vec<f64>>;

pub struct Expanded<'a> {
    given: &'a Batch<'a>,
    made: Option<Batch<'a>>,
    pub transform: Option<Arc<Transform>>,
}

impl<'a> Deref for Expanded<'a> {
    type Target = Batch<'a>;

    fn deref(&self) -> &Batch<'a> {
        self.made.as_ref().unwrap_or(self.given)
    }
}

/// Hands `work` the rows of a batch that has not been expanded, for which a gap in X may be no fault.
fn with_rows<T>(
    given: &Batch,
    missing: Missing,
    workers: &Workers,
    work: impl FnOnce(&Rows) -> Result<T>,
) -> Result<T> {
    let no_columns = given.x.without_columns();
    let rows = Rows::new(given, missing, workers)?;
    work(&rows.with_x((missing == Missing::Fill).then_some(&no_columns)))
}

/// Among a fit's own rows, only those that don't count can have a level that is unseen.
fn own_reading(settings: &Settings) -> Reading {
    Reading { unseen: Unseen::Nan, ..settings.reading() }
}

impl<'a> Expanded<'a> {
    fn unchanged(given: &'a Batch<'a>) -> Self {
        Self { given, made: None, transform: None }
    }

    /// A batch that is all the rows of a fit.
    pub fn whole(settings: &Settings, given: &'a Batch<'a>, workers: &Workers) -> Result<Self> {
        Self::learn(settings, given, None, workers)?
            .ok_or_else(|| given.emptiness())?
            .by_quantile(settings)
    }

    /// With a target for each quantile of a list.
    pub fn by_quantile(self, settings: &Settings) -> Result<Self> {
        let Some(quantiles) = settings.quantiles.listed() else { return Ok(self) };
        let Self { given, made, transform } = self;
        let made = made.map_or_else(|| given.with_tables(given.x.view()?, None), Ok)?;
        let made = Batch { y: repeated(made.y, &given.y, quantiles)?, ..made };
        Ok(Self { given, made: Some(made), transform })
    }

    /// A batch that follows any `known` rows. `None` if none of its own counts.
    pub fn part(
        settings: &Settings,
        given: &'a Batch<'a>,
        known: Option<&Schema>,
        warn: &dyn Fn(Warning),
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let earlier = known.and_then(|known| known.transform.as_deref());
        match (earlier, known) {
            (Some(earlier), _) => earlier.inputs_beside(&given.x).check(given, warn)?,
            (None, Some(known)) => known.check(given, warn)?,
            (None, None) => {
                given.formula.as_deref().map_or(Ok(()), |own| require_parts(IN_PARTS, own))?;
            }
        }
        if settings.missing != Missing::Fill && given.x.fields.contains(&Field::Empty) {
            // No row counts, and the kind of that column is unknown. Its gaps may still be an error.
            return Rows::new(given, settings.missing, workers)?.screen_all(workers).map(|_| None);
        }
        Self::learn(settings, given, earlier, workers)
    }

    fn learn(
        settings: &Settings,
        given: &'a Batch<'a>,
        earlier: Option<&Transform>,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        if given.formula.is_none() && settings.missing != Missing::Fill {
            return Ok(Some(Self::unchanged(given)));
        }
        with_rows(given, settings.missing, workers, |rows| {
            let Some(transform) = Transform::learn(settings, given, earlier, rows, workers)? else {
                return Ok(None);
            };
            Self::new(given, transform.into(), own_reading(settings), true, rows, workers).map(Some)
        })
    }

    /// The rows that a transform was learned from.
    pub fn again(
        transform: Option<Arc<Transform>>,
        settings: &Settings,
        given: &'a Batch<'a>,
        workers: &Workers,
    ) -> Result<Self> {
        let Some(transform) = transform else {
            return Self::unchanged(given).by_quantile(settings);
        };
        with_rows(given, settings.missing, workers, |rows| {
            Self::new(given, transform, own_reading(settings), true, rows, workers)?
                .by_quantile(settings)
        })
    }

    /// The same rows, with their gaps filled by the means under other weights. `None` if they have none.
    pub fn refilled(
        &self,
        settings: &Settings,
        weights: &[f64],
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let Some(transform) = self.transform.as_deref().filter(|own| own.expansion.has_gaps())
        else {
            return Ok(None);
        };
        let profiles =
            transform.expansion.profiles.with_means_of(&self.given.x, weights, workers)?;
        let mut transform = transform.clone();
        Arc::make_mut(&mut transform.expansion).profiles = profiles;
        Self::again(Some(transform.into()), settings, self.given, workers).map(Some)
    }

    /// Rows for a model that has these columns, checked against them.
    pub fn like(
        schema: &Schema,
        means: Means,
        given: &'a Batch<'a>,
        reading: Reading,
        warn: &dyn Fn(Warning),
        workers: &Workers,
    ) -> Result<Self> {
        schema.inputs().check(given, warn)?;
        schema.inputs().check_levels(&given.x)?;
        let Some(transform) = schema.transform_for(reading)? else {
            let x = schema.filled(&given.x, means, reading, workers)?;
            let made = x.map(|x| given.with_tables(x, None)).transpose()?;
            return Ok(Self { made, ..Self::unchanged(given) });
        };
        let expanded = with_rows(given, reading.missing, workers, |rows| {
            Self::new(given, transform.clone(), reading, false, rows, workers)
        })?;
        schema.check_levels(&expanded.x).map(|()| expanded)
    }

    fn new(
        given: &'a Batch<'a>,
        transform: Arc<Transform>,
        reading: Reading,
        is_own: bool,
        rows: &Rows,
        workers: &Workers,
    ) -> Result<Self> {
        let weigh = &|range| rows.screen_with_levels(range);
        let x = transform.features(&given.x, reading, is_own, weigh, workers)?;
        let y = targets(&transform.expansion.formula, &given.y, weigh, workers)?;
        Ok(Self { given, made: Some(given.with_tables(x, y)?), transform: Some(transform) })
    }
}

impl Schema {
    fn transform_for(&self, reading: Reading) -> Result<Option<&Arc<Transform>>> {
        let lacks_means = self.expansion().is_some_and(|own| !own.profiles.can_fill);
        if reading.missing == Missing::Fill && lacks_means {
            let reason =
                "this formula was fitted without it, and so has no means to fill with; fit again";
            return Err(Error::unavailable("missing=\"fill\"", reason));
        }
        Ok(self.transform.as_ref())
    }

    /// `None` unless gaps are to be filled.
    fn filled<'a>(
        &self,
        x: &'a Table<'a>,
        means: Means,
        reading: Reading,
        workers: &Workers,
    ) -> Result<Option<Table<'a>>> {
        if reading.missing != Missing::Fill {
            return Ok(None);
        }
        self.check_features(x, &drop)?;
        let is_category = |j: usize| matches!(self.kind(j), Kind::Category(_));
        filled(x, is_category, means()?.into(), workers).map(Some)
    }

    /// The features of new rows, checked against these columns. `None` if they are X itself.
    pub fn features_of<'a>(
        &self,
        x: &'a Table<'a>,
        means: Means,
        reading: Reading,
        warn: &dyn Fn(Warning),
        workers: &Workers,
    ) -> Result<Option<Table<'a>>> {
        let Some(transform) = self.transform_for(reading)? else {
            return self.filled(x, means, reading, workers);
        };
        transform.inputs.check_features(x, warn)?;
        transform.inputs.check_levels(x)?;
        let rows = Rows::of_features(x, reading.missing);
        let weigh = &|range: Range<usize>| match reading.missing {
            Missing::Fill => Ok(vec![1.0; range.len()]),
            _ => rows.screen_with_levels(range),
        };
        transform.features(x, reading, false, weigh, workers).map(Some)
    }
}
