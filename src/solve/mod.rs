//! The factored curvature: rank, solves and the inverse.

mod border;
mod cholesky;
mod contribution;
mod correction;
mod dependence;
mod direct;
mod echelon;
mod elimination;
mod equations;
mod factor;
mod factored;
mod gather;
mod gram;
mod inverse;
mod iterative;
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
mod ties;

pub use dependence::Dependence;
pub use direct::MOST_DENSE;
pub use elimination::Elimination;
pub use factor::{Factor, Workspace, clear_factor};
pub use factored::Factored;
pub use gram::Gram;
pub use inverse::Inverse;
pub use leverage::Leverage;
pub use network::{Member, Network};
pub use null_space::NullSpace;
pub use reduction::{Line, Reduction, Roles};
pub use refinement::{MOST_REFINEMENTS, is_last_correction, refine};
pub use rescue::LEAST_SIGNAL;
pub use side_by_side::{
    Additions, Change, Floats, FurtherRows, MOST_CONDITION, Pivot, SYSTEMS, SideBySide, UnitErrors,
    roots,
};
pub use system::System;
