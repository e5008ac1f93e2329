//! The model: its settings, what it has learned, and everything that can be asked of it.
//!
//! Its methods are in `learned.rs`, `fit.rs`, `stream.rs`, `steps.rs`, `predict.rs`,
//! `contributions.rs`, `calibration.rs` and `report.rs`.

mod answer;
mod calibration;
mod contributions;
mod epoch;
mod findings;
mod fit;
mod forgetting;
mod learned;
mod linkage;
mod plan;
mod predict;
mod problem;
mod redundancy;
mod report;
mod run;
mod shortcomings;
mod steps;
mod stream;
mod two_stage;
mod working;

pub use answer::{Anchor, Fit};
pub use calibration::Calibration;
pub use learned::{Learned, Model};
pub use plan::{MOST_COLUMNS, Plan};
pub use predict::Metrics;
pub use redundancy::Redundancy;
pub use report::Interval;
pub use steps::Steps;

pub use working::Working;
