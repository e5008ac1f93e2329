//! What the descent minimises: half the weighted mean [`Loss`] of the residuals, plus a
//! [`Penalty`]. A [`Source`], the moments or the rows, works out the first part and its gradient.

mod coordinates;
mod curvature;
mod distance;
mod factored;
mod from_moments;
mod from_rows;
mod huber;
mod loss;
mod newton_distance;
mod penalty;
mod point;
mod precise;
mod profile;

use std::sync::Arc;

pub use coordinates::Coordinates;
pub use distance::NEAR;
pub use factored::Factored;
pub use from_moments::FromMoments;
pub use from_rows::{Errors, FromRows, RowWeights};
pub use huber::Huber;
pub use loss::{Loss, Squared};
pub use penalty::Penalty;
pub use point::{FinePoint, Point};
pub use profile::Profile;

use crate::data::Rows;
use crate::error::{Error, Result};
use crate::kernels::{TwoWord, Workers};
use crate::solve::Workspace;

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

/// Where the mean loss and its derivatives come from.
pub trait Source: Sized + Send + Sync + 'static {
    type Loss: Loss;
    /// What it keeps of a point between calls.
    type Notes: Default + Send + Sync;
    const READS_ROWS: bool;

    fn loss(&self) -> &Self::Loss;

    /// Writes the mean loss and its gradient, without the penalty.
    fn evaluate(
        &self,
        coordinates: &Coordinates,
        at: &mut Position<Self>,
        cx: Context,
    ) -> Result<()>;

    /// Writes the Hessian of squared loss times `direction`. It bounds that of any other loss.
    fn curve(
        &self,
        coordinates: &Coordinates,
        direction: &Point,
        out: &mut Point,
        cx: Context,
    ) -> Result<()>;

    /// The relative distance from the optimum, as far as the gradient at a point can tell it.
    fn distance(objective: &Objective<Self>, at: &mut Position<Self>) -> f64;
}

/// One target's point, and what is known of the objective there.
pub struct Position<S: Source> {
    pub target: usize,
    pub point: Point,
    /// What `point` leaves out of one that a step worked out in two words. Other steps keep it 0.
    low_words: Point,
    /// Of the smooth part: all but the L1 penalty and the bounds.
    pub gradient: Point,
    /// Twice the objective.
    pub loss: f64,
    pub estimate: <S::Loss as Loss>::Estimate,
    pub notes: S::Notes,
}

impl<S: Source> Position<S> {
    pub fn new(target: usize, point: Point) -> Self {
        let zeros = || Point::zeros(point.coef.len());
        let (estimate, notes) = Default::default();
        Self { target, low_words: zeros(), gradient: zeros(), point, loss: 0.0, estimate, notes }
    }

    fn fine_coef(&self) -> impl Iterator<Item = TwoWord> {
        self.point.coefs().iter().zip(self.low_words.coefs()).map(|(&hi, &lo)| TwoWord { hi, lo })
    }

    fn fine_level(&self) -> TwoWord {
        TwoWord { hi: self.point.level, lo: self.low_words.level }
    }

    pub fn fine_point(&self) -> FinePoint {
        FinePoint { coef: self.fine_coef().collect(), level: self.fine_level() }
    }

    pub fn move_to(&mut self, point: &FinePoint) {
        self.point.coef.assign(&ndarray::aview1(&point.coef.hi));
        self.low_words.coef.assign(&ndarray::aview1(&point.coef.lo));
        (self.point.level, self.low_words.level) = (point.level.hi, point.level.lo);
    }

    /// The point, for a step in float64 after one in two words.
    pub fn rounded(&mut self) -> &mut Point {
        self.low_words.coef.fill(0.0);
        self.low_words.level = 0.0;
        &mut self.point
    }
}

#[derive(Clone)]
pub struct Objective<S> {
    pub source: S,
    pub coordinates: Coordinates,
    pub penalty: Penalty,
    /// What each entry of the gradient is multiplied by in a step; 0 holds a parameter still.
    pub step_scales: Point,
    /// `None` for a table too wide to factor, and for a problem that is only passed through.
    pub factored: Option<Arc<Factored>>,
}

impl<S: Source> Objective<S> {
    pub fn new(
        source: S,
        coordinates: Coordinates,
        penalty: Penalty,
        factored: Option<Arc<Factored>>,
    ) -> Self {
        let step_scales = coordinates.step_scales(&penalty.l2);
        Self { source, coordinates, penalty, step_scales, factored }
    }

    /// It has no factor yet.
    pub fn with_penalty(&self, penalty: Penalty) -> Self
    where
        S: Clone,
    {
        Self::new(self.source.clone(), self.coordinates.clone(), penalty, None)
    }

    pub fn features(&self) -> usize {
        self.coordinates.features()
    }

    pub fn position(&self, target: usize, point: Point, cx: Context) -> Result<Position<S>> {
        let mut at = Position::new(target, point);
        self.evaluate(&mut at, cx)?;
        Ok(at)
    }

    /// Brings the loss and the gradient up to date with the point.
    pub fn evaluate(&self, at: &mut Position<S>, cx: Context) -> Result<()> {
        self.source.evaluate(&self.coordinates, at, cx)?;
        at.loss += self.penalty.doubled(at.point.coefs());
        self.complete(&at.point, &mut at.gradient);
        Ok(())
    }

    /// Adds the ridge term to a gradient, and holds the level still if there is no intercept.
    fn complete(&self, point: &Point, gradient: &mut Point) {
        for ((slope, l2), coef) in
            gradient.coefs_mut().iter_mut().zip(&self.penalty.l2).zip(point.coefs())
        {
            *slope += l2 * coef;
        }
        if !self.coordinates.fit_intercept {
            gradient.level = 0.0;
        }
    }

    /// How much the objective rises from one point to another, given the gradients at both. Near
    /// the optimum, the losses themselves differ by less than their rounding.
    pub fn rise(&self, [from, to]: [&Point; 2], gradients: [&Point; 2]) -> f64 {
        let [before, after] = gradients;
        let rise = |j: usize| {
            let (from, to) = (from.coef[j], to.coef[j]);
            after.coef[j].midpoint(before.coef[j]) * (to - from)
                + self.penalty.l1[j] * (to.abs() - from.abs())
        };
        (0..self.features()).map(rise).sum::<f64>()
            + after.level.midpoint(before.level) * (to.level - from.level)
    }

    /// How far a coefficient at 0 breaks the optimality (KKT) conditions, given the smooth part's
    /// slope: the scaled subgradient nearest 0.
    pub fn violation(&self, column: usize, slope: f64) -> f64 {
        self.penalty.least_subgradient(column, 0.0, slope) * self.step_scales.coef[column].sqrt()
    }

    /// The nonzero coefficients' columns and the `room` worst violators, in order. Those nearest
    /// to a violation make up the number.
    pub fn working_set(&self, at: &Position<S>, room: usize) -> Vec<usize> {
        let (mut columns, zeros): (Vec<_>, Vec<_>) =
            (0..self.features()).partition(|&j| at.point.coef[j] != 0.0);
        let excess = |j: usize| {
            let (slope, scale) = (at.gradient.coef[j], self.step_scales.coef[j].sqrt());
            let pull = if self.penalty.positive[j] { -slope } else { slope.abs() };
            if scale > 0.0 { (pull - self.penalty.l1[j]) * scale } else { f64::NEG_INFINITY }
        };
        let mut violators: Vec<_> = zeros.into_iter().map(|j| (excess(j), j)).collect();
        if room < violators.len() {
            violators.select_nth_unstable_by(room, |a, b| b.0.total_cmp(&a.0));
        }
        columns.extend(violators.iter().take(room).map(|&(_, j)| j));
        columns.sort_unstable();
        columns
    }

    /// The line that the user sees, whose level is the intercept. With `least_norm`, and unless a
    /// numeric rate or a bound sets the path, dependent columns share their part by least norm.
    pub fn line(&self, at: &Position<S>, least_norm: bool) -> FinePoint {
        let mut point = at.fine_point();
        if let Some(factored) = &self.factored
            && least_norm
            && self.coordinates.standardised
            && !self.penalty.positive.contains(&true)
        {
            factored.factor.minimise_norm(
                factored.system(),
                &mut point.coef,
                &mut Workspace::default(),
            );
        }
        self.coordinates.line(point, at.target)
    }

    /// The gradient with respect to the coefficients and then the intercept.
    pub fn line_gradient(&self, at: &Position<S>) -> impl Iterator<Item = f64> {
        let slope = move |j: usize| {
            let smooth = at.gradient.coef[j] + self.coordinates.origin[j] * at.gradient.level;
            self.penalty.least_subgradient(j, at.point.coef[j], smooth)
        };
        (0..self.features()).map(slope).chain([at.gradient.level])
    }
}

fn norm(values: impl Iterator<Item = f64>) -> f64 {
    values.map(|value| value * value).sum::<f64>().sqrt()
}
