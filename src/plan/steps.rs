//! The choices that wait for the descent, since they turn on a step's own columns.

use super::fit::MOST_COLUMNS;
use crate::table::{Rows, Storage};

/// Up to this many columns, or twice the rows, a reweighted step's moments cost less than passes would.
const FEW_COLUMNS: usize = 256;
/// Where not all columns could be gathered, conjugate gradients on all of them are cheaper than a
/// working set beyond this size. They do well with more rows than columns, and take over sooner.
const LARGEST_SET: usize = 1024;
const LARGEST_SET_IF_TALL: usize = 256;
/// On more columns than these, proximal steps come first, since they change many signs at once.
const MOST_PIVOTED: usize = 256;
/// An elastic net's factor changes with alpha. With a larger support than this, building it again
/// by pivots is the slower way.
const MOST_REPIVOTED: usize = 128;
/// The n×n side multiplies a sparse table's zeros too. This much takes under a second.
const MOST_SPARSE_WORK: f64 = 4e10;

/// Whether a robust loss's step gathers a state, where it could descend on the rows.
pub fn reweights_on_state(rows: usize, kept_columns: usize) -> bool {
    kept_columns <= (2 * rows).clamp(FEW_COLUMNS, MOST_COLUMNS)
}

/// The most columns that a descent on the rows gathers for a penalty with kinks.
pub fn largest_working_set(rows: usize, columns: usize) -> usize {
    match columns {
        ..=MOST_COLUMNS => usize::MAX,
        _ if rows > columns => LARGEST_SET_IF_TALL,
        _ => LARGEST_SET,
    }
}

/// Whether a path on the rows goes on with the moments of a working set.
pub fn path_keeps_moments(support: usize) -> bool {
    support <= LARGEST_SET
}

/// Whether the search for a face skips the proximal steps. Those don't settle where the columns can
/// fit the rows exactly.
pub fn pivots_first(rows: usize, columns: usize, has_ridge: bool) -> bool {
    columns <= MOST_PIVOTED || (rows <= columns && !has_ridge)
}

/// Whether a path goes on to its next alpha by pivots.
pub fn path_pivots(support: usize, has_ridge: bool) -> bool {
    !has_ridge || support <= MOST_REPIVOTED
}

/// Whether a wide table's n×n side takes less time to make than the steps that it saves.
pub fn has_row_side(rows: &Rows) -> bool {
    let work = (rows.len() as f64).powi(2) * rows.features() as f64;
    let is_dense = matches!(rows.x.storage, Storage::Dense(_));
    rows.len() <= MOST_COLUMNS && (is_dense || work < MOST_SPARSE_WORK)
}
