//! The estimates of all the groups or windows.

use ndarray::{Array2, Array3};

use super::columns::SharedColumns;
use super::forecasts::Forecast;
use super::solved::{Flaw, Solved};
use super::survey::Survey;
use crate::design::{Coding, Schema};
use crate::error::{Error, Result, zero_array, zeros};
use crate::observer::Observer;
use crate::table::listing;
use crate::warning::Warning;

/// Levels make a result larger than its rows. With their errors, so many take 4 GB.
const MOST_LEVELS: usize = 1 << 28;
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
    /// For groups: each number's mean, or 0 without an intercept, and each level's effect beside the
    /// mean one; and then the prediction there.
    pub anchors: Array3<f64>,
    /// For groups: each fit's and target's place among the `ambiguities`, from 1, or 0 if it has none.
    pub ambiguous: Vec<usize>,
    pub ambiguities: Vec<f64>,
    /// For groups: a row of each.
    pub first_rows: Vec<usize>,
    /// For windows: each row's prediction by the window before, and y less that.
    pub predicted: Array2<f64>,
    pub residual: Array2<f64>,
    pub schema: Schema,
    flaws: Vec<u8>,
}

impl Fits {
    pub(super) fn new(survey: &Survey, count: usize, are_groups: bool) -> Result<Self> {
        let columns = &survey.columns;
        let coefs = columns.of_coefs.len();
        let targets = survey.schema.targets.count;
        let levels = columns.levels().count() as u128;
        let size = count as u128 * targets as u128 * levels;
        if size > MOST_LEVELS as u128 {
            return Err(Error::Limit {
                what: "the number of fits times their targets and levels",
                size,
                limit: MOST_LEVELS,
                remedy: "drop the largest category, add it to by, or pass fewer rows at a time",
            });
        }
        let groups = if are_groups { count } else { 0 };
        let windows = count - groups;
        Ok(Self {
            coef: zero_array((count, targets, coefs))?,
            intercept: zero_array((count, targets))?,
            std_err: zero_array((count, targets, coefs + usize::from(columns.has_intercept)))?,
            r2: zero_array((count, targets))?,
            n_samples: zeros(count)?,
            anchors: zero_array((groups, targets, columns.width + 1))?,
            ambiguous: zeros(groups * targets)?,
            ambiguities: Vec::new(),
            first_rows: Vec::new(),
            predicted: zero_array((windows, targets))?,
            residual: zero_array((windows, targets))?,
            schema: survey.schema.clone(),
            flaws: zeros(count)?,
        })
    }

    /// `place_of` turns a job's number for a fit into its row here.
    pub(super) fn write(
        &mut self,
        target: usize,
        solved: &Solved,
        columns: &SharedColumns,
        place_of: impl Fn(usize) -> usize,
    ) {
        let (_, targets, coefs) = self.coef.dim();
        let errors = self.std_err.dim().2;
        let size = columns.width + 1;
        let [coef, std_err, anchors] = [&mut self.coef, &mut self.std_err, &mut self.anchors]
            .map(|own| own.as_slice_mut().unwrap_or_default());
        let [intercept, r2] =
            [&mut self.intercept, &mut self.r2].map(|own| own.as_slice_mut().unwrap_or_default());
        for (head, estimate) in (0..solved.len()).map(|index| solved.get(index)) {
            let fit = place_of(head.fit);
            let at = fit * targets + target;
            let (constant, std_err) = std_err[at * errors..][..errors].split_at_mut(errors - coefs);
            if let [error] = constant {
                *error = estimate.std_err[0];
            }
            let pairs = coef[at * coefs..].iter_mut().zip(std_err);
            for ((coef, std_err), &column) in pairs.zip(&columns.of_coefs) {
                *coef = estimate.coef[1 + column];
                *std_err = estimate.std_err[1 + column];
            }
            if let Some(anchor) = anchors.get_mut(at * size..(at + 1) * size) {
                anchor.copy_from_slice(estimate.anchor);
                if let Some(own) = solved.ambiguity(head) {
                    self.ambiguities.extend(own);
                    self.ambiguous[at] = self.ambiguities.len() / own.len();
                }
            }
            intercept[at] = estimate.coef[0];
            r2[at] = *estimate.r2;
            self.n_samples[fit] = head.rows.cast_signed();
            if head.flaws != 0 {
                self.flaws[fit] |= head.flaws;
            }
        }
    }

    pub(super) fn write_forecasts(&mut self, target: usize, forecasts: &[Forecast]) {
        for &Forecast { row, predicted, residual } in forecasts {
            self.predicted[(row, target)] = predicted;
            self.residual[(row, target)] = residual;
        }
    }

    /// `parts` says what the fits are of, and `name` how to find one.
    pub(super) fn warn(
        &self,
        survey: &Survey,
        parts: &'static str,
        name: impl Fn(usize) -> String,
        observer: &dyn Observer,
    ) {
        let all = self.flaws.len();
        let any = self.flaws.iter().fold(0, |any, flaws| any | flaws);
        for flaw in [Flaw::Unidentified, Flaw::NoBaseline, Flaw::Unconverged] {
            if any & flaw as u8 == 0 {
                continue;
            }
            let fits = || (0..all).filter(|&fit| self.flaws[fit] & flaw as u8 != 0);
            let count = fits().count();
            let first = listing(fits().take(MOST_NAMED).map(&name));
            observer.warn(match flaw {
                Flaw::Unidentified => Warning::UnidentifiedFits { count, all, parts, first },
                Flaw::Unconverged => Warning::UnconvergedFits { count, all, parts, first },
                Flaw::NoBaseline => {
                    let baselines = listing(Coding::new(&self.schema, survey.settings).baselines());
                    Warning::FitsWithoutBaseline { count, all, parts, first, baselines }
                }
            });
        }
    }
}
