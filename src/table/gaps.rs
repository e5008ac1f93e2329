//! Where the missing values are, and how many rows they cost.

use std::collections::BTreeMap;
use std::ops::Range;

use super::labels::name_or_number;
use super::{Batch, Storage, Table, listing};
use crate::error::{Error, LostRows, Result};
use crate::kernels::{Workers, positions, vectorised};

/// For each column that has any, by the name that messages give it, the rows with a gap there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gaps(pub BTreeMap<String, u64>);

impl Gaps {
    /// Among some rows of a batch, and of `labels` that go with it. A row of weight 0 is absent.
    pub fn of(batch: &Batch, labels: &[(&str, &Table)], rows: Range<usize>) -> Self {
        let weights = batch.given_weights(rows.clone());
        let mut gaps = Self::default();
        for (argument, table) in batch.arguments().chain(labels.iter().copied()) {
            let mut counts = vec![0; table.columns()];
            table.visit_gaps(rows.clone(), &weights, |_, j| counts[j] += 1);
            for (j, count) in counts.into_iter().enumerate().filter(|&(_, count)| count > 0) {
                let name = match (table.labels.as_deref(), table.columns()) {
                    (None, 1) => argument.into(),
                    (labels, _) => format!("{argument}'s {}", name_or_number(labels, j)),
                };
                let total = gaps.0.entry(name).or_default();
                *total = count.max(*total);
            }
        }
        gaps
    }

    pub fn add(&mut self, other: &Self) {
        for (name, &count) in &other.0 {
            let total = self.0.entry(name.clone()).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// The columns with the most gaps, as the start of a sentence. `None` if there are no gaps.
    pub fn culprits(&self, are_all_counted: bool) -> Option<String> {
        /// A column with this many times fewer gaps than the worst is beside the point.
        const BYSTANDER: u64 = 10;

        let mut columns: Vec<_> = self.0.iter().map(|(name, &count)| (name, count)).collect();
        columns.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let (&(worst, most), others) = columns.split_first()?;
        let bound = if are_all_counted { "" } else { "at least " };
        let others = others.iter().take_while(|&&(_, count)| count > most / BYSTANDER);
        let others = others.map(|(name, count)| format!("{name} in {bound}{count}"));
        let first = format!("{worst} is missing in {bound}{most} row(s)");
        Some(listing([first].into_iter().chain(others)))
    }
}

impl<'a> Batch<'a> {
    /// Why no row counts, for a batch where none does.
    pub(crate) fn emptiness(&self) -> Error {
        self.emptiness_with(&self.groups_as("groups"))
    }

    /// The same, where a gap in these `labels` drops a row too.
    pub(crate) fn emptiness_with(&self, labels: &[(&str, &Table)]) -> Error {
        if self.x.rows() == 0 {
            return Error::Empty { argument: "X", what: "sample", shape: self.x.shape() };
        }
        let mut gaps = Gaps::default();
        self.x.chunks().for_each(|rows| gaps.add(&Gaps::of(self, labels, rows)));
        Error::NoRows { culprits: gaps.culprits(true), is_weighted: self.weights.is_some() }
    }

    /// If `error` is about a gap, adds how many rows have one here, in the groups or in the times.
    pub fn with_lost_rows(&self, mut error: Error, workers: &Workers) -> Error {
        if let Error::Missing { lost, .. } | Error::MissingLabel { lost, .. } = &mut error {
            let can_fill = self.formula.as_ref().is_none_or(|own| !own.is_instrumented());
            match self.count_incomplete(workers) {
                Ok(count) => *lost = Some(LostRows { count, among: self.x.rows(), can_fill }),
                Err(interruption) => return interruption,
            }
        }
        error
    }

    fn count_incomplete(&self, workers: &Workers) -> Result<usize> {
        let in_chunk = |rows: Range<usize>| {
            let weights = self.given_weights(rows.clone());
            let mut has_gap = vec![false; rows.len()];
            let own = self.arguments().map(|(_, table)| table).chain(&self.groups);
            for table in own.chain(&self.times) {
                table.visit_gaps(rows.clone(), &weights, |i, _| has_gap[i] = true);
            }
            Ok(has_gap.iter().filter(|&&has_gap| has_gap).count())
        };
        let mut count = 0;
        workers.fold(self.x.chunks(), in_chunk, |own| count += own)?;
        Ok(count)
    }

    fn arguments(&self) -> impl Iterator<Item = (&str, &Table<'a>)> {
        let weights = self.weights.iter().map(|table| ("sample_weight", table));
        [("X", &self.x), ("y", &self.y)].into_iter().chain(weights)
    }

    fn given_weights(&self, rows: Range<usize>) -> Vec<f64> {
        let mut weights = vec![1.0; rows.len()];
        if let Some(table) = &self.weights {
            table.read_column(rows, 0, 0.0, &mut weights);
        }
        weights
    }
}

impl Table<'_> {
    /// Marks the rows that have a gap. It returns false if only `inspect_row` can judge them:
    /// for a sparse table, or beside infinity.
    pub(super) fn mark_gaps(&self, rows: Range<usize>, have_gaps: &mut [bool]) -> bool {
        if let Some(encoding) = &self.encoding {
            return encoding.source.mark_gaps(rows, have_gaps);
        }
        let Storage::Dense(_) = self.storage else { return false };
        let mut values = vec![0.0; rows.len()];
        let mut has_infinity = false;
        for j in 0..self.columns() {
            self.read_column(rows.clone(), j, 0.0, &mut values);
            self.field(j).mark_gaps(&values, have_gaps);
            has_infinity |= vectorised(
                #[inline(always)]
                || values.iter().fold(false, |any, x| any | x.is_infinite()),
            );
        }
        let is_finite = |given: &Table| given.mark_gaps(rows.clone(), &mut vec![false; rows.len()]);
        !has_infinity && self.given.is_none_or(is_finite)
    }

    /// Visits the offset within `rows` and the column of each gap, but for rows of weight 0.
    fn visit_gaps(&self, rows: Range<usize>, weights: &[f64], mut visit: impl FnMut(usize, usize)) {
        if let Storage::Sparse(sparse) = &self.storage {
            for (i, row) in rows.enumerate().filter(|&(i, _)| weights[i] != 0.0) {
                let gaps = sparse.row(row).filter(|&(j, value)| self.field(j).is_gap(value));
                gaps.for_each(|(j, _)| visit(i, j));
            }
            return;
        }
        let mut values = vec![0.0; rows.len()];
        let mut are_gaps = vec![false; rows.len()];
        for j in 0..self.columns() {
            self.read_column(rows.clone(), j, 0.0, &mut values);
            are_gaps.fill(false);
            self.field(j).mark_gaps(&values, &mut are_gaps);
            let gaps = positions(rows.len(), |run| are_gaps[run].iter().copied());
            gaps.into_iter().filter(|&i| weights[i] != 0.0).for_each(|i| visit(i, j));
        }
    }
}
