//! Rows as `√weight · [1, X - origin, y - origin]`, in two words and by column.

use std::ops::Range;

use crate::kernels::{Block, TwoWord, vectorised};
use crate::table::Rows;

pub struct ScaledRows {
    high: Block,
    low: Block,
    zeros: Vec<f64>,
}

impl ScaledRows {
    pub fn new(capacity: usize, rows: &Rows) -> Self {
        let plane = || Block::new(capacity, rows.columns() + 1);
        Self { high: plane(), low: plane(), zeros: vec![0.0; rows.columns()] }
    }

    /// The high and the low words.
    #[inline(always)]
    pub fn planes(&self) -> [&Block; 2] {
        [&self.high, &self.low]
    }

    /// Leaves `[weight, X, y]` as they came.
    pub fn read(&mut self, rows: &Rows, range: Range<usize>) {
        rows.load(range.clone(), &self.zeros, &mut self.high);
        rows.read_all_low_words(range.start, &self.high, &mut self.low);
    }

    /// Follows a `read`. Each weight is first multiplied by its factor.
    pub fn shift_and_scale(&mut self, origin: &[f64], factors: impl Iterator<Item = f64>) {
        for (weight, factor) in self.high.column_mut(0).iter_mut().zip(factors) {
            *weight *= factor;
        }
        shift_and_scale_in_two_words(&mut self.high, &mut self.low, origin);
    }
}

/// Turns `[weight, values]` into `√weight · [1, values - origin]`.
pub(super) fn shift_and_scale_in_two_words(high: &mut Block, low: &mut Block, origin: &[f64]) {
    vectorised(
        #[inline(always)]
        || {
            let (roots, columns) = high.split_first();
            let (low_roots, low_columns) = low.split_first();
            // Weights of 0 and 1 are their own roots, and the rows that don't count are zeros already.
            let is_unweighted = roots.iter().filter(|&&own| own * own != own).count() == 0;
            if is_unweighted {
                low_roots.fill(0.0);
            } else {
                for (hi, lo) in roots.iter_mut().zip(low_roots.iter_mut()) {
                    TwoWord { hi: *hi, lo: *lo } = TwoWord::from(*hi).sqrt();
                }
            }
            for ((column, low_column), &origin) in columns.zip(low_columns).zip(origin) {
                if is_unweighted && origin == 0.0 {
                    continue;
                }
                let roots = roots.iter().zip(&*low_roots).map(|(&hi, &lo)| TwoWord { hi, lo });
                for ((hi, lo), root) in column.iter_mut().zip(low_column).zip(roots) {
                    TwoWord { hi: *hi, lo: *lo } = (TwoWord::sum_of(*hi, -origin) + *lo) * root;
                }
            }
        },
    );
}
