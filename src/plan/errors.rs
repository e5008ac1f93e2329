//! The choices that wait for a pass over the residuals, since they turn on the kept columns.

use crate::state::State;
use crate::table::{Storage, Table};

/// Summing by one category takes as long as so many more columns in a dense product.
const COLUMNS_PER_CATEGORY: usize = 14;
/// Each level then costs what a few rows would have.
const ROWS_PER_LEVEL: u64 = 4;
/// Every batch has its own sums, and so many take 32 MB.
const MOST_SUMS: usize = 1 << 22;
/// Adding one entry by itself takes as long as so many in a whole row.
const COLUMNS_PER_ENTRY: usize = 3;
/// With more columns than these, totals that are mostly zeros are kept by entry.
const MOST_DENSE_COLUMNS: usize = 128;
/// Dummies make them mostly zeros if they multiply X's columns by this.
const SPARSE_GROWTH: usize = 16;

/// Whether the scores' products with so many kept dummies come from sums by level, with a row of `width` for each.
pub fn sums_scores_by_level(dummies: usize, state: &State, width: usize) -> bool {
    let levels = state.levels.count();
    dummies > COLUMNS_PER_CATEGORY * state.levels.categories.len()
        && state.numbers.rows >= ROWS_PER_LEVEL * levels as u64
        && levels * width <= MOST_SUMS
}

/// Whether a row is added to its cluster's total by entry, where X gives so many columns and none is eliminated.
pub fn adds_by_entry(x: &Table, columns: usize) -> bool {
    columns > COLUMNS_PER_ENTRY * x.columns()
}

/// Whether the clusters' totals are kept by entry, where X gives so many columns and none is eliminated.
pub fn keeps_sparse_totals(x: &Table, columns: usize) -> bool {
    let is_sparse = matches!(x.storage, Storage::Sparse(_));
    columns > MOST_DENSE_COLUMNS && (is_sparse || columns > SPARSE_GROWTH * x.columns())
}
