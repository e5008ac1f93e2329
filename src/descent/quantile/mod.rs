//! The exact optimum of the check loss, which is that of a linear program.

mod interior_point;
mod preprocessing;
mod slab;
mod smoothed;
mod weighted;

pub use preprocessing::Preprocessing;
