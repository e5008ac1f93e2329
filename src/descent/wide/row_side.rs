//! The n×n side of a table, factored in float64: `A · diagonal · Aᵀ`, where `AᵀA` is the covariance
//! of X. With a ridge, whose inverse is then the diagonal, the identity is added.

use crate::error::{Result, require_memory};
use crate::kernels::{
    Block, Cells, Prefetch, Products, RoundedCholesky, Triangle, Workers, chunks,
};
use crate::objective::{Context, Objective, SquaredRows};
use crate::solve::clear_factor;

/// Fewer products than these are not worth a second thread.
const LEAST_SHARED_WORK: usize = 20_000_000;
/// Chunks of at most this many columns give a very wide table's threads even shares.
const MOST_CHUNK_COLUMNS: usize = 5000;
/// What one thread's sums take for each pair of rows, and its blocks for each row.
const BYTES_PER_PAIR: usize = 32;
const BYTES_PER_ROW: usize = 8192;
const MOST_THREADS_COUNTED: usize = 8;

pub struct RowSide {
    pub factor: RoundedCholesky,
    /// The square root of each row's share of the weight.
    pub roots: Vec<f64>,
}

impl RowSide {
    /// `None` unless refining its answers will give every digit. `noise` is the sum of the columns' mean
    /// squared rounding, each times its entry of the diagonal.
    pub fn new(
        objective: &Objective<SquaredRows>,
        diagonal: &[f64],
        has_ridge: bool,
        noise: f64,
        cx: Context,
    ) -> Result<Option<Self>> {
        let weights = &objective.source.weights;
        let roots: Vec<_> =
            weights.values.iter().map(|weight| (weight / weights.total).sqrt()).collect();
        let products = row_products(diagonal, &roots, &objective.coordinates.origin, cx)?;
        let trace: f64 = weights.live_rows().map(|i| products[(i, i)].hi).sum();
        // Centred rows add up to 0. That direction gets an average curvature, and no step.
        let centring = f64::from(objective.coordinates.fit_intercept) * trace / weights.live as f64;
        let entry = |i: usize, j: usize| {
            // A row that doesn't count is 0, and gets an equation of its own.
            let identity = f64::from(i == j && (has_ridge || weights.values[i] == 0.0));
            products[(i, j)].hi + centring * roots[i] * roots[j] + identity
        };
        let rows: Vec<_> = (0..roots.len()).collect();
        if !rows.iter().all(|&i| entry(i, i).is_normal()) {
            return Ok(None);
        }
        let relative_noise = rows.iter().map(|&i| noise * roots[i].powi(2) / entry(i, i)).sum();
        let factor = clear_factor(&rows, entry, relative_noise, cx.workers)?;
        Ok(factor.map(|factor| Self { factor, roots }))
    }
}

fn row_products(diagonal: &[f64], roots: &[f64], origin: &[f64], cx: Context) -> Result<Triangle> {
    let x = cx.rows()?.x;
    let count = x.rows();
    let copies = 1 + cx.workers.threads().min(MOST_THREADS_COUNTED);
    require_memory((BYTES_PER_PAIR * count + BYTES_PER_ROW) * count * copies)?;
    let depth = Products::block_rows(count);
    // X's rows are the columns here, so each block is read and then turned on its side.
    let sum_chunk = |chunk: std::ops::Range<usize>| {
        let mut products = Products::new(count, count);
        let mut upright = Block::new(count, depth);
        let mut turned = Block::new(depth, count);
        upright.resize(count);
        for first in chunk.clone().step_by(depth) {
            cx.workers.check()?;
            let width = depth.min(chunk.end - first);
            x.read(0..count, first, &origin[first..first + width], upright.columns_from(0));
            for j in 0..width {
                let scale = diagonal[first + j].sqrt();
                for (x, &root) in upright.column_mut(j).iter_mut().zip(roots) {
                    *x = if root > 0.0 { *x * scale * root } else { 0.0 };
                }
            }
            turned.resize(width);
            upright.by_column().read(0..width, 0, &vec![0.0; count], turned.columns_from(0));
            products.add(&turned, &mut Prefetch::default());
        }
        Ok(products)
    };
    let features = origin.len();
    let most = (features / 2 + 1).max(LEAST_SHARED_WORK / (count * count)).min(MOST_CHUNK_COLUMNS);
    let mut total = Triangle::zeros(count, count);
    let add = |products: Products, workers: &Workers| products.add_to(&mut total, workers);
    cx.workers.fold_by_passes(chunks(features, most), sum_chunk, add)?;
    Ok(total)
}
