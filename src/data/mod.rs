//! The caller's data, read in place: strided, by column, sparse, weighted, with gaps.

mod batch;
mod dense;
mod exact;
mod labels;
mod rows;
mod sample;
mod sparse;
mod table;

pub use batch::Batch;
pub use dense::Dense;
pub use labels::{Columns, Extras, Label, column_label, listing, positions_of};
pub use rows::{Rows, largest_weight};
pub use sample::Sample;
pub use sparse::{Compressed, Indexes, Sparse};
pub use table::{Storage, Table};
