//! The methods that work from the rows, for tables whose moments would be too large or too slow.

mod conjugate;
mod exact_block;
mod monitored;
mod preconditioner;
mod refined;
mod row_side;
mod screened;
mod smaller_side;
mod verified;

pub use monitored::Monitored;
pub use preconditioner::Preconditioner;
pub use refined::Refined;
pub use screened::Screened;
pub use smaller_side::SmallerSide;
pub use verified::Verified;
