//! Double-double numbers: an unevaluated sum of two floats, good to about 32 digits.
//!
//! The algorithms are those of Dekker (1971) and Knuth.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

/// `hi` is the value rounded to float64, and `lo` what the rounding left out.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, bytemuck::Zeroable, serde::Serialize, serde::Deserialize,
)]
pub struct TwoWord {
    pub hi: f64,
    pub lo: f64,
}

impl TwoWord {
    pub const ZERO: Self = Self { hi: 0.0, lo: 0.0 };
    pub const ONE: Self = Self { hi: 1.0, lo: 0.0 };

    /// `a + b`, exactly.
    #[inline(always)]
    pub fn sum_of(a: f64, b: f64) -> Self {
        let hi = a + b;
        let from_b = hi - a;
        Self { hi, lo: (a - (hi - from_b)) + (b - from_b) }
    }

    /// `a * b`, exactly.
    #[inline(always)]
    pub fn product_of(a: f64, b: f64) -> Self {
        let hi = a * b;
        Self { hi, lo: a.mul_add(b, -hi) }
    }

    /// `large + small`, exactly, in half the work of `sum_of`.
    #[inline(always)]
    fn ordered_sum(large: f64, small: f64) -> Self {
        let hi = large + small;
        Self { hi, lo: small - (hi - large) }
    }

    /// `self + a * b`, with an error relative to its terms, in two thirds of the work.
    #[inline(always)]
    #[must_use]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        let sum = self.plus_product_loosely(a, b);
        Self::ordered_sum(sum.hi, sum.lo)
    }

    /// The same, but the words may overlap. A short sum of these need not wait for each term's last steps.
    #[inline(always)]
    #[must_use]
    pub fn plus_product_loosely(self, a: Self, b: Self) -> Self {
        let hi = self.hi + a.hi * b.hi;
        // As in `sum_of`. One fused step finds what the product lost, both by itself and in the sum.
        let from_product = hi - self.hi;
        let lost = a.hi.mul_add(b.hi, -from_product);
        let low = a.hi.mul_add(b.lo, a.lo.mul_add(b.hi, lost));
        Self { hi, lo: (self.hi - (hi - from_product)) + (self.lo + low) }
    }

    /// Times a power of two, which needs no rounding.
    #[inline(always)]
    #[must_use]
    pub fn scaled(self, power_of_two: f64) -> Self {
        Self { hi: self.hi * power_of_two, lo: self.lo * power_of_two }
    }

    /// One over the square root, by a correction to that in float64.
    #[inline(always)]
    #[must_use]
    pub fn inverse_sqrt(self) -> Self {
        let rough = self.hi.sqrt().recip();
        let root = Self::product_of(self.hi, rough);
        let low = self.lo.mul_add(rough, root.lo);
        let error = low.mul_add(-rough, root.hi.mul_add(-rough, 1.0));
        Self::ordered_sum(rough, rough * error * (0.5 + 0.375 * error))
    }

    /// The square root, and 0 for 0.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let root = self.hi.sqrt();
        let excess = (-root).mul_add(root, self.hi) + self.lo;
        Self::ordered_sum(root, if root > 0.0 { excess / (2.0 * root) } else { 0.0 })
    }
}

impl From<f64> for TwoWord {
    #[inline(always)]
    fn from(hi: f64) -> Self {
        Self { hi, lo: 0.0 }
    }
}

impl Neg for TwoWord {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self { hi: -self.hi, lo: -self.lo }
    }
}

impl<T: Into<Self>> Add<T> for TwoWord {
    type Output = Self;

    /// The error is relative to the operands, as their own errors are, and not to the result.
    #[inline(always)]
    fn add(self, other: T) -> Self {
        let other = other.into();
        let sum = Self::sum_of(self.hi, other.hi);
        Self::sum_of(sum.hi, sum.lo + (self.lo + other.lo))
    }
}

impl<T: Into<Self>> Sub<T> for TwoWord {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl<T: Into<Self>> Mul<T> for TwoWord {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: T) -> Self {
        let other = other.into();
        let product = Self::product_of(self.hi, other.hi);
        Self::ordered_sum(product.hi, product.lo + (self.hi * other.lo + self.lo * other.hi))
    }
}

impl<T: Into<Self>> Div<T> for TwoWord {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: T) -> Self {
        let other = other.into();
        let first = self.hi / other.hi;
        Self::ordered_sum(first, (self - other * first).hi / other.hi)
    }
}

impl<T: Into<Self>> AddAssign<T> for TwoWord {
    #[inline(always)]
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<T: Into<Self>> SubAssign<T> for TwoWord {
    #[inline(always)]
    fn sub_assign(&mut self, other: T) {
        *self = *self - other;
    }
}

impl Sum for TwoWord {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_product_of_53_bit_integers_is_exact() {
        // (2^52 + 1)² = 2^104 + 2^53 + 1
        let factor = TwoWord::from(2f64.powi(52) + 1.0);
        assert_eq!(factor * factor, TwoWord { hi: 2f64.powi(104) + 2f64.powi(53), lo: 1.0 });
    }

    #[test]
    fn a_small_term_survives_cancellation() {
        assert_eq!((TwoWord::from(1e20) + 1e-5 - 1e20).hi, 1e-5);
    }

    #[test]
    fn division_and_roots_keep_31_digits() {
        assert!((TwoWord::ONE / 3.0 * 3.0 - 1.0).hi.abs() < 1e-31);
        let root = TwoWord::from(2.0).sqrt();
        assert!((root * root - 2.0).hi.abs() < 2e-31);
    }
}
