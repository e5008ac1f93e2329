//! The choices that wait for the descent, since they turn on a step's own columns.

use super::fit::MOST_COLUMNS;
use crate::solve::Roles;
use crate::table::{Rows, Storage, Table};

/// Up to this many columns, or twice the rows, a reweighted step's moments cost less than passes would.
const FEW_COLUMNS: usize = 256;
/// Where not all columns could be gathered, conjugate gradients on all of them are cheaper than a
/// working set beyond this size. They do well with more rows than columns, and take over sooner.
const LARGEST_SET: usize = 1024;
const LARGEST_SET_IF_TALL: usize = 256;
/// With fewer entering columns, a round would not repay its pass over the rows.
const FEWEST_ENTERING: usize = 32;
/// A working set has at least this many columns to spare, so that it serves several alphas.
const FEWEST_SPARE: usize = 128;
/// No more coefficients than rows end up nonzero, and too many slow the descent to a crawl. So with
/// this many columns to a row, the first working set has only one column for every few rows.
const CROWDED: usize = 3;
const ROWS_PER_FIRST_COLUMN: usize = 8;
/// A working set is worth growing while its support gains this many columns.
const LEAST_GROWTH: usize = 8;
/// On more columns than these, proximal steps come first, since they change many signs at once.
const MOST_EXCHANGED: usize = 256;
/// An elastic net's factor changes with alpha. With a larger support than this, building it again
/// by exchanges is the slower way.
const MOST_EXCHANGED_AGAIN: usize = 128;
/// The n×n side multiplies a sparse table's zeros too. This much takes under a second.
const MOST_SPARSE_WORK: f64 = 4e10;
/// A quantile's two phases are quicker than one on all the rows if they take one row in this many.
const ROWS_PER_COPIED_ROW: usize = 3;
/// An exact block is first tried after this many steps, and again each time that they have grown by this
/// factor, up to the most times.
const STEPS_BEFORE_BLOCK: usize = 50;
const BACKOFF: usize = 4;
const MOST_BLOCKS: usize = 10;
/// A smaller block would be no quicker to gather.
const SMALLEST_BLOCK: usize = 64;
/// A quadratic's block is factored once, in seconds. With kinks, each face factors it anew.
const LARGEST_BLOCK: usize = 4096;
const LARGEST_BLOCK_WITH_KINKS: usize = 256;
/// The products that a factor, and a gather, work out while a step reads one entry.
const FACTOR_SPEED: f64 = 10.0;
const GATHER_SPEED: f64 = 50.0;

/// Whether a robust loss's step gathers a state, where it could descend on the rows.
pub fn reweights_on_state(rows: usize, kept_columns: usize) -> bool {
    kept_columns <= (2 * rows).clamp(FEW_COLUMNS, MOST_COLUMNS)
}

/// How many columns may enter a working set that is gathered from the rows. `None` leaves the step
/// to conjugate gradients on all of them.
pub fn room_on_rows(
    rows: usize,
    columns: usize,
    support: usize,
    was_on_all: bool,
) -> Option<usize> {
    let largest = match columns {
        ..=MOST_COLUMNS => usize::MAX,
        _ if rows > columns => LARGEST_SET_IF_TALL,
        _ => LARGEST_SET,
    };
    // Going back to working sets loses the conjugate directions, so it waits for a wide margin.
    let stays_on_all = was_on_all && 2 * support > largest;
    let has_room = support + FEWEST_ENTERING <= largest && !stays_on_all;
    has_room.then(|| (2 * support).clamp(FEWEST_ENTERING, largest - support))
}

/// The same along a path. `None` leaves the alpha to a descent of its own.
pub fn room_on_path(support: usize) -> Option<usize> {
    (support <= LARGEST_SET).then_some(FEWEST_SPARE + support / 2)
}

/// The same for the first working set on moments.
pub fn first_room_on_moments(rows: usize, columns: usize) -> usize {
    if rows > columns / CROWDED { columns } else { rows / ROWS_PER_FIRST_COLUMN + LEAST_GROWTH }
}

/// Whether the search for a face takes another working set.
pub fn is_support_growing(before: usize, now: usize, rows: usize) -> bool {
    (before + LEAST_GROWTH..rows).contains(&now)
}

/// Whether the search for a face skips the proximal steps. Those don't settle where the columns can
/// fit the rows exactly.
pub fn exchanges_first(rows: usize, columns: usize, has_ridge: bool) -> bool {
    columns <= MOST_EXCHANGED || (rows <= columns && !has_ridge)
}

/// Whether a path goes on to its next alpha by exchanges.
pub fn path_exchanges(support: usize, has_ridge: bool) -> bool {
    !has_ridge || support <= MOST_EXCHANGED_AGAIN
}

/// Whether a wide table's n×n side takes less time to make than the steps that it saves.
pub fn has_row_side(rows: &Rows) -> bool {
    let work = (rows.len() as f64).powi(2) * rows.features() as f64;
    let is_dense = matches!(rows.x.storage, Storage::Dense(_));
    rows.len() <= MOST_COLUMNS && (is_dense || work < MOST_SPARSE_WORK)
}

/// Whether a quantile is better found in two phases of these sizes than in one of all the `rows`.
pub fn slab_pays(first: usize, second: usize, rows: usize, x: &Table, roles: &Roles) -> bool {
    let layout = &roles.layout;
    // A slab is a copy, with a column for each level.
    let stored = x.entries().min(rows * (layout.numbers() + layout.categories.len()));
    roles.eliminated.is_empty()
        && first.saturating_add(second) <= rows / ROWS_PER_COPIED_ROW
        && 2 * first.max(second) * layout.width <= stored
        && second > 0
}

/// When conjugate gradients on a wide table try an exact block, and how large a one.
#[derive(Default)]
pub struct BlockSchedule {
    next_step: usize,
    size: usize,
    tries: usize,
}

impl BlockSchedule {
    pub fn is_due(&self, steps: usize) -> bool {
        steps >= self.next_step.max(STEPS_BEFORE_BLOCK)
    }

    pub fn put_off(&mut self, steps: usize) {
        self.next_step = BACKOFF * steps.max(STEPS_BEFORE_BLOCK);
    }

    /// The size of the next block, which costs about as much as the `steps` so far. Where the
    /// coefficients cancel, even the largest is tried again.
    pub fn grow(
        &mut self,
        steps: usize,
        x: &Table,
        varying: usize,
        is_smooth: bool,
        cancels: bool,
    ) -> Option<usize> {
        let largest = varying.min(if is_smooth { LARGEST_BLOCK } else { LARGEST_BLOCK_WITH_KINKS });
        if (self.size >= largest && !cancels) || self.tries == MOST_BLOCKS {
            return None;
        }
        self.tries += 1;
        let spent = steps as f64 * x.entries() as f64;
        let density = x.entries() as f64 / x.rows() as f64 / x.columns() as f64;
        let to_factor = (FACTOR_SPEED * spent).cbrt();
        let to_gather = (GATHER_SPEED * spent / x.rows() as f64).sqrt() / density;
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
        // It is positive, and saturates.
        let affordable = to_factor.min(to_gather) as usize;
        let size = affordable.max(2 * self.size).max(SMALLEST_BLOCK);
        self.size = if 2 * size > largest { largest } else { size };
        Some(self.size)
    }
}
