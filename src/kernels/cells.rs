//! The loops that touch the caller's arrays, for any dtype and any strides.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, Axis};

use super::{ColumnsMut, Prefetch, vectorised};

/// A number type that an array may hold.
pub trait Cell: Copy + Send + Sync + 'static {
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

/// What a column sum adds up, given an entry's distance from the origin.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Plain,
    Square,
    Absolute,
}

impl Term {
    #[inline(always)]
    pub fn of(self, value: f64) -> f64 {
        match self {
            Self::Plain => value,
            Self::Square => value * value,
            Self::Absolute => value.abs(),
        }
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

    fn prefetch(&self, rows: Range<usize>, ahead: &mut Prefetch);
}

#[inline(always)]
fn part<'a, T>(view: &ArrayView2<'a, T>, axis: usize, range: Range<usize>) -> ArrayView2<'a, T> {
    view.split_at(Axis(axis), range.end).0.split_at(Axis(axis), range.start).1
}

/// Whether walking along rows reads consecutive memory.
#[inline(always)]
fn is_row_major<T>(view: &ArrayView2<T>) -> bool {
    view.ncols() > 1 && view.strides()[1] == 1
}

#[inline(always)]
fn row_slice<T>(view: ArrayView2<'_, T>, i: usize) -> &[T] {
    view.index_axis_move(Axis(0), i).to_slice().expect("a row-major view has contiguous rows")
}

/// Pairs each entry of `line` with one of `out`, in a loop that vectorises if it is contiguous.
#[inline(always)]
fn zip_line<T: Cell>(line: ArrayView1<T>, out: &mut [f64], visit: impl Fn(&mut f64, f64)) {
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

const LANES: usize = 4;

#[inline(always)]
fn widen_lanes<T: Cell>(values: &[T; LANES]) -> [f64; LANES] {
    [values[0].widen(), values[1].widen(), values[2].widen(), values[3].widen()]
}

/// `Σ term(line[i], a[i], b[i])`, in partial sums that the compiler keeps in one register.
#[inline(always)]
fn sum_line<T: Cell>(line: &[T], a: &[f64], b: &[f64], term: impl Fn(f64, f64, f64) -> f64) -> f64 {
    let (a, a_tail) = a[..line.len()].as_chunks::<LANES>();
    let (b, b_tail) = b[..line.len()].as_chunks::<LANES>();
    let (line, tail) = line.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for ((values, a), b) in line.iter().zip(a).zip(b) {
        let values = widen_lanes(values);
        for lane in 0..LANES {
            sums[lane] += term(values[lane], a[lane], b[lane]);
        }
    }
    let mut sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for ((value, &a), &b) in tail.iter().zip(a_tail).zip(b_tail) {
        sum += term(value.widen(), a, b);
    }
    sum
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
            || {
                if is_row_major(&view) {
                    for (i, out) in out[..view.nrows()].iter_mut().enumerate() {
                        *out +=
                            sum_line(row_slice(view, i), origin, factors, |x, o, f| (x - o) * f);
                    }
                } else {
                    for j in 0..view.ncols() {
                        let (origin, factor) = (origin[j], factors[j]);
                        zip_line(view.column(j), out, |out, x| *out += (x - origin) * factor);
                    }
                }
            },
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
                Term::Plain => column_sums(view, origin, factors, Term::Plain, out),
                Term::Square => column_sums(view, origin, factors, Term::Square, out),
                Term::Absolute => column_sums(view, origin, factors, Term::Absolute, out),
            },
        );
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

#[inline(always)]
fn column_sums<T: Cell>(
    view: ArrayView2<T>,
    origin: &[f64],
    factors: &[f64],
    term: Term,
    out: &mut [f64],
) {
    let factors = &factors[..view.nrows()];
    if is_row_major(&view) {
        for (i, &factor) in factors.iter().enumerate() {
            if factor != 0.0 {
                for ((out, x), origin) in out.iter_mut().zip(row_slice(view, i)).zip(origin) {
                    *out += term.of(x.widen() - origin) * factor;
                }
            }
        }
        return;
    }
    for j in 0..view.ncols() {
        let (column, origin) = (view.column(j), origin[j]);
        let weighted =
            |x: f64, factor| if factor == 0.0 { 0.0 } else { term.of(x - origin) * factor };
        out[j] += match column.to_slice() {
            Some(column) => sum_line(column, factors, factors, |x, factor, _| weighted(x, factor)),
            None => column.iter().zip(factors).map(|(x, &f)| weighted(x.widen(), f)).sum(),
        };
    }
}
