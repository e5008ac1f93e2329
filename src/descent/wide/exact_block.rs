//! The columns of a wide table that are solved exactly at each step, as a block preconditioner.
//!
//! A few nearly dependent columns, such as powers of the year, would stall conjugate gradients and
//! lose their digits. They show themselves by their large coefficients and steps. Their moments are
//! then gathered and factored like a narrow table's, and the passes work them in two words.

use crate::descent::subproblem::gather_columns;
use crate::error::Result;
use crate::kernels::{RoundedCholesky, TwoWordVec};
use crate::objective::{Context, FinePoint, Objective, SquaredRows};
use crate::solve::{Factor, Gram, System, Workspace};

/// A block whose correlations have no eigenvalue below this would not repay its slower passes.
const WELL_CONDITIONED: f64 = 1e-4;
/// Along dependent columns an L1 penalty falls without end, up to a kink. A ridge of this share
/// of their variance, just above what two words resolve, makes that a very long step.
const DAMPING: f64 = 1e-26;

pub struct ExactBlock {
    /// In order.
    pub columns: Vec<usize>,
    gram: Gram,
    ridge: Vec<f64>,
    /// Some places in `columns`, and the factor of those.
    factored: Option<(Vec<usize>, Factor)>,
}

impl ExactBlock {
    /// The `size` columns that are largest in any of `vectors`, in standardised units.
    pub fn gather(
        objective: &Objective<SquaredRows>,
        size: usize,
        vectors: [&FinePoint; 2],
        cx: Context,
    ) -> Result<Option<Self>> {
        let coordinates = &objective.coordinates;
        let norms =
            vectors.map(|vector| coordinates.norm(vector.coef.rounded()).max(f64::MIN_POSITIVE));
        let score = |j: usize| {
            (0..2)
                .map(|i| vectors[i].coef.hi[j].abs() * coordinates.spreads[j] / norms[i])
                .sum::<f64>()
        };
        let mut columns: Vec<_> = coordinates.varying().collect();
        if size < columns.len() {
            columns.select_nth_unstable_by(size, |&a, &b| score(b).total_cmp(&score(a)));
            columns.truncate(size);
            columns.sort_unstable();
        }
        let Some(mut gram) = gather_columns(objective, &columns, 0, cx)? else {
            return Ok(None);
        };
        // The other columns are not judged by their dtypes either.
        gram.rounding.iter_mut().for_each(|rounding| rounding.own = rounding.as_float64);
        let damped = |&j: &usize| {
            let has_slope = objective.penalty.has_slope(j);
            let damping = if has_slope { DAMPING * coordinates.spreads[j].powi(2) } else { 0.0 };
            objective.penalty.curvature()[j] + damping
        };
        let ridge = columns.iter().map(damped).collect();
        Ok(Some(Self { columns, gram, ridge, factored: None }))
    }

    pub fn is_well_conditioned(&self, cx: Context) -> Result<bool> {
        let places: Vec<_> = (0..self.columns.len()).filter(|&j| self.gram.norm(j) > 0.0).collect();
        let ridge =
            |i: usize, j: usize| if i == j { self.gram.weight.hi * self.ridge[j] } else { 0.0 };
        let entry = |i, j| self.gram.features.get(i, j).hi + ridge(i, j);
        let factor = RoundedCholesky::of_all(&places, entry, cx.workers)?;
        Ok(factor.is_some_and(|own| own.smallest_eigenvalue > WELL_CONDITIONED))
    }

    /// Hessian⁻¹ · `slope` within the block's free columns, with an entry for each of `columns`.
    pub fn solve(
        &mut self,
        slope: &TwoWordVec,
        is_free: impl Fn(usize) -> bool,
        least_norm: bool,
        cx: Context,
    ) -> Result<TwoWordVec> {
        let free: Vec<_> =
            (0..self.columns.len()).filter(|&place| is_free(self.columns[place])).collect();
        let system = System { gram: &self.gram, columns: Some(&free), ridge: &self.ridge };
        let known = self.factored.take().filter(|(places, _)| *places == free);
        let factor = known.map_or_else(|| Factor::of(system, cx.workers), |(_, own)| Ok(own))?;
        let work = &mut Workspace::default();
        let mut step: TwoWordVec =
            self.columns.iter().map(|&j| slope.get(j) * self.gram.weight).collect();
        factor.solve(system, &mut step, work);
        if least_norm {
            factor.minimise_norm(system, &mut step, work);
        }
        self.factored = Some((free, factor));
        Ok(step)
    }
}
