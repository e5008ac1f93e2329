//! A cache-sized buffer of rows, held by column. Every layout and dtype is read into one.

use faer::MatRef;
use ndarray::{ArrayView2, ShapeBuilder};

use super::vectorised;

const LINE: usize = 8;

/// Floats that start on a cache line, so that no vector load straddles two.
pub struct Aligned {
    values: Vec<f64>,
    start: usize,
}

impl Aligned {
    pub fn zeros(len: usize) -> Self {
        let values = vec![0.0; len + LINE];
        let start = values.as_ptr().align_offset(LINE * size_of::<f64>()).min(LINE);
        Self { values, start }
    }

    #[inline(always)]
    pub fn get(&self) -> &[f64] {
        &self.values[self.start..]
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut [f64] {
        &mut self.values[self.start..]
    }
}

pub struct Block {
    values: Aligned,
    stride: usize,
    rows: usize,
    columns: usize,
}

impl Block {
    /// Columns are padded with zeros to a multiple of this, so that kernels need no tail loop.
    pub const ROW_MULTIPLE: usize = 32;
    /// Columns of zeros past the last, for the tiles that overhang it.
    const SPARE_COLUMNS: usize = 7;

    pub fn new(capacity: usize, columns: usize) -> Self {
        // The extra line keeps the columns from competing for the same cache sets.
        let stride = capacity.next_multiple_of(Self::ROW_MULTIPLE) + LINE;
        let values = Aligned::zeros(stride * (columns + Self::SPARE_COLUMNS));
        Self { values, stride, rows: 0, columns }
    }

    /// Makes room for `rows` rows, whose values the caller then writes.
    pub fn resize(&mut self, rows: usize) {
        self.rows = rows.next_multiple_of(Self::ROW_MULTIPLE);
        if rows < self.rows {
            for j in 0..self.columns {
                self.column_mut(j)[rows..].fill(0.0);
            }
        }
    }

    /// The number of rows, padding included.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The distance from one column to the next.
    #[inline(always)]
    pub(super) fn column_bytes(&self) -> usize {
        self.stride * size_of::<f64>()
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub fn column(&self, j: usize) -> &[f64] {
        &self.values.get()[j * self.stride..][..self.rows]
    }

    #[inline(always)]
    pub fn column_mut(&mut self, j: usize) -> &mut [f64] {
        &mut self.values.get_mut()[j * self.stride..][..self.rows]
    }

    /// The first column, and the others.
    #[inline(always)]
    pub fn split_first(&mut self) -> (&mut [f64], impl Iterator<Item = &mut [f64]>) {
        let rows = self.rows;
        let (first, rest) = self.values.get_mut().split_at_mut(self.stride);
        let rest = rest.chunks_exact_mut(self.stride).take(self.columns - 1);
        (&mut first[..rows], rest.map(move |column| &mut column[..rows]))
    }

    /// Multiplies the other columns by the first.
    pub fn scale_by_first(&mut self) {
        vectorised(
            #[inline(always)]
            || {
                let (factors, columns) = self.split_first();
                for column in columns {
                    column.iter_mut().zip(&*factors).for_each(|(x, factor)| *x *= factor);
                }
            },
        );
    }

    pub fn columns_from(&mut self, first: usize) -> ColumnsMut<'_> {
        ColumnsMut {
            values: &mut self.values.get_mut()[first * self.stride..],
            stride: self.stride,
        }
    }

    pub fn as_matrix(&self) -> MatRef<'_, f64> {
        let Self { stride, rows, columns, .. } = *self;
        MatRef::from_column_major_slice_with_stride(self.values.get(), rows, columns, stride)
    }

    /// The transpose: a row for each column.
    pub fn by_column(&self) -> ArrayView2<'_, f64> {
        let shape = (self.columns, self.rows).strides((self.stride, 1));
        ArrayView2::from_shape(shape, self.values.get()).expect("the columns are within the buffer")
    }
}

/// A place to write columns: entry `(i, j)` is `values[j * stride + i]`.
pub struct ColumnsMut<'a> {
    pub values: &'a mut [f64],
    pub stride: usize,
}

impl<'a> ColumnsMut<'a> {
    pub fn single(values: &'a mut [f64]) -> Self {
        Self { stride: values.len(), values }
    }

    pub fn at(&mut self, row: usize, column: usize) -> ColumnsMut<'_> {
        ColumnsMut { values: &mut self.values[column * self.stride + row..], stride: self.stride }
    }
}
