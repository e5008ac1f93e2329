//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything off its diagonal: in a panel of workers and firms, the workers who move.

use std::ops::Range;

use super::border::{Border, Eliminated};
use super::ties::{BAND, Band, LEVELS_BETWEEN_CHECKS, Ties, parts_for, scaled};
use crate::error::Result;
use crate::kernels::{Aligned, Workers, plus, vectorised};
use crate::state::LevelSums;

/// A share of a level's weight below this is what two words have rounded.
const ROUNDING: f64 = 1e-26;
/// The levels that remain are numbered by their places.
pub struct Reduced {
    /// For each of the state's levels. It is `size` for those that don't remain.
    pub places: Vec<usize>,
    pub diagonal: Vec<f64>,
    /// What the diagonal is before the movers take their part.
    gross: Vec<f64>,
    /// For each eliminated level, one over its weight and its ridge, or 0 if it has neither.
    pub units: Vec<f64>,
    /// Those of each eliminated level, but for the border's.
    pub ties: Ties,
    border: Border,
    /// The eliminated levels that have several `ties`.
    pub movers: Vec<usize>,
    /// The entries that are known already: the links among the levels that remain, and the `Border`.
    pub formed: Ties,
    /// The ties that one product reads.
    pub work: usize,
    /// Those of a pass over all the ties.
    parts: usize,
}

/// Adds an eliminated level's ties to each place's diagonal entry, and to its gross one. A tie adds
/// what the level weighs elsewhere, which two words give without cancelling.
#[inline]
fn add_to_diagonal(
    entries: &mut [[f64; 2]],
    level: usize,
    levels: &LevelSums,
    places: &[usize],
    border: usize,
    ridge: f64,
    unit: f64,
) {
    let has_several = |end: usize| {
        levels.links.rounded(level).filter(|&(partner, _)| places[partner] < end).nth(1).is_some()
    };
    if ridge == 0.0 && !has_several(entries.len()) {
        return;
    }
    let moves_end = if border > 0 && has_several(border) { border } else { 0 };
    let weight = levels.weights.get(level);
    for link in levels.links.of(level) {
        let place = places[link.partner];
        let Some([diagonal, gross]) = entries.get_mut(place) else { continue };
        let elsewhere = ((weight.hi - link.weight.hi) + (weight.lo - link.weight.lo)) * unit;
        let elsewhere = if elsewhere > ROUNDING { elsewhere } else { 0.0 };
        let left = link.weight.hi * (elsewhere + ridge * unit);
        *diagonal += left;
        *gross += if place < moves_end { link.weight.hi } else { left };
    }
}

fn add(sums: &mut [Band], terms: &Aligned) {
    for (sum, &term) in sums.iter_mut().zip(terms.get().as_chunks().0) {
        *sum = plus(*sum, 1.0, term);
    }
}

impl Reduced {
    /// Each category comes with what a penalty adds to its weights. The first is eliminated.
    pub fn new(
        levels: &LevelSums,
        categories: &[(Range<usize>, f64)],
        workers: &Workers,
    ) -> Result<Self> {
        let (largest, ridge) = categories[0].clone();
        let rest = categories[1..].iter().flat_map(|(levels, _)| levels.clone());
        let size = rest.clone().count();
        let mut places = vec![size; levels.count()];
        rest.clone().enumerate().for_each(|(place, level)| places[level] = place);
        let ridges = categories[1..].iter().flat_map(|(own, ridge)| own.clone().map(|_| *ridge));
        let unit = |level: usize| match levels.weights.hi[level] + ridge {
            0.0 => 0.0,
            pivot => pivot.recip(),
        };
        let units: Vec<_> = largest.clone().map(unit).collect();
        let counts: Vec<_> = categories[1..].iter().map(|(own, _)| own.len()).collect();
        let first_small = Border::start(&counts, largest.len(), levels.links.len());
        let tie = || {
            Ok((
                Ties::new(largest.clone(), levels, &places, first_small, workers)?,
                Ties::new(rest.clone(), levels, &places, size, workers)?,
            ))
        };
        let weigh = || {
            let mut entries: Vec<_> = ridges.clone().map(|ridge| [ridge; 2]).collect();
            for (level, &unit) in largest.clone().zip(&units).filter(|_| size > 0) {
                if level % LEVELS_BETWEEN_CHECKS == 0 {
                    workers.check()?;
                }
                add_to_diagonal(&mut entries, level, levels, &places, first_small, ridge, unit);
            }
            Ok(entries)
        };
        let parts = parts_for(levels.links.len());
        let ((ties, links), entries) = workers.join_if(parts > 1, tie, weigh)?;
        let eliminated = Eliminated {
            levels: largest,
            links: &levels.links,
            places: &places,
            units: &units,
            ties: &ties,
        };
        let (border, formed) = Border::new(first_small..size, &eliminated, links, parts, workers)?;
        let movers: Vec<_> = (0..units.len()).filter(|&owner| ties.of(owner).len() > 1).collect();
        let of_movers: usize = movers.iter().map(|&mover| ties.of(mover).len()).sum();
        let work = of_movers + formed.len() + size;
        let (diagonal, gross) = entries.into_iter().map(<(f64, f64)>::from).unzip();
        Ok(Self { places, diagonal, gross, units, ties, border, movers, formed, work, parts })
    }

    /// The number of levels that remain.
    pub fn size(&self) -> usize {
        self.diagonal.len()
    }

    /// The eliminated levels of each part.
    fn owners_per_part(&self) -> usize {
        self.units.len().div_ceil(self.parts).max(1)
    }

    /// Takes from the other levels' sums what the eliminated ones' own means account for.
    pub fn reduce(&self, of_largest: &[Band], sums: &mut [Band], workers: &Workers) -> Result<()> {
        let step = self.owners_per_part();
        let of_part = |(part, of_largest): (usize, &[Band])| {
            let mut taken = Aligned::zeros(BAND * self.size());
            let sums = &mut taken.get_mut().as_chunks_mut().0[..self.size()];
            vectorised(
                #[inline(always)]
                || {
                    for (owner, &own) in
                        (part * step..).zip(of_largest).filter(|(_, own)| **own != [0.0; BAND])
                    {
                        let mean = scaled(-self.units[owner], own);
                        self.ties.scatter(owner, mean, sums);
                        self.border.scatter(owner, mean, sums);
                    }
                },
            );
            Ok(taken)
        };
        workers.fold(of_largest.chunks(step).enumerate(), of_part, |taken| add(sums, &taken))
    }

    /// Turns the eliminated levels' sums into their effects, given those of the others.
    pub fn substitute(
        &self,
        effects: &[Band],
        of_largest: &mut [Band],
        workers: &Workers,
    ) -> Result<()> {
        let step = self.owners_per_part();
        workers.for_each(of_largest.chunks_mut(step).enumerate(), |(part, of_largest)| {
            vectorised(
                #[inline(always)]
                || {
                    for (owner, own) in (part * step..).zip(of_largest) {
                        let shared = plus(
                            self.ties.gather(owner, effects),
                            1.0,
                            self.border.gather(owner, effects),
                        );
                        *own = scaled(self.units[owner], plus(*own, -1.0, shared));
                    }
                },
            );
            Ok(())
        })
    }

    pub fn times(&self, x: &[Band], workers: &Workers) -> Result<Vec<Band>> {
        let parts = parts_for(self.work);
        let mut product: Vec<_> =
            self.gross.iter().zip(x).map(|(&own, &x)| scaled(own, x)).collect();
        workers.fold(
            0..parts,
            |part| Ok(self.part_of_product(x, part, parts)),
            |terms| add(&mut product, &terms),
        )?;
        Ok(product)
    }

    fn part_of_product(&self, x: &[Band], part: usize, parts: usize) -> Aligned {
        // Bands that straddle cache lines would cost a fifth of the time.
        let mut copy = Aligned::zeros(BAND * x.len());
        let mut product = Aligned::zeros(BAND * x.len());
        copy.get_mut()[..BAND * x.len()].copy_from_slice(x.as_flattened());
        let x = &copy.get().as_chunks().0[..x.len()];
        // The parts have equal shares of the ties, which a few levels may hold most of.
        let [start, end] = [part, part + 1].map(|done| {
            let ties = self.ties.len() * done / parts;
            self.movers.partition_point(|&mover| self.ties.starts[mover] < ties)
        });
        let sums = product.get_mut().as_chunks_mut().0;
        vectorised(
            #[inline(always)]
            || {
                for &mover in &self.movers[start..end] {
                    let mean = scaled(-self.units[mover], self.ties.gather(mover, x));
                    self.ties.scatter(mover, mean, sums);
                }
                for owner in (part..x.len()).step_by(parts) {
                    sums[owner] = plus(sums[owner], 1.0, self.formed.gather(owner, x));
                    self.formed.scatter(owner, x[owner], sums);
                }
            },
        );
        product
    }
}
