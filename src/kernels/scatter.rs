//! Adds rows to the sums of their slots.

use pulp::{Simd, WithSimd};

use super::prefetch::{AHEAD, LINE_BYTES, fetch_near};
use super::simd::two_sum;
use super::{Prefetch, SimdPath};

/// Sums larger than this are seldom in cache.
const CACHED: usize = 1 << 16;

/// The start of a row is fetched, and the hardware follows on from there.
const MOST_FETCHED_BYTES: usize = 6 * LINE_BYTES;

/// In two words. Every row is `width` values.
pub struct Scatter<'a> {
    pub width: usize,
    /// For each slot, a row of high words and then one of low words.
    pub sums: &'a mut [f64],
    pub slots: &'a [u32],
    /// The rows' high words, and their low ones if it `is_exact`.
    pub terms: [&'a [f64]; 2],
    /// Keeps the low words small. Otherwise their own rounding costs a long sum its last few digits.
    pub is_exact: bool,
    pub ahead: &'a mut Prefetch,
}

impl Scatter<'_> {
    /// Pads a row to whole vectors, and a slot's sums to whole cache lines.
    pub fn width_for(columns: usize) -> usize {
        columns.next_multiple_of(SimdPath::active().for_rows_of(columns).lanes().max(4))
    }

    pub fn run(self) {
        SimdPath::active().for_rows_of(self.width).run(self);
    }
}

impl WithSimd for Scatter<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // The commonest widths are compiled without their loops.
        match (self.width, self.is_exact) {
            (4, false) => self.add_rows(simd, 4, false),
            (8, false) => self.add_rows(simd, 8, false),
            (4, true) => self.add_rows(simd, 4, true),
            (8, true) => self.add_rows(simd, 8, true),
            (width, is_exact) => self.add_rows(simd, width, is_exact),
        }
    }
}

impl Scatter<'_> {
    #[inline(always)]
    fn add_rows<S: Simd>(self, simd: S, width: usize, is_exact: bool) {
        let is_cached = self.sums.len() <= CACHED;
        let first = self.sums.as_ptr().addr();
        let bytes = 2 * width * size_of::<f64>();
        let width = width.div_ceil(S::F64_LANES);
        let sums = S::as_mut_simd_f64s(self.sums).0;
        let highs = S::as_simd_f64s(self.terms[0]).0;
        let lows = S::as_simd_f64s(self.terms[1]).0;
        let mut ahead = std::mem::take(self.ahead);
        let rows = self.slots.iter().zip(highs.chunks_exact(width).zip(lows.chunks_exact(width)));
        for (i, (&slot, (high, low))) in rows.enumerate() {
            if let Some(&later) = self.slots.get(i + AHEAD).filter(|_| !is_cached) {
                (0..bytes.min(MOST_FETCHED_BYTES))
                    .step_by(LINE_BYTES)
                    .for_each(|line| fetch_near(first + bytes * later as usize + line));
            }
            ahead.tick();
            let (sums, errors) = sums[2 * width * slot as usize..][..2 * width].split_at_mut(width);
            for ((sum, errors), (&high, &low)) in
                sums.iter_mut().zip(errors).zip(high.iter().zip(low))
            {
                let (rounded, error) = two_sum(simd, *sum, high);
                *errors = simd
                    .add_f64s(*errors, if is_exact { simd.add_f64s(error, low) } else { error });
                *sum = rounded;
                if is_exact {
                    *sum = simd.add_f64s(rounded, *errors);
                    *errors = simd.sub_f64s(*errors, simd.sub_f64s(*sum, rounded));
                }
            }
        }
        *self.ahead = ahead;
    }
}
