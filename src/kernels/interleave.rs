//! Lays several sequences of two-word numbers side by side.

use super::{Lanes, Quad};

/// Gives each sequence a lane: entry `k` of `out` gets the `k`th number of each. They come in fours.
pub fn interleave<const N: usize>(sequences: [&[Quad]; N], out: &mut [Lanes<N>]) {
    const { assert!(N.is_multiple_of(4)) };
    let out = &mut out.as_chunks_mut::<4>().0[..sequences[0].len()];
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    if super::SimdPath::active().has_avx2() {
        // SAFETY: the machine has AVX2.
        return unsafe { by_squares(sequences, out) };
    }
    for (lane, sequence) in sequences.into_iter().enumerate() {
        for (entries, quad) in out.iter_mut().zip(sequence) {
            for (j, entry) in entries.iter_mut().enumerate() {
                entry.set(lane, quad.lane(j));
            }
        }
    }
}

/// Left to the compiler, each word would be moved by itself.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn by_squares<const N: usize>(sequences: [&[Quad]; N], out: &mut [[Lanes<N>; 4]]) {
    use bytemuck::cast;

    use super::transpose::square;

    for (part, four) in sequences.as_chunks::<4>().0.iter().enumerate() {
        let quads = four[0].iter().zip(four[1]).zip(four[2]).zip(four[3]);
        for (entries, (((a, b), c), d)) in out.iter_mut().zip(quads) {
            let highs = square(cast([a.hi, b.hi, c.hi, d.hi]));
            let lows = square(cast([a.lo, b.lo, c.lo, d.lo]));
            for j in 0..4 {
                entries[j].hi.as_chunks_mut::<4>().0[part] = cast(highs[j]);
                entries[j].lo.as_chunks_mut::<4>().0[part] = cast(lows[j]);
            }
        }
    }
}
