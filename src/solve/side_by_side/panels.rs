//! The arithmetic of the lanes, and the one product that takes the time: four rows by a vector.

use std::ops::Range;

use crate::error::Result;
use crate::kernels::{Lanes, Workers, row_start, vectorised};

pub const SYSTEMS: usize = 8;
/// So many rows of a padded triangle have one length.
pub const PANEL: usize = 4;

pub type Floats = [f64; SYSTEMS];
pub type Entry = Lanes<SYSTEMS>;

/// An entry without its low words.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Rounded(Floats);

/// One word, or two.
pub trait Precision: Copy {
    const ZERO: Self;
    const ONE: Self;
    /// A sum that keeps this share of its terms has about nine digits.
    const LEAST_SHARE: f64;

    fn of(entry: Entry) -> Self;
    fn rounded(self) -> Floats;
    fn times(self, other: Self) -> Self;
    /// Two words may overlap afterwards, which the other methods allow for.
    fn less_product(self, a: Self, b: Self) -> Self;
}

impl Precision for Rounded {
    const ZERO: Self = Self([0.0; SYSTEMS]);
    const ONE: Self = Self([1.0; SYSTEMS]);
    const LEAST_SHARE: f64 = 1e-6;

    #[inline(always)]
    fn of(entry: Entry) -> Self {
        Self(entry.hi)
    }

    #[inline(always)]
    fn rounded(self) -> Floats {
        self.0
    }

    #[inline(always)]
    fn times(mut self, other: Self) -> Self {
        for lane in 0..SYSTEMS {
            self.0[lane] *= other.0[lane];
        }
        self
    }

    #[inline(always)]
    fn less_product(mut self, a: Self, b: Self) -> Self {
        for lane in 0..SYSTEMS {
            self.0[lane] = (-a.0[lane]).mul_add(b.0[lane], self.0[lane]);
        }
        self
    }
}

impl Precision for Entry {
    const ZERO: Self = Self::ZERO;
    const ONE: Self = Self { hi: [1.0; SYSTEMS], ..Self::ZERO };
    const LEAST_SHARE: f64 = 1e-21;

    #[inline(always)]
    fn of(entry: Entry) -> Self {
        entry
    }

    #[inline(always)]
    fn rounded(mut self) -> Floats {
        for lane in 0..SYSTEMS {
            self.hi[lane] += self.lo[lane];
        }
        self.hi
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self * other
    }

    #[inline(always)]
    fn less_product(self, a: Self, b: Self) -> Self {
        Self::from_fn(
            #[inline(always)]
            |lane| self.lane(lane).plus_product_loosely(-a.lane(lane), b.lane(lane)),
        )
    }
}

/// Of an entry in a padded triangle.
#[inline(always)]
pub fn place(i: usize, j: usize) -> usize {
    PANEL * row_start(i) + j
}

/// The first row of each panel.
#[inline(always)]
pub fn tops(rows: usize) -> impl Iterator<Item = usize> {
    (0..rows.div_ceil(PANEL)).map(|panel| panel * PANEL)
}

/// Runs for each row of a panel. Written out, their sums stay in registers.
#[inline(always)]
pub fn each_row<Value>(mut value: impl FnMut(usize) -> Value) -> [Value; PANEL] {
    [value(0), value(1), value(2), value(3)]
}

/// Some columns of the rows from `top` on, in a padded triangle.
#[inline(always)]
pub fn panel(triangle: &[Entry], top: usize, columns: Range<usize>) -> [&[Entry]; PANEL] {
    let length = top + PANEL;
    let rows = &triangle[place(top, 0)..][..PANEL * length];
    each_row(
        #[inline(always)]
        |row| &rows[row * length..][columns.clone()],
    )
}

/// Takes from each sum the product of its row with the vector.
#[inline(always)]
pub fn less_products<Stored: Copy, Number: Precision>(
    mut sums: [Number; PANEL],
    rows: [&[Stored]; PANEL],
    read: impl Fn(Stored) -> Number,
    vector: impl Iterator<Item = Number>,
) -> [Number; PANEL] {
    let [first, second, third, fourth] = rows;
    let entries = first.iter().zip(second).zip(third).zip(fourth);
    for ((((&a, &b), &c), &d), factor) in entries.zip(vector) {
        sums[0] = sums[0].less_product(read(a), factor);
        sums[1] = sums[1].less_product(read(b), factor);
        sums[2] = sums[2].less_product(read(c), factor);
        sums[3] = sums[3].less_product(read(d), factor);
    }
    sums
}

#[inline(always)]
pub fn roots(mut values: Floats) -> Floats {
    for own in &mut values {
        *own = own.sqrt();
    }
    // Seen through, they would be taken one at a time.
    std::hint::black_box(values)
}

/// Writes the lanes in which `wanted` is not 0.
#[inline(always)]
pub fn write_lanes(out: &mut Floats, values: Floats, wanted: &Floats) {
    for lane in 0..SYSTEMS {
        out[lane] = if wanted[lane] == 0.0 { out[lane] } else { values[lane] };
    }
}

/// Looks for an interrupt before some rows or columns of a long loop. Small systems never reach one.
#[inline(always)]
pub fn check_before(line: usize, workers: &Workers) -> Result<()> {
    const LINES_BETWEEN_CHECKS: usize = 16;
    if line > 0 && line.is_multiple_of(LINES_BETWEEN_CHECKS) { workers.check() } else { Ok(()) }
}

/// With a constant size, the short loops unroll.
#[inline(always)]
pub fn with_size<T>(size: usize, mut loops: impl FnMut(usize) -> T) -> T {
    vectorised(
        #[inline(always)]
        || match size {
            2 => loops(2),
            3 => loops(3),
            4 => loops(4),
            5 => loops(5),
            6 => loops(6),
            _ => loops(size),
        },
    )
}
