//! Each coefficient as a combination of whitened estimates, which classical errors make independent.
//!
//! Those are the baseline's, the kept columns' and, if they are asked for, the listed levels'.

use faer::{ColMut, Mat};

use super::covariance::{Covariance, Entries};
use crate::error::{Result, require_memory};
use crate::kernels::{TwoWord, Workers};
use crate::solve::Inverse;
use crate::state::Column;

pub struct Contrasts {
    /// The coefficients, with the intercept at 0 and the others at one more than their places.
    pub entries: Vec<usize>,
    /// Each one's classical error for a sigma of 1, or NaN if it is not identified.
    pub unit_errors: Vec<f64>,
    /// A column of length 1 for each that is.
    pub directions: Mat<f64>,
}

/// Whitens combinations of listed levels.
#[derive(Clone, Copy)]
pub struct LevelWhitening<'a> {
    pub inverse: &'a Inverse,
    /// For each level, its place in the inverse's basis.
    pub places: &'a [Option<usize>],
}

impl LevelWhitening<'_> {
    pub fn places_in(inverse: &Inverse, levels: usize) -> Vec<Option<usize>> {
        let mut places = vec![None; levels];
        for (place, &level) in inverse.basis.iter().enumerate() {
            places[level] = Some(place);
        }
        places
    }

    pub fn add(&self, dummies: &[(usize, f64)], mut out: ColMut<f64>) {
        for &(level, entry) in dummies {
            self.places[level].inspect(|&place| out += self.inverse.root.col(place) * entry);
        }
    }
}

impl Covariance {
    /// Whether the data identify the intercept, and then each coefficient that is listed.
    pub fn identified(&self) -> Vec<bool> {
        let mut identified = vec![true; 1 + self.roles().layout.width];
        if self.has_listed_levels() {
            for line in self.null_lines() {
                for (is_identified, &step) in identified[1..].iter_mut().zip(line.coef.rounded()) {
                    *is_identified &= step == 0.0;
                }
            }
        }
        for j in self.dependence().unidentified() {
            identified[1 + self.reduction.kept[j]] = false;
        }
        // The intercept is the prediction for a row of zeros. A constant column has a coefficient
        // of 0, so it takes nothing from the intercept, and stays at its own value.
        let levels = &self.baseline.levels;
        let step = |j: usize| self.step_to_zero(j, levels, 1.0);
        let whitened = self.inverse.whiten(step);
        let entry = |j: usize| [if self.is_constant(j) { 0.0 } else { step(j).hi }, 0.0];
        identified[0] = self.roles().fit_intercept
            && self.is_estimable(whitened.dot(&whitened).hi, entry)
            && self.are_estimable(levels.iter().copied());
        identified
    }

    /// How far a kept column's 0 is from what a constant and some levels lead one to expect.
    fn step_to_zero(&self, column: usize, dummies: &[(usize, f64)], constant: f64) -> TwoWord {
        -(self.gram().centre.get(column) * constant + self.effect_on(column, dummies))
    }

    /// `levels` must be given for any eliminated level among the `entries`.
    pub fn contrasts(
        &self,
        entries: Vec<usize>,
        levels: Option<LevelWhitening>,
        workers: &Workers,
    ) -> Result<Contrasts> {
        let rank = self.inverse.rank();
        let level_rank = levels.map_or(0, |own| own.inverse.rank());
        require_memory(32 * (1 + rank + level_rank) * entries.len())?;
        let identified = self.identified();
        let mut in_basis = vec![None; self.gram().size()];
        self.inverse.basis.iter().enumerate().for_each(|(place, &j)| in_basis[j] = Some(place));
        let mut directions = Mat::zeros(1 + rank + level_rank, entries.len());
        let mut unit_errors = vec![f64::NAN; entries.len()];
        for (i, &entry) in entries.iter().enumerate().filter(|&(_, &entry)| identified[entry]) {
            workers.check()?;
            let mut out = directions.col_mut(i);
            let kept =
                entry.checked_sub(1).and_then(|j| self.reduction.kept.binary_search(&j).ok());
            if let Some(place) = kept.and_then(|j| in_basis[j]) {
                out.as_mut().subrows_mut(1, rank).copy_from(self.inverse.root.col(place));
            } else {
                let (dummies, constant) = self.levels_in(entry);
                let steps = self.inverse.whiten(|j| self.step_to_zero(j, &dummies, constant));
                out.as_mut().iter_mut().skip(1).zip(steps.hi).for_each(|(out, step)| *out = step);
                match levels {
                    Some(own) => own.add(&dummies, out.as_mut().subrows_mut(1 + rank, level_rank)),
                    None => out[0] = self.baseline.unit_error,
                }
            }
            unit_errors[i] = out.norm_l2();
            out /= unit_errors[i];
        }
        Ok(Contrasts { entries, unit_errors, directions })
    }

    /// The intercept or an eliminated level's coefficient, as so much of some levels and of the constant.
    fn levels_in(&self, entry: usize) -> (Entries, f64) {
        let layout = &self.roles().layout;
        let mut baselines = self.baseline.levels.clone();
        let Some(place) = entry.checked_sub(1) else { return (baselines, 1.0) };
        let (Column::Level(level), Some(category)) =
            (layout.column(place), layout.category_at(place))
        else {
            unreachable!("an identified number is in the basis")
        };
        let own = &layout.categories[category];
        if own.has_baseline() {
            return (vec![(own.levels.start, -1.0), (level, 1.0)], 0.0);
        }
        baselines.retain(|(first, _)| !own.levels.contains(first));
        baselines.push((level, 1.0));
        (baselines, 1.0)
    }
}
