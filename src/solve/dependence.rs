//! Columns that repeat others.

use super::System;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordSlice, TwoWordVec};

/// A weight that cancels to this share of its terms, the inputs' rounding, is meant to be zero.
const CANCELLED: f64 = 1e-14;

#[derive(Clone, Default)]
pub struct Dependence {
    /// Independent columns that span the rest.
    pub basis: Vec<usize>,
    pub constant: Vec<usize>,
    pub relations: Vec<Relation>,
    /// A row for each relation.
    weights: TwoWordMatrix,
    /// The sum of the relations' errors, each relative to its column.
    pub relative_error: f64,
}

/// `column = Σᵢ weights[i] · basis[i]`, up to an error of norm `error`. Rounding alone could
/// have made that as large as `noise`.
#[derive(Clone, Copy)]
pub struct Relation {
    pub column: usize,
    pub error: f64,
    pub noise: f64,
}

impl Dependence {
    /// With room for this many relations.
    pub(super) fn new(basis: Vec<usize>, system: System, room: usize) -> Self {
        Self {
            constant: system.columns().filter(|&j| !system.varies(j)).collect(),
            relations: Vec::new(),
            weights: TwoWordMatrix::zeros(room, basis.len()),
            relative_error: 0.0,
            basis,
        }
    }

    /// The weights may be for only the first of the basis. `norm` is that of the column.
    pub(super) fn push(&mut self, relation: Relation, weights: TwoWordSlice, norm: f64) {
        self.weights.row_mut(self.relations.len()).assign(weights.iter());
        self.relations.push(relation);
        self.relative_error += relation.error / norm;
    }

    pub fn rank(&self) -> usize {
        self.basis.len()
    }

    /// Whether no column was set aside.
    pub fn is_empty(&self) -> bool {
        self.relations.is_empty() && self.constant.is_empty()
    }

    pub(super) fn weights(&self, relation: usize) -> TwoWordSlice<'_> {
        self.weights.row(relation)
    }

    /// The direction that changes no prediction, as its nonzero `(column, entry)` pairs.
    pub fn null_vector(&self, relation: usize) -> impl Iterator<Item = (usize, f64)> {
        let terms = self.basis.iter().zip(self.weights.row(relation).hi).map(|(&j, &w)| (j, -w));
        terms.filter(|&(_, entry)| entry != 0.0).chain([(self.relations[relation].column, 1.0)])
    }

    /// The columns whose coefficients the data can't identify, in order.
    pub fn unidentified(&self) -> Vec<usize> {
        let relations = 0..self.relations.len();
        let is_used = |&(place, _): &(usize, &usize)| {
            relations.clone().any(|r| self.weights.get(r, place).hi != 0.0)
        };
        let used = self.basis.iter().enumerate().filter(is_used).map(|(_, &j)| j);
        let related = self.relations.iter().map(|relation| relation.column);
        let mut columns: Vec<_> =
            used.chain(related).chain(self.constant.iter().copied()).collect();
        columns.sort_unstable();
        columns
    }

    /// The columns to drop, in order, if those with the earliest `turn` are to stay.
    pub fn redundant<T: Ord>(&self, turn: impl Fn(usize) -> T) -> Vec<usize> {
        let mut own = self.clone();
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for relation in 0..own.relations.len() {
                let used = (0..own.basis.len())
                    .filter(|&place| own.weights.get(relation, place).hi != 0.0);
                let latest = used.max_by_key(|&place| turn(own.basis[place]));
                let column = own.relations[relation].column;
                if let Some(place) = latest.filter(|&place| turn(own.basis[place]) > turn(column)) {
                    own.exchange(relation, place);
                    has_moved = true;
                }
            }
        }
        let related = own.relations.iter().map(|relation| relation.column);
        let mut columns: Vec<_> = related.chain(own.constant).collect();
        columns.sort_unstable();
        columns
    }

    /// Writes the coefficients on the basis alone, in its order, that predict as `coef` does.
    pub fn reduce(&self, coef: impl Fn(usize) -> TwoWord, reduced: &mut TwoWordVec) {
        reduced.refill(self.basis.iter().map(|&j| coef(j)));
        for (index, relation) in self.relations.iter().enumerate() {
            if coef(relation.column).hi != 0.0 {
                reduced.add_scaled(coef(relation.column), &self.weights(index));
            }
        }
    }

    /// Swaps the column of one relation with the basis column in `place`, as a simplex pivot does.
    pub fn exchange(&mut self, relation: usize, place: usize) {
        let weights = &mut self.weights;
        std::mem::swap(&mut self.relations[relation].column, &mut self.basis[place]);
        let pivot = weights.get(relation, place);
        weights.set(relation, place, -TwoWord::ONE);
        let pivot_row: TwoWordVec =
            weights.row(relation).iter().map(|weight| -weight / pivot).collect();
        weights.row_mut(relation).assign(pivot_row.iter());
        for other in (0..self.relations.len()).filter(|&other| other != relation) {
            let factor = weights.get(other, place);
            let mut row = weights.row_mut(other);
            if factor.hi == 0.0 {
                continue;
            }
            row.set(place, TwoWord::ZERO);
            row.add_scaled(factor, &pivot_row);
            for (i, term) in pivot_row.rounded().iter().enumerate() {
                if row.hi[i].abs() < CANCELLED * (factor.hi * term).abs() {
                    row.set(i, TwoWord::ZERO);
                }
            }
        }
    }

    /// Forgets a relation. The last one takes its place.
    pub fn swap_remove(&mut self, relation: usize) {
        self.weights.swap_rows(relation, self.relations.len() - 1, self.basis.len());
        self.relations.swap_remove(relation);
    }
}
