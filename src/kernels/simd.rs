//! The choice of vector instructions, made once at run time.

use std::sync::LazyLock;

use pulp::{Arch, Simd, WithSimd};

/// A set of vector instructions that this machine can run.
#[derive(Clone, Copy, Debug)]
pub struct SimdPath {
    pub name: &'static str,
    arch: Arch,
}

static ACTIVE: LazyLock<SimdPath> = LazyLock::new(|| {
    let paths = SimdPath::available();
    let wanted = std::env::var("GRADFIT_SIMD").unwrap_or_default();
    *paths.iter().find(|path| path.name == wanted).unwrap_or(&paths[0])
});

impl SimdPath {
    /// The paths that this machine can run, widest first.
    pub fn available() -> Vec<Self> {
        let candidates = [
            #[cfg(target_arch = "x86_64")]
            ("avx512", pulp::x86::V4::try_new().map(Arch::V4)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", pulp::x86::V3::try_new().map(Arch::V3)),
            #[cfg(target_arch = "aarch64")]
            ("neon", pulp::aarch64::Neon::try_new().map(Arch::Neon)),
            ("portable", Some(Arch::Scalar)),
        ];
        candidates.into_iter().filter_map(|(name, arch)| Some(Self { name, arch: arch? })).collect()
    }

    /// The widest path, unless `GRADFIT_SIMD` names another of the available ones.
    pub fn active() -> Self {
        *ACTIVE
    }

    #[inline(always)]
    pub(super) fn run<Kernel: WithSimd>(self, kernel: Kernel) -> Kernel::Output {
        self.arch.dispatch(kernel)
    }

    /// This path, or a narrower one if so few values would leave its vectors half empty.
    pub(super) fn for_rows_of(self, values: usize) -> Self {
        match (self.arch, values) {
            #[cfg(target_arch = "x86_64")]
            (Arch::V4(simd), ..=4) => Self { name: "avx2", arch: Arch::V3(*simd) },
            _ => self,
        }
    }

    pub(super) fn lanes(self) -> usize {
        self.run(Measure).lanes
    }

    pub(super) fn registers(self) -> usize {
        self.run(Measure).registers
    }

    #[cfg(target_arch = "x86_64")]
    pub(super) fn has_avx2(self) -> bool {
        matches!(self.arch, Arch::V3(_) | Arch::V4(_))
    }
}

struct Sizes {
    lanes: usize,
    registers: usize,
}

struct Measure;

impl WithSimd for Measure {
    type Output = Sizes;

    fn with_simd<S: Simd>(self, _: S) -> Sizes {
        Sizes { lanes: S::F64_LANES, registers: S::REGISTER_COUNT }
    }
}

/// Compiles plain loops once for each path and runs the active one.
/// The closure must be `#[inline(always)]`, or it is compiled for the baseline alone.
#[inline(always)]
pub fn vectorised<R>(loops: impl FnOnce() -> R) -> R {
    SimdPath::active().run(loops)
}

/// Knuth's two-sum in each lane: `a + b`, and what its rounding lost.
#[inline(always)]
pub(super) fn two_sum<S: Simd>(simd: S, a: S::f64s, b: S::f64s) -> (S::f64s, S::f64s) {
    let sum = simd.add_f64s(a, b);
    let from_b = simd.sub_f64s(sum, a);
    let from_a = simd.sub_f64s(sum, from_b);
    (sum, simd.add_f64s(simd.sub_f64s(a, from_a), simd.sub_f64s(b, from_b)))
}
