//! A fit for each group, or for each window. Sums only ever grow, so no row outside a fit bears on it.

mod ambiguity;
mod answers;
mod cohorts;
mod columns;
mod extents;
mod fits;
mod forecasts;
mod fringe;
mod general;
mod groups;
mod lines;
mod queue;
mod relations;
mod shared_fit;
mod single;
mod sliding;
mod solved;
mod suffixes;
mod survey;
mod systems;
mod windows;

pub use extents::{Rolling, Window};
pub use fits::Fits;
pub use groups::{GroupLines, fit_groups};
pub use windows::fit_rolling;
