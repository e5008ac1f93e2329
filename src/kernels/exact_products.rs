//! Cross-products of two-word columns, to about 30 digits.
//!
//! Each sum starts from a bias of three times a bound on its size, so it stays within a factor of
//! two of itself. Then what an addition really added is an exact difference, and one more fused
//! multiply-add gives what it lost: half the work of a general two-word sum. Columns whose low words
//! are all 0 take half of that again.

use pulp::{Simd, WithSimd};

use super::{Block, Prefetch, SimdPath, Triangle, TwoWord, dot};

/// Columns that stay in the first-level cache. A multiple of every tile size.
const BAND: usize = 6;

/// Far more than the rounding of a block's norm, so that the bound on a sum holds.
const NORM_MARGIN: f64 = 1e-9;

pub struct ExactProducts<'a> {
    /// The high and the low words of the columns.
    pub planes: [&'a Block; 2],
    pub total: &'a mut Triangle,
    pub ahead: &'a mut Prefetch,
}

impl ExactProducts<'_> {
    /// Longer blocks would let the lost parts grow until their own rounding showed.
    pub const BLOCK_ROWS: usize = 256;

    /// Adds the products to the total.
    pub fn run(self) {
        SimdPath::active().run(self);
    }

    #[inline(always)]
    fn tiles<S: Simd, const T: usize>(self, simd: S) {
        let [high, low] = self.planes;
        let steps = high.rows() / S::F64_LANES;
        let width = high.columns().next_multiple_of(T);
        let mut columns = Vec::with_capacity(width);
        for j in 0..width {
            let low_bits = low.column(j).iter().fold(0, |bits, word| bits | word.abs().to_bits());
            columns.push(TwoWordColumn {
                high: &S::as_simd_f64s(high.column(j)).0[..steps],
                low: &S::as_simd_f64s(low.column(j)).0[..steps],
                has_low_words: low_bits != 0,
                norm: dot(high.column(j), high.column(j)).sqrt() * (1.0 + NORM_MARGIN),
            });
        }
        let groups = columns.as_chunks::<T>().0;
        let corners = self.total.tiles(T, BAND);
        self.ahead.pace_over(corners.len());
        for (first_i, first_j) in corners {
            self.ahead.tick();
            let left = &groups[first_i / T];
            let right = &groups[first_j / T];
            let sums = if left.iter().chain(right).any(|column| column.has_low_words) {
                tile::<S, T, true>(simd, left, right)
            } else {
                tile::<S, T, false>(simd, left, right)
            };
            for (i, row) in (first_i..).zip(sums) {
                for (j, sum) in (first_j..).zip(row) {
                    if self.total.holds(i, j) {
                        self.total[(i, j)] += sum;
                    }
                }
            }
        }
    }
}

struct TwoWordColumn<'a, S: Simd> {
    high: &'a [S::f64s],
    low: &'a [S::f64s],
    has_low_words: bool,
    /// No less than the true one.
    norm: f64,
}

#[inline(always)]
#[allow(clippy::needless_range_loop)] // The step indexes every column at once.
fn tile<S: Simd, const T: usize, const HAS_LOW_WORDS: bool>(
    simd: S,
    left: &[TwoWordColumn<S>; T],
    right: &[TwoWordColumn<S>; T],
) -> [[TwoWord; T]; T] {
    let steps = left[0].high.len();
    let [mut a, mut a_low, mut b, mut b_low] = [[&[][..]; T]; 4];
    let mut lost = [[simd.splat_f64s(0.0); T]; T];
    let mut biases = lost;
    for i in 0..T {
        a[i] = &left[i].high[..steps];
        a_low[i] = &left[i].low[..steps];
        b[i] = &right[i].high[..steps];
        b_low[i] = &right[i].low[..steps];
        for j in 0..T {
            biases[i][j] = simd.splat_f64s(3.0 * left[i].norm * right[j].norm);
        }
    }
    let mut sums = biases;
    for step in 0..steps {
        for i in 0..T {
            for j in 0..T {
                let x = a[i][step];
                let y = b[j][step];
                let sum = simd.mul_add_f64s(x, y, sums[i][j]);
                let mut rest = simd.mul_add_f64s(x, y, simd.sub_f64s(sums[i][j], sum));
                if HAS_LOW_WORDS {
                    rest = simd.mul_add_e_f64s(x, b_low[j][step], rest);
                    rest = simd.mul_add_e_f64s(a_low[i][step], y, rest);
                }
                sums[i][j] = sum;
                lost[i][j] = simd.add_f64s(lost[i][j], rest);
            }
        }
    }
    let mut totals = [[TwoWord::ZERO; T]; T];
    for i in 0..T {
        for j in 0..T {
            // The lanes are multiples of one unit, so they add up without rounding.
            totals[i][j].hi = simd.reduce_sum_f64s(simd.sub_f64s(sums[i][j], biases[i][j]));
            totals[i][j].lo = simd.reduce_sum_f64s(lost[i][j]);
        }
    }
    totals
}

impl WithSimd for ExactProducts<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 { self.tiles::<S, 3>(simd) } else { self.tiles::<S, 2>(simd) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::products::tests::integer_block;
    use super::*;

    #[test]
    #[allow(clippy::cast_possible_truncation)]
    fn every_path_gives_the_exact_products_of_42_bit_integers() {
        let (high, exact) = integer_block(200, 9, 1 << 42);
        let mut low = Block::new(200, 9);
        low.resize(200);
        for path in SimdPath::available() {
            let mut total = Triangle::zeros(5, 9);
            let ahead = &mut Prefetch::default();
            path.run(ExactProducts { planes: [&high, &low], total: &mut total, ahead });
            total.update(|i, j, value| {
                assert_eq!(value.hi as i128 + value.lo as i128, exact[i][j], "{}", path.name);
            });
        }
    }

    #[test]
    fn low_words_count_in_whichever_columns_have_them() {
        let (high, exact) = integer_block(200, 9, 1 << 20);
        let share = |j: usize| if j % 5 == 1 { 2f64.powi(-60) } else { 0.0 };
        let mut low = Block::new(200, 9);
        low.resize(200);
        for j in 0..9 {
            for (low, high) in low.column_mut(j).iter_mut().zip(high.column(j)) {
                *low = high * share(j);
            }
        }
        for path in SimdPath::available() {
            let mut total = Triangle::zeros(9, 9);
            let ahead = &mut Prefetch::default();
            path.run(ExactProducts { planes: [&high, &low], total: &mut total, ahead });
            total.update(|i, j, value| {
                let whole = exact[i][j] as f64;
                let error = (value.hi - whole) + (value.lo - whole * (share(i) + share(j)));
                let norms = (exact[i][i] as f64 * exact[j][j] as f64).sqrt();
                assert!(error.abs() < 1e-29 * norms, "{} ({i}, {j}): {error}", path.name);
            });
        }
    }
}
