//! A few two-word numbers that go through the same arithmetic, so that it vectorises.

use std::ops::{Add, Mul, Neg, Sub};

use super::TwoWord;

/// Aligned, so that no vector straddles two cache lines.
#[derive(Clone, Copy)]
#[repr(C, align(32))]
pub struct Lanes<const N: usize> {
    pub hi: [f64; N],
    pub lo: [f64; N],
}

pub type Quad = Lanes<4>;

/// Where row `i` begins in a lower triangle whose rows are padded to whole quads.
#[inline(always)]
pub fn row_start(i: usize) -> usize {
    let full = i / 4;
    (full + 1) * (2 * full + i % 4)
}

impl<const N: usize> Lanes<N> {
    pub const ZERO: Self = Self { hi: [0.0; N], lo: [0.0; N] };

    #[inline(always)]
    pub fn from_fn(value: impl Fn(usize) -> TwoWord) -> Self {
        let mut lanes = Self::ZERO;
        for i in 0..N {
            TwoWord { hi: lanes.hi[i], lo: lanes.lo[i] } = value(i);
        }
        lanes
    }

    #[inline(always)]
    pub fn lane(&self, i: usize) -> TwoWord {
        TwoWord { hi: self.hi[i], lo: self.lo[i] }
    }

    #[inline(always)]
    pub fn set(&mut self, i: usize, value: TwoWord) {
        self.hi[i] = value.hi;
        self.lo[i] = value.lo;
    }
}

impl<const N: usize> Neg for Lanes<N> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self::from_fn(
            #[inline(always)]
            |i| -self.lane(i),
        )
    }
}

macro_rules! lane_by_lane {
    ($($operation:ident::$method:ident),*) => {$(
        impl<const N: usize> $operation for Lanes<N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(#[inline(always)] |i| self.lane(i).$method(other.lane(i)))
            }
        }
    )*};
}

lane_by_lane!(Add::add, Sub::sub, Mul::mul);
