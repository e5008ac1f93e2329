//! The whole objective: a source's mean loss, plus a penalty.

use std::sync::Arc;

use super::context::Context;
use super::coordinates::Coordinates;
use super::penalty::Penalty;
use super::point::{FinePoint, Point};
use super::source::{Position, Source};
use crate::error::Result;
use crate::kernels::TwoWordVec;
use crate::solve::{Factored, Workspace};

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
        mut coordinates: Coordinates,
        penalty: Penalty,
        factored: Option<Arc<Factored>>,
    ) -> Self {
        if !penalty.is_separable() {
            penalty.spread_summed_constants(&mut coordinates.spreads);
        }
        let step_scales = coordinates.step_scales(penalty.curvature());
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

    /// A line as a point to descend from, which meets the constraints.
    pub fn start(&self, line: FinePoint, target: usize) -> FinePoint {
        let mut point = self.coordinates.point(line, target);
        self.confine(&mut point.coef);
        point
    }

    /// Coefficients that meet the constraints keep both their words.
    fn confine(&self, coef: &mut TwoWordVec) {
        if !self.penalty.is_constrained() {
            return;
        }
        let mut confined = coef.rounded().to_vec();
        self.penalty.confine(&mut confined, self.step_scales.coefs());
        for (j, value) in confined.into_iter().enumerate() {
            if value != coef.hi[j] {
                coef.set(j, value.into());
            }
        }
    }

    pub fn position(&self, target: usize, point: Point, cx: Context) -> Result<Position<S>> {
        let mut at = Position::new(target, point);
        self.evaluate(&mut at, cx)?;
        Ok(at)
    }

    /// Brings the loss and the gradient up to date with the point.
    pub fn evaluate(&self, at: &mut Position<S>, cx: Context) -> Result<()> {
        self.source.evaluate(&self.coordinates, at, cx)?;
        self.add_penalty(at);
        Ok(())
    }

    pub(super) fn add_penalty(&self, at: &mut Position<S>) {
        at.loss += self.penalty.doubled(at.point.coefs());
        self.complete(&at.point, &mut at.gradient);
        self.add_multiplier(at);
    }

    /// With a sum's multiplier in the gradient, each column's optimality can be judged alone.
    pub fn add_multiplier(&self, at: &mut Position<S>) {
        if !self.penalty.is_separable() {
            let multiplier = self.penalty.multiplier(
                at.point.coefs(),
                at.gradient.coefs(),
                self.step_scales.coefs(),
            );
            self.penalty.summed().for_each(|j| at.gradient.coef[j] += multiplier);
        }
    }

    /// For a robust loss it is the Hessian of squared loss, its bound.
    pub fn hessian_times(&self, direction: &Point, out: &mut Point, cx: Context) -> Result<()> {
        self.source.hessian_times(&self.coordinates, direction, out, cx)?;
        self.complete(direction, out);
        Ok(())
    }

    /// Adds the ridge term to a gradient, and holds the bias still if there is no intercept.
    fn complete(&self, point: &Point, gradient: &mut Point) {
        let terms = self.penalty.curvature().iter().zip(point.coefs());
        for (slope, (curvature, coef)) in gradient.coefs_mut().iter_mut().zip(terms) {
            *slope += curvature * coef;
        }
        if !self.coordinates.fit_intercept {
            gradient.bias = 0.0;
        }
    }

    /// How much the objective rises from one point to another, given the gradients at both. Near
    /// the optimum, the losses themselves differ by less than their rounding.
    pub fn rise(&self, from: &Point, to: &Point, before: &Point, after: &Point) -> f64 {
        let of_coef = |j: usize| {
            after.coef[j].midpoint(before.coef[j]) * (to.coef[j] - from.coef[j])
                + self.penalty.nonsmooth_rise(j, from.coef[j], to.coef[j])
        };
        let of_bias = after.bias.midpoint(before.bias) * (to.bias - from.bias);
        (0..self.features()).map(of_coef).sum::<f64>() + of_bias
    }

    /// How far a coefficient breaks the optimality (KKT) conditions, given the smooth part's
    /// slope: the subgradient nearest 0, in standardised units.
    pub fn violation(&self, column: usize, coef: f64, slope: f64) -> f64 {
        self.penalty.least_subgradient(column, coef, slope) * self.step_scales.coef[column].sqrt()
    }

    /// The line that the user sees, whose bias is the intercept. With `least_norm`, and unless a
    /// numeric rate or a bound decides, dependent columns share their part by least norm.
    pub fn line(&self, at: &Position<S>, least_norm: bool) -> FinePoint {
        let mut point = at.fine_point();
        // A share of the way between two points can round to just outside.
        self.confine(&mut point.coef);
        if let Some(factored) = &self.factored
            && least_norm
            && self.coordinates.standardised
            && !self.penalty.is_constrained()
        {
            let mut work = Workspace::default();
            factored.factor.minimise_norm(factored.system(), &mut point.coef, &mut work);
        }
        self.coordinates.line(point, at.target)
    }

    /// The gradient with respect to the coefficients and then the intercept.
    pub fn line_gradient(&self, at: &Position<S>) -> impl Iterator<Item = f64> {
        let slope = move |j: usize| {
            let smooth = at.gradient.coef[j] + self.coordinates.origin[j] * at.gradient.bias;
            self.penalty.least_subgradient(j, at.point.coef[j], smooth)
        };
        (0..self.features()).map(slope).chain([at.gradient.bias])
    }
}
