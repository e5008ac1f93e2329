//! Small normal equations, solved several at once. Each entry has a lane for every system.

mod equations;
mod errors;
mod panels;
mod root;
mod sandwiches;

pub use equations::{MOST_CONDITION, Pivot, SideBySide};
pub use errors::UnitErrors;
pub use panels::{Floats, SYSTEMS, roots};
