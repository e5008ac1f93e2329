//! Mends float64 moments in which a few columns nearly cancel against the others, as with a full
//! set of dummies or a y that fits perfectly.
//!
//! One light pass measures those columns' residuals, which are small and so round little. Adding
//! the fitted part back in two words gives moments in which the cancellation is exact.

use super::Moments;
use super::judge::{Cancellation, RoughFit};
use super::passes::{chunk_rows, for_blocks, scale_by_root_weights};
use crate::error::Result;
use crate::kernels::{
    Block, Prefetch, Products, TwoWord, TwoWordVec, Workers, chunks, dot, vectorised,
};
use crate::table::Rows;

/// `None` if that is not enough.
pub fn correct(
    mut moments: Moments,
    cancellation: &Cancellation,
    rows: &Rows,
    workers: &Workers,
) -> Result<Option<Moments>> {
    // This pass reads one word of each value. No value exceeds its column's norm.
    let norm = |j: usize| moments.root_mean_square(j) * moments.weight.hi.sqrt();
    if (0..rows.columns()).any(|j| norm(j) >= rows.precision(j).two_words_from) {
        return Ok(None);
    }
    replace_by_residuals(&mut moments, &cancellation.fits, rows, workers)?;
    if !cancellation.is_mended(&moments, workers)? {
        return Ok(None);
    }
    add_back(&mut moments, &cancellation.fits, workers)?;
    Ok(Some(moments))
}

/// The columns whose product with `column` the moments keep.
fn partners(column: usize, features: usize, columns: usize) -> impl Iterator<Item = usize> {
    (0..columns).filter(move |&j| j.min(column) < features || j == column)
}

fn replace_by_residuals(
    moments: &mut Moments,
    fits: &[RoughFit],
    rows: &Rows,
    workers: &Workers,
) -> Result<()> {
    let features = rows.features();
    let columns = rows.columns();
    let zeros = vec![0.0; columns];
    let mut origin: Vec<f64> = moments.means.iter().map(|mean| mean.hi).collect();
    for fit in fits {
        origin[fit.column] = 0.0;
    }

    // For each fit, its residuals' sum and then their product with each column.
    let sum_chunk = |chunk| {
        let mut sums = vec![vec![0.0; columns + 1]; fits.len()];
        let mut words = [Vec::new(), Vec::new()];
        for_blocks(
            rows,
            chunk,
            Products::block_rows(features + 1),
            &zeros,
            workers,
            |_, block, ahead| {
                ahead.pace_over(fits.len() * features * block.rows() / Block::ROW_MULTIPLE);
                for fit in fits {
                    subtract_fit(block, fit, &mut words, ahead);
                }
                subtract_origin(block, &origin);
                scale_by_root_weights(block);
                for (fit, sums) in fits.iter().zip(&mut sums) {
                    let residuals = block.column(fit.column + 1);
                    sums[0] += dot(residuals, block.column(0));
                    for j in partners(fit.column, features, columns) {
                        sums[j + 1] += dot(residuals, block.column(j + 1));
                    }
                }
            },
        )?;
        Ok(sums)
    };
    let mut totals = vec![vec![TwoWord::ZERO; columns + 1]; fits.len()];
    workers.fold(chunks(rows.len(), chunk_rows(rows)), sum_chunk, |sums| {
        totals
            .iter_mut()
            .flatten()
            .zip(sums.iter().flatten())
            .for_each(|(total, &sum)| *total += sum);
    })?;

    for (fit, totals) in fits.iter().zip(&totals) {
        moments.means[fit.column] = totals[0] / moments.weight;
    }
    for (fit, totals) in fits.iter().zip(&totals) {
        for j in partners(fit.column, features, columns) {
            moments.products[(fit.column, j)] =
                totals[j + 1] - totals[0] * (moments.means[j] - origin[j]);
        }
    }
    Ok(())
}

/// Overwrites the fit's column with its residuals, worked in two words and rounded once.
fn subtract_fit(
    block: &mut Block,
    fit: &RoughFit,
    words: &mut [Vec<f64>; 2],
    ahead: &mut Prefetch,
) {
    const RUN: usize = Block::ROW_MULTIPLE;
    let [highs, lows] = words;
    highs.resize(block.rows(), 0.0);
    lows.resize(block.rows(), 0.0);
    vectorised(
        #[inline(always)]
        || {
            for ((hi, lo), &y) in
                highs.iter_mut().zip(lows.iter_mut()).zip(block.column(fit.column + 1))
            {
                TwoWord { hi: *hi, lo: *lo } = -fit.intercept + y;
            }
            for (j, &coef) in fit.coef.iter().enumerate().filter(|&(_, &coef)| coef != 0.0) {
                let runs =
                    highs.as_chunks_mut::<RUN>().0.iter_mut().zip(lows.as_chunks_mut::<RUN>().0);
                for ((highs, lows), values) in runs.zip(block.column(j + 1).as_chunks::<RUN>().0) {
                    ahead.tick();
                    subtract_scaled(highs, lows, coef, values);
                }
            }
            let residuals = block.column_mut(fit.column + 1);
            for (residual, (hi, lo)) in residuals.iter_mut().zip(highs.iter().zip(lows.iter())) {
                *residual = hi + lo;
            }
        },
    );
}

#[inline(always)]
fn subtract_scaled<const N: usize>(
    highs: &mut [f64; N],
    lows: &mut [f64; N],
    coef: f64,
    values: &[f64; N],
) {
    for i in 0..N {
        let product = TwoWord::product_of(-coef, values[i]);
        let sum = TwoWord::sum_of(highs[i], product.hi);
        highs[i] = sum.hi;
        lows[i] += sum.lo + product.lo;
    }
}

fn subtract_origin(block: &mut Block, origin: &[f64]) {
    vectorised(
        #[inline(always)]
        || {
            for (column, &origin) in block.split_first().1.zip(origin) {
                for x in column {
                    *x -= origin;
                }
            }
        },
    );
}

/// Changes variables from each residual to its column, `residual + coef · X + intercept`:
/// first on one side of every product, and then on the other.
fn add_back(moments: &mut Moments, fits: &[RoughFit], workers: &Workers) -> Result<()> {
    let features = moments.features();
    let columns = moments.columns();
    let coefs: Vec<TwoWordVec> =
        fits.iter().map(|fit| fit.coef.iter().copied().collect()).collect();
    let mut one_side = vec![TwoWordVec::zeros(columns); fits.len()];
    for j in 0..columns {
        workers.check()?;
        let products = moments.products_with_features(j);
        for ((fit, coef), row) in fits.iter().zip(&coefs).zip(&mut one_side) {
            if moments.products.holds(j.max(fit.column), j.min(fit.column)) {
                row.set(j, moments.products[(fit.column, j)] + coef.dot(&products));
            }
        }
    }
    let means: TwoWordVec = moments.means.iter().copied().collect();
    for ((fit, coef), row) in fits.iter().zip(&coefs).zip(&one_side) {
        let mut both_sides = row.clone();
        for (other, other_coef) in fits.iter().zip(&coefs) {
            both_sides.set(other.column, row.get(other.column) + other_coef.dot(row));
        }
        for j in partners(fit.column, features, columns) {
            moments.products[(fit.column, j)] = both_sides.get(j);
        }
        moments.means[fit.column] += coef.dot(&means) + fit.intercept;
    }
    Ok(())
}
