//! Cross-products of two-word columns, to about 30 digits.
//!
//! Each sum starts from a bias of three times a bound on its size, so it stays within a factor of
//! two of itself. Then what an addition really added is an exact difference, and one more fused
//! multiply-add gives what it lost: half the work of a general two-word sum.

use pulp::{Simd, WithSimd};

use super::{Block, SimdPath, Triangle, TwoWord, dot};

/// Columns that stay in the first-level cache. A multiple of every tile size.
const BAND: usize = 6;

pub struct ExactProducts<'a> {
    /// The high and the low words of the columns.
    pub planes: [&'a Block; 2],
    pub total: &'a mut Triangle,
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
        let norm = |j| dot(high.column(j), high.column(j)).sqrt() * (1.0 + 1e-9);
        let norms: Vec<f64> = (0..high.columns().next_multiple_of(T)).map(norm).collect();
        for (first_i, first_j) in self.total.tiles(T, BAND).collect::<Vec<_>>() {
            let mut columns = [[&[][..]; T]; 4];
            let sources = [(high, first_i), (low, first_i), (high, first_j), (low, first_j)];
            for (columns, (plane, first)) in columns.iter_mut().zip(sources) {
                for (offset, column) in columns.iter_mut().enumerate() {
                    *column = &S::as_simd_f64s(plane.column(first + offset)).0[..steps];
                }
            }
            let [a, a_low, b, b_low] = columns;
            let mut lost = [[simd.splat_f64s(0.0); T]; T];
            let mut biases = lost;
            for i in 0..T {
                for j in 0..T {
                    biases[i][j] = simd.splat_f64s(3.0 * norms[first_i + i] * norms[first_j + j]);
                }
            }
            let mut sums = biases;
            for step in 0..steps {
                for i in 0..T {
                    for j in 0..T {
                        let x = a[i][step];
                        let y = b[j][step];
                        let sum = simd.mul_add_f64s(x, y, sums[i][j]);
                        let rest = simd.mul_add_f64s(x, y, simd.sub_f64s(sums[i][j], sum));
                        let rest = simd.mul_add_e_f64s(x, b_low[j][step], rest);
                        let rest = simd.mul_add_e_f64s(a_low[i][step], y, rest);
                        sums[i][j] = sum;
                        lost[i][j] = simd.add_f64s(lost[i][j], rest);
                    }
                }
            }
            for i in 0..T {
                for j in 0..T {
                    if self.total.holds(first_i + i, first_j + j) {
                        // The lanes are multiples of one unit, so they add up without rounding.
                        let hi = simd.reduce_sum_f64s(simd.sub_f64s(sums[i][j], biases[i][j]));
                        let lo = simd.reduce_sum_f64s(lost[i][j]);
                        self.total[(first_i + i, first_j + j)] += TwoWord { hi, lo };
                    }
                }
            }
        }
    }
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
            path.run(ExactProducts { planes: [&high, &low], total: &mut total });
            total.update(|i, j, value| {
                assert_eq!(value.hi as i128 + value.lo as i128, exact[i][j], "{}", path.name);
            });
        }
    }
}
