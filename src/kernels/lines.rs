//! Columns of float64 that a kernel reads in place.

use pulp::Simd;

/// The vectors of each column that are taken together.
pub(super) const DEPTH: usize = 4;

/// The values that are loaded at once from a row.
pub(super) const LOADED_COLUMNS: usize = 4;

pub enum Lines<'a> {
    Columns(Vec<&'a [f64]>),
    /// All but the last column by row, and then the last.
    Rows {
        by_row: &'a [f64],
        last: &'a [f64],
    },
}

impl Lines<'_> {
    /// `N` of the columns from `first` on, and `DEPTH` vectors of each from `row` on.
    #[inline(always)]
    pub(super) fn load<S: Simd, const N: usize>(
        &self,
        simd: S,
        row: usize,
        first: usize,
        width: usize,
    ) -> [[S::f64s; DEPTH]; N] {
        let mut out = [[simd.splat_f64s(0.0); DEPTH]; N];
        match self {
            Self::Columns(columns) => {
                for (out, column) in out.iter_mut().zip(&columns[first..][..N]) {
                    *out = vectors::<S>(column, row);
                }
            }
            Self::Rows { by_row, last } => {
                let stride = width - 1;
                let by_row = &by_row[row * stride + first..];
                let by_row = &by_row[..(DEPTH * S::F64_LANES - 1) * stride + LOADED_COLUMNS];
                for k in 0..DEPTH {
                    let columns = four_columns(simd, &by_row[k * S::F64_LANES * stride..], stride);
                    for i in 0..N {
                        out[i][k] = columns[i];
                    }
                }
                if first + N == width {
                    out[N - 1] = vectors::<S>(last, row);
                }
            }
        }
        out
    }
}

#[inline(always)]
fn vectors<S: Simd>(column: &[f64], row: usize) -> [S::f64s; DEPTH] {
    S::as_simd_f64s(&column[row..][..DEPTH * S::F64_LANES]).0.as_chunks().0[0]
}

/// Four neighbouring columns, of as many rows as a vector has lanes. The rows start `stride` apart.
#[inline(always)]
#[allow(unsafe_code)]
fn four_columns<S: Simd>(simd: S, by_row: &[f64], stride: usize) -> [S::f64s; 4] {
    let by_row = &by_row[..(S::F64_LANES - 1) * stride + LOADED_COLUMNS];
    // SAFETY: vectors of 8 and 4 lanes exist only on the paths for AVX-512 and AVX2.
    // The slice holds four values from the start of each lane's row.
    #[cfg(target_arch = "x86_64")]
    match S::F64_LANES {
        8 => return bytemuck::cast(unsafe { x86::of_eight_rows(by_row.as_ptr(), stride) }),
        4 => return bytemuck::cast(unsafe { x86::of_four_rows(by_row.as_ptr(), stride) }),
        _ => (),
    }
    let mut columns = [simd.splat_f64s(0.0); 4];
    for (i, value) in bytemuck::cast_slice_mut(&mut columns).iter_mut().enumerate() {
        *value = by_row[i % S::F64_LANES * stride + i / S::F64_LANES];
    }
    columns
}

/// Each half of a vector is loaded from its own row, which spares a round of shuffles.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::{
        __m256d, __m512d, _mm256_loadu_pd, _mm256_loadu2_m128d, _mm256_unpackhi_pd,
        _mm256_unpacklo_pd, _mm512_castpd256_pd512, _mm512_insertf64x4, _mm512_shuffle_f64x2,
        _mm512_unpackhi_pd, _mm512_unpacklo_pd,
    };

    #[inline(always)]
    pub unsafe fn of_eight_rows(first: *const f64, stride: usize) -> [__m512d; 4] {
        // SAFETY: the caller vouches for AVX-512, and for four values in each of eight rows.
        unsafe {
            let top = two_rows(first, stride);
            let second = two_rows(first.add(stride), stride);
            let fifth = two_rows(first.add(4 * stride), stride);
            let sixth = two_rows(first.add(5 * stride), stride);
            let even = [_mm512_unpacklo_pd(top, second), _mm512_unpacklo_pd(fifth, sixth)];
            let odd = [_mm512_unpackhi_pd(top, second), _mm512_unpackhi_pd(fifth, sixth)];
            [
                _mm512_shuffle_f64x2::<0x88>(even[0], even[1]),
                _mm512_shuffle_f64x2::<0x88>(odd[0], odd[1]),
                _mm512_shuffle_f64x2::<0xDD>(even[0], even[1]),
                _mm512_shuffle_f64x2::<0xDD>(odd[0], odd[1]),
            ]
        }
    }

    /// Four values of this row, and then of the next but one.
    #[inline(always)]
    unsafe fn two_rows(first: *const f64, stride: usize) -> __m512d {
        // SAFETY: as for `of_eight_rows`.
        unsafe {
            let low = _mm512_castpd256_pd512(_mm256_loadu_pd(first));
            _mm512_insertf64x4::<1>(low, _mm256_loadu_pd(first.add(2 * stride)))
        }
    }

    #[inline(always)]
    pub unsafe fn of_four_rows(first: *const f64, stride: usize) -> [__m256d; 4] {
        // SAFETY: the caller vouches for AVX2, and for four values in each of four rows.
        unsafe {
            let row = |i: usize| first.add(i * stride);
            let left = [_mm256_loadu2_m128d(row(2), row(0)), _mm256_loadu2_m128d(row(3), row(1))];
            let right = [
                _mm256_loadu2_m128d(row(2).add(2), row(0).add(2)),
                _mm256_loadu2_m128d(row(3).add(2), row(1).add(2)),
            ];
            [
                _mm256_unpacklo_pd(left[0], left[1]),
                _mm256_unpackhi_pd(left[0], left[1]),
                _mm256_unpacklo_pd(right[0], right[1]),
                _mm256_unpackhi_pd(right[0], right[1]),
            ]
        }
    }
}
