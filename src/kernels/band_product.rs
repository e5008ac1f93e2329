//! A two-word matrix of cross-products times several vectors, with a vector in each lane.
//!
//! One vector at a time would wait for the matrix to come from memory. The sums start from a bias,
//! as those of `exact_products.rs` do.

use pulp::{Simd, WithSimd};

use super::simd::two_sum;
use super::{SimdPath, TwoWord, TwoWordMatrix, TwoWordVec, TwoWords, dot};

/// The registers across each row of a tile. Broadcasting an entry costs about as much as multiplying
/// by it, so each serves two.
const WIDTH: usize = 2;
/// After this many terms the lost parts go back into the sums, before their own rounding shows.
const RUN: usize = 16;

impl TwoWordMatrix {
    /// The same for each vector, given with the place for its product. This matrix must be one of
    /// cross-products.
    pub fn times_each<'a>(
        &'a self,
        pairs: impl ExactSizeIterator<Item = (&'a TwoWordVec, &'a mut TwoWordVec)>,
    ) {
        /// Fewer vectors would leave most lanes empty.
        const FEWEST: usize = 4;
        if pairs.len() < FEWEST {
            return pairs.for_each(|(vector, product)| self.symmetric_times(vector, product));
        }
        SimdPath::active().run(BandProduct { matrix: self, pairs: pairs.collect() });
    }
}

struct BandProduct<'a> {
    /// No entry may exceed the geometric mean of its two diagonal ones.
    matrix: &'a TwoWordMatrix,
    /// Each vector, and where its product goes.
    pairs: Vec<(&'a TwoWordVec, &'a mut TwoWordVec)>,
}

impl WithSimd for BandProduct<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if S::REGISTER_COUNT >= 32 {
            self.run::<S, 4>(simd);
        } else {
            self.run::<S, 2>(simd);
        }
    }
}

impl BandProduct<'_> {
    /// A tile has as many rows as the registers hold, lest each sum wait for its own last term.
    #[inline(always)]
    fn run<S: Simd, const TILE: usize>(mut self, simd: S) {
        let size = self.matrix.rows();
        let lanes = WIDTH * S::F64_LANES;
        let zero = [simd.splat_f64s(0.0); WIDTH];
        let norms: Vec<_> = (0..size).map(|j| self.matrix.get(j, j).hi.max(0.0).sqrt()).collect();
        let groups = self.pairs.len().div_ceil(lanes);
        // The words lie apart, so that low ones of 0 take no room in the cache.
        let mut packed = [(); 2].map(|()| vec![zero; groups * size]);
        let mut bounds = vec![zero; groups];
        let mut sizes = Vec::new();
        let has_low_words = self.pairs.iter().any(|(own, _)| own.lo.iter().any(|&lo| lo != 0.0));
        for (place, (vector, product)) in self.pairs.iter_mut().enumerate() {
            for (plane, words) in packed.iter_mut().zip([&vector.hi, &vector.lo]) {
                let group = bytemuck::cast_slice_mut::<_, f64>(&mut plane[place / lanes * size..]);
                for (entry, &word) in group.chunks_exact_mut(lanes).zip(words) {
                    entry[place % lanes] = word;
                }
            }
            sizes.clear();
            sizes.extend(vector.hi.iter().map(|value| value.abs()));
            bytemuck::cast_slice_mut::<_, f64>(&mut bounds)[place] = dot(&sizes, &norms);
            product.refill_zeros(size);
        }
        for top in (0..size).step_by(TILE) {
            let rows: [usize; TILE] = std::array::from_fn(|i| (top + i).min(size - 1));
            for (group, pairs) in self.pairs.chunks_mut(lanes).enumerate() {
                let mut biases = [zero; TILE];
                for (bias, row) in biases.iter_mut().zip(rows) {
                    for (bias, &bound) in bias.iter_mut().zip(&bounds[group]) {
                        *bias = simd.mul_f64s(bound, simd.splat_f64s(3.0 * norms[row]));
                    }
                }
                let vectors = packed.each_ref().map(|plane| &plane[group * size..][..size]);
                let sums = if has_low_words {
                    tile::<S, TILE, true>(simd, self.matrix, rows, vectors, biases)
                } else {
                    tile::<S, TILE, false>(simd, self.matrix, rows, vectors, biases)
                };
                for (lane, (_, product)) in pairs.iter_mut().enumerate() {
                    let entries = sums.iter().map(|words| {
                        let words = bytemuck::cast_slice::<_, f64>(words);
                        TwoWord { hi: words[lane], lo: words[lanes + lane] }
                    });
                    TwoWords { hi: &mut product.hi[top..], lo: &mut product.lo[top..] }
                        .assign(entries);
                }
            }
        }
    }
}

/// Each row's products with the vectors, as high words and low ones.
#[inline(always)]
fn tile<S: Simd, const TILE: usize, const HAS_LOW_WORDS: bool>(
    simd: S,
    matrix: &TwoWordMatrix,
    rows: [usize; TILE],
    [vectors, low_vectors]: [&[[S::f64s; WIDTH]]; 2],
    biases: [[S::f64s; WIDTH]; TILE],
) -> [[[S::f64s; WIDTH]; 2]; TILE] {
    let size = vectors.len();
    let low_vectors = &low_vectors[..size];
    let mut highs = [&[][..]; TILE];
    let mut lows = highs;
    for i in 0..TILE {
        highs[i] = &matrix.row(rows[i]).hi[..size];
        lows[i] = &matrix.row(rows[i]).lo[..size];
    }
    let mut sums = biases;
    let mut lost = [[simd.splat_f64s(0.0); WIDTH]; TILE];
    for start in (0..size).step_by(RUN) {
        for j in start..size.min(start + RUN) {
            for i in 0..TILE {
                let entry = simd.splat_f64s(highs[i][j]);
                let low = simd.splat_f64s(lows[i][j]);
                for (k, &x) in vectors[j].iter().enumerate() {
                    let sum = simd.mul_add_f64s(entry, x, sums[i][k]);
                    let mut rest = simd.mul_add_f64s(entry, x, simd.sub_f64s(sums[i][k], sum));
                    if HAS_LOW_WORDS {
                        rest = simd.mul_add_e_f64s(entry, low_vectors[j][k], rest);
                    }
                    sums[i][k] = sum;
                    lost[i][k] = simd.add_f64s(lost[i][k], simd.mul_add_e_f64s(low, x, rest));
                }
            }
        }
        for (sum, lost) in sums.as_flattened_mut().iter_mut().zip(lost.as_flattened_mut()) {
            let before = std::mem::replace(sum, simd.add_f64s(*sum, *lost));
            *lost = simd.add_f64s(*lost, simd.sub_f64s(before, *sum));
        }
    }
    for i in 0..TILE {
        for k in 0..WIDTH {
            (sums[i][k], lost[i][k]) =
                two_sum(simd, simd.sub_f64s(sums[i][k], biases[i][k]), lost[i][k]);
        }
    }
    std::array::from_fn(|i| [sums[i], lost[i]])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::SimdPath;

    #[test]
    #[allow(clippy::cast_possible_truncation)]
    fn every_path_gives_the_exact_products_of_44_bit_integers() {
        let size = 37;
        let mut random = fastrand::Rng::with_seed(0);
        let mut draw = || random.i64(-(1 << 44)..1 << 44) as f64;
        let mut matrix = TwoWordMatrix::zeros(size, size);
        for i in 0..size {
            (0..size).for_each(|j| matrix.set(i, j, draw().into()));
            matrix.set(i, i, 2f64.powi(44).into());
        }
        let vectors: Vec<TwoWordVec> =
            (0..11).map(|_| (0..size).map(|_| draw()).collect()).collect();
        for path in SimdPath::available() {
            let mut products = vec![TwoWordVec::default(); vectors.len()];
            let pairs = vectors.iter().zip(&mut products).collect();
            path.run(BandProduct { matrix: &matrix, pairs });
            for (vector, product) in vectors.iter().zip(&products) {
                for (i, found) in product.iter().enumerate() {
                    let term = |j| matrix.get(i, j).hi as i128 * vector.hi[j] as i128;
                    let exact: i128 = (0..size).map(term).sum();
                    assert_eq!(found.hi as i128 + found.lo as i128, exact, "{}", path.name);
                }
            }
        }
    }
}
