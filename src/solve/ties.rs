//! Links in float64, between levels and the places that remain in the equations.

use std::array::from_fn;

use crate::error::{Result, reserve};
use crate::kernels::{Workers, fetch_entry, plus};
use crate::state::LevelSums;

/// The columns that share one pass over the links.
pub const BAND: usize = 4;
/// One level's value in each of those columns.
pub type Band = [f64; BAND];

/// A pass over so many ties outweighs handing half of them to another thread.
const MANY_TIES: usize = 1 << 14;

const LEVELS_BETWEEN_CHECKS: usize = 1 << 12;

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

    /// None yet, with room for all of some levels' links. Pages that are left untouched cost nothing.
    pub fn with_room(owners: impl Iterator<Item = usize>, levels: &LevelSums) -> Result<Self> {
        let mut ties = Self::none();
        let most = owners.map(|owner| levels.links.rounded(owner).len()).sum();
        reserve(&mut ties.places, most)?;
        reserve(&mut ties.shared, most)?;
        Ok(ties)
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
        let mut ties = Self::with_room(owners.clone(), levels)?;
        for owner in owners {
            if owner % LEVELS_BETWEEN_CHECKS == 0 {
                workers.check()?;
            }
            for (partner, weight) in levels.links.rounded(owner).filter(|link| places[link.0] < end)
            {
                ties.push(places[partner] as u32, weight);
            }
            ties.next_owner();
        }
        Ok(ties)
    }

    /// Adds those of the owners that come next.
    pub fn append(&mut self, next: &Self) -> Result<()> {
        let before = self.len();
        reserve(&mut self.places, next.len())?;
        reserve(&mut self.shared, next.len())?;
        self.starts.extend(next.starts[1..].iter().map(|start| before + start));
        self.places.extend_from_slice(&next.places);
        self.shared.extend_from_slice(&next.shared);
        Ok(())
    }

    #[inline(always)]
    pub fn next_owner(&mut self) {
        self.starts.push(self.len());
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

    /// `gather`, and then `scatter` of the sum times a `factor`. Each place has its value and then its sum.
    #[inline(always)]
    pub fn reflect(&self, owner: usize, factor: f64, places: &mut [[Band; 2]]) {
        /// The hardware's own prefetch falls behind among the random reads.
        const AHEAD: usize = 256;
        let later = self.starts[owner] + AHEAD;
        fetch_entry(&self.places, later);
        fetch_entry(&self.shared, later);
        fetch_entry(&self.shared, later + 8);
        let mut sum = [0.0; BAND];
        for (place, shared) in self.of(owner) {
            sum = plus(sum, shared, places[place][0]);
        }
        let mean = scaled(factor, sum);
        for (place, shared) in self.of(owner) {
            places[place][1] = plus(places[place][1], shared, mean);
        }
    }

    /// Adds the terms of an owner's ties, as entries of a symmetric matrix. The places are as in `reflect`.
    #[inline(always)]
    pub fn exchange(&self, owner: usize, places: &mut [[Band; 2]]) {
        let [own, mut sum] = places[owner];
        for (place, shared) in self.of(owner) {
            let [value, theirs] = &mut places[place];
            sum = plus(sum, shared, *value);
            *theirs = plus(*theirs, shared, own);
        }
        places[owner][1] = sum;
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
