//! The normal equations that a set of moments implies, unpacked for multiplying.

use super::Moments;
use crate::kernels::{TwoWord, TwoWordMatrix, TwoWordVec};

/// Weighted sums of products: about the means with an intercept, and about zero without.
pub struct Gram {
    pub rows: u64,
    pub weight: TwoWord,
    /// `XᵀX`.
    pub features: TwoWordMatrix,
    /// `Xᵀy`, a row for each target.
    pub targets: TwoWordMatrix,
    /// `yᵀy` for each target.
    pub target_squares: Vec<TwoWord>,
    /// The point that the sums are about, for features and then targets.
    pub centre: Vec<TwoWord>,
    /// The norm of the error that its dtype may have left in each column.
    pub rounding: Vec<f64>,
}

impl Gram {
    pub fn new(moments: &Moments, fit_intercept: bool) -> Self {
        let (features, columns, weight) = (moments.features(), moments.columns(), moments.weight);
        let uncentred;
        let (sums, centre) = if fit_intercept {
            (moments, moments.means.clone())
        } else {
            let (mut sums, means) = (moments.clone(), &moments.means);
            sums.products.update(|i, j, product| *product += means[i] * weight * means[j]);
            uncentred = sums;
            (&uncentred, vec![TwoWord::ZERO; columns])
        };
        Self {
            rows: moments.rows,
            weight,
            features: TwoWordMatrix::symmetric(&sums.products),
            targets: TwoWordMatrix {
                rows: (features..columns).map(|j| sums.products_with_features(j)).collect(),
            },
            target_squares: (features..columns).map(|j| sums.products[(j, j)]).collect(),
            centre,
            rounding: (0..columns).map(|j| moments.rounding(j, fit_intercept)).collect(),
        }
    }

    pub fn of_columns(&self, features: &[usize], target: usize) -> Self {
        let pick = |row: &TwoWordVec| features.iter().map(|&j| row.get(j)).collect();
        let columns = || features.iter().copied().chain([self.size() + target]);
        Self {
            features: TwoWordMatrix {
                rows: features.iter().map(|&j| pick(&self.features.rows[j])).collect(),
            },
            targets: TwoWordMatrix { rows: vec![pick(&self.targets.rows[target])] },
            target_squares: vec![self.target_squares[target]],
            centre: columns().map(|j| self.centre[j]).collect(),
            rounding: columns().map(|j| self.rounding[j]).collect(),
            ..*self
        }
    }

    pub fn size(&self) -> usize {
        self.features.rows.len()
    }
}
