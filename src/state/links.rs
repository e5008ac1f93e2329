//! The weight that two levels of different categories share. Only the pairs that occur are kept.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::error::{Result, reserve, zeros};
use crate::kernels::{CountingSort, TwoWord, TwoWordVec, vectorised};

/// Each pair is listed once, under its owner.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Links {
    starts: Vec<usize>,
    partners: Vec<u32>,
    highs: Vec<f64>,
    /// It ends after the last that is not 0, so counts of rows have none.
    lows: Vec<f64>,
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
    /// For each level, the weight that it shares with the present owner.
    shared: Vec<TwoWord>,
    /// The first `count` are the levels that share any.
    met: Vec<u32>,
    count: usize,
}

impl LinksBuilder {
    /// For so many levels, and at most so many links. Pages that are left untouched cost nothing.
    pub fn new(levels: usize, most: usize) -> Result<Self> {
        let mut links = Links { starts: vec![0], ..Links::default() };
        reserve(&mut links.starts, levels)?;
        let mut builder = Self { links, shared: zeros(levels)?, met: zeros(levels + 1)?, count: 0 };
        builder.make_room(most).map(|()| builder)
    }

    fn make_room(&mut self, more: usize) -> Result<()> {
        let Links { partners, highs, lows, .. } = &mut self.links;
        reserve(partners, more)?;
        reserve(highs, more)?;
        reserve(lows, highs.len() - lows.len() + more)
    }

    /// Adds a positive weight to the present owner's link with this partner.
    #[inline(always)]
    pub fn add(&mut self, partner: u32, weight: TwoWord) {
        let shared = &mut self.shared[partner as usize];
        self.met[self.count] = partner;
        self.count += usize::from(shared.hi == 0.0);
        *shared += weight;
    }

    /// The same with a weight of 1 for each, where all the weights are counts.
    #[inline(always)]
    pub fn count_rows(&mut self, partners: &[u32]) {
        let met = &mut self.met[..];
        let all = &mut self.shared[..];
        let mut count = self.count;
        // In a panel most owners have one partner, and each row's sum would wait for the one before.
        let is_one = partners.iter().all(|&partner| partner == partners[0]);
        let run = if is_one { partners.len() as f64 } else { 1.0 };
        for &partner in &partners[..partners.len().min(if is_one { 1 } else { usize::MAX })] {
            let shared = &mut all[partner as usize].hi;
            met[count] = partner;
            count += usize::from(shared.to_bits() == 0);
            *shared += run;
        }
        self.count = count;
    }

    #[inline(always)]
    pub fn next_owner(&mut self) {
        let Links { starts, partners, highs, lows } = &mut self.links;
        let met = &self.met[..std::mem::take(&mut self.count)];
        let shared = &mut self.shared[..];
        for &partner in met {
            let weight = std::mem::take(&mut shared[partner as usize]);
            if weight.lo != 0.0 {
                lows.resize(highs.len(), 0.0);
                lows.push(weight.lo);
            }
            highs.push(weight.hi);
            partners.push(partner);
        }
        starts.push(partners.len());
    }

    /// Adds the `owners` that come next, from `all` their links in any order.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn add_owners(
        &mut self,
        owners: Range<usize>,
        all: impl Iterator<Item = (usize, Link)> + Clone,
    ) -> Result<()> {
        let mut sort =
            CountingSort::new(owners.len(), all.clone().map(|(owner, _)| owner - owners.start))?;
        let mut sorted = zeros::<(u32, f64)>(sort.len)?;
        let mut lows = zeros(sort.len)?;
        all.for_each(|(owner, Link { partner, weight })| {
            let at = sort.place(owner - owners.start);
            sorted[at] =
                (partner as u32, if weight.hi > 0.0 { weight.hi } else { f64::MIN_POSITIVE });
            if weight.lo != 0.0 {
                lows[at] = weight.lo;
            }
        });
        self.make_room(sort.len)?;
        for span in sort.into_starts().windows(2) {
            for (&(partner, hi), &lo) in sorted[span[0]..span[1]].iter().zip(&lows[span[0]..]) {
                self.add(partner, TwoWord { hi, lo });
            }
            self.next_owner();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Links {
        self.links.partners.shrink_to_fit();
        self.links.highs.shrink_to_fit();
        self.links.lows.shrink_to_fit();
        self.links
    }
}

impl Links {
    /// Sorts links under their owners, and adds up the repeats.
    pub fn new(width: usize, all: impl Iterator<Item = (usize, Link)> + Clone) -> Result<Self> {
        let mut links = LinksBuilder::new(width, 0)?;
        links.add_owners(0..width, all)?;
        Ok(links.finish())
    }

    /// Adds to each level's sum its partners' `effects`, each times the weight that they share.
    pub fn add_times(&self, effects: &TwoWordVec, sums: &mut TwoWordVec) {
        vectorised(
            #[inline(always)]
            || {
                for owner in 0..sums.len() {
                    for Link { partner, weight } in self.of(owner) {
                        sums.set(owner, sums.get(owner).plus_product(weight, effects.get(partner)));
                        sums.set(
                            partner,
                            sums.get(partner).plus_product(weight, effects.get(owner)),
                        );
                    }
                }
            },
        );
    }

    /// Infinite if there are none.
    pub fn lightest(&self) -> f64 {
        self.highs.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// An owner's partners, and their weights in float64.
    #[inline(always)]
    pub fn rounded(&self, owner: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let span = self.starts[owner]..self.starts[owner + 1];
        self.partners[span.clone()]
            .iter()
            .zip(&self.highs[span])
            .map(|(&partner, &weight)| (partner as usize, weight))
    }

    #[inline(always)]
    pub fn of(&self, owner: usize) -> impl ExactSizeIterator<Item = Link> + Clone {
        let span = self.starts[owner]..self.starts[owner + 1];
        let lows = &self.lows[..];
        span.zip(self.rounded(owner)).map(move |(at, (partner, hi))| {
            let lo = lows.get(at).copied().unwrap_or(0.0);
            Link { partner, weight: TwoWord { hi, lo } }
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Link)> + Clone {
        (0..self.starts.len().saturating_sub(1))
            .flat_map(|owner| self.of(owner).map(move |link| (owner, link)))
    }

    pub fn len(&self) -> usize {
        self.partners.len()
    }
}
