//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything off its diagonal: in a panel of workers and firms, the workers who move.

use std::ops::Range;

use super::border::Border;
use super::contribution::{Contribution, Eliminated};
use super::ties::{BAND, Band, Ties, parts_for, scaled};
use crate::error::Result;
use crate::kernels::{Aligned, Workers, plus, vectorised};
use crate::state::LevelSums;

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
        let border = Border::start(&counts, largest.len(), levels.links.len())..size;
        let eliminated = Eliminated {
            all: levels,
            levels: largest,
            ridge,
            units: &units,
            places: &places,
            border: border.clone(),
        };
        let parts = parts_for(levels.links.len());
        let of_part = |part: usize| {
            let others = rest.clone().take(size * (part + 1) / parts).skip(size * part / parts);
            Ok((
                eliminated.contribution(part, parts, workers)?,
                Ties::new(others, levels, &places, size, workers)?,
            ))
        };
        let mut done = Vec::new();
        workers.fold(0..parts, of_part, |part| done.push(part))?;
        let (mut total, mut links) = done.remove(0);
        for (contribution, theirs) in done {
            total.add(contribution)?;
            links.append(&theirs)?;
        }
        let Contribution { ties, blocks, taken, diagonal } = total;
        let border = Border { places: border, blocks };
        let formed = taken.taken_from(links)?;
        let movers: Vec<_> = (0..units.len()).filter(|&owner| ties.of(owner).len() > 1).collect();
        let of_movers: usize = movers.iter().map(|&mover| ties.of(mover).len()).sum();
        let work = of_movers + formed.len() + size;
        let with_ridge = |([net, gross], ridge): ([f64; 2], f64)| (net + ridge, gross + ridge);
        let (diagonal, gross) = diagonal.into_iter().zip(ridges).map(with_ridge).unzip();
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
            |places| {
                for (sum, [_, term]) in
                    product.iter_mut().zip(places.get().as_chunks().0.as_chunks().0)
                {
                    *sum = plus(*sum, 1.0, *term);
                }
            },
        )?;
        Ok(product)
    }

    /// Each place's value, and then its terms of the product. Side by side, they share a cache line.
    fn part_of_product(&self, x: &[Band], part: usize, parts: usize) -> Aligned {
        let mut both = Aligned::zeros(2 * BAND * x.len());
        let places: &mut [[Band; 2]] = both.get_mut().as_chunks_mut().0.as_chunks_mut().0;
        places.iter_mut().zip(x).for_each(|([value, _], x)| *value = *x);
        // The parts have equal shares of the ties, which a few levels may hold most of.
        let [start, end] = [part, part + 1].map(|done| {
            let ties = self.ties.len() * done / parts;
            self.movers.partition_point(|&mover| self.ties.starts[mover] < ties)
        });
        vectorised(
            #[inline(always)]
            || {
                for &mover in &self.movers[start..end] {
                    self.ties.reflect(mover, -self.units[mover], places);
                }
                for owner in (part..x.len()).step_by(parts) {
                    self.formed.exchange(owner, places);
                }
            },
        );
        both
    }
}
