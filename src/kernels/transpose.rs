//! Reads row-major data into columns, four rows by four columns at a time.
//!
//! Left to the compiler, with its bounds checks and scalar loads, this took as long as all the
//! multiplying on ten columns.
#![allow(unsafe_code)]

use std::any::TypeId;
use std::arch::x86_64::{
    __m256d, _mm_loadu_ps, _mm256_cvtps_pd, _mm256_loadu_pd, _mm256_permute2f128_pd,
    _mm256_storeu_pd, _mm256_sub_pd, _mm256_unpackhi_pd, _mm256_unpacklo_pd,
};

use ndarray::ArrayView2;

use super::{Cell, ColumnsMut, SimdPath};

const SIDE: usize = 4;

/// Writes `view[i, j] - origin[j]` if it can, and says whether it did.
pub fn read_squares<T: Cell>(view: ArrayView2<T>, origin: &[f64], out: &mut ColumnsMut) -> bool {
    let rows = view.nrows();
    let width = view.ncols();
    if rows < SIDE || width < SIDE || view.strides()[1] != 1 || !SimdPath::active().has_avx2() {
        return false;
    }
    assert!(origin.len() == width && out.values.len() >= (width - 1) * out.stride + rows);
    // SAFETY: the machine has AVX2, the rows are contiguous, and the sizes were checked above.
    unsafe { transpose(view, origin, out) };
    true
}

#[target_feature(enable = "avx2")]
unsafe fn transpose<T: Cell>(view: ArrayView2<T>, origin: &[f64], out: &mut ColumnsMut) {
    let (rows, width) = view.dim();
    let row_stride = view.strides()[0];
    let stride = out.stride;
    let source = view.as_ptr();
    let target = out.values.as_mut_ptr();
    // A few rows at a time keep both the reads and the writes within a few cache lines.
    for top in (0..rows).step_by(8 * SIDE) {
        for j in (0..width).step_by(SIDE) {
            // The last square overlaps the one before it, in place of a scalar tail.
            let j = j.min(width - SIDE);
            for i in (top..rows.min(top + 8 * SIDE)).step_by(SIDE) {
                let i = i.min(rows - SIDE);
                // SAFETY: i + SIDE <= rows and j + SIDE <= width, so each square is within the
                // view, the origin and the output.
                unsafe {
                    let origin = _mm256_loadu_pd(origin.as_ptr().add(j));
                    let corner = source.offset(i.cast_signed() * row_stride).add(j);
                    let line = |k: isize| load(corner.offset(k * row_stride), origin);
                    let columns = square([line(0), line(1), line(2), line(3)]);
                    for (k, column) in columns.into_iter().enumerate() {
                        _mm256_storeu_pd(target.add((j + k) * stride + i), column);
                    }
                }
            }
        }
    }
}

/// The columns of four rows.
#[inline]
#[target_feature(enable = "avx2")]
pub(super) fn square([a, b, c, d]: [__m256d; SIDE]) -> [__m256d; SIDE] {
    let even_top = _mm256_unpacklo_pd(a, b);
    let odd_top = _mm256_unpackhi_pd(a, b);
    let even_low = _mm256_unpacklo_pd(c, d);
    let odd_low = _mm256_unpackhi_pd(c, d);
    [
        _mm256_permute2f128_pd::<0x20>(even_top, even_low),
        _mm256_permute2f128_pd::<0x20>(odd_top, odd_low),
        _mm256_permute2f128_pd::<0x31>(even_top, even_low),
        _mm256_permute2f128_pd::<0x31>(odd_top, odd_low),
    ]
}

/// Four values from `first` on, which must all be readable, less their origins.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn load<T: Cell>(first: *const T, origin: __m256d) -> __m256d {
    // SAFETY: the caller vouches for the four values, and each cast is to their own type.
    unsafe {
        if TypeId::of::<T>() == TypeId::of::<f64>() {
            _mm256_sub_pd(_mm256_loadu_pd(first.cast()), origin)
        } else if TypeId::of::<T>() == TypeId::of::<f32>() {
            _mm256_sub_pd(_mm256_cvtps_pd(_mm_loadu_ps(first.cast())), origin)
        } else {
            bytemuck::cast(T::each_minus(first.cast::<[T; SIDE]>().read(), bytemuck::cast(origin)))
        }
    }
}
