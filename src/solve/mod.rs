//! The factored curvature: rank, solves and the inverse.
//!
//! Each type here starts empty, and `load` fills it in the memory that it already has. So a run of
//! small problems allocates only for the first.

mod cholesky;
mod dependence;
mod factor;
mod gram;
mod inverse;
mod least_norm;
mod rescue;
mod system;

pub use dependence::Dependence;
pub use factor::{Factor, Workspace};
pub use gram::Gram;
pub use inverse::Inverse;
pub use rescue::LEAST_SIGNAL;
pub use system::System;
