//! Solves normal equations to two words.

use super::cholesky::TwoWordCholesky;
use super::inverse::Inverse;
use super::least_norm::LeastNorm;
use super::refinement::refine;
use super::rescue::rescue;
use super::{Dependence, System};
use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, TwoWordMatrix, TwoWordVec, Workers};

/// Up to this size, a factor in two words takes no time worth saving.
const SMALL: usize = 64;
/// Above this, each round of refinement on a float64 factor gains at least four digits.
const LEAST_EIGENVALUE: f64 = 1e-9;
/// How many times its noise a column, or an eigenvalue, must be to stand clear of it.
const NOISE_MARGIN: f64 = 16.0;
/// The share of the fitted values that the least-norm answer may cost.
const MOST_HARM: f64 = 1e-3;

pub struct Factor {
    pub dependence: Dependence,
    lower: Lower,
    /// `None` if no column was set aside.
    least_norm: Option<LeastNorm>,
}

enum Lower {
    /// Its answers are refined against the two-word matrix.
    Rounded(RoundedCholesky),
    TwoWords(TwoWordMatrix),
}

/// The memory that solves work in, so that one factor can serve many callers.
#[derive(Clone, Default)]
pub struct Workspace {
    words: [TwoWordVec; 2],
}

/// A matrix's factor in float64, if refining its answers will give every digit. `noise` is the sum
/// of the columns' squared relative rounding.
pub fn clear_factor(
    columns: &[usize],
    entry: impl Fn(usize, usize) -> f64 + Sync,
    noise: f64,
    workers: &Workers,
) -> Result<Option<RoundedCholesky>> {
    Ok(RoundedCholesky::of_all(columns, entry, workers)?.filter(|own| stands_clear(own, noise)))
}

fn stands_clear(factor: &RoundedCholesky, noise: f64) -> bool {
    factor.smallest_eigenvalue > LEAST_EIGENVALUE.max(NOISE_MARGIN * noise)
}

/// A float64 factor serves if the system is large and clearly has no dependence.
fn rounded_factor(
    known: Option<RoundedCholesky>,
    system: System,
    workers: &Workers,
) -> Result<Option<RoundedCholesky>> {
    let size = system.columns().len();
    let is_short = system.gram.rows <= size as u64 && system.ridge.iter().all(|&r| r == 0.0);
    if size <= SMALL || is_short {
        return Ok(None);
    }
    let columns: Vec<_> = system.columns().filter(|&j| system.varies(j)).collect();
    let noise = columns.iter().map(|&j| (system.noise(j).own / system.norm(j)).powi(2)).sum();
    if let Some(known) = known
        && known.basis.len() == columns.len()
        && known.basis.iter().all(|&j| system.varies(j))
    {
        return Ok(stands_clear(&known, noise).then_some(known));
    }
    clear_factor(&columns, |i, j| system.entry(i, j).hi, noise, workers)
}

impl Factor {
    pub fn of(system: System, workers: &Workers) -> Result<Self> {
        Self::reusing(None, system, workers)
    }

    /// Like `of`, given this same system's factor in float64 if that is known.
    pub fn reusing(
        known: Option<RoundedCholesky>,
        system: System,
        workers: &Workers,
    ) -> Result<Self> {
        let (dependence, lower) = if let Some(rounded) = rounded_factor(known, system, workers)? {
            let basis = system.columns().filter(|&j| system.varies(j)).collect();
            (Dependence::new(basis, system, 0), Lower::Rounded(rounded))
        } else {
            let mut factor = TwoWordCholesky::start(system, workers)?;
            rescue(&mut factor, system, workers)?;
            (factor.finish(system, workers)?, Lower::TwoWords(factor.lower))
        };
        let least_norm = || LeastNorm::of(dependence.clone(), workers);
        let least_norm = (!dependence.is_empty()).then(least_norm).transpose()?;
        Ok(Self { dependence, lower, least_norm })
    }

    /// Whether its estimates fall short of two words.
    pub fn is_rounded(&self) -> bool {
        matches!(self.lower, Lower::Rounded(_))
    }

    /// Replaces each vector by a solution to at least four digits. Like the vector, that has an entry
    /// for every feature. Those outside the basis are 0.
    pub fn estimate_each(&self, band: &mut [TwoWordVec], work: &mut Workspace) {
        let len = band[0].len();
        match &self.lower {
            Lower::Rounded(factor) => {
                factor.solve_each(band.iter_mut().map(|b| &mut b.hi[..]));
                for b in band {
                    b.lo.fill(0.0);
                }
            }
            Lower::TwoWords(lower) => {
                let basis = &self.dependence.basis;
                let [solved, _] = &mut work.words;
                for b in band {
                    solved.refill(basis.iter().map(|&j| b.get(j)));
                    lower.solve_factored(solved);
                    b.refill_zeros(len);
                    basis.iter().zip(solved.iter()).for_each(|(&j, value)| b.set(j, value));
                }
            }
        }
    }

    /// Replaces a vector by its solution in two words. `system` must be the one that was factored.
    pub fn solve(&self, system: System, b: &mut TwoWordVec, work: &mut Workspace) {
        let band = std::slice::from_mut(b);
        match &self.lower {
            Lower::Rounded(factor) => _ = refine(system, band, |side| factor.solve(side)),
            Lower::TwoWords(_) => self.estimate_each(band, work),
        }
    }

    /// `system` must be the one that was factored.
    pub fn inverse(&self, system: System, workers: &Workers) -> Result<Inverse> {
        /// Above this, an inverse in float64 keeps eleven digits.
        const LEAST_FOR_INVERSE: f64 = 1e-5;

        let basis = &self.dependence.basis;
        match &self.lower {
            Lower::TwoWords(lower) => Inverse::of_two_words(basis.clone(), lower.clone(), workers),
            Lower::Rounded(factor) if factor.smallest_eigenvalue > LEAST_FOR_INVERSE => {
                Inverse::of_rounded(factor, workers)
            }
            Lower::Rounded(_) => {
                let mut lower = TwoWordMatrix::zeros(basis.len(), basis.len());
                for (i, &column) in basis.iter().enumerate() {
                    workers.check()?;
                    lower.factor_row(i, |j| system.entry(column, basis[j]));
                }
                Inverse::of_two_words(basis.clone(), lower, workers)
            }
        }
    }

    /// Moves the dependent columns' part of `coef` onto the basis.
    pub fn fold(&self, coef: &mut TwoWordVec, work: &mut Workspace) {
        self.fold_in(coef, &mut work.words[0]);
    }

    /// The same in a copy, if that would differ.
    pub fn folded<'a>(&self, coef: &'a TwoWordVec, work: &'a mut Workspace) -> &'a TwoWordVec {
        if self.dependence.relations.is_empty() {
            return coef;
        }
        let [reduced, copy] = &mut work.words;
        copy.copy_from(coef);
        self.fold_in(copy, reduced);
        copy
    }

    fn fold_in(&self, coef: &mut TwoWordVec, reduced: &mut TwoWordVec) {
        let Dependence { basis, relations, .. } = &self.dependence;
        if relations.is_empty() {
            return;
        }
        self.dependence.reduce(|j| coef.get(j), reduced);
        basis.iter().zip(reduced.iter()).for_each(|(&j, value)| coef.set(j, value));
        for relation in relations {
            coef.set(relation.column, TwoWord::ZERO);
        }
    }

    /// Moves to the coefficients of least norm that predict the same.
    ///
    /// Between columns in very different units, those can be huge terms that cancel. If the
    /// columns' dependence holds only to their rounding, that would ruin the fit, so then the
    /// coefficients stay as they are.
    pub fn minimise_norm(&self, system: System, coef: &mut TwoWordVec, work: &mut Workspace) {
        let Dependence { basis, constant, relations, .. } = &self.dependence;
        let Some(least_norm) = &self.least_norm else { return };
        let words = &mut work.words;
        let mut projected = coef.clone();
        least_norm.project(&mut projected, words);
        let errors = relations.iter().map(|relation| (relation.column, relation.error));
        let errors = errors.chain(constant.iter().map(|&j| (j, system.norm(j))));
        let harm: f64 =
            errors.map(|(j, error)| (projected.get(j) - coef.get(j)).hi.abs() * error).sum();
        self.dependence.reduce(|j| coef.get(j), &mut words[0]);
        let allowance =
            |j: usize| (MOST_HARM * system.norm(j)).max(NOISE_MARGIN * system.noise(j).own);
        if harm <= words[0].rounded().iter().zip(basis).map(|(c, &j)| c.abs() * allowance(j)).sum()
        {
            *coef = projected;
        }
    }
}
