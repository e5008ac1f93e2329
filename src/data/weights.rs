//! The check of the weights.

use std::ops::Range;

use super::Table;
use crate::error::{Error, Result};
use crate::kernels::{Workers, chunks, vectorised};

/// Checks every weight on the way.
pub fn largest_weight(weights: &Table, drop_missing: bool, workers: &Workers) -> Result<f64> {
    const BLOCK: usize = 512;
    let largest_in = |range: Range<usize>| {
        let (mut buffer, mut largest) = ([0.0; BLOCK], 0);
        for start in range.clone().step_by(BLOCK) {
            let block = &mut buffer[..BLOCK.min(range.end - start)];
            weights.read_column(start..start + block.len(), 0, 0.0, block);
            // Valid weights order as their bits do, and all other values have larger bits.
            let mut bits = vectorised(
                #[inline(always)]
                || block.iter().fold(0, |bits, weight| weight.to_bits().max(bits)),
            );
            if bits >= f64::INFINITY.to_bits() {
                bits = 0;
                for (row, &value) in (start..).zip(&*block) {
                    if !value.is_finite() {
                        weights.inspect_row("sample_weight", row, drop_missing)?;
                    } else if value < 0.0 {
                        return Err(Error::NegativeWeight { value, row });
                    } else {
                        bits = bits.max(value.abs().to_bits());
                    }
                }
            }
            largest = largest.max(bits);
        }
        Ok(f64::from_bits(largest))
    };
    let mut largest = 0.0f64;
    workers.fold(chunks(weights.rows(), 1 << 17), largest_in, |weight| {
        largest = largest.max(weight);
    })?;
    Ok(largest)
}
