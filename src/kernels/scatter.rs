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
    /// The rows between two prefetch ticks, which cost as much as adding a narrow row.
    pub const TICK_ROWS: usize = 8;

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
        let Self { sums, slots, terms, ahead, .. } = self;
        let later = if sums.len() <= CACHED { &[] } else { slots.get(AHEAD..).unwrap_or_default() };
        let first = sums.as_ptr().addr();
        let bytes = 2 * width * size_of::<f64>();
        let width = width.div_ceil(S::F64_LANES);
        let sums = S::as_mut_simd_f64s(sums).0;
        let [highs, lows] = terms.map(|words| S::as_simd_f64s(words).0);
        for top in (0..slots.len()).step_by(Self::TICK_ROWS) {
            ahead.tick();
            for &slot in later.iter().skip(top).take(Self::TICK_ROWS) {
                (0..bytes.min(MOST_FETCHED_BYTES))
                    .step_by(LINE_BYTES)
                    .for_each(|line| fetch_near(first + bytes * slot as usize + line));
            }
            let highs = highs[top * width..].chunks_exact(width);
            let lows = lows[top * width..].chunks_exact(width);
            let slots = &slots[top..slots.len().min(top + Self::TICK_ROWS)];
            for (&slot, (high, low)) in slots.iter().zip(highs.zip(lows)) {
                let own = &mut sums[2 * width * slot as usize..][..2 * width];
                add_row(simd, own, high, is_exact.then_some(low));
            }
        }
    }
}

#[inline(always)]
fn add_row<S: Simd>(simd: S, sums: &mut [S::f64s], high: &[S::f64s], low: Option<&[S::f64s]>) {
    let (sums, errors) = sums.split_at_mut(high.len());
    for (j, (sum, errors)) in sums.iter_mut().zip(errors).enumerate() {
        let (rounded, error) = two_sum(simd, *sum, high[j]);
        if let Some(low) = low {
            let lost = simd.add_f64s(*errors, simd.add_f64s(error, low[j]));
            *sum = simd.add_f64s(rounded, lost);
            *errors = simd.sub_f64s(lost, simd.sub_f64s(*sum, rounded));
        } else {
            *sum = rounded;
            *errors = simd.add_f64s(*errors, error);
        }
    }
}
