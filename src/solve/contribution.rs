//! The one pass over the eliminated levels' links. It parts them into ties and the border's weights, and sums
//! what they add to the other levels' equations.

use std::ops::Range;

use super::border::{BLOCK, Border, Taken};
use super::ties::Ties;
use crate::error::{Result, zeros};
use crate::kernels::{PaddedRows, Workers, vectorised};
use crate::state::LevelSums;

pub struct Eliminated<'a> {
    pub all: &'a LevelSums,
    pub levels: Range<usize>,
    /// What a penalty adds to each one's weight, and one over that sum.
    pub ridge: f64,
    pub units: &'a [f64],
    /// For each of the state's levels.
    pub places: &'a [usize],
    /// Those of the small categories, which are the last.
    pub border: Range<usize>,
}

/// Some consecutive eliminated levels, which one thread takes in every pass. They are counted from its first.
pub struct Part {
    pub owners: Range<usize>,
    /// Those of each, but for the border's.
    pub ties: Ties,
    pub border: Border,
    /// Those that have several `ties`.
    pub movers: Vec<usize>,
    /// The sums of those ones' counts of ties, and of the counts' squares.
    pub work: usize,
    pub terms: f64,
}

/// What some eliminated levels add to the other levels' equations.
pub struct Contribution {
    pub taken: Taken,
    /// For each place, their terms of its diagonal entry, and of its gross one.
    pub diagonal: Vec<[f64; 2]>,
}

impl Contribution {
    pub fn add(&mut self, other: &Self) {
        self.taken.add(&other.taken);
        let terms = other.diagonal.iter().flatten();
        for (sum, term) in self.diagonal.iter_mut().flatten().zip(terms) {
            *sum += term;
        }
    }
}

impl Eliminated<'_> {
    /// One of so many `parts` of them, which have equal shares of the links.
    pub fn part(
        &self,
        part: usize,
        parts: usize,
        workers: &Workers,
    ) -> Result<(Part, Contribution)> {
        let levels = self.all.links.share_of(self.levels.clone(), part, parts);
        let owners = levels.start - self.levels.start..levels.end - self.levels.start;
        let mut ties = Ties::with_room(levels, self.all)?;
        let mut border = Border { places: self.border.clone(), blocks: Vec::new() };
        let mut taken = Taken::zeros(&self.border)?;
        let mut diagonal = zeros(self.border.end)?;
        for first in owners.clone().step_by(BLOCK) {
            workers.check()?;
            let run = first..owners.end.min(first + BLOCK);
            let mut block = PaddedRows::zeros(run.len(), self.border.len())?;
            vectorised(
                #[inline(always)]
                || {
                    for (i, owner) in run.clone().enumerate() {
                        self.add_level(owner, block.row_mut(i), &mut ties, &mut diagonal);
                    }
                },
            );
            if !self.border.is_empty() {
                taken.add_block(&block, &self.units[run], &ties, &workers.serial())?;
                border.blocks.push(block);
            }
        }
        let movers: Vec<_> = (0..owners.len()).filter(|&own| ties.of(own).len() > 1).collect();
        let counts = || movers.iter().map(|&mover| ties.of(mover).len());
        let work = counts().sum();
        let terms = counts().map(|count| (count as f64).powi(2)).sum();
        Ok((Part { owners, ties, border, movers, work, terms }, Contribution { taken, diagonal }))
    }

    /// A link adds to the diagonal what the level weighs elsewhere, which two words give without cancelling.
    #[inline(always)]
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn add_level(
        &self,
        owner: usize,
        of_border: &mut [f64],
        ties: &mut Ties,
        entries: &mut [[f64; 2]],
    ) {
        /// A share of a level's weight below this is what two words have rounded.
        const ROUNDING: f64 = 1e-26;
        let Self { places, ridge, .. } = *self;
        let border = self.border.start;
        let level = self.levels.start + owner;
        let unit = self.units[owner];
        let weight = self.all.weights.get(level);
        let links = self.all.links.of(level);
        let has_several =
            |end: usize| links.clone().filter(|link| places[link.partner] < end).nth(1).is_some();
        let is_mover = has_several(border);
        let is_shared = ridge > 0.0 || is_mover || has_several(self.border.end);
        for link in links {
            let place = places[link.partner];
            let Some([diagonal, gross]) = entries.get_mut(place) else { continue };
            let shared = link.weight.hi;
            let elsewhere = ((weight.hi - shared) + (weight.lo - link.weight.lo)) * unit;
            let elsewhere = if is_shared && elsewhere > ROUNDING { elsewhere } else { 0.0 };
            let left = shared * (elsewhere + ridge * unit);
            *diagonal += left;
            if place < border {
                *gross += if is_mover { shared } else { left };
                ties.push(place as u32, shared);
            } else {
                *gross += left;
                of_border[place - border] = shared;
            }
        }
        ties.next_owner();
    }
}
