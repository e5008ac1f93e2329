//! What the descent minimises: half the weighted mean loss of the residuals, plus a penalty.
//!
//! Each target has its own point θ: the coefficients in the user's units, and then the *level*,
//! which is the prediction at the origin of the [`Coordinates`].

mod coordinates;
mod curvature;
mod distance;
mod huber;
mod penalty;
mod profile;
mod quadratic;
mod row_loss;

pub use coordinates::Coordinates;
pub use huber::Huber;
pub use penalty::Penalty;
pub use profile::Profile;
pub use quadratic::Quadratic;
pub use row_loss::{Errors, RowLoss};

use crate::data::Rows;
use crate::error::{Error, Result};
use crate::kernels::{TwoWord, TwoWordVec, Workers};
use crate::moments::{Factor, Gram, System};

/// What a step may draw on. A model that was merged or loaded has no rows.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rows: Option<&'a Rows<'a>>,
    pub workers: &'a Workers<'a>,
}

impl<'a> Context<'a> {
    pub fn rows(&self) -> Result<&'a Rows<'a>> {
        self.rows
            .ok_or_else(|| Error::unavailable("this solver", "it needs the rows; use \"auto\""))
    }
}

/// One target's point, and what is known of the objective there.
#[derive(Clone, Default)]
pub struct Position {
    pub target: usize,
    pub theta: Vec<f64>,
    /// Of the smooth part: all but the L1 penalty and the bounds.
    pub gradient: Vec<f64>,
    /// Twice the objective.
    pub loss: f64,
    /// For Huber loss: the residuals, and their robust scale.
    pub residuals: Vec<f64>,
    pub scale: Option<f64>,
    /// The relative distance from the optimum, where the last step could tell.
    pub known_distance: Option<f64>,
}

impl Position {
    pub fn new(target: usize, theta: Vec<f64>) -> Self {
        Self { target, gradient: vec![0.0; theta.len()], theta, ..Self::default() }
    }

    pub fn coef(&self) -> &[f64] {
        &self.theta[..self.theta.len() - 1]
    }
}

pub enum Source {
    Moments(Quadratic),
    Rows(RowLoss),
    Huber(RowLoss, Huber),
}

/// The exact minimiser for one target, where there is a closed form.
pub struct Optimum {
    pub theta: Vec<f64>,
    /// From the coefficients before they were rounded, whose last digits it may hang on.
    intercept: f64,
    /// The coefficients with dependent columns folded into the others, also before rounding.
    reduced: TwoWordVec,
}

pub struct Objective {
    pub source: Source,
    pub coordinates: Coordinates,
    pub penalty: Penalty,
    /// What each entry of the gradient is multiplied by in a step; 0 holds a parameter still.
    pub step_scales: Vec<f64>,
    /// Knows which columns neither the data nor the penalty pin down.
    pub factor: Option<Factor>,
    pub optima: Vec<Optimum>,
}

impl Objective {
    pub fn new(source: Source, coordinates: Coordinates, penalty: Penalty) -> Self {
        let step_scales = coordinates.step_scales(&penalty.l2);
        Self { source, coordinates, penalty, step_scales, factor: None, optima: Vec::new() }
    }

    pub fn features(&self) -> usize {
        self.coordinates.features()
    }

    pub fn row_loss(&self) -> Option<&RowLoss> {
        match &self.source {
            Source::Moments(_) => None,
            Source::Rows(rows) | Source::Huber(rows, _) => Some(rows),
        }
    }

    /// Finds the dependent columns and, where the objective is a quadratic, its minimisers.
    pub fn factorise(&mut self, gram: &Gram, workers: &Workers) -> Result<()> {
        let quadratic = match &self.source {
            Source::Moments(quadratic) if self.penalty.is_smooth() => Some(quadratic),
            _ => None,
        };
        let is_included = |&j: &usize| quadratic.is_some() || !self.penalty.covers(j);
        let columns: Vec<_> = (0..self.features()).filter(is_included).collect();
        let system = System { gram, columns: &columns, ridge: &self.penalty.l2 };
        let factor = Factor::new(system, workers)?;
        if let Some(quadratic) = quadratic {
            for (target, products) in gram.targets.rows.iter().enumerate() {
                workers.check()?;
                let coef = factor.solve(system, products);
                let level = quadratic.best_level(&coef, target);
                let intercept = self.coordinates.intercept(&coef, level, target).hi;
                let reduced = factor.dependence.reduce(|j| coef.get(j));
                self.optima.push(Optimum {
                    theta: [coef.rounded(), &[level.hi]].concat(),
                    intercept,
                    reduced,
                });
            }
        }
        self.factor = Some(factor);
        Ok(())
    }

    /// The columns whose coefficients at the optimum `at` could be otherwise at no cost.
    pub fn unidentified(&self, at: &Position, workers: &Workers) -> Result<Vec<usize>> {
        let penalty = &self.penalty;
        // An L1 penalty pins down its zeros, but lets dependent columns trade the rest.
        if let Source::Moments(Quadratic { gram, .. }) = &self.source
            && penalty.l1.iter().zip(&penalty.l2).any(|(&l1, &l2)| l1 > 0.0 && l2 == 0.0)
        {
            let is_free = |&j: &usize| at.theta[j] != 0.0 || !penalty.covers(j);
            let columns: Vec<_> = (0..self.features()).filter(is_free).collect();
            let system = System { gram, columns: &columns, ridge: &penalty.l2 };
            return Ok(Factor::new(system, workers)?.dependence.unidentified());
        }
        Ok(self.factor.as_ref().map_or_else(Vec::new, |factor| factor.dependence.unidentified()))
    }

    /// The scaled slope along which a coefficient at 0 would leave it, given the smooth part's.
    pub fn urge(&self, column: usize, slope: f64) -> f64 {
        self.penalty.steepest_slope(column, 0.0, slope) * self.step_scales[column].sqrt()
    }

    /// One target's objective with only some columns, worked in float64 for speed.
    pub fn roughly_on_columns(
        &self,
        quadratic: &Quadratic,
        features: &[usize],
        target: usize,
    ) -> Self {
        let coordinates = self.coordinates.of_columns(features, target);
        let mut narrow =
            Quadratic::new(quadratic.gram.of_columns(features, target).into(), &coordinates);
        narrow.is_rough = true;
        Self::new(Source::Moments(narrow), coordinates, self.penalty.of_columns(features))
    }

    /// Brings the loss and the gradient up to date with `at.theta`.
    pub fn evaluate(&self, at: &mut Position, cx: Context) -> Result<()> {
        match &self.source {
            Source::Moments(quadratic) => quadratic.evaluate(at),
            Source::Rows(rows) => rows.evaluate(at, &self.coordinates, cx)?,
            Source::Huber(rows, huber) => huber.evaluate(at, rows, &self.coordinates, cx)?,
        }
        at.loss += self.penalty.doubled(at.coef());
        self.complete(&at.theta, &mut at.gradient);
        Ok(())
    }

    /// Adds the ridge term to a gradient, and holds the level still if there is no intercept.
    fn complete(&self, theta: &[f64], gradient: &mut [f64]) {
        for ((slope, l2), coef) in gradient.iter_mut().zip(&self.penalty.l2).zip(theta) {
            *slope += l2 * coef;
        }
        if !self.coordinates.fit_intercept {
            gradient[self.features()] = 0.0;
        }
    }

    /// The coefficients and the intercept that the user sees. With `tidy`, and unless a numeric
    /// rate sets the path, dependent columns share their part by least norm.
    pub fn report(&self, at: &Position, tidy: bool) -> (Vec<f64>, f64) {
        if let Some(optimum) =
            self.optima.get(at.target).filter(|optimum| optimum.theta == at.theta)
        {
            return (at.coef().to_vec(), optimum.intercept);
        }
        if !self.coordinates.standardised {
            return (at.coef().to_vec(), at.theta[self.features()]);
        }
        let mut coef: TwoWordVec = at.coef().iter().copied().collect();
        if let Some(factor) = &self.factor
            && tidy
            && !self.penalty.positive
        {
            factor.tidy(&mut coef);
        }
        let level = TwoWord::from(at.theta[self.features()]);
        (coef.rounded().to_vec(), self.coordinates.intercept(&coef, level, at.target).hi)
    }

    /// The gradient with respect to the coefficients and the intercept.
    pub fn report_gradient(&self, at: &Position) -> impl Iterator<Item = f64> {
        let level_slope = at.gradient[self.features()];
        let slope = move |j: usize| {
            let smooth = at.gradient[j] + self.coordinates.origin[j] * level_slope;
            self.penalty.steepest_slope(j, at.theta[j], smooth)
        };
        (0..self.features()).map(slope).chain([level_slope])
    }
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}
