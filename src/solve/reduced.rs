//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything in it: in a panel of workers and firms, the workers who move.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::kernels::{RoundedCholesky, SparseCholesky, Workers, dot};
use crate::moments::LevelMoments;

/// Conjugate gradients stop when the residual has fallen by this.
const TOLERANCE: f64 = 1e-13;
/// A share of a level's weight below this is what two words have rounded.
const ROUNDING: f64 = 1e-26;

/// Its vectors have an entry for each level that remains, and a spare one for all other columns.
pub struct Reduced {
    state: Arc<LevelMoments>,
    /// For each of the state's columns.
    pub places: Vec<usize>,
    pub diagonal: Vec<f64>,
    movers: Vec<usize>,
    /// The weight that two of the levels that remain share.
    links: Vec<(usize, usize, f64)>,
}

impl Reduced {
    /// The first category is the one to eliminate.
    pub fn new(state: Arc<LevelMoments>, categories: &[Range<usize>]) -> Self {
        let rest = categories[1..].iter().cloned().flatten();
        let spare = rest.clone().count();
        let (mut places, mut diagonal) = (vec![spare; state.width()], vec![0.0; spare + 1]);
        rest.clone().enumerate().for_each(|(place, level)| places[level] = place);
        let ties = |level: usize| {
            state
                .links
                .rounded(level)
                .map(|(partner, shared)| (places[partner], shared))
                .filter(|&(place, _)| place < spare)
        };
        let movers: Vec<_> =
            categories[0].clone().filter(|&level| ties(level).nth(1).is_some()).collect();
        for &level in &movers {
            let weight = state.weights.get(level);
            for link in state.links.of(level) {
                let elsewhere =
                    ((weight.hi - link.weight.hi) + (weight.lo - link.weight.lo)) / weight.hi;
                diagonal[places[link.partner]] +=
                    if elsewhere > ROUNDING { link.weight.hi * elsewhere } else { 0.0 };
            }
        }
        let links = rest
            .flat_map(|level| std::iter::repeat(places[level]).zip(ties(level)))
            .map(|(a, (b, shared))| (a, b, shared))
            .collect();
        Self { state, places, diagonal, movers, links }
    }

    /// The number of levels that remain, which is also the spare place.
    pub fn size(&self) -> usize {
        self.diagonal.len() - 1
    }

    /// Whether forming the matrix costs no more than some steps of conjugate gradients.
    pub fn is_quick_to_form(&self) -> bool {
        let ties = || self.movers.iter().map(|&level| self.state.links.rounded(level).len());
        ties().map(|count| count * count).sum::<usize>() <= (1 << 24) + 200 * ties().sum::<usize>()
    }

    /// Factors as many of the `free` levels as keep `least_pivot` of their weight.
    pub fn factor(
        &self,
        free: &[usize],
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<RoundedCholesky> {
        /// The movers that are worth a matrix of their own.
        const PART: usize = 1 << 14;

        // The levels that are not free share a spare row.
        let mut rows = vec![free.len(); self.diagonal.len()];
        free.iter().enumerate().for_each(|(row, &place)| rows[place] = row);
        let at = |a: usize, b: usize| a.max(b) * (a.max(b) + 1) / 2 + a.min(b);
        let of_movers = |movers: &[usize]| {
            let (mut lower, mut ties) = (vec![0.0; at(free.len(), free.len()) + 1], Vec::new());
            // The terms wait their turn, so that no mispredicted loop holds up their cache misses.
            let mut terms = Vec::new();
            for (count, &level) in movers.iter().enumerate() {
                ties.clear();
                ties.extend(
                    self.state
                        .links
                        .rounded(level)
                        .map(|(partner, shared)| (rows[self.places[partner]], shared)),
                );
                if count % 1024 == 0 || ties.len() > 64 {
                    workers.check()?;
                }
                let unit = self.state.weights.hi[level];
                for (done, &(a, shared)) in ties.iter().enumerate() {
                    let share = shared / unit;
                    terms.extend(ties[..done].iter().map(|&(b, other)| (at(a, b), share * other)));
                }
                if terms.len() > 1024 || count + 1 == movers.len() {
                    terms.drain(..).for_each(|(place, term)| lower[place] -= term);
                }
            }
            Ok(lower)
        };
        let (first, second) =
            self.movers.split_at(if self.movers.len() > PART { self.movers.len() / 2 } else { 0 });
        let (mut lower, other) = workers.join(
            || of_movers(second),
            || if first.is_empty() { Ok(Vec::new()) } else { of_movers(first) },
        )?;
        lower.iter_mut().zip(other).for_each(|(sum, term)| *sum += term);
        self.links.iter().for_each(|&(a, b, shared)| lower[at(rows[a], rows[b])] += shared);
        let entry = |a: usize, b: usize| {
            if a == b { self.diagonal[a] } else { lower[at(rows[a], rows[b])] }
        };
        let mut factor = RoundedCholesky::default();
        factor.load(free, entry, least_pivot, workers)?;
        Ok(factor)
    }

    /// Factors the `free` levels, which must be independent, if few enough rows link them.
    pub fn sparse_factor(
        &self,
        free: &[usize],
        workers: &Workers,
    ) -> Result<Option<SparseCholesky>> {
        /// The entries for each level that the matrix may have, and its factor.
        const MOST: (usize, usize) = (64, 200);

        let ties = self.movers.iter().map(|&level| self.state.links.rounded(level).len());
        if free.is_empty()
            || ties.map(|count| count * (count - 1) / 2).sum::<usize>() + self.links.len()
                > MOST.0 * free.len()
        {
            return Ok(None);
        }
        let mut rows = vec![None; self.diagonal.len()];
        free.iter().enumerate().for_each(|(row, &place)| rows[place] = Some(row));
        let mut lower: Vec<_> =
            free.iter().enumerate().map(|(row, &place)| (row, row, self.diagonal[place])).collect();
        let mut push = |a: usize, b: usize, entry| {
            lower.extend(rows[a].zip(rows[b]).map(|(a, b)| (a.max(b), a.min(b), entry)));
        };
        for &level in &self.movers {
            let ties = self
                .state
                .links
                .rounded(level)
                .map(|(partner, shared)| (self.places[partner], shared));
            for (done, (a, shared)) in ties.clone().enumerate() {
                let share = shared / self.state.weights.hi[level];
                ties.clone().take(done).for_each(|(b, other)| push(a, b, -share * other));
            }
        }
        self.links.iter().for_each(|&(a, b, shared)| push(a, b, shared));
        SparseCholesky::of(free.len(), lower, MOST.1 * free.len(), workers)
    }

    /// `x` must be 0 in the spare place.
    pub fn times(&self, x: &[f64], product: &mut Vec<f64>) {
        product.clear();
        product.extend(self.diagonal.iter().zip(x).map(|(diagonal, x)| diagonal * x));
        for &level in &self.movers {
            let ties = self
                .state
                .links
                .rounded(level)
                .map(|(partner, shared)| (self.places[partner], shared));
            let total: f64 = ties.clone().map(|(place, shared)| shared * x[place]).sum();
            for (place, shared) in ties {
                product[place] -=
                    shared / self.state.weights.hi[level] * (total - shared * x[place]);
            }
        }
        for &(a, b, shared) in &self.links {
            product[a] += shared * x[b];
            product[b] += shared * x[a];
        }
    }

    /// Solves in place for the `free` levels, and gives the others 0: conjugate gradients, with the
    /// diagonal as the preconditioner.
    pub fn solve(&self, free: &[usize], b: &mut [f64], workers: &Workers) -> Result<()> {
        // Rounding can hold the last digits back, and the caller's refinement regains those.
        if self.descend(free, b, 1000 + 20 * free.len(), workers)? <= TOLERANCE {
            return Ok(());
        }
        let reason = "the levels are linked too weakly to tell their effects apart; even out the \
                      weights, or drop a category";
        Err(Error::unavailable("the fit", reason))
    }

    /// Whether the levels are so well linked that `solve` takes few steps.
    pub fn is_quick_to_solve(&self, free: &[usize], workers: &Workers) -> Result<bool> {
        let mut random = fastrand::Rng::with_seed(0);
        let mut b: Vec<_> =
            self.diagonal.iter().map(|diagonal| diagonal.sqrt() * (random.f64() - 0.5)).collect();
        Ok(self.descend(free, &mut b, 150, workers)? <= TOLERANCE)
    }

    /// Returns the share of the residual's square that is left.
    fn descend(
        &self,
        free: &[usize],
        b: &mut [f64],
        steps: usize,
        workers: &Workers,
    ) -> Result<f64> {
        let mut scales = vec![0.0; b.len()];
        for &level in free {
            scales[level] = self.diagonal[level].recip();
        }
        let (mut residual, mut product) = (b.to_vec(), Vec::new());
        let size = |r: &[f64]| r.iter().zip(&scales).map(|(r, scale)| r * scale * r).sum::<f64>();
        let mut direction: Vec<_> = b.iter().zip(&scales).map(|(b, scale)| b * scale).collect();
        let (first, mut left) = (size(b), size(b));
        b.fill(0.0);
        for _ in 0..steps {
            if left <= TOLERANCE * TOLERANCE * first {
                break;
            }
            workers.check()?;
            self.times(&direction, &mut product);
            let rate = left / dot(&direction, &product);
            if !(rate > 0.0 && rate.is_finite()) {
                break;
            }
            b.iter_mut().zip(&direction).for_each(|(x, direction)| *x += rate * direction);
            residual.iter_mut().zip(&product).for_each(|(r, product)| *r -= rate * product);
            let momentum = size(&residual) / left;
            for ((direction, r), scale) in direction.iter_mut().zip(&residual).zip(&scales) {
                *direction = r * scale + momentum * *direction;
            }
            left *= momentum;
        }
        Ok(if first > 0.0 { left / first } else { 0.0 })
    }
}
