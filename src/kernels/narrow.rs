//! Cross-products of some dozens of columns, straight from the caller's memory.
//!
//! With so little arithmetic, copying the rows would take a third of the time. So a group of
//! columns is loaded into the registers, and multiplied there by all that came before. A row's
//! lane and its turn depend only on its position, so every layout gives the same bits.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::lines::{DEPTH, LOADED_COLUMNS, Lines};
use super::tracks::Track;
use super::{Aligned, Block, Prefetch, SimdPath, Triangle};

/// Short sums keep the rounding small. Carrying them this often costs a twentieth of the time.
const STEPS_PER_CARRY: usize = 32;

pub struct Narrow {
    path: SimdPath,
    width: usize,
    /// For each group, vectors of partial sums: of its columns, and of their products with each column up to its last.
    totals: Aligned,
    /// The same since the last carry.
    sums: Aligned,
    steps: usize,
    /// The centred rows in hand.
    values: Aligned,
}

/// The columns that fill half the registers. Each load of another then serves so many products.
const fn group_size(registers: usize) -> usize {
    if registers >= 32 { 4 } else { 2 }
}

/// The first group is the short one, since it has no earlier columns to load.
fn groups(width: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    ((width - 1) % size + 1..=width).step_by(size).map(move |end| end.saturating_sub(size)..end)
}

impl Narrow {
    /// With more columns, reading in place saves little, and tiles are quicker for a block.
    const WIDTHS: Range<usize> = 2..50;
    pub const BLOCK_ROWS: usize = 512;
    /// A load may reach past its row, so this many rows must follow those that are added.
    pub const SPARE_ROWS: usize = LOADED_COLUMNS;

    pub fn suits(leading: usize, trailing: usize) -> bool {
        /// Their products with each other are wasted.
        const MOST_TRAILING: usize = 8;
        Self::WIDTHS.contains(&(leading + trailing)) && trailing <= MOST_TRAILING
    }

    pub fn new(path: SimdPath, width: usize) -> Self {
        let lanes = path.lanes();
        let vectors: usize = groups(width, group_size(path.registers()))
            .map(|group| group.len() * (group.end + 1))
            .sum();
        let [totals, sums] = [(); 2].map(|()| Aligned::zeros(vectors * lanes));
        Self { path, width, totals, sums, steps: 0, values: Aligned::zeros(width * DEPTH * lanes) }
    }

    /// Adds some rows less the origin. Their count is a multiple of `Block::ROW_MULTIPLE`.
    pub fn add(&mut self, lines: &Lines, rows: Range<usize>, origin: &[f64]) {
        NarrowKernel { narrow: self, lines, rows, origin, ahead: None }.run();
    }

    /// Adds a block's columns after its first.
    pub fn add_block(&mut self, block: &Block, ahead: &mut Prefetch) {
        let lines = &Lines::Columns((1..block.columns()).map(|j| block.column(j)).collect());
        let origin = &[0.0; Self::WIDTHS.end];
        NarrowKernel { narrow: self, lines, rows: 0..block.rows(), origin, ahead: Some(ahead) }
            .run();
    }

    /// The products of a column of ones and then these columns.
    pub fn finish(mut self, rows: usize, leading: usize) -> Triangle {
        self.carry();
        let mut total = Triangle::zeros(leading, self.width + 1);
        total[(0, 0)].hi = rows as f64;
        let mut vectors = self.totals.get().chunks(self.path.lanes());
        for group in groups(self.width, group_size(self.path.registers())) {
            for j in 0..=group.end {
                for (i, vector) in (group.start + 1..=group.end).zip(&mut vectors) {
                    if total.holds(i, j) {
                        total[(i, j)].hi = vector.iter().sum();
                    }
                }
            }
        }
        total
    }

    #[inline(always)]
    fn carry(&mut self) {
        for (total, sum) in self.totals.get_mut().iter_mut().zip(self.sums.get_mut()) {
            *total += std::mem::take(sum);
        }
    }
}

struct NarrowKernel<'a> {
    narrow: &'a mut Narrow,
    lines: &'a Lines<'a>,
    rows: Range<usize>,
    origin: &'a [f64],
    /// What to fetch meanwhile, if not the later rows of the `lines`.
    ahead: Option<&'a mut Prefetch>,
}

impl NarrowKernel<'_> {
    /// On few columns, bounds and counters would cost a fifth of the time, unless the width is a constant.
    fn run(self) {
        macro_rules! one_of {
            ($($width:literal)*) => {
                match self.narrow.width {
                    $($width => self.narrow.path.run(OfWidth::<$width>(self)),)*
                    _ => self.narrow.path.run(OfWidth::<ANY_WIDTH>(self)),
                }
            };
        }
        one_of!(2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25);
    }

    #[inline(always)]
    fn add<S: Simd, const SIZE: usize>(self, simd: S, width: usize) {
        let Self { narrow, lines, rows, origin, ahead } = self;
        let rows = rows.step_by(DEPTH * S::F64_LANES);
        let short = width % SIZE;
        let whole = width / SIZE;
        let pairs = whole * whole.saturating_sub(1) / 2;
        // A track is fetched for each column, and for each pair of whole groups.
        let slots = if ahead.is_none() { width + pairs } else { 0 };
        let tracks = Track::all(lines, width, DEPTH * S::F64_LANES, slots);
        let mut idle = Prefetch::default();
        let ahead = ahead.unwrap_or(&mut idle);
        ahead.pace_over(rows.len() * (width.div_ceil(SIZE) + pairs));
        for row in rows {
            let values = S::as_mut_simd_f64s(narrow.values.get_mut()).0.as_chunks_mut().0;
            let mut step = Step {
                simd,
                lines,
                row,
                origin: &origin[..width],
                values: &mut values[..width],
                sums: S::as_mut_simd_f64s(narrow.sums.get_mut()).0,
                tracks: &tracks,
                ahead,
            };
            match short {
                1 => step.add_group::<1>(0),
                2 => step.add_group::<2>(0),
                3 => step.add_group::<3>(0),
                _ => (),
            }
            // Spelled out, since a processor that sees a short loop stride over columns fetches beyond the last.
            macro_rules! add_groups {
                ($($group:literal)*) => {
                    $(if $group < whole { step.add_group::<SIZE>(short + SIZE * $group) })*
                };
            }
            add_groups!(0 1 2 3 4 5);
            for group in 6..whole {
                step.add_group::<SIZE>(short + SIZE * group);
            }
            debug_assert!(step.tracks.is_empty(), "a slot was miscounted");
            narrow.steps += 1;
            if narrow.steps.is_multiple_of(STEPS_PER_CARRY) {
                narrow.carry();
            }
        }
    }
}

const ANY_WIDTH: usize = 0;

struct OfWidth<'a, const WIDTH: usize>(NarrowKernel<'a>);

impl<const WIDTH: usize> WithSimd for OfWidth<'_, WIDTH> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let width = if WIDTH == ANY_WIDTH { self.0.narrow.width } else { WIDTH };
        if group_size(S::REGISTER_COUNT) == 4 {
            self.0.add::<S, 4>(simd, width);
        } else {
            self.0.add::<S, 2>(simd, width);
        }
    }
}

/// The rows that fill `DEPTH` vectors.
struct Step<'a, S: Simd> {
    simd: S,
    lines: &'a Lines<'a>,
    row: usize,
    origin: &'a [f64],
    values: &'a mut [[S::f64s; DEPTH]],
    /// Each group takes its own off the front.
    sums: &'a mut [S::f64s],
    tracks: &'a [Track],
    ahead: &'a mut Prefetch,
}

impl<S: Simd> Step<'_, S> {
    /// Centres `N` columns, and adds their sums and their products with all up to themselves.
    #[inline(always)]
    fn add_group<const N: usize>(&mut self, first: usize) {
        let simd = self.simd;
        let (sums, later) = std::mem::take(&mut self.sums).split_at_mut(N * (first + N + 1));
        self.sums = later;
        let (with_ones, sums) = sums.split_at_mut(N);
        let (with_earlier, with_own) = sums.as_chunks_mut::<N>().0.split_at_mut(first);
        let with_own = &mut with_own[..N];
        let (earlier, values) = self.values[..first + N].split_at_mut(first);
        let origin = &self.origin[first..][..N];

        self.ahead.tick();
        let mut own = self.lines.load::<S, N>(simd, self.row, first, self.origin.len());
        for i in 0..N {
            for value in &mut own[i] {
                *value = simd.sub_f64s(*value, simd.splat_f64s(origin[i]));
            }
            values[i] = own[i];
            let [a, b, c, d] = own[i];
            let sum = simd.add_f64s(simd.add_f64s(a, b), simd.add_f64s(c, d));
            with_ones[i] = simd.add_f64s(with_ones[i], sum);
        }
        for j in 0..N {
            fetch_next::<S>(&mut self.tracks, self.row);
            add_products(simd, &mut with_own[j], &own, j, own[j]);
        }

        let (short, whole) = earlier.as_rchunks::<N>();
        let (with_short, with_whole) = with_earlier.as_rchunks_mut::<N>();
        for (&other, sums) in short.iter().zip(with_short) {
            add_products(simd, sums, &own, 0, other);
        }
        for (others, sums) in whole.iter().zip(with_whole) {
            self.ahead.tick();
            fetch_next::<S>(&mut self.tracks, self.row);
            for j in 0..N {
                add_products(simd, &mut sums[j], &own, 0, others[j]);
            }
        }
    }
}

#[inline(always)]
fn fetch_next<S: Simd>(tracks: &mut &[Track], row: usize) {
    if let Some(track) = tracks.split_off_first() {
        track.fetch(row, DEPTH * S::F64_LANES);
    }
}

/// Those of one column with each of a group's, from its `first` on.
#[inline(always)]
fn add_products<S: Simd, const N: usize>(
    simd: S,
    sums: &mut [S::f64s; N],
    group: &[[S::f64s; DEPTH]; N],
    first: usize,
    other: [S::f64s; DEPTH],
) {
    // Constant bounds keep the group in its registers.
    for i in 0..N {
        if i >= first {
            for k in 0..DEPTH {
                sums[i] = simd.mul_add_e_f64s(group[i][k], other[k], sums[i]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::products::tests::integer_block;
    use super::*;

    /// Two passes over so many come to a carry on every path.
    const ROWS: usize = 576;

    #[test]
    fn every_path_width_and_layout_gives_the_exact_products_of_small_integers() {
        for width in Narrow::WIDTHS {
            let (block, exact) = integer_block(ROWS, width + 1, 1000);
            let value = |i: usize, j: usize| block.column(j)[i] + j as f64;
            let by_row = (0..ROWS).flat_map(|i| (1..width).map(move |j| value(i, j)));
            let by_row: Vec<_> = by_row.chain([f64::NAN; Narrow::SPARE_ROWS]).collect();
            let last: Vec<_> = (0..ROWS).map(|i| value(i, width)).collect();
            let origin: Vec<_> = (1..=width).map(|j| j as f64).collect();
            for path in SimdPath::available() {
                let mut narrow = Narrow::new(path, width);
                narrow.add_block(&block, &mut Prefetch::default());
                narrow.add(&Lines::Rows { by_row: &by_row, last: &last }, 0..ROWS, &origin);
                narrow.finish(2 * ROWS, width).update(|i, j, value| {
                    let expected = match (i, j) {
                        (0, _) => ROWS as f64,
                        (_, 0) => block.column(i).iter().sum(),
                        _ => exact[i][j] as f64,
                    };
                    assert_eq!(value.hi, 2.0 * expected, "{} ({i}, {j})", path.name);
                });
            }
        }
    }
}
