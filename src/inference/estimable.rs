//! The directions that the data say nothing about, and the rows that keep clear of them.

use super::covariance::Covariance;
use crate::solve::Line;

/// How many times a direction's noise a typical row may step along it and still count as seen.
const NOISE_MARGIN: f64 = 4.0;
/// A generic null vector has entries of about 1, so a smaller product with it is rounding.
const NULL_ROUNDING: f64 = 1e-6;

/// How many times a null direction's noise a row may step along it. The direction is itself uncertain,
/// which matters more with the row's squared Mahalanobis distance.
pub fn null_reach(squared_distance: f64) -> f64 {
    NOISE_MARGIN * (2.0 + squared_distance.sqrt())
}

impl Covariance {
    /// Whether the data identify a row's prediction, as far as the kept columns go. `entry` gives its
    /// distance from the centre in one, and `rounding` the error of that.
    #[inline]
    pub fn is_estimable(
        &self,
        whitened_square: f64,
        entry: impl Fn(usize) -> f64,
        rounding: impl Fn(usize) -> f64,
    ) -> bool {
        if self.null_vectors.is_empty() {
            return true;
        }
        let reach = null_reach(whitened_square * self.gram().weight.hi);
        self.null_vectors.iter().all(|(direction, noise)| {
            let step: f64 = direction.iter().map(|&(j, v)| v * entry(j)).sum();
            let excess = step.abs() - reach * noise;
            excess <= 0.0 || excess <= direction.iter().map(|&(j, v)| v.abs() * rounding(j)).sum()
        })
    }

    /// The same for a combination of eliminated levels.
    pub fn are_estimable(&self, dummies: impl Iterator<Item = (usize, f64)>) -> bool {
        self.level_null_vector.as_ref().is_none_or(|null| {
            dummies.map(|(level, entry)| entry * null[level]).sum::<f64>().abs() <= NULL_ROUNDING
        })
    }

    /// Moves in every coefficient that between them span all those that change no prediction.
    pub fn null_lines(&self) -> impl Iterator<Item = Line> {
        let Self { reduction, .. } = self;
        let dependence = self.dependence();
        let constant =
            dependence.constant.iter().map(|&j| reduction.null_of_constant(self.gram(), j));
        let relations = 0..dependence.relations.len();
        let related = relations.map(|i| reduction.null_of_relation(self.gram(), dependence, i));
        let levels = self.level_null_vector.iter().map(|own| reduction.null_of_levels(own.clone()));
        constant.chain(related).chain(levels)
    }

    /// For each of those, what the rounding of a typical row gives along it.
    pub fn null_noises(&self) -> impl Iterator<Item = f64> {
        let of_levels = self.level_null_vector.iter().map(|_| NULL_ROUNDING);
        self.null_vectors.iter().map(|&(_, noise)| noise).chain(of_levels)
    }
}
