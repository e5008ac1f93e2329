//! The columns of a model: what each of X's is, and which coefficients it gets.

mod checks;
mod coding;
mod constraints;
mod expanded;
mod kinds;
mod moves;
mod repeated;
mod schema;
mod transform;

pub use checks::{check_shape, refuse_constrained_levels, refuse_instruments, whole_schema};
pub use coding::Coding;
pub use expanded::Expanded;
pub use moves::Orders;
pub use schema::{Kind, Schema, Target, Transform};
pub use transform::require_parts;
