//! Cross-products of a few columns, straight from the caller's memory.
//!
//! With so little arithmetic, a fit waits on memory. So a few dozen rows are taken at a time, and
//! the next are fetched all the while. A row's lane and its turn depend only on its position, so
//! every layout gives the same bits.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::prefetch::{LINE_BYTES, fetch_near};
use super::shuffle::deal;
use super::{Aligned, Block, Prefetch, SimdPath, Triangle};

/// The vectors of each column that are taken together.
const DEPTH: usize = 4;
/// Of all the columns together.
const AHEAD_BYTES: usize = 8192;
const MOST_LANES: usize = 8;

/// Columns of float64 that can be read in place.
pub enum Lines<'a> {
    Columns(Vec<&'a [f64]>),
    /// All but the last column by row, and then the last.
    Rows(&'a [f64], &'a [f64]),
}

pub struct Narrow {
    path: SimdPath,
    width: usize,
    /// For each column, a vector of its partial sums and then one for each product up to its square.
    totals: Aligned,
    /// The same for one block, which keeps the rounding small.
    sums: Aligned,
    values: Aligned,
}

impl Narrow {
    pub const WIDTHS: Range<usize> = 2..23;
    pub const BLOCK_ROWS: usize = 512;
    /// Whole vectors are loaded from each row, so this many rows must follow those that are added.
    pub const SPARE_ROWS: usize = MOST_LANES;

    pub fn new(path: SimdPath, width: usize) -> Self {
        let [totals, sums] = [(); 2].map(|()| Aligned::zeros(width * (width + 3) / 2 * MOST_LANES));
        Self {
            path,
            width,
            totals,
            sums,
            values: Aligned::zeros((width + MOST_LANES) * DEPTH * MOST_LANES),
        }
    }

    /// Adds some rows less the origin. Their count is a multiple of `Block::ROW_MULTIPLE`.
    pub fn add(&mut self, lines: &Lines, rows: Range<usize>, origin: &[f64]) {
        self.path.run(Pass { narrow: self, lines, rows, origin, ahead: &mut Prefetch::default() });
    }

    /// Adds a block's columns after its first.
    pub fn add_block(&mut self, block: &Block, ahead: &mut Prefetch) {
        let lines = &Lines::Columns((1..block.columns()).map(|j| block.column(j)).collect());
        self.path.run(Pass {
            narrow: self,
            lines,
            rows: 0..block.rows(),
            origin: &[0.0; Self::WIDTHS.end],
            ahead,
        });
    }

    /// The products of a column of ones and then these columns.
    pub fn finish(&self, rows: usize, leading: usize) -> Triangle {
        let (mut total, lanes) = (Triangle::zeros(leading, self.width + 1), self.path.lanes());
        let sum = |i: usize, j: usize| {
            self.totals.get()[(i * (i + 1) / 2 + j - 1) * lanes..][..lanes].iter().sum()
        };
        total.update(|i, j, product| product.hi = if i == 0 { rows as f64 } else { sum(i, j) });
        total
    }
}

struct Pass<'a> {
    narrow: &'a mut Narrow,
    lines: &'a Lines<'a>,
    rows: Range<usize>,
    origin: &'a [f64],
    ahead: &'a mut Prefetch,
}

impl WithSimd for Pass<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self { narrow, lines, rows, origin, ahead }, step) = (self, DEPTH * S::F64_LANES);
        let (width, zero) = (narrow.width, simd.splat_f64s(0.0));
        let [totals, sums, values] = [&mut narrow.totals, &mut narrow.sums, &mut narrow.values]
            .map(|floats| S::as_mut_simd_f64s(floats.get_mut()).0);
        let values = values.as_chunks_mut::<DEPTH>().0;
        let lead = (AHEAD_BYTES / size_of::<f64>() / width).next_multiple_of(step).max(2 * step);
        ahead.spread_over(rows.len() / step * width);
        for start in rows.clone().step_by(Narrow::BLOCK_ROWS) {
            for first in (start..rows.end.min(start + Narrow::BLOCK_ROWS)).step_by(step) {
                if let Lines::Rows(by_row, _) = lines {
                    transpose(simd, &by_row[first * (width - 1)..], width - 1, values);
                }
                let mut rest = &mut sums[..];
                for (i, &origin) in origin[..width].iter().enumerate() {
                    let (own, later) = match lines {
                        Lines::Rows(by_row, _) if i < width - 1 => (
                            values[i],
                            by_row.as_ptr().wrapping_add((first + lead) * (width - 1) + i * step),
                        ),
                        Lines::Rows(_, column) => vectors::<S>(column, first, lead),
                        Lines::Columns(columns) => vectors::<S>(columns[i], first, lead),
                    };
                    ahead.tick();
                    for line in (0..size_of_val(&own)).step_by(LINE_BYTES) {
                        fetch_near(later.addr() + line);
                    }
                    let origin = simd.splat_f64s(origin);
                    let [a, b, c, d] = own;
                    let [a, b, c, d] = [
                        simd.sub_f64s(a, origin),
                        simd.sub_f64s(b, origin),
                        simd.sub_f64s(c, origin),
                        simd.sub_f64s(d, origin),
                    ];
                    values[i] = [a, b, c, d];
                    let row;
                    (row, rest) = rest.split_at_mut(i + 2);
                    row[0] = simd
                        .add_f64s(row[0], simd.add_f64s(simd.add_f64s(a, b), simd.add_f64s(c, d)));
                    for (sum, other) in row[1..].iter_mut().zip(&*values) {
                        let half = simd.mul_add_e_f64s(
                            b,
                            other[1],
                            simd.mul_add_e_f64s(a, other[0], *sum),
                        );
                        *sum = simd.mul_add_e_f64s(
                            d,
                            other[3],
                            simd.mul_add_e_f64s(c, other[2], half),
                        );
                    }
                }
            }
            for (total, sum) in totals.iter_mut().zip(&mut sums[..width * (width + 3) / 2]) {
                *total = simd.add_f64s(*total, std::mem::replace(sum, zero));
            }
        }
    }
}

/// A column's next vectors, and the address of those `lead` rows on.
#[inline(always)]
fn vectors<S: Simd>(column: &[f64], first: usize, lead: usize) -> ([S::f64s; DEPTH], *const f64) {
    let values = &column[first..][..DEPTH * S::F64_LANES];
    (S::as_simd_f64s(values).0.as_chunks().0[0], values.as_ptr().wrapping_add(lead))
}

#[inline(always)]
fn transpose<S: Simd>(simd: S, by_row: &[f64], width: usize, out: &mut [[S::f64s; DEPTH]]) {
    macro_rules! deal {
        ($first:expr, $count:expr, $stride:expr, $kept:expr) => {
            for k in 0..DEPTH {
                let columns =
                    deal(simd, &by_row[k * S::F64_LANES * width + $first..], $count, $stride);
                for (out, column) in out[$first..][..$kept].iter_mut().zip(columns) {
                    out[k] = column;
                }
            }
        };
    }
    // Spelled out, so that no shuffle is compiled for a column that isn't there.
    match width {
        2 => deal!(0, 2, S::F64_LANES, 2),
        4 => deal!(0, 4, S::F64_LANES, 4),
        3 if S::F64_LANES > 3 => deal!(0, S::F64_LANES, 3, 3),
        _ => {
            for first in (0..width).step_by(S::F64_LANES) {
                deal!(first, S::F64_LANES, width, S::F64_LANES);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::products::tests::integer_block;
    use super::*;

    #[test]
    fn every_path_width_and_layout_gives_the_exact_products_of_small_integers() {
        for (path, width) in SimdPath::available()
            .into_iter()
            .flat_map(|path| Narrow::WIDTHS.map(move |width| (path, width)))
        {
            let (block, exact) = integer_block(320, width + 1, 1000);
            let by_row: Vec<_> = (0..320)
                .flat_map(|i| (1..width).map(move |j| (i, j)))
                .map(|(i, j)| block.column(j)[i])
                .collect();
            let by_row = [by_row, vec![0.0; Narrow::SPARE_ROWS]].concat();
            let mut narrow = Narrow::new(path, width);
            narrow.add_block(&block, &mut Prefetch::default());
            narrow.add(&Lines::Rows(&by_row, block.column(width)), 0..320, &vec![0.0; width]);
            narrow.finish(640, width).update(|i, j, value| {
                let expected = match (i, j) {
                    (0, _) => 320.0,
                    (_, 0) => block.column(i).iter().sum(),
                    _ => exact[i][j] as f64,
                };
                assert_eq!(value.hi, 2.0 * expected, "{} ({i}, {j})", path.name);
            });
        }
    }
}
