//! The choice of a method, with its thresholds: for a whole fit, its parts, its descent's steps and its errors.

mod errors;
mod fit;
mod parts;
mod steps;

pub use errors::{adds_by_entry, keeps_sparse_totals, sums_scores_by_level};
pub use fit::{
    MOST_COLUMNS, MOST_SHOWN_LEVELS, Method, Plan, eliminated_under_uneven_weights,
    stages_try_float64,
};
pub use parts::{
    are_folds_thin, group_by_sums, most_fringe, path_keeps_levels, solves_side_by_side,
    windows_by_sums,
};
pub use steps::{
    BlockSchedule, exchanges_first, first_room_on_moments, has_row_side, is_support_growing,
    path_exchanges, reweights_on_state, room_on_path, room_on_rows, slab_pays,
};
