//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything off its diagonal: in a panel of workers and firms, the workers who move.

use std::array::from_fn;
use std::ops::Range;

use crate::error::{Result, reserve};
use crate::kernels::{Aligned, Workers, vectorised};
use crate::state::LevelSums;

/// The columns that share one pass over the links.
pub const BAND: usize = 4;
/// One level's value in each of those columns.
pub type Band = [f64; BAND];

/// A share of a level's weight below this is what two words have rounded.
const ROUNDING: f64 = 1e-26;
/// A pass over so many ties outweighs starting a thread for half of them.
pub const MANY_TIES: usize = 1 << 16;

/// The levels that remain are numbered by their places.
pub struct Reduced {
    /// For each of the state's levels. It is `size` for those that don't remain.
    pub places: Vec<usize>,
    pub diagonal: Vec<f64>,
    /// What the diagonal is before the movers take their part.
    gross: Vec<f64>,
    /// For each eliminated level, one over its weight and its ridge, or 0 if it has neither.
    pub units: Vec<f64>,
    /// Those of each eliminated level.
    pub ties: Ties,
    pub movers: Vec<usize>,
    /// Those of each level that remains, with the smaller categories.
    pub links: Ties,
    /// The ties that one product reads.
    pub work: usize,
}

/// For each of some levels, the places that it meets and the weight that it shares with them.
#[derive(Default)]
pub struct Ties {
    pub starts: Vec<usize>,
    pub places: Vec<u32>,
    pub shared: Vec<f64>,
}

impl Ties {
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn new(
        owners: impl Iterator<Item = usize> + Clone,
        levels: &LevelSums,
        places: &[usize],
        size: usize,
    ) -> Result<Self> {
        let mut ties = Self { starts: vec![0], ..Self::default() };
        let most = owners.clone().map(|owner| levels.links.rounded(owner).len()).sum();
        reserve(&mut ties.places, most)?;
        reserve(&mut ties.shared, most)?;
        for owner in owners {
            let Self { starts, places: own, shared } = &mut ties;
            let links = levels.links.rounded(owner);
            let remains = |&(partner, _): &(usize, f64)| places[partner] < size;
            if links.clone().all(|link| remains(&link)) {
                own.extend(links.clone().map(|(partner, _)| places[partner] as u32));
                shared.extend(links.map(|(_, weight)| weight));
            } else if size > 0 {
                for (partner, weight) in links.filter(remains) {
                    own.push(places[partner] as u32);
                    shared.push(weight);
                }
            }
            starts.push(own.len());
        }
        Ok(ties)
    }

    #[inline(always)]
    pub fn of(&self, owner: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        self.after(owner, 0)
    }

    /// The same without the first `skipped`.
    #[inline(always)]
    pub fn after(
        &self,
        owner: usize,
        skipped: usize,
    ) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let span = self.starts[owner] + skipped..self.starts[owner + 1];
        let pairs = self.places[span.clone()].iter().zip(&self.shared[span]);
        pairs.map(|(&place, &shared)| (place as usize, shared))
    }

    /// The sum of an owner's ties, each times its place's value.
    #[inline(always)]
    fn gather(&self, owner: usize, values: &[Band]) -> Band {
        let mut sum = [0.0; BAND];
        for (place, shared) in self.of(owner) {
            sum = plus(sum, shared, values[place]);
        }
        sum
    }

    #[inline(always)]
    fn scatter(&self, owner: usize, value: Band, sums: &mut [Band]) {
        for (place, shared) in self.of(owner) {
            sums[place] = plus(sums[place], shared, value);
        }
    }
}

#[inline(always)]
pub fn plus(sum: Band, factor: f64, term: Band) -> Band {
    from_fn(|j| sum[j] + factor * term[j])
}

#[inline(always)]
pub fn scaled(factor: f64, value: Band) -> Band {
    from_fn(|j| factor * value[j])
}

/// Adds an eliminated level's ties to each place's diagonal entry, and to its gross one. A tie adds
/// what the level weighs elsewhere, which two words give without cancelling.
#[inline]
fn add_to_diagonal(
    entries: &mut [[f64; 2]],
    level: usize,
    levels: &LevelSums,
    places: &[usize],
    ridge: f64,
    unit: f64,
) {
    let remains = |&(partner, _): &(usize, f64)| places[partner] < entries.len();
    let is_mover = levels.links.rounded(level).filter(remains).nth(1).is_some();
    if !is_mover && ridge == 0.0 {
        return;
    }
    let weight = levels.weights.get(level);
    for link in levels.links.of(level) {
        let Some([diagonal, gross]) = entries.get_mut(places[link.partner]) else { continue };
        let elsewhere = ((weight.hi - link.weight.hi) + (weight.lo - link.weight.lo)) * unit;
        let elsewhere = if elsewhere > ROUNDING { elsewhere } else { 0.0 };
        let left = link.weight.hi * (elsewhere + ridge * unit);
        *diagonal += left;
        *gross += if is_mover { link.weight.hi } else { left };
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
        let tie = || {
            Ok((
                Ties::new(largest.clone(), levels, &places, size)?,
                Ties::new(rest.clone(), levels, &places, size)?,
            ))
        };
        let weigh = || {
            let mut entries: Vec<_> = ridges.clone().map(|ridge| [ridge; 2]).collect();
            for (level, &unit) in largest.clone().zip(&units).filter(|_| size > 0) {
                add_to_diagonal(&mut entries, level, levels, &places, ridge, unit);
            }
            Ok(entries)
        };
        let ((ties, links), entries) = if levels.links.len() > MANY_TIES {
            workers.join(tie, weigh)?
        } else {
            (tie()?, weigh()?)
        };
        let movers: Vec<_> = (0..units.len()).filter(|&owner| ties.of(owner).len() > 1).collect();
        let of_movers: usize = movers.iter().map(|&mover| ties.of(mover).len()).sum();
        let work = of_movers + links.places.len() + size;
        let (diagonal, gross) = entries.into_iter().map(<(f64, f64)>::from).unzip();
        Ok(Self { places, diagonal, gross, units, ties, movers, links, work })
    }

    /// The number of levels that remain.
    pub fn size(&self) -> usize {
        self.diagonal.len()
    }

    /// Takes from the other levels' sums what the eliminated ones' own means account for.
    pub fn reduce(&self, of_largest: &[Band], sums: &mut [Band]) {
        vectorised(
            #[inline(always)]
            || {
                for (owner, (&own, unit)) in of_largest.iter().zip(&self.units).enumerate() {
                    if own != [0.0; BAND] {
                        self.ties.scatter(owner, scaled(-unit, own), sums);
                    }
                }
            },
        );
    }

    /// Turns the eliminated levels' sums into their effects, given those of the others.
    pub fn substitute(&self, effects: &[Band], of_largest: &mut [Band]) {
        vectorised(
            #[inline(always)]
            || {
                for (owner, (own, &unit)) in of_largest.iter_mut().zip(&self.units).enumerate() {
                    *own = scaled(unit, plus(*own, -1.0, self.ties.gather(owner, effects)));
                }
            },
        );
    }

    pub fn times(&self, x: &[Band], workers: &Workers) -> Result<Vec<Band>> {
        let parts = if self.work > MANY_TIES { 2 } else { 1 };
        let mut product: Vec<_> =
            self.gross.iter().zip(x).map(|(&own, &x)| scaled(own, x)).collect();
        let add = |terms: Aligned| {
            let pairs = product.iter_mut().zip(terms.get().as_chunks().0);
            pairs.for_each(|(sum, &term)| *sum = plus(*sum, 1.0, term));
        };
        workers.fold(0..parts, |part| Ok(self.part_of_product(x, part, parts)), add)?;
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
            let ties = self.ties.places.len() * done / parts;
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
                    sums[owner] = plus(sums[owner], 1.0, self.links.gather(owner, x));
                    self.links.scatter(owner, x[owner], sums);
                }
            },
        );
        product
    }
}
