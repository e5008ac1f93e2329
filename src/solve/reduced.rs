//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything off its diagonal: in a panel of workers and firms, the workers who move.

use std::array::from_fn;
use std::ops::Range;

use crate::error::{Result, reserve, zeros};
use crate::kernels::{Workers, vectorised};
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
            for (partner, shared) in levels.links.rounded(owner).filter(|_| size > 0) {
                if places[partner] < size {
                    ties.places.push(places[partner] as u32);
                    ties.shared.push(shared);
                }
            }
            ties.starts.push(ties.places.len());
        }
        Ok(ties)
    }

    #[inline(always)]
    pub fn of(&self, owner: usize) -> impl ExactSizeIterator<Item = (usize, f64)> + Clone {
        let span = self.starts[owner]..self.starts[owner + 1];
        let pairs = self.places[span.clone()].iter().zip(&self.shared[span]);
        pairs.map(|(&place, &shared)| (place as usize, shared))
    }

    /// The sum of an owner's ties, each times its place's value.
    #[inline(always)]
    fn gather(&self, owner: usize, values: &[Band]) -> Band {
        self.of(owner).fold([0.0; BAND], |sum, (place, shared)| plus(sum, shared, values[place]))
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

impl Reduced {
    /// Each category comes with what a penalty adds to its weights. The first is eliminated.
    pub fn new(levels: &LevelSums, categories: &[(Range<usize>, f64)]) -> Result<Self> {
        let (largest, ridge) = categories[0].clone();
        let rest = categories[1..].iter().flat_map(|(levels, _)| levels.clone());
        let size = rest.clone().count();
        let mut places = vec![size; levels.count()];
        rest.clone().enumerate().for_each(|(place, level)| places[level] = place);
        let ridges = categories[1..].iter().flat_map(|(own, ridge)| own.clone().map(|_| *ridge));
        let diagonal: Vec<_> = ridges.collect();
        let unit = |level: usize| match levels.weights.hi[level] + ridge {
            0.0 => 0.0,
            pivot => pivot.recip(),
        };
        let mut reduced = Self {
            gross: diagonal.clone(),
            diagonal,
            units: largest.clone().map(unit).collect(),
            ties: Ties::new(largest.clone(), levels, &places, size)?,
            movers: Vec::new(),
            links: Ties::new(rest, levels, &places, size)?,
            places,
        };
        for (owner, level) in largest.enumerate() {
            reduced.add_to_diagonal(owner, level, levels, ridge);
        }
        Ok(reduced)
    }

    /// A tie adds what its eliminated level weighs elsewhere, which two words give without cancelling.
    fn add_to_diagonal(&mut self, owner: usize, level: usize, levels: &LevelSums, ridge: f64) {
        let ties = self.ties.of(owner).len();
        if ties > 1 {
            self.movers.push(owner);
        } else if ties == 0 || ridge == 0.0 {
            return;
        }
        let weight = levels.weights.get(level);
        let unit = self.units[owner];
        for link in levels.links.of(level) {
            let place = self.places[link.partner];
            let Some(diagonal) = self.diagonal.get_mut(place) else { continue };
            let elsewhere = ((weight.hi - link.weight.hi) + (weight.lo - link.weight.lo)) * unit;
            let elsewhere = if elsewhere > ROUNDING { elsewhere } else { 0.0 };
            let left = link.weight.hi * (elsewhere + ridge * unit);
            *diagonal += left;
            self.gross[place] += if ties > 1 { link.weight.hi } else { left };
        }
    }

    /// The number of levels that remain.
    pub fn size(&self) -> usize {
        self.diagonal.len()
    }

    /// The ties that one product reads.
    pub fn work(&self) -> usize {
        let of_movers: usize = self.movers.iter().map(|&mover| self.ties.of(mover).len()).sum();
        of_movers + self.links.places.len() + self.size()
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
        let parts =
            if self.ties.places.len() + self.links.places.len() > MANY_TIES { 2 } else { 1 };
        let mut product: Vec<_> =
            self.gross.iter().zip(x).map(|(&own, &x)| scaled(own, x)).collect();
        let add = |terms: Vec<Band>| {
            product.iter_mut().zip(terms).for_each(|(sum, term)| *sum = plus(*sum, 1.0, term));
        };
        workers.fold(0..parts, |part| self.part_of_product(x, part, parts), add)?;
        Ok(product)
    }

    fn part_of_product(&self, x: &[Band], part: usize, parts: usize) -> Result<Vec<Band>> {
        let mut product = zeros::<Band>(x.len())?;
        let count = self.movers.len();
        vectorised(
            #[inline(always)]
            || {
                for &mover in &self.movers[count * part / parts..count * (part + 1) / parts] {
                    let mean = scaled(-self.units[mover], self.ties.gather(mover, x));
                    self.ties.scatter(mover, mean, &mut product);
                }
                for owner in (part..x.len()).step_by(parts) {
                    product[owner] = plus(product[owner], 1.0, self.links.gather(owner, x));
                    self.links.scatter(owner, x[owner], &mut product);
                }
            },
        );
        Ok(product)
    }
}
