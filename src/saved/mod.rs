//! The saved format. A pickle holds the same bytes, with any splitter for `cv` beside them.
//!
//! Numbers are little-endian, and the integers unsigned.
//!
//! | bytes | content |
//! |---|---|
//! | 8 | the magic bytes `\x89GRADFIT` |
//! | 4 | the format's version |
//! | 8 | the length of the whole file |
//! | 8 | the length of the header |
//! | as stated | the [`header::Header`], in UTF-8 JSON |
//! | 8 each | the float64 arrays |
//! | 4 | the CRC-32 of everything before it |
//!
//! The arrays follow the parts that the header has, in this order: its [`state`], each fold's state,
//! the [`answer`], its [`meat`], each working fit's state and meat, the memory's state, and the
//! calibration.
//!
//! Every release must read every version that an earlier one wrote. To change the format, give the
//! new field a default for the earlier files, raise the version, and add a file and a pickle to
//! tests/fixtures. The fixtures there are never remade.

mod answer;
mod convert;
mod file;
mod floats;
mod header;
mod learned;
mod meat;
mod migrate;
mod state;
mod transform;

pub use file::{check_prefix, from_bytes, to_bytes};
