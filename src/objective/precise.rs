//! Squared loss from the rows, with some columns worked in two words.
//!
//! Nearly dependent columns have huge coefficients that cancel. In float64, the rounding of those
//! terms would drown the slope along the direction that tells the columns apart.

use std::ops::Range;

use super::{Context, Errors, FinePoint, FromRows, Objective, Point, Squared};
use crate::error::Result;
use crate::kernels::{Term, TwoWord, TwoWordVec};

impl Objective<FromRows<Squared>> {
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
            let (point, mut out) = (&point.rounded(), Point::zeros(self.features()));
            let errors = Errors { point, target, coordinates: &self.coordinates };
            (self.source.weights.sweep_squares(errors, &mut out, cx)?, (&out).into())
        } else {
            self.sweep_precisely(point, target, exact, cx)?
        };
        for (j, &l2) in self.penalty.l2.iter().enumerate().filter(|&(_, &l2)| l2 > 0.0) {
            gradient.coef.set(j, gradient.coef.get(j) + point.coef.get(j) * l2);
        }
        if !self.coordinates.fit_intercept {
            gradient.level = TwoWord::ZERO;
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
        let (rows, weights, origin) = (cx.rows()?, &self.source.weights, &self.coordinates.origin);
        let mut others = point.coef.rounded().to_vec();
        let mut constant = point.level + target.map_or(0.0, |t| self.coordinates.target_origin(t));
        for &j in exact {
            others[j] = 0.0;
            constant -= point.coef.get(j) * origin[j];
        }
        let sum_chunk = |range: Range<usize>| {
            let (mut errors, mut y): (TwoWordVec, _) =
                (range.clone().map(|_| constant).collect(), TwoWordVec::default());
            if let Some(target) = target {
                rows.y.read_exactly(range.clone(), target, &mut y);
                errors.add_scaled(-TwoWord::ONE, &y);
            }
            rows.x.add_exact_row_sums(range.clone(), exact, &point.coef, &mut errors);
            // The cancellation is over, so one word of each error is enough.
            errors.lo.fill(0.0);
            rows.x.add_row_sums(range.clone(), origin, &others, &mut errors.hi);
            let loss = weights.weigh(range.clone(), &mut errors.hi);
            let sums = rows.x.column_sums(range.clone(), origin, &errors.hi, Term::Plain);
            let mut sums =
                FinePoint { coef: sums.into_iter().collect(), level: errors.iter().sum() };
            for (&j, sum) in exact.iter().zip(rows.x.exact_column_sums(range, exact, &errors)) {
                sums.coef.set(j, sum - sums.level * origin[j]);
            }
            Ok((loss, sums))
        };
        let (mut loss, mut gradient) = (0.0, FinePoint::zeros(self.features()));
        cx.workers.fold(rows.chunks(), sum_chunk, |(part, sums)| {
            loss += part;
            gradient.add_scaled(weights.total.recip(), &sums);
        })?;
        Ok((loss / weights.total, gradient))
    }
}
