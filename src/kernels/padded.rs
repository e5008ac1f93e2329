//! Short rows side by side, and their sums by slot in float64.
//!
//! Each row is padded with zeros to whole vectors. A loop takes a strip of up to four of those from every
//! row, and so has no tail and keeps its sums in registers.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{ArrayView2, Axis};
use serde::{Deserialize, Serialize};

use super::prefetch::{AHEAD, fetch_near};
use super::{ColumnsMut, Prefetch, vectorised};
use crate::error::{Result, reserve, zeros};

/// It is the same on every machine, since sums travel between them.
const LANES: usize = 4;
/// The vectors of a row that one loop takes.
const STRIP: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C, align(32))]
struct Vector([f64; LANES]);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PaddedRows {
    count: usize,
    width: usize,
    vectors: Vec<Vector>,
}

/// Calls a loop for each strip of some rows, with the strip's first vector.
macro_rules! by_strips {
    ($rows:expr, $loop:ident($($argument:expr),*)) => {
        let vectors = $rows.vectors_per_row();
        for first in (0..vectors).step_by(STRIP) {
            vectorised(
                #[inline(always)]
                || match vectors - first {
                    1 => $loop::<1>(first, $($argument),*),
                    2 => $loop::<2>(first, $($argument),*),
                    3 => $loop::<3>(first, $($argument),*),
                    _ => $loop::<STRIP>(first, $($argument),*),
                },
            );
        }
    };
}

impl Vector {
    const ZERO: Self = Self([0.0; LANES]);

    #[inline(always)]
    fn plus(self, factor: f64, term: Self) -> Self {
        Self(plus(self.0, factor, term.0))
    }
}

/// `sum + factor · term`, in each lane.
#[inline(always)]
pub fn plus(sum: [f64; LANES], factor: f64, term: [f64; LANES]) -> [f64; LANES] {
    from_fn(
        #[inline(always)]
        |lane| sum[lane] + factor * term[lane],
    )
}

impl PaddedRows {
    pub fn zeros(count: usize, width: usize) -> Result<Self> {
        Ok(Self { count, width, vectors: zeros(count.saturating_mul(width.div_ceil(LANES)))? })
    }

    /// Takes another shape in the same memory. Every row must then be written.
    pub fn reshape(&mut self, count: usize, width: usize) -> Result<()> {
        self.width = width;
        self.lengthen(count)
    }

    /// Adds rows of zeros, up to this count.
    pub fn lengthen(&mut self, count: usize) -> Result<()> {
        let len = count * self.vectors_per_row();
        let more = len.saturating_sub(self.vectors.len());
        reserve(&mut self.vectors, more)?;
        self.vectors.resize(len, Vector::ZERO);
        self.count = count;
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    fn vectors_per_row(&self) -> usize {
        self.width.div_ceil(LANES)
    }

    #[inline(always)]
    fn stride(&self) -> usize {
        LANES * self.vectors_per_row()
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[f64] {
        &cast_slice(&self.vectors)[i * self.stride()..][..self.width]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, i: usize) -> &mut [f64] {
        let start = i * self.stride();
        &mut cast_slice_mut(&mut self.vectors)[start..][..self.width]
    }

    /// The entries from this row and column on, as a place to write their transpose.
    pub fn transposed_at(&mut self, row: usize, column: usize) -> ColumnsMut<'_> {
        let stride = self.stride();
        let values = cast_slice_mut(&mut self.vectors).get_mut(row * stride + column..);
        ColumnsMut { values: values.unwrap_or_default(), stride }
    }

    pub fn view(&self) -> ArrayView2<'_, f64> {
        let padded = ArrayView2::from_shape((self.count, self.stride()), cast_slice(&self.vectors));
        padded.expect("it was sized so").split_at(Axis(1), self.width).0
    }

    pub fn matrix(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(cast_slice(&self.vectors), self.count, self.stride())
            .subcols(0, self.width)
    }

    /// Adds to one row a multiple of another's.
    #[inline(always)]
    pub fn add_row(&mut self, i: usize, factor: f64, other: &Self, j: usize) {
        let len = self.vectors_per_row();
        for (sum, &term) in
            self.vectors[i * len..][..len].iter_mut().zip(&other.vectors[j * len..][..len])
        {
            *sum = sum.plus(factor, term);
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (sum, &term) in self.vectors.iter_mut().zip(&other.vectors) {
            *sum = sum.plus(1.0, term);
        }
    }

    /// Multiplies each row by its factor. One of 0 also clears a NaN.
    pub fn scale(&mut self, factors: &[f64]) {
        by_strips!(self, scale(self, factors));
    }

    /// Adds each of the `rows`, times its factor, to the one here at `step` times its slot plus `offset`.
    /// A slot past the end is skipped.
    pub fn add_to_slots(
        &mut self,
        [step, offset]: [usize; 2],
        slots: &[u32],
        factors: &[f64],
        rows: &Self,
    ) {
        let len = self.vectors_per_row();
        let sums = self.vectors.get_mut(offset * len..).unwrap_or_default();
        by_strips!(rows, add_to_slots(sums, step * len, slots, factors, rows));
    }

    /// The same where row i has the slots and factors from `starts[i]` up to `starts[i + 1]`.
    pub fn add_to_several(
        &mut self,
        starts: &[usize],
        slots: &[u32],
        factors: &[f64],
        rows: &Self,
    ) {
        by_strips!(rows, add_to_several(self, starts, slots, factors, rows));
    }

    /// Writes some rows: those of a `run`, plus the row of the `table` at each of their slots. A slot past the end
    /// is skipped.
    pub fn write(
        &mut self,
        rows: Range<usize>,
        run: &ColumnRun,
        slots: &[Vec<u32>],
        table: &Self,
        ahead: &mut Prefetch,
    ) {
        ahead.pace_over(rows.len() * self.vectors_per_row().div_ceil(STRIP));
        by_strips!(self, write(self, rows.clone(), run, slots, table, ahead));
    }

    /// The squares of the entries of its product with a matrix.
    pub fn squared_products(&self, matrix: &Self) -> Result<Self> {
        /// A library's product would spend a smaller matrix in its edge cases.
        const MOST_WIDTH: usize = 24;
        let mut out = Self::zeros(self.count, matrix.width)?;
        if self.width <= MOST_WIDTH {
            by_strips!(matrix, squared_products(self, matrix, &mut out));
            return Ok(out);
        }
        let stride = out.stride();
        let values = cast_slice_mut::<_, f64>(&mut out.vectors);
        let products = MatMut::from_row_major_slice_mut(values, self.count, stride)
            .subcols_mut(0, matrix.width);
        matmul(products, Accum::Replace, self.matrix(), matrix.matrix(), 1.0, Par::Seq);
        for x in values {
            *x *= *x;
        }
        Ok(out)
    }

    /// Each row's sum of its squared entries, each times its entry in the one row of `scales`.
    pub fn scaled_squares(&self, scales: &Self) -> Vec<f64> {
        let mut sums = vec![0.0; self.count];
        by_strips!(self, add_scaled_squares(self, scales, &mut sums));
        sums
    }

    /// Each row's largest entry, and at least 0.
    pub fn maxima(&self) -> Vec<f64> {
        let mut maxima = vec![0.0; self.count];
        by_strips!(self, raise_to_maxima(self, &mut maxima));
        maxima
    }
}

/// A few rows by column, on their way to `PaddedRows`. Each is a constant row, plus its own values in some columns.
pub struct ColumnRun {
    constant: PaddedRows,
    /// A column of zeros, and then those that vary.
    columns: Vec<[f64; Self::STRIDE]>,
    /// For each entry of a row, its place among those.
    places: Vec<usize>,
}

impl ColumnRun {
    /// They stay in the first-level cache.
    pub const ROWS: usize = 256;
    /// The extra line keeps the columns from competing for the same cache sets.
    const STRIDE: usize = Self::ROWS + 8;

    pub fn new(constant: &[f64], varying: impl Iterator<Item = usize>) -> Result<Self> {
        let mut row = PaddedRows::zeros(1, constant.len())?;
        row.row_mut(0).copy_from_slice(constant);
        let mut places = vec![0; row.stride()];
        let mut count = 1;
        for column in varying {
            places[column] = count;
            count += 1;
        }
        Ok(Self { constant: row, columns: vec![[0.0; Self::STRIDE]; count], places })
    }

    /// The columns that vary, from this one on.
    pub fn columns_from(&mut self, first: usize) -> ColumnsMut<'_> {
        ColumnsMut {
            values: self.columns[self.places[first]..].as_flattened_mut(),
            stride: Self::STRIDE,
        }
    }
}

/// Fetches the strip at a slot.
#[inline(always)]
fn fetch<const N: usize>(table: &[Vector], stride: usize, slot: Option<&u32>) {
    if let Some(&slot) = slot {
        let strip = table.as_ptr().wrapping_add(slot as usize * stride);
        fetch_near(strip.addr());
        if N > 2 {
            fetch_near(strip.wrapping_add(2).addr());
        }
        if N > 1 {
            fetch_near(strip.wrapping_add(N - 1).addr());
        }
    }
}

#[inline(always)]
fn strip<const N: usize>(vectors: &[Vector], start: usize) -> &[Vector; N] {
    &vectors[start..start + N].as_chunks().0[0]
}

#[inline(always)]
fn strip_mut<const N: usize>(vectors: &mut [Vector], start: usize) -> &mut [Vector; N] {
    &mut vectors[start..start + N].as_chunks_mut().0[0]
}

#[inline(always)]
fn strip_plus<const N: usize>(
    mut sums: [Vector; N],
    factor: f64,
    terms: [Vector; N],
) -> [Vector; N] {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = sum.plus(factor, term);
    }
    sums
}

#[inline(always)]
fn scale<const N: usize>(first: usize, rows: &mut PaddedRows, factors: &[f64]) {
    let len = rows.vectors_per_row();
    for (row, &factor) in rows.vectors.chunks_exact_mut(len).zip(factors) {
        let own = strip_mut::<N>(row, first);
        *own = if factor == 0.0 {
            [Vector::ZERO; N]
        } else {
            strip_plus([Vector::ZERO; N], factor, *own)
        };
    }
}

#[inline(always)]
fn add_to_slots<const N: usize>(
    first: usize,
    sums: &mut [Vector],
    stride: usize,
    slots: &[u32],
    factors: &[f64],
    rows: &PaddedRows,
) {
    let len = rows.vectors_per_row();
    let sums = sums.get_mut(first..).unwrap_or_default();
    let mut rest = &rows.vectors[..];
    for (i, (&slot, &factor)) in slots.iter().zip(factors).enumerate() {
        let row;
        (row, rest) = rest.split_at(len);
        let row = *strip::<N>(row, first);
        fetch::<N>(sums, stride, slots.get(i + AHEAD));
        let start = slot as usize * stride;
        if start + N <= sums.len() {
            let sum = strip_mut(sums, start);
            *sum = strip_plus(*sum, factor, row);
        }
    }
}

#[inline(always)]
fn add_to_several<const N: usize>(
    first: usize,
    sums: &mut PaddedRows,
    starts: &[usize],
    slots: &[u32],
    factors: &[f64],
    rows: &PaddedRows,
) {
    let len = rows.vectors_per_row();
    let sums = sums.vectors.get_mut(first..).unwrap_or_default();
    for (row, span) in rows.vectors.chunks_exact(len).zip(starts.windows(2)) {
        let row = *strip::<N>(row, first);
        for at in span[0]..span[1] {
            fetch::<N>(sums, len, slots.get(at + AHEAD));
            let sum = strip_mut(sums, slots[at] as usize * len);
            *sum = strip_plus(*sum, factors[at], row);
        }
    }
}

#[inline(always)]
fn add_scaled_squares<const N: usize>(
    first: usize,
    rows: &PaddedRows,
    scales: &PaddedRows,
    sums: &mut [f64],
) {
    let scales = *strip::<N>(&scales.vectors, first);
    for (row, sum) in rows.vectors.chunks_exact(rows.vectors_per_row()).zip(sums) {
        let mut lanes = [0.0; LANES];
        for (Vector(entries), Vector(scales)) in strip::<N>(row, first).iter().zip(scales) {
            for lane in 0..LANES {
                lanes[lane] += entries[lane] * entries[lane] * scales[lane];
            }
        }
        *sum += (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    }
}

#[inline(always)]
fn write<const N: usize>(
    first: usize,
    out: &mut PaddedRows,
    rows: Range<usize>,
    run: &ColumnRun,
    slots: &[Vec<u32>],
    table: &PaddedRows,
    ahead: &mut Prefetch,
) {
    let len = out.vectors_per_row();
    let places = &run.places.as_chunks::<LANES>().0[first..];
    let columns: [_; N] = from_fn(|vector| places[vector].map(|place| &run.columns[place]));
    let constant = *strip::<N>(&run.constant.vectors, first);
    let table = table.vectors.get(first..).unwrap_or_default();
    let out = &mut out.vectors[rows.start * len..rows.end * len];
    let mut own_ahead = std::mem::take(ahead);
    for (i, out) in (0..ColumnRun::ROWS).zip(out.chunks_exact_mut(len)) {
        let out = strip_mut::<N>(out, first);
        own_ahead.tick();
        let mut row = constant;
        for (vector, [a, b, c, d]) in row.iter_mut().zip(&columns) {
            *vector = vector.plus(1.0, Vector([a[i], b[i], c[i], d[i]]));
        }
        for slots in slots {
            fetch::<N>(table, len, slots.get(rows.start + i + AHEAD));
            let start = slots[rows.start + i] as usize * len;
            if start + N <= table.len() {
                row = strip_plus(row, 1.0, *strip(table, start));
            }
        }
        *out = row;
    }
    *ahead = own_ahead;
}

#[inline(always)]
fn squared_products<const N: usize>(
    first: usize,
    rows: &PaddedRows,
    matrix: &PaddedRows,
    out: &mut PaddedRows,
) {
    let len = matrix.vectors_per_row();
    let strips: Vec<[Vector; N]> =
        matrix.vectors.chunks_exact(len).map(|row| *strip(row, first)).collect();
    let rows = cast_slice::<_, f64>(&rows.vectors).chunks_exact(rows.stride());
    for (row, out) in rows.zip(out.vectors.chunks_exact_mut(len)) {
        let out = strip_mut::<N>(out, first);
        let mut sums = [Vector::ZERO; N];
        for (&terms, &x) in strips.iter().zip(row) {
            sums = strip_plus(sums, x, terms);
        }
        for (out, Vector(sum)) in out.iter_mut().zip(sums) {
            *out = Vector([sum[0] * sum[0], sum[1] * sum[1], sum[2] * sum[2], sum[3] * sum[3]]);
        }
    }
}

#[inline(always)]
fn raise_to_maxima<const N: usize>(first: usize, rows: &PaddedRows, maxima: &mut [f64]) {
    // Unlike `f64::max`, this is one instruction.
    let larger = |a: f64, b: f64| if b > a { b } else { a };
    for (row, maximum) in rows.vectors.chunks_exact(rows.vectors_per_row()).zip(maxima) {
        let row = strip::<N>(row, first);
        let mut lanes = [*maximum; LANES];
        for Vector(entries) in row {
            for (lane, &entry) in lanes.iter_mut().zip(entries) {
                *lane = larger(*lane, entry);
            }
        }
        *maximum = larger(larger(lanes[0], lanes[2]), larger(lanes[1], lanes[3]));
    }
}
