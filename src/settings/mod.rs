//! What the user asked for, and the checks on it.

mod bounds;
mod checks;
mod clashes;
mod lags;
mod quantiles;
mod values;

pub use bounds::{Bounds, Constraint, Limits};
pub use quantiles::Quantiles;
pub use values::{
    Choice, Cov, Halflife, Init, Loss, Missing, Reading, Settings, Solver, Tolerance, Unseen,
};
