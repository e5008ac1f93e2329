//! The pass that robust errors take. A row's score is its weighted residual times `[1, x]`.
//!
//! x is measured from its means, even without an intercept, so that offsets cost no digits.

use std::ops::Range;
use std::sync::OnceLock;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::design::{Design, Line};
use super::meat::Direction;
use crate::data::{Rows, Storage, Table};
use crate::error::{Result, zeros};
use crate::kernels::{Triangle, TwoWord, TwoWordVec, Workers, vectorised};
use crate::moments::{Moments, raw_products};

/// Within this of 1, a leverage is 1.
pub const FULL_LEVERAGE: f64 = 1e-9;

pub struct Scores<'a> {
    pub design: &'a Design<'a>,
    pub rows: &'a Rows<'a>,
    /// Each target's fit, and 1 over its sigma, or 0 if it has none.
    lines: Vec<(Line, f64)>,
    is_hc3: bool,
    /// Whether these are the rows that the fit itself read.
    pub is_whole: bool,
    tally: OnceLock<Tally>,
}

/// What any pass finds on its way.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    /// Each target's squared residuals, in units of its variance.
    pub squares: Vec<f64>,
    /// What the rows of leverage 1 alone determine.
    pub lone: Vec<Direction>,
}

pub struct Chunk {
    pub rows: Range<usize>,
    pub weights: Vec<f64>,
    /// For each target, the rows' weighted residuals over its sigma.
    pub factors: Vec<Vec<f64>>,
}

impl Tally {
    pub fn add(&mut self, next: &Self) {
        self.rows += next.rows;
        self.squares.resize(self.squares.len().max(next.squares.len()), 0.0);
        self.squares.iter_mut().zip(&next.squares).for_each(|(sum, term)| *sum += term);
        self.lone.extend_from_slice(&next.lone);
    }
}

pub fn add_products(totals: &mut [Triangle], terms: &[Triangle]) {
    totals.iter_mut().zip(terms).for_each(|(total, term)| total.add(term));
}

/// The products of scores about one origin, as they would be about another.
pub fn moved(products: &Triangle, from: &TwoWordVec, to: &TwoWordVec) -> Triangle {
    let step = |j: usize| j.checked_sub(1).map_or(TwoWord::ZERO, |j| from.get(j) - to.get(j));
    let mut moved = products.clone();
    moved.update(|i, j, product| {
        *product +=
            step(i) * (products[(j, 0)] + step(j) * products[(0, 0)]) + step(j) * products[(i, 0)];
    });
    moved
}

impl<'a> Scores<'a> {
    pub fn new(design: &'a Design<'a>, rows: &'a Rows<'a>, is_hc3: bool, is_whole: bool) -> Self {
        let unit = |sigma: f64| if sigma > 0.0 { sigma.recip() } else { 0.0 };
        let line = |target| (design.covariance.line(target), unit(design.covariance.sigma(target)));
        let lines = (0..rows.y.columns()).map(line).collect();
        Self { design, rows, lines, is_hc3, is_whole, tally: OnceLock::new() }
    }

    pub fn targets(&self) -> usize {
        self.lines.len()
    }

    pub fn into_tally(self) -> Tally {
        self.tally.into_inner().unwrap_or_default()
    }

    /// Works on chunks of at least `least` rows, and folds the results in order.
    pub fn pass<T: Send>(
        &self,
        least: usize,
        work: impl Fn(Chunk) -> Result<T> + Sync,
        mut fold: impl FnMut(T) -> Result<()> + Send,
        workers: &Workers,
    ) -> Result<()> {
        let (mut total, mut outcome) = (Tally::default(), Ok(()));
        let of_chunk =
            |rows| self.chunk(rows, workers).and_then(|(chunk, tally)| Ok((work(chunk)?, tally)));
        workers.fold(self.design.chunks(least), of_chunk, |(done, tally)| {
            total.add(&tally);
            outcome = outcome.clone().and_then(|()| fold(done));
        })?;
        drop(self.tally.set(total));
        outcome
    }

    fn chunk(&self, rows: Range<usize>, workers: &Workers) -> Result<(Chunk, Tally)> {
        let (design, weights) =
            (self.design, self.design.weights(self.rows, rows.clone(), self.is_whole)?);
        let mut tally = Tally {
            rows: weights.iter().filter(|&&weight| weight > 0.0).count() as u64,
            ..Tally::default()
        };
        let (mut factors, mut largest) = (Vec::new(), vec![0.0f64; rows.len()]);
        for (line, unit) in &self.lines {
            let mut scaled = design.residuals(line, self.rows.y, rows.clone())?;
            let mut own = vec![0.0; rows.len()];
            vectorised(
                #[inline(always)]
                || {
                    for ((scaled, &weight), (own, largest)) in
                        scaled.iter_mut().zip(&weights).zip(own.iter_mut().zip(&mut largest))
                    {
                        *scaled = if weight > 0.0 { *scaled * unit } else { 0.0 };
                        *own = weight * *scaled;
                        *largest = largest.max(*own * *scaled);
                    }
                },
            );
            tally.squares.push(crate::kernels::dot(&own, &scaled));
            factors.push(own);
        }
        if self.is_hc3 {
            for (i, leverage) in design.leverages(rows.clone(), workers)?.1.into_iter().enumerate()
            {
                let left = 1.0 - weights[i] * leverage;
                for own in &mut factors {
                    own[i] = if left > FULL_LEVERAGE { own[i] / left } else { 0.0 };
                }
            }
        }
        // A row of leverage 1 has no residual, so only those with a small one are looked at. That
        // costs more among several absorbed categories.
        let is_costly =
            design.covariance.absorbed.as_ref().is_some_and(|own| own.network.categories.len() > 1);
        let suspect = if is_costly { 1e-16 } else { 1e-8 };
        if self.lines.iter().any(|&(_, unit)| unit > 0.0) {
            for i in (0..rows.len()).filter(|&i| largest[i] <= suspect && weights[i] > 0.0) {
                tally.lone.extend(design.blind_direction(rows.start + i, weights[i], workers)?);
            }
        }
        Ok((Chunk { rows, weights, factors }, tally))
    }

    /// Visits each target's scores, which have a column for each row.
    pub fn of_each_target<T>(
        &self,
        chunk: &Chunk,
        mut visit: impl FnMut(Array2<f64>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut centred = self.design.centred(chunk.rows.clone(), &self.design.covariance.means)?;
        let of_target = |(target, factors): (usize, &Vec<f64>)| {
            let mut scores = if target + 1 < self.targets() {
                centred.clone()
            } else {
                std::mem::take(&mut centred)
            };
            vectorised(
                #[inline(always)]
                || {
                    for column in
                        scores.as_slice_mut().unwrap_or_default().chunks_exact_mut(factors.len())
                    {
                        column
                            .iter_mut()
                            .zip(factors)
                            .for_each(|(x, &f)| *x = if f == 0.0 { 0.0 } else { *x * f });
                    }
                },
            );
            visit(scores)
        };
        chunk.factors.iter().enumerate().map(of_target).collect()
    }

    pub fn no_products(&self) -> Vec<Triangle> {
        let size = self.design.x().columns() + 1;
        vec![Triangle::zeros(size, size); self.targets()]
    }

    /// For each target, the products of each `wanted` row's score with itself.
    pub fn own_products(
        &self,
        wanted: impl Fn(usize) -> bool + Sync,
        workers: &Workers,
    ) -> Result<Vec<Triangle>> {
        let (covariance, x) = (self.design.covariance, self.design.x());
        let only_wanted = |mut chunk: Chunk| {
            for factors in &mut chunk.factors {
                chunk
                    .rows
                    .clone()
                    .zip(factors)
                    .filter(|&(row, _)| !wanted(row))
                    .for_each(|(_, factor)| *factor = 0.0);
            }
            chunk
        };
        if covariance.absorbed.is_none()
            && (x.encoding.is_some() || matches!(x.storage, Storage::Sparse(_)))
        {
            let mut all =
                (0..self.targets()).map(|_| zeros(x.rows())).collect::<Result<Vec<_>>>()?;
            let keep = |chunk: Chunk| {
                all.iter_mut()
                    .zip(chunk.factors)
                    .for_each(|(all, own)| all[chunk.rows.clone()].copy_from_slice(&own));
                Ok(())
            };
            self.pass(x.chunk_rows(), |chunk| Ok(only_wanted(chunk)), keep, workers)?;
            return all.into_iter().map(|factors| self.as_moments(factors, workers)).collect();
        }
        let (is_exact, mut totals) = (!covariance.is_well_conditioned(), self.no_products());
        let products = |scores: Array2<f64>| raw_products(scores.t(), is_exact, &workers.serial());
        self.pass(
            0,
            |chunk| self.of_each_target(&only_wanted(chunk), products),
            |terms| {
                add_products(&mut totals, &terms);
                Ok(())
            },
            workers,
        )?;
        Ok(totals)
    }

    /// They are also the moments of the rows, weighted by their squared factors. Those build no zeros.
    fn as_moments(&self, mut factors: Vec<f64>, workers: &Workers) -> Result<Triangle> {
        let centre = &self.design.covariance.means;
        let unit = factors.iter().fold(f64::MIN_POSITIVE, |most, factor| factor.abs().max(most));
        for factor in &mut factors {
            *factor = (*factor / unit).powi(2);
        }
        let (weights, mut products) =
            (Table::from(&factors[..]), self.no_products().swap_remove(0));
        let rows = Rows::screened(self.rows.x, self.rows.y, &weights);
        if let Some((moments, ..)) = Moments::gather(&rows, false, workers)? {
            let offset = |j: usize| {
                j.checked_sub(1).map_or(TwoWord::ONE, |j| moments.means[j] - centre.get(j))
            };
            products.update(|i, j, product| {
                let centred = if j > 0 { moments.products[(i - 1, j - 1)] } else { TwoWord::ZERO };
                *product = (centred + moments.weight * offset(i) * offset(j)) * unit * unit;
            });
        }
        Ok(products)
    }
}
