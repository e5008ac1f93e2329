//! Decides whether moments that were summed in float64 are accurate enough.
//!
//! Each product is then wrong by about 1e-16 of its columns' spreads, and the answer by that over
//! the smallest eigenvalue of the correlations. The bound is relative in every direction, so it
//! survives any merge of batches that each meet it.

use super::Moments;
use super::rounded::RoundedCholesky;
use crate::error::Result;
use crate::kernels::{TwoWord, Workers, dot};

/// Leaves the coefficients 11 or 12 digits.
const LEAST_EIGENVALUE: f64 = 1e-4;
/// The least share of a target's variance left unexplained; leaves the residual error 10 digits.
const LEAST_RESIDUAL: f64 = 1e-6;
/// The least eigenvalue times the standardised coefficients' norm, for ten digits of that norm.
const LEAST_SIGNAL: f64 = 4e-6;

pub enum Verdict {
    Accurate,
    /// Accurate but for a few columns, which the others nearly reproduce.
    Cancels(Vec<RoughFit>),
    Inaccurate,
}

/// One column as an approximate function of well-conditioned features.
pub struct RoughFit {
    pub column: usize,
    pub coef: Vec<f64>,
    pub intercept: TwoWord,
}

/// When columns have been replaced by residuals, `negligible` marks those too small to matter.
pub fn judge(moments: &Moments, negligible: Option<&[bool]>, workers: &Workers) -> Result<Verdict> {
    let matters = |&j: &usize| moments.spread(j) > 0.0 && negligible.is_none_or(|flags| !flags[j]);
    let features: Vec<_> = (0..moments.features()).filter(matters).collect();
    let factor =
        RoundedCholesky::new(&features, |i, j| moments.products[(i, j)].hi, LEAST_EIGENVALUE);
    workers.check()?;
    let eigenvalue = factor.smallest_eigenvalue();
    if eigenvalue < LEAST_EIGENVALUE {
        return Ok(Verdict::Inaccurate);
    }

    let dependent = features.iter().copied().filter(|j| !factor.basis.contains(j));
    let targets = (moments.features()..moments.columns()).filter(matters);
    let mut fits = Vec::new();
    for column in dependent.chain(targets) {
        workers.check()?;
        let products = moments.products_with_features(column);
        let coef = factor.solve(products.rounded());
        if column >= moments.features() {
            let squares = coef.iter().enumerate().map(|(j, c)| c * (c * moments.spread(j)));
            let signal = squares.sum::<f64>() / moments.spread(column);
            let residual = 1.0 - dot(&coef, products.rounded()) / moments.spread(column);
            if negligible.is_none()
                && !features.is_empty()
                && signal.sqrt() * eigenvalue < LEAST_SIGNAL
            {
                return Ok(Verdict::Inaccurate);
            }
            if residual >= LEAST_RESIDUAL * signal.max(1.0) {
                continue;
            }
        }
        // With more of them than this, a pass in two words is the cheaper.
        if fits.len() >= 2 + moments.features() / 4 {
            return Ok(Verdict::Inaccurate);
        }
        let explained: TwoWord = coef.iter().zip(&moments.means).map(|(&c, &mean)| mean * c).sum();
        fits.push(RoughFit { column, coef, intercept: moments.means[column] - explained });
    }
    Ok(if fits.is_empty() { Verdict::Accurate } else { Verdict::Cancels(fits) })
}
