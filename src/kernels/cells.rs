//! The loops that touch the caller's arrays, for any dtype and any strides.

use std::any::TypeId;
use std::ops::Range;

use ndarray::{ArrayView2, Axis};

use super::cell::{is_row_major, zip_line};
use super::{Cell, ColumnsMut, Prefetch, Summand, TwoWord, sums, vectorised};

/// A rectangle of numbers with its dtype erased. Each `origin` has an entry per column.
pub trait Cells: Send + Sync {
    /// Writes `x[i, j] - origin[j]`, for the columns from `first` on that `origin` covers.
    fn read(&self, rows: Range<usize>, first: usize, origin: &[f64], out: ColumnsMut);

    /// What rounding to float64 leaves out of one value.
    fn low_word(&self, row: usize, column: usize) -> f64;

    fn of_columns(&self, columns: Range<usize>) -> Box<dyn Cells + '_>;

    /// Adds `Σⱼ (x[i, j] - origin[j]) · factors[j]` to each `out[i]`.
    fn add_row_sums(&self, rows: Range<usize>, origin: &[f64], factors: &[f64], out: &mut [f64]);

    /// Adds `Σᵢ term(x[i, j] - origin[j]) · factors[i]` to each `out[j]`.
    /// A row whose factor is 0 is skipped, so it may hold NaN.
    fn add_column_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        term: Summand,
        out: &mut [f64],
    );

    fn read_row(&self, row: usize, out: &mut [f64]);

    /// Like `read`, for the rows `picked[i] - top` in any order.
    fn read_picked(&self, picked: &[usize], top: usize, origin: &[f64], out: ColumnsMut);

    /// The view itself, if it is of float64.
    fn as_floats(&self) -> Option<ArrayView2<'_, f64>> {
        None
    }

    /// The bits of its values, if they are one run of 32-bit integers, as the codes of labels are.
    /// A negative one is then beyond any count of labels.
    fn as_codes(&self) -> Option<&[u32]> {
        None
    }

    fn prefetch(&self, rows: Range<usize>, ahead: &mut Prefetch);
}

#[inline(always)]
fn part<'a, T>(view: &ArrayView2<'a, T>, axis: usize, range: Range<usize>) -> ArrayView2<'a, T> {
    view.split_at(Axis(axis), range.end).0.split_at(Axis(axis), range.start).1
}

/// Reads contiguous rows of a few columns, which the compiler turns into vector shuffles.
#[inline(always)]
fn read_narrow<T: Cell, const WIDTH: usize>(values: &[T], origin: &[f64], out: &mut ColumnsMut) {
    let rows = values.as_chunks::<WIDTH>().0;
    for (j, &origin) in origin[..WIDTH].iter().enumerate() {
        for (out, row) in out.at(0, j).values.iter_mut().zip(rows) {
            *out = row[j].minus(origin);
        }
    }
}

impl<T: Cell> Cells for ArrayView2<'_, T> {
    fn read(&self, rows: Range<usize>, first: usize, origin: &[f64], mut out: ColumnsMut) {
        let view = part(&part(self, 0, rows), 1, first..first + origin.len());
        #[cfg(target_arch = "x86_64")]
        if super::transpose::read_squares(view, origin, &mut out) {
            return;
        }
        vectorised(
            #[inline(always)]
            || match (view.to_slice(), origin.len()) {
                (Some(values), 2) => read_narrow::<T, 2>(values, origin, &mut out),
                (Some(values), 3) => read_narrow::<T, 3>(values, origin, &mut out),
                _ => {
                    for (j, &origin) in origin.iter().enumerate() {
                        zip_line(view.column(j), out.at(0, j).values, |out, x| {
                            *out = x.minus(origin);
                        });
                    }
                }
            },
        );
    }

    fn low_word(&self, row: usize, column: usize) -> f64 {
        let (high, low) = self[(row, column)].split();
        if high.is_finite() { TwoWord::sum_of(high, low).lo } else { 0.0 }
    }

    fn of_columns(&self, columns: Range<usize>) -> Box<dyn Cells + '_> {
        Box::new(part(&self.view(), 1, columns))
    }

    fn add_row_sums(&self, rows: Range<usize>, origin: &[f64], factors: &[f64], out: &mut [f64]) {
        let view = part(self, 0, rows);
        vectorised(
            #[inline(always)]
            || sums::add_row_sums(view, origin, factors, out),
        );
    }

    fn add_column_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        term: Summand,
        out: &mut [f64],
    ) {
        let view = part(self, 0, rows);
        vectorised(
            #[inline(always)]
            || match term {
                // Spelled out so that each loop is compiled for its own term.
                Summand::Plain => sums::add_column_sums(view, origin, factors, Summand::Plain, out),
                Summand::Square => {
                    sums::add_column_sums(view, origin, factors, Summand::Square, out);
                }
                Summand::Absolute => {
                    sums::add_column_sums(view, origin, factors, Summand::Absolute, out);
                }
            },
        );
    }

    fn as_floats(&self) -> Option<ArrayView2<'_, f64>> {
        // SAFETY: the cast is to the view's own type, and lives no longer than it.
        #[allow(unsafe_code)]
        (TypeId::of::<T>() == TypeId::of::<f64>())
            .then(|| unsafe { self.raw_view().cast().deref_into_view() })
    }

    fn as_codes(&self) -> Option<&[u32]> {
        let is_code = [TypeId::of::<u32>(), TypeId::of::<i32>()].contains(&TypeId::of::<T>());
        self.as_slice().filter(|_| is_code && self.ncols() == 1).map(bytemuck::cast_slice)
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        zip_line(self.row(row), out, |out, x| *out = x.minus(0.0));
    }

    fn read_picked(&self, picked: &[usize], top: usize, origin: &[f64], mut out: ColumnsMut) {
        /// This many rows fill a cache line of the output, and their own lines stay in cache.
        const ROWS: usize = 8;
        let step = if is_row_major(self) { ROWS } else { picked.len().max(1) };
        for (offset, picked) in (0..).step_by(step).zip(picked.chunks(step)) {
            for (j, &origin) in origin.iter().enumerate() {
                let column = self.column(j);
                for (out, row) in out.at(offset, j).values.iter_mut().zip(picked) {
                    *out = column[row - top].minus(origin);
                }
            }
        }
    }

    fn prefetch(&self, rows: Range<usize>, ahead: &mut Prefetch) {
        let view = part(self, 0, rows);
        if let Some(all) = view.to_slice() {
            ahead.push(all);
        } else {
            let lines = view.axis_iter(Axis(usize::from(!is_row_major(&view))));
            lines.map_while(|line| line.to_slice()).for_each(|line| ahead.push(line));
        }
    }
}
