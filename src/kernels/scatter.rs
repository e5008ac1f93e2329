//! Adds rows to the sums of their slots, in two words.

use pulp::{Simd, WithSimd};

use super::{Prefetch, SimdPath};

/// Every row is `width` values, a whole number of cache lines.
pub struct Scatter<'a> {
    pub width: usize,
    /// For each slot, a row of high words and then one of low words.
    pub sums: &'a mut [f64],
    pub slots: &'a [usize],
    /// The rows' high words, and their low ones.
    pub terms: [&'a [f64]; 2],
    pub ahead: &'a mut Prefetch,
}

impl Scatter<'_> {
    pub fn run(self) {
        SimdPath::active().run(self);
    }
}

impl WithSimd for Scatter<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (width, sums) = (self.width / S::F64_LANES, S::as_mut_simd_f64s(self.sums).0);
        let (highs, lows) = (S::as_simd_f64s(self.terms[0]).0, S::as_simd_f64s(self.terms[1]).0);
        let mut ahead = std::mem::take(self.ahead);
        for (&slot, (high, low)) in
            self.slots.iter().zip(highs.chunks_exact(width).zip(lows.chunks_exact(width)))
        {
            ahead.tick();
            let (sums, errors) = sums[2 * width * slot..][..2 * width].split_at_mut(width);
            for ((sum, errors), (&high, &low)) in
                sums.iter_mut().zip(errors).zip(high.iter().zip(low))
            {
                // Knuth's two-sum.
                let rounded = simd.add_f64s(*sum, high);
                let added = simd.sub_f64s(rounded, *sum);
                let error = simd.add_f64s(
                    simd.sub_f64s(*sum, simd.sub_f64s(rounded, added)),
                    simd.sub_f64s(high, added),
                );
                (*sum, *errors) = (rounded, simd.add_f64s(*errors, simd.add_f64s(error, low)));
            }
        }
        *self.ahead = ahead;
    }
}
