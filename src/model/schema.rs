//! The columns that a model was given, and how later ones are held against them.

use super::{Kind, Observer};
use crate::data::{Batch, Columns, Extras, Label, Table, column_label, listing};
use crate::error::{Error, Result};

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
    pub(super) fn of(batch: &Batch) -> Self {
        Self {
            features: Columns::of(&batch.x),
            kinds: Vec::new(),
            zones: batch.x.zones.clone(),
            targets: Columns::of(&batch.y),
            flat_target: batch.y.flat,
        }
    }

    pub(super) fn labelled_by(&self, other: &Self) -> Self {
        Self {
            features: self.features.labelled_by(&other.features),
            targets: self.targets.labelled_by(&other.targets),
            kinds: Vec::new(),
            zones: Vec::new(),
            flat_target: self.flat_target,
        }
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

    pub(super) fn check_features(&self, x: &Table, observer: &dyn Observer) -> Result<()> {
        if x.columns() != self.features.count {
            return Err(Error::FeatureCount { given: x.columns(), expected: self.features.count });
        }
        self.check_kinds(x)?;
        x.zones
            .iter()
            .enumerate()
            .try_for_each(|(j, &zone)| self.common_zone(j, zone).map(drop))?;
        self.features
            .doubt(x.labels.as_deref(), "X")
            .into_iter()
            .for_each(|doubt| observer.warn(doubt));
        Ok(())
    }

    pub(super) fn check(&self, batch: &Batch, observer: &dyn Observer) -> Result<()> {
        self.check_features(&batch.x, observer)?;
        if batch.y.columns() != self.targets.count {
            return Err(Error::TargetCount {
                given: batch.y.columns(),
                expected: self.targets.count,
            });
        }
        self.targets
            .doubt(batch.y.labels.as_deref(), "y")
            .into_iter()
            .for_each(|doubt| observer.warn(doubt));
        Ok(())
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
            Target::Index(index @ 0..) => usize::try_from(*index).ok(),
            Target::Index(back) => {
                isize::try_from(*back).ok().and_then(|back| count.checked_add_signed(back))
            }
            Target::Name(name) => self.target_names().iter().position(|own| own == name),
        };
        index.filter(|&index| index < count).ok_or_else(|| {
            let given = match target {
                Target::Only => "None".into(),
                Target::Index(index) => index.to_string(),
                Target::Name(name) => format!("'{name}'"),
            };
            let names = listing(self.target_names().into_iter().map(Label::Name));
            Error::Mismatch(format!("target must pick one of the model's targets: an index below {count}, or one of {names}; got {given}"))
        })
    }

    /// How messages refer to a column of the state.
    pub(super) fn label(&self, column: usize) -> String {
        let feature = || self.state_starts().partition_point(|&start| start <= column) - 1;
        let column = column
            .checked_sub(self.state_width())
            .map_or_else(feature, |target| self.features.count + target);
        column_label(
            column,
            self.features.count,
            self.features.labels.as_deref(),
            self.targets.labels.as_deref(),
        )
    }

    /// Whether a feature's name, or else its place, is that of a model matrix's column of ones.
    pub(super) fn may_be_ones(&self, j: usize) -> bool {
        match &self.features.labels {
            Some(labels) => ["const", "intercept", "(intercept)"]
                .contains(&labels[j].text().to_lowercase().as_str()),
            None => self.features.count > 1 && [0, self.features.count - 1].contains(&j),
        }
    }

    /// Each feature of numbers and target that have the same label.
    pub(super) fn namesakes(&self) -> Vec<(usize, usize)> {
        let (Some(features), Some(targets)) = (&self.features.labels, &self.targets.labels) else {
            return Vec::new();
        };
        let places: std::collections::HashMap<_, _> = features.iter().zip(0..).collect();
        targets
            .iter()
            .zip(0..)
            .filter_map(|(label, target)| Some((*places.get(label)?, target)))
            .filter(|&(j, _)| *self.kind(j) == Kind::Number)
            .collect()
    }
}
