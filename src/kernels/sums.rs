//! A view times a vector, from either side. These wait on memory, so several rows or columns are
//! taken at once, and fetched well ahead.

use std::any::TypeId;
use std::array::from_fn;

use ndarray::ArrayView2;

use super::cell::{is_row_major, row_slice, zip_line};
use super::prefetch::fetch;
use super::{Cell, short_rows, vectorised};

const LANES: usize = 4;
const LINES: usize = 4;
const AHEAD_BYTES: usize = 2048;
/// So many short rows stay in the first-level cache.
const SHORT_RUN: usize = 256;
const MOST_SHORT: usize = *short_rows::WIDTHS.end();

/// What a column sum adds up, given an entry's distance from the origin.
#[derive(Clone, Copy, PartialEq)]
pub enum Summand {
    Plain,
    Square,
    Absolute,
}

impl Summand {
    #[inline(always)]
    pub fn of(self, value: f64) -> f64 {
        match self {
            Self::Plain => value,
            Self::Square => value * value,
            Self::Absolute => value.abs(),
        }
    }
}

pub fn sum(values: &[f64]) -> f64 {
    sum_over([values], |[value]| value)
}

/// Adds up a `term` of some vectors' entries, over the length of the first. Partial sums spare each term
/// the wait for the one before.
#[inline(always)]
pub fn sum_over<const N: usize>(vectors: [&[f64]; N], term: impl Fn([f64; N]) -> f64) -> f64 {
    const PARTS: usize = LINES * LANES;
    let len = vectors[0].len();
    let runs = vectors.map(|vector| vector[..len].as_chunks::<PARTS>().0);
    let add_runs = || {
        vectorised(
            #[inline(always)]
            || {
                let mut parts = [0.0; PARTS];
                for run in 0..len / PARTS {
                    // `map` is not always inlined.
                    let mut entries = [&[0.0; PARTS]; N];
                    entries.iter_mut().zip(runs).for_each(|(entry, own)| *entry = &own[run]);
                    for (j, part) in parts.iter_mut().enumerate() {
                        *part += term(from_fn(|i| entries[i][j]));
                    }
                }
                parts.iter().sum()
            },
        )
    };
    let rest = (len - len % PARTS..len).map(|i| term(vectors.map(|vector| vector[i])));
    // Adding up empty parts would take a short vector longer than its own terms do.
    let of_runs = if len < PARTS { 0.0 } else { add_runs() };
    rest.fold(of_runs, |total, term| total + term)
}

/// The largest absolute value, or 0 if there is none.
pub fn largest_size(values: &[f64]) -> f64 {
    values.iter().fold(0.0, |most, value| value.abs().max(most))
}

/// The values of a view, if its rows are short and follow each other.
#[inline(always)]
fn short_values<T>(view: ArrayView2<'_, T>) -> Option<&[T]> {
    view.to_slice().filter(|_| short_rows::WIDTHS.contains(&view.ncols()))
}

#[inline(always)]
fn as_floats<T: Cell>(values: &[T]) -> Option<&[f64]> {
    (TypeId::of::<T>() == TypeId::of::<f64>()).then(|| bytemuck::cast_slice(values))
}

/// `add_column_sums` for short rows. Unless they are their own terms, those are written out a run at a time.
#[inline(always)]
fn add_short_column_sums<T: Cell>(
    values: &[T],
    origin: &[f64],
    factors: &[f64],
    term: Summand,
    out: &mut [f64],
) {
    let width = origin.len();
    let mut terms = Vec::new();
    for (values, factors) in values.chunks(SHORT_RUN * width).zip(factors.chunks(SHORT_RUN)) {
        let mut sums = [f64::NAN; MOST_SHORT];
        let sums = &mut sums[..width];
        if let Some(floats) = as_floats(values).filter(|_| term == Summand::Plain) {
            short_rows::write_column_sums(floats, origin, factors, sums);
        }
        // A row whose factor is 0 may hold NaN.
        if sums.iter().any(|sum| sum.is_nan()) {
            terms.resize(values.len(), 0.0);
            write_terms(values, origin, factors, term, &mut terms);
            short_rows::write_column_sums(&terms, &[0.0; MOST_SHORT][..width], factors, sums);
        }
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += *sum);
    }
}

/// Those of a run of short rows, with zeros for a row whose factor is 0.
#[inline(always)]
fn write_terms<T: Cell>(
    values: &[T],
    origin: &[f64],
    factors: &[f64],
    term: Summand,
    out: &mut [f64],
) {
    let width = origin.len();
    // With the origin repeated down the rows, they make one long loop.
    out[..width].copy_from_slice(origin);
    let mut filled = width;
    while filled < out.len() {
        out.copy_within(..filled.min(out.len() - filled), filled);
        filled *= 2;
    }
    for (out, x) in out.iter_mut().zip(values) {
        *out = term.of(x.minus(*out));
    }
    if out.iter().fold(false, |any, own| any | !own.is_finite()) {
        let rows = out.chunks_exact_mut(width).zip(factors);
        rows.filter(|&(_, &factor)| factor == 0.0).for_each(|(row, _)| row.fill(0.0));
    }
}

/// A product, or 0 if its factor is. A mask vectorises, where a choice between the two might become a branch.
#[inline(always)]
fn unless_zero(factor: f64, product: f64) -> f64 {
    f64::from_bits(product.to_bits() & u64::from(factor != 0.0).wrapping_neg())
}

#[inline(always)]
fn rows_from<T, const N: usize>(view: ArrayView2<'_, T>, first: usize) -> [&[T]; N] {
    let mut rows = [&[][..]; N];
    for (offset, row) in rows.iter_mut().enumerate() {
        *row = row_slice(view, first + offset);
    }
    rows
}

/// `Σⱼ term(i, line[j], a[j], b[j])` for each line i, in partial sums that stay in vector registers.
/// It fetches so many bytes `ahead`.
#[inline(always)]
fn sum_lines<T: Cell, const N: usize>(
    lines: [&[T]; N],
    a: &[f64],
    b: &[f64],
    ahead: usize,
    term: impl Fn(usize, T, f64, f64) -> f64,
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
        for (i, (sums, chunks)) in sums.iter_mut().zip(chunks).enumerate() {
            fetch(chunks[at].as_ptr().addr().wrapping_add(ahead));
            for lane in 0..LANES {
                sums[lane] += term(i, chunks[at][lane], a_chunks[at][lane], b_chunks[at][lane]);
            }
        }
    }
    // Seen through, the sums would be vectorised across the lines, with a shuffle for each value.
    let sums = std::hint::black_box(sums);
    let mut totals = [0.0; N];
    for (i, ((total, sums), line)) in totals.iter_mut().zip(sums).zip(lines).enumerate() {
        *total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
        for j in whole * LANES..len {
            *total += term(i, line[j], a[j], b[j]);
        }
    }
    totals
}

/// How many of the first columns can be taken in whole groups, and how far ahead to fetch them. What
/// follows a short column in memory is not read next.
#[inline(always)]
fn grouped_columns<T>(view: &ArrayView2<T>) -> (usize, usize) {
    const AHEAD_COLUMNS: usize = 16;

    let count = if view.strides()[0] == 1 { view.ncols() / LINES * LINES } else { 0 };
    let column_bytes = view.strides()[1].cast_unsigned().wrapping_mul(size_of::<T>());
    let is_short = view.nrows() * size_of::<T>() < 2 * AHEAD_BYTES;
    (count, if is_short { column_bytes.wrapping_mul(AHEAD_COLUMNS) } else { AHEAD_BYTES })
}

#[inline(always)]
pub(super) fn add_row_sums<T: Cell>(
    view: ArrayView2<T>,
    origin: &[f64],
    factors: &[f64],
    out: &mut [f64],
) {
    if let Some(values) = short_values(view).and_then(as_floats) {
        return short_rows::add_row_sums(values, &origin[..view.ncols()], factors, out);
    }
    if !is_row_major(&view) {
        let (grouped, ahead) = grouped_columns(&view);
        for first in (0..grouped).step_by(LINES) {
            let origin: [f64; LINES] = from_fn(|j| origin[first + j]);
            let factors = from_fn(|j| factors[first + j]);
            let term = |j: usize, x: T, _| x.minus(origin[j]);
            add_lines::<T, LINES>(
                rows_from(view.t(), first),
                None,
                factors,
                ahead,
                term,
                &mut out[..view.nrows()],
            );
        }
        for j in grouped..view.ncols() {
            let origin = origin[j];
            let factor = factors[j];
            zip_line(view.column(j), out, |out, x| *out += x.minus(origin) * factor);
        }
        return;
    }
    let term = |_, x: T, origin: f64, factor: f64| x.minus(origin) * factor;
    let (groups, rest) = out[..view.nrows()].as_chunks_mut::<LINES>();
    for (group, out) in groups.iter_mut().enumerate() {
        let sums: [f64; LINES] =
            sum_lines(rows_from(view, group * LINES), origin, factors, AHEAD_BYTES, term);
        out.iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
    for (i, out) in (groups.len() * LINES..).zip(rest) {
        *out += sum_lines([row_slice(view, i)], origin, factors, AHEAD_BYTES, term)[0];
    }
}

/// Adds `Σᵢ term(i, lines[i][j], a[j]) · factors[i]` to each `out[j]`. It fetches so many bytes `ahead`.
#[inline(always)]
fn add_lines<T: Cell, const N: usize>(
    lines: [&[T]; N],
    a: Option<&[f64]>,
    factors: [f64; N],
    ahead: usize,
    term: impl Fn(usize, T, f64) -> f64,
    out: &mut [f64],
) {
    let len = lines[0].len();
    let whole = len / LANES;
    let mut chunks = [&[][..]; N];
    for (chunks, line) in chunks.iter_mut().zip(lines) {
        *chunks = &line.as_chunks::<LANES>().0[..whole];
    }
    let a_chunks = a.map(|a| &a.as_chunks::<LANES>().0[..whole]);
    for (at, sums) in out.as_chunks_mut::<LANES>().0[..whole].iter_mut().enumerate() {
        let a = a_chunks.map_or([0.0; LANES], |a| a[at]);
        let mut sum = *sums;
        for (i, (chunks, factor)) in chunks.iter().zip(factors).enumerate() {
            fetch(chunks[at].as_ptr().addr().wrapping_add(ahead));
            for lane in 0..LANES {
                sum[lane] += term(i, chunks[at][lane], a[lane]) * factor;
            }
        }
        *sums = sum;
    }
    for j in whole * LANES..len {
        for (i, (line, factor)) in lines.iter().zip(factors).enumerate() {
            out[j] += term(i, line[j], a.map_or(0.0, |a| a[j])) * factor;
        }
    }
}

#[inline(always)]
pub(super) fn add_column_sums<T: Cell>(
    view: ArrayView2<T>,
    origin: &[f64],
    factors: &[f64],
    term: Summand,
    out: &mut [f64],
) {
    let factors = &factors[..view.nrows()];
    if let Some(values) = short_values(view) {
        return add_short_column_sums(values, &origin[..view.ncols()], factors, term, out);
    }
    if is_row_major(&view) {
        let term = |_, x: T, origin| term.of(x.minus(origin));
        for (first, group) in (0..).step_by(LINES).zip(factors.chunks(LINES)) {
            match <[f64; LINES]>::try_from(group) {
                Ok(group) if group.iter().all(|&factor| factor != 0.0) => {
                    add_lines(rows_from(view, first), Some(origin), group, AHEAD_BYTES, term, out);
                }
                _ => {
                    for (i, &factor) in (first..).zip(group).filter(|&(_, &factor)| factor != 0.0) {
                        add_lines(
                            [row_slice(view, i)],
                            Some(origin),
                            [factor],
                            AHEAD_BYTES,
                            term,
                            out,
                        );
                    }
                }
            }
        }
        return;
    }
    let weighted =
        |x: T, origin: f64, factor: f64| unless_zero(factor, term.of(x.minus(origin)) * factor);
    let (grouped, ahead) = grouped_columns(&view);
    for first in (0..grouped).step_by(LINES) {
        let origin: [f64; LINES] = from_fn(|j| origin[first + j]);
        let term = |j: usize, x, factor, _| weighted(x, origin[j], factor);
        let sums: [f64; LINES] =
            sum_lines(rows_from(view.t(), first), factors, factors, ahead, term);
        out[first..].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
    }
    for j in grouped..view.ncols() {
        let column = view.column(j);
        let term = |_, x, factor, _| weighted(x, origin[j], factor);
        out[j] += match column.to_slice() {
            Some(column) => sum_lines([column], factors, factors, ahead, term)[0],
            None => column.iter().zip(factors).map(|(&x, &f)| weighted(x, origin[j], f)).sum(),
        };
    }
}
