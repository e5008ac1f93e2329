//! Mehrotra's (1992) interior-point method on the check loss, as in Portnoy and Koenker (1997).
//!
//! A row's dual `u` lies between 0 and its weight, and `s` is the rest of that weight. Its residual is
//! `v − z`. Newton's steps bring `u·z` and `s·v` to 0, while the duals stay in balance.

use super::weighted::{NewtonSystem, Regressors};
use crate::descent::minimise::Accuracy;
use crate::error::{Result, zeros};
use crate::kernels::{dot, vectorised};
use crate::objective::{Point, median};

const MOST_STEPS: usize = 250;
/// It ends once every row is this near the fit or this near a bound of its dual.
const DECIDED: f64 = 1e-9;
/// No row weighs more than one this near the fit, or it would magnify the rounding of each step.
const NEAREST: f64 = 1e-9;
/// A move of more typical residuals leaves rounding that could pick the wrong rows.
/// At a quantile τ near 0, the first moves are about 1/τ² long.
const LONGEST_MOVE: f64 = 1e3;
/// Each gains about as many digits as the steps left.
const POLISHES: usize = 2;
/// A whole step goes almost all the way to the bounds. One that is cut short keeps well clear of
/// them: by this many times what it lost, down to the least.
const RETREAT: f64 = 3.0;
const LEAST_OF_THE_WAY: f64 = 0.9;
const MOST_OF_THE_WAY: f64 = 0.999_97;

/// Where a row lies, beside the fit.
#[derive(Clone, Copy, PartialEq)]
#[repr(i8)]
pub enum Sign {
    Above = 1,
    Below = -1,
    On = 0,
}

impl Sign {
    /// How far on the wrong side of the fit a row is, whose `overshoot` is `ŷ − y`.
    #[inline(always)]
    pub fn miss(self, overshoot: f64) -> f64 {
        if self == Self::On { overshoot.abs() } else { f64::from(self as i8) * overshoot }
    }
}

pub struct Solution {
    pub step: Point,
    pub sides: Vec<Sign>,
    /// The gradient that the duals give, which is 0 if they are in balance.
    pub imbalance: Point,
}

struct Program<'a> {
    regressors: &'a Regressors<'a>,
    weights: &'a [f64],
    quantile: f64,
    /// The size of a typical residual at the start.
    scale: f64,
    /// `y − ŷ` at the start, and after the `step` so far.
    first_residuals: Vec<f64>,
    residuals: Vec<f64>,
    step: Point,
    /// `u`, `s`, `z` and `v`.
    variables: [Vec<f64>; 4],
    /// The rows' weights in Newton's step.
    curvatures: Vec<f64>,
}

/// Newton's step in the coefficients, and in each row.
struct Direction {
    step: Point,
    predictions: Vec<f64>,
    /// Those of `u`, `z` and `v`. That of `s` is the opposite of the first.
    changes: [Vec<f64>; 3],
    /// One over the longest shares of it that keep the duals positive, and the residuals' parts.
    reach: [f64; 2],
}

fn vectors<const N: usize>(len: usize) -> Result<[Vec<f64>; N]> {
    let mut all = std::array::from_fn(|_| Vec::new());
    all.iter_mut().try_for_each(|own| zeros(len).map(|values| *own = values))?;
    Ok(all)
}

/// The largest of some values that are not negative. Their bits have the same order, and vectorise.
#[inline(always)]
fn largest(values: impl Iterator<Item = f64>) -> f64 {
    f64::from_bits(values.map(|own| own.to_bits().cast_signed()).fold(0, i64::max).cast_unsigned())
}

/// That of a row's loss, as its dual has it. In this form the tails keep their digits.
#[inline(always)]
fn slope(u: f64, s: f64, quantile: f64) -> f64 {
    quantile * u - (1.0 - quantile) * s
}

/// The move that minimises the loss of rows with these residuals, `y − ŷ`, and positive weights.
/// An inexact one ends within the error that the rows have as a sample.
pub fn minimise(
    regressors: &Regressors,
    residuals: Vec<f64>,
    mut weights: Vec<f64>,
    quantile: f64,
    accuracy: Accuracy,
) -> Result<Solution> {
    /// The method divides by the weights' squares, so none is a smaller share of the heaviest.
    const LIGHTEST: f64 = 1e-100;
    let least = LIGHTEST * largest(weights.iter().copied());
    for weight in &mut weights {
        *weight = weight.max(least);
    }
    let weights = &weights[..];
    let Some(mut program) = Program::new(regressors, residuals, weights, quantile)? else {
        let step = Point::zeros(regressors.x.columns());
        return Ok(Solution {
            imbalance: step.clone(),
            step,
            sides: vec![Sign::On; weights.len()],
        });
    };
    let mut direction = Direction {
        step: Point::default(),
        predictions: zeros(weights.len())?,
        changes: vectors(weights.len())?,
        reach: [0.0; 2],
    };
    for _ in 0..MOST_STEPS {
        if accuracy == Accuracy::Inexact && program.is_within_sampling_error() {
            break;
        }
        let Some(system) = program.system()? else { break };
        if program.is_decided() {
            program.polish(&system, &mut direction.predictions)?;
            break;
        }
        program.aim(&system, None, &mut direction)?;
        let goal = program.goal(&direction);
        program.aim(&system, Some(goal), &mut direction)?;
        if !direction.step.iter().chain(direction.reach).all(f64::is_finite) {
            break;
        }
        program.advance(&direction)?;
    }
    let [u, s, ..] = &program.variables;
    let scores: Vec<_> = u.iter().zip(s).map(|(&u, &s)| slope(u, s, quantile)).collect();
    let sides = (0..weights.len()).map(|i| program.side(i)).collect();
    Ok(Solution { imbalance: regressors.sums(&scores)?, sides, step: program.step })
}

impl<'a> Program<'a> {
    /// Starts with balanced duals. `None` if every residual is 0.
    fn new(
        regressors: &'a Regressors,
        residuals: Vec<f64>,
        weights: &'a [f64],
        quantile: f64,
    ) -> Result<Option<Self>> {
        /// The scale only sets a unit, so a sample does.
        const SAMPLE: usize = 1024;
        let sizes = residuals.iter().filter(|&&own| own != 0.0).map(|own| own.abs());
        let sizes: Vec<_> = sizes.step_by(residuals.len() / SAMPLE + 1).collect();
        let Some(scale) = median(sizes) else { return Ok(None) };
        let loss = |(&e, weight): (&f64, &f64)| weight * e * (quantile - f64::from(e < 0.0));
        let mean_loss = residuals.iter().zip(weights).map(loss).sum::<f64>() / weights.len() as f64;
        let [mut u, mut s, mut z, mut v, curvatures, mut first_residuals] = vectors(weights.len())?;
        first_residuals.copy_from_slice(&residuals);
        for (i, &e) in residuals.iter().enumerate() {
            u[i] = (1.0 - quantile) * weights[i];
            s[i] = quantile * weights[i];
            let slack = mean_loss / if e > 0.0 { u[i] } else { s[i] };
            z[i] = slack + (-e).max(0.0);
            v[i] = slack + e.max(0.0);
        }
        let step = Point::zeros(regressors.x.columns());
        Ok(Some(Self {
            regressors,
            weights,
            quantile,
            scale,
            first_residuals,
            residuals,
            step,
            variables: [u, s, z, v],
            curvatures,
        }))
    }

    /// The mean of `u·z` and `s·v`.
    fn gap(&self) -> f64 {
        let [u, s, z, v] = &self.variables;
        (dot(u, z) + dot(s, v)) / (2 * u.len()) as f64
    }

    /// Each parameter of a sample's optimum costs about τ(1 − τ) typical residuals of loss.
    fn is_within_sampling_error(&self) -> bool {
        let rows = self.weights.len();
        let sizes = self.residuals.iter().zip(self.weights).map(|(e, weight)| weight * e.abs());
        let typical = median(sizes.collect()).unwrap_or(0.0);
        let parameters = (self.step.coef.len() + 1) as f64;
        (2 * rows) as f64 * self.gap()
            <= parameters * self.quantile * (1.0 - self.quantile) * typical
    }

    /// A row's relative distances from the fit, and from the nearer bound of its dual.
    fn distances(&self, i: usize) -> [f64; 2] {
        let [u, s, z, v] = &self.variables;
        [
            z[i].max(v[i]) / self.scale,
            u[i].min(s[i]) / (2.0 * self.quantile.min(1.0 - self.quantile) * self.weights[i]),
        ]
    }

    fn is_decided(&self) -> bool {
        (0..self.weights.len()).all(|i| self.distances(i).iter().any(|&own| own <= DECIDED))
    }

    fn side(&self, i: usize) -> Sign {
        let [u, s, ..] = &self.variables;
        match self.distances(i) {
            [from_fit, from_bound] if from_fit < from_bound => Sign::On,
            _ if u[i] > s[i] => Sign::Above,
            _ => Sign::Below,
        }
    }

    fn system(&mut self) -> Result<Option<NewtonSystem>> {
        let len = self.weights.len();
        let [u, s, z, v] = self.variables.each_ref().map(|own| &own[..len]);
        let least = NEAREST * self.scale;
        let weights = self.weights;
        let curvatures = &mut self.curvatures[..len];
        vectorised(
            #[inline(always)]
            || {
                for i in 0..len {
                    curvatures[i] = (z[i] / u[i] + v[i] / s[i] + least / weights[i]).recip();
                }
            },
        );
        if !dot(curvatures, weights).is_normal() {
            return Ok(None);
        }
        self.regressors.weighted(curvatures)
    }

    /// Without a `goal` for the gap, aims at the optimum. With one, corrects that direction.
    fn aim(
        &self,
        system: &NewtonSystem,
        goal: Option<f64>,
        direction: &mut Direction,
    ) -> Result<()> {
        let len = self.weights.len();
        let [u, s, z, v] = self.variables.each_ref().map(|own| &own[..len]);
        let [e, curvatures] = [&self.residuals, &self.curvatures].map(|own| &own[..len]);
        let [du, dz, dv] = direction.changes.each_mut().map(|own| &mut own[..len]);
        let quantile = self.quantile;
        // Until the solve, `dz` and `dv` hold the goals of `z` and `v`, and `du` the scores.
        if goal.is_none() {
            du.fill(0.0);
        }
        let goal = goal.unwrap_or(0.0);
        vectorised(
            #[inline(always)]
            || {
                for i in 0..len {
                    dz[i] = (goal - du[i] * dz[i]) / u[i];
                    dv[i] = (goal + du[i] * dv[i]) / s[i];
                    du[i] = slope(u[i], s[i], quantile) + curvatures[i] * (e[i] + dz[i] - dv[i]);
                }
            },
        );
        let predictions = &mut direction.predictions[..len];
        direction.step = self.regressors.solve(system, du, predictions)?;
        direction.reach = vectorised(
            #[inline(always)]
            || {
                for i in 0..len {
                    du[i] = curvatures[i] * (e[i] + dz[i] - dv[i] - predictions[i]);
                    dz[i] -= z[i] * (1.0 + du[i] / u[i]);
                    dv[i] -= v[i] * (1.0 - du[i] / s[i]);
                }
                let of_dual = |i: usize| du[i].abs() / if du[i] < 0.0 { u[i] } else { s[i] };
                [
                    largest((0..len).map(of_dual)),
                    largest((0..len).map(|i| (-dz[i] / z[i]).max(-dv[i] / v[i]))),
                ]
            },
        );
        Ok(())
    }

    /// The less that a step straight at the optimum could close the gap, the less is asked of the next.
    fn goal(&self, direction: &Direction) -> f64 {
        let [u, s, z, v] = &self.variables;
        let [du, dz, dv] = &direction.changes;
        let [dual, primal] = direction.reach.map(|reach| reach.recip().min(1.0));
        let change = dual * (dot(du, z) - dot(du, v))
            + primal * (dot(u, dz) + dot(s, dv))
            + dual * primal * (dot(du, dz) - dot(du, dv));
        let gap = self.gap();
        gap * (1.0 + change / (2 * u.len()) as f64 / gap).clamp(0.0, 1.0).powi(3)
    }

    fn advance(&mut self, direction: &Direction) -> Result<()> {
        let share = |reach: f64| {
            let of_the_way = 1.0 - RETREAT * (reach - 1.0);
            (of_the_way.clamp(LEAST_OF_THE_WAY, MOST_OF_THE_WAY) / reach).min(1.0)
        };
        let [dual, primal] = direction.reach.map(share);
        let [u, s, z, v] = &mut self.variables;
        let [du, dz, dv] = &direction.changes;
        let add = |values: &mut [f64], share: f64, changes: &[f64]| {
            values.iter_mut().zip(changes).for_each(|(own, change)| *own += share * change);
        };
        add(u, dual, du);
        add(s, -dual, du);
        add(z, primal, dz);
        add(v, primal, dv);
        self.step.combine(&direction.step, |own, change| own + primal * change);
        let longest = vectorised(
            #[inline(always)]
            || largest(direction.predictions.iter().map(|own| own.abs())),
        );
        if primal * longest > LONGEST_MOVE * self.scale {
            return self.refresh_residuals();
        }
        add(&mut self.residuals, -primal, &direction.predictions);
        Ok(())
    }

    /// Rids them of the rounding of the moves so far.
    fn refresh_residuals(&mut self) -> Result<()> {
        self.regressors.predict(&self.step, &mut self.residuals)?;
        for (own, first) in self.residuals.iter_mut().zip(&self.first_residuals) {
            *own = first - *own;
        }
        Ok(())
    }

    /// Brings the fit right onto the rows that it passes through. They outweigh all the others by now.
    fn polish(&mut self, system: &NewtonSystem, predictions: &mut [f64]) -> Result<()> {
        self.refresh_residuals()?;
        for _ in 0..POLISHES {
            let score = |i: usize| {
                if self.side(i) == Sign::On { self.curvatures[i] * self.residuals[i] } else { 0.0 }
            };
            let scores: Vec<_> = (0..self.weights.len()).map(score).collect();
            let step = self.regressors.solve(system, &scores, predictions)?;
            self.residuals.iter_mut().zip(&*predictions).for_each(|(own, change)| *own -= change);
            self.step.combine(&step, |own, change| own + change);
        }
        Ok(())
    }
}
