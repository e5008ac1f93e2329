//! The arrays of a file, which follow each other with nothing between them.

use ndarray::{Array, Array1, Dimension, IntoDimension};

use crate::error::{Error, Result, reserve};
use crate::kernels::{TwoWord, TwoWordVec};

/// The powers of 2 that a unit of weight may have, which are those of a float64.
pub const EXPONENTS: std::ops::Range<i32> = -1024..1024;

pub fn damaged(detail: impl std::fmt::Display) -> Error {
    Error::Unreadable(format!(
        "the file is damaged ({detail}); restore it from a copy, or fit again"
    ))
}

pub fn require(holds: bool, detail: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(detail)) }
}

/// The numbers that are still to be read.
pub struct FloatReader<'a>(pub &'a [[u8; 8]]);

impl FloatReader<'_> {
    pub fn take(&mut self, count: usize) -> Result<Array1<f64>> {
        let taken = self.0.split_off(..count).ok_or_else(|| damaged("it has too few numbers"))?;
        let values: Array1<_> = taken.iter().copied().map(f64::from_le_bytes).collect();
        require(values.iter().all(|value| value.is_finite()), "a number is not finite")?;
        Ok(values)
    }

    pub fn take_array<D: Dimension>(
        &mut self,
        shape: impl IntoDimension<Dim = D>,
    ) -> Result<Array<f64, D>> {
        let shape = shape.into_dimension();
        self.take(shape.size_checked().unwrap_or(usize::MAX))?
            .into_shape_with_order(shape)
            .map_err(damaged)
    }

    /// Each is its high word and then its low one.
    pub fn take_two_words(&mut self, count: usize) -> Result<Vec<TwoWord>> {
        let words = self.take(count.saturating_mul(2))?;
        Ok((0..count).map(|i| TwoWord { hi: words[2 * i], lo: words[2 * i + 1] }).collect())
    }

    /// All the high words, and then all the low ones.
    pub fn take_planes(&mut self, count: usize) -> Result<TwoWordVec> {
        Ok(TwoWordVec { hi: self.take(count)?.to_vec(), lo: self.take(count)?.to_vec() })
    }
}

#[derive(Default)]
pub struct Writer(pub Vec<u8>);

impl Writer {
    pub fn put<'a>(&mut self, values: impl IntoIterator<Item = &'a f64>) -> Result<()> {
        let values = values.into_iter();
        reserve(&mut self.0, 8 * values.size_hint().0)?;
        values.for_each(|value| self.0.extend(value.to_le_bytes()));
        Ok(())
    }

    pub fn put_two_words<'a>(
        &mut self,
        values: impl IntoIterator<Item = &'a TwoWord>,
    ) -> Result<()> {
        values.into_iter().try_for_each(|value| self.put([&value.hi, &value.lo]))
    }
}
