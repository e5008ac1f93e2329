//! Predictions of a fit whose columns are dependent.
//!
//! Its rows leave some coefficients open, and yet decide the prediction for any row that keeps their
//! dependence. One random move among those that change no fitted value tells such rows from the others.
//!
//! A fit that fills gaps with its own means also predicts by another line than the one that it reports.

use super::columns::SharedColumns;
use crate::inference::{Covariance, null_reach};
use crate::kernels::dot;
use crate::state::Shear;

/// The move changes a row by about 1 for each spread that it strays. Solving for it leaves less than this
/// share of its terms.
pub const SOLVING_ERROR: f64 = 1e-9;

/// One random move, by column.
pub struct Move {
    pub steps: Vec<f64>,
    /// What the rounding of a typical row gives along it.
    pub noise: f64,
}

/// A view of so many floats as `Ambiguity::floats` says.
#[derive(Clone, Copy)]
pub struct Ambiguity<'a> {
    /// One of the lines that fit equally well, with an entry for each column.
    pub coef: &'a [f64],
    /// The move: a slope for each number, and for each level its effect beside the mean one.
    pub null: &'a [f64],
    /// What the move adds to the prediction at the anchor.
    pub at_anchor: f64,
    /// It may change a row by this much, only because the fit's own rows were rounded.
    pub leeway: f64,
}

impl Move {
    pub fn none(width: usize) -> Self {
        Self { steps: vec![0.0; width], noise: 0.0 }
    }
}

impl<'a> Ambiguity<'a> {
    pub fn floats(width: usize) -> usize {
        2 * width + 2
    }

    pub fn view(values: &'a [f64]) -> Self {
        let width = values.len() / 2 - 1;
        let (coef, rest) = values.split_at(width);
        Self { coef, null: &rest[..width], at_anchor: rest[width], leeway: rest[width + 1] }
    }

    /// All go by column, and the `anchor` is not yet settled.
    pub fn floats_of(
        coef: &[f64],
        Move { steps, noise }: Move,
        anchor: &[f64],
        columns: &SharedColumns,
    ) -> Vec<f64> {
        let mut floats = Vec::with_capacity(Self::floats(columns.width));
        floats.extend(coef);
        floats.extend(steps);
        let null = &mut floats[columns.width..];
        // With an intercept the anchor is the mean row, which no such move changes.
        let at_anchor =
            if columns.has_intercept { 0.0 } else { dot(null, &anchor[..columns.width]) };
        for levels in columns.categories.iter().map(|own| own.columns.clone()) {
            let mean = dot(&null[levels.clone()], &anchor[levels.clone()]);
            null[levels].iter_mut().for_each(|effect| *effect -= mean);
        }
        // A typical row is about one spread out in each column.
        let leeway = null_reach(columns.width as f64) * noise;
        floats.extend([at_anchor, leeway]);
        floats
    }

    /// The move of a fit. `column_of` has that of each of its own coefficients. It makes
    /// NaN of a constant column's `coef`.
    pub fn move_of(covariance: &Covariance, coef: &mut [f64], column_of: &[usize]) -> Move {
        let mut null = Move::none(coef.len());
        let roles = covariance.roles();
        let mut spreads = covariance.state().spreads(&roles.layout, roles.fit_intercept);
        for own in &roles.layout.categories {
            spreads[own.coefs.clone()].fill(1.0);
        }
        let mut random = fastrand::Rng::with_seed(0);
        let mut constant = covariance.dependence().constant.iter();
        for (line, noise) in covariance.null_lines().zip(covariance.null_noises()) {
            // These come first. Such a column has no spread to stray by, so any step in it is NaN.
            if let Some(&j) = constant.next().filter(|&&j| covariance.is_constant(j)) {
                coef[column_of[covariance.reduction.kept[j]]] = f64::NAN;
                continue;
            }
            let steps = line.coef.rounded();
            let sizes = steps.iter().zip(&spreads).map(|(step, spread)| (step * spread).abs());
            let scale = (1.0 + random.f64()) / sizes.fold(f64::MIN_POSITIVE, f64::max);
            for (&column, step) in column_of.iter().zip(steps) {
                null.steps[column] += scale * step;
            }
            null.noise += scale * noise;
        }
        null
    }

    /// Turns the `floats` for a state that was sheared into those for the columns before that.
    pub fn unshear(floats: &mut [f64], shears: &[Shear], columns: &SharedColumns) {
        let numbers: Vec<_> = columns.in_state().map(|own| own.column).collect();
        for line in floats.chunks_exact_mut(columns.width).take(2) {
            for &Shear { column, source, factor } in shears.iter().rev() {
                line[numbers[source]] += factor.hi * line[numbers[column]];
            }
        }
    }
}
