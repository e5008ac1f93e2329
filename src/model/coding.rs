//! Which levels get a coefficient. The state keeps them all, so this is chosen when solving.
//!
//! As in R, a category's first level is its baseline, unless there is no intercept and it is the
//! first category. Under a penalty every level has a coefficient, so that no baseline changes the fit.

use std::borrow::Cow;
use std::ops::Range;

use ndarray::{Array1, Array2};

use super::{Fit, Kind, Schema};
use crate::data::{Field, Indicators, Name, Slot, Table};
use crate::error::Result;
use crate::moments::Moments;
use crate::settings::{Init, Settings, Unseen};

pub struct Coding<'a> {
    schema: &'a Schema,
    /// The categories that have a baseline, in order.
    with_baseline: Vec<usize>,
    /// Those that have no columns at all, in order.
    omitted: Vec<usize>,
}

/// One coefficient's column.
pub struct Term<'a> {
    pub feature: usize,
    pub level: Option<&'a str>,
    pub state_column: usize,
}

impl Schema {
    pub(super) fn coding(&self, settings: &Settings) -> Coding<'_> {
        let alpha = |j: usize| settings.alpha.get(j).or(settings.alpha.first()).copied();
        let unpenalised = self.categories().map(|(j, _)| j).filter(|&j| alpha(j) == Some(0.0));
        Coding {
            schema: self,
            with_baseline: unpenalised.skip(usize::from(!settings.fit_intercept)).collect(),
            omitted: Vec::new(),
        }
    }

    /// The state's own coding.
    pub(super) fn every_level(&self) -> Coding<'_> {
        Coding { schema: self, with_baseline: Vec::new(), omitted: Vec::new() }
    }
}

impl<'s> Coding<'s> {
    pub fn omitting(self, omitted: Vec<usize>) -> Self {
        Self { omitted, ..self }
    }

    pub fn omitted(&self) -> &[usize] {
        &self.omitted
    }

    /// How many of a feature's first levels have no column.
    fn skipped(&self, feature: usize) -> usize {
        if self.omitted.binary_search(&feature).is_ok() {
            return self.schema.kind(feature).width();
        }
        usize::from(self.with_baseline.binary_search(&feature).is_ok())
    }

    /// The number of coefficients.
    pub fn width(&self) -> usize {
        self.schema.state_width()
            - self.schema.categories().map(|(j, _)| self.skipped(j)).sum::<usize>()
    }

    /// A feature's coefficients.
    pub fn span(&self, feature: usize) -> Range<usize> {
        let width = |j: usize| self.schema.kind(j).width() - self.skipped(j);
        let start = (0..feature).map(width).sum();
        start..start + width(feature)
    }

    /// Where a term of a coding with fewer categories stands in this one.
    pub fn place_of(&self, term: &Term) -> usize {
        term.state_column - self.with_baseline.partition_point(|&j| j <= term.feature)
    }

    pub fn state_columns(&self) -> Vec<usize> {
        self.terms().map(|term| term.state_column).collect()
    }

    pub fn terms(&self) -> impl Iterator<Item = Term<'s>> {
        let schema = self.schema;
        schema.state_starts().into_iter().enumerate().flat_map(move |(feature, start)| {
            let kind = schema.kind(feature);
            let level = move |place: usize| {
                if let Kind::Category(levels) = kind {
                    Some(levels.names()[place].as_str())
                } else {
                    None
                }
            };
            (self.skipped(feature)..kind.width()).map(move |place| Term {
                feature,
                level: level(place),
                state_column: start + place,
            })
        })
    }

    pub fn names(&self) -> Vec<String> {
        let features = self.schema.feature_names();
        let name = |Term { feature, level, .. }| {
            level.map_or_else(
                || features[feature].clone(),
                |level| format!("{}[{level}]", features[feature]),
            )
        };
        self.terms().map(name).collect()
    }

    pub fn baselines(&self) -> Vec<String> {
        let (features, categories) = (self.schema.feature_names(), self.schema.categories());
        let with_baseline = categories.filter(|&(j, _)| self.skipped(j) > 0);
        with_baseline.map(|(j, levels)| format!("{}[{}]", features[j], levels.names()[0])).collect()
    }

    /// The coefficients of each category that has one for every level.
    pub fn full_categories(&self) -> Vec<Range<usize>> {
        let starts = std::cell::LazyCell::new(|| self.schema.state_starts());
        let full = self.schema.categories().filter(|&(j, _)| self.skipped(j) == 0);
        full.map(|(j, levels)| {
            let start = starts[j] - self.with_baseline.partition_point(|&other| other < j);
            start..start + levels.names().len()
        })
        .collect()
    }

    /// The state without the baselines.
    pub fn select<'m>(&self, state: &'m Moments) -> Cow<'m, Moments> {
        if self.with_baseline.is_empty() {
            return Cow::Borrowed(state);
        }
        let places: Vec<_> = self.terms().map(|term| Some(term.state_column)).collect();
        let targets: Vec<usize> = (0..self.schema.targets.count).collect();
        Cow::Owned(state.widened(&places, &targets))
    }

    /// The settings with a penalty for each coefficient, where they have one for each feature.
    pub fn expand<'a>(&self, settings: &'a Settings) -> Cow<'a, Settings> {
        if settings.alpha.len() == 1 || !self.schema.has_categories() {
            return Cow::Borrowed(settings);
        }
        Cow::Owned(Settings {
            alpha: self.terms().map(|term| settings.alpha[term.feature]).collect(),
            ..settings.clone()
        })
    }

    /// X with a column for each coefficient, or `None` if that is X itself. `means` are those
    /// columns' own, for a level that is unseen.
    pub fn encode<'a>(
        &self,
        x: &'a Table<'a>,
        unseen: Unseen,
        means: &'a [f64],
    ) -> Result<Option<Table<'a>>> {
        let categories = self.indicators(x, unseen, means);
        (!categories.is_empty()).then(|| x.encoded(categories)).transpose()
    }

    /// The dummies of a fit's own rows.
    pub fn own_indicators<'a>(&self, x: &'a Table<'a>) -> Vec<Indicators<'a>> {
        self.indicators(x, Unseen::Nan, &[])
    }

    fn indicators<'a>(
        &self,
        x: &'a Table<'a>,
        unseen: Unseen,
        means: &'a [f64],
    ) -> Vec<Indicators<'a>> {
        let (mut categories, mut dummies) = (Vec::new(), 0);
        for (feature, levels) in self.schema.categories() {
            let (skipped, start) = (self.skipped(feature), feature - categories.len() + dummies);
            let columns = start..start + levels.names().len() - skipped;
            let mut place = levels.finder();
            let slot = |entry: &Option<Name>| match (entry.as_deref().map(&mut place), unseen) {
                (Some(Some(place)), _) => {
                    place.checked_sub(skipped).map_or(Slot::Baseline, Slot::Column)
                }
                (Some(None), Unseen::Raise) => Slot::Unseen,
                (Some(None), Unseen::Mean) => Slot::Mean,
                (Some(None), Unseen::Nan) | (None, _) => Slot::Gap,
            };
            let entries = if let Some(Field::Codes(dictionary)) = x.fields.get(feature) {
                &dictionary.entries[..]
            } else {
                &[]
            };
            let means = means.get(columns.clone()).unwrap_or_default();
            dummies += columns.len();
            categories.push(Indicators::new(x, feature, columns, entries.iter().map(slot), means));
        }
        categories
    }

    /// The same for a fit's own rows, where only those that don't count have an unseen level.
    pub fn encode_own<'a>(&self, x: &'a Table<'a>) -> Result<Option<Table<'a>>> {
        self.encode(x, Unseen::Nan, &[])
    }

    /// A start at an earlier fit, whose coding may have had fewer levels or other baselines.
    pub fn start_from(&self, fit: &Fit, earlier: &Coding) -> Init {
        let mut effects = Array2::zeros((fit.coef.nrows(), earlier.schema.state_width()));
        for (term, coef) in earlier.terms().zip(fit.coef.columns()) {
            effects.column_mut(term.state_column).assign(&coef);
        }
        let (places, starts) =
            (self.schema.places_in(earlier.schema, |j| j), self.schema.state_starts());
        let effect = |column: usize| {
            places[column]
                .map_or_else(|| Array1::zeros(effects.nrows()), |j| effects.column(j).to_owned())
        };
        let mut coef = Array2::zeros((effects.nrows(), self.width()));
        for (term, mut coef) in self.terms().zip(coef.columns_mut()) {
            coef.assign(&effect(term.state_column));
            if self.skipped(term.feature) > 0 {
                coef -= &effect(starts[term.feature]);
            }
        }
        let intercept = self
            .with_baseline
            .iter()
            .fold(fit.intercept.clone(), |sum, &j| sum + effect(starts[j]));
        Init::Given { coef, intercept }
    }
}
