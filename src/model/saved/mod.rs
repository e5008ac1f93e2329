//! The saved format, which docs/saved-format.md describes. Every release must read every version
//! that an earlier one wrote: tests/fixtures holds a file of each.

mod convert;
mod errors;
mod header;
mod levels;
mod read;
mod write;

use ndarray::Array1;

use crate::error::{Error, Result};
use crate::kernels::TwoWord;

const MAGIC: &[u8; 8] = b"\x89GRADFIT";
const VERSION: u32 = 3;
/// The magic, the version, the file's length and the header's length.
const PREFIX: usize = 8 + 4 + 8 + 8;
const CHECKSUM: usize = 4;

fn damaged(detail: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!(
        "the file is damaged ({detail}); restore it from a copy, or fit again"
    ))
}

fn require(holds: bool, detail: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(detail)) }
}

/// The numbers that are still to be read.
struct Floats<'a>(&'a [[u8; 8]]);

impl Floats<'_> {
    fn take(&mut self, count: usize) -> Result<Array1<f64>> {
        let taken = self.0.split_off(..count).ok_or_else(|| damaged("it has too few numbers"))?;
        let values: Array1<_> = taken.iter().copied().map(f64::from_le_bytes).collect();
        require(values.iter().all(|value| value.is_finite()), "a number is not finite")?;
        Ok(values)
    }

    fn take_two_words(&mut self, count: usize) -> Result<Vec<TwoWord>> {
        let words = self.take(count.saturating_mul(2))?;
        Ok((0..count).map(|i| TwoWord { hi: words[2 * i], lo: words[2 * i + 1] }).collect())
    }
}
