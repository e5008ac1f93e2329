//! Small normal equations, solved several at once in two words.
//!
//! It doesn't pivot, so it gives no rank. Its unit errors show whether that could matter.

use std::array::from_fn;

use crate::kernels::{Lanes, TwoWord, vectorised};

pub const SYSTEMS: usize = 8;
type Entry = Lanes<SYSTEMS>;
pub type Floats = [f64; SYSTEMS];

/// Each entry has a lane for every system.
pub struct SideBySide {
    size: usize,
    /// The matrix's lower triangle by row, and then two more rows: the target's products, and a
    /// contrast. Solving leaves the factor, with its diagonal inverted, and those two whitened.
    rows: Vec<Entry>,
    /// The inverse of the factor, by column.
    root: Vec<Floats>,
    pub coef: Vec<Entry>,
    /// The square roots of the inverse's diagonal.
    pub unit_errors: Vec<Floats>,
    /// The target's squares that the first column explains, and that the others do.
    pub explained: [Entry; 2],
    /// The contrast of the coefficients, and its variance.
    pub contrast: [Entry; 2],
}

/// The variances `A⁻¹BA⁻¹` of each system's solution, for some B. It is worked in float64.
pub struct Sandwiches {
    /// B's lower triangle, in rows of the systems' size.
    middle: Vec<Floats>,
    solution: Vec<Floats>,
    /// The roots of those of each coefficient, and then of the contrast. NaN where float64 has cost too many digits.
    pub unit_errors: Vec<Floats>,
    /// That of `A⁻¹B`.
    pub trace: Floats,
}

#[inline(always)]
fn plus_product(sum: Floats, a: Floats, b: Floats) -> Floats {
    from_fn(
        #[inline(always)]
        |lane| sum[lane] + a[lane] * b[lane],
    )
}

/// Visits the entries of the systems' rows, up to this many.
#[inline(always)]
fn transpose<const N: usize>(
    rows: &[&[Lanes<N>]; SYSTEMS],
    count: usize,
    mut visit: impl FnMut(usize, Entry),
) {
    for run in 0..count.div_ceil(N) {
        let mut runs = [&rows[0][run]; SYSTEMS];
        for (own, row) in runs.iter_mut().zip(rows) {
            *own = &row[run];
        }
        for j in 0..N {
            if N * run + j < count {
                visit(
                    N * run + j,
                    Entry::from_fn(
                        #[inline(always)]
                        |system| runs[system].lane(j),
                    ),
                );
            }
        }
    }
}

/// With a constant size, the short loops unroll.
#[inline(always)]
fn with_size(size: usize, mut loops: impl FnMut(usize)) {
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
    );
}

impl Sandwiches {
    pub fn new(size: usize) -> Self {
        let zeros = |count| vec![[0.0; SYSTEMS]; count];
        Self {
            middle: zeros(size * size),
            solution: zeros(size),
            unit_errors: zeros(size + 1),
            trace: [0.0; SYSTEMS],
        }
    }

    /// Fills each B's row `i`, with the high words of the entries up to the diagonal.
    #[inline(always)]
    pub fn set_rows<const N: usize>(&mut self, i: usize, entries: [&[Lanes<N>]; SYSTEMS]) {
        let size = self.solution.len();
        let row = &mut self.middle[i * size..][..=i];
        transpose(
            &entries,
            i + 1,
            #[inline(always)]
            |j, entry| row[j] = entry.hi,
        );
    }

    /// For a column that the system has as a row of the identity's.
    pub fn leave_out(&mut self, system: usize, j: usize) {
        self.middle[j * self.solution.len() + j][system] = 0.0;
    }

    /// The `systems` must be solved.
    pub fn solve(&mut self, systems: &SideBySide) {
        let SideBySide { size, root, rows, .. } = systems;
        self.trace = [0.0; SYSTEMS];
        with_size(
            *size,
            #[inline(always)]
            |size| {
                for j in 0..size {
                    self.solve_for(
                        size,
                        root,
                        j,
                        #[inline(always)]
                        |k| root[j * size + k],
                    );
                    for (i, &entry) in self.solution[..size].iter().enumerate() {
                        self.trace = plus_product(
                            self.trace,
                            entry,
                            self.middle[i.max(j) * size + i.min(j)],
                        );
                    }
                    self.unit_errors[j] = self.unit_error(size);
                }
                self.solve_for(
                    size,
                    root,
                    0,
                    #[inline(always)]
                    |k| rows[(size + 1) * size + k].hi,
                );
                self.unit_errors[size] = self.unit_error(size);
            },
        );
    }

    /// Takes a whitened vector, which is 0 before its `first` entry, back to the coefficients.
    #[inline(always)]
    fn solve_for(
        &mut self,
        size: usize,
        root: &[Floats],
        first: usize,
        whitened: impl Fn(usize) -> Floats,
    ) {
        let root = &root[..size * size];
        for (i, entry) in self.solution[..size].iter_mut().enumerate() {
            let mut sum = [0.0; SYSTEMS];
            for k in i.max(first)..size {
                sum = plus_product(sum, root[i * size + k], whitened(k));
            }
            *entry = sum;
        }
    }

    #[inline(always)]
    fn unit_error(&self, size: usize) -> Floats {
        /// A sum that keeps this share of its diagonal terms has about nine digits.
        const LEAST_SHARE: f64 = 1e-6;
        let middle = &self.middle[..size * size];
        let solution = &self.solution[..size];
        let zeros = [0.0; SYSTEMS];
        let mut diagonal = zeros;
        let mut below = zeros;
        for (i, &own) in solution.iter().enumerate() {
            let row = &middle[i * size..][..=i];
            let mut sum = zeros;
            for (&entry, &other) in row[..i].iter().zip(solution) {
                sum = plus_product(sum, entry, other);
            }
            below = plus_product(below, own, sum);
            diagonal = plus_product(diagonal, own, plus_product(zeros, own, row[i]));
        }
        let variance = plus_product(diagonal, below, [2.0; SYSTEMS]);
        from_fn(
            #[inline(always)]
            |lane| {
                if variance[lane] >= LEAST_SHARE * diagonal[lane] {
                    variance[lane].sqrt()
                } else {
                    f64::NAN
                }
            },
        )
    }
}

#[inline(always)]
fn less_product(sum: Entry, a: &Entry, b: &Entry) -> Entry {
    Entry::from_fn(
        #[inline(always)]
        |i| sum.lane(i).plus_product(-a.lane(i), b.lane(i)),
    )
}

#[inline(always)]
fn dot(a: &[Entry], b: &[Entry]) -> Entry {
    let mut sum = Entry::ZERO;
    for (a, b) in a.iter().zip(b) {
        sum = less_product(sum, a, b);
    }
    Entry::ZERO - sum
}

impl SideBySide {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            rows: vec![Entry::ZERO; (size + 2) * size],
            root: vec![[0.0; SYSTEMS]; size * size],
            coef: vec![Entry::ZERO; size],
            unit_errors: vec![[0.0; SYSTEMS]; size],
            explained: [Entry::ZERO; 2],
            contrast: [Entry::ZERO; 2],
        }
    }

    /// Rows `size` and `size + 1` are the target's and the contrast's.
    #[inline(always)]
    pub fn set(&mut self, system: usize, (i, j): (usize, usize), entry: TwoWord) {
        self.rows[i * self.size + j].set(system, entry);
    }

    /// Fills each system's row `i` from its entries up to the diagonal, and returns the last of those.
    #[inline(always)]
    pub fn set_rows<const N: usize>(
        &mut self,
        i: usize,
        entries: [&[Lanes<N>]; SYSTEMS],
    ) -> Floats {
        let row = &mut self.rows[i * self.size..][..self.size];
        let mut last = [0.0; SYSTEMS];
        transpose(
            &entries,
            i + 1,
            #[inline(always)]
            |j, entry| {
                last = entry.hi;
                if let Some(own) = row.get_mut(j) {
                    *own = entry;
                }
            },
        );
        last
    }

    #[inline(always)]
    pub fn entry_mut(&mut self, i: usize, j: usize) -> &mut Entry {
        &mut self.rows[i * self.size + j]
    }

    pub fn solve(&mut self) {
        with_size(
            self.size,
            #[inline(always)]
            |size| {
                self.factor(size);
                self.substitute(size);
                self.invert(size);
            },
        );
    }

    #[inline(always)]
    fn factor(&mut self, size: usize) {
        let rows = &mut self.rows[..(size + 2) * size];
        // Each column is taken out of all the later ones at once, so that no product waits for another.
        for j in 0..size {
            let pivot = rows[j * size + j];
            let inverse = Entry::from_fn(
                #[inline(always)]
                |lane| pivot.lane(lane).inverse_sqrt(),
            );
            rows[j * size + j] = inverse;
            for i in j + 1..size + 2 {
                rows[i * size + j] = rows[i * size + j] * inverse;
            }
            for k in j + 1..size {
                let factor = rows[k * size + j];
                for i in k..size + 2 {
                    rows[i * size + k] =
                        less_product(rows[i * size + k], &rows[i * size + j], &factor);
                }
            }
        }
    }

    #[inline(always)]
    fn substitute(&mut self, size: usize) {
        let coef = &mut self.coef[..size];
        let (lower, whitened) = self.rows[..(size + 2) * size].split_at(size * size);
        let (target, contrast) = whitened.split_at(size);
        coef.copy_from_slice(target);
        for i in (0..size).rev() {
            let known = coef[i] * lower[i * size + i];
            coef[i] = known;
            for j in (0..i).rev() {
                coef[j] = less_product(coef[j], &lower[i * size + j], &known);
            }
        }
        self.explained = [target[0] * target[0], dot(&target[1..], &target[1..])];
        self.contrast = [dot(contrast, target), dot(contrast, contrast)];
    }

    /// In float64, which costs the digits of the columns' condition number, and not of its square.
    #[inline(always)]
    fn invert(&mut self, size: usize) {
        for j in 0..size {
            let mut squares = [0.0; SYSTEMS];
            let column = &mut self.root[j * size..][..size];
            for i in j..size {
                let row = &self.rows[i * size..][..=i];
                let mut rest = [f64::from(i == j); SYSTEMS];
                for (entry, known) in row[j..i].iter().zip(&column[j..i]) {
                    for lane in 0..SYSTEMS {
                        rest[lane] -= entry.hi[lane] * known[lane];
                    }
                }
                for lane in 0..SYSTEMS {
                    rest[lane] *= row[i].hi[lane];
                    squares[lane] += rest[lane] * rest[lane];
                }
                column[i] = rest;
            }
            for (error, square) in self.unit_errors[j].iter_mut().zip(squares) {
                *error = square.sqrt();
            }
        }
    }
}
