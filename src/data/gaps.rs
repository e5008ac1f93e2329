//! Which columns the missing values are in.

use std::collections::BTreeMap;
use std::ops::Range;

use super::labels::name_or_number;
use super::{Batch, Field, Storage, Table, listing};

/// For each column that has any, by the name that messages give it, the rows with a gap there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gaps(pub BTreeMap<String, u64>);

impl Gaps {
    /// Among some rows of a batch, and of `labels` that go with it. A row of weight 0 is absent.
    pub fn of(batch: &Batch, labels: &[(&str, &Table)], rows: Range<usize>) -> Self {
        let mut weights = vec![1.0; rows.len()];
        if let Some(table) = &batch.weights {
            table.read_column(rows.clone(), 0, 0.0, &mut weights);
        }
        let own = [("X", &batch.x), ("y", &batch.y)].into_iter();
        let own = own.chain(batch.weights.iter().map(|table| ("sample_weight", table)));
        let mut gaps = Self::default();
        for (argument, table) in own.chain(labels.iter().copied()) {
            let counts = table.count_gaps(rows.clone(), &weights);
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

impl Table<'_> {
    /// For each column, in the rows whose weight is not 0.
    fn count_gaps(&self, rows: Range<usize>, weights: &[f64]) -> Vec<u64> {
        let is_gap = |j: usize, value: f64| match self.fields.get(j) {
            Some(Field::Codes(dictionary)) => dictionary.place(value).is_none(),
            _ => value.is_nan(),
        };
        let mut counts = vec![0; self.columns()];
        if let Storage::Sparse(sparse) = &self.storage {
            for (row, _) in rows.zip(weights).filter(|&(_, &weight)| weight != 0.0) {
                sparse.row(row).for_each(|(j, value)| counts[j] += u64::from(is_gap(j, value)));
            }
            return counts;
        }
        let mut values = vec![0.0; rows.len()];
        for (j, count) in counts.iter_mut().enumerate() {
            self.read_column(rows.clone(), j, 0.0, &mut values);
            let cells = values.iter().zip(weights);
            *count = cells.filter(|&(&x, &weight)| weight != 0.0 && is_gap(j, x)).count() as u64;
        }
        counts
    }
}
