//! The choice of a method, with its thresholds: for a whole fit, and for the steps of its descent.

mod fit;
mod steps;

pub use fit::{MOST_COLUMNS, MOST_SHOWN_LEVELS, Method, Plan};
pub use steps::{
    has_row_side, largest_working_set, path_keeps_moments, path_pivots, pivots_first,
    reweights_on_state,
};
