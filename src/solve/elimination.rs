//! Takes the effects of whole categories out of the other columns.
//!
//! What is left gives those columns the coefficients and the errors that a dummy for every level
//! would (Frisch and Waugh 1933; Lovell 1963).

use std::borrow::Cow;

use super::correction::{Projection, correct_effects};
use super::gram::Gram;
use super::iterative::FULL;
use super::network::Network;
use super::ties::BAND;
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, Workers, dot, sum_over};
use crate::state::{Moments, RESOLUTION, State};

/// If every column keeps this share of its variance, the effects cost at most two digits.
const LEAST_KEPT_SHARE: f64 = 1e-2;
/// Effects that cancel each other can have squares this many times what they leave, and cost no more.
const MOST_EFFECTS: f64 = 1e3;

pub struct Elimination {
    pub network: Network,
    /// For each kept column and then each target, the effects that best reproduce it, less its centre.
    pub effects: Vec<TwoWordVec>,
    /// For each kept column, whether float64 would cost digits of what the effects leave of its rows.
    pub cancels: Vec<bool>,
    /// Whether sums in float64 are enough.
    pub is_well_conditioned: bool,
    /// The effects whose sums are 1 at each category's first level, if a band had room for them.
    pub of_baselines: Option<Vec<f64>>,
}

/// A product in float64, with so few terms to a sum that it rounds no more than they did.
fn rounded_dot(a: &[f64], b: &[f64]) -> TwoWord {
    const RUN: usize = 512;

    a.chunks(RUN).zip(b.chunks(RUN)).map(|(a, b)| TwoWord::from(dot(a, b))).sum()
}

fn widened(values: Vec<f64>) -> TwoWordVec {
    TwoWordVec { lo: vec![0.0; values.len()], hi: values }
}

/// Whether the work on so many columns takes less time than starting a thread.
fn is_brief(state: &State, columns: usize) -> bool {
    const FEW_COLUMNS: usize = 16;

    state.levels.are_few() && columns <= FEW_COLUMNS
}

/// What is known of a column's effects without a solve.
pub enum Known {
    Nothing,
    /// They are those of a column like it.
    Rounded(Vec<f64>),
    /// They leave nothing of it.
    Exact(TwoWordVec),
}

/// The effects in float64, before they are judged and refined.
pub struct Draft {
    pub(super) network: Network,
    effects: Vec<TwoWordVec>,
    of_baselines: Option<Vec<f64>>,
    /// For each column, whether they reproduce it exactly.
    are_exact: Vec<bool>,
    /// The products of what they leave.
    within: Moments,
    /// Whether sums in float64 are enough.
    pub is_well_conditioned: bool,
}

impl Draft {
    /// `totals`, `sums` and `known` are those of the kept columns and the targets. `implied` are the columns
    /// that a whole category's other dummies give.
    pub(super) fn new(
        network: Network,
        totals: &Moments,
        sums: &[Cow<TwoWordVec>],
        known: Vec<Known>,
        implied: &[usize],
        workers: &Workers,
    ) -> Result<Self> {
        let serial = workers.serial();
        let workers = if is_brief(&network.state, sums.len()) { &serial } else { workers };
        let unknown = sums.iter().zip(&known).filter(|(_, known)| matches!(known, Known::Nothing));
        let mut rounded: Vec<_> = unknown.map(|(sums, _)| sums.rounded()).collect();
        let has_room = !rounded.len().is_multiple_of(BAND) && !network.has_ridge();
        let baselines = has_room.then(|| network.dense(&network.baselines()));
        rounded.extend(baselines.as_deref());
        let mut solved = Vec::new();
        workers.fold(
            rounded.chunks(BAND),
            |band| network.solve(band, FULL, workers),
            |own| solved.extend(own),
        )?;
        let of_baselines = solved.pop_if(|_| has_room);

        let are_exact: Vec<_> = known.iter().map(|own| matches!(own, Known::Exact(_))).collect();
        let mut solved = solved.into_iter();
        let effects = known.into_iter().map(|known| match known {
            Known::Nothing => widened(solved.next().unwrap_or_default()),
            Known::Rounded(effects) => widened(effects),
            Known::Exact(effects) => effects,
        });
        let effects: Vec<_> = effects.collect();
        // If float64 is too little, `finish` works these out again.
        let explained = |i: usize, j: usize| rounded_dot(effects[i].rounded(), sums[j].rounded());
        let within = take_out(totals, explained, &are_exact, resolution(&network.state), workers)?;
        let keeps_enough =
            |j: usize| are_exact[j] || within.squares(j) >= LEAST_KEPT_SHARE * totals.squares(j);
        let is_well_conditioned = (0..totals.columns()).all(keeps_enough)
            && within.are_well_conditioned(implied, true, workers)?;
        Ok(Self { network, effects, of_baselines, are_exact, within, is_well_conditioned })
    }

    /// Also returns the normal equations of what is left. Unless the draft is well conditioned, `totals` and `sums`
    /// may have more digits than its own had.
    pub(super) fn finish(
        self,
        totals: &Moments,
        sums: &[Cow<TwoWordVec>],
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<(Elimination, Gram)> {
        let Self { network, effects, of_baselines, are_exact, mut within, is_well_conditioned } =
            self;
        let state = &network.state;
        let serial = workers.serial();
        let workers = if is_brief(state, sums.len()) { &serial } else { workers };
        let mut projections: Vec<_> =
            sums.iter().zip(effects).map(|(sums, own)| Projection::new(sums, own)).collect();
        let is_modest = |(j, own): (usize, &Projection)| {
            let levels = [own.effects.rounded(), state.levels.weights.rounded()];
            let squares = sum_over(levels, |[effect, weight]| weight * effect * effect);
            are_exact[j] || squares <= MOST_EFFECTS * within.squares(j)
        };
        let has_digits = is_well_conditioned
            && !state.levels.are_few()
            && !network.has_ridge()
            && projections.iter().enumerate().all(is_modest);
        let resolution = resolution(state);
        if !has_digits || network.is_weak() {
            let all = projections.iter_mut().enumerate().filter(|(j, _)| !are_exact[*j]);
            let (squares, mut inexact): (Vec<_>, Vec<_>) =
                all.map(|(j, own)| (totals.squares(j), own)).unzip();
            let bands = inexact.chunks_mut(BAND).zip(squares.chunks(BAND));
            workers.for_each(bands, |(band, squares)| {
                correct_effects(band, squares, &network, workers)
            })?;
        }
        if !has_digits {
            let explained = |i: usize, j: usize| projections[i].explained_with(&projections[j]);
            within = take_out(totals, explained, &are_exact, resolution, workers)?;
        }
        if !network.spans_constant() {
            let weights = &state.levels.weights;
            let effects = widened(network.solve(&[weights.rounded()], FULL, workers)?.remove(0));
            let mut ones = Projection::new(weights, effects);
            correct_effects(&mut [&mut ones], &[totals.weight.hi], &network, workers)?;
            centre(&mut within, &mut projections, ones, fit_intercept);
        }
        let cancels = cancelling(&within, totals, is_well_conditioned, workers)?;
        let mut gram = Gram::of(&within, fit_intercept || network.spans_constant());
        gram.weight = totals.weight;
        gram.rows -= (network.rank as u64).saturating_sub(1).min(gram.rows);
        gram.effective_rows = totals.effective_rows().min(gram.rows as f64);
        for (j, rounding) in gram.rounding.iter_mut().enumerate() {
            let own = totals.rounding(j, gram.is_centred);
            *rounding = own.at_least(resolution * totals.squares(j).sqrt());
        }
        let effects = projections.into_iter().map(Projection::finish).collect();
        Ok((Elimination { network, effects, cancels, is_well_conditioned, of_baselines }, gram))
    }
}

impl Elimination {
    /// The effects that go with some coefficients: for a target, or for a move that predicts nothing.
    pub fn effects_given(&self, coef: &TwoWordVec, target: Option<usize>) -> TwoWordVec {
        let mut effects = match target {
            Some(target) => self.effects[coef.len() + target].clone(),
            None => TwoWordVec::zeros(self.network.state.levels.count()),
        };
        let terms = coef.iter().zip(&self.effects).filter(|(coef, _)| coef.hi != 0.0);
        effects.add_each(&terms.map(|(coef, own)| (-coef, own)).collect::<Vec<_>>());
        effects
    }
}

/// The least share of a column's norm that the effects can be seen to leave. Such a column repeats
/// its values, so the roundings of its sums all lean one way, and grow with a level's rows.
fn resolution(state: &State) -> f64 {
    /// In units of `RESOLUTION` squared: a wide margin over the error of the products...
    const OF_PRODUCTS: f64 = 50.0;
    /// ...and over that of a level's sums, for each of its rows.
    const OF_SUMS: f64 = 1e-3;
    /// No more are summed in one run.
    const MOST_ROWS: f64 = 1e6;
    let heaviest = state.levels.weights.hi.iter().copied().fold(0.0, f64::max);
    let rows = (state.numbers.rows as f64 * heaviest / state.numbers.weight.hi).min(MOST_ROWS);
    RESOLUTION * (OF_PRODUCTS + OF_SUMS * rows).sqrt()
}

/// The products of what the effects leave, given the part of each that they have `explained`.
fn take_out(
    totals: &Moments,
    explained: impl Fn(usize, usize) -> TwoWord + Sync,
    are_exact: &[bool],
    resolution: f64,
    workers: &Workers,
) -> Result<Moments> {
    let mut within = totals.clone();
    let of_row = |i: usize| {
        let partners = (0..i.min(totals.features())).chain([i]);
        let part =
            |j: usize| if are_exact[i] || are_exact[j] { TwoWord::ZERO } else { explained(i, j) };
        Ok((i, partners.map(part).collect::<Vec<_>>()))
    };
    workers.fold(0..totals.columns(), of_row, |(i, row)| {
        for (product, part) in within.products.row_mut(i).iter_mut().zip(row) {
            *product -= part;
        }
    })?;
    let is_explained =
        |j: usize| are_exact[j] || within.squares(j) <= resolution.powi(2) * totals.squares(j);
    let are_explained: Vec<_> = (0..totals.columns()).map(is_explained).collect();
    within.products.update(|i, j, product| {
        if are_explained[i] || are_explained[j] {
            *product = TwoWord::ZERO;
        }
    });
    Ok(within)
}

/// Penalised effects leave something of the constant. That part stands in for the total weight, and
/// the columns are centred on it.
fn centre(
    within: &mut Moments,
    projections: &mut [Projection],
    ones: Projection,
    fit_intercept: bool,
) {
    within.weight -= ones.explained_with(&ones);
    let totals: Vec<_> = projections.iter().map(|own| -own.explained_with(&ones)).collect();
    let offsets: Vec<_> = totals.iter().map(|&total| total / within.weight).collect();
    within.products.update(|i, j, product| *product -= offsets[i] * totals[j]);
    let of_ones = ones.finish();
    for ((own, mean), &offset) in projections.iter_mut().zip(&mut within.means).zip(&offsets) {
        // Without an intercept the centre is 0, so the effects take up the mean too.
        own.effects.add_scaled(if fit_intercept { -offset } else { *mean }, &of_ones);
        *mean += offset;
    }
}

/// A column that the effects absorb whole bears on no error, so it needs no digits. Of the others, all
/// do if they nearly depend on each other.
fn cancelling(
    within: &Moments,
    totals: &Moments,
    is_well_conditioned: bool,
    workers: &Workers,
) -> Result<Vec<bool>> {
    let are_apart = is_well_conditioned || within.are_well_conditioned(&[], true, workers)?;
    let cancels = |j: usize| {
        within.squares(j) > 0.0
            && (!are_apart || within.squares(j) < LEAST_KEPT_SHARE * totals.squares(j))
    };
    Ok((0..totals.features()).map(cancels).collect())
}
