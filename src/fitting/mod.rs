//! From rows or a state to an answer and its errors. A model, a group and a window are each one `Learned`.

mod answer;
mod epoch;
mod errors;
mod findings;
mod forgetting;
mod guard;
mod learned;
mod optimiser;
mod problem;
mod redundancy;
mod shortcomings;
mod solve;
mod stages;
mod summary;
mod whole;
mod working;

pub use answer::{Anchor, Fit};
pub use epoch::epoch_on;
pub use learned::Learned;
pub use optimiser::AnyOptimiser;
pub use problem::{AnyProblem, Brief};
pub use redundancy::Redundancy;
pub use shortcomings::shortcomings;
pub use working::working_settings;
