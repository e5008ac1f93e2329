//! The factor and the solution, in two words.
//!
//! Lanes can't pivot. So a column that the earlier ones all but reproduce is set aside where it stands,
//! and the caller judges whether it is truly dependent.

use std::hint::black_box;

use super::panels::{
    Entry, Floats, PANEL, Precision, SYSTEMS, check_before, each_row, less_products, panel, place,
    roots, tops, with_size, write_lanes,
};
use crate::error::Result;
use crate::kernels::{Quad, TwoWord, Workers, interleave};

/// Leaves the coefficients about thirteen digits. A column that would exceed it by itself is set aside.
pub const MOST_CONDITION: f64 = 1e9;

pub struct SideBySide {
    pub(super) size: usize,
    /// The matrix's padded lower triangle, and then two more rows: the target's products, and a
    /// contrast. Solving leaves the factor, with its diagonal inverted, and those two whitened.
    pub(super) rows: Vec<Entry>,
    pub pivots: Vec<Pivot>,
    /// It is 0 for a column that is set aside.
    pub coef: Vec<Entry>,
    /// The target's squares that the first column explains, and that the others do.
    pub explained: [Entry; 2],
    /// The contrast of the coefficients, and its variance.
    pub contrast: [Entry; 2],
}

/// What the earlier columns leave of one.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Pivot {
    /// The root of its diagonal entry.
    pub norm: Floats,
    pub squares_left: Floats,
    /// The contrast of the column less its regression on the earlier ones.
    pub contrast: Floats,
    /// 1 where it is set aside, and else 0.
    pub is_aside: Floats,
}

impl Pivot {
    #[inline(always)]
    pub fn is_ever_aside(&self) -> bool {
        self.is_aside.iter().fold(0, |bits, own| bits | own.to_bits()) != 0
    }

    /// Returns the inverse of the factor's diagonal entry, or 0 where the column is set aside.
    #[inline(always)]
    fn take(&mut self, squares: Floats, left: Entry) -> Entry {
        let left = Entry::from_fn(
            #[inline(always)]
            |lane| TwoWord::sum_of(left.hi[lane], left.lo[lane]),
        );
        let inverse = Entry::from_fn(
            #[inline(always)]
            |lane| left.lane(lane).inverse_sqrt(),
        );
        // Seen through, the lanes would be taken one at a time.
        let mut inverse = black_box(inverse);
        self.norm = roots(squares);
        self.squares_left = left.hi;
        for (lane, squares) in squares.into_iter().enumerate() {
            let is_aside = left.hi[lane] <= squares * MOST_CONDITION.powi(-2);
            self.is_aside[lane] = if is_aside { 1.0 } else { 0.0 };
        }
        write_lanes(&mut inverse.hi, [0.0; SYSTEMS], &self.is_aside);
        write_lanes(&mut inverse.lo, [0.0; SYSTEMS], &self.is_aside);
        inverse
    }
}

#[inline(always)]
fn less_product(sum: Entry, a: &Entry, b: &Entry) -> Entry {
    Entry::from_fn(
        #[inline(always)]
        |i| sum.lane(i).plus_product(-a.lane(i), b.lane(i)),
    )
}

impl SideBySide {
    pub fn new(size: usize, workers: &Workers) -> Result<Self> {
        Ok(Self {
            size,
            rows: workers.filled(Entry::ZERO, place((size + 2).next_multiple_of(PANEL), 0))?,
            pivots: vec![Pivot::default(); size],
            coef: vec![Entry::ZERO; size],
            explained: [Entry::ZERO; 2],
            contrast: [Entry::ZERO; 2],
        })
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

    /// Gives one system the identity's row for a column. If that `is_zero`, so are its products already.
    pub fn leave_out(&mut self, system: usize, j: usize, is_zero: bool) {
        for i in if is_zero { self.size } else { 0 }..self.size + 2 {
            self.entry(i.max(j), i.min(j)).set(system, TwoWord::ZERO);
        }
        self.entry(j, j).set(system, TwoWord::ONE);
    }

    pub fn solve(&mut self, workers: &Workers) -> Result<()> {
        with_size(
            self.size,
            #[inline(always)]
            |size| {
                self.factor(size, workers)?;
                self.substitute(size);
                Ok(())
            },
        )
    }

    /// A panel stays in the first cache while the earlier rows pass by.
    #[inline(always)]
    fn factor(&mut self, size: usize, workers: &Workers) -> Result<()> {
        let rows = &mut self.rows[..place((size + 2).next_multiple_of(PANEL), 0)];
        let pivots = &mut self.pivots[..size];
        for top in tops(size + 2) {
            check_before(top, workers)?;
            let first = place(top, 0);
            let length = top + PANEL;
            for j in 0..size.min(length) {
                let at = |row: usize| first + row * length + j;
                let entries = each_row(
                    #[inline(always)]
                    |row| rows[at(row)],
                );
                let earlier = rows[place(j, 0)..][..j].iter().copied();
                let left = less_products(entries, panel(rows, top, 0..j), Entry::of, earlier);
                if let Some(row) = j.checked_sub(top) {
                    rows[at(row)] = pivots[j].take(rows[at(row)].hi, left[row]);
                }
                let inverse = rows[place(j, j)];
                each_row(
                    #[inline(always)]
                    |row| {
                        if (j + 1..size + 2).contains(&(top + row)) {
                            rows[at(row)] = left[row] * inverse;
                        }
                        if top + row == size + 1 {
                            pivots[j].contrast = left[row].rounded();
                        }
                    },
                );
            }
        }
        Ok(())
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
}
