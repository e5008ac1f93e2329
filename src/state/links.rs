//! The weight that two levels of different categories share. Only the pairs that occur are kept.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, zeros};
use crate::kernels::{TwoWord, TwoWordVec};

/// Each pair is listed once, under its owner.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Links {
    starts: Vec<usize>,
    partners: Vec<u32>,
    weights: TwoWordVec,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    pub partner: usize,
    pub weight: TwoWord,
}

/// Whether the first category owns the links between the two. It is the one with more levels,
/// which is the one that a solve eliminates.
pub fn owns(ours: &Range<usize>, theirs: &Range<usize>) -> bool {
    (ours.len(), theirs.start) > (theirs.len(), ours.start)
}

/// Each pair of categories, with the owner of its links first.
pub fn owned_pairs(spans: &[Range<usize>]) -> impl Iterator<Item = [usize; 2]> {
    let pairs = (0..spans.len()).flat_map(|a| (0..spans.len()).map(move |b| [a, b]));
    pairs.filter(|&[a, b]| owns(&spans[a], &spans[b]))
}

impl Links {
    /// Sorts links under their owners, and adds up the repeats.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn new(width: usize, all: impl Iterator<Item = (usize, Link)> + Clone) -> Result<Self> {
        let mut starts = zeros::<usize>(width + 1)?;
        all.clone().for_each(|(owner, _)| starts[owner + 1] += 1);
        let mut count = 0;
        for start in &mut starts[1..] {
            count += std::mem::replace(start, count);
        }
        // Until the repeats are added, 0 stands for a weight of 1: pages left untouched cost nothing.
        let mut partners = zeros(count)?;
        let mut weights = TwoWordVec { hi: zeros(count)?, lo: zeros(count)? };
        all.for_each(|(owner, Link { partner, weight })| {
            let next = &mut starts[owner + 1];
            partners[*next] = partner as u32;
            if weight != TwoWord::ONE {
                weights.set(*next, if weight.hi > 0.0 { weight } else { f64::MIN_POSITIVE.into() });
            }
            *next += 1;
        });
        let mut sorted = Self { starts, partners, weights };
        sorted.add_repeats()?;
        Ok(sorted)
    }

    fn add_repeats(&mut self) -> Result<()> {
        let Self { starts, partners, weights } = self;
        // One past where each partner was last written.
        let mut ends = zeros::<usize>(starts.len())?;
        let mut read = 0;
        let mut kept = 0;
        for end in &mut starts[1..] {
            let first = kept;
            for at in read..*end {
                let last = &mut ends[partners[at] as usize];
                let hi = if weights.hi[at] == 0.0 { 1.0 } else { weights.hi[at] };
                let mut weight = TwoWord { hi, lo: weights.lo[at] };
                if *last > first {
                    weight += weights.get(*last - 1);
                } else {
                    partners[kept] = partners[at];
                    kept += 1;
                    *last = kept;
                }
                let place = *last - 1;
                weights.hi[place] = weight.hi;
                if weights.lo[place] != weight.lo {
                    weights.lo[place] = weight.lo;
                }
            }
            read = std::mem::replace(end, kept);
        }
        partners.truncate(kept);
        partners.shrink_to_fit();
        for words in [&mut weights.hi, &mut weights.lo] {
            words.truncate(kept);
            words.shrink_to_fit();
        }
        Ok(())
    }

    /// An owner's partners, and their weights in float64.
    #[inline(always)]
    pub fn rounded(&self, owner: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let span = self.starts[owner]..self.starts[owner + 1];
        self.partners[span.clone()]
            .iter()
            .zip(&self.weights.hi[span])
            .map(|(&partner, &weight)| (partner as usize, weight))
    }

    #[inline(always)]
    pub fn of(&self, owner: usize) -> impl ExactSizeIterator<Item = Link> + Clone {
        let span = self.starts[owner]..self.starts[owner + 1];
        span.map(|at| Link { partner: self.partners[at] as usize, weight: self.weights.get(at) })
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Link)> + Clone {
        (0..self.starts.len().saturating_sub(1))
            .flat_map(|owner| self.of(owner).map(move |link| (owner, link)))
    }

    pub fn len(&self) -> usize {
        self.partners.len()
    }
}
