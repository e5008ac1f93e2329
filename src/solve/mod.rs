//! The factored curvature: rank, solves and the inverse.

mod cholesky;
mod dependence;
mod elimination;
mod factor;
mod factored;
mod gather;
mod gram;
mod inverse;
mod least_norm;
mod leverage;
mod network;
mod null_space;
mod reduced;
mod reduction;
mod refinement;
mod rescue;
mod side_by_side;
mod system;

pub use dependence::Dependence;
pub use elimination::Elimination;
pub use factor::{Factor, Workspace, is_clear};
pub use factored::Factored;
pub use gram::Gram;
pub use inverse::Inverse;
pub use leverage::Leverage;
pub use network::Network;
pub use null_space::NullSpace;
pub use reduced::MOST_DENSE;
pub use reduction::{Line, Reduction, Roles};
pub use refinement::refine;
pub use rescue::LEAST_SIGNAL;
pub use side_by_side::{SYSTEMS, SideBySide};
pub use system::System;
