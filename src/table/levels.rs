//! The levels of a category that a model has met, in order.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock, Weak};

use foldhash::HashMap;

use super::fields::AS_TEXT;
use super::names::{Addition, GAP_LEVEL, Names, arranged};
use super::spelling::spelled_lead;
use super::{Dictionary, Name, NameMap, Order, Provenance, level_of};

/// Rows are counted only for a message, so a join copies the counts of no more levels than these.
const MOST_COUNTED_LEVELS: usize = 10_000;

#[derive(Clone, Debug)]
#[allow(clippy::struct_excessive_bools)] // Each holds with or without the others.
pub struct Levels {
    names: Arc<Names>,
    /// If they come from `joined`, the serial number of each of the other's levels.
    pub joined_serials: Arc<[u32]>,
    /// The one whose entries they are, if any.
    pub(super) dictionary: Weak<Dictionary>,
    /// For text that was joined, the `spelled_lead` of all the names.
    pub(super) spelled_lead: Option<i64>,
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

impl PartialEq for Levels {
    fn eq(&self, other: &Self) -> bool {
        let flags = |levels: &Self| (levels.are_numbers, levels.has_numbers, levels.is_text);
        self.names() == other.names() && self.order == other.order && flags(self) == flags(other)
    }
}

impl Levels {
    /// `names` must be distinct, and in order.
    pub fn new(names: Vec<Name>, order: Order, are_numbers: bool, is_text: bool) -> Self {
        Self {
            names: Names::new(names).into(),
            joined_serials: Arc::default(),
            dictionary: Weak::new(),
            spelled_lead: None,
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

    /// For a category whose levels are kept elsewhere.
    pub fn unlisted() -> Self {
        Self::new(Vec::new(), Order::Sorted, false, false)
    }

    /// For one that has had only gaps, and so says nothing of its other levels.
    pub fn of_gaps() -> Self {
        Self::of(
            &Dictionary { entries: vec![Some(GAP_LEVEL.into())], ..Dictionary::of_no_values() },
            &[true],
        )
    }

    pub fn gap_level(&self) -> Option<usize> {
        self.names().last().filter(|&name| name == GAP_LEVEL).map(|_| self.count() - 1)
    }

    /// The name of a level's coefficient.
    pub fn coefficient_name(&self, column: &str, level: &str) -> String {
        match level {
            GAP_LEVEL if self.places().get("missing").is_some() => format!("{column}[(missing)]"),
            GAP_LEVEL => format!("{column}[missing]"),
            _ => format!("{column}[{level}]"),
        }
    }

    /// The entries of a dictionary that are in use.
    pub fn of(dictionary: &Dictionary, is_used: &[bool]) -> Self {
        let Dictionary { entries, order, are_numbers, .. } = dictionary;
        let used = entries
            .iter()
            .zip(is_used)
            .filter_map(|(entry, &is_used)| entry.as_ref().filter(|_| is_used));
        let names = if dictionary.is_sorted {
            let mut names = Vec::with_capacity(is_used.iter().filter(|&&is_used| is_used).count());
            // `extend` would pass each through an `Option`, whose odd bytes stall the copy.
            used.for_each(|name| names.push(name.clone()));
            names
        } else {
            arranged(used.map(|name| (name, ())), order, *are_numbers).0
        };
        Self {
            has_numbers: dictionary.has_numbers,
            has_flags: dictionary.has_flags,
            ..Self::new(names, order.clone(), *are_numbers, dictionary.source == Provenance::Text)
        }
    }

    /// `names` must be some of these, in their order.
    #[must_use]
    pub fn with_only(&self, names: Vec<Name>) -> Self {
        Self {
            has_numbers: self.has_numbers,
            has_flags: self.has_flags,
            are_rounded: self.are_rounded,
            ..Self::new(names, self.order.clone(), self.are_numbers, self.is_text)
        }
    }

    /// The levels of both, at the cost of the other's alone.
    #[must_use]
    pub fn joined(&self, other: &Self) -> Self {
        let order = self.order.joined(&other.order);
        let are_numbers = self.are_numbers && other.are_numbers;
        let is_text = self.is_text || other.is_text;
        let lead = is_text.then(|| self.spelled_lead.unwrap_or_else(|| spelled_lead(self.names())));
        let has_longer_text = self.has_longer_text() || other.has_longer_text();
        let need_sorting = order != self.order || are_numbers != self.are_numbers;
        let Addition { all, new, serials } = self.names.with(other.names(), need_sorting);
        let is_counted = self.count() <= MOST_COUNTED_LEVELS;
        let counts = self.row_counts.as_ref().zip(other.row_counts.as_ref());
        let row_counts = counts.filter(|_| is_counted).map(|(ours, theirs)| {
            let mut sums = ours.clone();
            for (name, count) in theirs {
                *sums.entry(name.clone()).or_default() += count;
            }
            sums
        });
        Self {
            names: all,
            joined_serials: serials.into(),
            dictionary: Weak::new(),
            spelled_lead: lead.map(|lead| lead + spelled_lead(&new)),
            has_longer_text: has_longer_text.into(),
            row_counts,
            order,
            are_numbers,
            has_numbers: self.has_numbers || other.has_numbers,
            has_flags: self.has_flags || other.has_flags,
            are_rounded: self.are_rounded || other.are_rounded,
            is_text,
        }
    }

    /// A level of text that would be another if it were read as a number, such as "02134".
    pub fn padded_numeral(&self) -> Option<&Name> {
        let is_padded = |name: &&Name| {
            let number = name.parse().ok().filter(|number: &f64| number.is_finite());
            number.and_then(level_of).is_some_and(|plain| **name != plain)
        };
        if self.are_numbers { None } else { self.names().iter().find(is_padded) }
    }

    /// A level of text that would be another if it were read as a boolean, such as "TRUE".
    pub fn spelled_flag(&self) -> Option<&Name> {
        let spells = |name: &str, flag: &str| name != flag && name.eq_ignore_ascii_case(flag);
        self.names().iter().find(|name| spells(name, "True") || spells(name, "False"))
    }

    pub(super) fn has_longer_text(&self) -> bool {
        *self.has_longer_text.get_or_init(|| {
            !self.are_numbers && self.names().iter().any(|name| name.ends_with(AS_TEXT))
        })
    }

    /// Whether numbers can't stand for these levels.
    pub fn needs_text(&self) -> bool {
        !self.has_numbers
            && self.count() > 0
            && (self.padded_numeral().is_some()
                || self.names().iter().all(|name| name.parse::<f64>().is_err()))
    }

    /// Unlike `names`, this never has to sort them.
    pub fn count(&self) -> usize {
        self.names.count
    }

    pub fn names(&self) -> &[Name] {
        self.names.sorted(&self.order, self.are_numbers)
    }

    /// Each level's serial number, which it keeps when these are `joined` by others.
    pub fn serials(&self) -> Vec<u32> {
        self.names.serials(&self.order, self.are_numbers)
    }

    pub fn places(&self) -> &NameMap {
        self.names.places.get_or_init(|| NameMap::of(self.names().iter(), self.count()))
    }

    /// Whether these are a dictionary's own entries, one for one.
    pub fn are_entries_of(&self, dictionary: &Dictionary) -> bool {
        std::ptr::eq(self.dictionary.as_ptr(), dictionary)
    }

    /// Finds the places of names, soonest if they come in order.
    pub fn finder(&self) -> impl FnMut(&str) -> Option<usize> {
        let mut next = 0;
        let mut is_in_step = true;
        move |name| {
            let names = self.names();
            let place = if is_in_step && names.get(next).is_some_and(|own| own == name) {
                next
            } else {
                self.places().get(name)?
            };
            // A guess that keeps failing would make each lookup wait for the one before.
            is_in_step = place == next;
            next = place + 1;
            Some(place)
        }
    }

    /// The groups of levels that differ only in case, in outer spaces or in type.
    pub fn variants(&self) -> Vec<Vec<&Name>> {
        let names = if self.are_numbers { &[] } else { self.names() };
        // Hashes sort much sooner than text, and few of them repeat.
        let state = foldhash::fast::FixedState::default();
        let mut buffer = String::new();
        let mut hashed: Vec<_> =
            names.iter().map(|name| (state.hash_one(fold(name, &mut buffer)), name)).collect();
        hashed.sort_unstable_by_key(|&(hash, _)| hash);
        let repeated = hashed.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
        let mut folded: Vec<_> = repeated
            .flatten()
            .map(|&(_, name)| (fold(name, &mut buffer).to_owned(), name))
            .collect();
        folded.sort();
        let groups = folded.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
        groups.map(|group| group.iter().map(|&(_, name)| name).collect()).collect()
    }
}

/// The name without its case, outer spaces or type. One `buffer` spares each name an allocation.
fn fold<'a>(name: &str, buffer: &'a mut String) -> &'a str {
    let bare = name.strip_suffix(AS_TEXT).unwrap_or(name).trim();
    if bare.is_ascii() {
        bare.clone_into(buffer);
        buffer.make_ascii_lowercase();
    } else {
        *buffer = bare.to_lowercase();
    }
    buffer
}
