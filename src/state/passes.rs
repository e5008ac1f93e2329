//! The passes over the rows that sum the cross-products of `[1, X - origin, y - origin]`.
//!
//! Chunks are fixed by the data's shape and added in order, so threads can't change a bit.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::Ordering::Relaxed;

use ndarray::{Array1, ArrayView2, Axis};

use super::scaled::shift_and_scale_in_two_words;
use crate::error::Result;
use crate::kernels::{
    Block, ExactProducts, Narrow, Prefetch, Products, SimdPath, Triangle, TwoWord, Workers, chunks,
    vectorised,
};
use crate::table::{Rows, Sparse, Storage, Table};

/// So many products take about 0.4 ms. Below that, a second thread costs more than it saves.
const LEAST_SHARED_WORK: usize = 13_000_000;
/// Reading a value costs about as much as so many products.
const READING_COST: usize = 10;
/// The least length of a chunk lies in this range, and grows with the width.
const LEAST_CHUNK_ROWS: RangeInclusive<usize> = 1024..=8192;
const LEAST_ROWS_PER_COLUMN: usize = 4;
/// A row in two words costs several in float64, so its chunks are this many times shorter.
const TWO_WORD_SHORTENING: usize = 4;
/// A sparse chunk has a row for every so many of its sums, to repay setting those up.
const SUMS_PER_SPARSE_ROW: usize = 16;
/// A narrow table's chunk has at most this many values, lest its sums round much.
const MOST_CHUNK_VALUES: usize = 1 << 19;
/// Above this width a chunk's sums are dear to set up, so there are half as many chunks.
const MANY_COLUMNS: usize = 32;
const CHUNKS: usize = 16;
/// A chunk with no more columns ends sooner than anyone can notice, and reading the clock isn't free.
const MOST_UNCHECKED_COLUMNS: usize = 64;
/// A sparse row can be long, so an interrupt is looked for once in this many.
const SPARSE_ROWS_BETWEEN_CHECKS: usize = 64;
/// So many products in two words cost next to nothing. Each row costs as much as a few dozen more.
const SMALL_WORK: usize = 1 << 18;
const ROW_COST: usize = 32;
/// For every so many features a block in two words is shortened, so that no interrupt waits long.
const FEATURES_PER_SHORTENING: usize = 1024;

pub struct Sums {
    pub rows: usize,
    pub products: Triangle,
}

impl Sums {
    fn zeros(rows: &Rows) -> Self {
        Self { rows: 0, products: Triangle::zeros(rows.features() + 1, rows.columns() + 1) }
    }
}

fn sum_chunks(
    rows: &Rows,
    chunk_rows: usize,
    workers: &Workers,
    sum_chunk: impl Fn(Range<usize>) -> Result<Sums> + Sync,
) -> Result<Sums> {
    let mut total: Option<Sums> = None;
    workers.fold(chunks(rows.len(), chunk_rows), sum_chunk, |sums| {
        workers.rows_read.fetch_add(sums.rows, Relaxed);
        if let Some(total) = &mut total {
            total.rows += sums.rows;
            total.products.add(&sums.products);
        } else {
            total = Some(sums);
        }
    })?;
    Ok(total.unwrap_or_else(|| Sums::zeros(rows)))
}

/// Fewer rows in float64 can't repay a second thread.
fn least_shared_rows(rows: &Rows) -> usize {
    let width = rows.columns() + 1;
    LEAST_SHARED_WORK / (width * (width + READING_COST))
}

/// Setting up a chunk's sums and adding them costs as much as a few hundred rows, so chunks are
/// long. They are shorter where that would leave threads idle, and never so long as to round much.
pub fn chunk_rows(rows: &Rows) -> usize {
    let width = rows.columns() + 1;
    if rows.len() < least_shared_rows(rows) {
        return rows.len();
    }
    let (shortest, longest) = LEAST_CHUNK_ROWS.into_inner();
    let least =
        (LEAST_ROWS_PER_COLUMN * width).min(rows.len().div_ceil(2)).clamp(shortest, longest);
    let most = (MOST_CHUNK_VALUES / width).max(longest);
    let count = if width > MANY_COLUMNS { CHUNKS / 2 } else { CHUNKS };
    rows.len().div_ceil(count).clamp(least, most)
}

/// Calls `visit` with each block's first row, the block loaded about `origin`, and the next one's
/// addresses. Returns the count of rows of positive weight.
pub fn for_blocks(
    rows: &Rows,
    chunk: Range<usize>,
    block_rows: usize,
    origin: &[f64],
    workers: &Workers,
    mut visit: impl FnMut(usize, &mut Block, &mut Prefetch),
) -> Result<usize> {
    let mut block = Block::new(block_rows.min(chunk.len()), rows.columns() + 1);
    let mut ahead = Prefetch::default();
    let mut live = 0;
    for start in chunk.clone().step_by(block_rows) {
        if rows.columns() > MOST_UNCHECKED_COLUMNS {
            workers.check()?;
        }
        let range = start..chunk.end.min(start + block_rows);
        rows.prefetch_after(&range, &mut ahead);
        live += rows.load(range, origin, &mut block);
        visit(start, &mut block, &mut ahead);
    }
    Ok(live)
}

pub fn float64(rows: &Rows, origin: &[f64], workers: &Workers) -> Result<Sums> {
    if rows.is_plain() && Narrow::suits(rows.features(), rows.columns() - rows.features()) {
        return narrow(rows, origin, workers);
    }
    let block_rows = Products::block_rows(rows.features() + 1);
    let sum_chunk = |chunk| {
        let mut products = Products::new(rows.features() + 1, rows.columns() + 1);
        let live = for_blocks(rows, chunk, block_rows, origin, workers, |_, block, ahead| {
            if rows.is_weighted() {
                scale_by_root_weights(block);
            }
            products.add(block, ahead);
        })?;
        Ok((live, products))
    };
    let mut total = Sums::zeros(rows);
    workers.fold_by_passes(
        chunks(rows.len(), chunk_rows(rows)),
        sum_chunk,
        |(live, products), own| {
            workers.rows_read.fetch_add(live, Relaxed);
            total.rows += live;
            products.add_to(&mut total.products, own)
        },
    )?;
    Ok(total)
}

/// Whatever can't be read in place goes through a block.
fn narrow(rows: &Rows, origin: &[f64], workers: &Workers) -> Result<Sums> {
    let lines = rows.as_lines();
    sum_chunks(rows, chunk_rows(rows), workers, |chunk| {
        let mut products = Narrow::new(SimdPath::active(), rows.columns());
        let mut rest = chunk.clone();
        if let Some(lines) = &lines {
            let end = chunk.end.min(rows.len().saturating_sub(Narrow::SPARE_ROWS));
            rest.start +=
                end.saturating_sub(chunk.start) / Block::ROW_MULTIPLE * Block::ROW_MULTIPLE;
            products.add(lines, chunk.start..rest.start, origin);
        }
        for_blocks(rows, rest, Narrow::BLOCK_ROWS, origin, workers, |_, block, ahead| {
            products.add_block(block, ahead);
        })?;
        Ok(Sums { rows: chunk.len(), products: products.finish(chunk.len(), rows.features() + 1) })
    })
}

/// The products of `[1, X - origin, y - origin]` in float64, whatever digits that leaves.
pub fn rough_products(rows: &Rows, origin: &[f64], workers: &Workers) -> Result<Triangle> {
    Ok(float64(rows, origin, workers)?.products)
}

/// The products of the columns of an array with each other, about 0.
pub fn raw_products(
    values: ArrayView2<f64>,
    is_exact: bool,
    workers: &Workers,
) -> Result<Triangle> {
    let size = values.ncols();
    let pass = if is_exact { two_word } else { float64 };
    let mut products = Triangle::zeros(size, size);
    if values.nrows() > 0 {
        let [x, y] = <[_; 2]>::from(values.split_at(Axis(1), size - 1)).map(Table::from);
        let sums = pass(&Rows::plain(&x, &y), &vec![0.0; size], workers)?;
        products.update(|i, j, product| *product = sums.products[(i + 1, j + 1)]);
    }
    Ok(products)
}

pub fn scale_by_root_weights(block: &mut Block) {
    vectorised(
        #[inline(always)]
        || block.column_mut(0).iter_mut().for_each(|weight| *weight = weight.sqrt()),
    );
    block.scale_by_first();
}

/// Whether two words cost next to nothing.
pub fn is_small(rows: &Rows) -> bool {
    rows.len().saturating_mul((rows.columns() + 1).pow(2) + ROW_COST) <= SMALL_WORK
}

pub fn two_word(rows: &Rows, origin: &[f64], workers: &Workers) -> Result<Sums> {
    let columns = rows.columns() + 1;
    let zeros = vec![0.0; rows.columns()];
    let block_rows =
        ExactProducts::BLOCK_ROWS / (1 + rows.features() / FEATURES_PER_SHORTENING).min(2);
    let chunk_rows = if rows.len() < least_shared_rows(rows) / TWO_WORD_SHORTENING {
        rows.len()
    } else {
        chunk_rows(rows) / TWO_WORD_SHORTENING
    };
    sum_chunks(rows, chunk_rows.max(block_rows), workers, |chunk| {
        let mut sums = Sums::zeros(rows);
        let mut low = Block::new(block_rows.min(chunk.len()), columns);
        sums.rows = for_blocks(rows, chunk, block_rows, &zeros, workers, |first, high, ahead| {
            rows.read_all_low_words(first, high, &mut low);
            shift_and_scale_in_two_words(high, &mut low, origin);
            ExactProducts { planes: [high, &low], total: &mut sums.products, ahead }.run();
        })?;
        Ok(sums)
    })
}

/// Which columns have a value other than 0 in a row that counts.
pub fn nonzero(rows: &Rows, workers: &Workers) -> Result<Array1<bool>> {
    let zeros = vec![0.0; rows.columns()];
    let in_chunk = |chunk: Range<usize>| {
        let mut found = Array1::from_elem(rows.columns(), false);
        if let Storage::Sparse(_) = rows.x.storage {
            let weights = rows.screen(chunk.clone())?;
            let mut scratch = Vec::new();
            for (row, _) in chunk.zip(weights).filter(|&(_, weight)| weight > 0.0) {
                rows.visit(row, &mut scratch, |j, x| found[j] |= x != 0.0);
            }
            return Ok(found);
        }
        for_blocks(
            rows,
            chunk,
            Products::block_rows(rows.features() + 1),
            &zeros,
            workers,
            |_, block, _| {
                for (j, found) in found.iter_mut().enumerate().filter(|(_, found)| !**found) {
                    *found = block.column(j + 1).iter().any(|&x| x != 0.0);
                }
            },
        )?;
        Ok(found)
    };
    let mut all = Array1::from_elem(rows.columns(), false);
    workers.fold(rows.chunks(), in_chunk, |found| all |= &found)?;
    Ok(all)
}

/// Whether pairing the stored entries is less work than multiplying blocks with their zeros.
pub fn suits_sparse(x: &Sparse, rows: &Rows) -> bool {
    /// A scattered two-word product takes about this many vectorised ones' time.
    const COST: f64 = 30.0;
    let pairs: f64 =
        (0..rows.len()).map(|i| (x.row(rows.position(i)).len() as f64 + 2.0).powi(2)).sum();
    COST * pairs < rows.len() as f64 * (rows.features() as f64).powi(2)
}

/// In two words throughout. Only the columns with an origin other than 0 lose their zeros.
pub fn sparse(x: &Sparse, rows: &Rows, origin: &[f64], workers: &Workers) -> Result<Sums> {
    let features = rows.features();
    let filled: Vec<_> =
        (0..rows.columns()).filter(|&j| j >= features || origin[j] != 0.0).collect();
    let has_low_words = filled.iter().any(|&j| rows.precision(j).two_words_from.is_finite());
    let chunk_rows = rows.x.chunk_rows().max(features * features / SUMS_PER_SPARSE_ROW);
    sum_chunks(rows, chunk_rows, workers, |chunk| {
        let mut sums = Sums::zeros(rows);
        let mut values = vec![0.0; rows.columns()];
        let mut entries = Vec::new();
        let mut scratch = Vec::new();
        let weights = rows.screen(chunk.clone())?;
        for (row, weight) in chunk.zip(weights).filter(|&(_, weight)| weight > 0.0) {
            if sums.rows.is_multiple_of(SPARSE_ROWS_BETWEEN_CHECKS) {
                workers.check()?;
            }
            entries.clear();
            entries.push((0, TwoWord::ONE));
            for (j, value) in x.row(rows.position(row)) {
                if origin[j] == 0.0 {
                    entries.push((j + 1, value.into()));
                } else {
                    values[j] = value;
                }
            }
            rows.y.visit_row(rows.position(row), &mut scratch, |t, y| values[features + t] = y);
            for &j in &filled {
                let high = [std::mem::take(&mut values[j])];
                let mut low = [0.0];
                if has_low_words {
                    rows.read_low_words(row, j, &high, &mut low);
                }
                entries.push((j + 1, TwoWord::sum_of(high[0], -origin[j]) + low[0]));
            }
            add_pairs(&entries, weight, &mut sums.products);
            sums.rows += 1;
        }
        Ok(sums)
    })
}

/// The trailing columns come last in `entries`.
fn add_pairs(entries: &[(usize, TwoWord)], weight: f64, products: &mut Triangle) {
    let leading = entries.partition_point(|&(j, _)| j < products.leading());
    vectorised(
        #[inline(always)]
        || {
            for (at, &(i, value)) in entries.iter().enumerate() {
                let weighted = value * weight;
                for &(j, other) in &entries[..at.min(leading)] {
                    products[(i, j)] += weighted * other;
                }
                products[(i, i)] += weighted * value;
            }
        },
    );
}
