//! The normal equations of some categories' dummies alone: their rank, and solves.
//!
//! The largest category's block is diagonal, so it is eliminated exactly. A level whose effect the
//! data can't tell is pinned at 0.

use std::ops::Range;
use std::sync::Arc;

use super::reduced::Reduced;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, SparseCholesky, TwoWordVec, Workers, vectorised};
use crate::moments::{LevelMoments, Link, MOST_FEATURES, owns};

/// A level that keeps less of its weight than this, given the others, depends on them.
const LEAST_PIVOT: f64 = 1e-9;
/// Each search for a dependence costs a solve, so no more than these are made.
const MOST_PROBES: usize = 200;
/// The columns that share one pass over the links.
const BAND: usize = 4;

pub struct Network {
    pub state: Arc<LevelMoments>,
    /// The levels' columns, with the largest category first.
    pub categories: Vec<Range<usize>>,
    pub(super) reduced: Reduced,
    /// The places that are not pinned.
    pub(super) free: Vec<usize>,
    pub(super) method: Method,
    /// False if the search for dependences gave up, so that `rank` is too high.
    pub knows_rank: bool,
}

pub(super) enum Method {
    Dense(RoundedCholesky),
    Sparse(SparseCholesky),
    Iterative,
}

impl Network {
    pub fn new(
        state: Arc<LevelMoments>,
        mut categories: Vec<Range<usize>>,
        workers: &Workers,
    ) -> Result<Self> {
        categories.sort_by(|a, b| owns(b, a).cmp(&owns(a, b)));
        let reduced = Reduced::new(state.clone(), &categories);
        let mut network = Self {
            state,
            categories,
            reduced,
            free: Vec::new(),
            method: Method::Iterative,
            knows_rank: true,
        };
        network.pin(workers)?;
        Ok(network)
    }

    pub fn rank(&self) -> usize {
        self.categories[0].len() + self.free.len()
    }

    /// How many more effects are unknown than the one for each further category.
    pub fn spare_levels(&self) -> usize {
        (self.reduced.size() - self.free.len()).saturating_sub(self.categories.len() - 1)
    }

    /// Between two categories, each connected set has one effect too many. More categories can
    /// depend on each other in other ways too, which are sought numerically.
    fn pin(&mut self, workers: &Workers) -> Result<()> {
        for (index, category) in self.categories.iter().enumerate().skip(1) {
            let each = self.categories[..index]
                .iter()
                .map(|larger| self.one_of_each_set(larger, category));
            let pinned = each.max_by_key(Vec::len).unwrap_or_default();
            let places = category.clone().map(|level| self.reduced.places[level]);
            let is_free = |&place: &usize| {
                self.reduced.diagonal[place] > 0.0 && pinned.binary_search(&place).is_err()
            };
            self.free.extend(places.filter(is_free));
            workers.check()?;
        }
        let is_pair = self.categories.len() <= 2;
        let is_small = self.free.len() <= MOST_FEATURES;
        let can_form = !self.free.is_empty() && self.reduced.is_quick_to_form();
        let may_be_sparse = can_form
            && if is_small {
                is_pair
            } else {
                !self.reduced.is_quick_to_solve(&self.free, workers)?
            };
        if may_be_sparse && let Some(factor) = self.sparse_factor(is_pair, workers)? {
            self.method = Method::Sparse(factor);
        } else if is_small && (can_form || self.free.is_empty()) {
            let factor = self.reduced.factor(&self.free, LEAST_PIVOT, workers)?;
            if !is_pair || factor.basis.len() == self.free.len() {
                (self.free, self.method) = (factor.basis.clone(), Method::Dense(factor));
            }
        } else if !is_pair {
            self.knows_rank = self.pin_by_probes(workers)?;
        }
        Ok(())
    }

    /// In order, the place of the best linked level of `smaller` in each connected set.
    fn one_of_each_set(&self, larger: &Range<usize>, smaller: &Range<usize>) -> Vec<usize> {
        let first = self.reduced.places[smaller.start];
        let (mut parents, diagonal) =
            ((0..smaller.len()).collect::<Vec<_>>(), &self.reduced.diagonal[first..]);
        let root = |parents: &mut [usize], mut at: usize| {
            while parents[at] != at {
                (parents[at], at) = (parents[parents[at]], parents[parents[at]]);
            }
            at
        };
        let mut sets = smaller.len();
        for level in larger.clone() {
            if sets == 1 {
                break;
            }
            let partners = self.state.links.rounded(level).map(|(partner, _)| partner);
            partners
                .filter(|partner| smaller.contains(partner))
                .map(|partner| partner - smaller.start)
                .reduce(|a, b| {
                    let (a, b) = (root(&mut parents, a), root(&mut parents, b));
                    sets -= usize::from(a != b);
                    let best = if diagonal[b] > diagonal[a] { b } else { a };
                    (parents[a], parents[b]) = (best, best);
                    best
                });
        }
        (0..smaller.len()).filter(|&at| parents[at] == at).map(|at| first + at).collect()
    }

    /// Unless the `free` levels are known to be independent, this first pins those that are not.
    /// Inverse iteration leaves nothing of a random point but its part along a dependence.
    fn sparse_factor(
        &mut self,
        are_independent: bool,
        workers: &Workers,
    ) -> Result<Option<SparseCholesky>> {
        const RAISED: f64 = 1e-12;
        const ITERATIONS: usize = 6;

        let Some(entries) = self.reduced.sparse_entries(workers)? else { return Ok(None) };
        let mut random = fastrand::Rng::with_seed(0);
        for _ in 0..if are_independent { 0 } else { MOST_PROBES } {
            let Some(factor) = self.reduced.sparse_factor(&entries, &self.free, RAISED, workers)?
            else {
                return Ok(None);
            };
            let mut point: Vec<_> = self.free.iter().map(|_| random.f64() - 0.5).collect();
            for _ in 0..ITERATIONS {
                point
                    .iter_mut()
                    .zip(&self.free)
                    .for_each(|(x, &place)| *x *= RAISED * self.reduced.diagonal[place]);
                factor.solve(&mut point);
            }
            if !self.pin_largest(point.into_iter(), 1e-8) {
                return self.reduced.sparse_factor(&entries, &self.free, 0.0, workers);
            }
        }
        if are_independent {
            self.reduced.sparse_factor(&entries, &self.free, 0.0, workers)
        } else {
            Ok(None)
        }
    }

    /// Pins the free level with the largest part in a dependence, if that is above `least`.
    fn pin_largest(&mut self, parts: impl Iterator<Item = f64>, least: f64) -> bool {
        let largest = parts.map(f64::abs).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        largest.filter(|&(_, part)| part > least).map(|(at, _)| self.free.remove(at)).is_some()
    }

    /// Solving for a random point gives it back, but for its part along any dependence.
    fn pin_by_probes(&mut self, workers: &Workers) -> Result<bool> {
        const LEAST_PART: f64 = 1e-5;

        let (mut random, mut solved) = (fastrand::Rng::with_seed(0), Vec::new());
        for _ in 0..MOST_PROBES {
            let mut point = vec![0.0; self.reduced.diagonal.len()];
            self.free.iter().for_each(|&place| point[place] = random.f64() - 0.5);
            self.reduced.times(&point, &mut solved);
            self.reduced.solve(&self.free, &mut solved, workers)?;
            let parts: Vec<_> =
                self.free.iter().map(|&place| point[place] - solved[place]).collect();
            if !self.pin_largest(parts.into_iter(), LEAST_PART) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `solve` keeps ten digits, which a tolerance or a long chain of levels could cost.
    pub fn is_accurate(&self) -> bool {
        !matches!(self.method, Method::Iterative) && self.free.len() <= MOST_FEATURES
    }

    /// How many columns to solve together. Conjugate gradients take each by itself.
    pub fn band(&self) -> usize {
        if matches!(self.method, Method::Iterative) { 1 } else { BAND }
    }

    /// Whether the levels are linked so weakly that their effects need a second solve.
    pub fn is_weak(&self) -> bool {
        matches!(self.method, Method::Sparse(_))
    }

    /// For up to `BAND` columns, the effects, to float64's digits, whose sums by level are theirs.
    pub fn solve(&self, columns: &[&[f64]], workers: &Workers) -> Result<Vec<Vec<f64>>> {
        let (LevelMoments { links, weights, .. }, places) = (&*self.state, &self.reduced.places);
        let (largest, rest) =
            (self.categories[0].clone(), self.categories[1..].iter().cloned().flatten());
        let sums = |level: usize| -> [f64; BAND] {
            std::array::from_fn(|j| columns.get(j).map_or(0.0, |sums| sums[level]))
        };
        let mut others: Vec<_> = rest.clone().map(sums).chain([[0.0; BAND]]).collect();
        for level in largest.clone() {
            let means = sums(level).map(|sum| sum / weights.hi[level]);
            for (partner, shared) in links.rounded(level) {
                others[places[partner]]
                    .iter_mut()
                    .zip(means)
                    .for_each(|(sum, mean)| *sum -= shared * mean);
            }
        }
        let mut effects = vec![Vec::new(); columns.len()];
        for (j, effects) in effects.iter_mut().enumerate() {
            let mut solved: Vec<_> = others.iter().map(|sums| sums[j]).collect();
            match &self.method {
                Method::Dense(factor) => factor.solve(&mut solved, effects),
                Method::Sparse(factor) => {
                    let mut own: Vec<_> = self.free.iter().map(|&place| solved[place]).collect();
                    factor.solve(&mut own);
                    solved.fill(0.0);
                    self.free.iter().zip(own).for_each(|(&place, effect)| solved[place] = effect);
                }
                Method::Iterative => self.reduced.solve(&self.free, &mut solved, workers)?,
            }
            others.iter_mut().zip(&solved).for_each(|(own, &effect)| own[j] = effect);
            *effects = vec![0.0; weights.len()];
            rest.clone().zip(solved).for_each(|(level, effect)| effects[level] = effect);
        }
        for level in largest {
            let mut left = sums(level);
            for (partner, shared) in links.rounded(level) {
                left.iter_mut()
                    .zip(others[places[partner]])
                    .for_each(|(sum, effect)| *sum -= shared * effect);
            }
            effects
                .iter_mut()
                .zip(left)
                .for_each(|(effects, sum)| effects[level] = sum / weights.hi[level]);
        }
        Ok(effects)
    }

    /// Takes from each level's sum what these effects account for, in two words.
    pub fn subtract(&self, effects: &[f64], sums: &mut TwoWordVec) {
        vectorised(
            #[inline(always)]
            || {
                for category in &self.categories {
                    for level in category.clone() {
                        let mut own = self.state.weights.get(level) * effects[level];
                        for Link { partner, weight } in self.state.links.of(level) {
                            own += weight * effects[partner];
                            sums.set(partner, sums.get(partner) - weight * effects[level]);
                        }
                        sums.set(level, sums.get(level) - own);
                    }
                }
            },
        );
    }
}
