//! The caller's data, read in place: strided, by column, sparse, coded, weighted, with gaps.

mod batch;
mod codes;
mod computed;
mod dates;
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
mod single_row;
mod sparse;
mod spelling;
mod survey;
mod view;
mod weights;

pub use batch::{Batch, Split};
pub use codes::{Codes, IndexSet, NO_KEY};
pub use computed::{Compute, Selection, TableBuilder};
pub use dense::Dense;
pub use fields::{Dictionary, Field, Form, Provenance, check_zones, days, level_of, place_among};
pub use gaps::Gaps;
pub use indicators::{Indicators, Slot};
pub use keys::{KeyReader, key_names, missing_label, sorted_keys};
pub use labels::{
    Columns, Extras, check_order, column_label, from_either_end, label_or_number, listing,
    positions_of,
};
pub use levels::Levels;
pub use lookalikes::{Evidence, Stage, vet};
pub use name_map::{Name, NameMap};
pub use names::GAP_LEVEL;
pub use order::Order;
pub use pile::Pile;
pub use rows::Rows;
pub use sample::Sample;
pub use single_row::SingleRow;
pub use sparse::{Compressed, Indexes, Sparse};
pub use view::{Encoding, Storage, Table};
pub use weights::WeightExtremes;

pub use crate::label::Label;
