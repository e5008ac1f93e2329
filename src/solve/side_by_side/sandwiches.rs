//! The variances `A⁻¹BA⁻¹` of each system's solution, for some B.

use super::equations::SideBySide;
use super::panels::{
    Entry, Floats, PANEL, Precision, SYSTEMS, check_before, each_row, less_products, panel, place,
    roots, tops, write_lanes,
};
use super::root::Root;
use crate::error::Result;
use crate::kernels::{Quad, Workers, interleave};

pub struct Sandwiches {
    /// B's padded lower triangle.
    pub(super) middle: Vec<Entry>,
    /// The roots of those of each coefficient, and then of the contrast. NaN where too many digits cancel.
    pub unit_errors: Vec<Floats>,
    /// That of `A⁻¹B`.
    pub trace: Floats,
}

impl Sandwiches {
    pub(super) fn new(size: usize, workers: &Workers) -> Result<Self> {
        Ok(Self {
            middle: workers.filled(Entry::ZERO, place(size.next_multiple_of(PANEL), 0))?,
            unit_errors: vec![[0.0; SYSTEMS]; size + 1],
            trace: [0.0; SYSTEMS],
        })
    }

    /// Takes each B from a padded triangle.
    pub fn load(&mut self, triangles: [&[Quad]; SYSTEMS]) {
        interleave(triangles, &mut self.middle);
    }

    /// For a column that the system has as a row of the identity's.
    pub fn leave_out(&mut self, system: usize, j: usize) {
        self.middle[place(j, j)].set(system, 0.0.into());
    }

    /// `vectors` is room for two.
    #[inline(always)]
    pub(super) fn solve<Number: Precision>(
        &mut self,
        systems: &SideBySide,
        size: usize,
        root: &Root<Number>,
        vectors: &mut [Number],
        wanted: &Floats,
        workers: &Workers,
    ) -> Result<()> {
        let (solution, contrast) = vectors[..2 * size].split_at_mut(size);
        let middle = &self.middle[..place(size.next_multiple_of(PANEL), 0)];
        let mut trace = Number::ZERO;
        for j in 0..size {
            check_before(j, workers)?;
            root.unwhiten(root.column(j, size), solution);
            for (i, &entry) in solution.iter().enumerate() {
                trace = trace.less_product(entry, Number::of(middle[place(i.max(j), i.min(j))]));
            }
            write_lanes(&mut self.unit_errors[j], unit_error(middle, solution), wanted);
        }
        write_lanes(&mut self.trace, trace.rounded(), wanted);
        for (out, &entry) in contrast.iter_mut().zip(&systems.rows[place(size + 1, 0)..]) {
            *out = Number::of(entry);
        }
        root.unwhiten(contrast, solution);
        write_lanes(&mut self.unit_errors[size], unit_error(middle, solution), wanted);
        Ok(())
    }
}

#[inline(always)]
fn unit_error<Number: Precision>(middle: &[Entry], solution: &[Number]) -> Floats {
    let size = solution.len();
    let mut opposite_diagonal = Number::ZERO;
    let mut below = Number::ZERO;
    for top in tops(size) {
        let rows = panel(middle, top, 0..top);
        let vector = solution[..top].iter().copied();
        let sums = less_products([Number::ZERO; PANEL], rows, Number::of, vector);
        let own = panel(middle, top, top..top + PANEL);
        each_row(
            #[inline(always)]
            |row| {
                let Some(&entry) = solution.get(top + row) else { return };
                let mut sum = sums[row];
                for k in 0..row {
                    sum = sum.less_product(Number::of(own[row][k]), solution[top + k]);
                }
                below = below.less_product(entry, sum);
                let weighted = entry.times(Number::of(own[row][row]));
                opposite_diagonal = opposite_diagonal.less_product(entry, weighted);
            },
        );
    }
    let minus_two = Number::of(Entry { hi: [-2.0; SYSTEMS], ..Entry::ZERO });
    let mut variance = Number::ZERO.less_product(below, minus_two);
    variance = variance.less_product(opposite_diagonal, Number::ONE);
    let mut variance = variance.rounded();
    for (variance, opposite) in variance.iter_mut().zip(opposite_diagonal.rounded()) {
        *variance = if *variance >= -Number::LEAST_SHARE * opposite { *variance } else { f64::NAN };
    }
    roots(variance)
}
