//! Passes that find which rows count, and which levels those have.

use std::ops::Range;
use std::sync::Arc;

use super::lookalikes::may_need_converting;
use super::{Field, Levels, Rows};
use crate::error::{NAME_BYTES, Result, require_memory, reserve, zeros};
use crate::kernels::Workers;

/// For each category, whether each entry of its dictionary is in use.
type Usage = Vec<Vec<bool>>;

impl Rows<'_> {
    /// `screen` for every row.
    pub fn screen_all(&self, workers: &Workers) -> Result<Vec<f64>> {
        let mut all = zeros(self.len())?;
        let mut done = 0;
        let keep = |weights: Vec<f64>| {
            all[done..][..weights.len()].copy_from_slice(&weights);
            done += weights.len();
        };
        workers.fold(self.chunks(), |range| self.screen(range), keep)?;
        Ok(all)
    }

    /// Like `screen_all`, for rows that a pass has read without finding a bad value.
    pub fn screen_again(&self, workers: &Workers) -> Result<Vec<f64>> {
        if !self.is_plain() {
            return self.screen_all(workers);
        }
        let mut ones = Vec::new();
        reserve(&mut ones, self.len())?;
        ones.resize(self.len(), 1.0);
        Ok(ones)
    }

    /// Like `screen_all`, but empty if every row counts equally.
    pub fn screen_unless_plain(&self, workers: &Workers) -> Result<Vec<f64>> {
        if self.is_plain() { Ok(Vec::new()) } else { self.screen_all(workers) }
    }

    /// Each category's levels, and the number of rows that count.
    pub fn survey(&self, workers: &Workers) -> Result<(Vec<Levels>, usize)> {
        let names: usize = self.x.dictionaries().map(|(_, own)| own.entries.len()).sum();
        require_memory(NAME_BYTES * names)?;
        let is_known = self.is_plain() && self.x.dictionaries().all(|(_, own)| own.is_full);
        let mut usage = self.uniform_usage(is_known);
        let mut rows = self.len();
        if !is_known {
            rows = 0;
            let add = |(own, count): (Usage, usize)| {
                for (all, is_used) in usage.iter_mut().flatten().zip(own.into_iter().flatten()) {
                    *all |= is_used;
                }
                rows += count;
            };
            workers.fold(self.chunks(), |range| self.usage_in(range), add)?;
        }
        let mut all = Vec::new();
        for ((j, dictionary), is_used) in self.x.dictionaries().zip(usage) {
            let mut levels = Levels::of(dictionary, &is_used);
            if let Field::Codes(shared) = self.x.field(j)
                && dictionary.is_sorted
                && levels.count() == dictionary.entries.len()
            {
                levels.dictionary = Arc::downgrade(shared);
            }
            if may_need_converting(&levels) {
                levels.row_counts = Some(self.x.count_levels(j));
            }
            all.push(levels);
        }
        Ok((all, rows))
    }

    fn uniform_usage(&self, is_used: bool) -> Usage {
        self.x.dictionaries().map(|(_, own)| vec![is_used; own.entries.len()]).collect()
    }

    /// Also gives the number of these rows that count.
    fn usage_in(&self, range: Range<usize>) -> Result<(Usage, usize)> {
        // Plain rows all count, and any bad number among them is the next pass's to find.
        if self.is_plain()
            && let Some(usage) = self.usage_if_complete(range.clone())
        {
            return Ok((usage, range.len()));
        }
        let weights = self.screen_with_levels(range.clone())?;
        let mut usage = self.uniform_usage(false);
        for ((j, _), is_used) in self.x.dictionaries().zip(&mut usage) {
            self.x.visit_labels(j, range.clone(), |row, entry| {
                if let Some(entry) = entry.filter(|_| weights[row - range.start] > 0.0) {
                    is_used[entry] = true;
                }
            });
        }
        Ok((usage, weights.iter().filter(|&&weight| weight > 0.0).count()))
    }

    /// `None` if a row lacks a level.
    fn usage_if_complete(&self, range: Range<usize>) -> Option<Usage> {
        let mut usage = self.uniform_usage(false);

        for ((j, dictionary), is_used) in self.x.dictionaries().zip(&mut usage) {
            let is_complete = self.x.mark_used(j, range.clone(), is_used);
            let mut entries = dictionary.entries.iter().zip(&*is_used);
            if !is_complete || entries.any(|(entry, &is_used)| is_used && entry.is_none()) {
                return None;
            }
        }
        Some(usage)
    }
}
