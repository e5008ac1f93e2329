//! Reads the groups of a run of rows at a time, so that it holds nothing for each row.

use std::ops::Range;

use super::Name;
use super::codes::{IndexSet, NO_KEY};
use super::indicators::CodeColumns;
use super::view::Table;
use crate::error::{Result, require_memory, zeros};

pub struct KeyReader<'a> {
    labels: &'a Table<'a>,
    /// The labels that occur.
    pub names: IndexSet<Name>,
    /// For each entry of the dictionary, its place among those, or `NO_KEY`.
    places: Vec<u32>,
}

impl<'a> KeyReader<'a> {
    pub fn new(labels: &'a Table<'a>) -> Result<Self> {
        /// For each name, with its place in the table.
        const NAME_BYTES: usize = 64;
        let entries = labels.dictionary().map_or(&[][..], |dictionary| &dictionary.entries);
        let count = entries.len().min(labels.rows());
        require_memory(NAME_BYTES * count)?;
        let mut names = IndexSet::default();
        names.reserve(count);
        let place = |(entry, is_used): (&Option<Name>, bool)| match entry {
            Some(name) if is_used => {
                u32::try_from(names.insert_full(name.clone()).0).unwrap_or(NO_KEY)
            }
            _ => NO_KEY,
        };
        let places = entries.iter().zip(labels.used_entries()).map(place).collect();
        Ok(Self { labels, names, places })
    }

    /// Each row's place among the names, or `NO_KEY` if it has no label.
    pub fn read(&self, rows: Range<usize>) -> Result<Vec<u32>> {
        let mut keys = zeros(rows.len())?;
        let count = u32::try_from(self.places.len()).unwrap_or(NO_KEY);
        self.labels.read_places(rows.start, 0, count, &mut keys);
        let places = &self.places[..];
        for key in &mut keys {
            *key = places.get(*key as usize).copied().unwrap_or(NO_KEY);
        }
        Ok(keys)
    }
}
