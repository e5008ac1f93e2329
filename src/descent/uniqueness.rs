//! Which coefficients of an optimum could be otherwise at no cost.
//!
//! A corner pins down a zero that the gradient presses against it. The other zeros are degenerate:
//! they may leave, but to one side only. So dependent columns make the optimum one of many only if
//! some direction between them has every such zero leave on its own side.

use std::borrow::Cow;
use std::ops::Range;

use super::active_set::ActiveSet;
use super::{Descent, Solvable, Stopping};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec};
use crate::moments::Rounding;
use crate::objective::{Context, Objective, Penalty, Point, Position};
use crate::solve::{Factor, Gram, LEAST_SIGNAL, System};

/// A coefficient this small beside the others is there to fit y's rounding.
const NEGLIGIBLE: f64 = 1e-9;
/// A zero is degenerate if its slope is within this share of its L1 penalty, or at a bound, of y's
/// spread. A descent that stopped short is allowed its own gradient too.
const NO_SLOPE: f64 = 1e-12;
/// A ridge term pins down its column, unless its root is below this share of the column's size.
/// Two words can't tell that from the noise of a few dozen columns.
const FAINTEST_RIDGE: f64 = 1e-13;
/// How far the degenerate zeros are asked to move in all, where the other coefficients are 1.
const PROBE: f64 = 1e-3;
/// A move that changes the predictions by this many times the columns' rounding is not free.
const NOISE_MARGIN: f64 = 100.0;

/// Those columns, and how many more directions the fit uses than the factor's rank allows.
/// A lasso may be free to shift all of a `shiftable` category's levels. That changes none of their
/// differences, and doesn't count.
pub fn unidentified<S: Solvable>(
    objective: &Objective<S>,
    at: &Position<S>,
    shiftable: &[Range<usize>],
    cx: Context,
) -> Result<(Vec<usize>, usize)> {
    let Some(factored) = &objective.factored else {
        // A short table. With no penalty, it is here only if it identifies no column.
        let uncovered = (0..objective.features()).filter(|&j| !objective.penalty.covers(j));
        let is_smooth = objective.penalty.is_smooth();
        return Ok((
            if is_smooth {
                uncovered.collect()
            } else {
                at_corners(objective, None, at, shiftable, cx)?
            },
            0,
        ));
    };
    let (found, mut gram) = (&factored.factor.dependence, Cow::Borrowed(&*factored.gram));
    // Outliers can hide from least squares a direction that a robust fit then finds.
    let signal =
        objective.coordinates.target_size(at.target) * (LEAST_SIGNAL * gram.weight.hi).sqrt();
    let is_used = |j: usize, error: f64| S::READS_ROWS && at.point.coef[j].abs() * error > signal;
    let relations = found
        .relations
        .iter()
        .enumerate()
        .filter(|(_, relation)| is_used(relation.column, relation.error));
    let related = relations.flat_map(|(index, _)| found.null_vector(index).map(|(j, _)| j));
    for j in
        related.chain(found.constant.iter().copied().filter(|&j| is_used(j, factored.norms[j])))
    {
        let rounding = &mut gram.to_mut().rounding[j];
        rounding.own = rounding.as_float64;
    }
    let again = matches!(gram, Cow::Owned(_))
        .then(|| Factor::of(System { gram: &gram, ..factored.system() }, cx.workers))
        .transpose()?;
    let dependence = again.as_ref().map_or(found, |factor| &factor.dependence);
    let columns = if objective.penalty.is_smooth() {
        dependence.unidentified()
    } else {
        at_corners(objective, Some(&gram), at, shiftable, cx)?
    };
    Ok((columns, dependence.rank().saturating_sub(found.rank())))
}

fn at_corners<S: Solvable>(
    objective: &Objective<S>,
    gram: Option<&Gram>,
    at: &Position<S>,
    shiftable: &[Range<usize>],
    cx: Context,
) -> Result<Vec<usize>> {
    let (penalty, coordinates) = (&objective.penalty, &objective.coordinates);
    let (coef, slopes, spreads) = (at.point.coefs(), at.gradient.coefs(), &coordinates.spreads);
    let size = coordinates.norm(coef);
    let (gradient, unit) = (objective.scaled_gradient(at), coordinates.target_size(at.target));
    let is_free =
        |&j: &usize| !penalty.has_corner(j) || coef[j].abs() * spreads[j] > NEGLIGIBLE * size;
    let is_degenerate = |j: usize| match penalty.l1[j] {
        0.0 => slopes[j] <= NO_SLOPE.max(gradient) * unit * spreads[j] || spreads[j] == 0.0,
        l1 => {
            (if penalty.positive[j] { -slopes[j] } else { slopes[j].abs() })
                >= l1 * (1.0 - NO_SLOPE) - 2.0 * gradient * unit * spreads[j]
        }
    };
    let smallest = |levels: &Range<usize>| {
        levels.clone().min_by(|&a, &b| coef[a].abs().total_cmp(&coef[b].abs()))
    };
    let held: Vec<_> = shiftable
        .iter()
        .filter(|&levels| levels.clone().all(|j| is_free(&j) || is_degenerate(j)))
        .filter_map(smallest)
        .collect();
    let is_pinned =
        |j: usize| penalty.l2[j].sqrt() > FAINTEST_RIDGE * spreads[j].hypot(coordinates.origin[j]);
    let unpinned = (0..coef.len()).filter(|j| !is_pinned(*j) && !held.contains(j));
    let (free, zeros): (Vec<_>, Vec<_>) =
        unpinned.filter(|j| is_free(j) || is_degenerate(*j)).partition(is_free);

    let columns = [&free[..], &zeros].concat();
    let gram = match gram {
        _ if columns.is_empty() => None,
        Some(gram) => Some(gram.of_columns(&columns, 0)),
        None => S::gram_of(objective, &columns, cx)?,
    };
    let Some(gram) = &gram else { return Ok(Vec::new()) };
    // From here on, columns go by their places among these.
    let (free, zeros): (Vec<_>, Vec<_>) = (0..columns.len()).partition(|&place| place < free.len());
    let mut factor = Factor::default();
    let mut dependent = |zeros: &[usize]| -> Result<Vec<usize>> {
        let places = [&free[..], zeros].concat();
        factor.load(System { gram, columns: Some(&places), ridge: &[] }, cx.workers)?;
        Ok(factor.dependence.unidentified().into_iter().map(|place| columns[place]).collect())
    };
    let at_most = dependent(&zeros)?;
    if at_most.is_empty() || zeros.is_empty() || !dependent(&[])?.is_empty() {
        return Ok(at_most);
    }
    let (mut leaving, varying): (Vec<_>, Vec<_>) =
        zeros.iter().partition(|&&place| spreads[columns[place]] == 0.0);
    let exit_sign = |place: usize| {
        if penalty.l1[columns[place]] > 0.0 { -slopes[columns[place]].signum() } else { 1.0 }
    };
    leaving.extend(free_to_leave(gram, &free, &varying, exit_sign, cx)?);
    dependent(&leaving)
}

/// The zeros that leave in a move that changes no prediction, if there is one. The move that changes
/// them least solves a non-negative least-squares problem on the columns' correlations, with one more row.
fn free_to_leave(
    gram: &Gram,
    free: &[usize],
    zeros: &[usize],
    exit_sign: impl Fn(usize) -> f64,
    cx: Context,
) -> Result<Vec<usize>> {
    let columns = [free, zeros].concat();
    let (count, mut probe) = (columns.len(), gram.of_columns(&columns, 0));
    let scales: Vec<_> = columns.iter().map(|&j| exit_sign(j) / gram.norm(j)).collect();
    let last_row: TwoWordVec = (0..count).map(|i| f64::from(i >= free.len())).collect();
    let start: TwoWordVec = (0..count).map(|i| f64::from(i < free.len())).collect();
    for (i, &column) in columns.iter().enumerate() {
        let correlations = columns
            .iter()
            .zip(&scales)
            .map(|(&j, &scale)| gram.features.get(column, j) * scales[i] * scale);
        let mut row = probe.features.row_mut(i);
        row.assign(correlations);
        probe.targets.set(0, i, row.dot(&start) + last_row.get(i) * PROBE);
        row.add_scaled(last_row.get(i), &last_row);
        let rounding = probe.rounding[i].own * scales[i].abs();
        probe.rounding[i] = Rounding { own: rounding, as_float64: rounding };
    }
    probe.target_squares.set(0, probe.targets.row(0).dot(&start) + PROBE * PROBE);
    probe.rounding[count] = Rounding::default();
    probe.centre.refill_zeros(count + 1);
    (probe.rows, probe.is_centred, probe.weight) = (gram.rows + 1, false, TwoWord::ONE);

    let noise = probe
        .rounding
        .iter()
        .map(|rounding| NOISE_MARGIN * rounding.own)
        .fold(NEGLIGIBLE, f64::max);
    let objective = Objective::unfactored(
        probe,
        Penalty { l1: vec![0.0; count], l2: vec![0.0; count], positive: vec![true; count] },
    );
    let (start, rule) =
        (Point { coef: start.hi.into(), level: 0.0 }, Box::new(ActiveSet::default()));
    let mut descent =
        Descent::new(objective, vec![start], vec![rule], Stopping::automatic(false), cx)?;
    while descent.stop_reason().is_none() {
        descent.step(cx)?;
    }
    if descent.loss() > (noise * PROBE).powi(2) {
        return Ok(Vec::new());
    }
    let moves = zeros.iter().zip(&descent.tracks[0].at.point.coefs()[free.len()..]);
    Ok(moves.filter(|&(_, &length)| length > NEGLIGIBLE * PROBE).map(|(&j, _)| j).collect())
}
