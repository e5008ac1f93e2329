//! The two-word factor that finds the rank.

use super::System;
use super::dependence::{Dependence, Relation};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers};

/// The most weights that are fitted anew when a relation's noise is taken out.
const MOST_REFITTED: usize = 32;

/// A pivoted Cholesky factor that sets aside each column that the earlier ones reproduce to
/// within their rounding. Every choice is made on ratios, so units don't affect the rank.
pub struct TwoWordCholesky {
    pub lower: TwoWordMatrix,
    pub dependence: Dependence,
}

/// A column that is still to be factored.
struct Candidate {
    column: usize,
    row: TwoWordVec,
    /// Its squared norm, less what the basis explains.
    unexplained: TwoWord,
    norm: f64,
}

impl Candidate {
    fn independence(&self) -> f64 {
        self.unexplained.hi.max(0.0).sqrt() / self.norm
    }
}

impl TwoWordCholesky {
    pub fn new(system: System, workers: &Workers) -> Result<Self> {
        let (varying, constant) = system.varying_and_constant();
        let dependence =
            Dependence { basis: Vec::new(), constant, relations: Vec::new(), blur: 0.0 };
        let mut factor = Self { lower: TwoWordMatrix::default(), dependence };
        let candidate = |&column: &usize| Candidate {
            column,
            row: TwoWordVec::default(),
            unexplained: system.entry(column, column),
            norm: system.norm(column),
        };
        let mut candidates: Vec<_> = varying.iter().rev().map(candidate).collect();
        // Pivoting keeps a relation's weights modest, so a column far above this has none.
        let suspicious =
            1e3 * varying.iter().map(|&j| system.noise(j) / system.norm(j)).sum::<f64>();
        let mut least_independence = 1.0f64;

        while let Some(best) = position_of_most_independent(&candidates) {
            workers.check()?;
            let mut pivot = candidates.remove(best);
            if pivot.independence() < suspicious
                && let Some(relation) = factor.relation(&pivot, least_independence, system)
            {
                factor.dependence.blur += relation.error / pivot.norm;
                factor.dependence.relations.push(relation);
                continue;
            }
            least_independence = least_independence.min(pivot.independence());
            let root = pivot.unexplained.sqrt();
            for other in &mut candidates {
                let entry =
                    (system.entry(pivot.column, other.column) - other.row.dot(&pivot.row)) / root;
                other.row.push(entry);
                other.unexplained -= entry * entry;
            }
            pivot.row.push(root);
            factor.lower.rows.push(pivot.row);
            factor.dependence.basis.push(pivot.column);
        }
        let rank = factor.dependence.basis.len();
        for relation in &mut factor.dependence.relations {
            (relation.weights.len()..rank).for_each(|_| relation.weights.push(TwoWord::ZERO));
        }
        Ok(factor)
    }

    /// The candidate as a combination of the basis, if what remains is within their rounding.
    fn relation(
        &self,
        candidate: &Candidate,
        least_independence: f64,
        system: System,
    ) -> Option<Relation> {
        let basis = &self.dependence.basis;
        let mut weights = self.lower.solve_transposed(candidate.row.clone());
        let terms = weights.rounded().iter().zip(basis).map(|(w, &j)| w.abs() * system.noise(j));
        let noise = system.noise(candidate.column) + terms.sum::<f64>();
        let mut error = candidate.independence() * candidate.norm;
        if error > noise {
            return None;
        }
        // Weights that are only noise must be exact zeros, or an unrelated column in tiny units
        // would dominate the least-norm answer. A poor basis magnifies that noise, so the widest
        // cut is tried first, and kept if the relation still holds.
        let size = |i: usize| weights.rounded()[i].abs() * system.norm(basis[i]);
        for cut in [4.0 * noise / least_independence, noise, noise / basis.len() as f64] {
            let (small, kept): (Vec<_>, Vec<_>) = (0..basis.len()).partition(|&i| size(i) <= cut);
            if small.is_empty() {
                break;
            }
            let mut pruned = weights.clone();
            for i in small {
                pruned.set(i, TwoWord::ZERO);
            }
            if kept.len() <= MOST_REFITTED {
                let columns: Vec<_> = kept.iter().map(|&i| basis[i]).collect();
                kept.iter()
                    .zip(regress(candidate.column, &columns, system).iter())
                    .for_each(|(&i, w)| pruned.set(i, w));
            }
            let change = self.distance(&weights, &pruned);
            if change <= 2.0 * noise {
                (weights, error) = (pruned, error.hypot(change));
                break;
            }
        }
        Some(Relation { column: candidate.column, weights, error, noise })
    }

    /// The norm of the difference between two combinations of the basis.
    fn distance(&self, a: &TwoWordVec, b: &TwoWordVec) -> f64 {
        let mut difference = TwoWordVec::zeros(a.len());
        for ((a, b), row) in
            a.iter().zip(b.iter()).zip(&self.lower.rows).filter(|((a, b), _)| a != b)
        {
            difference.add_scaled(a - b, row);
        }
        difference.dot(&difference).hi.sqrt()
    }
}

/// The weights that best reproduce `column` from a few independent ones.
fn regress(column: usize, on: &[usize], system: System) -> TwoWordVec {
    let products = |i: usize| on.iter().map(move |&j| system.entry(i, j));
    let mut lower = TwoWordMatrix::default();
    for &i in on {
        lower.extend_factor(products(i), system.entry(i, i));
    }
    lower.solve_transposed(lower.solve_lower(products(column)))
}

fn position_of_most_independent(candidates: &[Candidate]) -> Option<usize> {
    let scores = candidates.iter().map(Candidate::independence).enumerate();
    scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(position, _)| position)
}
