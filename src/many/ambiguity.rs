//! Predictions of a fit whose columns are dependent.
//!
//! Its rows leave some coefficients open, and yet decide the prediction for any row that keeps their
//! dependence. One random move among those that change no fitted value tells such rows from the others.
//!
//! A fit that fills gaps with its own means also predicts by another line than the one that it reports.

use super::columns::SharedColumns;
use crate::inference::Covariance;
use crate::kernels::dot;
use crate::state::Shear;

/// The move changes a row by about 1 for each spread that it strays. Less than this is rounding.
pub const MOST_CHANGE: f64 = 1e-6;

/// A view of so many floats as `Ambiguity::floats` says.
#[derive(Clone, Copy)]
pub struct Ambiguity<'a> {
    /// One of the lines that fit equally well, with an entry for each column.
    pub coef: &'a [f64],
    /// The move: a slope for each number, and for each level its effect beside the mean one.
    pub null: &'a [f64],
    /// What the move adds to the prediction at the anchor.
    pub at_anchor: f64,
}

impl<'a> Ambiguity<'a> {
    pub fn floats(width: usize) -> usize {
        2 * width + 1
    }

    pub fn view(values: &'a [f64]) -> Self {
        let (coef, rest) = values.split_at(values.len() / 2);
        Self { coef, null: &rest[..coef.len()], at_anchor: rest[coef.len()] }
    }

    /// All go by column, and the `anchor` is not yet settled.
    pub fn floats_of(
        coef: &[f64],
        null: impl IntoIterator<Item = f64>,
        anchor: &[f64],
        columns: &SharedColumns,
    ) -> Vec<f64> {
        let mut floats = Vec::with_capacity(Self::floats(columns.width));
        floats.extend(coef);
        floats.extend(null);
        let null = &mut floats[columns.width..];
        // With an intercept the anchor is the mean row, which no such move changes.
        let at_anchor =
            if columns.has_intercept { 0.0 } else { dot(null, &anchor[..columns.width]) };
        for levels in columns.categories.iter().map(|own| own.columns.clone()) {
            let mean = dot(&null[levels.clone()], &anchor[levels.clone()]);
            null[levels].iter_mut().for_each(|effect| *effect -= mean);
        }
        floats.push(at_anchor);
        floats
    }

    /// The move of a fit, by column. `column_of` has that of each of its own coefficients. It makes
    /// NaN of a constant column's `coef`.
    pub fn move_of(covariance: &Covariance, coef: &mut [f64], column_of: &[usize]) -> Vec<f64> {
        let mut null = vec![0.0; coef.len()];
        let roles = covariance.roles();
        let mut spreads = covariance.state().spreads(&roles.layout, roles.fit_intercept);
        for own in &roles.layout.categories {
            spreads[own.coefs.clone()].fill(1.0);
        }
        let mut random = fastrand::Rng::with_seed(0);
        let mut constant = covariance.dependence().constant.iter();
        for line in covariance.null_lines() {
            // These come first. Such a column has no spread to stray by, so any step in it is NaN.
            if let Some(&j) = constant.next().filter(|&&j| covariance.is_constant(j)) {
                coef[column_of[covariance.reduction.kept[j]]] = f64::NAN;
                continue;
            }
            let steps = line.coef.rounded();
            let sizes = steps.iter().zip(&spreads).map(|(step, spread)| (step * spread).abs());
            let scale = (1.0 + random.f64()) / sizes.fold(f64::MIN_POSITIVE, f64::max);
            for (&column, step) in column_of.iter().zip(steps) {
                null[column] += scale * step;
            }
        }
        null
    }

    /// Turns the `floats` for a state that was sheared into those for the columns before that.
    pub fn unshear(floats: &mut [f64], shears: &[Shear], columns: &SharedColumns) {
        let numbers: Vec<_> = columns.in_state().map(|own| own.column).collect();
        for line in floats.chunks_exact_mut(columns.width) {
            for &Shear { column, source, factor } in shears.iter().rev() {
                line[numbers[source]] += factor.hi * line[numbers[column]];
            }
        }
    }
}
