//! A column of labels that puts the rows in groups.

use std::ops::Range;

use super::{Dictionary, Field, Levels, Name, Table, factorise};
use crate::error::{Error, Result, zeros};
use crate::kernels::{Workers, chunks};

pub type IndexSet<Key> = indexmap::IndexSet<Key, foldhash::fast::RandomState>;

pub const NO_KEY: u32 = u32::MAX;

pub struct Keys {
    /// In the order of their first rows.
    pub names: IndexSet<Name>,
    /// Each row's place among those, or `NO_KEY` if it doesn't count.
    pub of_rows: Vec<u32>,
}

impl Table<'_> {
    /// That of a table of labels, unless they are all missing.
    pub(crate) fn dictionary(&self) -> Option<&Dictionary> {
        if let Some(Field::Codes(dictionary)) = self.fields.first() {
            Some(dictionary)
        } else {
            None
        }
    }

    /// Visits each row of a table of labels, with its label's place in the dictionary if it has one.
    #[inline(always)]
    pub(crate) fn visit_labels(
        &self,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, Option<usize>),
    ) {
        const RUN: usize = 256;

        let (mut codes, dictionary) = ([0.0; RUN], self.dictionary());
        for start in rows.clone().step_by(RUN) {
            let codes = &mut codes[..RUN.min(rows.end - start)];
            self.read_column(start..start + codes.len(), 0, 0.0, codes);
            for (row, &code) in (start..).zip(&*codes) {
                #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
                let place = Some(code as u32 as usize).filter(|_| code >= 0.0);
                visit(
                    row,
                    place.filter(|&place| dictionary.is_some_and(|own| place < own.entries.len())),
                );
            }
        }
    }
}

pub fn missing_label(argument: &str, row: usize) -> Error {
    Error::Mismatch(format!(
        "{argument} has a missing value at row {row}; give that row a group, or set missing=\"drop\" to leave such rows out"
    ))
}

impl Keys {
    /// Every row that `counts` must have a label.
    pub fn of(
        labels: &Table,
        argument: &str,
        counts: impl Fn(usize) -> bool,
        workers: &Workers,
    ) -> Result<Self> {
        let entries = labels.dictionary().map_or(&[][..], |dictionary| &dictionary.entries);
        let (mut places, mut of_rows) = (vec![NO_KEY; entries.len()], zeros(labels.rows())?);
        let mut names = IndexSet::default();
        names.reserve(entries.len().min(labels.rows()));
        for rows in chunks(labels.rows(), 1 << 16) {
            workers.check()?;
            let mut gap = None;
            labels.visit_labels(rows, |row, entry| {
                of_rows[row] = entry.map_or(NO_KEY, |entry| places[entry]);
                if !counts(row) {
                    of_rows[row] = NO_KEY;
                } else if of_rows[row] == NO_KEY {
                    let Some((entry, name)) =
                        entry.and_then(|entry| Some((entry, entries[entry].clone()?)))
                    else {
                        return gap = gap.or(Some(row));
                    };
                    places[entry] = u32::try_from(names.insert_full(name).0).unwrap_or(NO_KEY);
                    of_rows[row] = places[entry];
                }
            });
            gap.map_or(Ok(()), |row| Err(missing_label(argument, row)))?;
        }
        Ok(Self { names, of_rows })
    }
}

/// Each row's place among the sorted combinations of some columns of labels, and how many there
/// are. A row that lacks a label has `NO_KEY`.
pub fn sorted_keys(columns: &[Table], workers: &Workers) -> Result<(Vec<u32>, usize)> {
    let Some((labels, earlier)) = columns.split_last() else { return Ok((Vec::new(), 1)) };
    let (mut keys, mut count) = (zeros(labels.rows())?, 0);
    let mut places = Vec::new();
    if let Some(dictionary) = labels.dictionary() {
        let mut is_used = vec![dictionary.is_tidy; dictionary.entries.len()];
        if !dictionary.is_tidy {
            labels.visit_labels(0..labels.rows(), |_, entry| {
                entry.inspect(|&entry| is_used[entry] = true);
            });
        }
        let levels = Levels::of(dictionary, &is_used);
        let mut find = levels.finder();
        let place = |entry: &Option<Name>| {
            entry.as_deref().and_then(&mut find).and_then(|place| u32::try_from(place).ok())
        };
        (places, count) = (dictionary.entries.iter().map(place).collect(), levels.names().len());
    }
    workers.for_each(labels.chunks_of(&mut keys, 1), |(rows, keys)| {
        labels.visit_labels(rows.clone(), |row, entry| {
            keys[row - rows.start] = entry.and_then(|entry| places[entry]).unwrap_or(NO_KEY);
        });
        Ok(())
    })?;
    if earlier.is_empty() {
        return Ok((keys, count));
    }
    let (mut pairs, width) = (zeros(keys.len())?, i64::try_from(count).unwrap_or(0));
    for ((pair, first), &second) in
        pairs.iter_mut().zip(sorted_keys(earlier, workers)?.0).zip(&keys)
    {
        *pair = if first.max(second) == NO_KEY {
            -1
        } else {
            i64::from(first) * width + i64::from(second)
        };
    }
    let (mut keys, pairs) = factorise(&pairs)?;
    let gaps = u32::from(pairs.first() == Some(&-1));
    for key in &mut keys {
        *key = key.wrapping_sub(gaps);
    }
    Ok((keys, pairs.len() - gaps as usize))
}

/// A row's label in each column, unless it lacks one.
pub fn key_names(columns: &[Table], row: usize) -> Option<Vec<Name>> {
    let name = |labels: &Table| {
        let mut found = None;
        labels.visit_labels(row..row + 1, |_, entry| found = entry);
        labels.dictionary()?.entries[found?].clone()
    };
    columns.iter().map(name).collect()
}
