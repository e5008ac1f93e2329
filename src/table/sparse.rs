//! Compressed sparse rows with checked, sorted, distinct indexes.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::{Error, Result, zeros};
use crate::kernels::{ColumnsMut, KeyCounts, Summand, dot};

/// Keeps the index arrays, and the vectors sized by an otherwise empty matrix, within reason.
const MOST_ROWS: usize = 1 << 30;
pub const MOST_TABLE_COLUMNS: usize = 1 << 25;

/// An index array as SciPy holds it.
#[derive(Clone, Copy)]
pub enum Indexes<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl Indexes<'_> {
    fn len(self) -> usize {
        match self {
            Self::Narrow(values) => values.len(),
            Self::Wide(values) => values.len(),
        }
    }

    /// Entry `at`, which must be below `bound`.
    #[inline(always)]
    fn get(self, at: usize, bound: usize, name: &str) -> Result<usize> {
        let value = match self {
            Self::Narrow(values) => i64::from(values[at]),
            Self::Wide(values) => values[at],
        };
        let index = usize::try_from(value).ok().filter(|&index| index < bound);
        index.ok_or_else(|| broken(format!("its {name}[{at}] is {value}, outside range({bound})")))
    }
}

/// Which axis the pointers of a compressed matrix run over.
#[derive(Clone, Copy, PartialEq)]
pub enum Compressed {
    Rows,
    Columns,
}

pub struct Sparse<'a> {
    pub(super) shape: (usize, usize),
    /// The relative rounding of the dtype that each column came in, or one for them all.
    epsilons: Vec<f64>,
    starts: Vec<usize>,
    columns: Cow<'a, [u32]>,
    values: Cow<'a, [f64]>,
    /// Which columns have an entry in every row; empty if none has. Only these can lie far from
    /// zero relative to their spread, so only these need their origin taken off entry by entry.
    full: Vec<bool>,
}

fn broken(fault: String) -> Error {
    Error::BrokenSparse(fault)
}

fn check_sizes((rows, columns): (usize, usize), indexes: Indexes, values: &[f64]) -> Result<()> {
    for (what, size, limit) in [
        ("a sparse X's row count", rows, MOST_ROWS),
        ("X's column count", columns, MOST_TABLE_COLUMNS),
    ] {
        if size > limit {
            let remedy = "drop the empty ones, or fit a part";
            return Err(Error::Limit { what, size: size as u128, limit, remedy });
        }
    }
    if indexes.len() != values.len() {
        return Err(broken(format!(
            "it has {} indices for {} values",
            indexes.len(),
            values.len()
        )));
    }
    Ok(())
}

fn checked_pointers(pointers: Indexes, lines: usize, entries: usize) -> Result<Vec<usize>> {
    if pointers.len() != lines + 1 {
        return Err(broken(format!(
            "its indptr has {} entries, not {}",
            pointers.len(),
            lines + 1
        )));
    }
    let mut starts = zeros(lines + 1)?;
    for (line, start) in starts.iter_mut().enumerate() {
        *start = pointers.get(line, entries + 1, "indptr")?;
    }
    if starts[0] != 0 || !starts.is_sorted() {
        return Err(broken("its indptr does not rise from 0".into()));
    }
    Ok(starts)
}

impl<'a> Sparse<'a> {
    /// CSR or CSC. A CSR matrix that is already in order is borrowed.
    pub fn compressed(
        shape: (usize, usize),
        axis: Compressed,
        pointers: Indexes,
        indexes: Indexes<'a>,
        values: &'a [f64],
        epsilons: Vec<f64>,
    ) -> Result<Self> {
        check_sizes(shape, indexes, values)?;
        let by_rows = axis == Compressed::Rows;
        let (lines, bound) = if by_rows { shape } else { (shape.1, shape.0) };
        let starts = checked_pointers(pointers, lines, values.len())?;
        if by_rows && let Indexes::Narrow(columns) = indexes {
            // A negative index becomes one that is too large.
            let columns: &[u32] = bytemuck::cast_slice(&columns[..starts[lines]]);
            let in_order = |span: &[usize]| {
                let row = &columns[span[0]..span[1]];
                row.is_sorted_by(|a, b| a < b) && row.last().is_none_or(|&j| (j as usize) < bound)
            };
            if starts.windows(2).all(in_order) {
                return Ok(Self::new(shape, epsilons, starts, columns.into(), values.into()));
            }
        }
        Self::from_entries(shape, epsilons, |visit| {
            for (line, span) in starts.windows(2).enumerate() {
                for (at, &value) in (span[0]..).zip(&values[span[0]..span[1]]) {
                    let index = indexes.get(at, bound, "indices")?;
                    if by_rows { visit(line, index, value) } else { visit(index, line, value) }
                }
            }
            Ok(())
        })
    }

    /// COO.
    pub fn coordinates(
        shape: (usize, usize),
        rows: Indexes,
        columns: Indexes,
        values: &[f64],
        epsilons: Vec<f64>,
    ) -> Result<Self> {
        check_sizes(shape, rows, values)?;
        check_sizes(shape, columns, values)?;
        Self::from_entries(shape, epsilons, |visit| {
            for (at, &value) in values.iter().enumerate() {
                visit(rows.get(at, shape.0, "row")?, columns.get(at, shape.1, "col")?, value);
            }
            Ok(())
        })
    }

    /// Sorts entries into rows and adds up repeats. `entries` visits each `(row, column, value)`.
    #[allow(clippy::cast_possible_truncation)] // Columns are below MOST_TABLE_COLUMNS.
    pub(crate) fn from_entries(
        shape: (usize, usize),
        epsilons: Vec<f64>,
        entries: impl Fn(&mut dyn FnMut(usize, usize, f64)) -> Result<()>,
    ) -> Result<Self> {
        let mut counts = KeyCounts::new(shape.0)?;
        entries(&mut |i, _, _| counts.add(i))?;
        let mut sort = counts.into_sort();
        let mut columns = zeros(sort.len)?;
        let mut sums = zeros(sort.len)?;
        entries(&mut |i, j, value| {
            let at = sort.place(i);
            columns[at] = j as u32;
            sums[at] = value;
        })?;
        let mut starts = sort.into_starts();
        let mut row = Vec::new();
        let mut read = 0;
        let mut kept = 0;
        for end in &mut starts[1..] {
            row.clear();
            row.extend((read..*end).map(|at| (columns[at], sums[at])));
            row.sort_by_key(|&(j, _)| j);
            for repeats in row.chunk_by(|a, b| a.0 == b.0) {
                columns[kept] = repeats[0].0;
                sums[kept] = repeats.iter().map(|entry| entry.1).sum();
                kept += 1;
            }
            read = std::mem::replace(end, kept);
        }
        Ok(Self::new(shape, epsilons, starts, columns.into(), sums.into()))
    }

    fn new(
        shape: (usize, usize),
        epsilons: Vec<f64>,
        starts: Vec<usize>,
        columns: Cow<'a, [u32]>,
        values: Cow<'a, [f64]>,
    ) -> Self {
        let mut rows = starts.windows(2).map(|span| &columns[span[0]..span[1]]);
        let mut common = rows.next().unwrap_or_default().to_vec();
        for row in rows {
            if common.is_empty() {
                break;
            }
            common.retain(|j| row.binary_search(j).is_ok());
        }
        let mut full = vec![false; if common.is_empty() { 0 } else { shape.1 }];
        for j in common {
            full[j as usize] = true;
        }
        Self { shape, epsilons, starts, columns, values, full }
    }

    /// For a matrix of booleans, whose repeated entries are still just true.
    #[must_use]
    pub fn into_flags(mut self) -> Self {
        if self.values.iter().any(|&value| value > 1.0) {
            self.values.to_mut().iter_mut().for_each(|value| *value = value.min(1.0));
        }
        self
    }

    /// A copy of some columns, which must be in order.
    pub(super) fn of_columns(&self, columns: &[usize]) -> Result<Self> {
        let mut places: Vec<Option<u32>> = vec![None; self.shape.1];
        columns.iter().zip(0..).for_each(|(&j, place)| places[j] = Some(place));
        let count = self.columns[..self.entries()]
            .iter()
            .filter(|&&j| places[j as usize].is_some())
            .count();
        let mut starts = zeros(self.starts.len())?;
        let mut kept = zeros(count)?;
        let mut values = zeros(count)?;
        let mut at = 0;
        for (i, end) in starts[1..].iter_mut().enumerate() {
            for (place, value) in self.row(i).filter_map(|(j, value)| Some((places[j]?, value))) {
                kept[at] = place;
                values[at] = value;
                at += 1;
            }
            *end = at;
        }
        let epsilons = columns.iter().map(|&j| self.epsilon(j)).collect();
        Ok(Self::new((self.shape.0, columns.len()), epsilons, starts, kept.into(), values.into()))
    }

    pub(super) fn epsilon(&self, column: usize) -> f64 {
        self.epsilons.get(column).or(self.epsilons.first()).copied().unwrap_or(f64::EPSILON)
    }

    pub(crate) fn entries(&self) -> usize {
        self.starts[self.shape.0]
    }

    #[inline(always)]
    pub(crate) fn is_full(&self, column: usize) -> bool {
        self.full.get(column) == Some(&true)
    }

    #[inline(always)]
    pub(crate) fn row(&self, i: usize) -> impl ExactSizeIterator<Item = (usize, f64)> {
        let span = self.starts[i]..self.starts[i + 1];
        self.columns[span.clone()].iter().zip(&self.values[span]).map(|(&j, &x)| (j as usize, x))
    }

    pub(super) fn read(
        &self,
        rows: impl ExactSizeIterator<Item = usize>,
        first: usize,
        origin: &[f64],
        mut out: ColumnsMut,
    ) {
        for (j, origin) in origin.iter().enumerate() {
            out.at(0, j).values[..rows.len()].fill(-origin);
        }
        for (offset, i) in rows.enumerate() {
            let skipped = self.columns[self.starts[i]..self.starts[i + 1]]
                .partition_point(|&j| (j as usize) < first);
            for (j, x) in self.row(i).skip(skipped).take_while(|&(j, _)| j < first + origin.len()) {
                out.values[(j - first) * out.stride + offset] += x;
            }
        }
    }

    pub(super) fn add_row_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        out: &mut [f64],
    ) {
        if self.full.is_empty() {
            let at_zero = -dot(origin, factors);
            for (i, out) in rows.zip(out) {
                *out += self.row(i).fold(at_zero, |sum, (j, x)| sum + x * factors[j]);
            }
            return;
        }
        let gapped = (0..origin.len()).filter(|&j| !self.full[j]);
        let at_zero: f64 = gapped.map(|j| -origin[j] * factors[j]).sum();
        for (i, out) in rows.zip(out) {
            let centred = |j: usize, x| if self.full[j] { x - origin[j] } else { x };
            *out += self.row(i).fold(at_zero, |sum, (j, x)| sum + centred(j, x) * factors[j]);
        }
    }

    /// Every row counts first as if it held zeros, and each stored entry then corrects that.
    pub(super) fn add_column_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        term: Summand,
        out: &mut [f64],
    ) {
        let of_zero = |j: usize| if self.is_full(j) { 0.0 } else { term.of(-origin[j]) };
        let total: f64 = factors[..rows.len()].iter().sum();
        for (j, out) in out.iter_mut().enumerate() {
            *out += total * of_zero(j);
        }
        let needs_no_origin = term == Summand::Plain && self.full.is_empty();
        for (i, &factor) in rows.zip(factors).filter(|&(_, &factor)| factor != 0.0) {
            if needs_no_origin {
                self.row(i).for_each(|(j, x)| out[j] += x * factor);
            } else {
                self.row(i)
                    .for_each(|(j, x)| out[j] += (term.of(x - origin[j]) - of_zero(j)) * factor);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsorted_and_repeated_entries_are_put_in_order_and_added() {
        let rows = Indexes::Wide(&[2, 0, 2, 2]);
        let columns = Indexes::Narrow(&[1, 1, 0, 1]);
        let matrix =
            Sparse::coordinates((3, 2), rows, columns, &[1.0, 2.0, 3.0, 4.0], vec![]).unwrap();
        let rows: Vec<Vec<_>> = (0..3).map(|i| matrix.row(i).collect()).collect();
        assert_eq!(rows, [vec![(1, 2.0)], vec![], vec![(0, 3.0), (1, 5.0)]]);
    }

    #[test]
    fn a_negative_index_is_an_error() {
        let pointers = Indexes::Narrow(&[0, 1]);
        let indexes = Indexes::Narrow(&[-1]);
        let matrix =
            Sparse::compressed((1, 2), Compressed::Rows, pointers, indexes, &[1.0], vec![]);
        assert_eq!(matrix.err(), Some(broken("its indices[0] is -1, outside range(2)".into())));
    }
}
