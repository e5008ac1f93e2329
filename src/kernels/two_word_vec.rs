//! Vectors of two-word numbers, with the words in separate planes so that they vectorise.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::simd::two_sum;
use super::{SimdPath, TwoWord, vectorised};

/// In a longer run of a dot product, the low words' own rounding would show.
const RUN: usize = 512;

/// `Plane` owns or borrows one word of every entry.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct TwoWords<Plane> {
    pub hi: Plane,
    pub lo: Plane,
}

pub type TwoWordVec = TwoWords<Vec<f64>>;
pub type TwoWordSlice<'a> = TwoWords<&'a [f64]>;

impl<Plane: AsRef<[f64]>> TwoWords<Plane> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rounded().len()
    }

    #[inline(always)]
    pub fn get(&self, i: usize) -> TwoWord {
        TwoWord { hi: self.hi.as_ref()[i], lo: self.lo.as_ref()[i] }
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = TwoWord> {
        self.rounded().iter().zip(self.lo.as_ref()).map(|(&hi, &lo)| TwoWord { hi, lo })
    }

    /// The entries rounded to float64.
    #[inline(always)]
    pub fn rounded(&self) -> &[f64] {
        self.hi.as_ref()
    }

    /// The first `len` entries.
    #[inline(always)]
    pub fn head(&self, len: usize) -> TwoWordSlice<'_> {
        TwoWords { hi: &self.hi.as_ref()[..len], lo: &self.lo.as_ref()[..len] }
    }

    /// The dot product over the shorter of the two.
    pub fn dot(&self, other: &TwoWords<impl AsRef<[f64]>>) -> TwoWord {
        self.dot_by_runs(other.rounded(), |run| &other.lo.as_ref()[run])
    }

    /// The same with floats.
    pub fn dot_floats(&self, other: &[f64]) -> TwoWord {
        static ZEROS: [f64; RUN] = [0.0; RUN];
        self.dot_by_runs(other, |run| &ZEROS[..run.len()])
    }

    fn dot_by_runs<'a>(&self, highs: &[f64], lows: impl Fn(Range<usize>) -> &'a [f64]) -> TwoWord {
        let len = self.len().min(highs.len());
        let own = self.head(len);
        let of_run = |start: usize| {
            let run = start..len.min(start + RUN);
            let [hi, lo, other] = [own.hi, own.lo, highs].map(|words| &words[run.clone()]);
            SimdPath::active().run(TwoWordDot([hi, lo, other, lows(run)]))
        };
        (RUN..len).step_by(RUN).fold(of_run(0), |total, start| total + of_run(start))
    }
}

impl TwoWordSlice<'_> {
    /// The entries from `first` on.
    #[inline(always)]
    pub fn tail(self, first: usize) -> Self {
        Self { hi: &self.hi[first..], lo: &self.lo[first..] }
    }
}

impl<Plane: AsMut<[f64]>> TwoWords<Plane> {
    #[inline(always)]
    pub fn set(&mut self, i: usize, value: TwoWord) {
        self.hi.as_mut()[i] = value.hi;
        self.lo.as_mut()[i] = value.lo;
    }

    /// Overwrites as many entries as there are values.
    #[inline(always)]
    pub fn assign(&mut self, values: impl IntoIterator<Item = TwoWord>) {
        for ((hi, lo), value) in self.hi.as_mut().iter_mut().zip(self.lo.as_mut()).zip(values) {
            *hi = value.hi;
            *lo = value.lo;
        }
    }

    /// Adds `factor * other` over the shorter of the two.
    pub fn add_scaled(&mut self, factor: TwoWord, other: &TwoWords<impl AsRef<[f64]>>) {
        self.add_all(other.iter().map(
            #[inline(always)]
            |term| factor * term,
        ));
    }

    /// Subtracts over the shorter of the two.
    pub fn subtract(&mut self, other: &TwoWords<impl AsRef<[f64]>>) {
        self.add_all(other.iter().map(|term| -term));
    }

    /// Adds over the shorter of the two.
    pub fn add_floats(&mut self, values: &[f64]) {
        self.add_all(values.iter().copied());
    }

    #[inline(always)]
    fn add_all(&mut self, terms: impl Iterator<Item = impl Into<TwoWord>>) {
        let sums = self.hi.as_mut().iter_mut().zip(self.lo.as_mut());
        vectorised(
            #[inline(always)]
            || {
                for ((hi, lo), term) in sums.zip(terms) {
                    TwoWord { hi: *hi, lo: *lo } = TwoWord { hi: *hi, lo: *lo } + term;
                }
            },
        );
    }

    /// Adds so many multiples of vectors that are no shorter. Call it within `vectorised`.
    #[inline(always)]
    pub fn add_multiples<'a>(
        &mut self,
        count: usize,
        term: impl Fn(usize) -> (TwoWord, TwoWordSlice<'a>),
    ) {
        let highs = self.hi.as_mut();
        let lows = self.lo.as_mut();
        for first in (0..count / 4).map(|four| 4 * four) {
            add_terms(
                highs,
                lows,
                [term(first), term(first + 1), term(first + 2), term(first + 3)],
            );
        }
        for last in count / 4 * 4..count {
            add_terms(highs, lows, [term(last)]);
        }
    }
}

/// A sum stays in its registers for all the terms.
#[inline(always)]
fn add_terms<const N: usize>(
    highs: &mut [f64],
    lows: &mut [f64],
    mut terms: [(TwoWord, TwoWordSlice); N],
) {
    let len = highs.len();
    let lows = &mut lows[..len];
    for (_, vector) in &mut terms {
        *vector = TwoWords { hi: &vector.hi[..len], lo: &vector.lo[..len] };
    }
    for i in 0..len {
        let mut sum = TwoWord { hi: highs[i], lo: lows[i] };
        for (factor, vector) in &terms[..N - 1] {
            sum = sum.plus_product_loosely(*factor, vector.get(i));
        }
        let (factor, vector) = &terms[N - 1];
        TwoWord { hi: highs[i], lo: lows[i] } = sum.plus_product(*factor, vector.get(i));
    }
}

impl TwoWordVec {
    pub fn zeros(len: usize) -> Self {
        Self { hi: vec![0.0; len], lo: vec![0.0; len] }
    }

    /// Adds multiples of several others, a run at a time, so that the sums stay in cache.
    pub fn add_each(&mut self, terms: &[(TwoWord, &Self)]) {
        const RUN: usize = 1024;
        let runs = self.hi.chunks_mut(RUN).zip(self.lo.chunks_mut(RUN));
        vectorised(
            #[inline(always)]
            || {
                for (first, (hi, lo)) in (0..).step_by(RUN).zip(runs) {
                    TwoWords { hi, lo }.add_multiples(
                        terms.len(),
                        #[inline(always)]
                        |k| (terms[k].0, terms[k].1.head(terms[k].1.len()).tail(first)),
                    );
                }
            },
        );
    }

    /// Replaces the entries, in the memory that it has if that is enough.
    pub fn refill(&mut self, values: impl IntoIterator<Item = impl Into<TwoWord>>) {
        let values = values.into_iter();
        for plane in [&mut self.hi, &mut self.lo] {
            plane.clear();
            plane.reserve(values.size_hint().0);
        }
        for value in values {
            self.push(value.into());
        }
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.hi.clone_from(&other.hi);
        self.lo.clone_from(&other.lo);
    }

    pub fn refill_zeros(&mut self, len: usize) {
        for plane in [&mut self.hi, &mut self.lo] {
            plane.clear();
            plane.resize(len, 0.0);
        }
    }

    #[inline]
    pub fn push(&mut self, value: TwoWord) {
        self.hi.push(value.hi);
        self.lo.push(value.lo);
    }
}

impl<T: Into<TwoWord>> FromIterator<T> for TwoWordVec {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut vector = Self::default();
        vector.refill(values);
        vector
    }
}

/// The high and low planes of one vector, then of the other.
struct TwoWordDot<'a>([&'a [f64]; 4]);

impl WithSimd for TwoWordDot<'_> {
    type Output = TwoWord;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> TwoWord {
        let [(a, a_tail), (a_lo, a_lo_tail), (b, b_tail), (b_lo, b_lo_tail)] =
            self.0.map(S::as_simd_f64s);
        let mut total = TwoWord::ZERO;
        if !a.is_empty() {
            let mut hi = simd.splat_f64s(0.0);
            let mut lo = simd.splat_f64s(0.0);
            for ((&a, &a_lo), (&b, &b_lo)) in a.iter().zip(a_lo).zip(b.iter().zip(b_lo)) {
                let product = simd.mul_f64s(a, b);
                let rest = simd.mul_add_f64s(a, b, simd.neg_f64s(product));
                let rest = simd.mul_add_e_f64s(a, b_lo, simd.mul_add_e_f64s(a_lo, b, rest));
                let (sum, lost) = two_sum(simd, hi, product);
                hi = sum;
                lo = simd.add_f64s(lo, simd.add_f64s(rest, lost));
            }
            total.lo = simd.reduce_sum_f64s(lo);
            for &lane in bytemuck::cast_slice::<_, f64>(&[hi]) {
                let sum = TwoWord::sum_of(total.hi, lane);
                total = TwoWord { hi: sum.hi, lo: total.lo + sum.lo };
            }
        }
        for i in 0..a_tail.len() {
            let a = TwoWord { hi: a_tail[i], lo: a_lo_tail[i] };
            total = total.plus_product_loosely(a, TwoWord { hi: b_tail[i], lo: b_lo_tail[i] });
        }
        TwoWord::sum_of(total.hi, total.lo)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_keeps_the_small_terms_of_a_dot_product() {
        let big = 2f64.powi(40);
        // Σ (big + i)(big − i) − 37·big² = −Σ i²
        let mut a: Vec<f64> = (0..37).map(|i| big + f64::from(i)).collect();
        let mut b: Vec<f64> = (0..37).map(|i| big - f64::from(i)).collect();
        a.push(-37.0 * big);
        b.push(big);
        let zeros = vec![0.0; a.len()];
        for path in SimdPath::available() {
            assert_eq!(
                path.run(TwoWordDot([&a, &zeros, &b, &zeros])).hi,
                -16206.0,
                "{}",
                path.name
            );
        }
    }
}
