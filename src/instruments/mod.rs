//! Two-stage least squares, from one state.
//!
//! Let V be the endogenous columns' residuals on the instruments and the other columns, and β their
//! coefficients. With E − V in place of those columns, and y − Vβ in place of y, least squares has the
//! coefficients, the residuals and the scores of two-stage least squares. So the second stage is an
//! ordinary fit, on a state and on rows that are changed in that way.

mod projection;
mod report;
mod rows;
mod stages;

pub use stages::Stages;
