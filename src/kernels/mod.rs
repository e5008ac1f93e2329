//! Vector code, two-word arithmetic and threads. Nothing here knows of regression.

mod block;
mod cells;
mod exact_products;
mod prefetch;
mod products;
mod simd;
mod triangle;
mod two_word;
mod two_word_matrix;
mod workers;

pub use block::{Block, ColumnsMut};
pub use cells::{Cell, Cells, Term};
pub use exact_products::ExactProducts;
pub use prefetch::Prefetch;
pub use products::{Products, add_gram, dot};
pub use simd::{SimdPath, vectorised};
pub use triangle::Triangle;
pub use two_word::TwoWord;
pub use two_word_matrix::{TwoWordMatrix, TwoWordVec};
pub use workers::{Progress, Workers, chunks};
