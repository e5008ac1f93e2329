//! Which coefficients of an optimum could be otherwise at no cost.
//!
//! A ridge term settles a coefficient, and so does a kink that the gradient presses it against. At
//! other kinks it is degenerate: it may leave, but to one side only. Columns are named only where
//! their factor shows a move that allows for that. Finding every such move takes a linear program.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use super::rule::Solvable;
use crate::error::Result;
use crate::objective::{Context, Objective, Position};
use crate::solve::{Dependence, Factor, Factored, Gram, LEAST_SIGNAL, System};

/// A coefficient this near a kink, beside the others, is off it only to fit y's rounding.
const NEGLIGIBLE: f64 = 1e-9;
/// A ridge term settles its column, unless its root is below this share of the column's size.
/// Two words can't tell that from the noise of a few dozen columns.
const FAINTEST_RIDGE: f64 = 1e-13;

/// Those columns, and how many more directions the fit uses than the factor's rank allows.
/// A lasso may be free to shift all of a `shiftable` category's levels. That changes none of their
/// differences, and doesn't count.
pub fn unidentified<S: Solvable>(
    objective: &Objective<S>,
    at: &Position<S>,
    shiftable: &[Range<usize>],
    cx: Context,
) -> Result<(Vec<usize>, usize)> {
    let is_smooth = objective.penalty.is_smooth();
    let Some(factored) = &objective.factored else {
        // A short table. With no penalty, it is here only if it identifies no column.
        let columns = if is_smooth {
            (0..objective.features()).filter(|&j| !objective.penalty.covers(j)).collect()
        } else {
            unidentified_with_kinks(objective, None, at, shiftable, cx)?
        };
        return Ok((columns, 0));
    };
    let gram = trust_used_columns(objective, factored, at);
    let refactored = match &gram {
        Cow::Owned(gram) => Some(Factor::of(System { gram, ..factored.system() }, cx.workers)?),
        Cow::Borrowed(_) => None,
    };
    let dependence = &refactored.as_ref().unwrap_or(&factored.factor).dependence;
    let columns = if is_smooth {
        dependence.unidentified()
    } else {
        unidentified_with_kinks(objective, Some(&gram), at, shiftable, cx)?
    };
    Ok((columns, dependence.rank().saturating_sub(factored.factor.dependence.rank())))
}

/// Outliers can hide from least squares a direction that a robust fit then finds. Its columns are
/// then judged by float64's rounding, and not by their dtypes'.
fn trust_used_columns<'a, S: Solvable>(
    objective: &Objective<S>,
    factored: &'a Factored,
    at: &Position<S>,
) -> Cow<'a, Gram> {
    let dependence = &factored.factor.dependence;
    let mut gram = Cow::Borrowed(&*factored.gram);
    let signal =
        objective.coordinates.target_size(at.target) * (LEAST_SIGNAL * gram.weight.hi).sqrt();
    let is_used = |j: usize, error: f64| S::READS_ROWS && at.point.coef[j].abs() * error > signal;
    let relations = dependence.relations.iter().enumerate();
    let related = relations
        .filter(|(_, relation)| is_used(relation.column, relation.error))
        .flat_map(|(index, _)| dependence.null_vector(index).map(|(j, _)| j));
    let constant = dependence.constant.iter().copied().filter(|&j| is_used(j, factored.norms[j]));
    for j in related.chain(constant) {
        let rounding = &mut gram.to_mut().rounding[j];
        rounding.own = rounding.as_float64;
    }
    gram
}

fn unidentified_with_kinks<S: Solvable>(
    objective: &Objective<S>,
    gram: Option<&Gram>,
    at: &Position<S>,
    shiftable: &[Range<usize>],
    cx: Context,
) -> Result<Vec<usize>> {
    let Unsettled { free, degenerate } = Unsettled::at(objective, at, shiftable);
    let columns = [&free[..], &degenerate].concat();
    let gram = match gram {
        _ if columns.is_empty() => None,
        Some(gram) => Some(gram.of_columns(&columns, 0)),
        None => S::gram_of(objective, &columns, cx)?,
    };
    let Some(gram) = gram else { return Ok(Vec::new()) };
    let gram = objective.penalty.of_columns(&columns).with_sum_as_row(&gram).unwrap_or(gram);
    // From here on, columns go by their places among these.
    let all = Factor::of(System::plain(&gram), cx.workers)?.dependence;
    let mut places = all.unidentified();
    if !places.is_empty() && !degenerate.is_empty() {
        let free_places: Vec<_> = (0..free.len()).collect();
        let system = System { columns: Some(&free_places), ..System::plain(&gram) };
        let of_free = Factor::of(system, cx.workers)?.dependence;
        // If the free columns span the others, they make up for any one that leaves its kink.
        if of_free.is_empty() && of_free.rank() < all.rank() {
            let side = |place: usize| {
                let j = columns[place];
                let side = || objective.penalty.exit_side(j, at.point.coef[j], at.gradient.coef[j]);
                (place >= free.len()).then(side)
            };
            places = in_feasible_relations(&all, side);
        }
    }
    Ok(places.into_iter().map(|place| columns[place]).collect())
}

/// The constant columns, and those of each relation along which, one way or the other, every
/// column that has a `side` moves to it.
fn in_feasible_relations(
    dependence: &Dependence,
    side: impl Fn(usize) -> Option<f64>,
) -> Vec<usize> {
    let mut columns: BTreeSet<_> = dependence.constant.iter().copied().collect();
    for relation in 0..dependence.relations.len() {
        let direction = || dependence.null_vector(relation);
        let moves = || direction().filter_map(|(j, change)| Some(side(j)? * change));
        if moves().all(|change| change > 0.0) || moves().all(|change| change < 0.0) {
            columns.extend(direction().map(|(j, _)| j));
        }
    }
    columns.into_iter().collect()
}

/// The columns that the penalty doesn't settle.
struct Unsettled {
    free: Vec<usize>,
    degenerate: Vec<usize>,
}

impl Unsettled {
    fn at<S: Solvable>(
        objective: &Objective<S>,
        at: &Position<S>,
        shiftable: &[Range<usize>],
    ) -> Self {
        let Objective { penalty, coordinates, .. } = objective;
        let spreads = &coordinates.spreads;
        let coef = at.point.coefs();
        let negligible = NEGLIGIBLE * coordinates.norm(coef);
        let gradient = objective.scaled_gradient(at);
        let target_size = coordinates.target_size(at.target);

        let is_off_kinks = |j: usize| {
            let kink = penalty.nearest_kink(j, coef[j]);
            kink.is_none_or(|kink| (coef[j] - kink).abs() * spreads[j] > negligible)
        };
        let is_degenerate = |j: usize| {
            penalty.is_degenerate(
                j,
                coef[j],
                at.gradient.coef[j],
                target_size * spreads[j],
                gradient,
            )
        };
        let can_move = |j: usize| is_off_kinks(j) || is_degenerate(j);
        let has_ridge = |j: usize| {
            penalty.curvature()[j].sqrt() > FAINTEST_RIDGE * spreads[j].hypot(coordinates.origin[j])
        };
        let references: Vec<_> = shiftable
            .iter()
            .filter(|&levels| levels.clone().all(can_move))
            .filter_map(|levels| {
                levels.clone().min_by(|&a, &b| coef[a].abs().total_cmp(&coef[b].abs()))
            })
            .collect();
        let unsettled =
            (0..coef.len()).filter(|&j| can_move(j) && !has_ridge(j) && !references.contains(&j));
        let (free, degenerate) = unsettled.partition(|&j| is_off_kinks(j));
        Self { free, degenerate }
    }
}
