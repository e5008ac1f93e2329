//! The answer of least norm, in the user's units, among all that predict the same.
//!
//! With the relations' weights as the rows of `T`, projecting onto it takes the inverse of
//! `I + TTᵀ` or of `I + TᵀT`, whichever is the smaller.

use super::Dependence;
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers};

/// Columns in very different units make weights so large that the identity would be lost beside
/// them. Above this, the column and the basis change places.
const LARGEST_WEIGHT: f64 = 1e3;

pub struct LeastNorm {
    dependence: Dependence,
    lower: TwoWordMatrix,
}

impl LeastNorm {
    pub fn of(mut dependence: Dependence, workers: &Workers) -> Result<Self> {
        while let Some((relation, place)) = oversized_weight(&dependence) {
            workers.check()?;
            dependence.exchange(relation, place);
        }
        let rank = dependence.rank();
        let count = dependence.relations.len();
        let mut transposed = TwoWordMatrix::default();
        if count > rank {
            transposed = TwoWordMatrix::zeros(rank, count);
            for place in 0..rank {
                transposed
                    .row_mut(place)
                    .assign((0..count).map(|r| dependence.weights(r).get(place)));
            }
        }
        let vector = |i| if count > rank { transposed.row(i) } else { dependence.weights(i) };
        let mut lower = TwoWordMatrix::zeros(rank.min(count), rank.min(count));
        for i in 0..rank.min(count) {
            workers.check()?;
            lower.factor_row(i, |j| vector(i).dot(&vector(j)) + f64::from(i == j));
        }
        Ok(Self { dependence, lower })
    }

    pub fn project(&self, coef: &mut TwoWordVec, [on_basis, on_rest]: &mut [TwoWordVec; 2]) {
        let dependence = &self.dependence;
        let relations = 0..dependence.relations.len();
        dependence.reduce(|j| coef.get(j), on_basis);
        if relations.len() > dependence.rank() {
            self.lower.solve_factored(on_basis);
            on_rest.refill(relations.map(|r| dependence.weights(r).dot(on_basis)));
        } else {
            on_rest.refill(relations.clone().map(|r| dependence.weights(r).dot(on_basis)));
            self.lower.solve_factored(on_rest);
            relations.for_each(|r| on_basis.add_scaled(-on_rest.get(r), &dependence.weights(r)));
        }
        let related = dependence.relations.iter().map(|relation| &relation.column);
        let values = on_basis.iter().chain(on_rest.iter()).chain(std::iter::repeat(TwoWord::ZERO));
        for (&j, value) in
            dependence.basis.iter().chain(related).chain(&dependence.constant).zip(values)
        {
            coef.set(j, value);
        }
    }
}

/// The relation and the place of the largest weight, if that is too large.
fn oversized_weight(dependence: &Dependence) -> Option<(usize, usize)> {
    let weights = (0..dependence.relations.len()).flat_map(|relation| {
        let row = dependence.weights(relation).hi.iter().enumerate();
        row.map(move |(place, weight)| (weight.abs(), relation, place))
    });
    let oversized = weights.filter(|&(size, ..)| size > LARGEST_WEIGHT);
    oversized.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, relation, place)| (relation, place))
}
