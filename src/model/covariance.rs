//! How certain the fit is: the covariance of its coefficients, and the leverage of a row.
//!
//! The conventions are those of R's `lm`. Weights are precisions.

use std::ops::Range;

use faer::Mat;

use super::{Model, Observer};
use crate::data::Table;
use crate::error::{Error, Result, require_memory};
use crate::kernels::{Block, TwoWord, TwoWordVec, Workers};
use crate::moments::{MOST_FEATURES, Moments};
use crate::solve::{Gram, Inverse, System};

/// A fit farther from the optimum than this has no classical errors, whatever its `tol` was.
const FARTHEST: f64 = 1e-5;
/// Below this share of y's squares, what a fit leaves is the rounding of two words.
const NO_RESIDUAL: f64 = 1e-31;
/// How many times a direction's noise a typical row may step along it and still count as seen.
const NOISE_MARGIN: f64 = 4.0;

/// `(XᵀWX)⁻¹` on independent columns, with weights in the moments' own unit.
pub(super) struct Covariance {
    pub gram: Gram,
    pub inverse: Inverse,
    /// The directions that the data say nothing about, each with the noise in one row's step along it.
    blind: Vec<(Vec<(usize, f64)>, f64)>,
    pub df_resid: u64,
    /// The weighted means of the features and then the targets.
    pub means: TwoWordVec,
}

impl Covariance {
    fn new(state: &Moments, fit_intercept: bool, workers: &Workers) -> Result<Self> {
        require_memory(Moments::working_bytes(state.features(), state.columns(), 0))?;
        let (gram, mut inverse) = (Gram::of(state, fit_intercept), Inverse::default());
        inverse.load(System::plain(&gram), workers)?;
        let (dependence, root_weight) = (&inverse.dependence, gram.weight.hi.sqrt());
        let constant = dependence.constant.iter().map(|&j| (vec![(j, 1.0)], gram.rounding[j].own));
        let related = dependence.relations.iter().enumerate();
        let related = related
            .map(|(index, relation)| (dependence.null_vector(index).collect(), relation.noise));
        let blind = constant.chain(related).map(|(v, noise)| (v, noise / root_weight)).collect();
        Ok(Self {
            blind,
            df_resid: gram.residual_df(dependence.rank()),
            means: state.means.iter().copied().collect(),
            gram,
            inverse,
        })
    }

    pub fn whitened(&self, values: impl Fn(usize) -> TwoWord) -> TwoWordVec {
        let mut whitened = TwoWordVec::default();
        self.inverse.whiten(values, &mut whitened);
        whitened
    }

    /// The exact coefficients, with 0 for dependent columns. The statistics are theirs: a descent
    /// within its `tol` can still be many standard errors away.
    pub fn best_coef(&self, target: usize) -> TwoWordVec {
        let mut solved = self.whitened(|j| self.gram.targets.get(target, j));
        self.inverse.finish_solve(&mut solved);
        let mut coef = TwoWordVec::zeros(self.gram.size());
        self.inverse
            .dependence
            .basis
            .iter()
            .zip(solved.iter())
            .for_each(|(&j, value)| coef.set(j, value));
        coef
    }

    /// The prediction of `coef` for the row `at`, whose entries past its end are 0.
    pub fn prediction(&self, coef: &TwoWordVec, target: usize, at: &[f64]) -> f64 {
        let (gram, at): (_, TwoWordVec) = (&self.gram, at.iter().copied().collect());
        (gram.centre.get(gram.size() + target) - coef.dot(&gram.centre) + coef.dot(&at)).hi
    }

    /// The sums of squares that the best fit explains, and that it leaves.
    pub fn squares(&self, target: usize) -> (f64, f64) {
        let whitened = self.whitened(|j| self.gram.targets.get(target, j));
        let (explained, total) = (whitened.dot(&whitened), self.gram.target_squares.get(target));
        let left = (total - explained).hi;
        (explained.hi, if left > NO_RESIDUAL * total.hi { left } else { 0.0 })
    }

    /// The residual standard deviation of a row of unit weight; NaN with no degrees of freedom.
    pub fn sigma(&self, target: usize) -> f64 {
        if self.df_resid == 0 {
            f64::NAN
        } else {
            (self.squares(target).1 / self.df_resid as f64).sqrt()
        }
    }

    /// The leverage of a row, given its squared whitened distance from the centre and its entries
    /// as `(distance from the centre, rounding)`. NaN if it steps in a direction the data never did.
    fn leverage(&self, squared_distance: f64, entry: impl Fn(usize) -> (f64, f64)) -> f64 {
        let weight = self.gram.weight.hi;
        // The directions themselves are uncertain, which matters more the farther out the row is.
        let reach = NOISE_MARGIN * (2.0 + (squared_distance * weight).sqrt());
        let is_seen = self.blind.iter().all(|(direction, noise)| {
            let step: f64 = direction.iter().map(|&(j, v)| v * entry(j).0).sum();
            let rounding: f64 = direction.iter().map(|&(j, v)| v.abs() * entry(j).1).sum();
            step.abs() <= reach * noise + rounding
        });
        if is_seen { f64::from(self.gram.is_centred) / weight + squared_distance } else { f64::NAN }
    }

    /// The intercept is the prediction for a row of zeros. A constant column has a coefficient of 0,
    /// so it takes nothing from the intercept, and stays at its own value.
    pub fn intercept_leverage(&self) -> f64 {
        let whitened = self.whitened(|j| self.gram.centre.get(j));
        self.leverage(whitened.dot(&whitened).hi, |j| {
            (
                if self.inverse.dependence.constant.contains(&j) {
                    0.0
                } else {
                    -self.gram.centre.hi[j]
                },
                0.0,
            )
        })
    }

    pub fn leverages(&self, x: &Table, rows: Range<usize>, workers: &Workers) -> Result<Vec<f64>> {
        const BLOCK_ROWS: usize = 256;
        let (centre, basis) = (self.gram.centre.head(x.columns()), &self.inverse.dependence.basis);
        // An exact entry is still rounded on its way to a step.
        let epsilons: Vec<_> =
            (0..x.columns()).map(|j| x.precision(j).epsilon.max(f64::EPSILON)).collect();
        let (mut block, mut leverages) = (Block::new(BLOCK_ROWS, x.columns()), Vec::new());
        for start in rows.clone().step_by(BLOCK_ROWS) {
            workers.check()?;
            let count = BLOCK_ROWS.min(rows.end - start);
            block.resize(count);
            x.read(start..start + count, 0, centre.hi, block.columns_from(0));
            let centred = |i: usize, j: usize| block.column(j)[i] - centre.lo[j];
            let whitened = &self.inverse.root
                * Mat::from_fn(basis.len(), count, |place, i| centred(i, basis[place]));
            leverages.extend((0..count).map(|i| {
                let entry = |j| (centred(i, j), epsilons[j] * (centred(i, j) + centre.hi[j]).abs());
                self.leverage(whitened.col(i).squared_norm_l2(), entry)
            }));
        }
        Ok(leverages)
    }
}

impl Model {
    /// Refuses a fit that classical errors don't describe.
    pub(super) fn covariance(
        &self,
        what: &'static str,
        observer: &dyn Observer,
    ) -> Result<(&Covariance, &Moments)> {
        let (learned, settings) = (self.learned()?, &self.settings);
        let refuse = |reason: &str| Err(Error::unavailable(what, reason));
        if let Some(reason) = settings.bars_errors() {
            return refuse(reason);
        }
        let Some(state) = &learned.state else {
            let features = learned.schema.features.count;
            return refuse(&format!(
                "X has {features} columns, and errors are worked out for at most {MOST_FEATURES}; refit on fewer"
            ));
        };
        let fit = self.answer(observer)?;
        if fit.distance > FARTHEST {
            return refuse(&format!(
                "the descent has not converged: it stopped {}, and classical errors hold only within \
                 {FARTHEST:e} of it; refit with the default solver, learning_rate, max_iter and tol",
                fit.describe_distance()
            ));
        }
        let state = state.moments(&self.workers(observer)?)?;
        if let Some(covariance) = learned.covariance.get() {
            return Ok((covariance, state));
        }
        let covariance = Covariance::new(
            &learned.schema.coding(settings).select(state),
            settings.fit_intercept,
            &self.workers(observer)?,
        )?;
        Ok((learned.covariance.get_or_init(|| covariance), state))
    }
}
