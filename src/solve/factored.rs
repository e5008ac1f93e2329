//! Normal equations with their factor. The descent, the errors and the intervals share one.

use std::sync::Arc;

use super::factor::Factor;
use super::gram::Gram;
use super::system::System;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, Workers};

pub struct Factored {
    pub gram: Arc<Gram>,
    /// Knows which columns neither the data nor the ridge determine.
    pub factor: Factor,
    /// `None` is all of them, and then this is the Hessian of a quadratic objective.
    columns: Option<Vec<usize>>,
    ridge: Vec<f64>,
    /// The square roots of the diagonal.
    pub norms: Vec<f64>,
}

impl Factored {
    /// `ridge` has a value for each feature, or none at all. `known` is the same factor in float64.
    pub fn new(
        gram: Arc<Gram>,
        columns: Option<Vec<usize>>,
        ridge: Vec<f64>,
        known: Option<RoundedCholesky>,
        workers: &Workers,
    ) -> Result<Self> {
        let system = System { gram: &gram, columns: columns.as_deref(), ridge: &ridge };
        let norms = (0..gram.size()).map(|j| system.norm(j)).collect();
        let factor = Factor::reusing(known, system, workers)?;
        Ok(Self { gram, factor, columns, ridge, norms })
    }

    /// Of all the columns, with no ridge.
    pub fn plain(gram: Gram, workers: &Workers) -> Result<Self> {
        Self::new(Arc::new(gram), None, Vec::new(), None, workers)
    }

    pub fn system(&self) -> System<'_> {
        System { gram: &self.gram, columns: self.columns.as_deref(), ridge: &self.ridge }
    }

    pub fn is_hessian(&self) -> bool {
        self.columns.is_none()
    }
}
