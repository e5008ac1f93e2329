//! A table made from another: of its columns, and of ones that are computed as they are read.

use std::ops::Range;
use std::sync::Arc;

use ndarray::ArrayView2;

use super::dense::Dense;
use super::fields::Field;
use super::view::{Storage, Table};
use crate::error::{Error, Result};
use crate::kernels::{Cells, ColumnsMut, Precision, Prefetch, Summand, chunks};
use crate::label::Label;

/// The rows that are computed at a time, so that what lies between the steps stays in cache.
const RUN_ROWS: usize = 512;
/// The values that a sum holds at a time.
const RUN_ENTRIES: usize = 1 << 15;

/// Some rows of a table.
pub enum Selection<'a> {
    Run(Range<usize>),
    Picked(&'a [usize]),
}

/// Adjacent columns that are never stored.
pub trait Compute: Send + Sync {
    /// Writes `x[i, j] - origin[j]`, for the columns from `first` on that `origin` covers.
    fn write(&self, rows: &Selection, first: usize, origin: &[f64], out: ColumnsMut);

    /// What rounding to float64 leaves out of a value of the only column.
    fn low_word(&self, _row: usize) -> f64 {
        0.0
    }
}

struct Computed<'a> {
    columns: Arc<dyn Compute + 'a>,
    /// Those that this view shows.
    window: Range<usize>,
}

/// A table that grows to the right.
pub struct TableBuilder<'a> {
    source: &'a Table<'a>,
    stored: &'a Dense<'a>,
    dense: Dense<'a>,
    /// The source's columns that come next. They wait, since a run of them is read the faster.
    waiting: Range<usize>,
    fields: Vec<Field>,
}

impl Selection<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Run(rows) => rows.len(),
            Self::Picked(rows) => rows.len(),
        }
    }

    /// Visits each of `out` with its row's entry of a whole column.
    pub fn zip<T: Copy>(&self, column: &[T], out: &mut [f64], visit: impl Fn(&mut f64, T)) {
        let out = out.iter_mut();
        match self {
            Self::Run(rows) => {
                out.zip(&column[rows.clone()]).for_each(|(out, &own)| visit(out, own));
            }
            Self::Picked(rows) => out.zip(*rows).for_each(|(out, &row)| visit(out, column[row])),
        }
    }
}

impl Table<'_> {
    /// What rounding to float64 leaves out of one value.
    pub(crate) fn low_word(&self, row: usize, column: usize) -> f64 {
        if let Storage::Dense(dense) = &self.storage { dense.low_word(row, column) } else { 0.0 }
    }

    /// Like `read_column`, for any rows of a dense table.
    pub(crate) fn read_selected(
        &self,
        rows: &Selection,
        column: usize,
        origin: f64,
        out: &mut [f64],
    ) {
        match (rows, &self.storage) {
            (Selection::Run(rows), _) => self.read_column(rows.clone(), column, origin, out),
            (Selection::Picked(rows), Storage::Dense(dense)) => {
                dense.of_columns(&[column]).read_picked(rows, &[origin], ColumnsMut::single(out));
            }
            (Selection::Picked(_), Storage::Sparse(_)) => unreachable!("`TableBuilder` refuses it"),
        }
    }
}

impl<'a> TableBuilder<'a> {
    pub fn new(source: &'a Table<'a>) -> Result<Self> {
        let Storage::Dense(stored) = &source.storage else {
            let reason = "X is sparse; pass X.toarray(), or set missing=\"drop\"";
            return Err(Error::unavailable("missing=\"fill\"", reason));
        };
        let dense = Dense::of_height(source.rows());
        Ok(Self { source, stored, dense, waiting: 0..0, fields: Vec::new() })
    }

    /// Adds one of the source's columns.
    pub fn pass(&mut self, column: usize, field: Field) {
        if column != self.waiting.end {
            self.flush();
            self.waiting = column..column;
        }
        self.waiting.end += 1;
        self.fields.push(field);
    }

    pub fn compute(&mut self, columns: impl Compute + 'a, fields: &[Field], precision: Precision) {
        self.flush();
        let cells = Computed { columns: Arc::new(columns), window: 0..fields.len() };
        self.dense.push_cells(Box::new(cells), (self.source.rows(), fields.len()), precision);
        self.fields.extend_from_slice(fields);
    }

    fn flush(&mut self) {
        self.dense.push_columns_of(self.stored, std::mem::take(&mut self.waiting));
    }

    pub fn finish(mut self, labels: Option<Vec<Label>>) -> Result<Table<'a>> {
        self.flush();
        let Self { source, dense, fields, .. } = self;
        Ok(Table { labels, fields, given: Some(source), ..dense.try_into()? })
    }
}

impl Computed<'_> {
    /// Visits the values less `origin`, a run of rows at a time, with each run's offset.
    fn visit(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        mut visit: impl FnMut(usize, ArrayView2<f64>),
    ) {
        let width = self.window.len();
        let run_rows = (RUN_ENTRIES / width).clamp(1, RUN_ROWS);
        let mut values = Vec::new();
        for run in chunks(rows.len(), run_rows) {
            values.resize(width * run.len(), 0.0);
            let own = rows.start + run.start..rows.start + run.end;
            self.read(own, 0, origin, ColumnsMut { values: &mut values, stride: run.len() });
            let by_column = ArrayView2::from_shape((width, run.len()), &values);
            visit(run.start, by_column.expect("it was sized so").reversed_axes());
        }
    }
}

impl Cells for Computed<'_> {
    fn read(&self, rows: Range<usize>, first: usize, origin: &[f64], mut out: ColumnsMut) {
        for run in chunks(rows.len(), RUN_ROWS) {
            let own = Selection::Run(rows.start + run.start..rows.start + run.end);
            self.columns.write(&own, self.window.start + first, origin, out.at(run.start, 0));
        }
    }

    fn low_word(&self, row: usize, _: usize) -> f64 {
        self.columns.low_word(row)
    }

    fn of_columns(&self, columns: Range<usize>) -> Box<dyn Cells + '_> {
        let window = self.window.start + columns.start..self.window.start + columns.end;
        Box::new(Computed { columns: self.columns.clone(), window })
    }

    fn add_row_sums(&self, rows: Range<usize>, origin: &[f64], factors: &[f64], out: &mut [f64]) {
        let zeros = vec![0.0; origin.len()];
        self.visit(rows, origin, |offset, run| {
            run.add_row_sums(0..run.nrows(), &zeros, factors, &mut out[offset..]);
        });
    }

    fn add_column_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        term: Summand,
        out: &mut [f64],
    ) {
        let zeros = vec![0.0; origin.len()];
        self.visit(rows, origin, |offset, run| {
            run.add_column_sums(0..run.nrows(), &zeros, &factors[offset..], term, out);
        });
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        self.read(row..row + 1, 0, &vec![0.0; out.len()], ColumnsMut { values: out, stride: 1 });
    }

    /// Its only piece starts at the top of the table.
    fn read_picked(&self, picked: &[usize], _: usize, origin: &[f64], mut out: ColumnsMut) {
        for run in chunks(picked.len(), RUN_ROWS) {
            let out = out.at(run.start, 0);
            self.columns.write(&Selection::Picked(&picked[run]), self.window.start, origin, out);
        }
    }

    fn prefetch(&self, _: Range<usize>, _: &mut Prefetch) {}
}
