//! Decides whether moments that were summed in float64 are accurate enough.
//!
//! Each product is then wrong by about 1e-16 of its columns' spreads, and the answer by that over
//! the smallest eigenvalue of the correlations. The bound is relative in every direction, so it
//! survives any merge of batches that each meet it.

use std::ops::Range;

use super::{Moments, RESOLUTION};
use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWord, Workers, bands, dot};

/// Leaves the coefficients about 11 digits.
const LEAST_EIGENVALUE: f64 = 1e-4;
/// The least share of a target's variance left unexplained; leaves the residual error 10 digits.
const LEAST_RESIDUAL: f64 = 1e-6;
/// The least eigenvalue times the standardised coefficients' norm, for ten digits of that norm.
const LEAST_SIGNAL: f64 = 4e-6;
/// Rounding errors mostly cancel, but those of repeated values all lean the same way.
const LEAST_EIGENVALUE_WITH_REPEATS: f64 = 10.0 * LEAST_EIGENVALUE;
const LEAST_SIGNAL_WITH_REPEATS: f64 = 100.0 * LEAST_SIGNAL;
/// A smaller share of a column's variance can't be measured from sums in float64.
const LEAST_MEASURABLE: f64 = 1e-12;
/// So many columns may cancel, and one more for every few features. Beyond that, a pass in two
/// words is the cheaper.
const FREE_FITS: usize = 2;
const FEATURES_PER_FIT: usize = 4;

/// What a batch's moments must show to be trusted.
#[derive(Clone, Copy)]
pub struct Standard {
    eigenvalue: f64,
    signal: f64,
    fit_intercept: bool,
}

impl Standard {
    pub fn new(has_repeats: bool, fit_intercept: bool) -> Self {
        let eigenvalue = if has_repeats { LEAST_EIGENVALUE_WITH_REPEATS } else { LEAST_EIGENVALUE };
        let signal = if has_repeats { LEAST_SIGNAL_WITH_REPEATS } else { LEAST_SIGNAL };
        Self { eigenvalue, signal, fit_intercept }
    }

    /// That of a target whose standardised coefficients have this norm.
    fn signal_of(self, moments: &Moments, column: usize, norm: f64) -> f64 {
        // Without an intercept, the errors in the features' means are multiplied by y's.
        let reach = moments.root_mean_square(column) / moments.variance(column).sqrt();
        norm / if self.fit_intercept { 1.0 } else { reach }
    }
}

pub enum Verdict {
    /// With the factor of the features that vary.
    Accurate(RoundedCholesky),
    /// Accurate but for a few columns, which the others nearly reproduce.
    Cancels(Box<Cancellation>),
    Inaccurate,
}

pub struct Cancellation {
    pub fits: Vec<RoughFit>,
    standard: Standard,
    factor: RoundedCholesky,
    /// For each target that varies: its column, and its coefficients' norm in its own units.
    signals: Vec<(usize, f64)>,
}

/// One column as an approximate function of well-conditioned features.
pub struct RoughFit {
    pub column: usize,
    pub coef: Vec<f64>,
    pub intercept: TwoWord,
    /// The norm of the terms that cancel in its residuals, and of their rounding.
    terms: f64,
    rounding: f64,
}

/// One column's regression on a factor's columns. The sizes are relative to the column's own.
struct Regression {
    column: usize,
    coef: Vec<f64>,
    norm: f64,
    unexplained: f64,
}

impl Regression {
    fn of_each(moments: &Moments, factor: &RoundedCholesky, columns: &[usize]) -> Vec<Self> {
        let features = moments.features();
        let squares: Vec<_> = (0..features).map(|j| moments.squares(j)).collect();
        let mut products = Vec::with_capacity(columns.len() * features);
        for &column in columns {
            products.extend((0..features).map(|j| moments.products[(column, j)].hi));
        }
        let mut solved = products.clone();
        factor.solve_each(solved.chunks_mut(features.max(1)));
        let regression = |(i, &column): (usize, &usize)| {
            let variation = moments.squares(column);
            let coef = solved[i * features..][..features].to_vec();
            let size: f64 = coef.iter().zip(&squares).map(|(c, squares)| c * (c * squares)).sum();
            let unexplained = 1.0 - dot(&coef, &products[i * features..][..features]) / variation;
            Self { column, norm: (size / variation).sqrt(), unexplained, coef }
        };
        columns.iter().enumerate().map(regression).collect()
    }

    fn new(moments: &Moments, factor: &RoundedCholesky, column: usize) -> Self {
        Self::of_each(moments, factor, &[column]).remove(0)
    }

    fn cancels(&self) -> bool {
        self.unexplained < LEAST_RESIDUAL * self.norm.max(1.0).powi(2)
    }
}

impl RoughFit {
    fn new(moments: &Moments, column: usize, coef: Vec<f64>) -> Self {
        let explained: TwoWord = coef.iter().zip(&moments.means).map(|(&c, &mean)| mean * c).sum();
        let total = |size: &dyn Fn(usize) -> f64| {
            size(column) + coef.iter().enumerate().map(|(j, c)| c.abs() * size(j)).sum::<f64>()
        };
        let terms = total(&|j| moments.squares(j).sqrt());
        let rounding = total(&|j| moments.rounding(j, true).as_float64);
        Self { column, intercept: moments.means[column] - explained, terms, rounding, coef }
    }
}

fn factor_of(
    moments: &Moments,
    features: &[usize],
    standard: Standard,
    workers: &Workers,
) -> Result<RoundedCholesky> {
    let entry = |i, j| moments.products[(i, j)].hi;
    RoundedCholesky::pivoted(features, entry, standard.eigenvalue, workers)
}

/// Whether many targets meet the standard whatever their coefficients, which take twice as long to find
/// as the share that they explain. Their squared norm is that share over some eigenvalue.
fn are_clearly_accurate(
    moments: &Moments,
    factor: &RoundedCholesky,
    targets: &[usize],
    standard: Standard,
    workers: &Workers,
) -> Result<bool> {
    /// Fewer take no time worth saving.
    const FEWEST: usize = 16;
    if targets.len() < FEWEST {
        return Ok(false);
    }
    let least = factor.smallest_eigenvalue / RoundedCholesky::EIGENVALUE_MARGIN;
    let largest = factor.basis.len() as f64;
    let is_clear = |(explained, &column): (f64, &usize)| {
        let share = explained / moments.squares(column);
        let signal = standard.signal_of(moments, column, (share / largest).sqrt());
        1.0 - share >= LEAST_RESIDUAL / least
            && signal * factor.smallest_eigenvalue >= standard.signal
    };
    let of_band = |band: Range<usize>| {
        let band = &targets[band];
        let products: Vec<_> = band.iter().map(|&target| moments.products.row(target)).collect();
        let explained = factor.explained(&products);
        Ok(explained.into_iter().zip(band).all(is_clear))
    };
    let mut are_clear = true;
    workers.fold(bands(moments.features(), targets.len()), of_band, |own| are_clear &= own)?;
    Ok(are_clear)
}

/// The `implied` features are exact sums of others, and are left out.
pub fn judge(
    moments: &Moments,
    implied: &[usize],
    standard: Standard,
    workers: &Workers,
) -> Result<Verdict> {
    let varies = |&j: &usize| moments.squares(j) > 0.0;
    let features: Vec<_> =
        (0..moments.features()).filter(|j| varies(j) && !implied.contains(j)).collect();
    let factor = factor_of(moments, &features, standard, workers)?;
    let eigenvalue = factor.smallest_eigenvalue;
    if eigenvalue < standard.eigenvalue {
        return Ok(Verdict::Inaccurate);
    }

    let is_full_rank = factor.basis.len() == features.len();
    let dependent = features.iter().copied().filter(|j| !is_full_rank && !factor.basis.contains(j));
    let targets = (moments.features()..moments.columns()).filter(varies);
    let most_fits = FREE_FITS + moments.features() / FEATURES_PER_FIT;
    if features.len() - factor.basis.len() > most_fits {
        return Ok(Verdict::Inaccurate);
    }
    let columns: Vec<_> = dependent.chain(targets).collect();
    if is_full_rank && are_clearly_accurate(moments, &factor, &columns, standard, workers)? {
        return Ok(Verdict::Accurate(factor));
    }
    let mut regressions = Vec::new();
    workers.fold(
        bands(moments.features(), columns.len()),
        |band| Ok(Regression::of_each(moments, &factor, &columns[band])),
        |band| regressions.extend(band),
    )?;
    let mut fits = Vec::new();
    let mut signals = Vec::new();
    for regression in regressions {
        let column = regression.column;
        if column >= moments.features() {
            let signal = standard.signal_of(moments, column, regression.norm);
            if !features.is_empty() && signal * eigenvalue < standard.signal {
                return Ok(Verdict::Inaccurate);
            }
            signals.push((column, signal.min(1.0) * moments.squares(column).sqrt()));
            if !regression.cancels() {
                continue;
            }
        }
        if fits.len() >= most_fits {
            return Ok(Verdict::Inaccurate);
        }
        fits.push(RoughFit::new(moments, column, regression.coef));
    }
    Ok(if fits.is_empty() {
        Verdict::Accurate(factor)
    } else {
        Verdict::Cancels(Box::new(Cancellation { fits, standard, factor, signals }))
    })
}

impl Moments {
    /// Whether sums in float64 would do for these moments, whatever values they repeat.
    pub fn are_well_conditioned(
        &self,
        implied: &[usize],
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<bool> {
        let verdict = judge(self, implied, Standard::new(true, fit_intercept), workers)?;
        Ok(matches!(verdict, Verdict::Accurate(_)))
    }

    /// The same where it is known whether they do, and no column is implied.
    pub fn are_accurate(
        &self,
        has_repeats: bool,
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<bool> {
        let verdict = judge(self, &[], Standard::new(has_repeats, fit_intercept), workers)?;
        Ok(matches!(verdict, Verdict::Accurate(_)))
    }
}

impl Cancellation {
    /// Judges the moments again, now that the fitted columns have given way to their residuals.
    pub fn is_mended(&self, residuals: &Moments, workers: &Workers) -> Result<bool> {
        // A feature whose residuals are only rounding is dependent, and drops out of the answer.
        // The others stay in, and their coefficients magnify any error by as much as they cancel.
        let mut features = self.factor.basis.clone();
        let mut magnification = 0.0f64;
        for fit in self.fits.iter().filter(|fit| fit.column < residuals.features()) {
            let size = residuals.squares(fit.column).sqrt();
            let noise = fit.rounding.max(RESOLUTION * fit.terms);
            let unexplained = || Regression::new(residuals, &self.factor, fit.column).unexplained;
            if size > noise && size * unexplained().max(LEAST_MEASURABLE).sqrt() > noise {
                features.push(fit.column);
                magnification = magnification.max(fit.terms / size);
            }
        }
        if features.len() == self.factor.basis.len() {
            return Ok(true);
        }
        let factor = factor_of(residuals, &features, self.standard, workers)?;
        let eigenvalue = factor.smallest_eigenvalue;
        let keeps_digits = |&(column, signal): &(usize, f64)| {
            let regression = Regression::new(residuals, &factor, column);
            let size = residuals.squares(column).sqrt();
            let error = size * regression.norm.max(1.0) * magnification / eigenvalue;
            size == 0.0 || (!regression.cancels() && signal >= self.standard.signal * error)
        };
        Ok(factor.basis.len() == features.len()
            && eigenvalue >= self.standard.eigenvalue
            && self.signals.iter().all(keeps_digits))
    }
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::testing::{gather, noisy, plane, workers};

    /// `None` if they are inaccurate, and else the columns that cancel.
    fn verdict(data: &Array2<f64>, has_repeats: bool) -> Option<Vec<usize>> {
        match judge(&gather(data.view()), &[], Standard::new(has_repeats, true), &workers())
            .unwrap()
        {
            Verdict::Accurate(_) => Some(Vec::new()),
            Verdict::Cancels(cancellation) => {
                Some(cancellation.fits.iter().map(|fit| fit.column).collect())
            }
            Verdict::Inaccurate => None,
        }
    }

    /// Each of the first `count` columns but the first becomes the first plus `share` of itself.
    fn crowded(mut data: Array2<f64>, count: usize, share: f64) -> Array2<f64> {
        for mut row in data.rows_mut() {
            (1..count).for_each(|j| row[j] = row[0] + share * row[j]);
        }
        data
    }

    #[test]
    fn independent_columns_and_a_noisy_y_are_accurate() {
        assert_eq!(verdict(&noisy(200, 8), true), Some(vec![]));
    }

    #[test]
    fn a_perfect_y_or_one_repeated_column_cancels() {
        assert_eq!(verdict(&plane(200, 8), false), Some(vec![8]));
        assert!(matches!(verdict(&crowded(noisy(200, 8), 2, 0.0), false).unwrap()[..], [0 | 1]));
    }

    #[test]
    fn many_weak_directions_are_inaccurate() {
        assert_eq!(verdict(&crowded(noisy(200, 8), 8, 1e-4), false), None);
    }

    #[test]
    fn repeated_values_raise_the_bar() {
        // The two columns' least eigenvalue is about 0.03²/2.
        let data = crowded(noisy(200, 2), 2, 0.03);
        assert_eq!((verdict(&data, false), verdict(&data, true)), (Some(vec![]), Some(vec![1])));
    }

    #[test]
    fn a_y_that_is_unrelated_to_x_is_inaccurate() {
        let data = Array2::from_shape_fn((8, 2), |(i, j)| [i % 2, i / 2 % 2][j] as f64);
        assert_eq!(verdict(&data, false), None);
    }
}
