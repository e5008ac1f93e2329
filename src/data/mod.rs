//! The caller's data, read in place: strided, by column, sparse, weighted, with gaps.

mod batch;
mod dense;
mod rows;
mod sample;
mod sparse;
mod table;

pub use batch::Batch;
pub use dense::Dense;
pub use rows::{Rows, largest_weight};
pub use sample::Sample;
pub use sparse::{Compressed, Indexes, Sparse};
pub use table::{Storage, Table, column_label};
