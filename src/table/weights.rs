//! The check of the weights.

use std::ops::Range;

use super::Table;
use crate::error::{Error, Result};
use crate::kernels::{Workers, chunks, vectorised};

/// Of the positive weights.
#[derive(Clone, Copy)]
pub struct WeightExtremes {
    smallest: f64,
    pub largest: f64,
}

impl WeightExtremes {
    const NONE: Self = Self { smallest: f64::INFINITY, largest: 0.0 };

    /// Checks every weight on the way.
    pub fn of(weights: &Table, drop_missing: bool, workers: &Workers) -> Result<Self> {
        /// A block stays in the first cache, and a chunk is worth a thread.
        const BLOCK: usize = 512;
        const CHUNK: usize = 1 << 17;

        let in_chunk = |range: Range<usize>| {
            let mut buffer = [0.0; BLOCK];
            let mut extremes = Self::NONE;
            for start in range.clone().step_by(BLOCK) {
                let block = &mut buffer[..BLOCK.min(range.end - start)];
                weights.read_column(start..start + block.len(), 0, 0.0, block);
                if let Some(valid) = Self::if_valid(block) {
                    extremes.include(valid);
                    continue;
                }
                for (row, &value) in (start..).zip(&*block) {
                    if !value.is_finite() {
                        weights.inspect_row("sample_weight", row, drop_missing)?;
                    } else if value < 0.0 {
                        return Err(Error::NegativeWeight { value, row });
                    } else if value > 0.0 {
                        extremes.include(Self { smallest: value, largest: value });
                    }
                }
            }
            Ok(extremes)
        };
        let mut all = Self::NONE;
        workers.fold(chunks(weights.rows(), CHUNK), in_chunk, |own| all.include(own))?;
        Ok(all)
    }

    /// Valid weights order as their bits do, and all other values have larger bits.
    fn if_valid(weights: &[f64]) -> Option<Self> {
        let infinity = f64::INFINITY.to_bits();
        vectorised(
            #[inline(always)]
            || {
                let bits = || weights.iter().map(|weight| weight.to_bits());
                let largest = bits().fold(0, u64::max);
                // Less 1, a zero wraps round to the top.
                let below_smallest =
                    bits().map(|own| own.wrapping_sub(1)).fold(infinity - 1, u64::min);
                (largest < infinity).then(|| Self {
                    smallest: f64::from_bits(below_smallest + 1),
                    largest: f64::from_bits(largest),
                })
            },
        )
    }

    fn include(&mut self, other: Self) {
        self.smallest = self.smallest.min(other.smallest);
        self.largest = self.largest.max(other.largest);
    }

    /// Whether, in units of the largest, the lightest rows' squares could underflow.
    pub(super) fn are_far_apart(self) -> bool {
        /// Far short of underflow, to leave room for the scale of the columns.
        const WIDEST_RATIO: f64 = 1e30;

        self.largest / self.smallest > WIDEST_RATIO
    }
}
