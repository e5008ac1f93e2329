//! The caller's data, read in place: strided, by column, sparse, coded, weighted, with gaps.

mod batch;
mod codes;
mod dense;
mod encoding;
mod exact;
mod fields;
mod gaps;
mod indicators;
mod keys;
mod labels;
mod levels;
mod lookalikes;
mod name_map;
mod names;
mod namesakes;
mod order;
mod pile;
mod rows;
mod sample;
mod sparse;
mod spelling;
mod survey;
mod view;
mod weights;

pub use crate::label::Label;
pub use batch::{Batch, Split};
#[cfg(feature = "python")]
pub use codes::Codes;
pub use codes::{IndexSet, NO_KEY};
pub use dense::Dense;
pub use fields::{Dictionary, Field, Form, Source, check_zones, days, level_of};
pub use gaps::Gaps;
pub use indicators::{Indicators, Slot};
pub use keys::{Keys, key_names, missing_label, sorted_keys};
pub use labels::{Columns, Extras, check_order, column_label, listing, positions_of};
pub use levels::Levels;
pub use lookalikes::{Dialect, Evidence, Stage, vet};
pub use name_map::{Name, NameMap};
pub use order::Order;
pub use pile::Pile;
pub use rows::Rows;
pub use sample::Sample;
pub use sparse::{Compressed, Indexes, Sparse};
pub use view::{Encoding, Storage, Table};
pub use weights::WeightExtremes;
