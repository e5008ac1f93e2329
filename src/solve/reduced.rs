//! The normal equations of the other categories' levels, once the largest category is eliminated.
//!
//! This is the Schur complement `A - Cᵀ D⁻¹ C`. Only the eliminated levels that meet more than one
//! other level leave anything in it: in a panel of workers and firms, the workers who move.

use crate::error::{Error, Result, reserve};
use crate::kernels::{RoundedCholesky, TwoWord, Workers, dot};

/// Conjugate gradients stop when the residual has fallen by this.
const TOLERANCE: f64 = 1e-13;
/// A share of a level's weight below this is what two words have rounded.
const ROUNDING: f64 = 1e-26;

#[derive(Default)]
pub struct Reduced {
    pub diagonal: Vec<f64>,
    /// For each mover, where its ties end, and its whole weight.
    movers: Vec<(usize, f64)>,
    /// A level, and the weight that it shares with a mover.
    ties: Vec<(usize, f64)>,
    /// The same between two levels that remain.
    pub links: Vec<(usize, usize, f64)>,
}

impl Reduced {
    pub fn zeros(size: usize) -> Self {
        Self { diagonal: vec![0.0; size], ..Self::default() }
    }

    /// Takes out a level that has this weight, and shares these parts of it.
    #[inline]
    pub fn eliminate(&mut self, weight: TwoWord, ties: &[(usize, TwoWord)]) -> Result<()> {
        if ties.len() < 2 {
            return Ok(());
        }
        reserve(&mut self.ties, ties.len())?;
        for &(level, shared) in ties {
            let elsewhere = (weight - shared).hi / weight.hi;
            self.diagonal[level] += if elsewhere > ROUNDING { shared.hi * elsewhere } else { 0.0 };
            self.ties.push((level, shared.hi));
        }
        self.movers.push((self.ties.len(), weight.hi));
        Ok(())
    }

    fn each_mover(&self) -> impl Iterator<Item = (&[(usize, f64)], f64)> {
        self.movers.iter().scan(0, |start, &(end, weight)| {
            Some((&self.ties[std::mem::replace(start, end)..end], weight))
        })
    }

    /// Whether forming the matrix costs no more than some steps of conjugate gradients.
    pub fn is_quick_to_form(&self) -> bool {
        let pairs: usize = self.each_mover().map(|(ties, _)| ties.len().pow(2)).sum();
        pairs <= (1 << 24) + 200 * self.ties.len()
    }

    /// Factors as many of the `free` levels as keep `least_pivot` of their weight.
    pub fn factor(
        &self,
        free: &[usize],
        least_pivot: f64,
        workers: &Workers,
    ) -> Result<RoundedCholesky> {
        // The levels that are not free share a spare row and column.
        let (size, mut places) = (free.len() + 1, vec![free.len(); self.diagonal.len()]);
        free.iter().enumerate().for_each(|(place, &level)| places[level] = place);
        // Each product goes on whichever side of the diagonal it falls.
        let mut halves = vec![0.0; size * size];
        for (count, (ties, weight)) in self.each_mover().enumerate() {
            if count % 1024 == 0 || ties.len() > 64 {
                workers.check()?;
            }
            for (at, &(a, shared)) in ties.iter().enumerate() {
                let (row, share) = (&mut halves[places[a] * size..][..size], shared / weight);
                ties[..at].iter().for_each(|&(b, other)| row[places[b]] -= share * other);
            }
        }
        self.links
            .iter()
            .for_each(|&(a, b, shared)| halves[places[a] * size + places[b]] += shared);
        let entry = |a: usize, b: usize| match (places[a], places[b]) {
            _ if a == b => self.diagonal[a],
            (i, j) => halves[i * size + j] + halves[j * size + i],
        };
        let mut factor = RoundedCholesky::default();
        factor.load(free, entry, least_pivot, workers)?;
        Ok(factor)
    }

    pub fn times(&self, x: &[f64], product: &mut Vec<f64>) {
        product.clear();
        product.extend(self.diagonal.iter().zip(x).map(|(diagonal, x)| diagonal * x));
        for (ties, weight) in self.each_mover() {
            let total: f64 = ties.iter().map(|&(level, shared)| shared * x[level]).sum();
            for &(level, shared) in ties {
                product[level] -= shared / weight * (total - shared * x[level]);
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
        let mut scales = vec![0.0; b.len()];
        free.iter().for_each(|&level| scales[level] = self.diagonal[level].recip());
        let (mut residual, mut product) = (b.to_vec(), Vec::new());
        let size = |r: &[f64]| r.iter().zip(&scales).map(|(r, scale)| r * scale * r).sum::<f64>();
        let mut direction: Vec<_> = b.iter().zip(&scales).map(|(b, scale)| b * scale).collect();
        let (first, mut left) = (size(b), size(b));
        b.fill(0.0);
        for _ in 0..1000 + 20 * free.len() {
            if left <= TOLERANCE * TOLERANCE * first {
                return Ok(());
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
        // Rounding can hold the last digits back, and the caller's refinement regains those.
        if left <= TOLERANCE * first {
            return Ok(());
        }
        let reason = "the levels are linked too weakly to tell their effects apart; even out the \
                      weights, or drop a category";
        Err(Error::unavailable("the fit", reason))
    }
}
