//! The columns of a model: what each of X's is, and which coefficients it gets.

mod checks;
mod coding;
mod kinds;
mod moves;
mod schema;

pub use checks::{check_shape, whole_schema};
pub use coding::Coding;
pub use moves::Orders;
pub use schema::{Kind, Schema, Target};
