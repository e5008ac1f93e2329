//! The one pass over the eliminated levels' links. It parts them into ties and the border's weights, and sums
//! what they add to the other levels' equations.

use std::ops::Range;

use super::border::{BLOCK, Taken};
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

/// What some consecutive eliminated levels give.
pub struct Contribution {
    pub ties: Ties,
    /// For each block of them, the weight that each shares with the border's places.
    pub blocks: Vec<PaddedRows>,
    pub taken: Taken,
    /// For each place, their terms of its diagonal entry, and of its gross one.
    pub diagonal: Vec<[f64; 2]>,
}

impl Contribution {
    /// Adds that of the levels that come next.
    pub fn add(&mut self, next: Self) -> Result<()> {
        self.blocks.extend(next.blocks);
        self.taken.add(&next.taken);
        for (sum, term) in self.diagonal.iter_mut().flatten().zip(next.diagonal.iter().flatten()) {
            *sum += term;
        }
        self.ties.append(&next.ties)
    }
}

impl Eliminated<'_> {
    /// That of one of so many `parts` of them.
    pub fn contribution(
        &self,
        part: usize,
        parts: usize,
        workers: &Workers,
    ) -> Result<Contribution> {
        let count = self.levels.len();
        let [start, end] =
            [part, part + 1].map(|done| count.min(count.div_ceil(BLOCK) * done / parts * BLOCK));
        let mut own = Contribution {
            // The first part has room for the later ones too.
            ties: Ties::with_room(self.levels.start + start..self.levels.end, self.all)?,
            blocks: Vec::new(),
            taken: Taken::zeros(&self.border)?,
            diagonal: zeros(self.border.end)?,
        };
        for first in (start..end).step_by(BLOCK) {
            workers.check()?;
            let owners = first..end.min(first + BLOCK);
            let mut block = PaddedRows::zeros(owners.len(), self.border.len())?;
            vectorised(
                #[inline(always)]
                || {
                    for (i, owner) in owners.clone().enumerate() {
                        self.add_level(owner, block.row_mut(i), &mut own);
                    }
                },
            );
            if !self.border.is_empty() {
                own.taken.add_block(&block, &self.units[owners], &own.ties, &workers.serial())?;
                own.blocks.push(block);
            }
        }
        Ok(own)
    }

    /// A link adds to the diagonal what the level weighs elsewhere, which two words give without cancelling.
    #[inline(always)]
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn add_level(&self, owner: usize, of_border: &mut [f64], own: &mut Contribution) {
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
        let entries = &mut own.diagonal[..];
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
                own.ties.push(place as u32, shared);
            } else {
                *gross += left;
                of_border[place - border] = shared;
            }
        }
        own.ties.next_owner();
    }
}
