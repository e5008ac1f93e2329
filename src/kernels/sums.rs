//! A view times a vector, from either side. These wait on memory, so row-major data is taken
//! several rows at once and fetched well ahead.

use ndarray::ArrayView2;

use super::Cell;
use super::cell::{is_row_major, row_slice, zip_line};
use super::prefetch::fetch;

const LANES: usize = 4;
const ROWS: usize = 4;
const AHEAD_BYTES: usize = 2048;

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

#[inline(always)]
fn rows_from<T, const N: usize>(view: ArrayView2<'_, T>, first: usize) -> [&[T]; N] {
    let mut rows = [&[][..]; N];
    for (offset, row) in rows.iter_mut().enumerate() {
        *row = row_slice(view, first + offset);
    }
    rows
}

/// `Σⱼ term(line[j], a[j], b[j])` for each line, in partial sums that stay in vector registers.
#[inline(always)]
fn sum_lines<T: Cell, const N: usize>(
    lines: [&[T]; N],
    a: &[f64],
    b: &[f64],
    term: impl Fn(T, f64, f64) -> f64,
) -> [f64; N] {
    let len = a.len();
    let whole = a.len() / LANES;
    let mut chunks = [&[][..]; N];
    for (chunks, line) in chunks.iter_mut().zip(lines) {
        *chunks = &line.as_chunks::<LANES>().0[..whole];
    }
    let a_chunks = &a.as_chunks::<LANES>().0[..whole];
    let b_chunks = &b.as_chunks::<LANES>().0[..whole];
    let mut sums = [[0.0; LANES]; N];
    for at in 0..whole {
        for (sums, chunks) in sums.iter_mut().zip(chunks) {
            fetch(chunks[at].as_ptr().addr() + AHEAD_BYTES);
            for lane in 0..LANES {
                sums[lane] += term(chunks[at][lane], a_chunks[at][lane], b_chunks[at][lane]);
            }
        }
    }
    // Seen through, the sums would be vectorised across the lines, with a shuffle for each value.
    let sums = std::hint::black_box(sums);
    let mut totals = [0.0; N];
    for ((total, sums), line) in totals.iter_mut().zip(sums).zip(lines) {
        *total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
        for j in whole * LANES..len {
            *total += term(line[j], a[j], b[j]);
        }
    }
    totals
}

#[inline(always)]
pub(super) fn add_row_sums<T: Cell>(
    view: ArrayView2<T>,
    origin: &[f64],
    factors: &[f64],
    out: &mut [f64],
) {
    if !is_row_major(&view) {
        for j in 0..view.ncols() {
            let origin = origin[j];
            let factor = factors[j];
            zip_line(view.column(j), out, |out, x| *out += x.minus(origin) * factor);
        }
        return;
    }
    let term = |x: T, origin: f64, factor: f64| x.minus(origin) * factor;
    let (groups, rest) = out[..view.nrows()].as_chunks_mut::<ROWS>();
    for (group, out) in groups.iter_mut().enumerate() {
        let sums: [f64; ROWS] = sum_lines(rows_from(view, group * ROWS), origin, factors, term);
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
    for (i, out) in (groups.len() * ROWS..).zip(rest) {
        *out += sum_lines([row_slice(view, i)], origin, factors, term)[0];
    }
}

#[inline(always)]
fn add_rows<T: Cell, const N: usize>(
    rows: [&[T]; N],
    origin: &[f64],
    factors: [f64; N],
    term: Term,
    out: &mut [f64],
) {
    let len = origin.len();
    let whole = origin.len() / LANES;
    let mut chunks = [&[][..]; N];
    for (chunks, row) in chunks.iter_mut().zip(rows) {
        *chunks = &row.as_chunks::<LANES>().0[..whole];
    }
    let sums = &mut out.as_chunks_mut::<LANES>().0[..whole];
    for (at, origin) in origin.as_chunks::<LANES>().0[..whole].iter().enumerate() {
        let mut sum = sums[at];
        for (chunks, factor) in chunks.iter().zip(factors) {
            fetch(chunks[at].as_ptr().addr() + AHEAD_BYTES);
            for lane in 0..LANES {
                sum[lane] += term.of(chunks[at][lane].minus(origin[lane])) * factor;
            }
        }
        sums[at] = sum;
    }
    for j in whole * LANES..len {
        for (row, factor) in rows.iter().zip(factors) {
            out[j] += term.of(row[j].minus(origin[j])) * factor;
        }
    }
}

#[inline(always)]
pub(super) fn add_column_sums<T: Cell>(
    view: ArrayView2<T>,
    origin: &[f64],
    factors: &[f64],
    term: Term,
    out: &mut [f64],
) {
    let factors = &factors[..view.nrows()];
    if is_row_major(&view) {
        for (first, group) in (0..).step_by(ROWS).zip(factors.chunks(ROWS)) {
            match <[f64; ROWS]>::try_from(group) {
                Ok(group) if group.iter().all(|&factor| factor != 0.0) => {
                    add_rows(rows_from(view, first), origin, group, term, out);
                }
                _ => {
                    for (i, &factor) in (first..).zip(group).filter(|&(_, &factor)| factor != 0.0) {
                        add_rows([row_slice(view, i)], origin, [factor], term, out);
                    }
                }
            }
        }
        return;
    }
    for j in 0..view.ncols() {
        let column = view.column(j);
        let origin = origin[j];
        let weighted =
            |x: T, factor| if factor == 0.0 { 0.0 } else { term.of(x.minus(origin)) * factor };
        out[j] += match column.to_slice() {
            Some(column) => {
                sum_lines([column], factors, factors, |x, factor, _| weighted(x, factor))[0]
            }
            None => column.iter().zip(factors).map(|(&x, &f)| weighted(x, f)).sum(),
        };
    }
}
