//! The absorbed levels' part of a row's leverage.

use faer::Mat;

use super::Network;
use super::network::Method;
use crate::error::Result;
use crate::kernels::{TwoWord, Workers};
use crate::moments::{LevelMoments, MOST_FEATURES};

const NOWHERE: usize = usize::MAX;

impl Network {
    /// What `Leverage` gives, for one row and by a solve.
    pub fn leverage_of(&self, levels: &[usize], workers: &Workers) -> Result<f64> {
        let mut dummies = vec![0.0; self.state.width()];
        for &level in levels {
            dummies[level] = 1.0;
        }
        let effects = self.solve(&[&dummies], workers)?.remove(0);
        Ok(levels.iter().map(|&level| effects[level]).sum())
    }

    /// `None` if the categories other than the largest have too many levels.
    pub fn leverage(&self, workers: &Workers) -> Result<Option<Leverage>> {
        if self.free.len() > MOST_FEATURES {
            return Ok(None);
        }
        let factor = match &self.method {
            Method::Dense(factor) => factor,
            _ => &self.reduced.factor(&self.free, 0.0, workers)?,
        };
        let mut places = vec![NOWHERE; self.reduced.diagonal.len()];
        factor.basis.iter().enumerate().for_each(|(at, &place)| places[place] = at);
        let places = self.reduced.places.iter().map(|&place| places[place]).collect();
        let mut leverage = Leverage {
            places,
            inverse: factor.inverse(workers)?,
            of_largest: vec![0.0; self.state.width()],
        };
        for level in self.categories[0].clone() {
            if level % 256 == 0 || self.state.links.of(level).len() > 64 {
                workers.check()?;
            }
            let shares = || leverage.shares(&self.state, level);
            let spread: f64 =
                shares().map(|(a, share)| share * leverage.row_times(a, shares())).sum();
            leverage.of_largest[level] = self.state.weights.hi[level].recip() + spread;
        }
        Ok(Some(leverage))
    }
}

/// `zᵀ (ZᵀWZ)⁺ z` for a row's dummies z. It is `1/W + tᵀ S⁻¹ t`, where W is the weight of the row's
/// level in the largest category, and t is its other dummies less their means in that level.
pub struct Leverage {
    /// For each of the state's columns, its place in `inverse`.
    places: Vec<usize>,
    inverse: Mat<f64>,
    /// The terms that depend on the largest category's level alone.
    of_largest: Vec<f64>,
}

impl Leverage {
    fn shares(
        &self,
        state: &LevelMoments,
        level: usize,
    ) -> impl Iterator<Item = (usize, f64)> + Clone {
        let share = move |weight: TwoWord| weight.hi / state.weights.hi[level];
        let all =
            state.links.of(level).map(move |link| (self.places[link.partner], share(link.weight)));
        all.filter(|&(place, _)| place != NOWHERE)
    }

    fn row_times(&self, row: usize, entries: impl Iterator<Item = (usize, f64)>) -> f64 {
        entries.map(|(place, entry)| self.inverse[(place, row)] * entry).sum()
    }

    /// The row's levels must be in the order of the network's categories.
    pub fn of(&self, network: &Network, levels: &[usize]) -> f64 {
        let own = levels[1..]
            .iter()
            .map(|&level| (self.places[level], 1.0))
            .filter(|&(place, _)| place != NOWHERE);
        let term = |(place, _)| {
            self.row_times(place, own.clone())
                - 2.0 * self.row_times(place, self.shares(&network.state, levels[0]))
        };
        self.of_largest[levels[0]] + own.clone().map(term).sum::<f64>()
    }
}
