//! Links in float64, between levels and the places that remain in the equations.

use std::array::from_fn;

use crate::error::{Result, reserve};
use crate::kernels::{Workers, plus};
use crate::state::LevelSums;

/// The columns that share one pass over the links.
pub const BAND: usize = 4;
/// One level's value in each of those columns.
pub type Band = [f64; BAND];

/// A pass over so many ties outweighs starting a thread for half of them.
const MANY_TIES: usize = 1 << 16;

pub const LEVELS_BETWEEN_CHECKS: usize = 1 << 12;

/// The parts of a pass over so many ties. They don't depend on the threads, so that no bit does.
pub fn parts_for(ties: usize) -> usize {
    if ties > MANY_TIES { 2 } else { 1 }
}

/// For each of some levels, the places that it meets and the weight that it shares with them.
pub struct Ties {
    pub starts: Vec<usize>,
    pub places: Vec<u32>,
    pub shared: Vec<f64>,
}

impl Ties {
    pub fn none() -> Self {
        Self { starts: vec![0], places: Vec::new(), shared: Vec::new() }
    }

    /// Those of some levels, with the places before `end`.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn new(
        owners: impl Iterator<Item = usize> + Clone,
        levels: &LevelSums,
        places: &[usize],
        end: usize,
        workers: &Workers,
    ) -> Result<Self> {
        let mut ties = Self::none();
        let most = owners.clone().map(|owner| levels.links.rounded(owner).len()).sum();
        reserve(&mut ties.places, most)?;
        reserve(&mut ties.shared, most)?;
        for owner in owners {
            if owner % LEVELS_BETWEEN_CHECKS == 0 {
                workers.check()?;
            }
            let links = levels.links.rounded(owner);
            let remains = |&(partner, _): &(usize, f64)| places[partner] < end;
            if links.clone().all(|link| remains(&link)) {
                ties.places.extend(links.clone().map(|(partner, _)| places[partner] as u32));
                ties.shared.extend(links.map(|(_, weight)| weight));
            } else if end > 0 {
                links
                    .filter(remains)
                    .for_each(|(partner, weight)| ties.push(places[partner] as u32, weight));
            }
            ties.starts.push(ties.len());
        }
        Ok(ties)
    }

    #[inline(always)]
    pub fn push(&mut self, place: u32, shared: f64) {
        self.places.push(place);
        self.shared.push(shared);
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    #[inline(always)]
    pub fn of(&self, owner: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        self.after(owner, 0)
    }

    /// The same without the first `skipped`.
    #[inline(always)]
    pub fn after(
        &self,
        owner: usize,
        skipped: usize,
    ) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let span = self.starts[owner] + skipped..self.starts[owner + 1];
        let pairs = self.places[span.clone()].iter().zip(&self.shared[span]);
        pairs.map(|(&place, &shared)| (place as usize, shared))
    }

    /// The sum of an owner's ties, each times its place's value.
    #[inline(always)]
    pub fn gather(&self, owner: usize, values: &[Band]) -> Band {
        let mut sum = [0.0; BAND];
        for (place, shared) in self.of(owner) {
            sum = plus(sum, shared, values[place]);
        }
        sum
    }

    #[inline(always)]
    pub fn scatter(&self, owner: usize, value: Band, sums: &mut [Band]) {
        for (place, shared) in self.of(owner) {
            sums[place] = plus(sums[place], shared, value);
        }
    }
}

#[inline(always)]
pub fn scaled(factor: f64, value: Band) -> Band {
    from_fn(|j| factor * value[j])
}
