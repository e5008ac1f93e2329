//! Vector code, two-word arithmetic, distributions and threads. Nothing here knows of regression.

#[cfg(feature = "python")]
mod arrow;
mod band_product;
mod block;
mod cell;
mod cells;
mod counting_sort;
mod crew;
mod dense;
mod disjoint_sets;
mod distributions;
mod exact_products;
mod exponential;
#[cfg(all(target_os = "linux", feature = "python", not(test)))]
mod huge_pages;
mod interleave;
mod lanes;
mod lines;
mod narrow;
mod padded;
mod prefetch;
mod products;
mod rounded_cholesky;
mod scatter;
mod select;
mod short_rows;
mod simd;
mod slivers;
mod sparse_cholesky;
mod sums;
mod tracks;
#[cfg(target_arch = "x86_64")]
mod transpose;
mod triangle;
mod two_word;
mod two_word_matrix;
mod two_word_vec;
mod updated_cholesky;
mod workers;

#[cfg(feature = "python")]
pub use arrow::{Text, TextChunk, TextColumn};
pub use block::{Aligned, Block, ColumnsMut};
pub use cell::{Cell, Precision};
pub use cells::Cells;
pub use counting_sort::{CountingSort, KeyCounts};
pub use dense::{Eigen, bands, gram_of_lower, lower_product, multiply, product, subtract_product};
pub use disjoint_sets::DisjointSets;
pub use distributions::{chi_squared_tail, critical_t, f_tail, normal_quantile, two_sided_p};
pub use exact_products::ExactProducts;
pub use exponential::exponential;
pub use interleave::interleave;
pub use lanes::{Lanes, Quad, row_start};
pub use lines::Lines;
pub use narrow::Narrow;
pub use padded::{ColumnRun, PaddedRows, plus};
pub use prefetch::{Prefetch, fetch_entry, fetch_slot_ahead};
pub use products::{Products, dot};
pub use rounded_cholesky::RoundedCholesky;
pub use scatter::Scatter;
pub use select::{order_statistics, positions};
pub use simd::{SimdPath, vectorised};
pub use sparse_cholesky::SparseCholesky;
pub use sums::{Summand, largest_size, sum, sum_over};
pub use triangle::Triangle;
pub use two_word::TwoWord;
pub use two_word_matrix::TwoWordMatrix;
pub use two_word_vec::{TwoWordSlice, TwoWordVec, TwoWords};
pub use updated_cholesky::{UpdatedCholesky, add_scaled_rows};
pub use workers::{Progress, Workers, chunks};

/// The entries of an owned vector, or of a row of an owned matrix.
#[inline(always)]
pub fn contiguous<'a, T: 'a>(vector: impl Into<ndarray::ArrayView1<'a, T>>) -> &'a [T] {
    vector.into().to_slice().expect("our own arrays are held by row")
}
