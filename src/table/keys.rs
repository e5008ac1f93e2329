//! Reads a column of labels: a category of X, or one that puts the rows in groups.

use std::ops::Range;

use foldhash::HashMap;

use super::codes::Codes;
use super::indicators::CodeColumns;
use super::{Dictionary, IndexSet, Levels, NO_KEY, Name, Table};
use crate::error::{Error, Result, require_memory, zeros};
use crate::kernels::Workers;

/// Reads the groups of a run of rows at a time, so that it holds nothing for each row.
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
        let entries = labels.field(0).entries();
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

impl Table<'_> {
    /// That of a table of labels, unless they are all missing.
    pub(crate) fn dictionary(&self) -> Option<&Dictionary> {
        self.field(0).dictionary()
    }

    /// Visits each row of a column, with its place in the dictionary if it has one. The entry
    /// there may still be a null: to look would cost a cache miss for each row.
    #[inline(always)]
    pub(super) fn visit_labels(
        &self,
        column: usize,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, Option<usize>),
    ) {
        /// The codes are read onto the stack, so many at a time.
        const RUN: usize = 256;

        let count = u32::try_from(self.field(column).entries().len()).unwrap_or(NO_KEY);
        let mut places = [0; RUN];
        for start in rows.clone().step_by(RUN) {
            let places = &mut places[..RUN.min(rows.end - start)];
            self.read_places(start, column, count, places);
            for (row, &place) in (start..).zip(&*places) {
                visit(row, (place < count).then_some(place as usize));
            }
        }
    }

    /// Whether some row of a table of labels has each entry of its dictionary.
    fn used_entries(&self) -> Vec<bool> {
        let Some(dictionary) = self.dictionary() else { return Vec::new() };
        let mut is_used = vec![dictionary.is_full; dictionary.entries.len()];
        if !dictionary.is_full {
            self.mark_used(0, 0..self.rows(), &mut is_used);
        }
        is_used
    }

    /// Marks the entries that some rows of a column have, and says whether each row has one.
    pub(super) fn mark_used(
        &self,
        column: usize,
        rows: Range<usize>,
        is_used: &mut [bool],
    ) -> bool {
        let mut is_complete = true;
        self.visit_labels(column, rows, |_, entry| match entry {
            Some(entry) => is_used[entry] = true,
            None => is_complete = false,
        });
        is_complete
    }

    /// A row's label, unless it lacks one.
    pub(crate) fn label_at(&self, row: usize, column: usize) -> Option<Name> {
        let mut found = None;
        self.visit_labels(column, row..row + 1, |_, entry| found = entry);
        self.field(column).entries()[found?].clone()
    }

    /// How many rows have each level of a column of codes.
    pub(crate) fn count_levels(&self, column: usize) -> HashMap<Name, u64> {
        let entries = self.field(column).entries();
        let mut counts = vec![0; entries.len()];
        self.visit_labels(column, 0..self.rows(), |_, entry| {
            entry.inspect(|&entry| counts[entry] += 1);
        });
        let mut by_name = HashMap::default();
        for (entry, count) in entries.iter().zip(counts) {
            if let Some(name) = entry {
                *by_name.entry(name.clone()).or_default() += count;
            }
        }
        by_name
    }

    /// Each row's place among the levels that occur in a table of labels.
    fn codes(&self, workers: &Workers) -> Result<Codes> {
        let mut places = Vec::new();
        let mut count = 0;
        if let Some(dictionary) = self.dictionary() {
            let levels = Levels::of(dictionary, &self.used_entries());
            let mut find = levels.finder();
            let place = |entry: &Option<Name>| u32::try_from(find(entry.as_deref()?)?).ok();
            places = dictionary.entries.iter().map(place).collect();
            count = levels.count();
        }
        let mut of_rows = zeros(self.rows())?;
        workers.for_each(self.chunks_of(&mut of_rows, 1), |(rows, codes)| {
            self.visit_labels(0, rows.clone(), |row, entry| {
                codes[row - rows.start] = entry.and_then(|entry| places[entry]).unwrap_or(NO_KEY);
            });
            Ok(())
        })?;
        Ok(Codes { of_rows, count })
    }
}

pub fn missing_label(argument: &'static str, row: usize) -> Error {
    Error::MissingLabel { argument, row, lost: None }
}

/// Each row's place among the sorted combinations of some columns of labels, and how many there
/// are. A row that lacks a label has `NO_KEY`.
pub fn sorted_keys(columns: &[Table], workers: &Workers) -> Result<(Vec<u32>, usize)> {
    let Some((first, others)) = columns.split_first() else { return Ok((Vec::new(), 1)) };
    let mut codes = first.codes(workers)?;
    for labels in others {
        codes = codes.crossed(&labels.codes(workers)?)?;
    }
    Ok((codes.of_rows, codes.count))
}

/// A row's label in each column, unless it lacks one.
pub fn key_names(columns: &[Table], row: usize) -> Option<Vec<Name>> {
    columns.iter().map(|labels| labels.label_at(row, 0)).collect()
}
