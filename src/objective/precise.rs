//! Squared loss from the rows, with some columns worked in two words.
//!
//! Nearly dependent columns have huge coefficients that cancel. In float64, the rounding of those
//! terms would drown the slope along the direction that tells the columns apart.

use std::ops::Range;

use super::context::Context;
use super::from_rows::SquaredRows;
use super::penalised::Objective;
use super::point::{FinePoint, Point};
use crate::error::Result;
use crate::kernels::{Summand, TwoWord, TwoWordVec};

impl Objective<SquaredRows> {
    /// The loss at a point and the smooth part's gradient. Without a target, the second is the
    /// Hessian times the point. The `exact` columns must be in order.
    pub fn evaluate_precisely(
        &self,
        point: &FinePoint,
        target: Option<usize>,
        exact: &[usize],
        cx: Context,
    ) -> Result<(f64, FinePoint)> {
        let (loss, mut gradient) = if exact.is_empty() {
            let point = point.rounded();
            let residuals = self.source.residuals(&self.coordinates, &point, target);
            let mut gradient = Point::zeros(self.features());
            let loss = residuals.sweep_squares(&mut gradient, cx)?;
            (loss, FinePoint::from(&gradient))
        } else {
            self.sweep_precisely(point, target, exact, cx)?
        };
        self.penalty.add_smooth_slopes(&point.coef, TwoWord::ONE, &mut gradient.coef);
        if !self.coordinates.fit_intercept {
            gradient.bias = TwoWord::ZERO;
        }
        Ok((loss + self.penalty.doubled(point.coef.rounded()), gradient))
    }

    fn sweep_precisely(
        &self,
        point: &FinePoint,
        target: Option<usize>,
        exact: &[usize],
        cx: Context,
    ) -> Result<(f64, FinePoint)> {
        let rows = cx.rows()?;
        let weights = &self.source.weights;
        let origin = &self.coordinates.origin;
        let mut others = point.coef.rounded().to_vec();
        let mut constant = point.bias + target.map_or(0.0, |t| self.coordinates.target_origin(t));
        for &j in exact {
            others[j] = 0.0;
            constant -= point.coef.get(j) * origin[j];
        }
        let sum_chunk = |range: Range<usize>| {
            let mut residuals: TwoWordVec = range.clone().map(|_| constant).collect();
            if let Some(target) = target {
                let mut y = TwoWordVec::default();
                rows.y.read_exactly(range.clone(), target, &mut y);
                residuals.subtract(&y);
            }
            rows.x.add_exact_row_sums(range.clone(), exact, &point.coef, &mut residuals);
            // The cancellation is over, so one word of each residual is enough.
            residuals.lo.fill(0.0);
            rows.x.add_row_sums(range.clone(), origin, &others, &mut residuals.hi);
            let loss = weights.weigh(range.clone(), &mut residuals.hi);
            let sums = rows.x.column_sums(range.clone(), origin, &residuals.hi, Summand::Plain);
            let mut sums =
                FinePoint { coef: sums.into_iter().collect(), bias: residuals.iter().sum() };
            for (&j, sum) in exact.iter().zip(rows.x.exact_column_sums(range, exact, &residuals)) {
                sums.coef.set(j, sum - sums.bias * origin[j]);
            }
            Ok((loss, sums))
        };
        let mut loss = 0.0;
        let mut gradient = FinePoint::zeros(self.features());
        cx.workers.fold(rows.chunks(), sum_chunk, |(part, sums)| {
            loss += part;
            gradient.add_scaled(weights.total.recip(), &sums);
        })?;
        Ok((loss / weights.total, gradient))
    }
}
