//! Finds which levels of the reduced equations are free, and chooses how to solve for those.
//!
//! Each connected set of two categories is a null vector that costs no solve. More than two can
//! depend on each other in other ways too, which only the equations show.

use std::array::from_fn;

use super::direct::MOST_DENSE;
use super::echelon::{Echelon, NullVector};
use super::iterative::{FULL, Iterative, LEAST_PART, Probe};
use super::reduced::Reduced;
use super::ties::{BAND, Band, scaled};
use crate::error::{Result, require_memory};
use crate::kernels::{RoundedCholesky, SparseCholesky, Workers, plus};

/// A level that keeps less of its weight than this, given the others, depends on them.
const LEAST_PIVOT: f64 = 1e-9;
/// Levels whose solve takes no more steps than these are well linked, and worth no sparse factor.
const FEW_STEPS: f64 = 100.0;
/// A dense factor that costs no more than so many steps needs no probe to justify it.
const PROBE_STEPS: f64 = 10.0;
/// In the time that a step reads one tie, a factor takes so many multiplications.
const FLOPS_PER_TIE: f64 = 20.0;
/// Forming a term of the matrix takes as long as reading so many ties.
const TIES_PER_TERM: f64 = 2.0;

pub enum Strategy {
    Dense(RoundedCholesky),
    Sparse(Box<SparseCholesky>),
    Iterative { is_quick: bool },
}

pub struct Equations {
    pub reduced: Reduced,
    /// The places that are not held at 0.
    pub free: Vec<usize>,
    /// A basis for the null vectors, or none at all if connected sets don't give them all.
    null_vectors: Echelon,
    pub strategy: Strategy,
}

impl Equations {
    /// Unless the connected `sets` `are_all` the null vectors, others are sought. The method suits so many `columns`.
    pub fn new(
        reduced: Reduced,
        mut sets: Vec<NullVector>,
        are_all: bool,
        columns: usize,
        workers: &Workers,
    ) -> Result<Self> {
        /// The sets' entries are whole numbers, so less than this is left of a dependent one.
        const LEAST_ENTRY: f64 = 1e-6;
        let diagonal = &reduced.diagonal;
        let mut null_vectors = Echelon::new(reduced.size());
        // The small ones first, or a large one would fill them.
        sets.sort_by_key(Vec::len);
        for mut set in sets {
            workers.check()?;
            set.retain(|&(place, _)| diagonal[place] > 0.0);
            null_vectors.insert(set, LEAST_ENTRY, diagonal)?;
        }
        let is_free = |&place: &usize| diagonal[place] > 0.0 && !null_vectors.holds(place);
        let free = (0..reduced.size()).filter(is_free).collect();
        let mut equations =
            Self { reduced, free, null_vectors, strategy: Strategy::Iterative { is_quick: false } };
        // One more band serves the intercept's error.
        equations.choose(are_all, (columns.div_ceil(BAND) + 1) as f64, workers)?;
        Ok(equations)
    }

    /// Whether the connected sets give every null vector.
    pub fn are_sets_all(&self) -> bool {
        self.null_vectors.len() > 0
    }

    fn iterative(&self) -> Iterative<'_> {
        Iterative::new(&self.reduced, &self.free, &self.null_vectors)
    }

    /// The steps that take as long as a dense factor.
    fn cost_of_dense(&self) -> f64 {
        if self.free.is_empty() {
            return 0.0;
        }
        if self.free.len() > MOST_DENSE {
            return f64::INFINITY;
        }
        let flops = (self.free.len() as f64).powi(3) / 6.0;
        (flops / FLOPS_PER_TIE + self.reduced.terms * TIES_PER_TERM)
            / self.reduced.work.max(1) as f64
    }

    fn choose(&mut self, are_all: bool, bands: f64, workers: &Workers) -> Result<()> {
        /// A matrix that takes longer to form than so many steps is not formed.
        const MOST_FORMING_STEPS: f64 = 2000.0;
        let dense = self.cost_of_dense() / bands;
        let can_form =
            self.reduced.terms * TIES_PER_TERM <= MOST_FORMING_STEPS * self.reduced.work as f64;
        let probe = || self.iterative().probe(dense.min(FEW_STEPS), !are_all, workers);
        let Probe { is_quick, has_full_rank } =
            (dense > PROBE_STEPS).then(probe).transpose()?.unwrap_or_default();
        self.strategy = Strategy::Iterative { is_quick };
        let mut suits_dense = !is_quick && dense <= FEW_STEPS;
        if !is_quick && !suits_dense && can_form {
            if let Some(factor) = self.sparse_factor(are_all, workers)? {
                self.strategy = Strategy::Sparse(factor.into());
                return Ok(());
            }
            suits_dense =
                dense.is_finite() && !self.iterative().probe(dense, false, workers)?.is_quick;
        }
        if suits_dense {
            let factor = self.reduced.dense_factor(&self.free, LEAST_PIVOT, workers)?;
            if !are_all || factor.basis.len() == self.free.len() {
                self.keep_only(factor.basis.clone());
                self.strategy = Strategy::Dense(factor);
            }
        } else if !are_all && !has_full_rank {
            while self.hold(
                &self.dependences(
                    |point| self.iterative().part_unsolved(&point, workers),
                    workers,
                )?,
            ) {}
        }
        Ok(())
    }

    fn keep_only(&mut self, free: Vec<usize>) {
        if free.len() < self.free.len() {
            self.null_vectors = Echelon::default();
        }
        self.free = free;
    }

    /// Unless the sets `are_all` the null vectors, this first holds the levels that depend on others.
    fn sparse_factor(
        &mut self,
        are_all: bool,
        workers: &Workers,
    ) -> Result<Option<SparseCholesky>> {
        /// This share of the diagonal is added to it, so that a dependence doesn't break the factor.
        const RAISED: f64 = 1e-12;
        const ITERATIONS: usize = 3;
        let Some(entries) = self.reduced.sparse_entries(workers)? else { return Ok(None) };
        if are_all {
            return self.reduced.sparse_factor(&entries, &self.free, 0.0, workers);
        }
        loop {
            let Some(factor) = self.reduced.sparse_factor(&entries, &self.free, RAISED, workers)?
            else {
                return Ok(None);
            };
            // Inverse iteration leaves nothing of a point but its part along the dependences.
            let iterate = |mut point: Vec<Band>| {
                for _ in 0..ITERATIONS {
                    let weights = point.iter_mut().zip(&self.reduced.diagonal);
                    weights.for_each(|(x, weight)| *x = scaled(RAISED * weight, *x));
                    by_columns(&self.free, &mut point, |columns| factor.solve(columns, BAND));
                }
                Ok(point)
            };
            let found = self.dependences(iterate, workers)?;
            if !self.hold(&found) {
                let diagonal = self.free.iter().map(|&place| self.reduced.diagonal[place]);
                return factor.with_diagonal(diagonal, workers);
            }
        }
    }

    /// Some of the dependences among the free levels, or none if there are none. `project` takes
    /// a point to its part along them.
    fn dependences(
        &self,
        project: impl Fn(Vec<Band>) -> Result<Vec<Band>>,
        workers: &Workers,
    ) -> Result<Echelon> {
        /// Taking others out of a part magnifies its noise, so the later ones must be this clear.
        const CLEAR_PART: f64 = 1e-2;
        /// The cost of each grows with the number before it.
        const MOST_AT_ONCE: usize = 64;
        let diagonal = &self.reduced.diagonal;
        let mut random = fastrand::Rng::with_seed(self.free.len() as u64);
        let mut found = Echelon::new(diagonal.len());
        for drawn in (0..MOST_AT_ONCE).step_by(BAND) {
            if found.len() < drawn {
                break;
            }
            workers.check()?;
            let mut point = vec![[0.0; BAND]; diagonal.len()];
            for &place in &self.free {
                point[place] = from_fn(|_| (random.f64() - 0.5) / diagonal[place].sqrt());
            }
            let parts = project(point)?;
            let part = |place: usize, j: usize| (place, parts[place][j] * diagonal[place].sqrt());
            for j in 0..BAND {
                let least = if found.len() == 0 { LEAST_PART } else { CLEAR_PART };
                found.insert(
                    self.free.iter().map(|&place| part(place, j)).collect(),
                    least,
                    diagonal,
                )?;
            }
        }
        Ok(found)
    }

    /// Says whether there were any to hold.
    fn hold(&mut self, found: &Echelon) -> bool {
        self.keep_only(self.free.iter().copied().filter(|&place| !found.holds(place)).collect());
        found.len() > 0
    }

    /// Solves in place for the free levels, and gives the others 0.
    pub fn solve(&self, sums: &mut [Band], tolerance: f64, workers: &Workers) -> Result<()> {
        require_memory(12 * size_of_val(sums))?;
        match &self.strategy {
            Strategy::Dense(factor) => {
                let all: Vec<_> = (0..sums.len()).collect();
                by_columns(&all, sums, |columns| {
                    factor.solve_each(columns.chunks_mut(all.len().max(1)));
                });
            }
            Strategy::Sparse(factor) => {
                by_columns(&self.free, sums, |columns| factor.solve(columns, BAND));
            }
            Strategy::Iterative { .. } => self.iterative().solve(sums, tolerance, workers)?,
        }
        Ok(())
    }

    /// The null vectors that agree with `given` at the levels that are held.
    pub fn null_vectors(&self, given: Vec<Band>, workers: &Workers) -> Result<Vec<Band>> {
        let mut grounded = given.clone();
        if self.null_vectors.len() > 0 {
            self.null_vectors.ground(&mut grounded);
            let unlinked =
                grounded.iter_mut().zip(&self.reduced.diagonal).filter(|(_, own)| **own == 0.0);
            unlinked.for_each(|(effect, _)| *effect = [0.0; BAND]);
        } else {
            grounded = self.reduced.times(&given, workers)?;
            self.solve(&mut grounded, FULL, workers)?;
        }
        Ok(given.into_iter().zip(grounded).map(|(given, own)| plus(given, -1.0, own)).collect())
    }
}

/// Has `solve` work on some places' values, one column after another. The other places get 0.
fn by_columns(free: &[usize], sums: &mut [Band], solve: impl FnOnce(&mut [f64])) {
    let column = |j: usize| free.iter().map(|&place| sums[place][j]).collect::<Vec<_>>();
    let mut columns: Vec<_> = (0..BAND).flat_map(column).collect();
    solve(&mut columns);
    sums.fill([0.0; BAND]);
    for (row, &place) in free.iter().enumerate() {
        sums[place] = from_fn(|j| columns[j * free.len() + row]);
    }
}
