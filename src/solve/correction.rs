//! Iterative refinement of the effects that best reproduce a column.

use super::iterative::{CORRECTION, FULL};
use super::network::Network;
use super::refinement::MOST_REFINEMENTS;
use crate::error::{Error, Result};
use crate::kernels::{TwoWord, TwoWordVec, Workers, dot, largest_size};

/// One column's effects so far. Once they are corrected, it has the sums by level that they leave, and
/// the last step, which those sums ask for and they have yet to take.
pub struct Projection<'a> {
    sums: &'a TwoWordVec,
    pub effects: TwoWordVec,
    left: TwoWordVec,
    step: Vec<f64>,
}

impl<'a> Projection<'a> {
    pub fn new(sums: &'a TwoWordVec, effects: TwoWordVec) -> Self {
        Self { sums, effects, left: TwoWordVec::default(), step: Vec::new() }
    }

    /// The part of two columns' product that the effects account for. With the sums that are left,
    /// its error is the square of the effects' own. Only a product of two small terms is in float64.
    pub fn explained_with(&self, other: &Self) -> TwoWord {
        let step = if self.left.hi.is_empty() { &[] } else { &other.step[..] };
        self.effects.dot(other.sums)
            + other.effects.dot(&self.left)
            + dot(step, self.left.rounded())
    }

    /// The effects after their last step.
    pub fn finish(mut self) -> TwoWordVec {
        self.effects.add_floats(&self.step);
        self.effects
    }
}

/// Corrects a band of columns' effects by what they leave of the sums, in two words. It stops once
/// the next round would explain nothing of note beside the columns' `squares`.
pub fn correct_effects(
    band: &mut [&mut Projection],
    squares: &[f64],
    network: &Network,
    workers: &Workers,
) -> Result<()> {
    /// Less of the squares than this is beyond float64's digits of the effects.
    const NEGLIGIBLE: f64 = (f64::EPSILON / 8.0) * (f64::EPSILON / 8.0);
    /// Each round gains as many digits as the last, to within this factor.
    const MARGIN: f64 = 1e6;
    /// Squares hide the light levels, so among uneven weights a step must also be this small beside the effects.
    const SETTLED: f64 = 1e-9;
    let weight = network.state.numbers.weight.hi;
    let tolerance = if network.is_uneven { FULL } else { CORRECTION };
    // A factor's correction has as many digits as its first answer, where steps stop at their tolerance.
    let least_fall =
        if network.is_factored() && !network.is_uneven { CORRECTION.powi(2) } else { CORRECTION };
    let mut has_settled = true;
    let mut left: Vec<_> = band.iter().map(|own| own.sums.clone()).collect();
    let mut gains = squares.to_vec();
    let first: Vec<_> = band.iter().map(|own| own.effects.rounded()).collect();
    network.subtract(&first, &mut left, workers)?;
    for round in 1.. {
        let rounded: Vec<_> = left.iter().map(TwoWordVec::rounded).collect();
        let steps = network.solve(&rounded, tolerance, workers)?;
        let mut is_done = true;
        has_settled = true;
        for (j, step) in steps.iter().enumerate() {
            let gain = dot(step, rounded[j]).abs();
            let expected = gain * (MARGIN * gain / gains[j]).clamp(least_fall, 1.0);
            is_done &= gain == 0.0 || expected <= NEGLIGIBLE * squares[j];
            gains[j] = gain;
            let size = || largest_size(band[j].effects.rounded()).max((squares[j] / weight).sqrt());
            has_settled &= !network.is_uneven || largest_size(step) <= SETTLED * size();
        }
        if is_done && has_settled || round == MOST_REFINEMENTS {
            for ((own, left), step) in band.iter_mut().zip(left).zip(steps) {
                own.left = left;
                own.step = step;
            }
            break;
        }
        let steps: Vec<_> = steps.iter().map(Vec::as_slice).collect();
        network.subtract(&steps, &mut left, workers)?;
        band.iter_mut().zip(steps).for_each(|(own, step)| own.effects.add_floats(step));
    }
    if has_settled { Ok(()) } else { Err(Error::WeakLinks) }
}
