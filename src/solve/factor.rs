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

#[derive(Default)]
pub struct Factor {
    pub dependence: Dependence,
    /// Whether `rounded` is the factor in use. Its answers are refined against the two-word matrix.
    is_rounded: bool,
    rounded: RoundedCholesky,
    two_word: TwoWordCholesky,
    least_norm: LeastNorm,
    columns: Vec<usize>,
}

/// The memory that solves work in, so that one factor can serve many callers.
#[derive(Clone, Default)]
pub struct Workspace {
    words: [TwoWordVec; 2],
    projected: TwoWordVec,
    floats: [Vec<f64>; 2],
}

/// Factors a matrix in float64, and says whether refining that factor's answers will give every
/// digit. `noise` is the sum of the columns' squared relative rounding.
pub fn is_clear(
    factor: &mut RoundedCholesky,
    columns: &[usize],
    entry: impl Fn(usize, usize) -> f64,
    noise: f64,
    workers: &Workers,
) -> Result<bool> {
    factor.load(columns, entry, LEAST_EIGENVALUE, workers)?;
    Ok(factor.basis.len() == columns.len() && stands_clear(factor, noise))
}

fn stands_clear(factor: &RoundedCholesky, noise: f64) -> bool {
    factor.smallest_eigenvalue > LEAST_EIGENVALUE.max(NOISE_MARGIN * noise)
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
        let is_known = known.is_some();
        let mut factor = Self { rounded: known.unwrap_or_default(), ..Self::default() };
        factor.finish_loading(system, is_known, workers)?;
        Ok(factor)
    }

    pub fn load(&mut self, system: System, workers: &Workers) -> Result<()> {
        self.finish_loading(system, false, workers)
    }

    fn finish_loading(&mut self, system: System, is_known: bool, workers: &Workers) -> Result<()> {
        self.is_rounded = self.load_rounded(system, is_known, workers)?;
        if !self.is_rounded {
            self.two_word.start(system, workers)?;
            rescue(&mut self.two_word, system, workers)?;
            self.two_word.finish(system, &mut self.dependence, workers)?;
        }
        if self.dependence.is_empty() {
            return Ok(());
        }
        self.least_norm.load(&self.dependence, workers)
    }

    /// Tries a float64 factor, which serves if the system is large and clearly has no dependence.
    fn load_rounded(&mut self, system: System, is_known: bool, workers: &Workers) -> Result<bool> {
        let size = system.columns().len();
        let is_short = system.gram.rows <= size as u64 && system.ridge.iter().all(|&r| r == 0.0);
        if size <= SMALL || is_short {
            return Ok(false);
        }
        let Self { rounded, columns, .. } = self;
        columns.clear();
        columns.extend(system.columns().filter(|&j| system.varies(j)));
        let noise = columns.iter().map(|&j| (system.noise(j).own / system.norm(j)).powi(2)).sum();
        self.dependence.reset(columns.iter().copied(), system, 0);
        if is_known
            && rounded.basis.len() == columns.len()
            && rounded.basis.iter().all(|&j| system.varies(j))
        {
            return Ok(stands_clear(rounded, noise));
        }
        is_clear(rounded, columns, |i, j| system.entry(i, j).hi, noise, workers)
    }

    /// Replaces each vector by a solution to at least four digits. Like the vector, that has an entry
    /// for every feature. Those outside the basis are 0.
    pub fn estimate_each(&self, band: &mut [TwoWordVec], work: &mut Workspace) {
        if !self.is_rounded {
            return band.iter_mut().for_each(|b| self.solve_in_two_words(b, work));
        }
        let [sides, scratch] = &mut work.floats;
        let len = band[0].len();
        sides.clear();
        for b in &*band {
            sides.extend(&b.hi);
        }
        self.rounded.solve_each(sides, len, scratch);
        for (b, solved) in band.iter_mut().zip(sides.chunks(len)) {
            b.hi.copy_from_slice(solved);
            b.lo.fill(0.0);
        }
    }

    fn solve_in_two_words(&self, b: &mut TwoWordVec, work: &mut Workspace) {
        let basis = &self.dependence.basis;
        let [solved, _] = &mut work.words;
        solved.refill(basis.iter().map(|&j| b.get(j)));
        self.two_word.lower.solve_factored(solved);
        b.refill_zeros(b.len());
        basis.iter().zip(solved.iter()).for_each(|(&j, value)| b.set(j, value));
    }

    /// Whether its estimates fall short of two words.
    pub fn is_rounded(&self) -> bool {
        self.is_rounded
    }

    /// Replaces a vector by its solution in two words. `system` must be the one that was loaded.
    pub fn solve(&self, system: System, b: &mut TwoWordVec, work: &mut Workspace) {
        if !self.is_rounded {
            return self.solve_in_two_words(b, work);
        }
        let [_, scratch] = &mut work.floats;
        refine(system, std::slice::from_mut(b), |side| self.rounded.solve(side, scratch));
    }

    /// `system` must be the one that was loaded.
    pub fn inverse(&self, system: System, workers: &Workers) -> Result<Inverse> {
        /// Above this, an inverse in float64 keeps eleven digits.
        const LEAST_FOR_INVERSE: f64 = 1e-5;

        let basis = &self.dependence.basis;
        if !self.is_rounded {
            return Inverse::of_two_words(basis.clone(), self.two_word.lower.clone(), workers);
        }
        if self.rounded.smallest_eigenvalue > LEAST_FOR_INVERSE {
            return Inverse::of_rounded(&self.rounded, workers);
        }
        let mut lower = TwoWordMatrix::default();
        lower.reshape(basis.len(), basis.len());
        for (i, &column) in basis.iter().enumerate() {
            workers.check()?;
            lower.factor_row(i, |j| system.entry(column, basis[j]));
        }
        Inverse::of_two_words(basis.clone(), lower, workers)
    }

    /// Moves the dependent columns' part of `coef` onto the basis.
    pub fn fold(&self, coef: &mut TwoWordVec, work: &mut Workspace) {
        let Dependence { basis, relations, .. } = &self.dependence;
        if relations.is_empty() {
            return;
        }
        let [reduced, _] = &mut work.words;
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
        if self.dependence.is_empty() {
            return;
        }
        let Workspace { words, projected, .. } = work;
        projected.refill(coef.iter());
        self.least_norm.project(projected, words);
        let errors = relations.iter().map(|relation| (relation.column, relation.error));
        let errors = errors.chain(constant.iter().map(|&j| (j, system.norm(j))));
        let harm: f64 =
            errors.map(|(j, error)| (projected.get(j) - coef.get(j)).hi.abs() * error).sum();
        self.dependence.reduce(|j| coef.get(j), &mut words[0]);
        let allowance =
            |j: usize| (MOST_HARM * system.norm(j)).max(NOISE_MARGIN * system.noise(j).own);
        if harm <= words[0].rounded().iter().zip(basis).map(|(c, &j)| c.abs() * allowance(j)).sum()
        {
            coef.assign(projected.iter());
        }
    }
}
