//! The one descent loop, in `driver.rs`. The solvers differ only in their [`rule::Rule`] for a
//! step, and `rules.rs` picks one.

mod driver;
mod eliminating;
mod gradient;
mod l1;
mod minimise;
mod momentum;
mod newton;
mod newton_distance;
mod path;
mod quantile;
mod relaxation;
mod reweighted;
mod rule;
mod rules;
mod start;
mod stochastic;
mod stopping;
mod subproblem;
mod uniqueness;
mod wide;

pub use driver::Descent;
pub use eliminating::OnLevels;
pub use path::{AlphaRange, OnMoments, OnRows, PathSolver};
pub use quantile::Lockstep;
pub use reweighted::Reweighted;
pub use rule::{Rules, Solvable, for_targets};
pub use rules::{GivenRate, rules};
pub use start::starting_points;
pub use stopping::{StopReason, Stopping};
pub use uniqueness::unidentified;
pub use wide::{Refined, SmallerSide};
