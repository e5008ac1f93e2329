//! The curvature of a table with moments, factored.

use std::sync::Arc;

use super::Penalty;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, Workers};
use crate::solve::{Factor, Gram, System};

pub struct Factored {
    pub gram: Arc<Gram>,
    /// Knows which columns neither the data nor the penalty pin down.
    pub factor: Factor,
    /// `None` is all of them, and then this is the Hessian of a quadratic objective.
    columns: Option<Vec<usize>>,
    ridge: Vec<f64>,
    /// The square roots of the diagonal.
    pub norms: Vec<f64>,
}

impl Factored {
    /// Unless the objective `is_quadratic`, only the columns that no penalty covers are factored.
    /// `known` is the same factor in float64.
    pub fn new(
        gram: Arc<Gram>,
        penalty: &Penalty,
        is_quadratic: bool,
        known: Option<RoundedCholesky>,
        workers: &Workers,
    ) -> Result<Self> {
        let uncovered = || (0..gram.size()).filter(|&j| !penalty.covers(j)).collect();
        let (columns, ridge) = ((!is_quadratic).then(uncovered), penalty.ridge().to_vec());
        let mut factored =
            Self { gram, factor: Factor::default(), columns, ridge, norms: Vec::new() };
        factored.norms = (0..factored.gram.size()).map(|j| factored.system().norm(j)).collect();
        factored.factor = Factor::reusing(known, factored.system(), workers)?;
        Ok(factored)
    }

    pub fn system(&self) -> System<'_> {
        System { gram: &self.gram, columns: self.columns.as_deref(), ridge: &self.ridge }
    }

    pub fn is_hessian(&self) -> bool {
        self.columns.is_none()
    }
}
