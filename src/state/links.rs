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

/// The place of a partner's link among those from `start` up to `len`, which grows if it has none yet.
#[inline(always)]
fn place(end: &mut usize, start: usize, len: &mut usize) -> usize {
    let is_new = *end <= start;
    *len += usize::from(is_new);
    *end = std::hint::select_unpredictable(is_new, *len, *end);
    *end - 1
}

/// Makes links one owner at a time, in order.
pub struct LinksBuilder {
    /// Its partners and high words end in some zeros, as room for the next links.
    links: Links,
    len: usize,
    /// For each level, one more than the place of the last link whose partner it is.
    ends: Vec<usize>,
    /// The place of the present owner's first link.
    start: usize,
}

impl LinksBuilder {
    /// Room is cleared for so many links at a time, which then stay in cache.
    const RUN: usize = 1024;

    /// For so many levels, and at most so many links. Pages that are left untouched cost nothing.
    pub fn new(levels: usize, most: usize) -> Result<Self> {
        let mut links = Links { starts: vec![0], ..Links::default() };
        reserve(&mut links.starts, levels)?;
        let mut builder = Self { links, len: 0, ends: zeros(levels)?, start: 0 };
        builder.reserve(most).map(|()| builder)
    }

    fn reserve(&mut self, more: usize) -> Result<()> {
        let Links { partners, highs, lows, .. } = &mut self.links;
        let most = self.len + more;
        let more = most.saturating_sub(highs.len());
        reserve(partners, more)?;
        reserve(highs, more)?;
        reserve(lows, most - lows.len())
    }

    #[inline(always)]
    fn clear_room(&mut self, more: usize) {
        let Links { partners, highs, .. } = &mut self.links;
        let least = self.len + more;
        if highs.len() < least {
            let len = highs.capacity().min(self.len + Self::RUN).max(least);
            partners.resize(len, 0);
            highs.resize(len, 0.0);
        }
    }

    /// Adds a positive weight to the present owner's link with this partner.
    #[inline(always)]
    pub fn add(&mut self, partner: u32, weight: TwoWord) {
        self.clear_room(1);
        let Links { partners, highs, lows, .. } = &mut self.links;
        let at = place(&mut self.ends[partner as usize], self.start, &mut self.len);
        let sum = TwoWord { hi: highs[at], lo: lows.get(at).copied().unwrap_or(0.0) } + weight;
        partners[at] = partner;
        highs[at] = sum.hi;
        if let Some(low) = lows.get_mut(at) {
            *low = sum.lo;
        } else if sum.lo != 0.0 {
            lows.resize(at, 0.0);
            lows.push(sum.lo);
        }
    }

    /// The same for several partners. It is quickest if they are new to the owner.
    #[inline(always)]
    pub fn extend(&mut self, links: impl ExactSizeIterator<Item = (u32, TwoWord)>) {
        self.clear_room(links.len());
        for (partner, weight) in links {
            let end = &mut self.ends[partner as usize];
            if *end > self.start || weight.lo != 0.0 {
                self.add(partner, weight);
                continue;
            }
            self.links.partners[self.len] = partner;
            self.links.highs[self.len] = weight.hi;
            self.len += 1;
            *end = self.len;
        }
    }

    /// The same with a weight of 1 for each, where all the weights are counts.
    #[inline(always)]
    pub fn count_rows(&mut self, of_rows: &[u32]) {
        // In a panel most owners have one partner, and each row's sum would wait for the one before.
        let is_one = of_rows.len() > 1 && of_rows.iter().all(|&partner| partner == of_rows[0]);
        let rows = if is_one { of_rows.len() as f64 } else { 1.0 };
        let of_rows = if is_one { &of_rows[..1] } else { of_rows };
        self.clear_room(of_rows.len());
        let partners = &mut self.links.partners[..];
        let highs = &mut self.links.highs[..];
        let ends = &mut self.ends[..];
        let Self { start, mut len, .. } = *self;
        for &partner in of_rows {
            let at = place(&mut ends[partner as usize], start, &mut len);
            partners[at] = partner;
            highs[at] += rows;
        }
        self.len = len;
    }

    #[inline(always)]
    pub fn next_owner(&mut self) {
        self.start = self.len;
        self.links.starts.push(self.len);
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
        self.reserve(sort.len)?;
        for span in sort.into_starts().windows(2) {
            for (&(partner, hi), &lo) in sorted[span[0]..span[1]].iter().zip(&lows[span[0]..]) {
                self.add(partner, TwoWord { hi, lo });
            }
            self.next_owner();
        }
        Ok(())
    }

    pub fn finish(mut self) -> Links {
        let lows = self.links.lows.iter().rposition(|&low| low != 0.0).map_or(0, |last| last + 1);
        self.links.lows.truncate(lows);
        self.links.partners.truncate(self.len);
        self.links.highs.truncate(self.len);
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
                    let effect = effects.get(owner);
                    let mut sum = sums.get(owner);
                    for Link { partner, weight } in self.of(owner) {
                        sum = sum.plus_product_loosely(weight, effects.get(partner));
                        sums.set(partner, sums.get(partner).plus_product(weight, effect));
                    }
                    sums.set(owner, TwoWord::sum_of(sum.hi, sum.lo));
                }
            },
        );
    }

    /// One of so many runs of some `owners`, which have about as many links each.
    pub fn share_of(&self, owners: Range<usize>, part: usize, parts: usize) -> Range<usize> {
        let starts = &self.starts[owners.start..=owners.end];
        let links = starts[owners.len()] - starts[0];
        let bound = |done: usize| {
            let share = starts[0] + links * done / parts;
            owners.start + starts.partition_point(|&start| start < share)
        };
        bound(part)..if part + 1 == parts { owners.end } else { bound(part + 1) }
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
