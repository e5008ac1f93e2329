//! The normal equations that a set of moments implies, unpacked for multiplying.

use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec, Workers, dot};
use crate::state::{Moments, Rounding};

/// Weighted sums of products: about the means with an intercept, and about zero without.
#[derive(Clone, Default)]
pub struct Gram {
    pub rows: u64,
    /// A bound on how many rows of equal weight would tell as much (Kish 1965).
    pub effective_rows: f64,
    pub is_centred: bool,
    pub weight: TwoWord,
    /// `XᵀX`.
    pub features: TwoWordMatrix,
    /// `Xᵀy`, a row for each target.
    pub targets: TwoWordMatrix,
    /// `yᵀy` for each target.
    pub target_squares: TwoWordVec,
    /// The point that the sums are about, for the features and then the targets.
    pub centre: TwoWordVec,
    /// Also for the features and then the targets.
    pub rounding: Vec<Rounding>,
}

impl Gram {
    pub fn of(moments: &Moments, is_centred: bool) -> Self {
        Self::on_threads(moments, is_centred, &Workers::unwatched()).expect("nothing interrupts it")
    }

    pub fn on_threads(moments: &Moments, is_centred: bool, workers: &Workers) -> Result<Self> {
        let features = moments.features();
        let columns = moments.columns();
        let mut gram = Self {
            rows: moments.rows,
            effective_rows: moments.effective_rows(),
            is_centred,
            weight: moments.weight,
            features: TwoWordMatrix::mirrored(&moments.products, workers)?,
            targets: TwoWordMatrix::of_trailing(&moments.products, workers)?,
            target_squares: (features..columns).map(|j| moments.products[(j, j)]).collect(),
            centre: moments.means.iter().copied().collect(),
            rounding: (0..columns).map(|j| moments.rounding(j, is_centred)).collect(),
        };
        if !is_centred {
            gram.uncentre();
        }
        Ok(gram)
    }

    /// Moves the sums from the means to 0.
    fn uncentre(&mut self) {
        for (j, mean) in self.centre.iter().enumerate() {
            let total = mean * self.weight;
            if let Some(target) = j.checked_sub(self.size()) {
                self.targets.row_mut(target).add_scaled(total, &self.centre);
                self.target_squares.set(target, self.target_squares.get(target) + total * mean);
            } else {
                self.features.row_mut(j).add_scaled(total, &self.centre);
            }
        }
        self.centre.refill_zeros(self.centre.len());
    }

    pub fn of_columns(&self, features: &[usize], target: usize) -> Self {
        let columns = || features.iter().copied().chain([self.size() + target]);
        let mut narrow = Self {
            features: TwoWordMatrix::zeros(features.len(), features.len()),
            targets: TwoWordMatrix::zeros(1, features.len()),
            target_squares: [self.target_squares.get(target)].into_iter().collect(),
            centre: columns().map(|j| self.centre.get(j)).collect(),
            rounding: columns().map(|j| self.rounding[j]).collect(),
            ..*self
        };

        for (place, &i) in features.iter().enumerate() {
            let row = self.features.row(i);
            narrow.features.row_mut(place).assign(features.iter().map(|&j| row.get(j)));
        }

        narrow.targets.row_mut(0).assign(features.iter().map(|&j| self.targets.get(target, j)));
        narrow
    }

    /// That of a line, whose sums must be centred. Near a perfect fit it is a small difference of
    /// large sums, and then it is worked in two words.
    pub fn mean_squared_error(&self, coef: &TwoWordVec, intercept: TwoWord, target: usize) -> f64 {
        /// Above this share of its terms' squared sum, float64 leaves the error ten digits.
        const LEAST_SHARE: f64 = 1e-6;
        let nonzero = || (0..coef.len()).filter(|&j| coef.hi[j] != 0.0);
        let squares = |earlier: &dyn Fn(usize) -> TwoWord| {
            let half = |j: usize| earlier(j) - self.targets.get(target, j);
            let term = |j| coef.get(j) * (half(j) * 2.0 + self.features.get(j, j) * coef.get(j));
            (self.target_squares.get(target) + nonzero().map(term).sum::<TwoWord>()).hi
        };
        let terms = nonzero().map(|j| coef.hi[j].abs() * self.norm(j)).sum::<f64>();
        let mut left = squares(&|j| dot(&coef.hi[..j], self.features.row(j).hi).into());
        if left < LEAST_SHARE * terms * terms {
            left = squares(&|j| coef.head(j).dot(&self.features.row(j)));
        }
        let bias = (intercept + coef.dot(&self.centre) - self.centre.get(self.size() + target)).hi;
        left.max(0.0) / self.weight.hi + bias * bias
    }

    /// The number of features.
    pub fn size(&self) -> usize {
        self.features.rows()
    }

    /// The norm of a feature or a target.
    pub fn norm(&self, column: usize) -> f64 {
        let square = match column.checked_sub(self.size()) {
            Some(target) => self.target_squares.get(target),
            None => self.features.get(column, column),
        };
        square.hi.max(0.0).sqrt()
    }

    /// The degrees of freedom that a fit on this many columns leaves.
    pub fn residual_df(&self, rank: usize) -> u64 {
        self.rows.saturating_sub(rank as u64 + u64::from(self.is_centred))
    }
}
