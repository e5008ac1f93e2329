//! The step for Huber's loss: iteratively reweighted least squares.
//!
//! Squared loss with each outlier's weight cut down lies above Huber's loss and touches it at θ,
//! so its minimiser is a safe next point. Finding that is an ordinary descent.

use std::sync::Arc;

use super::rules::automatic_rules;
use super::{Descent, Gradient, Rule, Stopping};
use crate::data::{Rows, Table};
use crate::error::{Result, filled};
use crate::moments::{Gram, MOST_FEATURES, Moments};
use crate::objective::{
    Context, Coordinates, Objective, Position, Profile, Quadratic, RowLoss, Source,
};

/// The inner descent stops once it has come this much closer, or after the most steps.
const GAIN: f64 = 1e-3;
const MOST_STEPS: usize = 200;

#[derive(Default)]
pub struct Reweighted {
    /// The target's values, kept from the first step on.
    y: Vec<f64>,
    weights: Vec<f64>,
}

impl Rule for Reweighted {
    fn step(&mut self, objective: &Objective, at: &mut Position, cx: Context) -> Result<Gradient> {
        let (Source::Huber(loss, huber), Some(scale)) = (&objective.source, at.scale) else {
            return Ok(Gradient::Stale);
        };
        let rows = cx.rows()?;
        // The first step is plain least squares: residuals from the start say nothing of outliers.
        let is_first = self.y.is_empty();
        if is_first {
            (self.y, self.weights) = (filled(0.0, rows.len())?, filled(0.0, rows.len())?);
            rows.y.read_column(0..rows.len(), at.target, 0.0, &mut self.y);
        }
        for (i, weight) in self.weights.iter_mut().enumerate() {
            *weight = loss.weights[i]
                * if is_first { 1.0 } else { huber.share(i, at.residuals[i], scale) };
        }
        let (y, weights) = (Table::from(&self.y[..]), Table::from(&self.weights[..]));
        let reweighted = rows.reweighted(&y, &weights);
        let cx = Context { rows: Some(&reweighted), ..cx };
        let Some(inner) = squared_loss(objective, loss.total, &reweighted, cx)? else {
            return Ok(Gradient::Stale);
        };

        let (ours, is_exact) = (&objective.coordinates, inner.row_loss().is_none());
        let start = ours.convert(&at.theta, at.target, &inner.coordinates, 0);
        let rules = automatic_rules(&inner, 0.0, cx)?;
        let mut descent = Descent::new(inner, vec![start], rules, Stopping::after(MOST_STEPS), cx)?;
        let goal = (GAIN * descent.distance()).max(1e-14);
        while descent.iteration() == 0
            || (descent.distance() > goal && descent.stop_reason().is_none())
        {
            descent.step(cx)?;
        }
        for end in descent.positions() {
            let theta = descent.objective.coordinates.convert(&end.theta, 0, ours, at.target);
            let change: Vec<_> = theta.iter().zip(&at.theta).map(|(new, old)| new - old).collect();
            let moved = ours.norm(&change).hypot(change[ours.features()]);
            let size = ours.norm(&theta) + ours.target_size(at.target);
            at.known_distance = (is_exact && !is_first).then_some(moved / size);
            at.theta = theta;
        }
        Ok(Gradient::Stale)
    }
}

/// The squared-loss objective on reweighted rows, if any still count.
fn squared_loss(
    outer: &Objective,
    outer_weight: f64,
    rows: &Rows,
    cx: Context,
) -> Result<Option<Objective>> {
    let fit_intercept = outer.coordinates.fit_intercept;
    // Its mean is over less weight, so its penalty must grow to keep the balance.
    let penalty = |weight: f64| outer.penalty.scaled(outer_weight / weight);
    if rows.features() > MOST_FEATURES {
        let loss = RowLoss::new(rows, cx.workers)?;
        let coordinates =
            Coordinates::new(&Profile::of_rows(rows, &loss, cx.workers)?, fit_intercept, true);
        let (total, source) = (loss.total, Source::Rows(loss));
        return Ok((total > 0.0).then(|| Objective::new(source, coordinates, penalty(total))));
    }
    let Some(moments) = Moments::gather(rows, cx.workers)? else { return Ok(None) };
    let gram = Arc::new(Gram::new(&moments, fit_intercept));
    let coordinates = Coordinates::new(&Profile::of_moments(&moments), fit_intercept, true);
    let source = Source::Moments(Quadratic::new(gram.clone(), &coordinates));
    let mut objective = Objective::new(source, coordinates, penalty(moments.weight.hi));
    objective.factorise(&gram, cx.workers)?;
    Ok(Some(objective))
}
