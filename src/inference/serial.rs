//! The sums for HAC errors (Newey and West 1987).
//!
//! Under Bartlett's weights, they are the products of the scores' totals over every window of
//! `lags + 1` rows, over that length. So their cost doesn't grow with the lags.

use ndarray::{Array2, ArrayView2, Axis, concatenate, s};
use serde::{Deserialize, Serialize};

use super::level_products::LevelRuns;
use super::products::add_products;
use super::scores::{Chunk, Scores};
use crate::error::{Result, require_memory};
use crate::kernels::{Triangle, Workers, chunks};
use crate::state::raw_products;

/// The sums of a run of rows, as if there were no others.
#[derive(Clone, Serialize, Deserialize)]
pub struct Serial {
    lags: usize,
    is_exact: bool,
    /// For each target.
    pub products: Vec<Triangle>,
    /// Each target's scores in the first and in the last `lags` rows, which other runs reach.
    ends: Vec<[Array2<f64>; 2]>,
    /// For each target, if there are listed levels.
    pub levels: Vec<LevelRuns>,
}

impl Serial {
    pub fn of(scores: &Scores, lags: usize, workers: &Workers) -> Result<Self> {
        /// A chunk is this many times the lags, so that its seams cost little.
        const CHUNK_LAGS: usize = 8;

        let design = scores.design;
        let targets = scores.targets();
        let held = (8 * CHUNK_LAGS * lags).min(32 * scores.rows.len());
        require_memory(held.saturating_mul(design.size() * (targets + workers.threads())))?;
        let is_exact = !design.covariance.is_well_conditioned();
        let empty =
            || Self { lags, is_exact, products: Vec::new(), ends: Vec::new(), levels: Vec::new() };
        let mut total = Self {
            products: scores.no_products(targets, workers)?,
            ends: vec![[(); 2].map(|()| Array2::zeros((design.size(), 0))); targets],
            levels: LevelRuns::for_listed(design, targets, lags)?,
            ..empty()
        };
        let of_chunk = |chunk: Chunk| {
            let counts = |&i: &usize| chunk.weights[i] > 0.0;
            let counted: Vec<_> = (0..chunk.weights.len()).filter(counts).collect();
            let mut run = empty();
            let level_rows = scores.with_each_factor(&chunk, |target, all| {
                let is_listed = design.covariance.has_listed_levels();
                let level_rows = is_listed.then(|| LevelRuns::rows_of(&chunk, target, all.view()));
                let own =
                    if counted.len() < all.ncols() { all.select(Axis(1), &counted) } else { all };
                run.products.push(run.window_products(own.view(), &workers.serial())?);
                run.ends.push(ends_of([own.view(); 2], lags));
                Ok(level_rows.unwrap_or_default())
            })?;
            Ok((run, level_rows))
        };
        let add = |(run, level_rows): (Self, Vec<Vec<f64>>)| {
            total.levels.iter_mut().zip(level_rows).for_each(|(levels, rows)| levels.push(&rows));
            total.add(&run, &workers.serial())
        };
        scores.pass(CHUNK_LAGS * lags, of_chunk, add, workers)?;
        Ok(total)
    }

    /// `scores` has a column for each row. Windows overhang both its ends.
    fn window_products(&self, scores: ArrayView2<f64>, workers: &Workers) -> Result<Triangle> {
        let (size, rows) = scores.dim();
        let scale = (self.lags as f64 + 1.0).sqrt().recip();
        let mut products = Triangle::zeros(size, size);
        let mut totals = vec![0.0; size];
        for ends in chunks(if rows > 0 { rows + self.lags } else { 0 }, 4096) {
            let mut windows = Array2::zeros((size, ends.len()));
            for ((total, scores), mut windows) in
                totals.iter_mut().zip(scores.rows()).zip(windows.rows_mut())
            {
                let score = |row: usize| scores.get(row).copied().unwrap_or(0.0);
                for (end, window) in ends.clone().zip(&mut windows) {
                    *total += score(end) - score(end.wrapping_sub(self.lags + 1));
                    *window = *total * scale;
                }
            }
            products.add(&raw_products(windows.t(), self.is_exact, workers)?);
        }
        Ok(products)
    }

    /// Adds the run that comes next, and the products across the seam.
    pub fn add(&mut self, next: &Self, workers: &Workers) -> Result<()> {
        add_products(&mut self.products, &next.products);
        self.levels.iter_mut().zip(&next.levels).for_each(|(ours, theirs)| ours.add(theirs));
        for (target, [next_head, next_tail]) in next.ends.iter().enumerate() {
            let [head, tail] = &self.ends[target];
            let mut across = self.window_products(joined(tail, next_head).view(), workers)?;
            for side in [tail, next_head] {
                across.subtract(&self.window_products(side.view(), workers)?);
            }
            self.products[target].add(&across);
            self.ends[target] = ends_of(
                [joined(head, next_head).view(), joined(tail, next_tail).view()],
                self.lags,
            );
        }
        Ok(())
    }
}

fn joined(first: &Array2<f64>, second: &Array2<f64>) -> Array2<f64> {
    concatenate![Axis(1), *first, *second]
}

fn ends_of([first, last]: [ArrayView2<f64>; 2], lags: usize) -> [Array2<f64>; 2] {
    let head = first.slice(s![.., ..lags.min(first.ncols())]);
    [head.to_owned(), last.slice(s![.., last.ncols().saturating_sub(lags)..]).to_owned()]
}
