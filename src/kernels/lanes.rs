//! A few two-word numbers that go through the same arithmetic, so that it vectorises.

use std::ops::{Add, Mul, Sub};

use super::{TwoWord, TwoWords};

pub type Lanes<const N: usize> = TwoWords<[f64; N]>;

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
