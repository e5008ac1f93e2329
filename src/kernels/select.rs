//! Picks a few of many values: by a test, or by their rank.

use std::ops::Range;

use super::{Workers, chunks, vectorised};
use crate::error::{Result, reserve};

const SAMPLE: usize = 1 << 12;
/// The bounds lie this far apart in the sample on each side, which is four standard errors of a median.
const MARGIN: usize = 128;
const CHUNK: usize = 1 << 15;
/// The operations that selecting takes for each value.
const COST: usize = 50;

/// The few among `len` places that pass a test, which `verdicts` gives for a range of them.
pub fn positions<I: Iterator<Item = bool>>(
    len: usize,
    verdicts: impl Fn(Range<usize>) -> I,
) -> Vec<usize> {
    /// So many are tested at once, each for a bit of a word.
    const RUN: usize = 64;
    let mut found = Vec::new();
    vectorised(
        #[inline(always)]
        || {
            for first in (0..len).step_by(RUN) {
                let mut passed = 0;
                for (bit, passes) in verdicts(first..len.min(first + RUN)).enumerate() {
                    passed |= u64::from(passes) << bit;
                }
                while passed != 0 {
                    found.push(first + passed.trailing_zeros() as usize);
                    passed &= passed - 1;
                }
            }
        },
    );
    found
}

/// Among `len` values in order, the one at `rank` and the next, or that one again if it is the last.
/// `write` gives those of a range. Only those near that rank are copied (Floyd and Rivest 1975).
pub fn order_statistics(
    len: usize,
    rank: usize,
    write: impl Fn(Range<usize>, &mut [f64]) + Sync,
    workers: &Workers,
) -> Result<[f64; 2]> {
    let next = (rank + 1).min(len - 1);
    let (mut below, mut within) = split(len, bounds(len, rank, &write), &write, workers)?;
    if below > rank || below + within.len() <= next {
        (below, within) = split(len, [f64::NEG_INFINITY, f64::INFINITY], &write, workers)?;
    }
    workers.opaque(COST * within.len(), move || {
        let (_, &mut own, above) = within.select_nth_unstable_by(rank - below, f64::total_cmp);
        [own, above.iter().copied().reduce(f64::min).unwrap_or(own)]
    })
}

/// Two values that most likely have the one at `rank` between them.
fn bounds(len: usize, rank: usize, write: impl Fn(Range<usize>, &mut [f64])) -> [f64; 2] {
    let mut bounds = [f64::NEG_INFINITY, f64::INFINITY];
    if len <= CHUNK {
        return bounds;
    }
    let mut random = fastrand::Rng::with_seed(0);
    let mut sample = vec![0.0; SAMPLE];
    for value in sample.chunks_mut(1) {
        let at = random.usize(..len);
        write(at..at + 1, value);
    }
    let middle = rank * SAMPLE / len;
    for (bound, place) in bounds.iter_mut().zip([middle.wrapping_sub(MARGIN), middle + MARGIN]) {
        if place < SAMPLE {
            *bound = *sample.select_nth_unstable_by(place, f64::total_cmp).1;
        }
    }
    bounds
}

/// The count of the values below the bounds, and those that are within them.
fn split(
    len: usize,
    [low, high]: [f64; 2],
    write: impl Fn(Range<usize>, &mut [f64]) + Sync,
    workers: &Workers,
) -> Result<(usize, Vec<f64>)> {
    let of_chunk = |range: Range<usize>| {
        let mut values = vec![0.0; range.len()];
        write(range, &mut values);
        let below = vectorised(
            #[inline(always)]
            || values.iter().filter(|&&value| value < low).count(),
        );
        let is_outside = move |value: f64| value < low || value > high;
        let kept =
            positions(values.len(), |run| values[run].iter().map(move |&own| !is_outside(own)));
        let mut within = Vec::new();
        reserve(&mut within, kept.len())?;
        within.extend(kept.into_iter().map(|place| values[place]));
        Ok((below, within))
    };
    let mut below = 0;
    let mut parts = Vec::new();
    workers.fold(chunks(len, CHUNK), of_chunk, |(own, within)| {
        below += own;
        parts.push(within);
    })?;
    let mut within = Vec::new();
    reserve(&mut within, parts.iter().map(Vec::len).sum())?;
    for part in parts {
        within.extend(part);
    }
    Ok((below, within))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rank_has_the_value_that_sorting_gives_it() {
        let workers = Workers::new(Some(2), |_| Ok(()));
        let mut random = fastrand::Rng::with_seed(1);
        for (len, distinct) in
            [(1, 5), (7, 3), (CHUNK + 1, u32::MAX), (100_000, 2), (100_000, 1000)]
        {
            let values: Vec<_> = (0..len).map(|_| f64::from(random.u32(..distinct))).collect();
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            let write = |range: Range<usize>, out: &mut [f64]| out.copy_from_slice(&values[range]);
            for rank in [0, len / 4, len / 2, len - 1] {
                let found = order_statistics(len, rank, write, &workers).unwrap();
                assert_eq!(found, [sorted[rank], sorted[(rank + 1).min(len - 1)]]);
            }
        }
    }

    #[test]
    fn a_sample_that_misleads_costs_only_time() {
        let workers = Workers::unwatched();
        let write = |range: Range<usize>, out: &mut [f64]| {
            let is_sampled = range.len() == 1;
            for (i, out) in range.zip(out) {
                *out = if is_sampled { -1.0 } else { i as f64 };
            }
        };
        assert_eq!(order_statistics(100_000, 500, write, &workers).unwrap(), [500.0, 501.0]);
    }
}
