//! The model: its settings, what it has learned, and everything that can be asked of it.

mod calibration;
mod conformal;
mod contributions;
mod immutable;
mod linkage;
mod predict;
mod report;
mod steps;
mod stream;

pub use calibration::calibrate;
pub use conformal::Calibration;
pub use contributions::contributions;
pub use immutable::Model;
pub use predict::Metrics;
pub use report::Interval;
pub use steps::{Steps, feature_values, losses, optimum, target_values};
