//! The parts of each row's score side by side, for sums that take the rows singly or in pairs.

use serde::{Deserialize, Serialize};

use super::design::Design;
use super::scores::Chunk;
use crate::error::{Result, reserve};

#[derive(Clone, Serialize, Deserialize)]
pub struct ScoreRows {
    pub size: usize,
    pub sets: usize,
    width: usize,
    values: Vec<f64>,
}

#[derive(Clone, Copy)]
pub struct ScoreRow<'a> {
    pub centred: &'a [f64],
    /// One for each set.
    pub factors: &'a [f64],
    levels: &'a [f64],
}

impl ScoreRow<'_> {
    /// Those that are listed.
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // They were levels.
    pub fn levels(&self) -> impl Iterator<Item = usize> {
        self.levels.iter().map(|&level| level as usize)
    }
}

impl ScoreRows {
    pub fn none(design: &Design, sets: usize) -> Self {
        let covariance = design.covariance;
        let listed = if covariance.lists_levels { covariance.roles().eliminated.len() } else { 0 };
        let size = design.size();
        Self { size, sets, width: size + sets + listed, values: Vec::new() }
    }

    /// The chunk's rows that count.
    pub fn of(design: &Design, chunk: &Chunk) -> Result<Self> {
        let mut rows = Self::none(design, chunk.factors.len());
        let listed = &chunk.span.levels[..rows.width - rows.size - rows.sets];
        let centred = design.centred_by_row(&chunk.span)?;
        reserve(&mut rows.values, rows.width * chunk.weights.len())?;
        for (i, centred) in centred.chunks_exact(rows.size).enumerate() {
            if chunk.weights[i] > 0.0 {
                rows.values.extend_from_slice(centred);
                rows.values.extend(chunk.factors.iter().map(|factors| factors[i]));
                rows.values.extend(listed.iter().map(|levels| f64::from(levels[i])));
            }
        }
        Ok(rows)
    }

    #[inline]
    pub fn row(&self, i: usize) -> ScoreRow<'_> {
        let (centred, rest) = self.values[i * self.width..][..self.width].split_at(self.size);
        let (factors, levels) = rest.split_at(self.sets);
        ScoreRow { centred, factors, levels }
    }

    pub fn iter(&self) -> impl Iterator<Item = ScoreRow<'_>> {
        (0..self.values.len() / self.width).map(|i| self.row(i))
    }

    pub fn picked(&self, rows: &[usize]) -> Result<Self> {
        let mut values = Vec::new();
        reserve(&mut values, rows.len() * self.width)?;
        for &i in rows {
            values.extend_from_slice(&self.values[i * self.width..][..self.width]);
        }
        Ok(Self { values, ..*self })
    }

    pub fn extend(&mut self, more: &Self) -> Result<()> {
        reserve(&mut self.values, more.values.len())?;
        self.values.extend_from_slice(&more.values);
        Ok(())
    }
}
