//! Vector code, two-word arithmetic and threads. Nothing here knows of regression.

mod block;
mod cells;
mod exact_products;
mod pair;
mod panels;
mod prefetch;
mod products;
mod simd;
mod sums;
#[cfg(target_arch = "x86_64")]
mod transpose;
mod triangle;
mod two_word;
mod two_word_matrix;
mod workers;

pub use block::{Block, ColumnsMut};
pub use cells::{Cell, Cells};
pub use exact_products::ExactProducts;
pub use prefetch::Prefetch;
pub use products::{Products, dot};
pub use simd::{SimdPath, vectorised};
pub use sums::Term;
pub use triangle::Triangle;
pub use two_word::TwoWord;
pub use two_word_matrix::{TwoWordMatrix, TwoWordVec};
pub use workers::{Progress, Workers, chunks};
