//! Combinations of coefficients as those of whitened estimates, which classical errors make independent.
//!
//! Those are the baseline's, the kept columns' and, if they are asked for, the listed levels'.

use faer::{ColMut, Mat, Side};

use super::covariance::{Covariance, Entries};
use super::restrictions::summed;
use crate::error::{Error, Result, require_memory};
use crate::kernels::{TwoWord, Workers};
use crate::solve::Inverse;
use crate::state::Column;

pub struct Combinations {
    /// With the intercept at 0, and the other coefficients at one more than their places.
    pub weights: Vec<Entries>,
    /// Each one's classical error for a sigma of 1, or NaN if it is not identified.
    pub unit_errors: Vec<f64>,
    /// A column of length 1 for each that is.
    pub directions: Mat<f64>,
}

/// Each coefficient as a combination of its own.
pub fn singly(entries: &[usize]) -> Vec<Entries> {
    entries.iter().map(|&entry| vec![(entry, 1.0)]).collect()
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

/// A combination of coefficients, as so much of the kept columns, of eliminated levels and of the constant.
#[derive(Default)]
struct Parts {
    kept: Entries,
    dummies: Entries,
    constant: f64,
}

impl Parts {
    fn weight_of(&self, column: usize) -> f64 {
        self.kept.binary_search_by_key(&column, |own| own.0).map_or(0.0, |at| self.kept[at].1)
    }
}

impl Covariance {
    pub(super) fn is_eliminated(&self, entry: usize) -> bool {
        entry > 0 && self.roles().is_eliminated(entry - 1)
    }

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
        let entry = |j: usize| if self.is_constant(j) { 0.0 } else { step(j).hi };
        identified[0] = self.roles().fit_intercept
            && self.is_estimable(whitened.dot(&whitened).hi, entry, |_| 0.0)
            && self.are_estimable(levels.iter().copied());
        identified
    }

    /// How far a kept column's 0 is from what a constant and some levels lead one to expect.
    fn step_to_zero(&self, column: usize, dummies: &[(usize, f64)], constant: f64) -> TwoWord {
        -(self.gram().centre.get(column) * constant + self.effect_on(column, dummies))
    }

    /// Without `levels`, a combination with eliminated levels costs a solve, and suits only classical errors.
    pub fn combined(
        &self,
        combinations: Vec<Entries>,
        levels: Option<LevelWhitening>,
        workers: &Workers,
    ) -> Result<Combinations> {
        let rank = self.inverse.rank();
        let parts: Vec<_> = combinations.iter().map(|own| self.parts_of(own)).collect();
        let has_levels = combinations.iter().flatten().any(|own| self.is_eliminated(own.0));
        let solved = (has_levels && levels.is_none())
            .then(|| self.whitened_by_solving(&parts, workers))
            .transpose()?;
        let level_rank =
            levels.map(|own| own.inverse.rank()).or(solved.as_ref().map(Mat::nrows)).unwrap_or(0);
        require_memory(32 * (1 + rank + level_rank) * parts.len())?;
        let identified = self.identified();
        let is_known = |&(entry, _): &(usize, f64)| {
            identified[entry] && (self.lists_levels || !self.is_eliminated(entry))
        };
        let mut in_basis = vec![None; self.gram().size()];
        self.inverse.basis.iter().enumerate().for_each(|(place, &j)| in_basis[j] = Some(place));
        let mut directions = Mat::zeros(1 + rank + level_rank, parts.len());
        let mut unit_errors = vec![f64::NAN; parts.len()];
        for (i, (combination, parts)) in combinations.iter().zip(&parts).enumerate() {
            workers.check()?;
            let are_known = combination.iter().all(is_known);
            let mut out = directions.col_mut(i);
            match (&combination[..], &parts.kept[..]) {
                ([_], [_]) if !are_known => continue,
                ([_], &[(j, weight)]) => {
                    let place = in_basis[j].expect("an identified column is in the basis");
                    out.as_mut()
                        .subrows_mut(1, rank)
                        .copy_from(self.inverse.root.col(place) * weight);
                }
                _ => {
                    let steps = self.inverse.whiten(|j| self.step_of(parts, j));
                    out.as_mut()
                        .iter_mut()
                        .skip(1)
                        .zip(steps.hi)
                        .for_each(|(out, step)| *out = step);
                    let mut of_levels = out.as_mut().subrows_mut(1 + rank, level_rank);
                    match (levels, &solved) {
                        (Some(own), _) => own.add(&parts.dummies, of_levels),
                        (_, Some(solved)) => of_levels.copy_from(solved.col(i)),
                        _ => out[0] = self.baseline.unit_error * parts.constant,
                    }
                }
            }
            let unit_error = out.norm_l2();
            let is_lone = combination.len() == 1 && (self.lists_levels || !has_levels);
            if are_known || (!is_lone && self.identifies(parts, unit_error)) {
                unit_errors[i] = unit_error;
                out /= unit_error;
            } else {
                out.fill(0.0);
            }
        }
        Ok(Combinations { weights: combinations, unit_errors, directions })
    }

    fn parts_of(&self, combination: &[(usize, f64)]) -> Parts {
        let mut parts = Parts::default();
        for &(entry, weight) in combination {
            if let Some(j) =
                entry.checked_sub(1).and_then(|j| self.reduction.kept.binary_search(&j).ok())
            {
                parts.kept.push((j, weight));
                continue;
            }
            let (dummies, constant) = self.levels_in(entry);
            parts.dummies.extend(dummies.into_iter().map(|(level, own)| (level, own * weight)));
            parts.constant += constant * weight;
        }
        parts.dummies = summed(&parts.dummies);
        parts
    }

    /// How far a combination's weight on a kept column is from what its other parts lead one to expect.
    fn step_of(&self, parts: &Parts, column: usize) -> TwoWord {
        self.step_to_zero(column, &parts.dummies, parts.constant) + parts.weight_of(column)
    }

    /// It is judged as the row would be whose prediction is as certain as the mean's.
    fn identifies(&self, parts: &Parts, unit_error: f64) -> bool {
        /// A weight such as a third, and a null vector's entry, are each rounded.
        const ROUNDING: f64 = 8.0 * f64::EPSILON;

        let scale = unit_error * self.gram().weight.hi.sqrt();
        let entry = |j: usize| self.step_of(parts, j).hi / scale;
        let rounding = |j: usize| ROUNDING * parts.weight_of(j).abs() / scale;
        let largest = parts.dummies.iter().fold(0.0, |most, own| own.1.abs().max(most));
        scale > 0.0
            && self.is_estimable(0.0, entry, rounding)
            && self.are_estimable(parts.dummies.iter().map(|&(level, own)| (level, own / largest)))
    }

    /// A column for each combination's levels, whose products are their classical covariances.
    fn whitened_by_solving(&self, all: &[Parts], workers: &Workers) -> Result<Mat<f64>> {
        let count = all.len();
        require_memory(48 * count * count)?;
        let mut products = Mat::<f64>::zeros(count, count);
        let network = self.elimination().map(|own| &own.network);
        for (j, parts) in all.iter().enumerate().filter(|(_, own)| !own.dummies.is_empty()) {
            let effects =
                network.map_or(Ok(Vec::new()), |own| own.solve_for(&parts.dummies, workers))?;
            for (i, other) in all.iter().enumerate() {
                products[(i, j)] =
                    other.dummies.iter().map(|&(level, own)| own * effects[level]).sum();
            }
        }
        let norms: Vec<_> = (0..count).map(|j| products[(j, j)].max(0.0).sqrt()).collect();
        let scaled = |i: usize, j: usize| {
            if norms[i] * norms[j] > 0.0 { products[(i, j)] / norms[i] / norms[j] } else { 0.0 }
        };
        let scaled = Mat::from_fn(count, count, scaled);
        let eigen =
            workers.opaque(10 * count.pow(3), move || scaled.self_adjoint_eigen(Side::Lower))?;
        let eigen = eigen.map_err(|_| {
            Error::unavailable("test", "its weights are too large; divide them by a common factor")
        })?;
        Ok(Mat::from_fn(count, count, |i, j| {
            eigen.S()[i].max(0.0).sqrt() * eigen.U()[(j, i)] * norms[j]
        }))
    }

    /// The intercept or an eliminated level's coefficient, as so much of some levels and of the constant.
    fn levels_in(&self, entry: usize) -> (Entries, f64) {
        let layout = &self.roles().layout;
        let mut baselines = self.baseline.levels.clone();
        let Some(place) = entry.checked_sub(1) else { return (baselines, 1.0) };
        let (Column::Level(level), Some(category)) =
            (layout.column(place), layout.category_at(place))
        else {
            unreachable!("a number is among the kept columns")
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
