//! What a model remembers of its rows.
//!
//! A table with few rows for its columns is no larger than its moments, and is solved sooner
//! without them. So it is kept as it is, until a merge, a summary or a save needs the moments.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, s};

use super::{LevelMoments, Moments};
use crate::data::{Rows, Table};
use crate::error::{Result, require_memory};
use crate::kernels::{Block, Workers};

#[derive(Clone)]
pub enum State {
    Moments(Arc<Moments>),
    Rows(Arc<KeptRows>),
    Levels(Arc<LevelMoments>),
}

impl State {
    /// Levels that are kept apart have no columns in them.
    pub fn moments(&self, workers: &Workers) -> Result<&Arc<Moments>> {
        match self {
            Self::Levels(levels) => Ok(&levels.numbers),
            Self::Moments(moments) => Ok(moments),
            Self::Rows(kept) => kept.moments(workers),
        }
    }

    /// The moments of every column, if they take no work.
    pub fn ready(&self) -> Option<&Arc<Moments>> {
        match self {
            Self::Moments(moments) => Some(moments),
            Self::Rows(kept) => kept.moments.get(),
            Self::Levels(_) => None,
        }
    }
}

pub struct KeptRows {
    /// `[weight, X, y]`, with zeros in the rows that don't count.
    block: Block,
    rows: usize,
    features: usize,
    weighted: bool,
    weight_exponent: i32,
    heaviest: f64,
    epsilons: Array1<f64>,
    moments: OnceLock<Arc<Moments>>,
}

impl KeptRows {
    /// `None` if some value has more digits than a float64. Some row must count.
    pub fn of(rows: &Rows) -> Result<Option<Self>> {
        require_memory(8 * (rows.len() + 40) * (rows.columns() + 8))?;
        let mut block = Block::new(rows.len(), rows.columns() + 1);
        rows.load(0..rows.len(), &vec![0.0; rows.columns()], &mut block);
        let is_long = |j: usize| {
            let least = rows.precision(j).two_words_from;
            least.is_finite() && block.column(j + 1).iter().any(|x| x.abs() >= least)
        };
        Ok((!(0..rows.columns()).any(is_long)).then(|| Self {
            block,
            rows: rows.len(),
            features: rows.features(),
            weighted: rows.is_weighted(),
            weight_exponent: rows.weight_exponent,
            heaviest: rows.heaviest,
            epsilons: (0..rows.columns()).map(|j| rows.precision(j).epsilon).collect(),
            moments: OnceLock::new(),
        }))
    }

    /// A feature or, after those, a target.
    pub fn column(&self, j: usize) -> &[f64] {
        &self.block.column(j + 1)[..self.rows]
    }

    fn moments(&self, workers: &Workers) -> Result<&Arc<Moments>> {
        if let Some(moments) = self.moments.get() {
            return Ok(moments);
        }
        let (all, end) = (self.block.by_column().reversed_axes(), self.features + 1);
        let [weights, x, y] = [0..1, 1..end, end..all.ncols()]
            .map(|columns| Table::from(all.slice(s![..self.rows, columns])));
        let (gathered, ..) = Moments::gather(&Rows::screened(&x, &y, &weights), false, workers)?
            .expect("some row counts");
        let Self { weighted, weight_exponent, heaviest, .. } = *self;
        let epsilons = self.epsilons.clone();
        let moments = Moments { weighted, weight_exponent, heaviest, epsilons, ..gathered };
        Ok(self.moments.get_or_init(|| Arc::new(moments)))
    }
}
