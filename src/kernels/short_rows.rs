//! The products of `sums.rs` for contiguous rows of a few values.
//!
//! Loops along such rows would spend their time in their ends. With a constant width they unroll, and
//! several rows share each vector.

use std::array::from_fn;
use std::ops::RangeInclusive;

use super::prefetch::{LINE_BYTES, fetch};
use super::vectorised;

pub(super) const WIDTHS: RangeInclusive<usize> = 2..=12;
/// The rows that are taken together.
const GROUP: usize = 4;
const AHEAD_BYTES: usize = 4096;

macro_rules! for_width {
    ($width:expr, $kernel:ident $arguments:tt) => {
        for_width!($width, $kernel $arguments, 2 3 4 5 6 7 8 9 10 11 12)
    };
    ($width:expr, $kernel:ident $arguments:tt, $($each:literal)*) => {
        match $width {
            $($each => vectorised(#[inline(always)] || $kernel::<$each> $arguments),)*
            _ => unreachable!("the callers keep to `WIDTHS`"),
        }
    };
}

/// Adds `Σⱼ (x[i, j] - origin[j]) · factors[j]` to each `out[i]`.
pub(super) fn add_row_sums(values: &[f64], origin: &[f64], factors: &[f64], out: &mut [f64]) {
    for_width!(origin.len(), row_sums(values, origin, factors, out));
}

/// Writes `Σᵢ (x[i, j] - origin[j]) · factors[i]` to each `out[j]`.
pub(super) fn write_column_sums(values: &[f64], origin: &[f64], factors: &[f64], out: &mut [f64]) {
    for_width!(origin.len(), column_sums(values, origin, factors, out));
}

#[inline(always)]
fn fetch_after<const WIDTH: usize>(rows: &[[f64; WIDTH]; GROUP]) {
    for line in 0..size_of_val(rows).div_ceil(LINE_BYTES) {
        fetch(rows.as_ptr().addr().wrapping_add(AHEAD_BYTES + line * LINE_BYTES));
    }
}

#[inline(always)]
fn row_sums<const WIDTH: usize>(values: &[f64], origin: &[f64], factors: &[f64], out: &mut [f64]) {
    let origin: [f64; WIDTH] = from_fn(|j| origin[j]);
    let factors: [f64; WIDTH] = from_fn(|j| factors[j]);
    let (groups, rest) = values.as_chunks::<WIDTH>().0.as_chunks::<GROUP>();
    let (of_groups, of_rest) = out.split_at_mut(GROUP * groups.len());
    for (rows, out) in groups.iter().zip(of_groups.as_chunks_mut::<GROUP>().0) {
        fetch_after(rows);
        let mut sums = *out;
        for i in 0..GROUP {
            sums[i] += row_sum(&rows[i], &origin, &factors);
        }
        *out = sums;
    }
    for (row, out) in rest.iter().zip(of_rest) {
        *out += row_sum(row, &origin, &factors);
    }
}

/// In the order of `sum_lines`, so that every dtype and stride gives the same bits.
#[inline(always)]
fn row_sum<const WIDTH: usize>(
    row: &[f64; WIDTH],
    origin: &[f64; WIDTH],
    factors: &[f64; WIDTH],
) -> f64 {
    let whole = WIDTH / 4 * 4;
    // Adding to this zero costs nothing.
    let mut sums = [-0.0; 4];
    for j in 0..whole {
        sums[j % 4] += (row[j] - origin[j]) * factors[j];
    }
    let mut total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for j in whole..WIDTH {
        total += (row[j] - origin[j]) * factors[j];
    }
    total
}

#[inline(always)]
fn column_sums<const WIDTH: usize>(
    values: &[f64],
    origin: &[f64],
    factors: &[f64],
    out: &mut [f64],
) {
    let origin: [f64; WIDTH] = from_fn(|j| origin[j]);
    let (groups, rest) = values.as_chunks::<WIDTH>().0.as_chunks::<GROUP>();
    let (of_groups, of_rest) = factors.as_chunks::<GROUP>();
    let mut sums = [[0.0; WIDTH]; GROUP];
    for (rows, factors) in groups.iter().zip(of_groups) {
        fetch_after(rows);
        for i in 0..GROUP {
            for j in 0..WIDTH {
                sums[i][j] += (rows[i][j] - origin[j]) * factors[i];
            }
        }
    }
    // Seen through, the sums would be vectorised with a shuffle for each value.
    let mut sums = std::hint::black_box(sums);
    for ((sums, row), factor) in sums.iter_mut().zip(rest).zip(of_rest) {
        for j in 0..WIDTH {
            sums[j] += (row[j] - origin[j]) * factor;
        }
    }
    for (j, out) in out[..WIDTH].iter_mut().enumerate() {
        *out = (sums[0][j] + sums[2][j]) + (sums[1][j] + sums[3][j]);
    }
}
