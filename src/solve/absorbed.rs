//! The normal equations of some columns, with the effects of whole categories taken out.
//!
//! They give those columns the coefficients and the errors that a dummy for every level would
//! (Frisch and Waugh 1933; Lovell 1963).

use std::ops::Range;
use std::sync::Arc;

use super::{Gram, Network};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, Workers, dot};
use crate::moments::{LevelMoments, Moments, RESOLUTION};

/// If every column keeps this share of its variance, the effects cost at most two digits.
const LEAST_SHARE: f64 = 1e-2;
/// Effects that cancel each other can have squares this many times what they leave, and cost no more.
const MOST_EFFECTS: f64 = 1e3;
const MOST_REFINEMENTS: usize = 6;

/// Each vector has an entry for every column that was kept, and then for every target.
pub struct Absorbed {
    pub network: Network,
    /// With the effects still in.
    pub totals: Moments,
    /// Without them.
    pub gram: Gram,
    /// The effects that best reproduce a column, less its mean.
    pub effects: Vec<TwoWordVec>,
    /// Whether sums in float64 were enough.
    pub is_clear: bool,
}

/// One column's effects so far, and the sums by level that they leave, once those are worked out.
struct Projection<'a> {
    sums: &'a TwoWordVec,
    effects: TwoWordVec,
    left: TwoWordVec,
}

impl Projection<'_> {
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
            self.effects
                .add_scaled(TwoWord::ONE, &TwoWordVec { lo: vec![0.0; step.len()], hi: step });
            if gain.abs() <= negligible {
                break;
            }
        }
        Ok(())
    }
}

impl Absorbed {
    /// `categories` and `kept` are columns of the state.
    pub fn new(
        state: &Arc<LevelMoments>,
        categories: Vec<Range<usize>>,
        kept: &[usize],
        workers: &Workers,
    ) -> Result<Self> {
        let ((totals, sums), mut projections) = (state.select(kept)?, Vec::new());
        let network = Network::new(state.clone(), categories, workers)?;
        let rounded: Vec<_> = sums.iter().map(|sums| sums.rounded()).collect();
        workers.fold(
            rounded.chunks(network.band()),
            |band| network.solve(band, workers),
            |solved| {
                for hi in solved {
                    let effects = TwoWordVec { lo: vec![0.0; hi.len()], hi };
                    projections.push(Projection {
                        sums: &sums[projections.len()],
                        effects,
                        left: TwoWordVec::default(),
                    });
                }
            },
        )?;

        let mut within = take_out(&totals, &projections, workers)?;
        let keeps_enough = |j: usize| within.spread(j) >= LEAST_SHARE * totals.spread(j);
        let is_clear =
            (0..totals.columns()).all(keeps_enough) && within.are_well_conditioned(workers)?;
        let is_modest = |(j, own): (usize, &Projection)| {
            let squares = own
                .effects
                .hi
                .iter()
                .zip(&state.weights.hi)
                .map(|(effect, weight)| weight * effect * effect);
            squares.sum::<f64>() <= MOST_EFFECTS * within.spread(j)
        };
        if !(is_clear && network.is_accurate() && projections.iter().enumerate().all(is_modest)) {
            workers.for_each(projections.iter_mut().enumerate(), |(j, own)| {
                own.find_left(&network);
                let negligible = (f64::EPSILON / 8.0).powi(2) * totals.spread(j);
                match (is_clear, network.is_weak()) {
                    (true, false) => Ok(()),
                    (true, true) => own.refine(&network, f64::INFINITY, workers),
                    (false, _) => own.refine(&network, negligible, workers),
                }
            })?;
            within = take_out(&totals, &projections, workers)?;
        }

        let mut gram = Gram::of(&within, true);
        gram.rows -= (network.rank() as u64 - 1).min(gram.rows);
        gram.effective_rows = gram.effective_rows.min(gram.rows as f64);
        for (j, rounding) in gram.rounding.iter_mut().enumerate() {
            *rounding = totals.rounding(j, true).at_least(RESOLUTION * totals.spread(j).sqrt());
        }
        let effects = projections.into_iter().map(|own| own.effects).collect();
        Ok(Self { network, totals, gram, effects, is_clear })
    }

    /// The effects that go with a target's coefficients.
    pub fn effects_given(&self, coef: impl Iterator<Item = TwoWord>, target: usize) -> TwoWordVec {
        let mut effects = self.effects[self.gram.size() + target].clone();
        coef.zip(&self.effects).for_each(|(coef, own)| effects.add_scaled(-coef, own));
        effects
    }
}

/// The products of what the effects leave. With the sums that are left, their error is
/// the square of the effects' own.
fn take_out(totals: &Moments, projections: &[Projection], workers: &Workers) -> Result<Moments> {
    let mut within = totals.clone();
    let explained = |(i, ours): (usize, &Projection)| {
        let partners = (0..i.min(totals.features())).chain([i]);
        let product = |j: usize| {
            ours.effects.dot(projections[j].sums) + projections[j].effects.dot(&ours.left)
        };
        Ok((i, partners.map(product).collect::<Vec<_>>()))
    };
    workers.fold(projections.iter().enumerate(), explained, |(i, row)| {
        within.products.row_mut(i).iter_mut().zip(row).for_each(|(product, part)| *product -= part);
    })?;
    let is_absorbed: Vec<_> = (0..totals.columns())
        .map(|j| within.spread(j) <= RESOLUTION.powi(2) * totals.spread(j))
        .collect();
    within.products.update(|i, j, product| {
        if is_absorbed[i] || is_absorbed[j] {
            *product = TwoWord::ZERO;
        }
    });
    Ok(within)
}
