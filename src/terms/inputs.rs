//! The columns that a formula reads, with their gaps filled or left.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::kernels::{ColumnsMut, vectorised};
use crate::table::{Compute, Dictionary, GAP_LEVEL, Name, Selection, Table, place_among};

/// Gives the weights of some rows, with 0 for those that don't count.
pub type Weigh<'a> = &'a (dyn Fn(Range<usize>) -> Result<Vec<f64>> + Sync);

#[derive(Clone)]
pub struct Inputs<'a> {
    pub table: &'a Table<'a>,
    /// What a gap in each column of numbers becomes, if gaps are filled.
    pub fills: Option<Arc<[f64]>>,
}

/// A column of numbers, with its gaps filled.
pub(super) struct FilledNumbers<'a>(pub Inputs<'a>, pub usize);

/// A column of codes, in which a gap has the code after the last.
pub(super) struct FilledCodes<'a>(pub Inputs<'a>, pub usize);

impl<'a> Inputs<'a> {
    pub fn unfilled(table: &'a Table<'a>) -> Self {
        Self { table, fills: None }
    }

    fn given(&self, input: usize, rows: &Selection) -> Vec<f64> {
        let mut values = vec![0.0; rows.len()];
        self.table.read_selected(rows, input, 0.0, &mut values);
        values
    }

    /// Writes the values less `origin`.
    fn read(&self, input: usize, rows: &Selection, origin: f64, out: &mut [f64]) {
        self.table.read_selected(rows, input, origin, out);
        let Some(fills) = &self.fills else { return };
        let fill = fills[input] - origin;
        vectorised(
            #[inline(always)]
            || out.iter_mut().for_each(|x| *x = if x.is_nan() { fill } else { *x }),
        );
    }

    pub(super) fn numbers(&self, input: usize, rows: &Selection) -> Vec<f64> {
        let mut values = vec![0.0; rows.len()];
        self.read(input, rows, 0.0, &mut values);
        values
    }

    /// 1 for each gap in a column of numbers, and else 0.
    pub(super) fn gaps(&self, input: usize, rows: &Selection) -> Vec<f64> {
        let mut values = self.given(input, rows);
        vectorised(
            #[inline(always)]
            || values.iter_mut().for_each(|x| *x = f64::from(x.is_nan())),
        );
        values
    }

    pub(super) fn dictionary(&self, input: usize) -> Option<&'a Dictionary> {
        self.table.field(input).dictionary()
    }

    /// One past the last place in a category's dictionary.
    pub(super) fn gap_code(&self, input: usize) -> usize {
        self.table.field(input).entries().len()
    }

    /// Each row's place in that, or else the `gap_code`.
    pub(super) fn codes(
        &self,
        input: usize,
        rows: &Selection,
    ) -> impl Iterator<Item = usize> + use<> {
        let gap = self.gap_code(input);
        self.given(input, rows).into_iter().map(move |code| place_among(gap, code))
    }

    /// The level that one of those places stands for, unless it is a gap that stays.
    pub(super) fn level(&self, input: usize, code: usize) -> Option<&'a str> {
        let entry = self.table.field(input).entries().get(code).and_then(Option::as_deref);
        entry.or(self.fills.is_some().then_some(GAP_LEVEL))
    }

    /// A category's dictionary, with an entry for each of those places.
    pub(super) fn dictionary_with_gap(&self, input: usize) -> Dictionary {
        let mut dictionary =
            self.dictionary(input).cloned().unwrap_or_else(Dictionary::of_no_values);
        let places = 0..=dictionary.entries.len();
        dictionary.is_sorted &= !dictionary.entries.contains(&None);
        dictionary.entries = places.map(|code| self.level(input, code).map(Name::from)).collect();
        dictionary.is_full = false;
        dictionary
    }
}

impl Compute for FilledNumbers<'_> {
    fn write(&self, rows: &Selection, _: usize, origin: &[f64], out: ColumnsMut) {
        self.0.read(self.1, rows, origin[0], &mut out.values[..rows.len()]);
    }

    fn low_word(&self, row: usize) -> f64 {
        self.0.table.low_word(row, self.1)
    }
}

impl Compute for FilledCodes<'_> {
    fn write(&self, rows: &Selection, _: usize, origin: &[f64], out: ColumnsMut) {
        for (out, code) in out.values.iter_mut().zip(self.0.codes(self.1, rows)) {
            *out = code as f64 - origin[0];
        }
    }
}
