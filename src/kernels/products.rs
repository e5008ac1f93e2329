//! Cross-products of a block's columns, in float64.

use pulp::{Simd, WithSimd};

use super::block::Aligned;
use super::slivers::Slivers;
use super::{Block, Prefetch, SimdPath, Triangle, Workers};
use crate::error::Result;

/// Above this many leading columns, slivers beat tiles of dot products.
const MOST_TILED_COLUMNS: usize = 128;
/// Columns that stay in the first-level cache. A multiple of every tile size.
const BAND: usize = 12;
/// Vector steps between two prefetch ticks.
const UNROLL: usize = 4;

/// Running sums over blocks.
pub struct Products {
    leading: usize,
    sums: Accumulators,
}

enum Accumulators {
    /// Each product keeps a whole vector of partial sums, so a block costs no horizontal adds.
    Tiled { path: SimdPath, size: usize, lanes: usize, corners: Vec<(usize, usize)>, sums: Aligned },
    /// `squares` are those of the trailing columns.
    Slivers { slivers: Slivers, squares: Vec<f64> },
}

impl Products {
    /// The rows to a block. Narrow blocks stay in the first-level cache.
    pub fn block_rows(leading: usize) -> usize {
        match leading {
            ..=2 => 512,
            3..=7 => 192,
            8..=14 => 64,
            15..=MOST_TILED_COLUMNS => 128,
            _ => Slivers::block_rows(SimdPath::active()),
        }
    }

    pub fn new(leading: usize, columns: usize) -> Self {
        Self::on_path(SimdPath::active(), leading, columns)
    }

    pub(super) fn on_path(path: SimdPath, leading: usize, columns: usize) -> Self {
        let sums = if leading > MOST_TILED_COLUMNS {
            Accumulators::Slivers {
                slivers: Slivers::new(path, leading, columns),
                squares: vec![0.0; columns - leading],
            }
        } else {
            let size = tile_size(path.registers());
            let lanes = path.lanes();
            let corners = Triangle::zeros(leading, columns).tiles(size, BAND);
            let sums = Aligned::zeros(corners.len() * size * size * lanes);
            Accumulators::Tiled { path, size, lanes, corners, sums }
        };
        Self { leading, sums }
    }

    pub fn add(&mut self, block: &Block, ahead: &mut Prefetch) {
        match &mut self.sums {
            Accumulators::Tiled { path, corners, sums, .. } => {
                path.run(Tiles { block, corners, sums: sums.get_mut(), ahead });
            }
            Accumulators::Slivers { slivers, squares } => {
                slivers.add(block, ahead);
                for (j, square) in (self.leading..).zip(squares) {
                    *square += dot(block.column(j), block.column(j));
                }
            }
        }
    }

    pub fn add_to(self, total: &mut Triangle, workers: &Workers) -> Result<()> {
        match self.sums {
            Accumulators::Tiled { size, lanes, corners, sums, .. } => {
                for (&(i, j), tile) in corners.iter().zip(sums.get().chunks(size * size * lanes)) {
                    for (entry, partial) in tile.chunks(lanes).enumerate() {
                        let i = i + entry / size;
                        let j = j + entry % size;
                        if total.holds(i, j) {
                            total[(i, j)] += partial.iter().sum::<f64>();
                        }
                    }
                }
            }
            Accumulators::Slivers { slivers, squares } => {
                slivers.add_to(total, workers)?;
                for (j, square) in (total.leading()..).zip(squares) {
                    total[(j, j)] += square;
                }
            }
        }
        Ok(())
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    SimdPath::active().run(Dot(a, &b[..a.len()]))
}

struct Dot<'a>(&'a [f64], &'a [f64]);

impl WithSimd for Dot<'_> {
    type Output = f64;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f64 {
        let (a, a_tail) = S::as_simd_f64s(self.0);
        let (b, b_tail) = S::as_simd_f64s(self.1);
        let (a, a_rest) = a.as_chunks::<4>();
        let (b, b_rest) = b.as_chunks::<4>();
        let mut sums = [simd.splat_f64s(0.0); 4];
        for (a, b) in a.iter().zip(b) {
            for i in 0..4 {
                sums[i] = simd.mul_add_e_f64s(a[i], b[i], sums[i]);
            }
        }
        let mut sum =
            simd.add_f64s(simd.add_f64s(sums[0], sums[1]), simd.add_f64s(sums[2], sums[3]));
        for (&a, &b) in a_rest.iter().zip(b_rest) {
            sum = simd.mul_add_e_f64s(a, b, sum);
        }
        simd.reduce_sum_f64s(sum) + a_tail.iter().zip(b_tail).fold(0.0, |sum, (a, b)| sum + a * b)
    }
}

/// The side of the largest square tile whose sums and operands fit the registers.
const fn tile_size(registers: usize) -> usize {
    if registers >= 32 { 4 } else { 3 }
}

struct Tiles<'a> {
    block: &'a Block,
    corners: &'a [(usize, usize)],
    sums: &'a mut [f64],
    ahead: &'a mut Prefetch,
}

impl WithSimd for Tiles<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        if tile_size(S::REGISTER_COUNT) == 4 {
            self.run::<S, 4>(simd);
        } else {
            self.run::<S, 3>(simd);
        }
    }
}

impl Tiles<'_> {
    #[inline(always)]
    fn run<S: Simd, const T: usize>(self, simd: S) {
        let groups = self.block.rows() / (UNROLL * S::F64_LANES);
        self.ahead.pace_over(groups * self.corners.len());
        // Moved to the stack so that its cursor can live in registers.
        let mut ahead = std::mem::take(self.ahead);
        let sums = S::as_mut_simd_f64s(self.sums).0.chunks_exact_mut(T * T);
        for (&(i, j), sums) in self.corners.iter().zip(sums) {
            let left = tile_columns::<S, T>(self.block, i, groups);
            let tile = if i == j {
                tile::<S, T, true>(simd, left, left, groups, &mut ahead)
            } else {
                let right = tile_columns::<S, T>(self.block, j, groups);
                tile::<S, T, false>(simd, left, right, groups, &mut ahead)
            };
            for (sum, &term) in sums.iter_mut().zip(tile.as_flattened()) {
                *sum = simd.add_f64s(*sum, term);
            }
        }
        *self.ahead = ahead;
    }
}

#[inline(always)]
fn tile_columns<S: Simd, const T: usize>(
    block: &Block,
    first: usize,
    groups: usize,
) -> [&[[S::f64s; UNROLL]]; T] {
    let mut columns = [&[][..]; T];
    for (j, column) in (first..).zip(&mut columns) {
        *column = &S::as_simd_f64s(block.column(j)).0.as_chunks().0[..groups];
    }
    columns
}

#[inline(always)]
fn tile<S: Simd, const T: usize, const DIAGONAL: bool>(
    simd: S,
    left: [&[[S::f64s; UNROLL]]; T],
    right: [&[[S::f64s; UNROLL]]; T],
    groups: usize,
    ahead: &mut Prefetch,
) -> [[S::f64s; T]; T] {
    let mut sums = [[simd.splat_f64s(0.0); T]; T];
    for group in 0..groups {
        ahead.tick();
        for step in 0..UNROLL {
            for i in 0..T {
                for j in 0..if DIAGONAL { i + 1 } else { T } {
                    let a = left[i][group][step];
                    let b = right[j][group][step];
                    sums[i][j] = simd.mul_add_e_f64s(a, b, sums[i][j]);
                }
            }
        }
    }
    sums
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A block of seeded integers below `bound`, and its exact cross-products.
    pub fn integer_block(rows: usize, columns: usize, bound: i64) -> (Block, Vec<Vec<i128>>) {
        let mut random = fastrand::Rng::with_seed(1);
        let values: Vec<Vec<i64>> =
            (0..columns).map(|_| (0..rows).map(|_| random.i64(-bound..bound)).collect()).collect();
        let mut block = Block::new(rows, columns);
        block.resize(rows);
        for (j, column) in values.iter().enumerate() {
            block.column_mut(j).iter_mut().zip(column).for_each(|(out, &x)| *out = x as f64);
        }
        let exact = |a: &[i64], b: &[i64]| {
            a.iter().zip(b).map(|(&a, &b)| i128::from(a) * i128::from(b)).sum()
        };
        (block, values.iter().map(|a| values.iter().map(|b| exact(a, b)).collect()).collect())
    }

    #[test]
    fn every_path_and_shape_gives_the_exact_products_of_small_integers() {
        for path in SimdPath::available() {
            for (leading, columns) in [(2, 3), (3, 11), (13, 14), (128, 130), (129, 133)] {
                let (block, exact) = integer_block(77, columns, 1000);
                let mut products = Products::on_path(path, leading, columns);
                products.add(&block, &mut Prefetch::default());
                products.add(&block, &mut Prefetch::default());
                let mut total = Triangle::zeros(leading, columns);
                products.add_to(&mut total, &Workers::unwatched()).unwrap();
                total.update(|i, j, value| {
                    assert_eq!(value.hi, 2.0 * exact[i][j] as f64, "{} ({i}, {j})", path.name);
                });
            }
        }
    }
}
