//! The estimates of all the groups or windows.

use ndarray::{Array2, Array3};

use super::queue::Solved;
use super::survey::Survey;
use crate::design::Schema;
use crate::error::{Result, zero_array, zeros};
use crate::observer::Observer;
use crate::warning::Warning;

/// A warning names so many of the fits.
const MOST_NAMED: usize = 5;

/// Each array has a row for every fit, and then an axis for the targets.
pub struct Fits {
    pub coef: Array3<f64>,
    pub intercept: Array2<f64>,
    /// With the intercept's first, if there is one.
    pub std_err: Array3<f64>,
    pub r2: Array2<f64>,
    pub n_samples: Vec<i64>,
    /// For groups: the mean of the rows, or 0 without an intercept, and then the prediction there.
    pub anchors: Array3<f64>,
    /// For groups: a row of each.
    pub first_rows: Vec<usize>,
    pub schema: Schema,
    is_unidentified: Vec<bool>,
}

impl Fits {
    pub(super) fn new(survey: &Survey, count: usize, has_anchors: bool) -> Result<Self> {
        let features = survey.rows.features();
        let targets = survey.schema.targets.count;
        let by_column = |count, width| zero_array((count, targets, width));
        let by_target = || zero_array((count, targets));
        Ok(Self {
            coef: by_column(count, features)?,
            intercept: by_target()?,
            std_err: by_column(count, features + usize::from(survey.settings.fit_intercept))?,
            r2: by_target()?,
            n_samples: zeros(count)?,
            anchors: by_column(if has_anchors { count } else { 0 }, features + 1)?,
            first_rows: Vec::new(),
            schema: survey.schema.clone(),
            is_unidentified: zeros(count)?,
        })
    }

    pub(super) fn write(&mut self, target: usize, solved: &Solved) {
        let (_, targets, features) = self.coef.dim();
        let errors = self.std_err.dim().2;
        let [coef, std_err, anchors] = [&mut self.coef, &mut self.std_err, &mut self.anchors]
            .map(|own| own.as_slice_mut().unwrap_or_default());
        for (fit, rows, estimate) in solved.iter() {
            let at = fit * targets + target;
            coef[at * features..][..features].copy_from_slice(&estimate.coef[1..]);
            std_err[at * errors..][..errors]
                .copy_from_slice(&estimate.std_err[features + 1 - errors..]);
            if let Some(anchor) = anchors.get_mut(at * (features + 1)..(at + 1) * (features + 1)) {
                anchor.copy_from_slice(estimate.anchor);
            }
            self.intercept[(fit, target)] = estimate.coef[0];
            self.r2[(fit, target)] = *estimate.r2;
            self.n_samples[fit] = rows.cast_signed();
        }
        solved.unidentified.iter().for_each(|&fit| self.is_unidentified[fit] = true);
    }

    /// `parts` says what the fits are of, and `name` how to find one.
    pub(super) fn warn(
        &self,
        parts: &'static str,
        name: impl Fn(usize) -> String,
        observer: &dyn Observer,
    ) {
        let unidentified = || (0..self.n_samples.len()).filter(|&fit| self.is_unidentified[fit]);
        let first: Vec<_> = unidentified().take(MOST_NAMED).map(name).collect();
        if !first.is_empty() {
            let count = unidentified().count();
            let all = self.n_samples.len();
            observer.warn(Warning::UnidentifiedFits { count, all, parts, first: first.join(", ") });
        }
    }
}
