//! The one pass over the eliminated levels' links. It parts them into ties and the border's weights, and sums
//! what they add to the other levels' equations.

use std::ops::Range;

use super::border::{BLOCK, Taken};
use super::ties::Ties;
use crate::error::{Result, zeros};
use crate::kernels::{PaddedRows, Workers};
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
            for (i, owner) in owners.clone().enumerate() {
                self.add_level(owner, block.row_mut(i), &mut own);
            }
            if !self.border.is_empty() {
                own.taken.add_block(&block, &self.units[owners], &own.ties, &workers.serial())?;
                own.blocks.push(block);
            }
        }
        Ok(own)
    }

    #[inline]
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn add_level(&self, owner: usize, of_border: &mut [f64], own: &mut Contribution) {
        let mut ties = 0;
        let mut in_border = 0;
        for (partner, weight) in self.all.links.rounded(self.levels.start + owner) {
            let place = self.places[partner];
            if place < self.border.start {
                own.ties.push(place as u32, weight);
                ties += 1;
            } else if let Some(shared) = of_border.get_mut(place - self.border.start) {
                *shared = weight;
                in_border += 1;
            }
        }
        own.ties.next_owner();
        if self.ridge > 0.0 || ties + in_border > 1 {
            self.add_to_diagonal(owner, ties > 1, &mut own.diagonal);
        }
    }

    /// A link adds what the level weighs elsewhere, which two words give without cancelling.
    #[inline]
    fn add_to_diagonal(&self, owner: usize, is_mover: bool, entries: &mut [[f64; 2]]) {
        /// A share of a level's weight below this is what two words have rounded.
        const ROUNDING: f64 = 1e-26;
        let level = self.levels.start + owner;
        let unit = self.units[owner];
        let of_ridge = self.ridge * unit;
        let moves_end = if is_mover { self.border.start } else { 0 };
        let weight = self.all.weights.get(level);
        for link in self.all.links.of(level) {
            let place = self.places[link.partner];
            let Some([diagonal, gross]) = entries.get_mut(place) else { continue };
            let elsewhere = ((weight.hi - link.weight.hi) + (weight.lo - link.weight.lo)) * unit;
            let elsewhere = if elsewhere > ROUNDING { elsewhere } else { 0.0 };
            let left = link.weight.hi * (elsewhere + of_ridge);
            *diagonal += left;
            *gross += if place < moves_end { link.weight.hi } else { left };
        }
    }
}
