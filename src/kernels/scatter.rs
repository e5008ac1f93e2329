//! Adds rows to the sums of their slots.

use std::array::from_fn;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use pulp::{Simd, WithSimd};

use super::prefetch::{LINE_BYTES, fetch_near};
use super::simd::two_sum;
use super::{Prefetch, SimdPath, vectorised};

/// How many rows ahead a slot's sums are fetched.
const AHEAD: usize = 12;
/// Sums larger than this are seldom in cache.
const CACHED: usize = 1 << 16;

/// The start of a row is fetched, and the hardware follows on from there.
const MOST_FETCHED_BYTES: usize = 4 * LINE_BYTES;

/// In two words. Every row is `width` values.
pub struct Scatter<'a> {
    pub width: usize,
    /// For each slot, a row of high words and then one of low words.
    pub sums: &'a mut [f64],
    pub slots: &'a [usize],
    /// The rows' high words, and their low ones if it `is_exact`.
    pub terms: [&'a [f64]; 2],
    /// Keeps the low words small. Otherwise their own rounding costs a long sum its last few digits.
    pub is_exact: bool,
    pub ahead: &'a mut Prefetch,
}

impl Scatter<'_> {
    /// Pads a row to whole vectors, and a slot's sums to whole cache lines.
    pub fn width_for(columns: usize) -> usize {
        columns.next_multiple_of(SimdPath::active().lanes().max(4))
    }

    pub fn run(self) {
        SimdPath::active().run(self);
    }
}

impl WithSimd for Scatter<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The commonest widths are compiled without their loops.
        match (self.width, self.is_exact) {
            (4, false) => self.add_rows(simd, 4, false),
            (8, false) => self.add_rows(simd, 8, false),
            (4, true) => self.add_rows(simd, 4, true),
            (8, true) => self.add_rows(simd, 8, true),
            (width, is_exact) => self.add_rows(simd, width, is_exact),
        }
    }
}

impl Scatter<'_> {
    #[inline(always)]
    fn add_rows<S: Simd>(self, simd: S, width: usize, is_exact: bool) {
        let is_cached = self.sums.len() <= CACHED;
        let first = self.sums.as_ptr().addr();
        let bytes = 2 * width * size_of::<f64>();
        let width = width.div_ceil(S::F64_LANES);
        let sums = S::as_mut_simd_f64s(self.sums).0;
        let highs = S::as_simd_f64s(self.terms[0]).0;
        let lows = S::as_simd_f64s(self.terms[1]).0;
        let mut ahead = std::mem::take(self.ahead);
        let rows = self.slots.iter().zip(highs.chunks_exact(width).zip(lows.chunks_exact(width)));
        for (i, (&slot, (high, low))) in rows.enumerate() {
            if let Some(later) = self.slots.get(i + AHEAD).filter(|_| !is_cached) {
                (0..bytes.min(MOST_FETCHED_BYTES))
                    .step_by(LINE_BYTES)
                    .for_each(|line| fetch_near(first + bytes * later + line));
            }
            ahead.tick();
            let (sums, errors) = sums[2 * width * slot..][..2 * width].split_at_mut(width);
            for ((sum, errors), (&high, &low)) in
                sums.iter_mut().zip(errors).zip(high.iter().zip(low))
            {
                let (rounded, error) = two_sum(simd, *sum, high);
                *errors = simd
                    .add_f64s(*errors, if is_exact { simd.add_f64s(error, low) } else { error });
                *sum = rounded;
                if is_exact {
                    *sum = simd.add_f64s(rounded, *errors);
                    *errors = simd.sub_f64s(*errors, simd.sub_f64s(*sum, rounded));
                }
            }
        }
        *self.ahead = ahead;
    }
}

/// Adds each of the `rows`, times its factor, to the sums at `stride` times its slot, in float64.
/// A slot past the end is skipped.
pub fn add_to_slots(sums: &mut [f64], stride: usize, slots: &[u32], factors: &[f64], rows: &[f64]) {
    let ahead = slots_to_fetch(slots, stride);
    with_size(
        rows.len() / slots.len(),
        #[inline(always)]
        |size| {
            for (i, row) in rows.chunks_exact(size).enumerate() {
                fetch_slot(sums, stride, ahead.get(i));
                let start = slots[i] as usize * stride;
                if let Some(sums) = sums.get_mut(start..start + size) {
                    add_row(sums, factors[i], row);
                }
            }
        },
    );
}

/// Adds to each of the `rows` the row of the `table` at its slot. A slot past the end is skipped.
pub fn add_from_slots(rows: &mut [f64], slots: &[u32], table: &[f64]) {
    let ahead = slots_to_fetch(slots, rows.len() / slots.len());
    with_size(
        rows.len() / slots.len(),
        #[inline(always)]
        |size| {
            for (i, row) in rows.chunks_exact_mut(size).enumerate() {
                fetch_slot(table, size, ahead.get(i));
                let start = slots[i] as usize * size;
                if let Some(terms) = table.get(start..start + size) {
                    add_row(row, 1.0, terms);
                }
            }
        },
    );
}

/// For each of the `rows`, writes the squares of a matrix times it. A NaN becomes 0. The matrix's rows
/// must be a multiple of 4.
pub fn squared_products(matrix: MatRef<f64>, rows: &[f64], out: &mut [f64]) {
    /// A library's product would spend a matrix up to this size in its edge cases.
    const SMALL_HEIGHT: usize = 8;
    const SMALL_WIDTH: usize = 16;
    let (height, width) = matrix.shape();
    let square = |x: f64| if x.is_nan() { 0.0 } else { x * x };
    if height > SMALL_HEIGHT || width > SMALL_WIDTH {
        let count = out.len() / height;
        let products = MatMut::from_column_major_slice_mut(out, height, count);
        matmul(
            products,
            Accum::Replace,
            matrix,
            MatRef::from_column_major_slice(rows, width, count),
            1.0,
            Par::Seq,
        );
        return vectorised(
            #[inline(always)]
            || {
                for x in out {
                    *x = square(*x);
                }
            },
        );
    }
    for top in (0..height).step_by(4) {
        let columns: Vec<[f64; 4]> =
            matrix.col_iter().map(|own| from_fn(|i| own[top + i])).collect();
        with_size(
            width,
            #[inline(always)]
            |width| {
                for (row, out) in rows.chunks_exact(width).zip(out.chunks_exact_mut(height)) {
                    let mut sums = [0.0; 4];
                    for (column, x) in columns[..width].iter().zip(row) {
                        sums = from_fn(|i| sums[i] + column[i] * x);
                    }
                    out[top..top + 4].copy_from_slice(&sums.map(square));
                }
            },
        );
    }
}

/// With a constant size, a short row needs no loop.
#[inline(always)]
fn with_size(size: usize, mut loops: impl FnMut(usize)) {
    vectorised(
        #[inline(always)]
        || match size {
            1 => loops(1),
            2 => loops(2),
            3 => loops(3),
            4 => loops(4),
            5 => loops(5),
            6 => loops(6),
            7 => loops(7),
            8 => loops(8),
            _ => loops(size),
        },
    );
}

/// For each row, the slot to fetch meanwhile. There are none if the slots lie close together, as sorted ones do.
fn slots_to_fetch(slots: &[u32], stride: usize) -> &[u32] {
    let widen = |(least, most): (u32, u32), &slot: &u32| (least.min(slot), most.max(slot));
    let (least, most) = vectorised(
        #[inline(always)]
        || slots.iter().fold((u32::MAX, 0), widen),
    );
    let is_cached = most.saturating_sub(least) as usize * stride <= CACHED;
    slots.get(AHEAD..).filter(|_| !is_cached).unwrap_or_default()
}

/// Fetches the start of a slot's row.
#[inline(always)]
fn fetch_slot(table: &[f64], stride: usize, slot: Option<&u32>) {
    if let Some(&slot) = slot {
        let bytes = stride * size_of::<f64>();
        let row = table.as_ptr().addr().wrapping_add(bytes * slot as usize);
        // The row may start at the last float of a line.
        (0..bytes.min(MOST_FETCHED_BYTES) + LINE_BYTES - size_of::<f64>())
            .step_by(LINE_BYTES)
            .for_each(|line| fetch_near(row.wrapping_add(line)));
    }
}

/// Rows are short, so they go four at a time, where a vectorised loop would spend them in its tail.
#[inline(always)]
fn add_row(sums: &mut [f64], factor: f64, row: &[f64]) {
    let (sums, last_sums) = sums.as_chunks_mut::<4>();
    let (row, last) = row.as_chunks::<4>();
    for (sums, row) in sums.iter_mut().zip(row) {
        *sums = from_fn(|j| sums[j] + factor * row[j]);
    }
    last_sums.iter_mut().zip(last).take(3).for_each(|(sum, x)| *sum += factor * x);
}
