//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything off its diagonal: in a panel of workers and firms, the workers who move.

use std::ops::Range;

use super::border::Border;
use super::contribution::{Contribution, Eliminated, Part};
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
    pub parts: Vec<Part>,
    /// The entries that are known already: the links among the levels that remain, and the `Border`.
    pub formed: Ties,
    /// The ties that one product reads.
    pub work: usize,
    /// The terms that forming the matrix adds up.
    pub terms: f64,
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
            border,
        };
        let count = parts_for(levels.links.len());
        let of_part = |part: usize| {
            let others = rest.clone().take(size * (part + 1) / count).skip(size * part / count);
            let links = Ties::new(others, levels, &places, size, workers)?;
            Ok((eliminated.part(part, count, workers)?, links))
        };
        let mut done = Vec::new();
        workers.fold(0..count, of_part, |part| done.push(part))?;
        let ((first, mut total), mut links) = done.remove(0);
        let mut parts = vec![first];
        for ((part, contribution), theirs) in done {
            parts.push(part);
            total.add(&contribution);
            links.append(&theirs)?;
        }
        let Contribution { taken, diagonal } = total;
        let formed = taken.taken_from(links)?;
        let work = parts.iter().map(|part| part.work).sum::<usize>() + formed.len() + size;
        let terms = parts.iter().map(|part| part.terms).sum();
        let with_ridge = |([net, gross], ridge): ([f64; 2], f64)| (net + ridge, gross + ridge);
        let (diagonal, gross) = diagonal.into_iter().zip(ridges).map(with_ridge).unzip();
        Ok(Self { places, diagonal, gross, units, parts, formed, work, terms })
    }

    /// The number of levels that remain.
    pub fn size(&self) -> usize {
        self.diagonal.len()
    }

    /// The eliminated levels that have several ties.
    pub fn movers(&self) -> impl Iterator<Item = usize> + Clone {
        self.parts.iter().flat_map(|part| part.movers.iter().map(|own| part.owners.start + own))
    }

    /// Those of an eliminated level.
    #[inline(always)]
    pub fn ties_of(&self, owner: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let part = self.parts.iter().find(|part| owner < part.owners.end).expect("they cover all");
        part.ties.of(owner - part.owners.start)
    }

    /// Takes from the other levels' sums what the eliminated ones' own means account for.
    pub fn reduce(&self, of_largest: &[Band], sums: &mut [Band], workers: &Workers) -> Result<()> {
        let of_part = |Part { owners, ties, border, .. }: &Part| {
            let mut taken = Aligned::zeros(BAND * self.size());
            let sums = &mut taken.get_mut().as_chunks_mut().0[..self.size()];
            let levels = of_largest[owners.clone()].iter().zip(&self.units[owners.clone()]);
            vectorised(
                #[inline(always)]
                || {
                    for (owner, (&own, unit)) in levels.enumerate() {
                        if own != [0.0; BAND] {
                            let mean = scaled(-unit, own);
                            ties.scatter(owner, mean, sums);
                            border.scatter(owner, mean, sums);
                        }
                    }
                },
            );
            Ok(taken)
        };
        workers.fold(self.parts.iter(), of_part, |taken| add(sums, &taken))
    }

    /// Turns the eliminated levels' sums into their effects, given those of the others.
    pub fn substitute(
        &self,
        effects: &[Band],
        mut of_largest: &mut [Band],
        workers: &Workers,
    ) -> Result<()> {
        let jobs = self
            .parts
            .iter()
            .map(|part| (part, of_largest.split_off_mut(..part.owners.len()).unwrap_or_default()));
        workers.for_each(jobs, |(Part { owners, ties, border, .. }, of_part)| {
            let levels = of_part.iter_mut().zip(&self.units[owners.clone()]);
            vectorised(
                #[inline(always)]
                || {
                    for (owner, (own, &unit)) in levels.enumerate() {
                        let of_border = border.gather(owner, effects);
                        let shared = plus(ties.gather(owner, effects), 1.0, of_border);
                        *own = scaled(unit, plus(*own, -1.0, shared));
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
        vectorised(
            #[inline(always)]
            || {
                for Part { owners, ties, movers, .. } in self.parts.iter().skip(part).step_by(parts)
                {
                    let units = &self.units[owners.clone()];
                    for &mover in movers {
                        ties.reflect(mover, -units[mover], places);
                    }
                }
                for owner in (part..x.len()).step_by(parts) {
                    self.formed.exchange(owner, places);
                }
            },
        );
        both
    }
}
