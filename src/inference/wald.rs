//! Wald's statistic, for several restrictions at once.

use faer::{ColRef, Mat, MatRef, Side};

use super::errors::{Errors, LEAST_RATIO};
use super::restrictions::Restriction;
use crate::error::{Result, require_memory};
use crate::kernels::{RoundedCholesky, TwoWord, Workers, dot};
use crate::solve::Line;

/// A combination of a line's coefficients, with the intercept at 0.
pub fn value_of(line: &Line, weights: &[(usize, f64)]) -> TwoWord {
    let coef = |entry: usize| entry.checked_sub(1).map_or(line.intercept, |j| line.coef.get(j));
    weights.iter().map(|&(entry, weight)| coef(entry) * weight).sum()
}

impl Errors<'_> {
    /// The F statistic of estimates with this covariance over sigma squared. `None` is the identity.
    /// It is of what the first few, which are `given`, leave unexplained in the others.
    fn statistic(
        &self,
        estimates: &[f64],
        given: usize,
        among: Option<Mat<f64>>,
        workers: &Workers,
    ) -> Result<f64> {
        /// An estimate that keeps less of its variance, given the others, is their combination.
        const LEAST_PIVOT: f64 = 1e-10;

        let count = estimates.len();
        let mut scaled = Mat::from_fn(count, 1, |j, _| estimates[j] / self.sigma);
        if let Some(among) = among {
            let all: Vec<_> = (0..count).collect();
            if !all.iter().all(|&j| among[(j, j)] > LEAST_RATIO) {
                return Ok(f64::NAN);
            }
            // Only a factor that chooses its own order can be trusted with the rank.
            let pivoted =
                RoundedCholesky::pivoted(&all, |i, j| among[(i, j)], LEAST_PIVOT, workers)?;
            match workers.opaque(count.pow(3), move || among.llt(Side::Lower))? {
                Ok(factor) if pivoted.basis.len() == count => {
                    factor.L().solve_lower_triangular_in_place(scaled.as_mut());
                }
                _ => return Ok(f64::NAN),
            }
        }
        let tested = &scaled.col_as_slice(0)[given..];
        Ok(if self.df == 0 { f64::NAN } else { dot(tested, tested) / tested.len() as f64 })
    }

    /// The same for estimates along orthonormal whitened directions.
    fn along(
        &self,
        directions: MatRef<f64>,
        estimates: &[f64],
        given: usize,
        workers: &Workers,
    ) -> Result<f64> {
        let among = self.sandwich.map(|_| self.among(directions, workers)).transpose()?;
        self.statistic(estimates, given, among, workers)
    }

    /// The restrictions must be independent.
    pub(super) fn f_of(
        &self,
        restrictions: Vec<Restriction>,
        given: usize,
        workers: &Workers,
    ) -> Result<f64> {
        let line = self.covariance.line(self.target);
        let gaps: Vec<_> =
            restrictions.iter().map(|own| (value_of(&line, &own.weights) - own.value).hi).collect();
        let combinations =
            self.combined(restrictions.into_iter().map(|own| own.weights).collect(), workers)?;
        let inflations = self.inflations(&combinations, workers)?;
        if inflations.is_empty() || dot(&inflations, &combinations.unit_errors).is_nan() {
            return Ok(f64::NAN);
        }
        let mut estimates =
            Mat::from_fn(gaps.len(), 1, |j, _| gaps[j] / combinations.unit_errors[j]);
        if !self.jumps().is_empty() {
            let among = self.among_coefficients(&combinations, workers)?;
            return self.statistic(estimates.col_as_slice(0), given, Some(among), workers);
        }
        // Nearly parallel combinations would lose twice the digits in their products.
        let directions = combinations.directions;
        let work = 4 * directions.nrows() * directions.ncols().pow(2);
        let (orthonormal, estimates) = workers.opaque(work, move || {
            let qr = directions.qr();
            qr.thin_R().transpose().solve_lower_triangular_in_place(estimates.as_mut());
            (qr.compute_thin_Q(), estimates)
        })?;
        self.along(orthonormal.as_ref(), estimates.col_as_slice(0), given, workers)
    }

    /// The robust test that the fit is no more than a constant, or than 0 if it spans none. Beside
    /// eliminated levels, it needs their errors.
    pub fn overall_f(&self, workers: &Workers) -> Result<f64> {
        let covariance = self.covariance;
        let gram = covariance.gram();
        let is_hidden = self.meat.is_some_and(|meat| !meat.hidden.is_empty());
        if is_hidden || (covariance.elimination().is_some() && self.levels().is_none()) {
            return Ok(f64::NAN);
        }
        let has_constant_column = !covariance.roles().fit_intercept && covariance.spans_constant();
        if !self.jumps().is_empty() {
            let slopes = 1..=covariance.roles().layout.width;
            return if has_constant_column {
                Ok(f64::NAN)
            } else {
                self.f_of(Restriction::zeros(slopes), 0, workers)
            };
        }
        let mut estimates = covariance.inverse.whiten(|j| gram.targets.get(self.target, j));
        let mut ones = None;
        if let Some(levels) = self.levels() {
            let state = covariance.state();
            let sums = &state.levels.sums[state.numbers.features() + self.target];
            let before = std::iter::repeat_n(TwoWord::ZERO, estimates.len());
            let weights = levels.inverse.whiten(|level| state.levels.weights.get(level));
            ones = Some(before.chain(weights.iter()).collect());
            levels
                .inverse
                .whiten(|level| sums.get(level))
                .iter()
                .for_each(|own| estimates.push(own));
        } else if has_constant_column {
            ones = Some(covariance.inverse.whiten(|j| covariance.means.get(j)));
        }
        let rank = estimates.len();
        require_memory(48 * rank * rank)?;
        let mut slopes = Mat::identity(rank, rank);
        if let Some(ones) = ones {
            estimates.add_scaled(-estimates.dot(&ones) / ones.dot(&ones), &ones);
            let complete = Mat::from_fn(rank, 1, |i, _| ones.hi[i]).qr().compute_Q();
            slopes = complete.subcols(1, rank - 1).to_owned();
        }
        let along = slopes.transpose() * ColRef::from_slice(estimates.rounded());
        let mut directions = Mat::zeros(1 + rank, slopes.ncols());
        directions.subrows_mut(1, rank).copy_from(slopes);
        self.along(directions.as_ref(), &along.iter().copied().collect::<Vec<_>>(), 0, workers)
    }
}
