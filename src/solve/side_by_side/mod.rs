//! Small normal equations, solved several at once. Each entry has a lane for every system.

mod additions;
mod bundle;
mod equations;
mod errors;
mod further;
mod panels;
mod pending;
mod root;
mod sandwiches;

pub use additions::{Additions, Change};
pub use equations::{MOST_CONDITION, Pivot, SideBySide};
pub use errors::UnitErrors;
pub use further::FurtherRows;
pub use panels::{Floats, SYSTEMS, roots};
