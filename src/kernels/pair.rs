//! The products of `[1, x, y]` straight from two slices.
//!
//! With so little arithmetic, copying each block would take a third of the time. The sums are
//! taken in the tiles' order, so the bits are the same as for any other layout.

use pulp::{Simd, WithSimd};

use super::prefetch::{LINE_BYTES, fetch};

const AHEAD_BYTES: usize = 2048;
/// Vectors to a run: whole cache lines on every path.
const RUN: usize = 8;

pub(super) struct Pair<'a> {
    /// A whole number of blocks each.
    pub columns: [&'a [f64]; 2],
    pub origin: [f64; 2],
    pub block_rows: usize,
    /// The first tile's sums, and its side.
    pub sums: &'a mut [f64],
    pub size: usize,
}

impl WithSimd for Pair<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let [xs, ys] = self.columns.map(|column| column.chunks_exact(self.block_rows));
        let (x_origin, y_origin) =
            (simd.splat_f64s(self.origin[0]), simd.splat_f64s(self.origin[1]));
        let totals = S::as_mut_simd_f64s(self.sums).0;
        for (xs, ys) in xs.zip(ys) {
            let [mut x_sum, mut y_sum, mut xx, mut xy, mut yy] = [simd.splat_f64s(0.0); 5];
            let [xs, ys] = [xs, ys].map(|block| S::as_simd_f64s(block).0.as_chunks::<RUN>().0);
            for (xs, ys) in xs.iter().zip(ys) {
                for line in (0..size_of_val(xs)).step_by(LINE_BYTES) {
                    fetch(xs.as_ptr().addr() + AHEAD_BYTES + line);
                    fetch(ys.as_ptr().addr() + AHEAD_BYTES + line);
                }
                for (&x, &y) in xs.iter().zip(ys) {
                    let (x, y) = (simd.sub_f64s(x, x_origin), simd.sub_f64s(y, y_origin));
                    (x_sum, y_sum) = (simd.add_f64s(x_sum, x), simd.add_f64s(y_sum, y));
                    xx = simd.mul_add_e_f64s(x, x, xx);
                    xy = simd.mul_add_e_f64s(y, x, xy);
                    yy = simd.mul_add_e_f64s(y, y, yy);
                }
            }
            let count = simd.splat_f64s((self.block_rows / S::F64_LANES) as f64);
            for (i, j, sum) in
                [(0, 0, count), (1, 0, x_sum), (1, 1, xx), (2, 0, y_sum), (2, 1, xy), (2, 2, yy)]
            {
                totals[i * self.size + j] = simd.add_f64s(totals[i * self.size + j], sum);
            }
        }
    }
}
