//! The count, weight, means and centred cross-products of `[X y]`.

use ndarray::Array1;

use crate::kernels::{Triangle, TwoWord, TwoWordVec, vectorised};

/// Each vector has an entry for every feature and then for every target.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    /// Rows of positive weight.
    pub rows: u64,
    pub weighted: bool,
    /// `weight` and `products` are in units of 2 to this power.
    pub weight_exponent: i32,
    pub weight: TwoWord,
    /// The largest weight of one row, or 0 if that is unknown.
    pub heaviest: f64,
    pub means: Array1<TwoWord>,
    pub products: Triangle,
    /// The relative rounding of the dtypes that each column came in, as a root mean square.
    pub epsilons: Array1<f64>,
    /// Tells a column of zeros from one whose squares underflowed.
    pub nonzero: Array1<bool>,
}

impl Moments {
    /// A generous bound on the memory to gather moments of this shape on some threads and solve them.
    pub fn working_bytes(features: usize, columns: usize, threads: usize) -> usize {
        (80 * features + (24 * features + 4096) * threads.min(8)) * columns
    }

    /// Those of one row of zeros.
    pub fn blank(features: usize, targets: usize) -> Self {
        let columns = features + targets;
        Self {
            rows: 1,
            weighted: false,
            weight_exponent: 0,
            weight: TwoWord::ONE,
            heaviest: 1.0,
            means: Array1::default(columns),
            products: Triangle::zeros(features, columns),
            epsilons: Array1::zeros(columns),
            nonzero: Array1::default(columns),
        }
    }

    pub fn features(&self) -> usize {
        self.products.leading()
    }

    pub fn columns(&self) -> usize {
        self.products.columns()
    }

    /// A bound on how many rows of equal weight would tell as much (Kish 1965).
    pub fn effective_rows(&self) -> f64 {
        (2.0 * self.weight.hi / self.heaviest_or_unit()).min(self.rows as f64)
    }

    /// Where the largest weight is unknown, it is at most the unit.
    pub(super) fn heaviest_or_unit(&self) -> f64 {
        if self.heaviest > 0.0 { self.heaviest } else { 1.0 }
    }

    /// The weighted sum of a column's squared deviations.
    pub fn squares(&self, column: usize) -> f64 {
        self.products[(column, column)].hi.max(0.0)
    }

    pub fn variance(&self, column: usize) -> f64 {
        self.squares(column) / self.weight.hi
    }

    pub fn root_mean_square(&self, column: usize) -> f64 {
        self.variance(column).sqrt().hypot(self.means[column].hi)
    }

    /// The products of `[constant, x − centre]`, for the features.
    pub fn products_about(&self, constant: TwoWord, centre: &TwoWordVec) -> Triangle {
        let size = 1 + self.features();
        let offsets = self.offsets_from(constant, centre);
        let mut products = Triangle::zeros(size, size);
        products.update(|i, j, product| {
            let centred = if j > 0 { self.products[(i - 1, j - 1)] } else { TwoWord::ZERO };
            *product = centred + self.weight * offsets[i] * offsets[j];
        });
        products
    }

    /// The means of those columns.
    pub fn offsets_from(&self, constant: TwoWord, centre: &TwoWordVec) -> Vec<TwoWord> {
        let steps = self.means.iter().zip(centre.iter()).map(|(&mean, centre)| mean - centre);
        [constant].into_iter().chain(steps).collect()
    }

    /// The products of one column with every feature.
    pub(super) fn products_with_features(&self, column: usize) -> TwoWordVec {
        (0..self.features()).map(|j| self.products[(column, j)]).collect()
    }

    /// Whether a feature and a target hold the same values.
    pub fn are_equal(&self, feature: usize, target: usize) -> bool {
        /// Sums in float64 leave this share of two equal columns' squares unexplained.
        const ROUNDING: f64 = 1e-14;
        let [xx, xy, yy] =
            [(feature, feature), (target, feature), (target, target)].map(|at| self.products[at]);
        let gap = (self.means[feature] - self.means[target]).hi;
        (xx + yy - xy * 2.0).hi + self.weight.hi * gap * gap <= ROUNDING * yy.hi
    }

    /// Adds the rows of `other`, by the pairwise update of Chan, Golub and LeVeque (1979).
    pub fn merge(&mut self, other: &Self) {
        let exponent = self.weight_exponent.max(other.weight_exponent);
        let [our_unit, their_unit] =
            [&*self, other].map(|m| 2f64.powi(m.weight_exponent - exponent));
        let ours = self.weight * our_unit;
        let theirs = other.weight * their_unit;
        let [our_share, their_share] = [ours, theirs].map(|weight| weight / (ours + theirs));
        // Stepping from the lighter mean would lose the heavier one's last digits.
        let is_heavier = ours.hi >= theirs.hi;
        let harmonic = if is_heavier { ours * their_share } else { theirs * our_share };
        for j in 0..self.columns() {
            let sizes = [(&*self, our_share), (other, their_share)]
                .map(|(m, share)| m.root_mean_square(j) * share.hi.sqrt());
            self.epsilons[j] = pooled([self.epsilons[j], other.epsilons[j]], sizes);
            self.nonzero[j] |= other.nonzero[j];
        }
        let gaps: Vec<_> =
            self.means.iter().zip(&other.means).map(|(&ours, &theirs)| theirs - ours).collect();
        vectorised(
            #[inline(always)]
            || {
                for (i, &gap) in gaps.iter().enumerate() {
                    let row = self.products.row_mut(i);
                    let other = other.products.row(i);
                    let pull = gap * harmonic;
                    let square = row.len() - 1;
                    let merged = |ours: TwoWord, theirs: TwoWord, gap: TwoWord| {
                        ours.scaled(our_unit) + theirs.scaled(their_unit) + pull * gap
                    };
                    row[square] = merged(row[square], other[square], gap);
                    for ((product, &other), &gap) in row[..square].iter_mut().zip(other).zip(&gaps)
                    {
                        *product = merged(*product, other, gap);
                    }
                }
            },
        );
        for ((mean, &theirs), gap) in self.means.iter_mut().zip(&other.means).zip(gaps) {
            *mean = if is_heavier { *mean + gap * their_share } else { theirs - gap * our_share };
        }
        self.rows = self.rows.saturating_add(other.rows);
        self.weighted |= other.weighted;
        self.heaviest = (self.heaviest * our_unit).max(other.heaviest * their_unit);
        self.weight = ours + theirs;
        self.weight_exponent = exponent;
    }

    /// The moments of some features and then some targets, in this order. `None` is a column of zeros.
    #[must_use]
    pub fn widened(&self, features: &[Option<usize>], targets: &[usize]) -> Self {
        let targets = targets.iter().map(|target| Some(self.features() + target));
        self.picked(&features.iter().copied().chain(targets).collect::<Vec<_>>(), features.len())
    }

    /// The same for any of its columns, of which the first few are `features`.
    #[must_use]
    pub(super) fn picked(&self, order: &[Option<usize>], features: usize) -> Self {
        fn pick<T: Copy + Default>(values: &Array1<T>, order: &[Option<usize>]) -> Array1<T> {
            order.iter().map(|from| from.map_or_else(T::default, |j| values[j])).collect()
        }
        let mut products = Triangle::zeros(features, order.len());
        products.update(|i, j, product| {
            *product = order[i].zip(order[j]).map_or(TwoWord::ZERO, |at| self.products[at]);
        });
        let means = pick(&self.means, order);
        let epsilons = pick(&self.epsilons, order);
        let nonzero = pick(&self.nonzero, order);
        Self { means, products, epsilons, nonzero, ..*self }
    }
}

/// The relative rounding of two parts of a column, whose norms are in the ratio of `sizes`.
/// Errors add in squares, so a few coarse rows count for little among many fine ones.
fn pooled(epsilons: [f64; 2], sizes: [f64; 2]) -> f64 {
    let size = sizes[0].hypot(sizes[1]);
    if epsilons[0] == epsilons[1] || size == 0.0 {
        return epsilons[0].max(epsilons[1]);
    }
    (epsilons[0] * (sizes[0] / size)).hypot(epsilons[1] * (sizes[1] / size))
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, s};

    use crate::testing::gather;

    /// x = 10⁹ + i and y = 3i, whose squared deviations sum to (n³ − n)/12 and nine times that.
    fn ramp(rows: usize) -> Array2<f64> {
        Array2::from_shape_fn((rows, 2), |(i, j)| [1e9 + i as f64, 3.0 * i as f64][j])
    }

    #[test]
    fn an_offset_costs_no_digits_in_small_or_large_batches() {
        for n in [12usize, 60_000] {
            let moments = gather(ramp(n).view());
            let variation = ((n.pow(3) - n) / 12) as f64;
            assert_eq!(moments.means[0].hi, 1e9 + (n - 1) as f64 / 2.0);
            assert!((moments.products[(0, 0)].hi / variation - 1.0).abs() < 1e-15);
            assert!((moments.products[(1, 0)].hi / variation - 3.0).abs() < 3e-15);
        }
    }

    #[test]
    fn merging_two_parts_gives_the_moments_of_the_whole() {
        let data = ramp(12);
        let mut merged = gather(data.slice(s![..5, ..]));
        merged.merge(&gather(data.slice(s![5.., ..])));
        assert_eq!((merged.rows, merged.means[1].hi), (12, 16.5));
        assert_eq!([merged.squares(0), merged.squares(1)], [143.0, 9.0 * 143.0]);
    }
}
