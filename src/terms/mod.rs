//! From the caller's columns to a model's features: a formula's terms, and gaps that are filled.
//!
//! `Expansion` says which features there are, and `Expansion::table` computes them as they are read.

mod contrasts;
mod crossing;
mod expansion;
mod faults;
mod feature;
mod inputs;
mod matching;
mod products;
mod profile;
mod program;
mod spline;
mod tables;

pub use expansion::Expansion;
pub use faults::check_kinds;
pub use feature::{Constituent, Feature, Part};
pub use inputs::{Inputs, Weigh};
pub use profile::{Profile, Profiles};
pub use spline::Spline;
pub use tables::{filled, targets};
