//! Null vectors of the reduced equations, in echelon form. Each holds one level, its pivot, at 0.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::ties::{BAND, Band};
use crate::error::{Result, reserve};
use crate::kernels::plus;

/// The entries of a vector other than 0, with their places.
pub type NullVector = Vec<(usize, f64)>;

const NONE: usize = usize::MAX;

#[derive(Default)]
pub struct Echelon {
    /// Each starts with its pivot, where it is 1. It is 0 at the pivots of those before it.
    vectors: Vec<NullVector>,
    /// For each place, the vector whose pivot it is.
    owners: Vec<usize>,
    /// Zeros, between two insertions.
    scratch: Vec<f64>,
}

impl Echelon {
    pub fn new(size: usize) -> Self {
        Self { vectors: Vec::new(), owners: vec![NONE; size], scratch: vec![0.0; size] }
    }

    pub fn len(&self) -> usize {
        self.vectors.len()
    }

    pub fn holds(&self, place: usize) -> bool {
        self.owners.get(place).is_some_and(|&owner| owner != NONE)
    }

    /// Adds a vector, unless the others leave no entry of it above `least`. Among equally large
    /// entries, the pivot is the one of greatest weight.
    pub fn insert(&mut self, vector: NullVector, least: f64, weights: &[f64]) -> Result<()> {
        /// An entry this small beside the pivot has cancelled.
        const CANCELLED: f64 = 1e-12;
        let mut left = self.remainder(vector);
        let rank = |&(place, entry): &(usize, f64)| (entry.abs(), weights[place]);
        let best =
            (0..left.len()).reduce(|a, b| if rank(&left[b]) > rank(&left[a]) { b } else { a });
        let Some(best) = best.filter(|&best| left[best].1.abs() > least) else { return Ok(()) };
        left.swap(0, best);
        let (place, pivot) = left[0];
        let mut kept = Vec::new();
        reserve(&mut kept, left.len())?;
        let scaled = left.into_iter().map(|(place, entry)| (place, entry / pivot));
        kept.extend(scaled.filter(|(_, entry)| entry.abs() > CANCELLED));
        self.owners[place] = self.vectors.len();
        self.vectors.push(kept);
        Ok(())
    }

    /// What is left of a vector once it is 0 at every pivot.
    fn remainder(&mut self, vector: NullVector) -> NullVector {
        let Self { vectors, owners, scratch } = self;
        let mut touched = Vec::new();
        let mut waiting = BinaryHeap::new();
        let mut term = &vector;
        let mut factor = 1.0;
        loop {
            for &(place, entry) in term.iter().filter(|_| factor != 0.0) {
                if scratch[place] == 0.0 {
                    touched.push(place);
                    waiting.extend((owners[place] != NONE).then_some(Reverse(owners[place])));
                }
                scratch[place] += factor * entry;
            }
            let Some(Reverse(next)) = waiting.pop() else { break };
            term = &vectors[next];
            factor = -scratch[term[0].0];
        }
        let entries = touched.into_iter().map(|place| (place, std::mem::take(&mut scratch[place])));
        entries.filter(|&(_, entry)| entry != 0.0).collect()
    }

    /// Gives the pivots the sums that make the singular equations consistent.
    pub fn complete(&self, sums: &mut [Band]) {
        for vector in self.vectors.iter().rev() {
            let less = |sum, &(place, entry): &(usize, f64)| plus(sum, -entry, sums[place]);
            sums[vector[0].0] = vector[1..].iter().fold([0.0; BAND], less);
        }
    }

    /// Moves a solution along the vectors, to where it is 0 at every pivot.
    pub fn ground(&self, effects: &mut [Band]) {
        for vector in &self.vectors {
            let at_pivot = effects[vector[0].0];
            for &(place, entry) in vector {
                effects[place] = plus(effects[place], -entry, at_pivot);
            }
        }
    }
}
