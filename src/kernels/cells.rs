//! The loops that touch the caller's arrays, for any dtype and any strides.

use std::any::TypeId;
use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, Axis};

use super::{ColumnsMut, Prefetch, Term, sums, vectorised};

/// A number type that an array may hold.
pub trait Cell: bytemuck::Pod + Send + Sync {
    /// The relative spacing of its values, once they are float64.
    const EPSILON: f64 = f64::EPSILON;

    fn widen(self) -> f64;
}

macro_rules! cell {
    ($($number:ty $(: $epsilon:expr)?),*) => {$(
        impl Cell for $number {
            $(const EPSILON: f64 = $epsilon;)?

            #[inline(always)]
            #[allow(clippy::cast_lossless)]
            fn widen(self) -> f64 {
                self as f64
            }
        }
    )*};
}
cell!(f64, f32: f32::EPSILON as f64, i64, i32, i16, i8, u64, u32, u16, u8);

impl Cell for half::f16 {
    const EPSILON: f64 = half::f16::EPSILON.to_f64_const();

    #[inline(always)]
    fn widen(self) -> f64 {
        self.to_f64_const()
    }
}

/// A rectangle of numbers with its dtype erased. Each `origin` has an entry per column.
pub trait Cells: Send + Sync {
    /// Writes `x[i, j] - origin[j]`, for the columns from `first` on that `origin` covers.
    fn read(&self, rows: Range<usize>, first: usize, origin: &[f64], out: ColumnsMut);

    /// Adds `Σⱼ (x[i, j] - origin[j]) · factors[j]` to each `out[i]`.
    fn add_row_sums(&self, rows: Range<usize>, origin: &[f64], factors: &[f64], out: &mut [f64]);

    /// Adds `Σᵢ term(x[i, j] - origin[j]) · factors[i]` to each `out[j]`.
    /// A row whose factor is 0 is skipped, so it may hold NaN.
    fn add_column_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        term: Term,
        out: &mut [f64],
    );

    fn read_row(&self, row: usize, out: &mut [f64]);

    /// All the values, if they are float64 and contiguous.
    fn as_floats(&self) -> Option<&[f64]>;

    fn prefetch(&self, rows: Range<usize>, ahead: &mut Prefetch);
}

#[inline(always)]
fn part<'a, T>(view: &ArrayView2<'a, T>, axis: usize, range: Range<usize>) -> ArrayView2<'a, T> {
    view.split_at(Axis(axis), range.end).0.split_at(Axis(axis), range.start).1
}

/// Whether walking along rows reads consecutive memory.
#[inline(always)]
pub(super) fn is_row_major<T>(view: &ArrayView2<T>) -> bool {
    view.ncols() > 1 && view.strides()[1] == 1
}

#[inline(always)]
pub(super) fn row_slice<T>(view: ArrayView2<'_, T>, i: usize) -> &[T] {
    view.index_axis_move(Axis(0), i).to_slice().expect("a row-major view has contiguous rows")
}

/// Pairs each entry of `line` with one of `out`, in a loop that vectorises if it is contiguous.
#[inline(always)]
pub(super) fn zip_line<T: Cell>(
    line: ArrayView1<T>,
    out: &mut [f64],
    visit: impl Fn(&mut f64, f64),
) {
    if let Some(line) = line.to_slice() {
        for (out, value) in out.iter_mut().zip(line) {
            visit(out, value.widen());
        }
    } else {
        for (i, out) in out[..line.len()].iter_mut().enumerate() {
            visit(out, line[i].widen());
        }
    }
}

/// Reads contiguous rows of a few columns, which the compiler turns into vector shuffles.
#[inline(always)]
fn read_narrow<T: Cell, const WIDTH: usize>(values: &[T], origin: &[f64], out: &mut ColumnsMut) {
    let rows = values.as_chunks::<WIDTH>().0;
    for (j, &origin) in origin[..WIDTH].iter().enumerate() {
        for (out, row) in out.at(0, j).values.iter_mut().zip(rows) {
            *out = row[j].widen() - origin;
        }
    }
}

impl<T: Cell> Cells for ArrayView2<'_, T> {
    fn read(&self, rows: Range<usize>, first: usize, origin: &[f64], mut out: ColumnsMut) {
        let view = part(&part(self, 0, rows), 1, first..first + origin.len());
        #[cfg(target_arch = "x86_64")]
        let done = super::transpose::read_squares(view, origin, &mut out);
        #[cfg(not(target_arch = "x86_64"))]
        let done = 0;
        if done == view.nrows() {
            return;
        }
        let (rest, mut out) = (view.split_at(Axis(0), done).1, out.at(done, 0));
        vectorised(
            #[inline(always)]
            || match (rest.to_slice(), origin.len()) {
                (Some(values), 2) => read_narrow::<T, 2>(values, origin, &mut out),
                (Some(values), 3) => read_narrow::<T, 3>(values, origin, &mut out),
                _ => {
                    for (j, &origin) in origin.iter().enumerate() {
                        zip_line(rest.column(j), out.at(0, j).values, |out, x| *out = x - origin);
                    }
                }
            },
        );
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
        term: Term,
        out: &mut [f64],
    ) {
        let view = part(self, 0, rows);
        vectorised(
            #[inline(always)]
            || match term {
                // Spelled out so that each loop is compiled for its own term.
                Term::Plain => sums::add_column_sums(view, origin, factors, Term::Plain, out),
                Term::Square => sums::add_column_sums(view, origin, factors, Term::Square, out),
                Term::Absolute => sums::add_column_sums(view, origin, factors, Term::Absolute, out),
            },
        );
    }

    fn as_floats(&self) -> Option<&[f64]> {
        let values = self.to_slice().filter(|_| TypeId::of::<T>() == TypeId::of::<f64>())?;
        Some(bytemuck::cast_slice(values))
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        zip_line(self.row(row), out, |out, x| *out = x);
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
