//! What each of X's columns is to a model, and how that grows as a stream finds new levels.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::Schema;
use crate::data::{
    Batch, Dialect, Dictionary, Evidence, Field, Label, Levels, Name, Rows, Table, check_zones, vet,
};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::moments::{LevelMoments, Moments, State};
use crate::settings::Settings;

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Number,
    Date,
    Duration,
    Category(Arc<Levels>),
}

impl Kind {
    /// How many columns it takes in the state.
    pub(super) fn width(&self) -> usize {
        if let Self::Category(levels) = self { levels.names().len() } else { 1 }
    }

    fn has_columns_of(&self, other: &Self) -> bool {
        !matches!((self, other), (Self::Category(ours), Self::Category(theirs)) if ours.names() != theirs.names())
    }

    fn noun(&self) -> &'static str {
        match self {
            Self::Number => "numbers",
            Self::Date => "dates",
            Self::Duration => "durations",
            Self::Category(_) => "text or categories",
        }
    }
}

impl Schema {
    /// A batch's columns with the levels of its rows that count, and, if it has categories, how
    /// many rows those are.
    pub(super) fn survey(
        batch: &Batch,
        rows: &Rows,
        workers: &Workers,
    ) -> Result<(Self, Option<u64>)> {
        let fields = &batch.x.fields;
        let has_codes = fields.iter().any(|field| matches!(field, Field::Codes(_)));
        let (levels, count) = has_codes.then(|| rows.survey(workers)).transpose()?.unzip();
        let mut levels = levels.into_iter().flatten();
        let kind = |field: &Field| match field {
            Field::Number | Field::Empty => Kind::Number,
            Field::Date => Kind::Date,
            Field::Duration => Kind::Duration,
            Field::Codes(_) => {
                levels.next().map_or(Kind::Number, |levels| Kind::Category(Arc::new(levels)))
            }
        };
        Ok((
            Self { kinds: fields.iter().map(kind).collect(), ..Self::of(batch) },
            count.map(|count| count as u64),
        ))
    }

    pub(super) fn kind(&self, feature: usize) -> &Kind {
        self.kinds.get(feature).unwrap_or(&Kind::Number)
    }

    /// Each category's place among the features, and its levels.
    pub fn categories(&self) -> impl Iterator<Item = (usize, &Levels)> {
        self.kinds.iter().enumerate().filter_map(|(j, kind)| match kind {
            Kind::Category(levels) => Some((j, &**levels)),
            _ => None,
        })
    }

    pub fn has_categories(&self) -> bool {
        self.categories().next().is_some()
    }

    /// The state's features: a column for every number and every level.
    pub(super) fn state_width(&self) -> usize {
        self.features.count - self.kinds.len() + self.kinds.iter().map(Kind::width).sum::<usize>()
    }

    pub(super) fn feature_label(&self, feature: usize) -> Label {
        let number = || Label::Number(i64::try_from(feature).unwrap_or(i64::MAX));
        self.features.labels.as_ref().map_or_else(number, |labels| labels[feature].clone())
    }

    /// `levels` are those that the column now holds, if any, and `row_counts` their rows.
    fn changed_kind<'a>(
        &self,
        feature: usize,
        now: &str,
        mut levels: impl Iterator<Item = &'a Name>,
        row_counts: Option<&HashMap<Name, u64>>,
    ) -> Error {
        let (before, label) = (self.kind(feature), self.feature_label(feature));
        let remedy = match (before, levels.find(|level| level.parse::<f64>().is_err())) {
            (Kind::Number, Some(word)) => {
                let count = row_counts
                    .and_then(|counts| Some((counts.get(word)?, counts.values().sum::<u64>())));
                let cost = count
                    .map(|(lost, all)| format!(", and {lost} of these {all} rows will be missing"));
                format!(
                    "If {word:?} is a level, read the column as text from the start, as with dtype={{{label}: str}}, \
                     and set categorical=[{label}]. If it marks a missing value, tell the reader, as with \
                     na_values=[{word:?}]{}",
                    cost.unwrap_or_default()
                )
            }
            (Kind::Number, None) => format!(
                "Convert it to numbers, or fit from the start with categorical=[{label}] if it is a category"
            ),
            (Kind::Date, _) => "Convert it to dates, as with pd.to_datetime".into(),
            (Kind::Duration, _) => "Convert it to durations, as with pd.to_timedelta".into(),
            (Kind::Category(_), _) => "Pass its levels as they were at the fit".into(),
        };
        Error::Mismatch(format!(
            "X's column {label} held {} before, but now holds {now}. {remedy}",
            before.noun()
        ))
    }

    /// An array has no dtype for each column, so its numbers may stand for days.
    pub(super) fn check_kinds(&self, x: &Table) -> Result<()> {
        let count = if x.fields.is_empty() { self.kinds.len() } else { x.fields.len() };
        for j in 0..count {
            let now = match (self.kind(j), x.fields.get(j).unwrap_or(&Field::Number)) {
                (_, Field::Empty)
                | (Kind::Number, Field::Number)
                | (Kind::Date, Field::Date)
                | (Kind::Duration, Field::Duration)
                | (Kind::Category(_), Field::Codes(_)) => continue,
                (Kind::Date | Kind::Duration, Field::Number) if x.labels.is_none() => continue,
                (_, Field::Number) if x.is_all_missing(j) => continue,
                (_, Field::Number) => "numbers",
                (_, Field::Date) => "dates",
                (_, Field::Duration) => "durations",
                (_, Field::Codes(new)) => {
                    return Err(self.changed_kind(
                        j,
                        "text or categories",
                        new.entries.iter().flatten(),
                        Some(&x.count_levels(j, new)),
                    ));
                }
            };
            return Err(self.changed_kind(j, now, [].iter(), None));
        }
        Ok(())
    }

    /// Refuses numbers or booleans that can't be a category's levels, and would all pass for new ones.
    pub fn check_levels(&self, x: &Table) -> Result<()> {
        for (j, levels) in self.categories() {
            let Some(Field::Codes(new)) = x.fields.get(j) else { continue };
            if new.has_numbers && levels.needs_text() {
                return Err(self.changed_kind(j, "numbers", [].iter(), None));
            }
            if new.has_flags && levels.spelled_flag().is_some() {
                return Err(self.changed_kind(j, "booleans", [].iter(), None));
            }
        }
        Ok(())
    }

    /// A feature's dictionary with this model's names for its levels, unless it has those already.
    pub fn renamed(&self, feature: usize, dictionary: &Dictionary) -> Option<Dictionary> {
        let Kind::Category(levels) = self.kind(feature) else { return None };
        dictionary.named_as_in(levels)
    }

    /// The columns of both, where feature j is the other's `order(j)`.
    pub(super) fn joined(&self, other: &Self, order: impl Fn(usize) -> usize) -> Result<Self> {
        let kind = |j: usize| match (self.kind(j), other.kind(order(j))) {
            (Kind::Category(ours), Kind::Category(theirs)) => {
                match ours.misread_text(theirs).or_else(|| theirs.misread_text(ours)) {
                    Some(text) => Err(Error::Mismatch(format!(
                        "X's column {} holds both {text} and the text {text:?} in some rows, and only the text in \
                         others. Give it one type: .astype(str) makes them one level, and .map(repr) two",
                        self.feature_label(j)
                    ))),
                    None => Ok(Kind::Category(Arc::new(ours.joined(theirs)))),
                }
            }
            (ours, theirs) if ours == theirs => Ok(ours.clone()),
            (ours @ (Kind::Date | Kind::Duration), Kind::Number)
                if other.features.labels.is_none() =>
            {
                Ok(ours.clone())
            }
            (_, theirs @ Kind::Category(levels)) => Err(self.changed_kind(
                j,
                theirs.noun(),
                levels.names().iter(),
                levels.row_counts.as_ref(),
            )),
            (_, theirs) => Err(self.changed_kind(j, theirs.noun(), [].iter(), None)),
        };
        let kinds =
            (0..self.kinds.len().max(other.kinds.len())).map(kind).collect::<Result<_>>()?;
        let zone = |j: usize| self.common_zone(j, other.zones.get(order(j)).copied().flatten());
        let zones =
            (0..self.zones.len().max(other.zones.len())).map(zone).collect::<Result<_>>()?;
        Ok(Self { kinds, zones, ..self.labelled_by(other) })
    }

    /// Whether a feature's dates have a time zone, once it takes those that `given` describes.
    pub(super) fn common_zone(&self, feature: usize, given: Option<bool>) -> Result<Option<bool>> {
        let own = self.zones.get(feature).copied().flatten();
        check_zones(own, given, || format!("X's column {}", self.feature_label(feature)))?;
        Ok(own.or(given))
    }

    /// Where each feature's columns begin in the state.
    pub(super) fn state_starts(&self) -> Vec<usize> {
        let widths = (0..self.features.count).map(|j| self.kind(j).width());
        widths.scan(0, |next, width| Some(std::mem::replace(next, *next + width))).collect()
    }

    /// The state's columns for each of some features.
    pub(super) fn spans(&self, features: impl Iterator<Item = usize>) -> Vec<Range<usize>> {
        let starts = self.state_starts();
        features.map(|j| starts[j]..starts[j] + self.kind(j).width()).collect()
    }

    pub(super) fn category_spans(&self) -> Vec<Range<usize>> {
        self.spans(self.categories().map(|(j, _)| j))
    }

    /// For each feature of the state, its place in that of `narrower`, whose feature `order(j)` is our j.
    pub(super) fn places_in(
        &self,
        narrower: &Self,
        order: impl Fn(usize) -> usize,
    ) -> Vec<Option<usize>> {
        let (starts, mut places) = (narrower.state_starts(), Vec::new());
        for j in 0..self.features.count {
            let start = starts[order(j)];
            match (self.kind(j), narrower.kind(order(j))) {
                (Kind::Category(ours), Kind::Category(theirs)) => {
                    let mut place = theirs.finder();
                    places.extend(ours.names().iter().map(|name| Some(start + place(name)?)));
                }
                _ => places.push(Some(start)),
            }
        }
        places
    }

    /// The state of `narrower` with these columns. `orders` are where our features and our targets
    /// stand among its own, unless they are in order.
    pub(super) fn widened<'a>(
        &self,
        state: &'a Moments,
        narrower: &Self,
        orders: Option<&[Vec<usize>; 2]>,
    ) -> Cow<'a, Moments> {
        match self.moves(narrower, orders) {
            Some((places, targets)) => Cow::Owned(state.widened(&places, &targets)),
            None => Cow::Borrowed(state),
        }
    }

    /// The same as sums by level, whichever way it was kept.
    pub(super) fn widened_by_level<'a>(
        &self,
        state: &'a State,
        narrower: &Self,
        orders: Option<&[Vec<usize>; 2]>,
        workers: &Workers,
    ) -> Result<Cow<'a, LevelMoments>> {
        let state = match state {
            State::Levels(levels) => Cow::Borrowed(&**levels),
            _ => Cow::Owned(LevelMoments::of_moments(
                state.moments(workers)?,
                narrower.category_spans(),
            )?),
        };
        let Some((places, targets)) = self.moves(narrower, orders) else { return Ok(state) };
        state.widened((&places, &targets), self.category_spans()).map(Cow::Owned)
    }

    /// Where our state's features and targets stand in that of `narrower`, unless they are the same.
    fn moves(
        &self,
        narrower: &Self,
        orders: Option<&[Vec<usize>; 2]>,
    ) -> Option<(Vec<Option<usize>>, Vec<usize>)> {
        let mut kinds = self.kinds.iter().zip(&narrower.kinds);
        if orders.is_none() && kinds.all(|(ours, theirs)| ours.has_columns_of(theirs)) {
            return None;
        }
        let places = self.places_in(narrower, |j| orders.map_or(j, |[features, _]| features[j]));
        let targets = orders
            .map_or_else(|| (0..self.targets.count).collect(), |[_, targets]| targets.clone());
        Some((places, targets))
    }

    /// Refuses the columns that only look like categories.
    pub(super) fn vet(
        &self,
        settings: &Settings,
        evidence: Evidence,
        dialect: Dialect,
    ) -> Result<()> {
        let insisted = self.features.positions(&settings.categorical).unwrap_or_default();
        let doubtful = self.categories().filter(|(j, _)| !insisted.contains(j));
        vet(doubtful.map(|(j, levels)| (self.feature_label(j), levels)), evidence, dialect)?;
        for (j, levels) in self.categories() {
            let numeral = levels.has_numbers.then(|| levels.padded_numeral()).flatten();
            let flag = levels.has_flags.then(|| levels.spelled_flag()).flatten();
            if let Some((kind, text)) =
                numeral.map(|text| ("number", text)).or(flag.map(|text| ("boolean", text)))
            {
                let label = self.feature_label(j);
                return Err(Error::Mismatch(format!(
                    "X's column {label} holds both {kind}s and text such as {text:?}, which would be another \
                     level as a {kind}. Read it all as text, as with pd.read_csv(..., dtype={{{label}: str}})"
                )));
            }
        }
        Ok(())
    }
}
