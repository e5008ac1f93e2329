//! The weight that two levels of different categories share. Only the pairs that occur are kept.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, require_memory, zeros};
use crate::kernels::{CountingSort, TwoWord, TwoWordVec};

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

/// Makes links one owner at a time, in order.
pub struct LinksBuilder {
    links: Links,
    count: usize,
    /// Counts of rows are exact, and never touch the low words.
    has_low_words: bool,
    /// One past where each partner was last written.
    ends: Vec<usize>,
}

impl LinksBuilder {
    /// For so many levels, and at most so many links. Pages that are left untouched cost nothing.
    pub fn new(levels: usize, most: usize) -> Result<Self> {
        let mut starts = zeros(levels + 1)?;
        starts.truncate(1);
        let weights = TwoWordVec { hi: zeros(most)?, lo: zeros(most)? };
        Ok(Self {
            links: Links { starts, partners: zeros(most)?, weights },
            count: 0,
            has_low_words: false,
            ends: zeros(levels)?,
        })
    }

    /// Adds to the present owner's link with this partner.
    #[inline(always)]
    pub fn add(&mut self, partner: u32, weight: TwoWord) {
        let Links { starts, partners, weights } = &mut self.links;
        let end = &mut self.ends[partner as usize];
        let is_new = *end <= starts[starts.len() - 1];
        self.count += usize::from(is_new);
        *end = if is_new { self.count } else { *end };
        let at = *end - 1;
        partners[at] = partner;
        let sum = TwoWord::sum_of(weights.hi[at], weight.hi);
        weights.hi[at] = sum.hi;
        self.has_low_words |= sum.lo != 0.0 || weight.lo != 0.0;
        if self.has_low_words {
            weights.set(at, TwoWord::sum_of(sum.hi, weights.lo[at] + (sum.lo + weight.lo)));
        }
    }

    pub fn next_owner(&mut self) {
        self.links.starts.push(self.count);
    }

    pub fn finish(self) -> Links {
        let Self { mut links, count, .. } = self;
        links.partners.truncate(count);
        links.partners.shrink_to_fit();
        for words in [&mut links.weights.hi, &mut links.weights.lo] {
            words.truncate(count);
            words.shrink_to_fit();
        }
        links
    }
}

impl Links {
    /// Sorts links under their owners, and adds up the repeats.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn new(width: usize, all: impl Iterator<Item = (usize, Link)> + Clone) -> Result<Self> {
        let mut sort = CountingSort::new(width, all.clone().map(|(owner, _)| owner))?;
        let count = sort.len;
        let mut sorted = zeros::<u32>(count)?;
        let mut weights = TwoWordVec { hi: zeros(count)?, lo: zeros(count)? };
        all.for_each(|(owner, Link { partner, weight })| {
            let at = sort.place(owner);
            sorted[at] = partner as u32;
            weights.hi[at] = if weight.hi > 0.0 { weight.hi } else { f64::MIN_POSITIVE };
            if weight.lo != 0.0 {
                weights.lo[at] = weight.lo;
            }
        });
        let mut links = LinksBuilder::new(width, count)?;
        for span in sort.into_starts().windows(2) {
            (span[0]..span[1]).for_each(|at| links.add(sorted[at], weights.get(at)));
            links.next_owner();
        }
        Ok(links.finish())
    }

    /// Infinite if there are none.
    pub fn lightest(&self) -> f64 {
        self.weights.hi.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn copied(&self) -> Result<Self> {
        require_memory(size_of::<Link>() * self.len() + size_of_val(&self.starts[..]))?;
        Ok(self.clone())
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
