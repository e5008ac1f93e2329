//! A squared-loss problem that one step of a harder descent solves, by a descent of its own.

use std::sync::Arc;

use super::rules::automatic_rules;
use super::{Descent, Stopping};
use crate::data::{Rows, Table};
use crate::error::Result;
use crate::kernels::TwoWord;
use crate::moments::{Gram, Moments};
use crate::objective::{
    Context, Coordinates, Objective, Penalty, Profile, Quadratic, RowLoss, Source,
};

/// The descent stops once it has come this much closer, or after the most steps.
const GAIN: f64 = 1e-3;
const MOST_STEPS: usize = 200;

/// Coefficients and an intercept, which mean the same in any coordinates.
pub type Line = (Vec<f64>, TwoWord);

pub struct Subproblem<'a> {
    pub x: &'a Table<'a>,
    /// Which of the outer descent's targets to fit.
    pub target: usize,
    pub weights: &'a [f64],
    /// The penalty that balances a mean over `penalty_weight`, the outer rows' total weight.
    pub penalty: &'a Penalty,
    pub penalty_weight: f64,
    pub fit_intercept: bool,
    /// Whether to descend on the rows, and not on their moments.
    pub on_rows: bool,
}

impl Subproblem<'_> {
    pub fn improve(&self, start: Line, cx: Context) -> Result<Line> {
        let y = cx.rows()?.y.copy_column(self.target, cx.workers)?;
        let (y, weights) = (Table::from(&y[..]), Table::from(self.weights));
        let rows = Rows::screened(self.x, &y, &weights);
        let cx = Context { rows: Some(&rows), ..cx };
        let Some(objective) = self.objective(&rows, cx)? else { return Ok(start) };

        let theta = objective.coordinates.theta(&start.0, start.1, 0);
        let rules = automatic_rules(&objective, 0.0, cx)?;
        let mut descent =
            Descent::new(objective, vec![theta], rules, Stopping::after(MOST_STEPS), cx)?;
        let goal = (GAIN * descent.distance()).max(1e-14);
        descent.step(cx)?;
        while descent.distance() > goal && descent.stop_reason().is_none() {
            descent.step(cx)?;
        }
        Ok(descent.objective.coordinates.line(&descent.tracks[0].at.theta, 0))
    }

    /// `None` if every weight has underflowed.
    fn objective(&self, rows: &Rows, cx: Context) -> Result<Option<Objective>> {
        let coordinates = |profile| Coordinates::new(&profile, self.fit_intercept, true);
        let penalty = |weight: f64| self.penalty.scaled(self.penalty_weight / weight);
        if self.on_rows {
            let loss = RowLoss::new(rows, cx.workers)?;
            let (total, coordinates) =
                (loss.total, coordinates(Profile::of_rows(rows, &loss, cx.workers)?));
            return Ok((total > 0.0)
                .then(|| Objective::new(Source::Rows(loss), coordinates, penalty(total))));
        }
        let Some(moments) = Moments::gather(rows, self.fit_intercept, cx.workers)? else {
            return Ok(None);
        };
        let gram = Arc::new(Gram::new(&moments, self.fit_intercept));
        let coordinates = coordinates(Profile::of_moments(&moments));
        let source = Source::Moments(Quadratic::new(gram.clone(), &coordinates));
        let mut objective = Objective::new(source, coordinates, penalty(moments.weight.hi));
        objective.factorise(&gram, cx.workers)?;
        Ok(Some(objective))
    }
}
