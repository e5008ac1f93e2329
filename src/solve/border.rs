//! The small categories of the reduced equations. Their ties are dense, and their entries are formed once.
//!
//! A worker who stays at one firm still meets every year. With the years' entries known, only the workers
//! who change firms cost a step anything.

use std::ops::Range;

use super::ties::{BAND, Band, Ties};
use crate::error::{Result, reserve};
use crate::kernels::{PaddedRows, Triangle, Workers, plus};
use crate::state::raw_products;

/// Forming the entries costs each eliminated level the square of this many places...
const MOST_PLACES: usize = 256;
/// ...which stays within the square of its ties, as a dense product is so much the quicker.
const MOST_PLACES_PER_TIE: usize = 6;
/// So many eliminated levels share one dense product.
pub const BLOCK: usize = 512;

pub struct Border {
    /// The small categories' places, which are the last.
    pub places: Range<usize>,
    /// For each block of eliminated levels, the weight that each shares with those.
    pub blocks: Vec<PaddedRows>,
}

/// What some eliminated levels take from the border's entries.
pub struct Taken {
    /// For each earlier place, those with the border's.
    across: PaddedRows,
    among: Triangle,
}

impl Border {
    /// The first of its places. The categories that remain have these `counts` of levels, which fall, and so many
    /// eliminated levels have so many `ties`.
    pub fn start(counts: &[usize], eliminated: usize, ties: usize) -> usize {
        let size: usize = counts.iter().sum();
        // Nor may there be more entries than the ties that they replace.
        let most =
            MOST_PLACES.min(MOST_PLACES_PER_TIE * ties / eliminated.max(1)).min(ties / size.max(1));
        let mut width = 0;
        for &levels in counts.iter().rev() {
            if width + levels > most {
                break;
            }
            width += levels;
        }
        size - width
    }

    /// The weight that an eliminated level shares with each of its places.
    #[inline(always)]
    fn of(&self, owner: usize) -> &[f64] {
        self.blocks.get(owner / BLOCK).map_or(&[], |block| block.row(owner % BLOCK))
    }

    /// As `Ties::gather` does.
    #[inline(always)]
    pub fn gather(&self, owner: usize, values: &[Band]) -> Band {
        let terms = self.of(owner).iter().zip(&values[self.places.start..]);
        terms.fold([0.0; BAND], |sum, (&shared, &value)| plus(sum, shared, value))
    }

    #[inline(always)]
    pub fn scatter(&self, owner: usize, value: Band, sums: &mut [Band]) {
        for (sum, &shared) in sums[self.places.start..].iter_mut().zip(self.of(owner)) {
            *sum = plus(*sum, shared, value);
        }
    }
}

impl Taken {
    pub fn zeros(border: &Range<usize>) -> Result<Self> {
        let width = border.len();
        Ok(Self {
            across: PaddedRows::zeros(border.start, width)?,
            among: Triangle::zeros(width, width),
        })
    }

    pub fn add(&mut self, other: &Self) {
        self.across.add(&other.across);
        self.among.add(&other.among);
    }

    /// The block's levels have these `units`, and are the last that have `ties`.
    pub fn add_block(
        &mut self,
        block: &PaddedRows,
        units: &[f64],
        ties: &Ties,
        workers: &Workers,
    ) -> Result<()> {
        let mut scaled = block.clone();
        let roots: Vec<_> = units.iter().map(|unit| unit.sqrt()).collect();
        scaled.scale(&roots);
        self.among.add(&raw_products(scaled.view(), false, workers)?);
        if self.across.count() > 0 {
            scaled.scale(&roots);
            let starts = &ties.starts[ties.starts.len() - 1 - units.len()..];
            self.across.add_to_several(starts, &ties.places, &ties.shared, &scaled);
        }
        Ok(())
    }

    /// What is left of some `links`, each of which is under the earlier of its places.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn taken_from(&self, links: Ties) -> Result<Ties> {
        let start = self.across.count();
        let width = self.across.width();
        if width == 0 {
            return Ok(links);
        }
        let mut all = Ties::none();
        reserve(&mut all.places, links.len() + (start + width) * width)?;
        reserve(&mut all.shared, links.len() + (start + width) * width)?;
        let mut entries = vec![0.0; width];
        for owner in 0..start + width {
            for (other, entry) in entries.iter_mut().enumerate() {
                *entry = match owner.checked_sub(start) {
                    None => -self.across.row(owner)[other],
                    Some(own) if other > own => -self.among[(other, own)].hi,
                    Some(_) => 0.0,
                };
            }
            for (place, shared) in links.of(owner) {
                match place.checked_sub(start) {
                    Some(other) => entries[other] += shared,
                    None => all.push(place as u32, shared),
                }
            }
            for (place, &entry) in (start..).zip(&entries).filter(|&(_, &entry)| entry != 0.0) {
                all.push(place as u32, entry);
            }
            all.next_owner();
        }
        Ok(all)
    }
}
