//! Cross-products of many columns, as sums of outer products.
//!
//! A sliver of columns is copied row by row into the first-level cache, and every later column
//! streams past it. Unlike a library's product, this prefetches the next block as it goes and
//! keeps its sums in the order that it visits them.

use pulp::{Simd, WithSimd};

use super::block::Aligned;
use super::prefetch::{LINE_BYTES, fetch};
use super::{Block, Cells, ColumnsMut, Prefetch, SimdPath, Triangle, TwoWord, Workers, vectorised};
use crate::error::Result;

/// Rows between two prefetch ticks: one cache line of each streaming column.
const UNROLL: usize = 8;
const MOST_ROWS: usize = 256;
/// Streaming columns that stay in the second-level cache while every sliver passes them.
const BAND: usize = 672;

/// The vectors across a sliver and the columns in a stream. Their product is the number of sums,
/// which with the operands must leave a register spare, or the compiler spills one.
const fn tile_shape(registers: usize) -> (usize, usize) {
    if registers >= 32 { (3, 8) } else { (2, 6) }
}

pub(super) struct Slivers {
    path: SimdPath,
    /// The width of a sliver and of a stream.
    widths: (usize, usize),
    leading: usize,
    columns: usize,
    sliver: Aligned,
    sums: Aligned,
}

/// Those of a sliver and of a stream.
fn widths(path: SimdPath) -> (usize, usize) {
    let (vectors, columns) = tile_shape(path.registers());
    (vectors * path.lanes(), columns)
}

/// The first column of each sliver, with those of the streams that pass it.
fn schedule(
    (sliver, stream): (usize, usize),
    leading: usize,
    columns: usize,
) -> impl Iterator<Item = (usize, impl Iterator<Item = usize>)> {
    (0..columns).step_by(BAND).flat_map(move |start| {
        let end = columns.min(start + BAND);
        let streams = move |first: usize| {
            (first + start.saturating_sub(first).next_multiple_of(stream)..end).step_by(stream)
        };
        (0..leading.min(end)).step_by(sliver).map(move |first| (first, streams(first)))
    })
}

impl Slivers {
    /// A sliver of this many rows fills about half of the first-level cache.
    pub fn block_rows(path: SimdPath) -> usize {
        if widths(path).0 > 8 { MOST_ROWS / 2 } else { MOST_ROWS }
    }

    pub fn new(path: SimdPath, leading: usize, columns: usize) -> Self {
        let widths = widths(path);
        let tiles: usize =
            schedule(widths, leading, columns).map(|(_, streams)| streams.count()).sum();
        let sliver = Aligned::zeros(MOST_ROWS * widths.0);
        let sums = Aligned::zeros(tiles * widths.0 * widths.1);
        Self { path, widths, leading, columns, sliver, sums }
    }

    /// Adds every column's products with the leading ones.
    pub fn add(&mut self, block: &Block, ahead: &mut Prefetch) {
        self.path.run(SliverKernel { slivers: self, block, ahead });
    }

    pub fn add_to(&self, total: &mut Triangle, workers: &Workers) -> Result<()> {
        const ROWS_PER_JOB: usize = 256;

        workers.for_each(total.rows_mut().chunks_mut(ROWS_PER_JOB).enumerate(), |(job, rows)| {
            vectorised(
                #[inline(always)]
                || self.add_to_rows(job * ROWS_PER_JOB, rows),
            );
            Ok(())
        })
    }

    /// To some rows of a triangle, from `top` on.
    #[inline(always)]
    fn add_to_rows(&self, top: usize, rows: &mut [&mut [TwoWord]]) {
        const ROWS_AHEAD: usize = 12;

        let (sliver, stream) = self.widths;
        let bottom = top + rows.len();
        let mut tiles = self.sums.get().chunks(sliver * stream);
        for (first, streams) in schedule(self.widths, self.leading, self.columns) {
            for (start, tile) in streams.zip(&mut tiles) {
                for i in start.max(top)..bottom.min(start + stream) {
                    let line = &tile[(i - start) * sliver..][..sliver];
                    // Each line goes to another row, which no hardware would foresee.
                    let later = rows[(i + ROWS_AHEAD).min(bottom - 1) - top].as_ptr().addr();
                    for offset in (0..=2 * size_of_val(line)).step_by(LINE_BYTES) {
                        fetch(later + size_of::<TwoWord>() * first + offset);
                    }
                    let row = &mut *rows[i - top];
                    let end = row.len().min(self.leading);
                    row[first..end].iter_mut().zip(line).for_each(|(value, &sum)| *value += sum);
                }
            }
        }
    }
}

struct SliverKernel<'a> {
    slivers: &'a mut Slivers,
    block: &'a Block,
    ahead: &'a mut Prefetch,
}

impl WithSimd for SliverKernel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if tile_shape(S::REGISTER_COUNT) == (3, 8) {
            self.run::<S, 3, 8>(simd);
        } else {
            self.run::<S, 2, 6>(simd);
        }
    }
}

impl SliverKernel<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize, const N: usize>(self, simd: S) {
        let Slivers { widths, leading, columns, sliver, sums, .. } = self.slivers;
        let block = self.block;
        let groups = self.block.rows() / UNROLL;
        let tiles = S::as_mut_simd_f64s(sums.get_mut())
            .0
            .as_chunks_mut::<VECTORS>()
            .0
            .as_chunks_mut::<N>()
            .0;
        self.ahead.pace_over(tiles.len() * groups);
        let mut tiles = tiles.iter_mut();
        let mut ahead = std::mem::take(self.ahead);
        let zeros = [0.0; MOST_ROWS];

        for (first, streams) in schedule(*widths, *leading, *columns) {
            let packed = ColumnsMut { values: sliver.get_mut(), stride: widths.0 };
            block.by_column().read(
                first..(first + widths.0).min(*columns),
                0,
                &zeros[..block.rows()],
                packed,
            );
            let rows =
                &S::as_simd_f64s(sliver.get()).0.as_chunks::<VECTORS>().0.as_chunks::<UNROLL>().0
                    [..groups];
            for (i, totals) in streams.zip(&mut tiles) {
                let mut stream = [&[][..]; N];
                for (offset, column) in stream.iter_mut().enumerate() {
                    *column = &block.column(i + offset).as_chunks::<UNROLL>().0[..groups];
                }
                let mut tile = [[simd.splat_f64s(0.0); VECTORS]; N];
                // The next stream and this tile's sums would both miss the cache.
                let next = stream.map(|column| column.as_ptr().addr() + N * block.column_bytes());
                for line in (0..size_of_val(totals)).step_by(LINE_BYTES) {
                    fetch(totals.as_ptr().addr() + line);
                }
                for group in 0..groups {
                    ahead.tick();
                    for column in next {
                        fetch(column + group * LINE_BYTES);
                    }
                    for (step, row) in rows[group].iter().enumerate() {
                        for j in 0..N {
                            let factor = simd.splat_f64s(stream[j][group][step]);
                            for v in 0..VECTORS {
                                tile[j][v] = simd.mul_add_e_f64s(row[v], factor, tile[j][v]);
                            }
                        }
                    }
                }
                for j in 0..N {
                    for v in 0..VECTORS {
                        totals[j][v] = simd.add_f64s(totals[j][v], tile[j][v]);
                    }
                }
            }
        }
        *self.ahead = ahead;
    }
}
