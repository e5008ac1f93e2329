//! Finds the kind of each of X's columns, and holds later columns against that.

use std::sync::Arc;

use foldhash::HashMap;
use ndarray::ArrayViewMut2;

use super::expanded::Expanded;
use super::schema::{Kind, Schema};
use crate::error::{Error, Result};
use crate::kernels::Workers;
use crate::settings::Settings;
use crate::table::{
    Batch, Dictionary, Evidence, Field, Name, Rows, Table, check_zones, listing, vet,
};
use crate::warning::Warning;

impl Kind {
    pub(crate) fn noun(&self) -> &'static str {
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
    pub fn survey(batch: &Expanded, rows: &Rows, workers: &Workers) -> Result<(Self, Option<u64>)> {
        if batch.x.columns() == 0 {
            return Err(Error::Empty { argument: "X", what: "feature", shape: batch.x.shape() });
        }
        let fields = &batch.x.fields;
        let has_codes = fields.iter().any(|field| matches!(field, Field::Codes(_)));
        let (levels, count) = has_codes.then(|| rows.survey(workers)).transpose()?.unzip();
        let mut levels = levels.into_iter().flatten();
        let kind = |field: &Field| match field.dictionary().and_then(|_| levels.next()) {
            Some(levels) => Kind::Category(Arc::new(levels)),
            None => Kind::of(field),
        };
        let kinds = fields.iter().map(kind).collect();
        let schema = Self { kinds, transform: batch.transform.clone(), ..Self::of(batch) };
        Ok((schema, count.map(|count| count as u64)))
    }

    /// What a summary must say of the units of dates and durations.
    pub fn unit_notes(&self) -> impl Iterator<Item = String> {
        let note = |kind: Kind, unit: &str| {
            let inputs = self.inputs();
            let features = (0..inputs.kinds.len()).filter(|&j| inputs.kinds[j] == kind);
            let names = listing(features.map(|j| inputs.feature_label(j)));
            (!names.is_empty()).then(|| format!("The {} in {names} count {unit}.", kind.noun()))
        };
        [note(Kind::Date, "days since 1970-01-01 UTC"), note(Kind::Duration, "days")]
            .into_iter()
            .flatten()
    }

    /// `levels` are those that the column now holds, if any, and `row_counts` their rows.
    fn changed_kind<'a>(
        &self,
        feature: usize,
        now: &str,
        mut levels: impl Iterator<Item = &'a Name>,
        row_counts: Option<&HashMap<Name, u64>>,
    ) -> Error {
        let before = self.kind(feature);
        let label = self.feature_label(feature);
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

    pub fn check_features(&self, x: &Table, warn: &dyn Fn(Warning)) -> Result<()> {
        if x.columns() != self.features.count {
            return Err(Error::FeatureCount { given: x.columns(), expected: self.features.count });
        }
        self.check_kinds(x)?;
        for (j, &zone) in x.zones.iter().enumerate() {
            self.common_zone(j, zone)?;
        }
        self.features.doubt(x.labels.as_deref(), "X").into_iter().for_each(warn);
        Ok(())
    }

    pub fn check(&self, batch: &Batch, warn: &dyn Fn(Warning)) -> Result<()> {
        self.check_features(&batch.x, warn)?;
        if batch.y.columns() != self.targets.count {
            return Err(Error::TargetCount {
                given: batch.y.columns(),
                expected: self.targets.count,
            });
        }
        self.targets.doubt(batch.y.labels.as_deref(), "y").into_iter().for_each(warn);
        Ok(())
    }

    /// Checks that X suits these columns, and that `out` is held by row with `width` entries for each.
    pub fn checked_output<'o>(
        &self,
        x: &Table,
        out: ArrayViewMut2<'o, f64>,
        width: usize,
        warn: &dyn Fn(Warning),
    ) -> Result<&'o mut [f64]> {
        self.check_features(x, warn)?;
        self.check_levels(x)?;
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

    /// An array has no dtype for each column, so its numbers may stand for days.
    fn check_kinds(&self, x: &Table) -> Result<()> {
        let count = if x.fields.is_empty() { self.kinds.len() } else { x.fields.len() };
        for j in 0..count {
            match (self.kind(j), x.field(j)) {
                (_, Field::Empty)
                | (Kind::Number, Field::Number)
                | (Kind::Date, Field::Date)
                | (Kind::Duration, Field::Duration) => {}
                (Kind::Category(levels), Field::Codes(new)) => {
                    new.check_floats(levels, || format!("X's column {}", self.feature_label(j)))?;
                }
                (Kind::Date | Kind::Duration, Field::Number) if x.labels.is_none() => {}
                (_, Field::Number) if x.is_all_missing(j) => {}
                (_, field) => {
                    let levels = field.entries().iter().flatten();
                    let row_counts = Some(&x.count_levels(j));
                    return Err(self.changed_kind(j, Kind::of(field).noun(), levels, row_counts));
                }
            }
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

    /// An input's dictionary with this model's names for its levels, unless it has those already.
    pub fn renamed(
        &self,
        input: usize,
        dictionary: &Dictionary,
        learns: bool,
    ) -> Option<Dictionary> {
        let levels = self.levels_of_input(input)?;
        let named = dictionary.named_as_in(levels);
        if learns {
            named
        } else {
            named.as_ref().unwrap_or(dictionary).taken_for(levels).or(named)
        }
    }

    /// The columns of both, where feature j is the other's `order(j)`.
    pub fn joined(&self, other: &Self, order: impl Fn(usize) -> usize) -> Result<Self> {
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
    fn common_zone(&self, feature: usize, given: Option<bool>) -> Result<Option<bool>> {
        let own = self.zones.get(feature).copied().flatten();
        check_zones(own, given, || format!("X's column {}", self.feature_label(feature)))?;
        Ok(own.or(given))
    }

    /// Refuses the columns that only look like categories.
    pub fn vet(&self, settings: &Settings, evidence: Evidence) -> Result<()> {
        let inputs = self.inputs();
        let listed = inputs.features.positions(&settings.categorical).unwrap_or_default();
        let is_written =
            |j: usize| self.expansion().is_some_and(|own| own.formula.right.inputs[j].is_category);
        let categories =
            || inputs.categories().filter_map(|(j, _)| Some((j, self.levels_of_input(j)?)));
        let doubtful = categories().filter(|&(j, _)| !listed.contains(&j) && !is_written(j));
        vet(doubtful.map(|(j, levels)| (inputs.feature_label(j), levels)), evidence)?;
        for (j, levels) in categories() {
            let numeral = levels.has_numbers.then(|| levels.padded_numeral()).flatten();
            let flag = levels.has_flags.then(|| levels.spelled_flag()).flatten();
            if let Some((kind, text)) =
                numeral.map(|text| ("number", text)).or(flag.map(|text| ("boolean", text)))
            {
                let label = inputs.feature_label(j);
                return Err(Error::Mismatch(format!(
                    "X's column {label} holds both {kind}s and text such as {text:?}, which would be another \
                     level as a {kind}. Read it all as text, as with pd.read_csv(..., dtype={{{label}: str}})"
                )));
            }
        }
        Ok(())
    }
}
