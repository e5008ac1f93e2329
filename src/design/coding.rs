//! Which levels get a coefficient. The state keeps them all, so this is chosen when solving.
//!
//! As in R, a category's first level is its baseline, unless there is no intercept and it is the
//! first category. Under a penalty every level has a coefficient, so that no baseline changes the fit.

use std::borrow::Cow;
use std::ops::Range;

use super::schema::Schema;
use crate::error::Result;
use crate::settings::{Settings, Unseen};
use crate::state::{Column, Layout, State};
use crate::table::{GAP_LEVEL, IndexSet, Indicators, Label, Levels, Name, Slot, Table};
use crate::terms::Expansion;

/// A message names so many of a category's levels, and counts any more.
const MOST_NAMED_LEVELS: usize = 3;

pub struct Coding<'a> {
    pub schema: &'a Schema,
    categories: Vec<CodedCategory<'a>>,
}

struct CodedCategory<'a> {
    feature: usize,
    levels: &'a Levels,
    /// Its last levels have these.
    coefs: Range<usize>,
}

/// What one coefficient multiplies.
pub struct Coefficient<'a> {
    pub feature: usize,
    pub level: Option<&'a str>,
}

impl CodedCategory<'_> {
    /// How many of its first levels have no coefficient.
    fn skipped(&self) -> usize {
        self.levels.count() - self.coefs.len()
    }
}

impl<'s> Coding<'s> {
    pub fn new(schema: &'s Schema, settings: &Settings) -> Self {
        let mut has_constant = settings.fit_intercept;
        Self::skipping(schema, |_, feature| {
            let is_free = settings.alpha_of(schema.term_of(feature)) == 0.0;
            usize::from(is_free && std::mem::replace(&mut has_constant, true))
        })
    }

    /// With no baseline at all.
    pub fn of_every_level(schema: &'s Schema) -> Self {
        Self::skipping(schema, |_, _| 0)
    }

    /// `skipped` takes each category's number and its feature's.
    fn skipping(schema: &'s Schema, mut skipped: impl FnMut(usize, usize) -> usize) -> Self {
        let mut categories: Vec<CodedCategory> = Vec::new();
        for (category, (feature, levels)) in schema.categories().enumerate() {
            let start = match categories.last() {
                Some(before) => before.coefs.end + feature - before.feature - 1,
                None => feature,
            };
            let coefs = start..start + levels.count() - skipped(category, feature);
            categories.push(CodedCategory { feature, levels, coefs });
        }
        Self { schema, categories }
    }

    /// The same without any coefficient for some categories.
    pub fn omitting(&self, omitted: &[usize]) -> Self {
        Self::skipping(self.schema, |category, _| {
            let own = &self.categories[category];
            if omitted.contains(&category) { own.levels.count() } else { own.skipped() }
        })
    }

    /// The number of coefficients.
    pub fn width(&self) -> usize {
        let dummies: usize = self.categories.iter().map(|own| own.coefs.len()).sum();
        self.schema.features.count - self.schema.spares() - self.categories.len() + dummies
    }

    pub fn layout(&self) -> Layout {
        let mut layout = Layout::plain(self.width());
        for own in &self.categories {
            layout.push(own.coefs.clone(), own.levels.count());
        }
        layout
    }

    /// The place of a feature's first coefficient.
    pub fn place_of(&self, feature: usize) -> usize {
        match self.categories.iter().rfind(|own| own.feature < feature) {
            Some(before) => before.coefs.end + feature - before.feature - 1,
            None => feature,
        }
    }

    pub fn coefficient(&self, place: usize) -> Coefficient<'s> {
        let after = self.categories.partition_point(|own| own.coefs.start <= place);
        match after.checked_sub(1).map(|before| &self.categories[before]) {
            None => Coefficient { feature: place, level: None },
            Some(own) if own.coefs.contains(&place) => {
                let level = &own.levels.names()[own.skipped() + place - own.coefs.start];
                Coefficient { feature: own.feature, level: Some(level) }
            }
            Some(own) => {
                Coefficient { feature: own.feature + 1 + place - own.coefs.end, level: None }
            }
        }
    }

    pub fn coefficients(&self) -> impl Iterator<Item = Coefficient<'s>> {
        (0..self.width()).map(|place| self.coefficient(place))
    }

    pub fn names_of(&self, places: &[usize]) -> Vec<String> {
        let features = self.schema.feature_names();
        let name = |&place: &usize| match self.coefficient(place) {
            Coefficient { feature, level: Some(level) } => {
                self.name_of_level(&features, feature, level)
            }
            Coefficient { feature, level: None } => features[feature].clone(),
        };
        places.iter().map(name).collect()
    }

    fn name_of_level(&self, features: &[String], feature: usize, level: &str) -> String {
        let own = &self.categories[self.categories.partition_point(|own| own.feature < feature)];
        own.levels.coefficient_name(&features[feature], level)
    }

    /// Whether a coefficient is a level's, or that of any other column of 0 and 1 that a formula or a gap makes.
    pub fn is_dummy(&self, place: usize) -> bool {
        let Coefficient { feature, level } = self.coefficient(place);
        level.is_some()
            || self.schema.expansion().is_some_and(|own| own.features[feature].is_dummy())
    }

    /// The term of a coefficient that is one of its levels, or one of its spline's functions.
    pub fn family(&self, place: usize) -> Option<usize> {
        let Coefficient { feature, level } = self.coefficient(place);
        let is_member = |own: &Expansion| own.has_category(feature) || own.has_spline(feature);
        let has_family = level.is_some() || self.schema.expansion().is_some_and(is_member);
        has_family.then(|| self.schema.term_of(feature))
    }

    /// Whether it is an effect's or a gap's. Nobody asked for its value, so it may well be redundant.
    pub fn is_nuisance(&self, place: usize) -> bool {
        let Coefficient { feature, level } = self.coefficient(place);
        let marks_gaps = self.schema.expansion().is_some_and(|own| own.marks_gaps(feature));
        self.schema.is_effect(feature) || level == Some(GAP_LEVEL) || marks_gaps
    }

    /// Some coefficients as a message names them: the whole columns, and then the levels. The places
    /// must be in order.
    pub fn describe(&self, places: &[usize]) -> [Vec<String>; 2] {
        let features = self.schema.feature_names();
        let quoted = |name: String| Label::Name(name).to_string();
        let mut columns = Vec::new();
        let mut named = Vec::new();
        let mut counted = Vec::new();
        for run in
            places.chunk_by(|&a, &b| self.coefficient(a).feature == self.coefficient(b).feature)
        {
            let Coefficient { feature, level } = self.coefficient(run[0]);
            let name = quoted(features[feature].clone());
            match level {
                None => columns.push(name),
                Some(_) if run.len() > MOST_NAMED_LEVELS => {
                    counted.push(format!("{} levels of {name}", run.len()));
                }
                Some(_) => named.extend(self.names_of(run).into_iter().map(quoted)),
            }
        }
        [columns, [named, counted].concat()]
    }

    pub fn baselines(&self) -> Vec<String> {
        self.baselines_of(|_| true)
    }

    /// Of those whose features are `wanted`.
    pub fn baselines_of_categories(&self, wanted: impl Fn(usize) -> bool) -> Vec<String> {
        let features = self.schema.feature_names();
        let name = |own: &CodedCategory| {
            self.name_of_level(&features, own.feature, &own.levels.names()[0])
        };
        self.categories
            .iter()
            .filter(|own| own.skipped() > 0 && wanted(own.feature))
            .map(name)
            .collect()
    }

    /// Those, and the references of a formula's products.
    pub fn baselines_of(&self, wanted: impl Fn(usize) -> bool) -> Vec<String> {
        let mut names: IndexSet<_> = self.baselines_of_categories(wanted).into_iter().collect();
        if let Some(expansion) = self.schema.expansion() {
            for [alone, in_term] in
                (0..self.schema.terms()).flat_map(|term| expansion.references(term))
            {
                if !names.contains(&alone) {
                    names.insert(in_term);
                }
            }
        }
        names.into_iter().collect()
    }

    /// Whether a coefficient is that of a model matrix's own column of ones.
    pub fn is_ones(&self, place: usize, state: &State) -> bool {
        let column = self.layout().column(place);
        matches!(column, Column::Number(_))
            && self.schema.may_be_ones(self.coefficient(place).feature)
            && state.mean(column).hi == 1.0
            && state.squares(column) == 0.0
    }

    /// The settings with a penalty for each coefficient, where they have one for each term.
    pub fn expand<'a>(&self, settings: &'a Settings) -> Cow<'a, Settings> {
        if settings.alpha.len() == 1
            || (self.categories.is_empty() && self.schema.transform.is_none())
        {
            return Cow::Borrowed(settings);
        }
        Cow::Owned(Settings {
            alpha: self
                .coefficients()
                .map(|own| settings.alpha[self.schema.term_of(own.feature)])
                .collect(),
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
        let dummies = |own: &CodedCategory| {
            let means = means.get(own.coefs.clone()).unwrap_or_default();
            indicators(own, x, unseen, means)
        };
        let categories: Vec<_> = self.categories.iter().map(dummies).collect();
        (!categories.is_empty() || x.spares > 0).then(|| x.encoded(categories)).transpose()
    }

    /// The same for a fit's own rows, where only those that don't count have an unseen level.
    pub fn encode_own<'a>(&self, x: &'a Table<'a>) -> Result<Option<Table<'a>>> {
        self.encode(x, Unseen::Nan, &[])
    }

    /// Each category of X, with the levels numbered as a state's.
    pub fn by_level<'a>(&self, x: &'a Table<'a>, unseen: Unseen) -> Vec<Indicators<'a>> {
        let placed = self.categories.iter().zip(self.layout().categories);
        let whole =
            placed.map(|(own, placement)| CodedCategory { coefs: placement.levels, ..*own });
        whole.map(|own| indicators(&own, x, unseen, &[])).collect()
    }
}

fn indicators<'a>(
    own: &CodedCategory,
    x: &'a Table<'a>,
    unseen: Unseen,
    means: &'a [f64],
) -> Indicators<'a> {
    let of_level =
        |level: usize| level.checked_sub(own.skipped()).map_or(Slot::Baseline, Slot::Column);
    let field = x.field(own.feature);
    if field.dictionary().is_some_and(|dictionary| own.levels.are_entries_of(dictionary)) {
        let slots = (0..own.levels.count()).map(of_level);
        return Indicators::new(x, own.feature, own.coefs.clone(), own.skipped(), slots, means);
    }
    let mut find = own.levels.finder();
    let slot = |entry: &Option<Name>| match (entry.as_deref().map(&mut find), unseen) {
        (Some(Some(level)), _) => of_level(level),
        (Some(None), _) if entry.as_deref() == Some(GAP_LEVEL) => Slot::Mean,
        (Some(None), Unseen::Raise) => Slot::Unseen,
        (Some(None), Unseen::Mean) => Slot::Mean,
        (Some(None), Unseen::Nan) | (None, _) => Slot::Gap,
    };
    let slots = field.entries().iter().map(slot);
    Indicators::new(x, own.feature, own.coefs.clone(), own.skipped(), slots, means)
}
