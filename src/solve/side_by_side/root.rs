//! The inverse of the factors. Each word of it loses the digits of the condition number, and not of its square.

use super::equations::SideBySide;
use super::panels::{
    Floats, PANEL, Precision, check_before, each_row, less_products, panel, place, tops,
    write_lanes,
};
use crate::error::Result;
use crate::kernels::Workers;

pub struct Root<Number> {
    /// By column, and padded with zeros to whole panels.
    columns: Vec<Number>,
}

impl<Number: Precision> Root<Number> {
    pub fn new(size: usize, workers: &Workers) -> Result<Self> {
        Ok(Self { columns: workers.filled(Number::ZERO, size.next_multiple_of(PANEL) * size)? })
    }

    /// From its diagonal entry down.
    #[inline(always)]
    pub fn column(&self, j: usize, size: usize) -> &[Number] {
        &self.columns[j * size..][j..size]
    }

    /// Where a column was set aside, its row is 0. The `wanted` lanes of its row of `null_vectors` get
    /// the combination that is left of it.
    #[inline(always)]
    pub fn invert(
        &mut self,
        systems: &SideBySide,
        size: usize,
        null_vectors: &mut [Floats],
        wanted: &Floats,
        workers: &Workers,
    ) -> Result<()> {
        let lower = &systems.rows[..place(size.next_multiple_of(PANEL), 0)];
        for top in tops(size) {
            check_before(top, workers)?;
            let end = size.min(top + PANEL);
            let own = panel(lower, top, top..top + PANEL);
            let are_aside = each_row(
                #[inline(always)]
                |row| top + row < end && systems.pivots[top + row].is_ever_aside(),
            );
            for j in 0..end {
                let column = &mut self.columns[j * size..][..size];
                let above = j.min(top)..top;
                let rows = panel(lower, top, above.clone());
                let zeros = [Number::ZERO; PANEL];
                let mut sums =
                    less_products(zeros, rows, Number::of, column[above].iter().copied());
                each_row(
                    #[inline(always)]
                    |row| {
                        let i = top + row;
                        if !(j..end).contains(&i) {
                            return;
                        }
                        if i == j {
                            sums[row] = Number::ONE;
                        }
                        if are_aside[row] {
                            let weight = sums[row].rounded();
                            write_lanes(&mut null_vectors[i * size + j], weight, wanted);
                        }
                        let known = sums[row].times(Number::of(own[row][row]));
                        column[i] = known;
                        for later in row + 1..PANEL {
                            let entry = Number::of(own[later][row]);
                            sums[later] = sums[later].less_product(entry, known);
                        }
                    },
                );
            }
        }
        Ok(())
    }

    /// Takes a whitened vector back to the coefficients, with the opposite sign. It is given from its
    /// first entry that is not 0.
    #[inline(always)]
    pub fn unwhiten(&self, whitened: &[Number], out: &mut [Number]) {
        let size = out.len();
        let first = size - whitened.len();
        for (left, out) in (0..).step_by(PANEL).zip(out.chunks_mut(PANEL)) {
            let start = left.max(first);
            let columns = each_row(
                #[inline(always)]
                |j| &self.columns[(left + j) * size..][start..size],
            );
            let zeros = [Number::ZERO; PANEL];
            let vector = whitened[start - first..].iter().copied();
            let sums = less_products(zeros, columns, |own| own, vector);
            each_row(
                #[inline(always)]
                |j| {
                    if let Some(out) = out.get_mut(j) {
                        // This parts the two words again.
                        *out = sums[j].times(Number::ONE);
                    }
                },
            );
        }
    }
}
