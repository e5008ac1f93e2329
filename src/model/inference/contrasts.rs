//! Each coefficient as a combination of whitened estimates, which classical errors make independent.

use faer::Mat;
use ndarray::Array1;

use super::Covariance;

/// The first entry is the intercept's, whether or not there is one.
pub struct Contrasts {
    /// Each coefficient's classical error for a sigma of 1, or NaN if it is not identified.
    pub unit_errors: Array1<f64>,
    /// A column of length 1 for each that is.
    pub directions: Mat<f64>,
}

impl Covariance {
    pub fn contrasts(&self) -> Contrasts {
        let (dependence, size) = (&self.inverse.dependence, self.gram.size() + 1);
        let mut unit_errors = Array1::from_elem(size, f64::NAN);
        let mut directions = Mat::zeros(dependence.rank() + 1, size);
        for (place, &j) in dependence.basis.iter().enumerate() {
            unit_errors[1 + j] = self.inverse.root_variance(place);
            directions
                .col_mut(1 + j)
                .subrows_mut(1, dependence.rank())
                .copy_from(self.inverse.root.col(place));
        }
        dependence.unidentified().into_iter().for_each(|j| unit_errors[1 + j] = f64::NAN);
        if self.gram.is_centred && self.absorbed.is_none() {
            // The intercept is the prediction for a row of zeros. A constant column has a
            // coefficient of 0, so it takes nothing from the intercept, and stays at its own value.
            let whitened = self.whitened(|j| -self.gram.centre.get(j));
            let entry = |j| {
                (if dependence.constant.contains(&j) { 0.0 } else { -self.gram.centre.hi[j] }, 0.0)
            };
            let distance = self.if_seen(whitened.dot(&whitened).hi, entry);
            unit_errors[0] = (self.gram.weight.hi.recip() + distance).sqrt();
            let entries = [self.whitened_constant()].into_iter().chain(whitened.hi);
            directions.col_mut(0).iter_mut().zip(entries).for_each(|(out, entry)| *out = entry);
        }
        for (column, &error) in directions.col_iter_mut().zip(&unit_errors) {
            column
                .iter_mut()
                .for_each(|entry| *entry = if error.is_nan() { 0.0 } else { *entry / error });
        }
        Contrasts { unit_errors, directions }
    }

    /// The intercept and then the coefficients.
    pub fn estimates(&self, target: usize) -> Array1<f64> {
        let coef = self.best_coef(target);
        [self.prediction(&coef, target, &[])].into_iter().chain(coef.hi).collect()
    }
}
