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
    /// With more columns, tiles are quicker.
    pub const WIDTHS: Range<usize> = 2..26;
    pub const BLOCK_ROWS: usize = 512;
    /// Whole vectors are loaded from each row, so this many rows must follow those that are added.
    pub const SPARE_ROWS: usize = MOST_LANES;

    pub fn new(path: SimdPath, width: usize) -> Self {
        let [totals, sums] = [(); 2].map(|()| Aligned::zeros(width * (width + 3) / 2 * MOST_LANES));
        Self { path, width, totals, sums, values: Aligned::zeros(width * DEPTH * MOST_LANES) }
    }

    /// Adds some rows less the origin. Their count is a multiple of `Block::ROW_MULTIPLE`.
    pub fn add(&mut self, lines: &Lines, rows: Range<usize>, origin: &[f64]) {
        NarrowKernel { narrow: self, lines, rows, origin, ahead: &mut Prefetch::default() }.run();
    }

    /// Adds a block's columns after its first.
    pub fn add_block(&mut self, block: &Block, ahead: &mut Prefetch) {
        let lines = &Lines::Columns((1..block.columns()).map(|j| block.column(j)).collect());
        NarrowKernel {
            narrow: self,
            lines,
            rows: 0..block.rows(),
            origin: &[0.0; Self::WIDTHS.end],
            ahead,
        }
        .run();
    }

    /// The products of a column of ones and then these columns.
    pub fn finish(&self, rows: usize, leading: usize) -> Triangle {
        let mut total = Triangle::zeros(leading, self.width + 1);
        let lanes = self.path.lanes();
        let sum = |i: usize, j: usize| {
            self.totals.get()[(i * (i + 1) / 2 + j - 1) * lanes..][..lanes].iter().sum()
        };
        total.update(|i, j, product| product.hi = if i == 0 { rows as f64 } else { sum(i, j) });
        total
    }
}

struct NarrowKernel<'a> {
    narrow: &'a mut Narrow,
    lines: &'a Lines<'a>,
    rows: Range<usize>,
    origin: &'a [f64],
    ahead: &'a mut Prefetch,
}

impl NarrowKernel<'_> {
    /// On few columns, bounds and counters would cost a third of the time, unless the width is a constant.
    fn run(self) {
        macro_rules! one_of {
            ($($width:literal)*) => {
                match self.narrow.width {
                    $($width => self.narrow.path.run(OfWidth::<$width>(self)),)*
                    _ => unreachable!("the callers keep to `WIDTHS`"),
                }
            };
        }
        one_of!(2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25);
    }
}

struct OfWidth<'a, const WIDTH: usize>(NarrowKernel<'a>);

impl<const WIDTH: usize> WithSimd for OfWidth<'_, WIDTH> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let NarrowKernel { narrow, lines, rows, origin, ahead } = self.0;
        let step = DEPTH * S::F64_LANES;
        let origin = &origin[..WIDTH];
        let zero = simd.splat_f64s(0.0);
        let [totals, sums] = [&mut narrow.totals, &mut narrow.sums]
            .map(|floats| &mut S::as_mut_simd_f64s(floats.get_mut()).0[..WIDTH * (WIDTH + 3) / 2]);
        let values = &mut S::as_mut_simd_f64s(narrow.values.get_mut()).0.as_chunks_mut().0[..WIDTH];
        let lead = (AHEAD_BYTES / size_of::<f64>() / WIDTH).next_multiple_of(step).max(2 * step);
        let mut later = [0; Narrow::WIDTHS.end];
        ahead.pace_over(rows.len() / step * WIDTH.div_ceil(2));
        for start in rows.clone().step_by(Narrow::BLOCK_ROWS) {
            for first in (start..rows.end.min(start + Narrow::BLOCK_ROWS)).step_by(step) {
                match lines {
                    Lines::Rows(by_row, last) => {
                        let by_row =
                            &by_row[first * (WIDTH - 1)..][..step * (WIDTH - 1) + S::F64_LANES];
                        transpose(simd, by_row, &mut values[..WIDTH - 1]);
                        for (i, later) in later[..WIDTH].iter_mut().enumerate() {
                            *later =
                                by_row.as_ptr().wrapping_add(lead * (WIDTH - 1) + i * step).addr();
                        }
                        (values[WIDTH - 1], later[WIDTH - 1]) = vectors::<S>(last, first, lead);
                    }
                    Lines::Columns(columns) => {
                        for (i, column) in columns[..WIDTH].iter().enumerate() {
                            (values[i], later[i]) = vectors::<S>(column, first, lead);
                        }
                    }
                }
                let mut add = RowGroup { simd, origin, later: &later, values, sums, ahead };
                if WIDTH % 2 == 1 {
                    add.columns::<1>(0);
                }
                // In pairs, each load serves two products.
                for pair in 0..WIDTH / 2 {
                    add.columns::<2>(WIDTH % 2 + 2 * pair);
                }
            }
            for (total, sum) in totals.iter_mut().zip(&mut *sums) {
                *total = simd.add_f64s(*total, std::mem::replace(sum, zero));
            }
        }
    }
}

/// The rows that fill `DEPTH` vectors.
struct RowGroup<'a, S: Simd> {
    simd: S,
    origin: &'a [f64],
    /// For each column, an address to fetch from meanwhile.
    later: &'a [usize],
    values: &'a mut [[S::f64s; DEPTH]],
    sums: &'a mut [S::f64s],
    ahead: &'a mut Prefetch,
}

impl<S: Simd> RowGroup<'_, S> {
    /// Centres `N` columns, and adds their sums and their products with all up to themselves.
    #[inline(always)]
    fn columns<const N: usize>(&mut self, first: usize) {
        let simd = self.simd;
        let place = |i: usize| (first + i) * (first + i + 3) / 2;
        let mut own = [[simd.splat_f64s(0.0); DEPTH]; N];
        self.ahead.tick();
        for i in 0..N {
            for line in (0..size_of_val(&own[i])).step_by(LINE_BYTES) {
                fetch_near(self.later[first + i] + line);
            }
            for (own, &value) in own[i].iter_mut().zip(&self.values[first + i]) {
                *own = simd.sub_f64s(value, simd.splat_f64s(self.origin[first + i]));
            }
            self.values[first + i] = own[i];
            let [a, b, c, d] = own[i];
            let sum = &mut self.sums[place(i)];
            *sum = simd.add_f64s(*sum, simd.add_f64s(simd.add_f64s(a, b), simd.add_f64s(c, d)));
            for j in 0..=i {
                add_product(simd, &mut self.sums[place(i) + 1 + first + j], own[i], own[j]);
            }
        }
        let mut rest = &mut self.sums[place(0)..];
        let products: [_; N] = std::array::from_fn(|i| {
            &mut rest.split_off_mut(..first + i + 2).unwrap_or_default()[1..=first]
        });
        for (j, &other) in self.values[..first].iter().enumerate() {
            for i in 0..N {
                add_product(simd, &mut products[i][j], own[i], other);
            }
        }
    }
}

#[inline(always)]
fn add_product<S: Simd>(simd: S, sum: &mut S::f64s, a: [S::f64s; DEPTH], b: [S::f64s; DEPTH]) {
    for k in 0..DEPTH {
        *sum = simd.mul_add_e_f64s(a[k], b[k], *sum);
    }
}

/// A column's next vectors, and the address of those `lead` rows on.
#[inline(always)]
fn vectors<S: Simd>(column: &[f64], first: usize, lead: usize) -> ([S::f64s; DEPTH], usize) {
    let values = &column[first..][..DEPTH * S::F64_LANES];
    (S::as_simd_f64s(values).0.as_chunks().0[0], values.as_ptr().wrapping_add(lead).addr())
}

#[inline(always)]
fn transpose<S: Simd>(simd: S, by_row: &[f64], out: &mut [[S::f64s; DEPTH]]) {
    let width = out.len();
    macro_rules! deal {
        ($first:expr, $count:expr, $stride:expr) => {
            for k in 0..DEPTH {
                let columns =
                    deal(simd, &by_row[k * S::F64_LANES * width + $first..], $count, $stride);
                for (out, column) in out[$first..].iter_mut().zip(&columns[..$count]) {
                    out[k] = *column;
                }
            }
        };
    }
    // Spelled out, so that no shuffle is compiled for a column that isn't there.
    match width {
        2 => deal!(0, 2, S::F64_LANES),
        4 => deal!(0, 4, S::F64_LANES),
        3 if S::F64_LANES > 3 => deal!(0, S::F64_LANES, 3),
        _ => {
            for group in 0..width / S::F64_LANES {
                deal!(group * S::F64_LANES, S::F64_LANES, width);
            }
            if width % S::F64_LANES > 0 {
                deal!(width / S::F64_LANES * S::F64_LANES, S::F64_LANES, width);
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
