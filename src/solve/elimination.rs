//! Takes the effects of whole categories out of the other columns.
//!
//! What is left gives those columns the coefficients and the errors that a dummy for every level
//! would (Frisch and Waugh 1933; Lovell 1963).

use super::gram::Gram;
use super::network::Network;
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, Workers, dot};
use crate::state::{Column, Moments, RESOLUTION};

/// If every column keeps this share of its variance, the effects cost at most two digits.
const LEAST_KEPT_SHARE: f64 = 1e-2;
/// Effects that cancel each other can have squares this many times what they leave, and cost no more.
const MOST_EFFECTS: f64 = 1e3;
const MOST_REFINEMENTS: usize = 6;
/// With no more levels and links than these, refining takes no time worth saving.
const SMALL: usize = 4096;
/// Beside so few levels, this many columns take less time than starting a thread.
const FEW_COLUMNS: usize = 16;

pub struct Elimination {
    pub network: Network,
    /// For each kept column and then each target, the effects that best reproduce it, less its centre.
    pub effects: Vec<TwoWordVec>,
    /// Whether sums in float64 were enough.
    pub is_well_conditioned: bool,
}

/// One column's effects so far, and the sums by level that they leave, once those are worked out.
struct Projection<'a> {
    sums: &'a TwoWordVec,
    effects: TwoWordVec,
    left: TwoWordVec,
}

impl<'a> Projection<'a> {
    fn new(sums: &'a TwoWordVec, effects: Vec<f64>) -> Self {
        let effects = TwoWordVec { lo: vec![0.0; effects.len()], hi: effects };
        Self { sums, effects, left: TwoWordVec::default() }
    }

    fn find_left(&mut self, network: &Network) {
        self.left = self.sums.clone();
        network.subtract(self.effects.rounded(), &mut self.left);
    }

    /// Until a round explains no more than a `negligible` sum of squares.
    fn refine(&mut self, network: &Network, negligible: f64, workers: &Workers) -> Result<()> {
        for _ in 0..MOST_REFINEMENTS {
            let step = network.solve(&[self.left.rounded()], workers)?.remove(0);
            let gain = dot(&step, self.left.rounded());
            network.subtract(&step, &mut self.left);
            let step = TwoWordVec { lo: vec![0.0; step.len()], hi: step };
            self.effects.add_scaled(TwoWord::ONE, &step);
            if gain.abs() <= negligible {
                break;
            }
        }
        Ok(())
    }

    /// The part of two columns' product that the effects account for. With the sums that are left,
    /// its error is the square of the effects' own.
    fn explained_with(&self, other: &Self) -> TwoWord {
        self.effects.dot(other.sums) + other.effects.dot(&self.left)
    }
}

impl Elimination {
    /// `totals` are the moments of the `columns`. `implied` are those among them that a whole
    /// category's other dummies give. Returns the normal equations of what is left.
    pub(super) fn new(
        network: Network,
        columns: &[Column],
        totals: &Moments,
        implied: &[usize],
        fit_intercept: bool,
        workers: &Workers,
    ) -> Result<(Self, Gram)> {
        let state = network.state.clone();
        let is_small = state.levels.count() + state.levels.links.len() <= SMALL;
        let serial = workers.serial();
        let workers = if is_small && columns.len() <= FEW_COLUMNS { &serial } else { workers };
        let sums = state.sums_by_level(columns)?;
        let rounded: Vec<_> = sums.iter().map(|sums| sums.rounded()).collect();
        let mut projections = Vec::new();
        let solve = |band| network.solve(band, workers);
        workers.fold(rounded.chunks(network.band()), solve, |solved| {
            for effects in solved {
                projections.push(Projection::new(&sums[projections.len()], effects));
            }
        })?;

        let mut within = take_out(totals, &projections, workers)?;
        let keeps_enough = |j: usize| within.squares(j) >= LEAST_KEPT_SHARE * totals.squares(j);
        let is_well_conditioned = (0..totals.columns()).all(keeps_enough)
            && within.are_well_conditioned(implied, true, workers)?;
        let is_modest = |(j, own): (usize, &Projection)| {
            let levels = own.effects.hi.iter().zip(&state.levels.weights.hi);
            let squares: f64 = levels.map(|(effect, weight)| weight * effect * effect).sum();
            squares <= MOST_EFFECTS * within.squares(j)
        };
        let needs_every_digit = !is_well_conditioned || network.has_ridge() || is_small;
        let is_sound = network.is_accurate() && projections.iter().enumerate().all(is_modest);
        let negligible = |squares: f64| (f64::EPSILON / 8.0).powi(2) * squares;
        if needs_every_digit || !is_sound {
            workers.for_each(projections.iter_mut().enumerate(), |(j, own)| {
                own.find_left(&network);
                if needs_every_digit {
                    own.refine(&network, negligible(totals.squares(j)), workers)
                } else if network.is_weak() {
                    own.refine(&network, f64::INFINITY, workers)
                } else {
                    Ok(())
                }
            })?;
            within = take_out(totals, &projections, workers)?;
        }

        if !network.spans_constant() {
            let weights = &state.levels.weights;
            let effects = network.solve(&[weights.rounded()], workers)?.remove(0);
            let mut ones = Projection::new(weights, effects);
            ones.find_left(&network);
            ones.refine(&network, negligible(totals.weight.hi), workers)?;
            centre(&mut within, &mut projections, &ones, fit_intercept);
        }
        let mut gram = Gram::of(&within, fit_intercept || network.spans_constant());
        gram.weight = totals.weight;
        gram.rows -= (network.rank as u64).saturating_sub(1).min(gram.rows);
        gram.effective_rows = totals.effective_rows().min(gram.rows as f64);
        for (j, rounding) in gram.rounding.iter_mut().enumerate() {
            let own = totals.rounding(j, gram.is_centred);
            *rounding = own.at_least(RESOLUTION * totals.squares(j).sqrt());
        }
        let effects = projections.into_iter().map(|own| own.effects).collect();
        Ok((Self { network, effects, is_well_conditioned }, gram))
    }

    /// The effects that go with some coefficients: for a target, or for a move that predicts nothing.
    pub fn effects_given(&self, coef: &TwoWordVec, target: Option<usize>) -> TwoWordVec {
        let mut effects = match target {
            Some(target) => self.effects[coef.len() + target].clone(),
            None => TwoWordVec::zeros(self.network.state.levels.count()),
        };
        for (coef, own) in coef.iter().zip(&self.effects).filter(|(coef, _)| coef.hi != 0.0) {
            effects.add_scaled(-coef, own);
        }
        effects
    }
}

/// The products of what the effects leave.
fn take_out(totals: &Moments, projections: &[Projection], workers: &Workers) -> Result<Moments> {
    let mut within = totals.clone();
    let explained = |(i, ours): (usize, &Projection)| {
        let partners = (0..i.min(totals.features())).chain([i]);
        Ok((i, partners.map(|j| ours.explained_with(&projections[j])).collect::<Vec<_>>()))
    };
    workers.fold(projections.iter().enumerate(), explained, |(i, row)| {
        for (product, part) in within.products.row_mut(i).iter_mut().zip(row) {
            *product -= part;
        }
    })?;
    let is_explained = |j: usize| within.squares(j) <= RESOLUTION.powi(2) * totals.squares(j);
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
    ones: &Projection,
    fit_intercept: bool,
) {
    within.weight -= ones.explained_with(ones);
    let totals: Vec<_> = projections.iter().map(|own| -own.explained_with(ones)).collect();
    let offsets: Vec<_> = totals.iter().map(|&total| total / within.weight).collect();
    within.products.update(|i, j, product| *product -= offsets[i] * totals[j]);
    for ((own, mean), &offset) in projections.iter_mut().zip(&mut within.means).zip(&offsets) {
        // Without an intercept the centre is 0, so the effects take up the mean too.
        own.effects.add_scaled(if fit_intercept { -offset } else { *mean }, &ones.effects);
        *mean += offset;
    }
}
