//! The state, which is all that squared loss needs of the rows, and the passes that gather it.

mod backlog;
mod by_level;
mod census;
mod columns;
mod forgetting;
mod gather;
mod judge;
mod layout;
mod level_pass;
mod links;
mod moments;
mod padding;
mod parts;
mod passes;
mod residuals;
mod retained;
mod rounding;
mod running;
mod sets;

mod sorted_rows;
mod sums;

pub use backlog::{Backlog, BatchState};
pub use by_level::{LevelSums, State};
pub use census::Census;
pub use columns::Shear;
pub use forgetting::{Aged, Ages, Clock, Decayed, Decays, Memory};
pub use gather::{SMALLEST_MAGNITUDE, check_magnitude};
pub use layout::{Column, Layout};
pub use links::{Link, Links, owned_pairs, owns};
pub use moments::Moments;
pub use parts::Partition;
pub use passes::{raw_products, rough_products};
pub use retained::{Retained, RetainedRows};
pub use rounding::{RESOLUTION, Rounding};
pub use running::{Reader, Running};
pub use sets::ConnectedSets;
pub use sums::Moves;
