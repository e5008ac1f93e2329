//! The normal equations of some categories' dummies alone: their rank, and solves.
//!
//! The largest category's block is diagonal, so it is eliminated exactly. A level whose effect the
//! data can't tell is held at 0.

use std::ops::Range;
use std::sync::Arc;

use super::reduced::{MOST_DENSE, Reduced};
use crate::error::Result;
use crate::kernels::{RoundedCholesky, SparseCholesky, TwoWord, TwoWordVec, Workers, vectorised};
use crate::state::{Link, State, owns};

/// A level that keeps less of its weight than this, given the others, depends on them.
const LEAST_PIVOT: f64 = 1e-9;
/// Each search for a dependence costs a solve, so no more than these are made.
const MOST_PROBES: usize = 200;
/// The columns that share one pass over the links.
const BAND: usize = 4;

pub struct Network {
    pub state: Arc<State>,
    /// With the largest first.
    pub members: Vec<Member>,
    pub(super) reduced: Reduced,
    /// The places that are not held at 0.
    pub(super) free: Vec<usize>,
    pub(super) method: Method,
    /// That of the dummies without a ridge.
    pub rank: usize,
    /// False if the search for dependences gave up, so that `rank` is too high.
    pub knows_rank: bool,
}

/// One of a network's categories.
pub struct Member {
    pub category: usize,
    pub levels: Range<usize>,
    /// What a penalty adds to each level's weight.
    ridge: TwoWord,
}

pub(super) enum Method {
    Dense(RoundedCholesky),
    Sparse(SparseCholesky),
    Iterative,
}

impl Network {
    /// Each category comes with its levels' ridge.
    pub fn new(
        state: Arc<State>,
        categories: Vec<(usize, f64)>,
        workers: &Workers,
    ) -> Result<Self> {
        let member = |(category, ridge): (usize, f64)| Member {
            category,
            levels: state.levels.categories[category].clone(),
            ridge: state.numbers.weight * ridge,
        };
        let mut members: Vec<_> = categories.into_iter().map(member).collect();
        members.sort_by(|a, b| owns(&b.levels, &a.levels).cmp(&owns(&a.levels, &b.levels)));
        let blocks: Vec<_> = members.iter().map(|own| (own.levels.clone(), own.ridge.hi)).collect();
        let mut network = Self {
            reduced: Reduced::new(state.clone(), &blocks),
            state,
            members,
            free: Vec::new(),
            method: Method::Iterative,
            rank: 0,
            knows_rank: true,
        };
        network.find_free(workers)?;
        network.factor(workers)?;
        let levels: usize = network.without_ridge().map(|member| member.levels.len()).sum();
        network.rank = levels - network.held().iter().map(Vec::len).sum::<usize>();
        Ok(network)
    }

    fn without_ridge(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.ridge.hi == 0.0)
    }

    pub fn has_ridge(&self) -> bool {
        self.without_ridge().count() < self.members.len()
    }

    /// In X's order.
    pub fn first_without_ridge(&self) -> Option<usize> {
        self.without_ridge().map(|member| member.category).min()
    }

    /// Whether the effects can add a constant at no cost.
    pub fn spans_constant(&self) -> bool {
        self.without_ridge().next().is_some()
    }

    /// The levels that are held at 0, for each category without a ridge.
    pub(super) fn held(&self) -> Vec<Vec<usize>> {
        let mut is_free = vec![false; self.reduced.diagonal.len()];
        for &place in &self.free {
            is_free[place] = true;
        }
        let is_held = |&level: &usize| {
            if self.members[0].levels.contains(&level) {
                return self.state.levels.weights.hi[level] == 0.0;
            }
            !is_free[self.reduced.places[level]]
        };
        self.without_ridge().map(|own| own.levels.clone().filter(is_held).collect()).collect()
    }

    /// In order, the levels without a ridge that are not held. Their dummies are independent.
    pub fn free_levels(&self) -> Vec<usize> {
        let mut levels = Vec::new();
        for (member, held) in self.without_ridge().zip(self.held()) {
            levels.extend(member.levels.clone().filter(|level| held.binary_search(level).is_err()));
        }
        levels.sort_unstable();
        levels
    }

    /// The levels whose effects are unknown, beyond the one in each further category.
    pub fn spare_levels(&self) -> Vec<usize> {
        let beyond_one = |(index, held): (usize, Vec<_>)| held.into_iter().skip(index.min(1));
        self.held().into_iter().enumerate().flat_map(beyond_one).collect()
    }

    /// The effects that add up to 0 in every row, given those of some levels that are held.
    pub fn null_vector(&self, held: &[(usize, f64)], workers: &Workers) -> Result<Vec<f64>> {
        let mut effects = vec![0.0; self.state.levels.count()];
        for &(level, effect) in held {
            effects[level] = effect;
        }
        let mut sums = TwoWordVec::zeros(effects.len());
        self.subtract(&effects, &mut sums);
        let solved = self.solve(&[sums.rounded()], workers)?.remove(0);
        Ok(effects.into_iter().zip(solved).map(|(given, solved)| given + solved).collect())
    }

    /// A random combination of the null vectors, if there are spare levels. What is orthogonal to
    /// it is orthogonal to them all, and so is identified.
    pub fn generic_null_vector(&self, workers: &Workers) -> Result<Option<Vec<f64>>> {
        let mut random = fastrand::Rng::with_seed(0);
        let spare = self.spare_levels().into_iter();
        let held: Vec<_> = spare.map(|level| (level, 1.0 + random.f64())).collect();
        (!held.is_empty()).then(|| self.null_vector(&held, workers)).transpose()
    }

    /// Between two categories, each connected set has one effect too many.
    fn find_free(&mut self, workers: &Workers) -> Result<()> {
        for (index, member) in self.members.iter().enumerate().skip(1) {
            let larger = self.members[..index].iter();
            let rivals = larger.filter(|own| own.ridge.hi == 0.0 && member.ridge.hi == 0.0);
            let each = rivals.map(|larger| self.one_of_each_set(larger, member));
            let held = each.max_by_key(Vec::len).unwrap_or_default();
            let places = member.levels.clone().map(|level| self.reduced.places[level]);
            let is_free = |&place: &usize| {
                self.reduced.diagonal[place] > 0.0 && held.binary_search(&place).is_err()
            };
            self.free.extend(places.filter(is_free));
            workers.check()?;
        }
        Ok(())
    }

    /// More than two categories can depend on each other in other ways too, which are sought here.
    fn factor(&mut self, workers: &Workers) -> Result<()> {
        let is_pair = self.without_ridge().count() <= 2;
        let is_small = self.free.len() <= MOST_DENSE;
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
                self.free.clone_from(&factor.basis);
                self.method = Method::Dense(factor);
            }
        } else if !is_pair {
            self.knows_rank = self.hold_by_probes(workers)?;
        }
        Ok(())
    }

    /// In order, the place of the best linked level of `smaller` in each connected set.
    fn one_of_each_set(&self, larger: &Member, smaller: &Member) -> Vec<usize> {
        let sets = self.state.levels.sets_of([larger.category, smaller.category]);
        let diagonal = &self.reduced.diagonal;
        let mut best = vec![None; sets.as_ref().map_or(1, |sets| sets.count)];
        for (at, level) in smaller.levels.clone().enumerate() {
            let place = self.reduced.places[level];
            let best = &mut best[sets.as_ref().map_or(0, |sets| sets.of_levels[1][at] as usize)];
            if best.is_none_or(|best: usize| diagonal[place] > diagonal[best]) {
                *best = Some(place);
            }
        }
        let mut places: Vec<_> = best.into_iter().flatten().collect();
        places.sort_unstable();
        places
    }

    /// Unless the `free` levels are known to be independent, this first holds those that are not.
    /// Inverse iteration leaves nothing of a random point but its part along a dependence.
    fn sparse_factor(
        &mut self,
        are_independent: bool,
        workers: &Workers,
    ) -> Result<Option<SparseCholesky>> {
        /// This share of the diagonal is added to it, so that a dependence doesn't break the factor.
        const RAISED: f64 = 1e-12;
        const ITERATIONS: usize = 6;
        /// What is left of a direction that is merely weak is below this.
        const LEAST_PART: f64 = 1e-8;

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
            if !self.hold_largest(point.into_iter(), LEAST_PART) {
                return self.reduced.sparse_factor(&entries, &self.free, 0.0, workers);
            }
        }
        if are_independent {
            self.reduced.sparse_factor(&entries, &self.free, 0.0, workers)
        } else {
            Ok(None)
        }
    }

    /// Holds at 0 the free level with the largest part in a dependence, if that is above `least`.
    fn hold_largest(&mut self, parts: impl Iterator<Item = f64>, least: f64) -> bool {
        let largest = parts.map(f64::abs).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        largest.filter(|&(_, part)| part > least).map(|(at, _)| self.free.remove(at)).is_some()
    }

    /// Solving for a random point gives it back, but for its part along any dependence.
    fn hold_by_probes(&mut self, workers: &Workers) -> Result<bool> {
        /// Conjugate gradients leave less than this of a direction that is no dependence.
        const LEAST_PART: f64 = 1e-5;

        let mut random = fastrand::Rng::with_seed(0);
        let mut solved = Vec::new();
        for _ in 0..MOST_PROBES {
            let mut point = vec![0.0; self.reduced.diagonal.len()];
            self.free.iter().for_each(|&place| point[place] = random.f64() - 0.5);
            self.reduced.times(&point, &mut solved);
            self.reduced.solve(&self.free, &mut solved, workers)?;
            let parts: Vec<_> =
                self.free.iter().map(|&place| point[place] - solved[place]).collect();
            if !self.hold_largest(parts.into_iter(), LEAST_PART) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `solve` keeps ten digits, which a tolerance or a long chain of levels could cost.
    pub fn is_accurate(&self) -> bool {
        !matches!(self.method, Method::Iterative) && self.free.len() <= MOST_DENSE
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
        let links = &self.state.levels.links;
        let places = &self.reduced.places;
        let largest = self.members[0].levels.clone();
        let rest = self.members[1..].iter().flat_map(|member| member.levels.clone());
        let mean = |sum: f64, level: usize| match self.reduced.pivot(level) {
            0.0 => 0.0,
            pivot => sum / pivot,
        };
        let sums = |level: usize| -> [f64; BAND] {
            std::array::from_fn(|j| columns.get(j).map_or(0.0, |sums| sums[level]))
        };
        let mut others: Vec<_> = rest.clone().map(sums).chain([[0.0; BAND]]).collect();
        for level in largest.clone().filter(|&level| sums(level) != [0.0; BAND]) {
            let means = sums(level).map(|sum| mean(sum, level));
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
            *effects = vec![0.0; places.len()];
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
                .for_each(|(effects, sum)| effects[level] = mean(sum, level));
        }
        Ok(effects)
    }

    /// The effects whose sums by level are these few.
    pub fn solve_for(&self, sums: &[(usize, f64)], workers: &Workers) -> Result<Vec<f64>> {
        let mut dense = vec![0.0; self.state.levels.count()];
        for &(level, sum) in sums {
            dense[level] = sum;
        }
        Ok(self.solve(&[&dense], workers)?.remove(0))
    }

    /// Takes from each level's sum what these effects account for, in two words.
    pub fn subtract(&self, effects: &[f64], sums: &mut TwoWordVec) {
        vectorised(
            #[inline(always)]
            || {
                let levels = &self.state.levels;
                for member in &self.members {
                    for level in member.levels.clone() {
                        let mut own = (levels.weights.get(level) + member.ridge) * effects[level];
                        for Link { partner, weight } in levels.links.of(level) {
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
