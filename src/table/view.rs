//! One argument, dense or sparse, behind the few operations that a fit needs.

use std::ops::Range;

use ndarray::ArrayView2;

use super::indicators::CodeColumns;
use super::labels::name_or_number;
use super::sparse::MOST_TABLE_COLUMNS;
use super::{Columns, Dense, Dictionary, Field, Indicators, Label, Sparse};
use crate::error::{Error, Result, zeros};
use crate::kernels::{Cell, ColumnsMut, Precision, Prefetch, Summand, Workers, chunks};

pub enum Storage<'a> {
    Dense(Dense<'a>),
    Sparse(Sparse<'a>),
}

pub struct Table<'a> {
    pub(crate) storage: Storage<'a>,
    pub labels: Option<Vec<Label>>,
    /// Whether the caller gave it as a 1-D array.
    pub flat: bool,
    /// One for each column, or none if they are all numbers.
    pub fields: Vec<Field>,
    /// Whether each field's dates have a time zone. `None` for one without dates.
    pub zones: Vec<Option<bool>>,
    /// The caller's own table, if this one is computed from that.
    pub(super) given: Option<&'a Table<'a>>,
    /// So many of its last columns get no coefficient.
    pub(crate) spares: usize,
    /// For a table of dummies and numbers.
    pub(crate) encoding: Option<Encoding<'a>>,
}

/// How a table's columns came from X's own.
pub struct Encoding<'a> {
    pub(super) source: &'a Table<'a>,
    pub categories: Vec<Indicators<'a>>,
    /// Where the other columns stand.
    pub numbers: Vec<usize>,
}

impl Encoding<'_> {
    /// The column of X that one of the table's came from.
    pub(super) fn feature_of(&self, column: usize) -> usize {
        match self.categories.iter().rfind(|category| category.columns.start <= column) {
            Some(category) if category.columns.contains(&column) => category.feature,
            Some(category) => category.feature + 1 + column - category.columns.end,
            None => column,
        }
    }
}

impl CodeColumns for Table<'_> {
    fn read_codes(&self, rows: Range<usize>, column: usize, out: &mut [f64]) {
        self.read_column(rows, column, 0.0, out);
    }

    fn as_codes(&self, rows: Range<usize>, column: usize) -> Option<&[u32]> {
        let Storage::Dense(dense) = &self.storage else { return None };
        dense.as_codes(rows, column)
    }

    fn prefetch_codes(&self, rows: Range<usize>, column: usize, ahead: &mut Prefetch) {
        if let Storage::Dense(dense) = &self.storage {
            dense.prefetch_column(rows, column, ahead);
        }
    }
}

impl<'a> Table<'a> {
    /// One column. As a target of zeros it costs the least, since no pass must look for underflow in it.
    pub(crate) fn of_bytes(column: &'a [u8]) -> Self {
        ndarray::aview1(column).insert_axis(ndarray::Axis(1)).into()
    }

    pub(super) fn of(storage: Storage<'a>) -> Self {
        Self {
            storage,
            labels: None,
            flat: false,
            fields: Vec::new(),
            zones: Vec::new(),
            given: None,
            spares: 0,
            encoding: None,
        }
    }
}

impl Columns {
    pub fn of(table: &Table) -> Self {
        Self { count: table.columns(), labels: table.labels.clone() }
    }
}

impl<'a> From<Sparse<'a>> for Table<'a> {
    fn from(sparse: Sparse<'a>) -> Self {
        Self::of(Storage::Sparse(sparse))
    }
}

impl<'a, T: Cell> From<ArrayView2<'a, T>> for Table<'a> {
    fn from(view: ArrayView2<'a, T>) -> Self {
        let mut dense = Dense::default();
        dense.push(view, false);
        Self::of(Storage::Dense(dense))
    }
}

impl<'a> From<&'a [f64]> for Table<'a> {
    fn from(column: &'a [f64]) -> Self {
        ndarray::aview1(column).insert_axis(ndarray::Axis(1)).into()
    }
}

impl<'a> TryFrom<Dense<'a>> for Table<'a> {
    type Error = Error;

    fn try_from(dense: Dense<'a>) -> Result<Self> {
        let (x_rows, columns) = dense.shape();
        if let Some(rows) = dense.heights().find(|&rows| rows != x_rows) {
            return Err(Error::Lengths { argument: "a column", rows, x_rows });
        }
        if columns > MOST_TABLE_COLUMNS {
            let what = "the column count";
            let remedy = "pass the data with a row per sample";
            return Err(Error::Limit {
                what,
                size: columns as u128,
                limit: MOST_TABLE_COLUMNS,
                remedy,
            });
        }
        Ok(Self::of(Storage::Dense(dense)))
    }
}

impl Table<'_> {
    pub fn shape(&self) -> (usize, usize) {
        match &self.storage {
            Storage::Dense(dense) => dense.shape(),
            Storage::Sparse(sparse) => sparse.shape,
        }
    }

    pub fn rows(&self) -> usize {
        self.shape().0
    }

    pub fn columns(&self) -> usize {
        self.shape().1
    }

    /// Each column of codes, with its dictionary.
    pub(super) fn dictionaries(&self) -> impl Iterator<Item = (usize, &Dictionary)> {
        self.fields.iter().enumerate().filter_map(|(j, field)| Some((j, field.dictionary()?)))
    }

    pub(crate) fn field(&self, column: usize) -> &Field {
        self.fields.get(column).unwrap_or(&Field::Number)
    }

    pub(crate) fn precision(&self, column: usize) -> Precision {
        match &self.storage {
            Storage::Dense(dense) => dense.precision(column),
            Storage::Sparse(sparse) => {
                Precision { epsilon: sparse.epsilon(column), ..Precision::of::<f64>() }
            }
        }
    }

    /// How many values it holds.
    pub(crate) fn entries(&self) -> usize {
        match &self.storage {
            Storage::Dense(_) => self.rows().saturating_mul(self.columns()),
            Storage::Sparse(sparse) => sparse.entries(),
        }
    }

    /// Whether every row stores an entry for this column.
    pub(crate) fn is_full(&self, column: usize) -> bool {
        match &self.storage {
            Storage::Dense(_) => true,
            Storage::Sparse(sparse) => sparse.is_full(column),
        }
    }

    /// The chunks of a light pass.
    pub(crate) fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
        chunks(self.rows(), self.chunk_rows())
    }

    /// The chunks, each with its part of an output that has `width` entries a row.
    pub(crate) fn chunks_of<'o, T: Send>(
        &self,
        mut out: &'o mut [T],
        width: usize,
    ) -> impl ExactSizeIterator<Item = (Range<usize>, &'o mut [T])> + Send + use<'o, T> {
        self.chunks().map(move |range| {
            let part = out.split_off_mut(..range.len() * width).unwrap_or_default();
            (range, part)
        })
    }

    /// A value for each row, worked out chunk by chunk.
    pub(crate) fn map_rows(
        &self,
        workers: &Workers,
        value: impl Fn(usize) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        self.fill_by_chunks(workers, |rows, out| rows.zip(out).for_each(|(i, out)| *out = value(i)))
    }

    pub(crate) fn copy_column(&self, column: usize, workers: &Workers) -> Result<Vec<f64>> {
        self.fill_by_chunks(workers, |rows, out| self.read_column(rows, column, 0.0, out))
    }

    fn fill_by_chunks(
        &self,
        workers: &Workers,
        fill: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        const ROWS: usize = 1 << 18;
        let mut values = zeros(self.rows())?;
        workers.for_each(values.chunks_mut(ROWS).enumerate(), |(chunk, out)| {
            fill(chunk * ROWS..chunk * ROWS + out.len(), out);
            Ok(())
        })?;
        Ok(values)
    }

    /// The rows that make a chunk of a light pass: a few megabytes, and enough to outweigh the
    /// work that a chunk does once for each column.
    pub(crate) fn chunk_rows(&self) -> usize {
        const ENTRIES: usize = 1 << 18;
        /// These keep what a chunk does once for each column to a small share of its work.
        const FEWEST_ROWS: usize = 32;
        const MOST_DUMMIES_PER_ROW: usize = 4;
        const FEWEST_ENTRIES_PER_COLUMN: usize = 16;
        /// Each row also has a target and a weight.
        const BESIDE_X: usize = 2;

        match &self.storage {
            Storage::Dense(_) => {
                let read = self.encoding.as_ref().map_or(self, |encoding| encoding.source);
                let dummies = self.columns().saturating_sub(read.columns());
                let rows = ENTRIES / (read.columns() + BESIDE_X);
                rows.max(FEWEST_ROWS).max(dummies / MOST_DUMMIES_PER_ROW)
            }
            Storage::Sparse(sparse) => {
                let per_row = sparse.entries() / self.rows().max(1) + BESIDE_X;
                ENTRIES.max(FEWEST_ENTRIES_PER_COLUMN * self.columns()).div_ceil(per_row)
            }
        }
    }

    /// Writes `x[i, j] - origin[j - first]`, for the columns from `first` on that `origin` covers.
    pub(crate) fn read(&self, rows: Range<usize>, first: usize, origin: &[f64], out: ColumnsMut) {
        match &self.storage {
            Storage::Dense(dense) => dense.read(rows, first, origin, out),
            Storage::Sparse(sparse) => sparse.read(rows, first, origin, out),
        }
    }

    /// Like `read`, for every column of some rows.
    pub(crate) fn read_picked(&self, picked: &[usize], origin: &[f64], out: ColumnsMut) {
        match &self.storage {
            Storage::Dense(dense) => dense.read_picked(picked, origin, out),
            Storage::Sparse(sparse) => sparse.read(picked.iter().copied(), 0, origin, out),
        }
    }

    /// Writes `x[i, column] - origin`.
    pub(crate) fn read_column(
        &self,
        rows: Range<usize>,
        column: usize,
        origin: f64,
        out: &mut [f64],
    ) {
        self.read(rows, column, &[origin], ColumnsMut::single(out));
    }

    /// Adds `Σⱼ (x[i, j] - origin[j]) · factors[j]` to each `out[i]`.
    pub(crate) fn add_row_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        out: &mut [f64],
    ) {
        match &self.storage {
            Storage::Dense(dense) => dense.visit(rows, |part| {
                let origin = &origin[part.columns.clone()];
                let factors = &factors[part.columns];
                part.cells.add_row_sums(part.rows, origin, factors, &mut out[part.offset..]);
            }),
            Storage::Sparse(sparse) => sparse.add_row_sums(rows, origin, factors, out),
        }
    }

    /// `Σᵢ term(x[i, j] - origin[j]) · factors[i]` for each column, skipping rows of factor 0.
    pub(crate) fn column_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        term: Summand,
    ) -> Vec<f64> {
        let mut sums = vec![0.0; self.columns()];
        match &self.storage {
            Storage::Dense(dense) => dense.visit(rows, |part| {
                let origin = &origin[part.columns.clone()];
                let out = &mut sums[part.columns];
                part.cells.add_column_sums(part.rows, origin, &factors[part.offset..], term, out);
            }),
            Storage::Sparse(sparse) => {
                sparse.add_column_sums(rows, origin, factors, term, &mut sums);
            }
        }
        sums
    }

    /// Visits the stored `(column, value)` entries of one row. `scratch` spares an allocation.
    #[inline(always)]
    pub(crate) fn visit_row(
        &self,
        row: usize,
        scratch: &mut Vec<f64>,
        mut visit: impl FnMut(usize, f64),
    ) {
        match &self.storage {
            Storage::Dense(dense) => {
                dense.read_row(row, scratch);
                scratch.iter().enumerate().for_each(|(j, &x)| visit(j, x));
            }
            Storage::Sparse(sparse) => sparse.row(row).for_each(|(j, x)| visit(j, x)),
        }
    }

    /// Some columns, which must be in order: a view of dense ones, and a copy of sparse ones.
    pub(crate) fn of_columns(&self, columns: &[usize]) -> Result<Table<'_>> {
        match &self.storage {
            Storage::Dense(dense) => dense.of_columns(columns).try_into(),
            Storage::Sparse(sparse) => Ok(sparse.of_columns(columns)?.into()),
        }
    }

    pub(crate) fn without_columns(&self) -> Table<'static> {
        Table::of(Storage::Dense(Dense::of_height(self.rows())))
    }

    /// A view of it all.
    pub(crate) fn view(&self) -> Result<Table<'_>> {
        Ok(Table {
            labels: self.labels.clone(),
            flat: self.flat,
            fields: self.fields.clone(),
            zones: self.zones.clone(),
            ..self.of_columns(&(0..self.columns()).collect::<Vec<_>>())?
        })
    }

    /// One column, with its label.
    pub(crate) fn of_column(&self, column: usize) -> Result<Table<'_>> {
        let labels = self.labels.as_ref().map(|labels| vec![labels[column].clone()]);
        Ok(Table { labels, ..self.of_columns(&[column])? })
    }

    pub(crate) fn prefetch(&self, rows: Range<usize>, ahead: &mut Prefetch) {
        if let Storage::Dense(dense) = &self.storage {
            dense.visit(rows, |part| part.cells.prefetch(part.rows, ahead));
        }
    }

    /// Whether each row lies together in memory. One in pieces costs more to queue than to wait for.
    pub(crate) fn has_whole_rows(&self) -> bool {
        let mut spans = Prefetch::default();
        self.prefetch(0..self.rows().min(1), &mut spans);
        spans.is_one_span()
    }

    pub(crate) fn is_all_missing(&self, column: usize) -> bool {
        /// The values are read onto the stack, so many at a time.
        const RUN: usize = 256;
        let mut values = [0.0; RUN];
        chunks(self.rows(), RUN).all(|rows| {
            let values = &mut values[..rows.len()];
            self.read_column(rows, column, 0.0, values);
            values.iter().all(|value| value.is_nan())
        })
    }

    /// Whether a row has a gap. Infinity is an error, and so is a gap unless `allow_gaps`.
    pub(crate) fn inspect_row(
        &self,
        argument: &'static str,
        row: usize,
        allow_gaps: bool,
    ) -> Result<bool> {
        if let Some(encoding) = &self.encoding {
            return encoding.source.inspect_row(argument, row, allow_gaps);
        }
        let mut gap = None;
        let mut infinite = None;
        self.visit_row(row, &mut Vec::new(), |j, x| {
            if self.field(j).is_gap(x) {
                gap.get_or_insert(j);
            } else if x.is_infinite() {
                infinite.get_or_insert((j, x));
            }
        });
        if let Some(given) = self.given.filter(|_| gap.is_some() && infinite.is_none()) {
            // It names a gap by the caller's column. A NaN that it doesn't refuse is a new level's.
            return given.inspect_row(argument, row, allow_gaps).map(|_| true);
        }
        let place = |j| match (&self.labels, self.columns()) {
            (None, 1) => format!("row {row}"),
            (labels, _) => format!("row {row}, {}", name_or_number(labels.as_deref(), j)),
        };
        match (infinite, gap) {
            (Some((j, value)), _) => Err(Error::Infinite { argument, value, place: place(j) }),
            (None, Some(j)) if !allow_gaps => {
                Err(Error::Missing { argument, place: place(j), lost: None })
            }
            (None, gap) => Ok(gap.is_some()),
        }
    }
}
