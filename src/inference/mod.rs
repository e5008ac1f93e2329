//! How certain a fit is: errors, tests, intervals and each row's influence.
//!
//! Classical errors come from the factored system alone, in `covariance.rs`. The others read the rows
//! again: `pass.rs` says what to sum, `meat.rs` is what a model keeps, and `errors.rs` makes the sandwich.

mod audit;
mod bridges;
mod calendar;
mod centred;
mod clusters;
mod combinations;
mod confined;
mod covariance;
mod derived;
mod design;
mod errors;
mod estimable;
mod forgetting;
mod hypotheses;
mod influence;
mod interval;
mod leave_out;
mod level_products;
mod level_scores;
mod leverage;
mod linearised;
mod meat;
mod names;
mod nesting;
mod notes;
mod outline;
mod pass;
mod products;
mod restrictions;
mod score_rows;
mod scores;
mod serial;
mod shares;
mod statistics;
mod submodels;
mod summary;
mod tally;
mod terms;
mod timeline;
mod totals;
mod wald;

pub use covariance::{Covariance, NO_RESIDUAL, Optimum};
pub use derived::{Ancestor, Derivation};
pub use design::Design;
pub use errors::Inference;
pub use estimable::null_reach;
#[cfg(feature = "python")]
pub use hypotheses::Subject;
pub use hypotheses::{Estimate, Hypothesis, Weights};
pub use influence::Influence;
pub use interval::{IntervalKind, NewRows, check_coverage, critical_t};
pub use level_products::LevelProducts;
pub use linearised::{Fitted, Heavy, Linearised, common_meat};
pub use meat::{Cause, Meat, Panel};
pub use outline::Outline;
pub use pass::{ErrorPass, ErrorSums, Next};
pub use statistics::{Sargan, Wald};
pub use summary::{Folded, Summary};
pub use terms::ReportedTerm;
