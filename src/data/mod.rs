//! The caller's data, read in place: strided, by column, sparse, coded, weighted, with gaps.

mod batch;
mod dense;
mod encoding;
mod exact;
mod factorise;
mod fields;
mod indicators;
mod keys;
mod labels;
mod levels;
mod lookalikes;
mod namesakes;
mod rows;
mod sample;
mod sparse;
mod spelling;
mod survey;
mod table;
mod weights;

pub use batch::{Batch, Split};
pub use dense::Dense;
pub use encoding::Encoding;
pub use factorise::factorise;
pub use fields::{Dictionary, Field, Name, Source, days, level_of};
pub use indicators::{Indicators, Slot};
pub use keys::{IndexSet, Keys, NO_KEY, key_names, missing_label, sorted_keys};
pub use labels::{Columns, Extras, Label, check_order, column_label, listing, positions_of};
pub use levels::{Levels, Order};
pub use lookalikes::{Dialect, Evidence, Stage, vet};
pub use namesakes::Form;
pub use rows::Rows;
pub use sample::Sample;
pub use sparse::{Compressed, Indexes, Sparse};
pub use table::{Storage, Table};
pub use weights::largest_weight;
