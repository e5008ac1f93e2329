//! The choices for fits on parts of the rows: folds, groups and windows.

use std::ops::RangeInclusive;

use super::fit::{MOST_COLUMNS, Plan};
use crate::design::Schema;
use crate::kernels::Block;
use crate::settings::Settings;
use crate::state::{Partition, State};
use crate::table::{Rows, Storage};

/// With fewer columns, summing a thin fold in two words takes no time worth saving.
const FEWEST_THIN_COLUMNS: usize = 64;
/// Along a grid, each level or link costs as much for each number as this many of the width cubed.
const COST_OF_LEVEL: usize = 20_000;
/// With more columns, a system is long enough to be worth a solver of its own.
const MOST_SIDE_BY_SIDE: usize = 160;
/// With fewer, a window is as quick to factor as to update. With more, a table is wide.
const SHARING_COLUMNS: RangeInclusive<usize> = 14..=MOST_COLUMNS;
/// With less than one window for every so many columns, the general solver is quicker than one solve side by side.
const COLUMNS_PER_WINDOW: usize = 24;
/// With more values than this, a group is quicker by a pass of its own...
const MOST_RUNNING: usize = 6000;
/// ...and so it is with more products, if that pass spares it some dummies.
const MOST_RUNNING_PRODUCTS: usize = 1 << 18;

/// Whether each fold has too few rows to pass for accurate alone, and their complements have enough.
pub fn are_folds_thin(rows: &Rows, folds: &Partition, width: usize) -> bool {
    let largest = folds.parts().map(<[usize]>::len).max().unwrap_or(0);
    width >= FEWEST_THIN_COLUMNS
        && rows.x.encoding.is_none()
        && matches!(rows.x.storage, Storage::Dense(_))
        && largest <= 2 * width
        && rows.len() - largest > 2 * width
}

/// Whether a ridge's path is quicker from a spectrum of all the columns than by eliminating the
/// levels anew at each alpha.
pub fn path_keeps_levels(state: &State, width: usize) -> bool {
    let entries = (state.levels.count() + state.levels.links.len()) * state.numbers.columns();
    width <= MOST_COLUMNS && width.pow(3) / COST_OF_LEVEL <= entries
}

/// Whether several fits of least squares share a solve. The `width` counts every level.
pub fn solves_side_by_side(width: usize) -> bool {
    width <= MOST_SIDE_BY_SIDE
}

/// The most rows that neighbouring windows add to a factor that they share, or 0 if each has its own.
/// It is one short of whole blocks, so that the rows between one factor and the next fill theirs.
pub fn most_fringe(
    settings: &Settings,
    schema: &Schema,
    width: usize,
    windows: impl FnOnce() -> usize,
) -> usize {
    // Windows in doubt must have the same errors, and the general solver gives eliminated levels none.
    let keeps_levels = || Plan::new(settings, schema).roles.eliminated.is_empty();
    let shares = SHARING_COLUMNS.contains(&width)
        && (solves_side_by_side(width)
            || (windows() >= width / COLUMNS_PER_WINDOW && keeps_levels()));
    if shares { (width + 1).next_multiple_of(Block::ROW_MULTIPLE) - 1 } else { 0 }
}

/// Whether a group's rows are added to running sums, where a pass of its own could gather them.
pub fn group_by_sums(rows: usize, width: usize, has_levels: bool) -> bool {
    let values = rows * (width + 2);
    solves_side_by_side(width)
        && values <= MOST_RUNNING
        && (!has_levels || values * (width + 2) <= MOST_RUNNING_PRODUCTS)
}

/// The same for windows. Running sums have a column for each level, where a pass reads only a row's code.
pub fn windows_by_sums(longest: usize, features: usize, width: usize, has_levels: bool) -> bool {
    let is_long = longest.saturating_mul(features + 2) >= (width + 2).pow(2);
    !has_levels || solves_side_by_side(width) || (is_long && width <= MOST_COLUMNS)
}
