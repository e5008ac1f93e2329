//! The methods for a penalty with kinks: an L1 term, or bounds.

mod active_set;
mod face;
mod face_newton;
mod lawson_hanson;
mod working_set;

pub use active_set::ActiveSet;
pub use face::{Breakpoint, first_breakpoint, project};
pub use lawson_hanson::{LawsonHanson, PassiveSet};
pub use working_set::{Rounds, descend_on_working_sets, working_set};
