//! The number types that an array may hold, and the lines of an array.

use ndarray::{ArrayView1, ArrayView2, Axis};

use super::vectorised;

/// A number type that an array may hold.
pub trait Cell: bytemuck::Pod + Send + Sync {
    /// The relative error that storing a value in this type may have left.
    const EPSILON: f64;
    /// Values of at least this magnitude can have more digits than one float64 holds.
    const TWO_WORDS_FROM: f64 = f64::INFINITY;

    /// Two floats whose sum is exactly this value.
    fn split(self) -> (f64, f64);

    /// The value less `origin`, with the digits that rounding it first would lose.
    #[inline(always)]
    fn minus(self, origin: f64) -> f64 {
        let (high, low) = self.split();
        if Self::TWO_WORDS_FROM.is_finite() { (high - origin) + low } else { high - origin }
    }

    /// `minus` for a vector's worth of values.
    #[inline(always)]
    fn each_minus(values: [Self; 4], origins: [f64; 4]) -> [f64; 4] {
        std::array::from_fn(|i| values[i].minus(origins[i]))
    }
}

/// A number type's constants, for a column whose type is erased.
#[derive(Clone, Copy)]
pub struct Precision {
    pub epsilon: f64,
    pub two_words_from: f64,
}

impl Precision {
    pub fn of<T: Cell>() -> Self {
        Self { epsilon: T::EPSILON, two_words_from: T::TWO_WORDS_FROM }
    }

    /// Whether float64 may have left something out of any of these values.
    pub fn may_have_rounded(self, values: &[f64]) -> bool {
        let least = self.two_words_from;
        least.is_finite()
            && vectorised(
                #[inline(always)]
                || values.iter().fold(false, |any, x| any | (x.abs() >= least)),
            )
    }

    /// For a column with values of both types.
    pub fn or(self, other: Self) -> Self {
        Self {
            epsilon: self.epsilon.max(other.epsilon),
            two_words_from: self.two_words_from.min(other.two_words_from),
        }
    }
}

macro_rules! one_word {
    ($($number:ty: $epsilon:expr),*) => {$(
        impl Cell for $number {
            const EPSILON: f64 = $epsilon;

            #[inline(always)]
            fn split(self) -> (f64, f64) {
                (self.into(), 0.0)
            }
        }
    )*};
}
one_word!(f64: f64::EPSILON, f32: f32::EPSILON as f64);
one_word!(i32: 0.0, i16: 0.0, i8: 0.0, u32: 0.0, u16: 0.0, u8: 0.0);

macro_rules! wide_integer {
    ($($number:ty),*) => {$(
        impl Cell for $number {
            const EPSILON: f64 = 0.0;
            const TWO_WORDS_FROM: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

            #[inline(always)]
            fn split(self) -> (f64, f64) {
                // Without its last 11 bits, any 64-bit integer fits a float's 53.
                let low = if self.abs_diff(0) >> f64::MANTISSA_DIGITS > 0 { self & 0x7ff } else { 0 };
                ((self - low) as f64, low as f64)
            }

            /// AVX2 can't convert 64-bit integers. But short ones can be written into a float's digits.
            #[inline(always)]
            fn each_minus(values: [Self; 4], origins: [f64; 4]) -> [f64; 4] {
                const BIAS: $number = if <$number>::MIN == 0 { 0 } else { 1 << 51 };
                const UNIT: f64 = (1_u64 << 52) as f64;
                let digits: [u64; 4] = bytemuck::cast(values.map(|value| value.wrapping_add(BIAS)));
                if digits.iter().fold(0, |all, digits| all | digits) >> 52 > 0 {
                    return std::array::from_fn(|i| values[i].minus(origins[i]));
                }
                std::array::from_fn(|i| f64::from_bits(digits[i] | UNIT.to_bits()) - (UNIT + BIAS as f64) - origins[i])
            }
        }
    )*};
}
wide_integer!(i64, u64);

impl Cell for half::f16 {
    const EPSILON: f64 = half::f16::EPSILON.to_f64_const();

    #[inline(always)]
    fn split(self) -> (f64, f64) {
        (self.to_f64_const(), 0.0)
    }
}

/// Two floats to a value, for exact numbers that no other type holds, such as large integers
/// beside gaps. Arrays have no pairs but the complex ones.
impl Cell for faer::c64 {
    const EPSILON: f64 = 0.0;
    const TWO_WORDS_FROM: f64 = 0.0;

    #[inline(always)]
    fn split(self) -> (f64, f64) {
        (self.re, self.im)
    }
}

/// Whether walking along rows reads consecutive memory.
#[inline(always)]
pub(super) fn is_row_major<T>(view: &ArrayView2<T>) -> bool {
    view.ncols() > 1 && view.strides()[1] == 1
}

#[inline(always)]
pub(super) fn row_slice<T>(view: ArrayView2<'_, T>, i: usize) -> &[T] {
    view.index_axis_move(Axis(0), i).to_slice().expect("a row-major view has contiguous rows")
}

/// Pairs each entry of `line` with one of `out`, in a loop that vectorises if it is contiguous.
#[inline(always)]
pub(super) fn zip_line<T: Cell>(line: ArrayView1<T>, out: &mut [f64], visit: impl Fn(&mut f64, T)) {
    if let Some(line) = line.to_slice() {
        for (out, &value) in out.iter_mut().zip(line) {
            visit(out, value);
        }
    } else {
        for (i, out) in out[..line.len()].iter_mut().enumerate() {
            visit(out, line[i]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_widest_integers_keep_their_last_digits_beside_an_origin() {
        assert_eq!(1_700_000_000_000_000_001_i64.minus(1.7e18), 1.0);
        assert_eq!((-1_700_000_000_000_000_001_i64).minus(-1.7e18), -1.0);
        assert_eq!(u64::MAX.minus(2f64.powi(64)), -1.0);
        assert_eq!((i64::MIN + 3).minus(-(2f64.powi(63))), 3.0);
        assert_eq!((-3_i64).minus(0.1), -3.0 - 0.1);
    }
}
