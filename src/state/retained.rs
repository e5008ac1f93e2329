//! The rows of a short table.
//!
//! A table with few rows for its columns is no larger than its moments, and is solved sooner
//! without them. So it is kept as it is, until a merge, a summary or a save needs the moments.

use std::sync::{Arc, OnceLock};

use ndarray::{Array1, s};

use super::{Backlog, Moments, State};
use crate::error::{Result, require_memory};
use crate::kernels::{Block, Workers};
use crate::table::{Rows, Table};

/// What a model keeps of its rows.
#[derive(Clone)]
pub enum Retained {
    State(Arc<State>),
    Rows(Arc<RetainedRows>),
    Batches(Arc<Backlog>),
}

impl Retained {
    pub fn state(&self, workers: &Workers) -> Result<&Arc<State>> {
        match self {
            Self::State(state) => Ok(state),
            Self::Rows(rows) => rows.state(workers),
            Self::Batches(backlog) => backlog.state(workers),
        }
    }

    /// The state, if that needs no work.
    pub fn ready(&self) -> Option<&State> {
        match self {
            Self::State(state) => Some(state),
            Self::Rows(rows) => rows.state.get().map(Arc::as_ref),
            Self::Batches(backlog) => backlog.ready().map(Arc::as_ref),
        }
    }
}

pub struct RetainedRows {
    /// `[weight, X, y]`, with zeros in the rows that don't count.
    block: Block,
    rows: usize,
    features: usize,
    weighted: bool,
    weight_exponent: i32,
    heaviest: f64,
    epsilons: Array1<f64>,
    state: OnceLock<Arc<State>>,
}

impl RetainedRows {
    /// `None` if some value has more digits than a float64. Some row must count.
    pub fn of(rows: &Rows) -> Result<Option<Self>> {
        require_memory(8 * (rows.len() + 40) * (rows.columns() + 8))?;
        let mut block = Block::new(rows.len(), rows.columns() + 1);
        rows.load(0..rows.len(), &vec![0.0; rows.columns()], &mut block);
        let is_long = |j: usize| rows.has_long_values(j, block.column(j + 1));
        Ok((!(0..rows.columns()).any(is_long)).then(|| Self {
            block,
            rows: rows.len(),
            features: rows.features(),
            weighted: rows.is_weighted(),
            weight_exponent: rows.weight_exponent,
            heaviest: rows.heaviest,
            epsilons: (0..rows.columns()).map(|j| rows.precision(j).epsilon).collect(),
            state: OnceLock::new(),
        }))
    }

    /// A feature or, after those, a target.
    pub fn column(&self, j: usize) -> &[f64] {
        &self.block.column(j + 1)[..self.rows]
    }

    fn state(&self, workers: &Workers) -> Result<&Arc<State>> {
        if let Some(state) = self.state.get() {
            return Ok(state);
        }
        let all = self.block.by_column().reversed_axes();
        let end = self.features + 1;
        let [weights, x, y] = [0..1, 1..end, end..all.ncols()]
            .map(|columns| Table::from(all.slice(s![..self.rows, columns])));
        let gathered = Moments::gather(&Rows::screened(&x, &y, &weights), false, workers)?;
        let gathered = gathered.expect("some row counts");
        let Self { weighted, weight_exponent, heaviest, .. } = *self;
        let epsilons = self.epsilons.clone();
        let moments = Moments { weighted, weight_exponent, heaviest, epsilons, ..gathered };
        Ok(self.state.get_or_init(|| Arc::new(moments.into())))
    }
}
