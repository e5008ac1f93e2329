//! Turns rows into columns, within the registers.

use pulp::Simd;

/// Deals the entries of `count` vectors, which start `stride` apart, round as many new ones.
/// That is a power of 2, and constant where this is inlined.
#[inline(always)]
pub(super) fn deal<S: Simd>(simd: S, values: &[f64], count: usize, stride: usize) -> [S::f64s; 8] {
    let mut vectors = [simd.splat_f64s(0.0); 8];
    for (i, vector) in vectors[..count].iter_mut().enumerate() {
        *vector = S::as_simd_f64s(&values[i * stride..][..S::F64_LANES]).0[0];
    }
    for _ in 0..count.ilog2() {
        let before = vectors;
        for i in 0..count / 2 {
            [vectors[i], vectors[i + count / 2]] = unzip(simd, [before[2 * i], before[2 * i + 1]]);
        }
    }
    vectors
}

/// The even entries of two vectors, and their odd ones.
#[inline(always)]
#[allow(unsafe_code)]
fn unzip<S: Simd>(_: S, pair: [S::f64s; 2]) -> [S::f64s; 2] {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{
            _mm256_permute4x64_pd as permute, _mm256_unpackhi_pd as odd,
            _mm256_unpacklo_pd as even, _mm512_permutex2var_pd as pick,
        };

        use bytemuck::cast;
        let [a, b] = pair;
        // SAFETY: vectors of 8 and 4 lanes exist only on the paths for AVX-512 and AVX2.
        unsafe {
            if S::F64_LANES == 8 {
                let evens = pick(cast(a), cast([0i64, 2, 4, 6, 8, 10, 12, 14]), cast(b));
                return cast([evens, pick(cast(a), cast([1i64, 3, 5, 7, 9, 11, 13, 15]), cast(b))]);
            } else if S::F64_LANES == 4 {
                return cast([
                    permute::<0xD8>(even(cast(a), cast(b))),
                    permute::<0xD8>(odd(cast(a), cast(b))),
                ]);
            }
        }
    }
    let mut unzipped = pair;
    let out: &mut [f64] = bytemuck::cast_slice_mut(&mut unzipped);
    for (i, &value) in bytemuck::cast_slice::<_, f64>(&pair).iter().enumerate() {
        out[i / 2 + i % 2 * S::F64_LANES] = value;
    }
    unzipped
}
