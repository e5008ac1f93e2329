//! An exponential that vectorises, which the system's doesn't.

use std::f64::consts::{LN_2, LOG2_E};

/// Adding this rounds to a whole number, and leaves that in the last bits.
const ROUNDER: f64 = (3_u64 << 51) as f64;
/// What float64 leaves out of ln 2.
const LN_2_LOW: f64 = 2.319_046_813_846_299_6e-17;
/// Within half of ln 2 from 0, the terms of Taylor's series after so many are below its rounding.
const TERMS: usize = 14;
const INVERSE_FACTORIALS: [f64; TERMS] = {
    let mut terms = [1.0; TERMS];
    let mut k = 1;
    while k < TERMS {
        terms[k] = terms[k - 1] / k as f64;
        k += 1;
    }
    terms
};

/// `eˣ` as `2ᵏ·eʳ` (Cody and Waite 1980), for an x within 700 of 0.
#[inline(always)]
pub fn exponential(x: f64) -> f64 {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let doublings = rounded - ROUNDER;
    let rest = doublings.mul_add(-LN_2_LOW, doublings.mul_add(-LN_2, x));
    let mut series = INVERSE_FACTORIALS[TERMS - 1];
    for &term in INVERSE_FACTORIALS[..TERMS - 1].iter().rev() {
        series = series.mul_add(rest, term);
    }
    f64::from_bits(series.to_bits().wrapping_add(rounded.to_bits() << 52))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_within_two_roundings_of_the_systems() {
        for x in (-70_000..=70_000).map(|step| f64::from(step) / 100.0) {
            assert!((exponential(x) / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
        }
    }
}
