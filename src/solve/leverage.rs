//! The eliminated levels' part of a row's leverage.

use faer::Mat;

use super::Network;
use super::direct::MOST_DENSE;
use super::equations::{Equations, Strategy};
use crate::error::{Result, require_memory, zeros};
use crate::kernels::{TwoWord, Workers, gram_of_lower};
use crate::state::LevelSums;

const NOWHERE: usize = usize::MAX;
/// So many levels with few links take too little time to look for Ctrl-C between them.
const CHEAP_LEVELS: usize = 256;
const FEW_LINKS: usize = 64;
/// A table this many times the size of the ties is worth its memory, as it spares each row a sum over them.
const MOST_PULLS_PER_TIE: usize = 8;

impl Network {
    /// What `Leverage` gives, by a solve, for any combination of the levels.
    pub fn leverage_of(&self, dummies: &[(usize, f64)], workers: &Workers) -> Result<f64> {
        let effects = self.solve_for(dummies, workers)?;
        Ok(dummies.iter().map(|&(level, entry)| entry * effects[level]).sum())
    }

    /// Whether `leverage` takes less time than a solve for each of so many rows.
    pub fn repays_leverage_table(&self, rows: usize) -> bool {
        /// In the time that a solve takes for each link or level, the table gets so many multiplications.
        const OF_FACTOR: usize = 300;
        const OF_STEPS: usize = 3000;
        let levels = &self.state.levels;
        let per_entry = if self.is_factored() { OF_FACTOR } else { OF_STEPS };
        let of_solve = per_entry * (levels.links.len() + levels.count());
        rows.saturating_mul(of_solve) > self.equations.free.len().saturating_pow(3)
    }

    /// `None` if the categories other than the largest have too many levels.
    pub fn leverage(&self, workers: &Workers) -> Result<Option<Leverage>> {
        let Equations { reduced, free, strategy, .. } = &*self.equations;
        if free.len() > MOST_DENSE {
            return Ok(None);
        }
        let factor = match strategy {
            Strategy::Dense(factor) => factor,
            _ => &reduced.dense_factor(free, 0.0, workers)?,
        };
        let mut places = vec![NOWHERE; reduced.size() + 1];
        factor.basis.iter().enumerate().for_each(|(at, &place)| places[place] = at);
        let places = reduced.places.iter().map(|&place| places[place]).collect();
        let levels = &self.state.levels;
        let root = factor.inverse_root(workers)?;
        require_memory(32 * root.nrows().pow(2))?;
        let inverse = workers.opaque(root.nrows().pow(3), move || gram_of_lower(&root))?;
        let largest = self.members[0].levels.clone();
        let is_dense = inverse.nrows() * largest.len() <= MOST_PULLS_PER_TIE * levels.links.len();
        let mut pulls = zeros(if is_dense { inverse.nrows() * largest.len() } else { 0 })?;
        let mut leverage =
            Leverage { places, inverse, of_largest: vec![0.0; levels.count()], pulls: Vec::new() };

        let mut rows = pulls.chunks_mut(leverage.inverse.nrows().max(1));
        for level in largest {
            if level % CHEAP_LEVELS == 0 || levels.links.of(level).len() > FEW_LINKS {
                workers.check()?;
            }
            let shares = || leverage.shares(levels, level);
            let linked: f64 =
                shares().map(|(a, share)| share * leverage.row_times(a, shares())).sum();
            if let Some(row) = rows.next() {
                for (place, share) in shares() {
                    row.iter_mut()
                        .zip(leverage.inverse.col_as_slice(place))
                        .for_each(|(sum, entry)| *sum += share * entry);
                }
            }
            leverage.of_largest[level] = levels.weights.hi[level].recip() + linked;
        }
        Ok(Some(Leverage { pulls, ..leverage }))
    }
}

/// `zᵀ (ZᵀWZ)⁺ z` for a row's dummies z. It is `1/W + tᵀ S⁻¹ t`, where W is the weight of the row's
/// level in the largest category, and t is its other dummies less their means in that level.
pub struct Leverage {
    /// For each of the state's levels, its place in `inverse`.
    places: Vec<usize>,
    inverse: Mat<f64>,
    /// The terms that depend on the largest category's level alone.
    of_largest: Vec<f64>,
    /// For each of those levels, the inverse times its shares. It is empty if the levels have few ties.
    pulls: Vec<f64>,
}

impl Leverage {
    fn shares(
        &self,
        levels: &LevelSums,
        level: usize,
    ) -> impl Iterator<Item = (usize, f64)> + Clone {
        let share = move |weight: TwoWord| weight.hi / levels.weights.hi[level];
        let most = if self.inverse.nrows() == 0 { 0 } else { usize::MAX };
        let all = levels
            .links
            .of(level)
            .take(most)
            .map(move |link| (self.places[link.partner], share(link.weight)));
        all.filter(|&(place, _)| place != NOWHERE)
    }

    fn row_times(&self, row: usize, entries: impl Iterator<Item = (usize, f64)>) -> f64 {
        entries.map(|(place, entry)| self.inverse[(place, row)] * entry).sum()
    }

    /// The inverse times the shares of a level of the largest category, at one place.
    fn pull(&self, network: &Network, largest: usize, place: usize) -> f64 {
        let first = (largest - network.members[0].levels.start) * self.inverse.nrows();
        match self.pulls.get(first + place) {
            Some(&pull) => pull,
            None => self.row_times(place, self.shares(&network.state.levels, largest)),
        }
    }

    /// Visits the terms of the sum of all the rows' leverages, each times its weight in `other` sums of the same rows.
    pub fn visit_total(&self, network: &Network, other: &LevelSums, mut add: impl FnMut(f64)) {
        let links_of = |level: usize| {
            let all = other.links.of(level).map(|link| (self.places[link.partner], link.weight.hi));
            all.filter(|&(place, _)| place != NOWHERE)
        };
        for level in network.members[0].levels.clone() {
            add(other.weights.hi[level] * self.of_largest[level]);
            links_of(level)
                .for_each(|(place, weight)| add(-2.0 * weight * self.pull(network, level, place)));
        }
        for (level, &own) in self.places.iter().enumerate().filter(|&(_, &own)| own != NOWHERE) {
            add(other.weights.hi[level] * self.inverse[(own, own)]);
            links_of(level)
                .for_each(|(place, weight)| add(2.0 * weight * self.inverse[(place, own)]));
        }
    }

    /// The row's levels must be in the order of the network's members.
    pub fn of(&self, network: &Network, mut levels: impl Iterator<Item = usize> + Clone) -> f64 {
        let Some(largest) = levels.next() else { return 0.0 };
        let own = levels.map(|level| (self.places[level], 1.0)).filter(|own| own.0 != NOWHERE);
        let term = |(place, _)| {
            self.row_times(place, own.clone()) - 2.0 * self.pull(network, largest, place)
        };
        self.of_largest[largest] + own.clone().map(term).sum::<f64>()
    }
}
