//! The saved format, which docs/saved-format.md describes. Every release must read every version
//! that an earlier one wrote: tests/fixtures holds files of each.

mod answer;
mod convert;
mod file;
mod floats;
mod header;
mod meat;
mod migrate;
mod origin;
mod state;

pub use file::{check_prefix, from_bytes, to_bytes};
