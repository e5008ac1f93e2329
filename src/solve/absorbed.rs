//! The normal equations of some columns, with the effects of whole categories taken out.
//!
//! They give those columns the coefficients and the errors that a dummy for every level would
//! (Frisch and Waugh 1933; Lovell 1963).

use std::ops::Range;
use std::sync::Arc;

use super::{Gram, Network};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, Workers};
use crate::moments::{LevelMoments, Moments, RESOLUTION};

/// If every column keeps this share of its variance, the effects cost at most two digits.
const LEAST_SHARE: f64 = 1e-2;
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

/// One column's effects so far, and the sums by level that they leave.
struct Projection {
    effects: TwoWordVec,
    left: TwoWordVec,
}

impl Projection {
    /// Returns the sum of squares that this round explains.
    fn refine(&mut self, network: &Network, workers: &Workers) -> Result<f64> {
        let step = network.solve(self.left.rounded(), workers)?;
        let gain = crate::kernels::dot(&step, self.left.rounded());
        network.subtract(&step, &mut self.left);
        self.effects.add_scaled(TwoWord::ONE, &TwoWordVec { lo: vec![0.0; step.len()], hi: step });
        Ok(gain.abs())
    }
}

impl Absorbed {
    /// `categories` and `kept` are columns of the state.
    pub fn new(
        state: Arc<LevelMoments>,
        categories: Vec<Range<usize>>,
        kept: &[usize],
        workers: &Workers,
    ) -> Result<Self> {
        let ((totals, sums), width) = (state.select(kept)?, state.width());
        let network = Network::new(state, categories, workers)?;
        let start = |sums: &TwoWordVec| Projection {
            effects: TwoWordVec::zeros(width),
            left: sums.clone(),
        };
        let mut projections: Vec<_> = sums.iter().map(start).collect();
        workers.for_each(projections.iter_mut(), |own| own.refine(&network, workers).map(drop))?;

        let mut within = take_out(&totals, &sums, &projections, workers)?;
        let keeps_enough = |j: usize| within.spread(j) >= LEAST_SHARE * totals.spread(j);
        let is_clear =
            (0..totals.columns()).all(keeps_enough) && within.are_well_conditioned(workers)?;
        if !is_clear {
            workers.for_each(projections.iter_mut().enumerate(), |(j, own)| {
                let negligible = (f64::EPSILON / 8.0).powi(2) * totals.spread(j);
                for _ in 0..MOST_REFINEMENTS {
                    if own.refine(&network, workers)? <= negligible {
                        break;
                    }
                }
                Ok(())
            })?;
            within = take_out(&totals, &sums, &projections, workers)?;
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

/// The products of what the effects leave. Their error is the square of the effects' own.
fn take_out(
    totals: &Moments,
    sums: &[TwoWordVec],
    projections: &[Projection],
    workers: &Workers,
) -> Result<Moments> {
    let mut within = totals.clone();
    let explained = |(i, ours): (usize, &Projection)| {
        let partners = (0..i.min(totals.features())).chain([i]);
        let product =
            |j: usize| ours.effects.dot(&sums[j]) + projections[j].effects.dot(&ours.left);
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
