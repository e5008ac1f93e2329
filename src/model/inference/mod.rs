//! How certain a fit is: errors, tests, intervals and each row's influence.
//!
//! The classical errors come from the state alone. The others take one more pass over the rows:
//! `scores.rs` makes it, `meat.rs` is what a model keeps of it, and `sandwich.rs` makes the errors.

mod clusters;
mod constant;
mod contrasts;
mod covariance;
mod design;
mod estimates;
mod homes;
mod influence;
mod interval;
mod meat;
mod notes;
mod sandwich;
mod score_sums;
mod scores;
mod serial;
mod summary;
mod totals;
mod wald;

pub(super) use covariance::{Covariance, NO_RESIDUAL};
pub use influence::Influence;
pub use interval::{Interval, IntervalKind, critical_t};
pub(super) use meat::Meat;
pub use score_sums::ScoreSums;
pub use summary::{Folded, Summary};
pub use wald::Wald;
