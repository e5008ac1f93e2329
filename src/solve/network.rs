//! The normal equations of some categories' dummies alone: their rank, and solves.
//!
//! The largest category's block is diagonal, so it is eliminated exactly. A level whose effect the
//! data can't tell is held at 0.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use super::direct::MOST_DENSE;
use super::echelon::NullVector;
use super::equations::{Equations, Strategy};
use super::iterative::FULL;
use super::reduced::Reduced;
use super::ties::{BAND, Band, parts_for};
use crate::error::{Error, Result, require_memory, reserve};
use crate::kernels::{Lanes, TwoWord, TwoWordVec, Workers, largest_size, vectorised};
use crate::state::{ConnectedSets, Link, State, owns};
use crate::table::NO_KEY;

/// Weights within this factor of each other cost the effects no digit that matters.
const EVEN: f64 = 1e4;

#[derive(Clone)]
pub struct Network {
    pub state: Arc<State>,
    /// With the largest first.
    pub members: Vec<Member>,
    pub(super) equations: Arc<Equations>,
    /// That of the dummies without a ridge.
    pub rank: usize,
    /// For each category without a ridge, the levels that are held at 0.
    pub(super) held: Vec<Vec<usize>>,
    /// Whether float64 would lose the effects of light levels beside those of heavy ones.
    pub(super) is_uneven: bool,
}

/// One of a network's categories.
#[derive(Clone)]
pub struct Member {
    pub category: usize,
    pub levels: Range<usize>,
    /// What a penalty adds to each level's weight.
    ridge: TwoWord,
}

/// For each connected set of two members, the effects that raise the one and lower the other.
fn null_vectors_of(
    pair: [&Member; 2],
    all: &[ConnectedSets],
    reduced: &Reduced,
) -> Vec<NullVector> {
    let sets = all.iter().find(|sets| sets.categories == pair.map(|member| member.category));
    let mut vectors = vec![Vec::new(); sets.map_or(1, |sets| sets.count)];
    for (side, sign) in [1.0, -1.0].into_iter().enumerate() {
        for (at, level) in pair[side].levels.clone().enumerate() {
            let set = sets.map_or(0, |sets| sets.of_levels[side][at]);
            if set != NO_KEY && reduced.places[level] < reduced.size() {
                vectors[set as usize].push((reduced.places[level], sign));
            }
        }
    }
    vectors
}

fn held_levels(member: &Member, equations: &Equations, state: &State) -> Vec<usize> {
    let Equations { reduced, free, .. } = equations;
    let mut is_free = vec![false; reduced.size()];
    for &place in free {
        is_free[place] = true;
    }
    let is_held = |&level: &usize| match is_free.get(reduced.places[level]) {
        Some(is_free) => !is_free,
        None => state.levels.weights.hi[level] == 0.0,
    };
    member.levels.clone().filter(is_held).collect()
}

/// Some levels' values in up to `BAND` columns.
fn banded(columns: &[&[f64]], levels: impl Iterator<Item = usize>) -> Vec<Band> {
    levels.map(|level| from_fn(|j| columns.get(j).map_or(0.0, |own| own[level]))).collect()
}

impl Network {
    /// Each category comes with its levels' ridge. `sets` are the state's own. So many `columns` will be solved.
    pub fn new(
        state: Arc<State>,
        categories: Vec<(usize, f64)>,
        sets: &[ConnectedSets],
        columns: usize,
        workers: &Workers,
    ) -> Result<Self> {
        /// A generous bound on what the equations and their null vectors hold for each level.
        const LEVEL_BYTES: usize = 256;
        require_memory(LEVEL_BYTES * state.levels.count())?;
        let member = |(category, ridge): (usize, f64)| Member {
            category,
            levels: state.levels.categories[category].clone(),
            ridge: state.numbers.weight * ridge,
        };
        let mut members: Vec<_> = categories.into_iter().map(member).collect();
        members.sort_by(|a, b| owns(&b.levels, &a.levels).cmp(&owns(&a.levels, &b.levels)));
        let blocks: Vec<_> = members.iter().map(|own| (own.levels.clone(), own.ridge.hi)).collect();
        let reduced = Reduced::new(&state.levels, &blocks, workers)?;
        let plain: Vec<_> = members.iter().filter(|member| member.ridge.hi == 0.0).collect();
        let mut null_vectors = Vec::new();
        for (done, smaller) in plain.iter().enumerate() {
            for larger in &plain[..done] {
                null_vectors.extend(null_vectors_of([larger, smaller], sets, &reduced));
            }
        }
        let equations = Equations::new(reduced, null_vectors, plain.len() <= 2, columns, workers)?;
        let levels: usize = plain.iter().map(|member| member.levels.len()).sum();
        let is_uneven = members.len() > 1 && state.unevenness() > EVEN;
        let held: Vec<_> =
            plain.iter().map(|member| held_levels(member, &equations, &state)).collect();
        let rank = levels - held.iter().map(Vec::len).sum::<usize>();
        let network = Self { state, members, equations: equations.into(), rank, held, is_uneven };
        if is_uneven && !network.equations.are_sets_all() {
            network.confirm_rank(workers)?;
        }
        Ok(network)
    }

    /// A link that is very light passes for none. Two words show whether the levels that are held depend on the others.
    fn confirm_rank(&self, workers: &Workers) -> Result<()> {
        const ROUNDS: usize = 3;
        /// They leave less than this share of the weight in a true null vector's sums.
        const ROUNDING: f64 = 1e-26;
        let Some(mut effects) = self.generic_null_vector(workers)? else { return Ok(()) };
        let allowed = ROUNDING * self.state.numbers.weight.hi * largest_size(&effects);
        let mut left = [TwoWordVec::zeros(effects.len())];
        for _ in 0..=ROUNDS {
            self.subtract(&[&effects], &mut left, workers)?;
            if largest_size(left[0].rounded()) <= allowed {
                return Ok(());
            }
            effects = self.solve(&[left[0].rounded()], FULL, workers)?.remove(0);
        }
        Err(Error::WeakLinks)
    }

    pub(super) fn without_ridge(&self) -> impl Iterator<Item = &Member> {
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

    fn largest(&self) -> Range<usize> {
        self.members[0].levels.clone()
    }

    /// The other levels, in the order of their places.
    fn rest(&self) -> impl Iterator<Item = usize> {
        self.members[1..].iter().flat_map(|member| member.levels.clone())
    }

    /// In order, the levels without a ridge that are not held. Their dummies are independent.
    pub fn free_levels(&self) -> Vec<usize> {
        let mut levels = Vec::new();
        for (member, held) in self.without_ridge().zip(&self.held) {
            levels.extend(member.levels.clone().filter(|level| held.binary_search(level).is_err()));
        }
        levels.sort_unstable();
        levels
    }

    /// The levels whose effects are unknown, beyond the one in each category but the constant's.
    pub fn spare_levels(&self) -> Vec<usize> {
        let mut held = self.held.clone();
        let weights = &self.state.levels.weights.hi;
        let with_rows = |levels: &[usize]| levels.iter().position(|&level| weights[level] > 0.0);
        let with_constant = held.iter().position(|own| with_rows(own).is_none()).unwrap_or(0);
        for (_, own) in
            held.iter_mut().enumerate().filter(|(i, own)| *i != with_constant && !own.is_empty())
        {
            own.remove(with_rows(own).unwrap_or(0));
        }
        held.concat()
    }

    /// The effects that add up to 0 in every row, given those of some levels that are held.
    pub fn null_vector(&self, held: &[(usize, f64)], workers: &Workers) -> Result<Vec<f64>> {
        let given = self.dense(held);
        let others = self.equations.null_vectors(banded(&[&given], self.rest()), workers)?;
        let mut effects =
            self.effects(vec![[0.0; BAND]; self.largest().len()], &others, 1, workers)?.remove(0);
        for &(level, effect) in held {
            effects[level] = effect;
        }
        Ok(effects)
    }

    /// A random combination of the null vectors, if there are spare levels. What is orthogonal to
    /// it is orthogonal to them all, and so is identified.
    pub fn generic_null_vector(&self, workers: &Workers) -> Result<Option<Vec<f64>>> {
        let mut random = fastrand::Rng::with_seed(0);
        let spare = self.spare_levels().into_iter();
        let held: Vec<_> = spare.map(|level| (level, 1.0 + random.f64())).collect();
        (!held.is_empty()).then(|| self.null_vector(&held, workers)).transpose()
    }

    pub fn is_factored(&self) -> bool {
        !matches!(self.equations.strategy, Strategy::Iterative { .. })
    }

    /// Whether the levels are linked so weakly that their effects need a second solve.
    pub fn is_weak(&self) -> bool {
        let is_long = self.equations.free.len() > MOST_DENSE;
        self.is_uneven
            || match self.equations.strategy {
                Strategy::Dense(_) => false,
                Strategy::Sparse(_) => is_long,
                Strategy::Iterative { is_quick } => !is_quick,
            }
    }

    /// For up to `BAND` columns, the effects whose sums by level are theirs to within `tolerance`.
    pub fn solve(
        &self,
        columns: &[&[f64]],
        tolerance: f64,
        workers: &Workers,
    ) -> Result<Vec<Vec<f64>>> {
        require_memory(3 * size_of::<Band>() * self.state.levels.count())?;
        let of_largest = banded(columns, self.largest());
        let mut others = banded(columns, self.rest());
        self.equations.reduced.reduce(&of_largest, &mut others, workers)?;
        self.equations.solve(&mut others, tolerance, workers)?;
        self.effects(of_largest, &others, columns.len(), workers)
    }

    /// Every level's, in so many columns, from the largest category's sums and the others' effects.
    fn effects(
        &self,
        mut of_largest: Vec<Band>,
        others: &[Band],
        columns: usize,
        workers: &Workers,
    ) -> Result<Vec<Vec<f64>>> {
        self.equations.reduced.substitute(others, &mut of_largest, workers)?;
        let column = |j: usize| {
            let mut effects = vec![0.0; self.state.levels.count()];
            self.largest().zip(&of_largest).for_each(|(level, own)| effects[level] = own[j]);
            self.rest().zip(others).for_each(|(level, own)| effects[level] = own[j]);
            effects
        };
        Ok((0..columns).map(column).collect())
    }

    /// A 1 for each category's first level, in order.
    pub fn baselines(&self) -> Vec<(usize, f64)> {
        let mut levels: Vec<_> =
            self.members.iter().map(|member| (member.levels.start, 1.0)).collect();
        levels.sort_by_key(|&(level, _)| level);
        levels
    }

    pub(super) fn dense(&self, entries: &[(usize, f64)]) -> Vec<f64> {
        let mut values = vec![0.0; self.state.levels.count()];
        for &(level, value) in entries {
            values[level] = value;
        }
        values
    }

    /// The effects whose sums by level are these few.
    pub fn solve_for(&self, sums: &[(usize, f64)], workers: &Workers) -> Result<Vec<f64>> {
        Ok(self.solve(&[&self.dense(sums)], FULL, workers)?.remove(0))
    }

    /// For up to `BAND` columns, takes from each level's sum what these effects account for, in two words.
    pub fn subtract(
        &self,
        effects: &[&[f64]],
        sums: &mut [TwoWordVec],
        workers: &Workers,
    ) -> Result<()> {
        let levels = &self.state.levels;
        let places = &self.equations.reduced.places;
        let others = banded(effects, self.rest());
        let parts = parts_for(levels.links.len());
        let share_of = |member: &Member, part: usize| {
            let bound = |done: usize| member.levels.start + member.levels.len() * done / parts;
            bound(part)..bound(part + 1)
        };
        let of_part = |part: usize| {
            let mut of_owners = Vec::new();
            reserve(&mut of_owners, levels.count() / parts + self.members.len())?;
            let mut of_others = vec![Lanes::<BAND>::ZERO; others.len()];
            vectorised(
                #[inline(always)]
                || {
                    for member in &self.members {
                        for level in share_of(member, part) {
                            let own = from_fn(|j| effects.get(j).map_or(0.0, |own| own[level]));
                            let mut total = plus_product(
                                Lanes::ZERO,
                                levels.weights.get(level) + member.ridge,
                                own,
                            );
                            for Link { partner, weight } in levels.links.of(level) {
                                let place = places[partner];
                                let Some(theirs) = of_others.get_mut(place) else { continue };
                                *theirs = plus_product(*theirs, weight, own);
                                total = plus_product_loosely(total, weight, others[place]);
                            }
                            of_owners.push((level, total));
                        }
                    }
                },
            );
            Ok(of_owners.into_iter().chain(self.rest().zip(of_others)))
        };
        workers.fold(0..parts, of_part, |terms| {
            terms.for_each(|(level, terms)| take(sums, level, terms));
        })
    }
}

#[inline(always)]
fn plus_product(sums: Lanes<BAND>, weight: TwoWord, effects: Band) -> Lanes<BAND> {
    Lanes::from_fn(
        #[inline(always)]
        |j| sums.lane(j).plus_product(weight, effects[j].into()),
    )
}

#[inline(always)]
fn plus_product_loosely(sums: Lanes<BAND>, weight: TwoWord, effects: Band) -> Lanes<BAND> {
    Lanes::from_fn(
        #[inline(always)]
        |j| sums.lane(j).plus_product_loosely(weight, effects[j].into()),
    )
}

#[inline(always)]
fn take(sums: &mut [TwoWordVec], level: usize, terms: Lanes<BAND>) {
    for (j, sums) in sums.iter_mut().enumerate() {
        sums.set(level, sums.get(level) - TwoWord::sum_of(terms.hi[j], terms.lo[j]));
    }
}
