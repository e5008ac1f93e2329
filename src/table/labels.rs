//! The labels of columns, and the one place where two sets of columns are matched.

use std::collections::HashMap;
use std::fmt;

use crate::error::{Error, Result};
use crate::label::Label;
use crate::warning::Warning;

/// The first few of some things, and a count of the rest.
pub fn listing(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    const MOST: usize = 20;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(MOST).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn label_or_number(labels: Option<&[Label]>, column: usize) -> Label {
    let number = || Label::Number(column.try_into().unwrap_or(i64::MAX));
    labels.and_then(|labels| labels.get(column)).map_or_else(number, Label::clone)
}

pub(super) fn name_or_number(labels: Option<&[Label]>, column: usize) -> String {
    format!("column {}", label_or_number(labels, column))
}

/// The place of an index among so many things. As in Python, a negative one counts from the end.
pub fn from_either_end(index: i64, count: usize) -> Option<usize> {
    let start = if index < 0 { count } else { 0 };
    start.checked_add_signed(index.try_into().ok()?).filter(|&place| place < count)
}

/// How messages refer to a column of `[X y]`.
pub fn column_label(
    column: usize,
    features: usize,
    x_labels: Option<&[Label]>,
    y_labels: Option<&[Label]>,
) -> String {
    match column.checked_sub(features) {
        None => format!("X's {}", name_or_number(x_labels, column)),
        Some(target) => format!("y's {}", name_or_number(y_labels, target)),
    }
}

/// Where each of `wanted` stands among `given`, or else those that are absent.
fn find<'a>(
    wanted: &'a [Label],
    given: &[Label],
    owner: &str,
) -> Result<std::result::Result<Vec<usize>, Vec<&'a Label>>> {
    let mut places = HashMap::with_capacity(given.len());
    for (j, label) in given.iter().enumerate() {
        places.entry(label.text()).and_modify(|place| *place = None).or_insert(Some(j));
    }
    let absent: Vec<_> =
        wanted.iter().filter(|label| !places.contains_key(&label.text())).collect();
    if !absent.is_empty() {
        return Ok(Err(absent));
    }
    let repeated =
        |label| Error::Mismatch(format!("{owner} repeats the column name {label}; rename them"));
    let place = |label: &'a Label| places[&label.text()].ok_or_else(|| repeated(label));
    wanted.iter().map(place).collect::<Result<_>>().map(Ok)
}

/// Where the columns that `argument` names stand among X's.
pub fn positions_of(wanted: &[Label], given: &[Label], argument: &str) -> Result<Vec<usize>> {
    find(wanted, given, "X")?.map_err(|absent| {
        let absent = listing(absent);
        let given = listing(given);
        Error::Mismatch(format!("{argument} names {absent}, but X's columns are {given}"))
    })
}

/// A setting's values are taken by position, so any names on them must be `own`, in order.
pub fn check_order(given: &[Label], own: &[Label], setting: &str) -> Result<()> {
    let is_same = given.iter().map(Label::text).eq(own.iter().map(Label::text));
    let fault = match find(given, own, "X")? {
        _ if is_same => return Ok(()),
        Ok(order) if order.is_sorted() && !has_names(Some(given)) => return Ok(()),
        Ok(order) if order.len() == own.len() => "has its labels in another order".into(),
        Ok(order) => format!("has {} label(s), for {} columns", order.len(), own.len()),
        Err(absent) if has_names(Some(given)) && has_names(Some(own)) => {
            format!("has the label(s) {}, which the fit lacks", listing(absent))
        }
        Err(_) => return Ok(()),
    };
    Err(Error::Mismatch(format!(
        "{setting} {fault}; give it these labels, in this order: {}",
        listing(own)
    )))
}

/// What becomes of named columns that the model doesn't have.
#[derive(Clone, Copy, PartialEq)]
pub enum Extras {
    Ignore,
    Refuse,
}

/// The columns of X or of y, as a model was given them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Columns {
    pub count: usize,
    pub labels: Option<Vec<Label>>,
}

fn has_names(labels: Option<&[Label]>) -> bool {
    labels.is_some_and(|labels| !labels.iter().all(Label::is_made_up))
}

/// Whether two sets of labels are of a kind, so that they can be compared.
fn are_comparable(ours: &[Label], theirs: &[Label]) -> bool {
    let is_number = |label: &Label| label.text().parse::<i64>().is_ok();
    match (has_names(Some(ours)), has_names(Some(theirs))) {
        (true, true) => true,
        (false, false) => ours.iter().any(is_number) == theirs.iter().any(is_number),
        (true, false) => ours.iter().any(|label| label.is_made_up() || is_number(label)),
        (false, true) => are_comparable(theirs, ours),
    }
}

impl Columns {
    /// Which of the `given` columns to read, in the order of these. Without labels to compare,
    /// that is all of them as they stand.
    pub fn select(&self, given: &[Label], owner: &str, extras: Extras) -> Result<Vec<usize>> {
        let own = self.labels.as_deref().filter(|own| are_comparable(own, given));
        let expected = own.unwrap_or(given);
        let found = find(expected, given, owner)?;
        let made_up = |labels: &[Label]| -> Vec<String> {
            labels
                .iter()
                .filter(|label| label.is_made_up())
                .map(|label| label.text().into())
                .collect()
        };
        let ours = made_up(expected);
        let theirs = made_up(given);
        // With none to compare, made-up labels must at least rise and fall as the model's did.
        let rises = |labels: &[Label], j: usize| {
            labels.get(j).and_then(Label::position) > labels.get(j - 1).and_then(Label::position)
        };
        let unnamed = self.labels.as_deref().filter(|own| !has_names(Some(own)));
        let is_shuffled = own.is_none()
            && self.count == given.len()
            && !has_names(Some(given))
            && (1..given.len()).any(|j| rises(given, j) != unnamed.is_none_or(|own| rises(own, j)));
        if is_shuffled || (ours != theirs && !ours.is_empty() && !theirs.is_empty()) {
            let fault = format!(
                "has the column labels {}, which only number the columns, so they must agree with \
                 the model's in number and order{}",
                listing(theirs),
                own.map(|own| format!(" ({})", listing(own))).unwrap_or_default()
            );
            return Err(Error::Mismatch(format!(
                "{owner} {fault}. Give it the columns of the fit in their order, or an array of them"
            )));
        }
        let mut faults = Vec::new();
        if let Err(absent) = &found {
            faults.push(format!("is missing the column(s) {}", listing(absent)));
        }
        if extras == Extras::Refuse
            && let Err(new) = find(given, expected, "the model")?
        {
            faults.push(format!("has the new column(s) {}", listing(new)));
        }
        match found {
            Ok(positions) if faults.is_empty() => Ok(positions),
            _ => Err(Error::Mismatch(format!(
                "{owner} {}. Give it the model's columns: {}",
                faults.join(" and "),
                listing(expected)
            ))),
        }
    }

    /// Where the columns that `categorical` lists stand: a name's column, or a number's position.
    pub fn positions(&self, listed: &[Label]) -> Result<Vec<usize>> {
        let position = |label: &Label| {
            let found = match label {
                Label::Number(index) => from_either_end(*index, self.count),
                Label::Name(name) => {
                    self.labels.iter().flatten().position(|own| own.text() == *name)
                }
            };
            found.filter(|&j| j < self.count).ok_or_else(|| {
                let names = self
                    .labels
                    .as_ref()
                    .map(|labels| format!(", or their names: {}", listing(labels)));
                let expected = format!(
                    "positions below {} among X's features{}",
                    self.count,
                    names.unwrap_or_default()
                );
                Error::setting("categorical", format_args!("{label}"), expected)
            })
        };
        listed.iter().map(position).collect()
    }

    /// Columns with names on one side only are taken by position, which may not be meant.
    pub fn doubt(&self, labels: Option<&[Label]>, argument: &'static str) -> Option<Warning> {
        let ours = self.labels.as_deref();
        let is_given = has_names(labels);
        let is_matched =
            ours.zip(labels).is_some_and(|(ours, theirs)| are_comparable(ours, theirs));
        (self.count > 1 && has_names(ours) != is_given && !is_matched).then(|| {
            Warning::OneSidedNames {
                argument,
                is_given,
                names: listing(if is_given { labels } else { ours }.unwrap_or_default()),
            }
        })
    }

    /// Takes the labels that it lacks from `other`, so that later frames are matched by them.
    #[must_use]
    pub fn labelled_by(&self, other: &Self) -> Self {
        let gains = has_names(other.labels.as_deref()) && !has_names(self.labels.as_deref());
        if gains || self.labels.is_none() { other.clone() } else { self.clone() }
    }

    /// Text for each column: its label, or else `letter` and its position.
    pub fn names(&self, letter: char) -> Vec<String> {
        match &self.labels {
            Some(labels) => labels.iter().map(|label| label.text().into()).collect(),
            None if letter == 'y' && self.count == 1 => vec![letter.into()],
            None => (0..self.count).map(|j| format!("{letter}{j}")).collect(),
        }
    }
}
