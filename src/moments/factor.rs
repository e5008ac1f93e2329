//! Solves normal equations to two words, and finds their rank on the way.

use super::Gram;
use super::dependence::{Dependence, LeastNorm, Relation};
use super::rounded::RoundedCholesky;
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers};

/// Moments hold about 30 digits of squares, so they can't tell a combination of columns that is
/// smaller than this, relative to its terms, from zero.
pub(super) const RESOLUTION: f64 = 7e-15;
/// Up to this size, a factor in two words takes no time worth saving.
const SMALL: usize = 64;
/// Above this, each round of refinement on a float64 factor gains at least four digits.
const LEAST_EIGENVALUE: f64 = 1e-9;

/// `XᵀX + weight · diag(ridge)`, restricted to some columns.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub gram: &'a Gram,
    pub columns: &'a [usize],
    /// A value for each feature, or none at all.
    pub ridge: &'a [f64],
}

impl System<'_> {
    fn added_to_diagonal(&self, j: usize) -> TwoWord {
        self.ridge.get(j).map_or(TwoWord::ZERO, |&ridge| self.gram.weight * ridge)
    }

    #[inline(always)]
    fn entry(&self, i: usize, j: usize) -> TwoWord {
        let product = self.gram.features.rows[i].get(j);
        if i == j { product + self.added_to_diagonal(j) } else { product }
    }

    pub fn norm(&self, j: usize) -> f64 {
        self.entry(j, j).hi.max(0.0).sqrt()
    }

    /// How much of a column can't be told from noise.
    fn noise(&self, j: usize) -> f64 {
        self.gram.rounding[j].max(RESOLUTION * self.norm(j))
    }

    /// The columns that vary by more than their rounding, and those that don't.
    fn varying_and_constant(&self) -> (Vec<usize>, Vec<usize>) {
        self.columns.iter().partition(|&&j| self.norm(j) > self.gram.rounding[j])
    }
}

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
        let sizes: Vec<_> =
            basis.iter().zip(weights.rounded()).map(|(&j, w)| w.abs() * system.norm(j)).collect();
        for cut in [4.0 * noise / least_independence, noise, noise / basis.len() as f64] {
            let small: Vec<_> = (0..basis.len()).filter(|&i| sizes[i] <= cut).collect();
            let mut removed = TwoWordVec::zeros(basis.len());
            for &i in &small {
                removed.add_scaled(weights.get(i), &self.lower.rows[i]);
            }
            let change = removed.dot(&removed).hi.sqrt();
            if change <= 2.0 * noise {
                error = error.hypot(change);
                for i in small {
                    weights.set(i, TwoWord::ZERO);
                }
                break;
            }
        }
        Some(Relation { column: candidate.column, weights, error, noise })
    }
}

fn position_of_most_independent(candidates: &[Candidate]) -> Option<usize> {
    let scores = candidates.iter().map(Candidate::independence).enumerate();
    scores.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(position, _)| position)
}

enum Inverse {
    TwoWord(TwoWordMatrix),
    /// A float64 factor, whose answers are refined against the two-word matrix.
    Refined(RoundedCholesky),
}

pub struct Factor {
    inverse: Inverse,
    pub dependence: Dependence,
    least_norm: LeastNorm,
    /// For each basis column, how far a unit of its coefficient lets the predictions move.
    leeway: Vec<f64>,
}

impl Factor {
    pub fn new(system: System, workers: &Workers) -> Result<Self> {
        let (inverse, dependence) = if let Some(rounded) = well_conditioned(system, workers)? {
            rounded
        } else {
            let TwoWordCholesky { lower, dependence } = TwoWordCholesky::new(system, workers)?;
            (Inverse::TwoWord(lower), dependence)
        };
        let leeway = |&j: &usize| (1e-3 * system.norm(j)).max(16.0 * system.noise(j));
        let leeway = dependence.basis.iter().map(leeway).collect();
        Ok(Self { inverse, least_norm: LeastNorm::new(&dependence, workers)?, dependence, leeway })
    }

    /// Moves to the coefficients of least norm that predict the same.
    ///
    /// Between columns in very different units, those can be huge terms that cancel. If the
    /// columns' dependence holds only to their rounding, that would ruin the fit, so then the
    /// coefficients stay as they are.
    pub fn tidy(&self, coef: &mut TwoWordVec) {
        let mut projected = coef.clone();
        self.least_norm.project(&mut projected);
        let moved = |j: usize| (projected.get(j) - coef.get(j)).hi.abs();
        let harm: f64 = self.dependence.relations.iter().map(|r| moved(r.column) * r.error).sum();
        let reduced = self.dependence.reduce(|j| coef.get(j));
        if harm
            <= reduced.rounded().iter().zip(&self.leeway).map(|(c, leeway)| c.abs() * leeway).sum()
        {
            *coef = projected;
        }
    }

    /// The solution of least norm. Both it and `b` have an entry for every feature.
    pub fn solve(&self, system: System, b: &TwoWordVec) -> TwoWordVec {
        let mut x = TwoWordVec::zeros(b.len());
        match &self.inverse {
            Inverse::TwoWord(lower) => {
                let basis = &self.dependence.basis;
                let solved =
                    lower.solve_transposed(lower.solve_lower(basis.iter().map(|&j| b.get(j))));
                basis.iter().zip(solved.iter()).for_each(|(&j, value)| x.set(j, value));
                self.tidy(&mut x);
            }
            Inverse::Refined(rounded) => refine(system, rounded, b, &mut x),
        }
        x
    }
}

/// A float64 factor, if the system is large and clearly has no dependence to find.
fn well_conditioned(system: System, workers: &Workers) -> Result<Option<(Inverse, Dependence)>> {
    if system.columns.len() <= SMALL {
        return Ok(None);
    }
    let (varying, constant) = system.varying_and_constant();
    let rounded =
        RoundedCholesky::new(&varying, |i, j| system.entry(i, j).hi, LEAST_EIGENVALUE, workers)?;
    let noise: f64 = varying.iter().map(|&j| (system.noise(j) / system.norm(j)).powi(2)).sum();
    let is_clear = rounded.basis.len() == varying.len()
        && rounded.smallest_eigenvalue() > LEAST_EIGENVALUE.max(16.0 * noise);
    let dependence = Dependence { basis: varying, constant, relations: Vec::new(), blur: 0.0 };
    Ok(is_clear.then_some((Inverse::Refined(rounded), dependence)))
}

fn refine(system: System, rounded: &RoundedCholesky, b: &TwoWordVec, x: &mut TwoWordVec) {
    let size = |x: &[f64]| {
        rounded.basis.iter().fold(0.0, |most, &j| (x[j] * system.norm(j)).abs().max(most))
    };
    let mut residual = b.rounded().to_vec();
    for _ in 0..6 {
        let correction = rounded.solve(&residual);
        x.add_scaled(TwoWord::ONE, &correction.iter().copied().collect());
        // The error left is about the square of this ratio.
        if size(&correction) <= 1e-13 * size(x.rounded()) {
            break;
        }
        for &j in &rounded.basis {
            let product =
                system.gram.features.rows[j].dot(x) + system.added_to_diagonal(j) * x.get(j);
            residual[j] = (b.get(j) - product).hi;
        }
    }
}
