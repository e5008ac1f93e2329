//! Reads a column of labels: a category of X, or one that puts the rows in groups.

use std::ops::Range;

use foldhash::HashMap;

use super::codes::Codes;
use super::indicators::CodeColumns;
use super::{Dictionary, Field, IndexSet, Levels, NO_KEY, Name, Table};
use crate::error::{Error, Result, zeros};
use crate::kernels::{Workers, chunks};

pub struct Keys {
    /// In the order of their first rows.
    pub names: IndexSet<Name>,
    /// Each row's place among those, or `NO_KEY` if it doesn't count.
    pub of_rows: Vec<u32>,
}

impl Table<'_> {
    /// That of a table of labels, unless they are all missing.
    pub(crate) fn dictionary(&self) -> Option<&Dictionary> {
        self.fields.first()?.dictionary()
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

        let dictionary = self.fields.get(column).and_then(Field::dictionary);
        let count = dictionary.map_or(0, |own| u32::try_from(own.entries.len()).unwrap_or(NO_KEY));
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
    pub(super) fn used_entries(&self) -> Vec<bool> {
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
        self.fields.get(column)?.dictionary()?.entries[found?].clone()
    }

    /// How many rows have each level of a column of codes.
    pub(crate) fn count_levels(
        &self,
        column: usize,
        dictionary: &Dictionary,
    ) -> HashMap<Name, u64> {
        let mut counts = vec![0; dictionary.entries.len()];
        self.visit_labels(column, 0..self.rows(), |_, entry| {
            entry.inspect(|&entry| counts[entry] += 1);
        });
        let mut by_name = HashMap::default();
        for (entry, count) in dictionary.entries.iter().zip(counts) {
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

impl Keys {
    /// Every row that `counts` must have a label. It sorts no names, and so is quicker than `Codes`.
    pub fn of(
        labels: &Table,
        argument: &'static str,
        counts: impl Fn(usize) -> bool,
        workers: &Workers,
    ) -> Result<Self> {
        const ROWS_BETWEEN_CHECKS: usize = 1 << 16;

        let entries = labels.dictionary().map_or(&[][..], |dictionary| &dictionary.entries);
        let mut places = vec![NO_KEY; entries.len()];
        let mut of_rows = zeros(labels.rows())?;
        let mut names = IndexSet::default();
        names.reserve(entries.len().min(labels.rows()));
        for rows in chunks(labels.rows(), ROWS_BETWEEN_CHECKS) {
            workers.check()?;
            let mut gap = None;
            labels.visit_labels(0, rows, |row, entry| {
                of_rows[row] = entry.map_or(NO_KEY, |entry| places[entry]);
                if !counts(row) {
                    of_rows[row] = NO_KEY;
                } else if of_rows[row] == NO_KEY {
                    let name = entry.and_then(|entry| entries[entry].clone());
                    let Some((entry, name)) = entry.zip(name) else {
                        gap.get_or_insert(row);
                        return;
                    };
                    places[entry] = u32::try_from(names.insert_full(name).0).unwrap_or(NO_KEY);
                    of_rows[row] = places[entry];
                }
            });
            if let Some(row) = gap {
                return Err(missing_label(argument, row));
            }
        }
        Ok(Self { names, of_rows })
    }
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
