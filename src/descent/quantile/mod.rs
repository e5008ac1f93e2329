//! The exact optimum of the check loss, which is that of a linear program.

mod interior_point;
mod lockstep;
mod preprocessing;
mod slab;
mod smoothed;
mod weighted;

pub use lockstep::Lockstep;
