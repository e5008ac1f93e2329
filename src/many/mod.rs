//! A fit for each group, or for each window. Sums only ever grow, so no row outside a fit bears on it.

mod ambiguity;
mod columns;
mod fits;
mod general;
mod groups;
mod lines;
mod part;
mod queue;
mod solved;
mod survey;
mod windows;

pub use fits::Fits;
pub use groups::{GroupLines, fit_groups};
pub use windows::{Rolling, Window, fit_rolling};
