//! Moves a list of quantiles in step. Each finds its own way, and one pass over X then serves them all.

use std::ops::Range;

use super::preprocessing::{At, Preprocessing, Quantiles};
use crate::descent::rule::{JointRule, Rule, Rules, Solvable};
use crate::error::Result;
use crate::kernels::{Workers, dot};
use crate::objective::{Check, Context, FromRows};
use crate::solve::Roles;

pub struct Lockstep {
    tracks: Vec<QuantileTrack>,
    /// A quantile that is this near its optimum waits for the others.
    tol: Option<f64>,
}

struct QuantileTrack {
    rule: Preprocessing,
    /// From its optimum. `None` once it has moved.
    distance: Option<f64>,
}

impl Lockstep {
    /// `basis` has the kept columns that may move, unless they all may.
    pub fn rules(
        targets: usize,
        roles: &Roles,
        basis: Option<&[usize]>,
        tol: Option<f64>,
    ) -> Rules<FromRows<Check>> {
        let track = |_| QuantileTrack {
            rule: Preprocessing::new(roles.clone(), basis.map(<[usize]>::to_vec)),
            distance: None,
        };
        vec![Box::new(Self { tracks: (0..targets).map(track).collect(), tol })]
    }
}

impl JointRule<FromRows<Check>> for Lockstep {
    fn targets(&self) -> usize {
        self.tracks.len()
    }

    fn evaluate(&mut self, objective: &Quantiles, positions: &mut [At], cx: Context) -> Result<()> {
        for track in &mut self.tracks {
            track.distance = None;
        }
        objective.evaluate_together(positions.iter_mut().collect(), cx)
    }

    fn step(&mut self, objective: &Quantiles, positions: &mut [At], cx: Context) -> Result<()> {
        let is_close =
            |own: &QuantileTrack| own.distance.zip(self.tol).is_some_and(|(own, tol)| own <= tol);
        let pairs = self.tracks.iter_mut().zip(positions);
        let mut moving: Vec<_> = pairs.filter(|(track, _)| !is_close(track)).collect();
        // Most of a step runs on one thread, so the quantiles share the threads.
        let step = |(track, at): &mut (&mut QuantileTrack, &mut At), workers: &Workers| {
            track.distance = None;
            track.rule.step(objective, at, Context { workers, ..cx })
        };
        cx.workers.fold_long(moving.iter_mut(), step, drop)?;
        objective.evaluate_together(moving.into_iter().map(|(_, at)| at).collect(), cx)
    }

    fn distance(
        &mut self,
        objective: &Quantiles,
        positions: &mut [At],
        cx: Context,
    ) -> Result<f64> {
        let measure = |(QuantileTrack { rule, distance }, at): (&mut QuantileTrack, &At)| {
            Ok(*distance.get_or_insert_with(|| rule.distance(objective, at)))
        };
        let mut farthest = 0.0f64;
        let pairs = self.tracks.iter_mut().zip(&*positions);
        cx.workers.fold(pairs, measure, |own| farthest = farthest.max(own.min(f64::MAX)))?;
        Ok(farthest)
    }
}

impl Solvable for FromRows<Check> {
    fn automatic(
        objective: &Quantiles,
        targets: usize,
        tol: f64,
        _: Context,
    ) -> Result<Rules<Self>> {
        let roles = Roles::plain(objective.features(), objective.coordinates.fit_intercept);
        Ok(Lockstep::rules(targets, &roles, None, Some(tol)))
    }

    fn assisted(rule: Box<dyn Rule<Self>>, _: &Quantiles, _: f64) -> Box<dyn Rule<Self>> {
        rule
    }

    fn mean_square(objective: &Quantiles, at: &At, cx: Context) -> Result<f64> {
        let weights = &objective.source.weights;
        let of_chunk = |rows: Range<usize>| {
            let residuals = &at.estimate.residuals[rows.clone()];
            let weighted: Vec<_> = residuals
                .iter()
                .zip(&weights.values[rows])
                .map(|(own, weight)| weight * own)
                .collect();
            Ok(dot(&weighted, residuals))
        };
        let mut squares = 0.0;
        cx.workers.fold(cx.rows()?.chunks(), of_chunk, |own| squares += own)?;
        Ok(squares / weights.total)
    }
}
