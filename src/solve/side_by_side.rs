//! Small normal equations, solved several at once in two words.
//!
//! It doesn't pivot, so it gives no rank. Its unit errors show whether that could matter.

use std::array::from_fn;

use crate::kernels::{Lanes, TwoWord, vectorised};

pub const SYSTEMS: usize = 8;
type Entry = Lanes<SYSTEMS>;
type Floats = [f64; SYSTEMS];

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
    /// Of each coefficient, and then of the contrast. NaN where float64 has cost too many digits.
    pub variances: Vec<Floats>,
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

impl Sandwiches {
    pub fn new(size: usize) -> Self {
        let zeros = |count| vec![[0.0; SYSTEMS]; count];
        Self {
            middle: zeros(size * size),
            solution: zeros(size),
            variances: zeros(size + 1),
            trace: [0.0; SYSTEMS],
        }
    }

    /// Fills as much of B's row as there are entries, with their high words.
    #[inline(always)]
    pub fn set_row<const N: usize>(&mut self, system: usize, i: usize, entries: &[Lanes<N>]) {
        let size = self.solution.len();
        for (row, entries) in self.middle[i * size..][..size].chunks_mut(N).zip(entries) {
            for (entry, value) in row.iter_mut().zip(entries.hi) {
                entry[system % SYSTEMS] = value;
            }
        }
    }

    /// For a column that the system has as a row of the identity's.
    pub fn leave_out(&mut self, system: usize, j: usize) {
        self.middle[j * self.solution.len() + j][system] = 0.0;
    }

    /// The `systems` must be solved.
    pub fn solve(&mut self, systems: &SideBySide) {
        let SideBySide { size, root, rows, .. } = systems;
        let size = *size;
        self.trace = [0.0; SYSTEMS];
        vectorised(
            #[inline(always)]
            || {
                for j in 0..size {
                    self.solve_for(
                        root,
                        j,
                        #[inline(always)]
                        |k| root[j * size + k],
                    );
                    for (i, &entry) in self.solution.iter().enumerate() {
                        self.trace = plus_product(
                            self.trace,
                            entry,
                            self.middle[i.max(j) * size + i.min(j)],
                        );
                    }
                    self.variances[j] = self.variance();
                }
                self.solve_for(
                    root,
                    0,
                    #[inline(always)]
                    |k| rows[(size + 1) * size + k].hi,
                );
                self.variances[size] = self.variance();
            },
        );
    }

    /// Takes a whitened vector, which is 0 before its `first` entry, back to the coefficients.
    #[inline(always)]
    fn solve_for(&mut self, root: &[Floats], first: usize, whitened: impl Fn(usize) -> Floats) {
        let size = self.solution.len();
        for (i, entry) in self.solution.iter_mut().enumerate() {
            let mut sum = [0.0; SYSTEMS];
            for k in i.max(first)..size {
                sum = plus_product(sum, root[i * size + k], whitened(k));
            }
            *entry = sum;
        }
    }

    #[inline(always)]
    fn variance(&self) -> Floats {
        /// A sum that keeps this share of its diagonal terms has about nine digits.
        const LEAST_SHARE: f64 = 1e-6;
        let size = self.solution.len();
        let zeros = [0.0; SYSTEMS];
        let mut diagonal = zeros;
        let mut below = zeros;
        for (i, &own) in self.solution.iter().enumerate() {
            let row = &self.middle[i * size..][..=i];
            let mut sum = zeros;
            for (&entry, &other) in row[..i].iter().zip(&self.solution) {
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
                    variance[lane]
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

    /// Fills as much of a row as there are entries.
    #[inline(always)]
    pub fn set_row<const N: usize>(&mut self, system: usize, i: usize, entries: &[Lanes<N>]) {
        let system = system % SYSTEMS;
        for (row, entries) in self.rows[i * self.size..][..self.size].chunks_mut(N).zip(entries) {
            for (j, entry) in row.iter_mut().enumerate().take(N) {
                entry.hi[system] = entries.hi[j];
                entry.lo[system] = entries.lo[j];
            }
        }
    }

    pub fn solve(&mut self) {
        vectorised(
            #[inline(always)]
            || {
                self.factor();
                self.substitute();
                self.invert();
            },
        );
    }

    #[inline(always)]
    fn factor(&mut self) {
        let size = self.size;
        let rows = &mut self.rows[..];
        for j in 0..size {
            for i in j..size + 2 {
                let mut rest = rows[i * size + j];
                for k in 0..j {
                    rest = less_product(rest, &rows[i * size + k], &rows[j * size + k]);
                }
                rows[i * size + j] = if i == j {
                    Entry::from_fn(
                        #[inline(always)]
                        |lane| TwoWord::ONE / rest.lane(lane).sqrt(),
                    )
                } else {
                    rest * rows[j * size + j]
                };
            }
        }
    }

    #[inline(always)]
    fn substitute(&mut self) {
        let size = self.size;
        let (lower, whitened) = self.rows.split_at(self.size * self.size);
        let (target, contrast) = whitened.split_at(size);
        for j in (0..size).rev() {
            let mut rest = target[j];
            for i in j + 1..size {
                rest = less_product(rest, &lower[i * size + j], &self.coef[i]);
            }
            self.coef[j] = rest * lower[j * size + j];
        }
        self.explained = [target[0] * target[0], dot(&target[1..], &target[1..])];
        self.contrast = [dot(contrast, target), dot(contrast, contrast)];
    }

    /// In float64, which costs the digits of the columns' condition number, and not of its square.
    #[inline(always)]
    fn invert(&mut self) {
        let size = self.size;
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
