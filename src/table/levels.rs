//! The levels of a category that a model has met, in order.

use std::sync::OnceLock;

use foldhash::HashMap;

use super::fields::AS_TEXT;
use super::{Dictionary, Name, Order, Source, level_of};

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools)] // Each holds with or without the others.
pub struct Levels {
    names: Vec<Name>,
    /// Built on first need, since names that come in order are found without it.
    places: OnceLock<HashMap<Name, usize>>,
    has_longer_text: OnceLock<bool>,
    /// Each level's rows, if they were counted, as they are for text that may need converting.
    pub row_counts: Option<HashMap<Name, u64>>,
    pub order: Order,
    pub are_numbers: bool,
    /// Whether any came as a number.
    pub has_numbers: bool,
    /// Whether any came as a boolean.
    pub has_flags: bool,
    /// Whether some came from a file before version 3, which rounded long labels.
    pub are_rounded: bool,
    /// Whether nothing but its being text made the column a category.
    pub is_text: bool,
}

/// What a name sorts by, before its text.
fn value(name: &str, are_numbers: bool) -> f64 {
    if are_numbers {
        name.strip_suffix(" days").unwrap_or(name).parse().unwrap_or(0.0)
    } else {
        0.0
    }
}

impl PartialEq for Levels {
    fn eq(&self, other: &Self) -> bool {
        let flags = |levels: &Self| (levels.are_numbers, levels.has_numbers, levels.is_text);
        self.names == other.names && self.order == other.order && flags(self) == flags(other)
    }
}

impl Levels {
    /// `names` must be distinct, and in order.
    pub fn new(names: Vec<Name>, order: Order, are_numbers: bool, is_text: bool) -> Self {
        Self {
            names,
            places: OnceLock::new(),
            has_longer_text: OnceLock::new(),
            row_counts: None,
            order,
            are_numbers,
            has_numbers: are_numbers,
            has_flags: false,
            are_rounded: false,
            is_text,
        }
    }

    fn arranged(mut names: Vec<Name>, order: Order, are_numbers: bool, is_text: bool) -> Self {
        // A stable sort merges the runs that are in order already.
        let mut keyed: Vec<_> =
            names.drain(..).map(|name| (value(&name, are_numbers), name)).collect();
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
        names.extend(keyed.into_iter().map(|(_, name)| name));
        names.dedup();
        if let Some(declared) = order.declared() {
            let ranks: HashMap<_, _> = declared.into_iter().zip(0..).collect();
            names.sort_by_cached_key(|name| ranks.get(name).copied().unwrap_or(usize::MAX));
        }
        Self::new(names, order, are_numbers, is_text)
    }

    /// The entries of a dictionary that are in use.
    pub fn of(dictionary: &Dictionary, is_used: &[bool]) -> Self {
        let Dictionary { entries, are_numbers, has_numbers, source, .. } = dictionary;
        let all = || entries.iter().flatten();
        let is_sorted = || all().is_sorted_by_key(|name| (value(name, *are_numbers), name));
        let order = if *source == Source::Declared && !is_sorted() {
            Order::Declared(all().cloned().collect())
        } else {
            Order::Sorted
        };
        let used = entries
            .iter()
            .zip(is_used)
            .filter_map(|(entry, &is_used)| entry.as_ref().filter(|_| is_used));
        let is_text = *source == Source::Text;
        let make = if dictionary.is_sorted { Self::new } else { Self::arranged };
        Self {
            has_numbers: *has_numbers,
            has_flags: dictionary.has_flags,
            ..make(used.cloned().collect(), order, *are_numbers, is_text)
        }
    }

    /// The levels of both. Which of the two is which makes no difference.
    #[must_use]
    pub fn joined(&self, other: &Self) -> Self {
        let order = self.order.joined(&other.order);
        let names = [&self.names[..], &other.names].concat();
        let are_numbers = self.are_numbers && other.are_numbers;
        let is_text = self.is_text || other.is_text;
        let row_counts =
            self.row_counts.as_ref().zip(other.row_counts.as_ref()).map(|(ours, theirs)| {
                let mut sums = ours.clone();
                for (name, count) in theirs {
                    *sums.entry(name.clone()).or_default() += count;
                }
                sums
            });
        Self {
            row_counts,
            has_numbers: self.has_numbers || other.has_numbers,
            has_flags: self.has_flags || other.has_flags,
            are_rounded: self.are_rounded || other.are_rounded,
            ..Self::arranged(names, order, are_numbers, is_text)
        }
    }

    /// A level of text that would be another if it were read as a number, such as "02134".
    pub fn padded_numeral(&self) -> Option<&Name> {
        let is_padded = |name: &&Name| {
            let number = name.parse().ok().filter(|number: &f64| number.is_finite());
            number.and_then(level_of).is_some_and(|plain| **name != plain)
        };
        self.names.iter().filter(|_| !self.are_numbers).find(is_padded)
    }

    /// A level of text that would be another if it were read as a boolean, such as "TRUE".
    pub fn spelled_flag(&self) -> Option<&Name> {
        let spells = |name: &str, flag: &str| name != flag && name.eq_ignore_ascii_case(flag);
        self.names.iter().find(|name| spells(name, "True") || spells(name, "False"))
    }

    pub(super) fn has_longer_text(&self) -> bool {
        *self.has_longer_text.get_or_init(|| self.names.iter().any(|name| name.ends_with(AS_TEXT)))
    }

    /// Whether numbers can't stand for these levels.
    pub fn needs_text(&self) -> bool {
        !self.has_numbers
            && (self.padded_numeral().is_some()
                || self.names.iter().all(|name| name.parse::<f64>().is_err()))
    }

    pub fn names(&self) -> &[Name] {
        &self.names
    }

    /// Finds the places of names, soonest if they come in order.
    pub fn finder(&self) -> impl FnMut(&str) -> Option<usize> {
        let mut next = 0;
        move |name| {
            let place = if self.names.get(next).is_some_and(|own| own == name) {
                next
            } else {
                *self
                    .places
                    .get_or_init(|| self.names.iter().cloned().zip(0..).collect())
                    .get(name)?
            };
            next = place + 1;
            Some(place)
        }
    }

    /// The groups of levels that differ only in case, in outer spaces or in type.
    pub fn variants(&self) -> Vec<Vec<&Name>> {
        let mut folded: Vec<_> = self
            .names
            .iter()
            .filter(|_| !self.are_numbers)
            .map(|name| (name.strip_suffix(AS_TEXT).unwrap_or(name).trim().to_lowercase(), name))
            .collect();
        folded.sort();
        let groups = folded.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
        groups.map(|group| group.iter().map(|&(_, name)| name).collect()).collect()
    }
}
