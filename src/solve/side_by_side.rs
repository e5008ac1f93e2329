//! Small normal equations, solved several at once in two words.
//!
//! It doesn't pivot, so it gives no rank. Its unit errors show whether that could matter.

use std::array::from_fn;

use crate::kernels::{Aligned, Lanes, Quad, interleave, row_start, vectorised};

pub const SYSTEMS: usize = 8;
type Entry = Lanes<SYSTEMS>;
pub type Floats = [f64; SYSTEMS];

/// Each entry has a lane for every system.
pub struct SideBySide {
    size: usize,
    /// The matrix's padded lower triangle, and then two more rows: the target's products, and a
    /// contrast. Solving leaves the factor, with its diagonal inverted, and those two whitened.
    rows: Vec<Entry>,
    /// The inverse of the factor, by column.
    root: Aligned,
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
    /// B's padded lower triangle. Only the high words are read.
    middle: Vec<Entry>,
    solution: Aligned,
    /// The roots of those of each coefficient, and then of the contrast. NaN where float64 has cost too many digits.
    pub unit_errors: Vec<Floats>,
    /// That of `A⁻¹B`.
    pub trace: Floats,
}

/// Of an entry in a padded triangle.
#[inline(always)]
fn place(i: usize, j: usize) -> usize {
    4 * row_start(i) + j
}

#[inline(always)]
fn plus_product(sum: Floats, a: Floats, b: Floats) -> Floats {
    from_fn(
        #[inline(always)]
        |lane| a[lane].mul_add(b[lane], sum[lane]),
    )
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
        Self {
            middle: vec![Entry::ZERO; place(size, 0)],
            solution: Aligned::zeros(size * SYSTEMS),
            unit_errors: vec![[0.0; SYSTEMS]; size + 1],
            trace: [0.0; SYSTEMS],
        }
    }

    /// Takes each B from a padded triangle.
    pub fn load(&mut self, triangles: [&[Quad]; SYSTEMS]) {
        interleave(triangles, &mut self.middle);
    }

    /// For a column that the system has as a row of the identity's.
    pub fn leave_out(&mut self, system: usize, j: usize) {
        self.middle[place(j, j)].hi[system] = 0.0;
    }

    /// The `systems` must be solved.
    pub fn solve(&mut self, systems: &SideBySide) {
        with_size(
            systems.size,
            #[inline(always)]
            |size| {
                let root = &systems.root.get().as_chunks().0[..size * size];
                let contrast = &systems.rows[place(size + 1, 0)..][..size];
                let middle = &self.middle[..place(size, 0)];
                let solution = &mut self.solution.get_mut().as_chunks_mut().0[..size];
                let mut trace = [0.0; SYSTEMS];
                for j in 0..size {
                    unwhiten(
                        root,
                        j,
                        #[inline(always)]
                        |k| root[j * size + k],
                        solution,
                    );
                    for (i, &entry) in solution.iter().enumerate() {
                        trace = plus_product(trace, entry, middle[place(i.max(j), i.min(j))].hi);
                    }
                    self.unit_errors[j] = unit_error(middle, solution);
                }
                unwhiten(
                    root,
                    0,
                    #[inline(always)]
                    |k| contrast[k].hi,
                    solution,
                );
                self.unit_errors[size] = unit_error(middle, solution);
                self.trace = trace;
            },
        );
    }
}

/// Takes a whitened vector, which is 0 before its `first` entry, back to the coefficients.
#[inline(always)]
fn unwhiten(root: &[Floats], first: usize, whitened: impl Fn(usize) -> Floats, out: &mut [Floats]) {
    let size = out.len();
    for (i, entry) in out.iter_mut().enumerate() {
        let mut sum = [0.0; SYSTEMS];
        for k in i.max(first)..size {
            sum = plus_product(sum, root[i * size + k], whitened(k));
        }
        *entry = sum;
    }
}

#[inline(always)]
fn unit_error(middle: &[Entry], solution: &[Floats]) -> Floats {
    /// A sum that keeps this share of its diagonal terms has about nine digits.
    const LEAST_SHARE: f64 = 1e-6;
    let zeros = [0.0; SYSTEMS];
    let mut diagonal = zeros;
    let mut below = zeros;
    for (i, &own) in solution.iter().enumerate() {
        let row = &middle[place(i, 0)..][..=i];
        let mut sum = zeros;
        for (entry, &other) in row[..i].iter().zip(solution) {
            sum = plus_product(sum, entry.hi, other);
        }
        below = plus_product(below, own, sum);
        diagonal = plus_product(diagonal, own, plus_product(zeros, own, row[i].hi));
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

#[inline(always)]
fn less_product(sum: Entry, a: &Entry, b: &Entry) -> Entry {
    Entry::from_fn(
        #[inline(always)]
        |i| sum.lane(i).plus_product(-a.lane(i), b.lane(i)),
    )
}

impl SideBySide {
    pub fn new(size: usize) -> Self {
        Self {
            size,
            rows: vec![Entry::ZERO; place(size + 2, 0)],
            root: Aligned::zeros(size * size * SYSTEMS),
            coef: vec![Entry::ZERO; size],
            unit_errors: vec![[0.0; SYSTEMS]; size],
            explained: [Entry::ZERO; 2],
            contrast: [Entry::ZERO; 2],
        }
    }

    /// Takes each system and its target from a padded triangle.
    pub fn load(&mut self, triangles: [&[Quad]; SYSTEMS]) {
        interleave(triangles, &mut self.rows);
    }

    /// Rows `size` and `size + 1` are the target's and the contrast's. Solving leaves the target's squares.
    #[inline(always)]
    pub fn entry(&mut self, i: usize, j: usize) -> &mut Entry {
        &mut self.rows[place(i, j)]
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
        let rows = &mut self.rows[..place(size + 2, 0)];
        // Each column is taken out of all the later ones at once, so that no product waits for another.
        for j in 0..size {
            let pivot = rows[place(j, j)];
            let inverse = Entry::from_fn(
                #[inline(always)]
                |lane| pivot.lane(lane).inverse_sqrt(),
            );
            rows[place(j, j)] = inverse;
            for i in j + 1..size + 2 {
                rows[place(i, j)] = rows[place(i, j)] * inverse;
            }
            for k in j + 1..size {
                let factor = rows[place(k, j)];
                for i in k..size + 2 {
                    rows[place(i, k)] =
                        less_product(rows[place(i, k)], &rows[place(i, j)], &factor);
                }
            }
        }
    }

    #[inline(always)]
    fn substitute(&mut self, size: usize) {
        let coef = &mut self.coef[..size];
        let lower = &self.rows[..place(size, 0)];
        let target = &self.rows[place(size, 0)..][..size];
        let contrast = &self.rows[place(size + 1, 0)..][..size];
        coef.copy_from_slice(target);
        // These sums fill the time in which each coefficient waits for the one before.
        let [mut explained, mut value, mut variance] = [Entry::ZERO; 3];
        for i in (0..size).rev() {
            let known = coef[i] * lower[place(i, i)];
            coef[i] = known;
            for j in (0..i).rev() {
                coef[j] = less_product(coef[j], &lower[place(i, j)], &known);
            }
            if i > 0 {
                explained = less_product(explained, &target[i], &target[i]);
            }
            value = less_product(value, &contrast[i], &target[i]);
            variance = less_product(variance, &contrast[i], &contrast[i]);
        }
        self.explained = [target[0] * target[0], -explained];
        self.contrast = [-value, -variance];
    }

    /// In float64, which costs the digits of the columns' condition number, and not of its square.
    #[inline(always)]
    fn invert(&mut self, size: usize) {
        let root = &mut self.root.get_mut().as_chunks_mut().0[..size * size];
        // Row by row, so that no entry waits for the one before.
        for i in 0..size {
            let row = &self.rows[place(i, 0)..][..=i];
            let opposite = (-row[i]).hi;
            for j in 0..i {
                let mut sum = [0.0; SYSTEMS];
                for (entry, &known) in row[j..i].iter().zip(&root[j * size + j..]) {
                    sum = plus_product(sum, entry.hi, known);
                }
                root[j * size + i] = plus_product([0.0; SYSTEMS], sum, opposite);
            }
            root[i * size + i] = row[i].hi;
        }
        for (j, errors) in self.unit_errors[..size].iter_mut().enumerate() {
            let mut squares = [0.0; SYSTEMS];
            for &entry in &root[j * size..][j..size] {
                squares = plus_product(squares, entry, entry);
            }
            for (error, square) in errors.iter_mut().zip(squares) {
                *error = square.sqrt();
            }
        }
    }
}
