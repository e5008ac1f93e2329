//! A pass over the codes, to find the levels of the rows that count.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::lookalikes::may_need_converting;
use super::{Dictionary, Field, Levels, Name, Rows, Table};
use crate::error::{NAME_BYTES, Result, require_memory};
use crate::kernels::Workers;

impl Table<'_> {
    /// How many rows have each level of a column of codes.
    pub(crate) fn count_levels(
        &self,
        column: usize,
        dictionary: &Dictionary,
    ) -> HashMap<Name, u64> {
        let (mut counts, mut codes) = (vec![0; dictionary.entries.len()], Vec::new());
        for rows in self.chunks() {
            codes.resize(rows.len(), 0.0);
            self.read_column(rows, column, 0.0, &mut codes);
            codes
                .iter()
                .filter_map(|&code| dictionary.place(code))
                .for_each(|place| counts[place] += 1);
        }
        let mut by_name = HashMap::default();
        for (entry, count) in dictionary.entries.iter().zip(counts) {
            if let Some(name) = entry {
                *by_name.entry(name.clone()).or_default() += count;
            }
        }
        by_name
    }
}

impl Rows<'_> {
    /// Like `screen`, for an X that still has its codes.
    pub fn screen_with_levels(&self, range: Range<usize>) -> Result<Vec<f64>> {
        let (mut weights, mut codes) = (self.screen(range.clone())?, vec![0.0; range.len()]);
        for (j, field) in self.x.fields.iter().enumerate() {
            let Field::Codes(dictionary) = field else { continue };
            self.x.read_column(range.clone(), j, 0.0, &mut codes);
            for ((row, weight), &code) in range.clone().zip(&mut weights).zip(&codes) {
                if *weight > 0.0 && dictionary.place(code).is_none() {
                    self.x.inspect_row("X", row, self.drops_missing())?;
                    *weight = 0.0;
                }
            }
        }
        Ok(weights)
    }

    /// Each category's levels, and the number of rows that count.
    pub fn survey(&self, workers: &Workers) -> Result<(Vec<Levels>, usize)> {
        let categories: Vec<_> = (0..)
            .zip(&self.x.fields)
            .filter_map(|(j, field)| match field {
                Field::Codes(dictionary) => Some((j, dictionary)),
                _ => None,
            })
            .collect();
        let names: usize = categories.iter().map(|(_, dictionary)| dictionary.entries.len()).sum();
        require_memory(NAME_BYTES * names)?;
        let unused = || {
            categories
                .iter()
                .map(|(_, dictionary)| vec![false; dictionary.entries.len()])
                .collect::<Vec<_>>()
        };
        let in_chunk = |range: Range<usize>| {
            let (mut used, mut codes) = (unused(), vec![0.0; range.len()]);
            let mut is_complete =
                |(&(j, dictionary), used): (&(usize, &Arc<Dictionary>), &mut Vec<_>)| {
                    self.x.read_column(range.clone(), j, 0.0, &mut codes);
                    dictionary.mark(&codes, used)
                };
            // Plain rows all count, and any bad number among them is the next pass's to find.
            if self.is_plain() && categories.iter().zip(&mut used).all(&mut is_complete) {
                return Ok((used, range.len()));
            }
            let weights = self.screen_with_levels(range.clone())?;
            used = unused();
            for (&(j, dictionary), used) in categories.iter().zip(&mut used) {
                self.x.read_column(range.clone(), j, 0.0, &mut codes);
                let counted = codes.iter().zip(&weights).filter(|&(_, &weight)| weight > 0.0);
                counted
                    .filter_map(|(&code, _)| dictionary.place(code))
                    .for_each(|place| used[place] = true);
            }
            Ok((used, weights.iter().filter(|&&weight| weight > 0.0).count()))
        };
        let (mut all, mut rows) = (unused(), 0);
        let is_known =
            self.is_plain() && categories.iter().all(|(_, dictionary)| dictionary.is_tidy);
        if is_known {
            all.iter_mut().flatten().for_each(|used| *used = true);
            rows = self.len();
        } else {
            workers.fold(self.chunks(), in_chunk, |(used, count)| {
                all.iter_mut()
                    .flatten()
                    .zip(used.into_iter().flatten())
                    .for_each(|(all, used)| *all |= used);
                rows += count;
            })?;
        }
        let levels_of = |(&(j, dictionary), used): (&(usize, &Arc<Dictionary>), Vec<bool>)| {
            let mut levels = Levels::of(dictionary, &used);
            if may_need_converting(&levels) {
                levels.row_counts = Some(self.x.count_levels(j, dictionary));
            }
            levels
        };
        Ok((categories.iter().zip(all).map(levels_of).collect(), rows))
    }
}
