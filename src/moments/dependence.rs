//! Columns that repeat others, and the answer of least norm among all that fit equally well.

use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers};

#[derive(Clone)]
pub struct Dependence {
    /// Independent columns that span the rest.
    pub basis: Vec<usize>,
    pub constant: Vec<usize>,
    pub relations: Vec<Relation>,
    /// The sum of the relations' errors, each relative to its column.
    pub blur: f64,
}

/// `column = Σᵢ weights[i] · basis[i]`, up to an error of norm `error`. Rounding alone could
/// have made that as large as `noise`.
#[derive(Clone)]
pub struct Relation {
    pub column: usize,
    pub weights: TwoWordVec,
    pub error: f64,
    pub noise: f64,
}

impl Dependence {
    /// The direction that changes no prediction, as its nonzero `(column, entry)` pairs.
    pub fn null_vector(&self, relation: &Relation) -> Vec<(usize, f64)> {
        let terms = self.basis.iter().zip(relation.weights.rounded()).map(|(&j, &w)| (j, -w));
        terms.filter(|&(_, entry)| entry != 0.0).chain([(relation.column, 1.0)]).collect()
    }

    /// The columns whose coefficients the data can't identify, in order.
    pub fn unidentified(&self) -> Vec<usize> {
        let mut columns: std::collections::BTreeSet<_> = self.constant.iter().copied().collect();
        for relation in &self.relations {
            columns.extend(self.null_vector(relation).iter().map(|&(j, _)| j));
        }
        columns.into_iter().collect()
    }

    /// The coefficients on the basis alone that predict as `coef` does.
    pub fn reduce(&self, coef: impl Fn(usize) -> TwoWord) -> TwoWordVec {
        let mut reduced: TwoWordVec = self.basis.iter().map(|&j| coef(j)).collect();
        for relation in &self.relations {
            reduced.add_scaled(coef(relation.column), &relation.weights);
        }
        reduced
    }

    /// Swaps the column of one relation with the basis column in `place`, as a simplex pivot does.
    pub fn exchange(&mut self, index: usize, place: usize) {
        let relation = &mut self.relations[index];
        let pivot = relation.weights.get(place);
        std::mem::swap(&mut relation.column, &mut self.basis[place]);
        relation.weights.set(place, -TwoWord::ONE);
        relation.weights = relation.weights.iter().map(|weight| -weight / pivot).collect();
        let solved = relation.weights.clone();
        for (_, other) in self.relations.iter_mut().enumerate().filter(|&(i, _)| i != index) {
            let factor = other.weights.get(place);
            if factor.hi == 0.0 {
                continue;
            }
            other.weights.set(place, TwoWord::ZERO);
            other.weights.add_scaled(factor, &solved);
            for (i, term) in solved.rounded().iter().enumerate() {
                // A weight that cancels down to the inputs' rounding is meant to be zero.
                if other.weights.rounded()[i].abs() < 1e-14 * (factor.hi * term).abs() {
                    other.weights.set(i, TwoWord::ZERO);
                }
            }
        }
    }

    fn largest_weight(&self) -> Option<(f64, usize, usize)> {
        let weights = self.relations.iter().enumerate().flat_map(|(index, relation)| {
            relation
                .weights
                .rounded()
                .iter()
                .enumerate()
                .map(move |(place, w)| (w.abs(), index, place))
        });
        weights.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// Projects coefficients onto those of least norm, in the user's units, with the same predictions.
///
/// With the relations' weights as the rows of `T`, that takes the inverse of `I + TTᵀ` or of
/// `I + TᵀT`, whichever is the smaller.
pub struct LeastNorm {
    dependence: Dependence,
    lower: TwoWordMatrix,
}

impl LeastNorm {
    pub fn new(dependence: &Dependence, workers: &Workers) -> Result<Self> {
        let mut dependence = dependence.clone();
        // Columns in very different units make weights so large that the identity would be lost.
        while let Some((_, index, place)) =
            dependence.largest_weight().filter(|found| found.0 > 1e3)
        {
            workers.check()?;
            dependence.exchange(index, place);
        }
        let weights = || dependence.relations.iter().map(|relation| &relation.weights);
        let vectors: Vec<TwoWordVec> = if has_few_relations(&dependence) {
            weights().cloned().collect()
        } else {
            (0..dependence.basis.len())
                .map(|place| weights().map(|w| w.get(place)).collect())
                .collect()
        };
        let mut lower = TwoWordMatrix::default();
        for vector in &vectors {
            workers.check()?;
            lower.extend_factor(
                vectors.iter().map(|other| other.dot(vector)),
                vector.dot(vector) + 1.0,
            );
        }
        Ok(Self { dependence, lower })
    }

    pub fn project(&self, coef: &mut TwoWordVec) {
        let Dependence { basis, constant, relations, .. } = &self.dependence;
        let solve = |b: TwoWordVec| self.lower.solve_transposed(self.lower.solve_lower(b.iter()));
        let weigh =
            |v: &TwoWordVec| relations.iter().map(|relation| relation.weights.dot(v)).collect();
        let mut on_basis = self.dependence.reduce(|j| coef.get(j));
        let on_rest: TwoWordVec;
        if has_few_relations(&self.dependence) {
            on_rest = solve(weigh(&on_basis));
            for (relation, share) in relations.iter().zip(on_rest.iter()) {
                on_basis.add_scaled(-share, &relation.weights);
            }
        } else {
            on_basis = solve(on_basis);
            on_rest = weigh(&on_basis);
        }
        basis.iter().zip(on_basis.iter()).for_each(|(&j, value)| coef.set(j, value));
        relations
            .iter()
            .zip(on_rest.iter())
            .for_each(|(relation, value)| coef.set(relation.column, value));
        for &j in constant {
            coef.set(j, TwoWord::ZERO);
        }
    }
}

fn has_few_relations(dependence: &Dependence) -> bool {
    dependence.relations.len() <= dependence.basis.len()
}
