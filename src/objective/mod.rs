//! What the descent minimises: half the weighted mean [`Loss`] of the residuals, plus a
//! [`Penalty`]. A [`Source`], the moments or the rows, works out the first part and its gradient.

mod check;
mod context;
mod coordinates;
mod curvature;
mod distance;
mod fixed_sum;
mod from_moments;
mod from_rows;
mod huber;
mod loss;
mod medians;
mod penalised;
mod penalty;
mod point;
mod precise;
mod residuals;
mod row_weights;
mod scaled_penalty;
mod source;
mod standardisation;

pub use check::Check;
pub use context::Context;
pub use coordinates::Coordinates;
pub use distance::NEAR;
pub use from_moments::FromMoments;
pub use from_rows::{FromRows, SquaredRows};
pub use huber::{Huber, TUNING};
pub use loss::{Loss, RobustLoss, Squared};
pub use medians::median;
pub use penalised::Objective;
pub use penalty::{Face, Penalty};
pub use point::{FinePoint, Point};
pub use residuals::{Residuals, average_scores};
pub use row_weights::RowWeights;
pub use source::{Position, Source};
pub use standardisation::Standardisation;
