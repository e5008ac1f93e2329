//! The columns that a model was given, and their names.

use std::sync::Arc;

use super::repeated::suffix;
use crate::error::{Error, Result};
use crate::formula::Formula;
use crate::table::{
    Batch, Columns, Extras, Field, Label, Levels, column_label, from_either_end, label_or_number,
    listing,
};
use crate::terms::Expansion;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    pub features: Columns,
    /// One for each feature, or none if they are all numbers.
    pub kinds: Vec<Kind>,
    /// Whether each feature's dates have a time zone, as far as that is known.
    pub zones: Vec<Option<bool>>,
    pub targets: Columns,
    /// Whether y was 1-D, and so predictions are.
    pub flat_target: bool,
    /// `None` if the features are the caller's own columns.
    pub transform: Option<Arc<Transform>>,
}

/// How the features come from the caller's columns: by a formula, or with their gaps filled. It and
/// `Schema` hold each other, so it is declared here. All that it does is in `transform.rs`.
#[derive(Clone, Debug, PartialEq)]
pub struct Transform {
    pub inputs: Schema,
    pub expansion: Arc<Expansion>,
    /// Whether the formula is the user's, and not just a term for each column.
    pub is_written: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Number,
    Date,
    Duration,
    Category(Arc<Levels>),
}

impl Kind {
    /// That of a column, without a category's levels.
    pub(crate) fn of(field: &Field) -> Self {
        match field {
            Field::Number | Field::Empty => Self::Number,
            Field::Date => Self::Date,
            Field::Duration => Self::Duration,
            Field::Codes(_) => Self::Category(Levels::unlisted().into()),
        }
    }

    /// Its levels, or 1.
    pub(super) fn width(&self) -> usize {
        if let Self::Category(levels) = self { levels.count() } else { 1 }
    }
}

/// How the user picks one of the targets.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Only,
    /// From the end, if negative.
    Index(i64),
    Name(String),
}

impl Schema {
    /// With numbers for every feature.
    pub fn of(batch: &Batch) -> Self {
        Self {
            features: Columns::of(&batch.x),
            kinds: Vec::new(),
            zones: batch.x.zones.clone(),
            targets: Columns::of(&batch.y),
            flat_target: batch.y.flat,
            transform: None,
        }
    }

    pub(super) fn labelled_by(&self, other: &Self) -> Self {
        Self {
            features: self.features.labelled_by(&other.features),
            targets: self.targets.labelled_by(&other.targets),
            kinds: Vec::new(),
            zones: Vec::new(),
            flat_target: self.flat_target,
            transform: self.transform.clone(),
        }
    }

    /// The caller's own columns.
    pub fn inputs(&self) -> &Self {
        self.transform.as_ref().map_or(self, |transform| &transform.inputs)
    }

    pub fn expansion(&self) -> Option<&Expansion> {
        self.transform.as_ref().map(|transform| &*transform.expansion)
    }

    /// The user's own.
    pub fn formula(&self) -> Option<&Formula> {
        self.transform.as_ref()?.formula().map(|own| &**own)
    }

    pub fn is_instrumented(&self) -> bool {
        self.expansion().is_some_and(|own| own.formula.is_instrumented())
    }

    /// So many of the last features are in the state, but have no coefficient.
    pub fn spares(&self) -> usize {
        self.expansion().map_or(0, |own| own.spares)
    }

    /// Without a formula, each of the caller's columns is a term.
    pub fn term_names(&self) -> Vec<String> {
        match self.expansion() {
            Some(own) => own.formula.terms.iter().map(|term| term.name.clone()).collect(),
            None => self.feature_names(),
        }
    }

    pub fn terms(&self) -> usize {
        self.expansion().map_or(self.features.count, |own| own.formula.terms.len())
    }

    pub fn term_of(&self, feature: usize) -> usize {
        self.expansion().map_or(feature, |own| own.features[feature].term)
    }

    /// Whether a feature stands after a formula's `|`.
    pub fn is_effect(&self, feature: usize) -> bool {
        let term = |own: &Expansion| {
            own.formula.terms.get(own.features[feature].term).is_some_and(|term| term.is_effect)
        };
        self.expansion().is_some_and(term)
    }

    /// The levels of one of the caller's columns, if they are kept.
    pub fn levels_of_input(&self, input: usize) -> Option<&Levels> {
        let alone = self.expansion().and_then(|own| {
            (0..self.features.count).find(|&j| own.crossed_in(j) == Some(&[input]))
        });
        let kind = alone.map_or(self.inputs().kind(input), |feature| self.kind(feature));
        if let Kind::Category(levels) = kind { Some(levels) } else { None }
    }

    pub fn kind(&self, feature: usize) -> &Kind {
        self.kinds.get(feature).unwrap_or(&Kind::Number)
    }

    /// Each category's place among the features, and its levels.
    pub fn categories(&self) -> impl Iterator<Item = (usize, &Levels)> {
        self.kinds.iter().enumerate().filter_map(|(j, kind)| match kind {
            Kind::Category(levels) => Some((j, &**levels)),
            _ => None,
        })
    }

    /// Each category's levels, to keep.
    pub fn shared_levels(&self) -> Vec<Arc<Levels>> {
        let shared = |kind: &Kind| match kind {
            Kind::Category(levels) => Some(levels.clone()),
            _ => None,
        };
        self.kinds.iter().filter_map(shared).collect()
    }

    pub fn has_categories(&self) -> bool {
        self.categories().next().is_some()
    }

    /// How many numbers and levels there are.
    pub fn width(&self) -> usize {
        self.features.count - self.kinds.len() + self.kinds.iter().map(Kind::width).sum::<usize>()
    }

    pub fn feature_label(&self, feature: usize) -> Label {
        label_or_number(self.features.labels.as_deref(), feature)
    }

    pub fn category_label(&self, category: usize) -> Label {
        self.feature_label(self.categories().nth(category).map_or(0, |(j, _)| j))
    }

    /// Whether some of the caller's columns hold dates, if only as levels.
    pub fn has_any_dates(&self) -> bool {
        self.has_dates() || self.inputs().zones.iter().any(Option::is_some)
    }

    pub fn has_dates(&self) -> bool {
        self.inputs().kinds.contains(&Kind::Date)
    }

    /// Which of a frame's columns are the features, in order.
    pub fn select_features(&self, given: &[Label], extras: Extras) -> Result<Vec<usize>> {
        // A frame may still hold the target that was named in it, whatever that is called.
        let is_among = |label, columns: &Columns| {
            columns.labels.as_ref().is_some_and(|own| own.contains(label))
        };
        let is_target = |label| {
            matches!(label, &Label::Name(_))
                && is_among(label, &self.targets)
                && !is_among(label, &self.features)
        };
        let kept: Vec<_> = (0..given.len())
            .filter(|&j| extras == Extras::Refuse || !is_target(&given[j]))
            .collect();
        let labels: Vec<_> = kept.iter().map(|&j| given[j].clone()).collect();
        Ok(self
            .features
            .select(&labels, "X", extras)?
            .into_iter()
            .map(|place| kept[place])
            .collect())
    }

    /// The same for y. A single target can be scored whatever it is called.
    pub fn select_targets(&self, given: &[Label], extras: Extras) -> Result<Vec<usize>> {
        let is_free = extras == Extras::Ignore && self.targets.count == 1;
        let any = Columns::default();
        if is_free { &any } else { &self.targets }.select(given, "y", Extras::Refuse)
    }

    pub fn feature_names(&self) -> Vec<String> {
        self.features.names('x')
    }

    pub fn target_names(&self) -> Vec<String> {
        self.targets.names('y')
    }

    pub fn pick(&self, target: &Target) -> Result<usize> {
        let count = self.targets.count;
        let index = match target {
            Target::Only => (count == 1).then_some(0),
            Target::Index(index) => from_either_end(*index, count),
            Target::Name(name) => {
                let names = self.target_names();
                let end = name.parse().ok().map(suffix);
                let quantile = || {
                    names.iter().position(|own| end.as_ref().is_some_and(|end| own.ends_with(end)))
                };
                names.iter().position(|own| own == name).or_else(quantile)
            }
        };
        index.ok_or_else(|| {
            let given = match target {
                Target::Only => "None".into(),
                Target::Index(index) => index.to_string(),
                Target::Name(name) => format!("'{name}'"),
            };
            let names = listing(self.target_names().into_iter().map(Label::Name));
            Error::Mismatch(format!("target must pick one of the model's targets: an index below {count}, or one of {names}; got {given}"))
        })
    }

    /// How messages refer to one of a state's numbers or, after those, a target.
    pub fn number_label(&self, number: usize) -> String {
        let all = 0..self.features.count + self.targets.count;
        let column = all.filter(|&j| !matches!(self.kind(j), Kind::Category(_))).nth(number);
        column_label(
            column.unwrap_or(number),
            self.features.count,
            self.features.labels.as_deref(),
            self.targets.labels.as_deref(),
        )
    }

    /// Whether a feature's name, or else its place, is that of a model matrix's column of ones.
    pub fn may_be_ones(&self, j: usize) -> bool {
        match &self.features.labels {
            Some(labels) => ["const", "intercept", "(intercept)"]
                .contains(&labels[j].text().to_lowercase().as_str()),
            None => self.features.count > 1 && [0, self.features.count - 1].contains(&j),
        }
    }

    /// Each feature of numbers and target that have the same label.
    pub fn targets_among_features(&self) -> Vec<(usize, usize)> {
        let Some(features) = &self.features.labels else { return Vec::new() };
        let Some(targets) = &self.targets.labels else { return Vec::new() };
        let places: std::collections::HashMap<_, _> = features.iter().zip(0..).collect();
        targets
            .iter()
            .zip(0..)
            .filter_map(|(label, target)| Some((*places.get(label)?, target)))
            .filter(|&(j, _)| *self.kind(j) == Kind::Number)
            .collect()
    }
}
