//! Near its optimum, a robust or quantile fit varies as a weighted least-squares fit would.
//!
//! That *working* fit's weights are the loss's curvature, and its weighted residuals are the loss's
//! slopes. So it has the same sandwich (Huber 1967), and every error and test can be read from it.

use std::f64::consts::TAU;

use crate::error::{Result, zeros};
use crate::kernels::{dot, normal_quantile};
use crate::objective::TUNING;

/// The rows of a working fit.
pub struct Linearised {
    pub weights: Vec<f64>,
    pub residuals: Vec<f64>,
    /// What stands for its residual sum of squares.
    pub squares: f64,
}

/// A fit at its optimum.
pub struct Fitted<'a> {
    /// `y − ŷ`, with 0 for the rows that don't count, and for those that are only rounding.
    pub residuals: Vec<f64>,
    pub weights: &'a [f64],
    /// Whether the errors may assume the loss's own model of the noise.
    pub is_classical: bool,
    /// A row without curvature gets this much, so that it still has a slope.
    pub least_curvature: f64,
}

impl Fitted<'_> {
    fn live_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.weights.len()).filter(|&i| self.weights[i] > 0.0)
    }

    /// `of_row` turns a row's weight and residual into its working weight and its score.
    fn linearised(mut self, of_row: impl Fn(f64, f64) -> [f64; 2]) -> Result<Option<Linearised>> {
        let mut weights = zeros(self.weights.len())?;
        let [mut rows, mut squares, mut total] = [0.0; 3];
        for ((residual, working), &weight) in
            self.residuals.iter_mut().zip(&mut weights).zip(self.weights)
        {
            if weight > 0.0 {
                let [curvature, score] = of_row(weight, *residual);
                *working = curvature.max(f64::MIN_POSITIVE);
                *residual = score / *working;
                rows += 1.0;
                squares += score * score;
                total += *working;
            }
        }
        let squares = rows * squares / total;
        Ok(squares.is_normal().then_some(Linearised {
            weights,
            residuals: self.residuals,
            squares,
        }))
    }

    /// Classical errors are those of `summary(MASS::rlm(…))`, with Huber's (1981) correction.
    pub fn huber(self, scale: f64, parameters: usize) -> Result<Option<Linearised>> {
        let threshold = TUNING * scale;
        let least = self.least_curvature;
        if !self.is_classical {
            return self.linearised(|weight, residual| {
                let own = weight.sqrt() * residual;
                let curvature = if own.abs() <= threshold { 1.0 } else { least };
                [weight * curvature, weight.sqrt() * own.clamp(-threshold, threshold)]
            });
        }
        let [mut rows, mut within, mut squares] = [0.0; 3];
        for i in self.live_rows() {
            let size = (self.weights[i].sqrt() * self.residuals[i]).abs();
            rows += 1.0;
            within += f64::from(size <= threshold);
            squares += size.min(threshold).powi(2);
        }
        let share = within / rows;
        let correction = 1.0 + parameters as f64 * (1.0 - share) / ((rows - 1.0) * share);
        let squares = squares * (correction / share).powi(2);
        let weights = self.weights.to_vec();
        Ok(squares.is_normal().then_some(Linearised {
            weights,
            residuals: self.residuals,
            squares,
        }))
    }

    /// The fit passes through a row for each parameter, which so has no sign. In a tail those rows tell the
    /// most, so they get what the others' slopes lack of their expected squares. Any more are ties, and share that.
    fn slope_on_fit(&self, quantile: f64, parameters: usize) -> f64 {
        let [mut on_fit, mut lacking] = [0.0f64; 2];
        for residual in self.live_rows().map(|i| self.residuals[i]) {
            let slope = if residual == 0.0 { 0.0 } else { quantile - f64::from(residual < 0.0) };
            on_fit += f64::from(residual == 0.0);
            lacking += quantile * (1.0 - quantile) - slope * slope;
        }
        let size = (lacking / on_fit).max(0.0).sqrt().min(quantile.max(1.0 - quantile));
        size.copysign(quantile - 0.5) * (parameters as f64 / on_fit).min(1.0)
    }

    /// Powell's (1991) kernel estimate of the residuals' density. Classical errors are those of quantreg's
    /// `se = "ker"`, where each score has its expected square.
    pub fn quantile(self, quantile: f64, parameters: usize) -> Result<Option<Linearised>> {
        let width = bandwidth(
            self.live_rows().map(|i| self.weights[i] * self.residuals[i]).collect(),
            quantile,
        );
        let Self { is_classical, least_curvature, .. } = self;
        let usual_slope = (quantile * (1.0 - quantile)).sqrt();
        let slope_on_fit =
            if is_classical { usual_slope } else { self.slope_on_fit(quantile, parameters) };
        self.linearised(|weight, residual| {
            let density = (-0.5 * (weight * residual / width).powi(2)).exp().max(least_curvature);
            let slope =
                if residual == 0.0 { slope_on_fit } else { quantile - f64::from(residual < 0.0) };
            [
                weight * weight * density,
                weight * if is_classical { usual_slope } else { slope } * width * TAU.sqrt(),
            ]
        })
    }
}

/// Hall and Sheather's (1988) span of quantiles, in the residuals' units.
fn bandwidth(mut residuals: Vec<f64>, quantile: f64) -> f64 {
    /// The interquartile range of a standard normal variable, as quantreg rounds it.
    const NORMAL_RANGE: f64 = 1.34;
    let rows = residuals.len() as f64;
    let z = normal_quantile(quantile);
    let shape = 1.5 * (-z * z).exp() / TAU / (2.0 * z * z + 1.0);
    let mut span = (normal_quantile(0.975).powi(2) * shape / rows).cbrt();
    while span > quantile.min(1.0 - quantile) {
        span /= 2.0;
    }
    let range = quartile(&mut residuals, 3) - quartile(&mut residuals, 1);
    let mean = residuals.iter().sum::<f64>() / rows;
    for residual in &mut residuals {
        *residual -= mean;
    }
    let deviation = (dot(&residuals, &residuals) / (rows - 1.0)).sqrt();
    (normal_quantile(quantile + span) - normal_quantile(quantile - span))
        * deviation.min(range / NORMAL_RANGE)
}

/// As R's `quantile` interpolates it.
fn quartile(values: &mut [f64], which: usize) -> f64 {
    let place = which * (values.len() - 1);
    let (_, &mut lower, above) = values.select_nth_unstable_by(place / 4, f64::total_cmp);
    let upper = above.iter().copied().reduce(f64::min).unwrap_or(lower);
    lower + (upper - lower) * (place % 4) as f64 / 4.0
}
