//! The parts of each row's score side by side, for sums over time.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::design::Design;
use super::level_scores::SummedByLevel;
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
}

impl ScoreRows {
    pub fn none(design: &Design, sets: usize, split: &SummedByLevel) -> Self {
        let size = design.size();
        Self { size, sets, width: size + sets + split.categories, values: Vec::new() }
    }

    /// The chunk's rows that count.
    pub fn of(design: &Design, chunk: &Chunk, split: &SummedByLevel) -> Result<Self> {
        let mut rows = Self::none(design, chunk.factors.len(), split);
        let levels = split.levels(design, &chunk.span)?;
        let centred = design.centred_by_row(&chunk.span, &design.covariance.means)?;
        reserve(&mut rows.values, rows.width * chunk.weights.len())?;
        for i in 0..centred.count() {
            if chunk.weights[i] > 0.0 {
                rows.values.extend_from_slice(centred.row(i));
                rows.values.extend(chunk.factors.iter().map(|factors| factors[i]));
                rows.values.extend(levels.iter().map(|levels| f64::from(levels[i])));
            }
        }
        Ok(rows)
    }

    #[inline]
    pub fn row(&self, i: usize) -> ScoreRow<'_> {
        let (centred, rest) = self.values[i * self.width..][..self.width].split_at(self.size);
        ScoreRow { centred, factors: &rest[..self.sets] }
    }

    /// Some rows' levels, in each category that is summed.
    #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)] // They were levels.
    pub fn levels(&self, rows: Range<usize>) -> Vec<Vec<u32>> {
        let column =
            |at: usize| rows.clone().map(|i| self.values[i * self.width + at] as u32).collect();
        (self.size + self.sets..self.width).map(column).collect()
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
