//! The regression state: the count, weight, means and centred cross-products of `[X y]`.

mod cholesky;
mod dependence;
mod factor;
mod gather;
mod gram;
mod judge;
mod passes;
mod residuals;
mod rounded;
mod system;

pub use cholesky::TwoWordCholesky;
pub use dependence::Dependence;
pub use factor::Factor;
pub use gather::{LARGEST_MAGNITUDE, SMALLEST_MAGNITUDE};
pub use gram::Gram;
pub use system::System;

use crate::kernels::{Triangle, TwoWord, TwoWordVec};

/// The most features for which a fit keeps moments. They then take 34 MB.
pub const MOST_FEATURES: usize = 2048;

/// Each vector has an entry for every feature and then for every target.
#[derive(Clone, Debug, PartialEq)]
pub struct Moments {
    /// Rows of positive weight.
    pub rows: u64,
    pub weighted: bool,
    /// `weight` and `products` are in units of 2 to this power.
    pub weight_exponent: i32,
    pub weight: TwoWord,
    /// The largest weight of one row, or 0 if that is unknown.
    pub heaviest: f64,
    pub means: Vec<TwoWord>,
    pub products: Triangle,
    /// The relative rounding of the coarsest dtype that each column came in.
    pub epsilons: Vec<f64>,
    /// Tells a column of zeros from one whose squares underflowed.
    pub nonzero: Vec<bool>,
}

impl Moments {
    /// A generous bound on the memory to gather moments of this shape on some threads and solve them.
    pub fn working_bytes(features: usize, columns: usize, threads: usize) -> usize {
        (80 * features + (24 * features + 4096) * threads.min(8)) * columns
    }

    pub fn features(&self) -> usize {
        self.products.leading()
    }

    pub fn columns(&self) -> usize {
        self.products.columns()
    }

    /// The weighted sum of a column's squared deviations.
    pub fn spread(&self, column: usize) -> f64 {
        self.products[(column, column)].hi.max(0.0)
    }

    pub fn variance(&self, column: usize) -> f64 {
        self.spread(column) / self.weight.hi
    }

    pub fn root_mean_square(&self, column: usize) -> f64 {
        self.variance(column).sqrt().hypot(self.means[column].hi)
    }

    /// The norm of the error that its dtype may have left in a column, centred or not.
    pub fn rounding(&self, column: usize, centred: bool) -> f64 {
        let mut weight = self.weight.hi;
        if centred {
            // A row that outweighs all the rest is the mean, and its rounding is centred away.
            let others = (self.weight - self.heaviest).hi.max(0.0) + 1e-15 * weight;
            weight = weight.min(2.0 * others);
        }
        self.epsilons[column]
            * self.spread(column).sqrt().hypot(self.means[column].hi * weight.sqrt())
    }

    /// The products of one column with every feature.
    fn products_with_features(&self, column: usize) -> TwoWordVec {
        (0..self.features()).map(|j| self.products[(column, j)]).collect()
    }

    /// The moments of both sets of rows, by the pairwise update of Chan, Golub and LeVeque (1979).
    pub fn merged(&self, other: &Self) -> Self {
        let exponent = self.weight_exponent.max(other.weight_exponent);
        let [our_unit, their_unit] = [self, other].map(|m| 2f64.powi(m.weight_exponent - exponent));
        let (ours, theirs) = (self.weight * our_unit, other.weight * their_unit);
        if theirs.hi > ours.hi {
            // Stepping from the lighter mean would lose the heavier one's last digits.
            return other.merged(self);
        }
        let share = theirs / (ours + theirs);
        let gaps: Vec<_> = other.means.iter().zip(&self.means).map(|(&b, &a)| b - a).collect();
        let weighted_gaps: Vec<_> = gaps.iter().map(|&gap| gap * share * ours).collect();

        let mut merged = self.clone();
        merged.rows = self.rows.saturating_add(other.rows);
        merged.weighted |= other.weighted;
        merged.weight_exponent = exponent;
        merged.weight = ours + theirs;
        merged.heaviest = (self.heaviest * our_unit).max(other.heaviest * their_unit);
        merged.products.update(
            #[inline(always)]
            |i, j, product| {
                let within = *product * our_unit + other.products[(i, j)] * their_unit;
                *product = within + weighted_gaps[i] * gaps[j];
            },
        );
        for (j, &gap) in gaps.iter().enumerate() {
            merged.means[j] += gap * share;
            merged.epsilons[j] = self.epsilons[j].max(other.epsilons[j]);
            merged.nonzero[j] |= other.nonzero[j];
        }
        merged
    }

    /// The same moments with column `order[j]` in place `j`. Features must stay features.
    pub fn reordered(&self, order: &[usize]) -> Self {
        let mut reordered = self.clone();
        reordered.products.update(|i, j, product| *product = self.products[(order[i], order[j])]);
        for (j, &from) in order.iter().enumerate() {
            reordered.means[j] = self.means[from];
            reordered.epsilons[j] = self.epsilons[from];
            reordered.nonzero[j] = self.nonzero[from];
        }
        reordered
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, ArrayView2, s};

    use super::*;
    use crate::data::{Batch, Rows};
    use crate::kernels::Workers;
    use crate::settings::Missing;

    fn gather(data: ArrayView2<f64>) -> Moments {
        let (x, y) = data.split_at(ndarray::Axis(1), data.ncols() - 1);
        let batch = Batch::new(x.into(), y.into(), None).unwrap();
        let workers = Workers::new(None, |_| Ok(()));
        let rows = Rows::new(&batch, Missing::Raise, &workers).unwrap();
        Moments::gather(&rows, true, &workers).unwrap().unwrap()
    }

    /// x = 10⁹ + i and y = 3i, whose squared deviations sum to (n³ − n)/12 and nine times that.
    fn ramp(rows: usize) -> Array2<f64> {
        Array2::from_shape_fn((rows, 2), |(i, j)| [1e9 + i as f64, 3.0 * i as f64][j])
    }

    #[test]
    fn an_offset_costs_no_digits_in_small_or_large_batches() {
        for n in [12usize, 60_000] {
            let moments = gather(ramp(n).view());
            let spread = ((n.pow(3) - n) / 12) as f64;
            assert_eq!(moments.means[0].hi, 1e9 + (n - 1) as f64 / 2.0);
            assert!((moments.products[(0, 0)].hi / spread - 1.0).abs() < 1e-15);
            assert!((moments.products[(1, 0)].hi / spread - 3.0).abs() < 3e-15);
        }
    }

    #[test]
    fn merging_two_parts_gives_the_moments_of_the_whole() {
        let data = ramp(12);
        let merged = gather(data.slice(s![..5, ..])).merged(&gather(data.slice(s![5.., ..])));
        assert_eq!((merged.rows, merged.means[1].hi), (12, 16.5));
        assert_eq!([merged.spread(0), merged.spread(1)], [143.0, 9.0 * 143.0]);
    }
}
