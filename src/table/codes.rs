//! A number for each row's label, in the labels' order.

use crate::error::{Error, Result, require_memory, reserve, zeros};
use crate::kernels::vectorised;

pub type IndexSet<Key> = indexmap::IndexSet<Key, foldhash::fast::RandomState>;

/// The code of a row that has no label, or that doesn't count.
pub const NO_KEY: u32 = u32::MAX;

/// Integers whose span is within this many times their count index a table, which beats hashing.
const MOST_SPAN_PER_VALUE: u64 = 4;
/// Within this many times, a bit for each possible value does.
const MOST_BITS_PER_VALUE: u64 = 128;

pub struct Codes {
    /// Each is below `count`, or is `NO_KEY`.
    pub of_rows: Vec<u32>,
    pub count: usize,
}

#[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
impl Codes {
    /// Also gives the distinct values, in order.
    pub fn of_integers(values: &[i64]) -> Result<(Self, Vec<i64>)> {
        let mut of_rows = zeros(values.len())?;
        let (least, most) = truncate(values, &mut of_rows);
        let span = most.abs_diff(least);
        let levels = if span < (MOST_SPAN_PER_VALUE * values.len() as u64).min(NO_KEY.into()) {
            code_by_table(least, most, &mut of_rows)?
        } else if span < MOST_BITS_PER_VALUE * values.len() as u64 {
            code_by_bits(values, least, most, &mut of_rows)?
        } else {
            code_by_hash(values, &mut of_rows)?
        };
        Ok((Self { of_rows, count: levels.len() }, levels))
    }

    /// A code for each pair that occurs, ordered by these first.
    pub fn crossed(&self, other: &Self) -> Result<Self> {
        const GAP: i64 = -1;
        let width = i64::from(other.count as u32);
        let mut pairs = zeros(self.of_rows.len())?;
        for ((pair, &first), &second) in pairs.iter_mut().zip(&self.of_rows).zip(&other.of_rows) {
            let has_gap = first == NO_KEY || second == NO_KEY;
            *pair = if has_gap { GAP } else { i64::from(first) * width + i64::from(second) };
        }
        let (mut codes, pairs) = Self::of_integers(&pairs)?;
        if pairs.first() == Some(&GAP) {
            // The gap's code is 0, which wraps round to `NO_KEY`.
            codes.of_rows.iter_mut().for_each(|code| *code = code.wrapping_sub(1));
            codes.count -= 1;
        }
        Ok(codes)
    }
}

/// Writes each value's low bits, and returns the least value and the greatest, in one reading.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn truncate(values: &[i64], low_bits: &mut [u32]) -> (i64, i64) {
    vectorised(
        #[inline(always)]
        || {
            let mut least = i64::MAX;
            let mut most = i64::MIN;
            for (bits, &x) in low_bits.iter_mut().zip(values) {
                *bits = x as u32;
                least = least.min(x);
                most = most.max(x);
            }
            (least, most)
        },
    )
}

/// `codes` come as the values' low bits.
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
fn code_by_table(least: i64, most: i64, codes: &mut [u32]) -> Result<Vec<i64>> {
    /// After so many rows, it looks whether every value of the span has come.
    const RUN: usize = 1 << 13;

    let mut places = zeros::<u32>(most.abs_diff(least) as usize + 1)?;
    let mut first_absent = 0;
    for codes in codes.chunks_mut(RUN) {
        vectorised(
            #[inline(always)]
            || codes.iter_mut().for_each(|code| *code = code.wrapping_sub(least as u32)),
        );
        if first_absent < places.len() {
            for &code in &*codes {
                places[code as usize] = 1;
            }
            first_absent += places[first_absent..].iter().take_while(|&&place| place > 0).count();
        }
    }
    let mut levels = Vec::new();
    reserve(&mut levels, places.iter().filter(|&&place| place > 0).count())?;
    for (level, place) in (least..=most).zip(&mut places).filter(|(_, place)| **place > 0) {
        *place = levels.len() as u32;
        levels.push(level);
    }
    // Where every value of the span occurs, the offsets are the codes already.
    if levels.len() < places.len() {
        for code in codes {
            *code = places[*code as usize];
        }
    }
    Ok(levels)
}

/// A value's code is the count of the bits that are set below its own.
#[allow(clippy::cast_possible_truncation)]
fn code_by_bits(values: &[i64], least: i64, most: i64, codes: &mut [u32]) -> Result<Vec<i64>> {
    let word_of = |x: i64| (x.abs_diff(least) / 64) as usize;
    let bit_of = |x: i64| 1u64 << (x.abs_diff(least) % 64);
    let mut words = zeros::<u64>(word_of(most) + 1)?;
    for &x in values {
        words[word_of(x)] |= bit_of(x);
    }
    let mut before = zeros::<u32>(words.len())?;
    let mut count = 0;
    for (before, word) in before.iter_mut().zip(&words) {
        *before = count;
        count += word.count_ones();
    }
    let mut levels = zeros(count as usize)?;
    // The baseline CPU has no instruction that counts bits.
    vectorised(
        #[inline(always)]
        || {
            for (code, &x) in codes.iter_mut().zip(values) {
                *code = before[word_of(x)] + (words[word_of(x)] & (bit_of(x) - 1)).count_ones();
                levels[*code as usize] = x;
            }
        },
    );
    Ok(levels)
}

#[allow(clippy::cast_possible_truncation)]
fn code_by_hash(values: &[i64], codes: &mut [u32]) -> Result<Vec<i64>> {
    /// The values to make room for at a time.
    const RUN: usize = 1024;
    /// For each distinct value: in the table as it doubles, and to sort them.
    const HASHING_BYTES: usize = 48;
    const SORTING_BYTES: usize = 32;

    let mut met = IndexSet::default();
    for (codes, values) in codes.chunks_mut(RUN).zip(values.chunks(RUN)) {
        met.try_reserve(values.len())
            .map_err(|_| Error::Memory { bytes: HASHING_BYTES * met.len() })?;
        for (code, &x) in codes.iter_mut().zip(values) {
            *code = met.insert_full(x).0 as u32;
        }
    }
    require_memory(SORTING_BYTES * met.len())?;
    let mut sorted: Vec<(i64, usize)> = met.into_iter().zip(0..).collect();
    sorted.sort_unstable();
    let mut places = vec![0; sorted.len()];
    for (&(_, turn), place) in sorted.iter().zip(0..) {
        places[turn] = place;
    }
    for code in codes {
        *code = places[*code as usize];
    }
    Ok(sorted.into_iter().map(|(level, _)| level).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_and_far_integers_get_codes_in_their_order() {
        for step in [1, 21, 100, 1 << 40] {
            let (codes, levels) = Codes::of_integers(&[2 * step, -step, 2 * step, 0]).unwrap();
            assert_eq!(codes.of_rows, [2, 0, 2, 1]);
            assert_eq!(levels, [-step, 0, 2 * step]);
        }
    }

    #[test]
    fn a_value_that_comes_late_or_never_keeps_the_order() {
        let mut values: Vec<_> = [-1, 2, 0].into_iter().cycle().take(30_000).collect();
        let (codes, levels) = Codes::of_integers(&values).unwrap();
        assert_eq!(codes.of_rows, [0, 2, 1].repeat(10_000));
        assert_eq!(levels, [-1, 0, 2]);
        values.push(1);
        let (codes, levels) = Codes::of_integers(&values).unwrap();
        assert_eq!(codes.of_rows, [[0, 3, 1].repeat(10_000), vec![2]].concat());
        assert_eq!(levels, [-1, 0, 1, 2]);
    }

    #[test]
    fn a_span_in_which_the_low_bits_wrap_round_keeps_the_order() {
        let edge = 1 << 32;
        let (codes, levels) = Codes::of_integers(&[edge + 1, edge, edge - 2]).unwrap();
        assert_eq!(codes.of_rows, [2, 1, 0]);
        assert_eq!(levels, [edge - 2, edge, edge + 1]);
    }

    #[test]
    fn crossing_numbers_the_pairs_that_occur_and_keeps_gaps() {
        let first = Codes { of_rows: vec![1, 0, NO_KEY, 1, 0], count: 2 };
        let second = Codes { of_rows: vec![0, 2, 1, 0, NO_KEY], count: 3 };
        let crossed = first.crossed(&second).unwrap();
        assert_eq!(crossed.of_rows, [1, 0, NO_KEY, 1, NO_KEY]);
        assert_eq!(crossed.count, 2);
    }
}
