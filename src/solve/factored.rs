//! Normal equations with their factor. The descent, the errors and the intervals share one.

use std::sync::Arc;

use super::factor::{Factor, Workspace};
use super::gram::Gram;
use super::system::System;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, TwoWordVec, Workers};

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

    /// The regression on these columns of a column with these products and this square. The
    /// error in what it leaves is the square of the coefficients' own.
    pub fn regress(&self, products: &TwoWordVec, square: TwoWord) -> (TwoWordVec, TwoWord) {
        let system = self.system();
        let mut coef = products.clone();
        self.factor.solve(system, &mut coef, &mut Workspace::default());
        let mut slopes = TwoWordVec::default();
        system.times(&coef, &mut slopes);
        slopes.subtract(products);
        let left = square - coef.dot(products) + coef.dot(&slopes);
        (coef, left)
    }

    pub fn is_hessian(&self) -> bool {
        self.columns.is_none()
    }
}
