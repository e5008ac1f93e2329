//! The exact optimum of the check loss, which is that of a linear program.

mod band;
mod interior_point;
mod rule;
mod smoothed;
mod weighted;

pub use rule::Banded;
