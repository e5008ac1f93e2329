//! Solves normal equations to two words.

use super::dependence::{Dependence, LeastNorm};
use super::rounded::RoundedCholesky;
use super::{System, TwoWordCholesky};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers};

/// Up to this size, a factor in two words takes no time worth saving.
const SMALL: usize = 64;
/// Above this, each round of refinement on a float64 factor gains at least four digits.
const LEAST_EIGENVALUE: f64 = 1e-9;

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
    let is_short = system.gram.rows <= system.columns.len() as u64
        && system.ridge.iter().all(|&ridge| ridge == 0.0);
    if system.columns.len() <= SMALL || is_short {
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
