//! The n×n side of a table: `A · diagonal · Aᵀ`, where `AᵀA` is the covariance of X.

use crate::error::{Result, require_memory};
use crate::kernels::{Block, Cells, Prefetch, Products, Triangle, chunks};
use crate::objective::{Context, FromRows, Objective, Squared};

/// Fewer products than these are not worth a second thread.
const LEAST_SHARED_WORK: usize = 20_000_000;

pub fn row_side(
    diagonal: &[f64],
    objective: &Objective<FromRows<Squared>>,
    cx: Context,
) -> Result<Triangle> {
    let x = cx.rows()?.x;
    let (weights, origin, count) =
        (&objective.source.weights, &objective.coordinates.origin, x.rows());
    let roots: Vec<_> =
        weights.values.iter().map(|weight| (weight / weights.total).sqrt()).collect();
    require_memory((32 * count + 8192) * count * (1 + cx.workers.threads().min(8)))?;
    let depth = Products::block_rows(count);
    // X's rows are the columns here, so each block is read and then turned on its side.
    let sum_chunk = |chunk: std::ops::Range<usize>| {
        let (mut products, mut upright, mut turned) =
            (Products::new(count, count), Block::new(count, depth), Block::new(depth, count));
        upright.resize(count);
        for first in chunk.clone().step_by(depth) {
            cx.workers.check()?;
            let width = depth.min(chunk.end - first);
            x.read(0..count, first, &origin[first..first + width], upright.columns_from(0));
            for j in 0..width {
                let scale = diagonal[first + j].sqrt();
                for (x, &root) in upright.column_mut(j).iter_mut().zip(&roots) {
                    *x = if root > 0.0 { *x * scale * root } else { 0.0 };
                }
            }
            turned.resize(width);
            upright.by_column().read(0..width, 0, &vec![0.0; count], turned.columns_from(0));
            products.add(&turned, &mut Prefetch::default());
        }
        Ok(products)
    };
    let (mut total, features) = (Triangle::zeros(count, count), origin.len());
    let most = (features / 2 + 1).max(LEAST_SHARED_WORK / (count * count)).min(5000);
    cx.workers.fold(chunks(features, most), sum_chunk, |products| products.add_to(&mut total))?;
    Ok(total)
}
