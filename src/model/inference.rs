//! How certain the fit is: the covariance of its coefficients, and intervals for new rows.
//!
//! The conventions are those of R's `lm`. Weights are precisions.

use std::ops::Range;

use faer::Mat;

use super::distributions::critical_t;
use super::{Model, Observer};
use crate::data::{Table, largest_weight};
use crate::error::{Error, Result, require_memory, zeros};
use crate::kernels::{Block, TwoWord, TwoWordVec, Workers};
use crate::moments::{Gram, Moments, System, TwoWordCholesky};

/// A fit farther from the optimum than this has no classical errors, whatever its `tol` was.
const FARTHEST: f64 = 1e-5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval {
    /// For a new observation.
    Prediction,
    /// For the mean.
    Confidence,
}

/// `(XᵀWX)⁻¹` in factored form, on independent columns, with weights in the moments' own unit.
pub(super) struct Covariance {
    pub gram: Gram,
    pub factor: TwoWordCholesky,
    /// The inverse of the factor.
    pub inverse: Mat<f64>,
    /// The directions that the data say nothing about, each with the noise in one row's step along it.
    blind: Vec<(Vec<(usize, f64)>, f64)>,
    /// The mean's part in a row's leverage.
    mean_leverage: f64,
    pub df_resid: u64,
}

impl Covariance {
    fn new(state: &Moments, fit_intercept: bool, workers: &Workers) -> Result<Self> {
        require_memory(Moments::working_bytes(state.features(), state.columns(), 0))?;
        let gram = Gram::new(state, fit_intercept);
        let columns: Vec<_> = (0..gram.size()).collect();
        let factor =
            TwoWordCholesky::new(System { gram: &gram, columns: &columns, ridge: &[] }, workers)?;
        let (dependence, rank) = (&factor.dependence, factor.dependence.basis.len());
        let mut inverse = Mat::zeros(rank, rank);
        for i in 0..rank {
            workers.check()?;
            let unit = (0..=i).map(|j| f64::from(j == i)).collect();
            for (j, &entry) in factor.lower.solve_transposed(unit).rounded().iter().enumerate() {
                inverse[(i, j)] = entry;
            }
        }
        let root_weight = gram.weight.hi.sqrt();
        let constant = dependence.constant.iter().map(|&j| (vec![(j, 1.0)], gram.rounding[j]));
        let related = dependence.relations.iter().map(|r| (dependence.null_vector(r), r.noise));
        Ok(Self {
            blind: constant.chain(related).map(|(v, noise)| (v, noise / root_weight)).collect(),
            mean_leverage: if fit_intercept { gram.weight.hi.recip() } else { 0.0 },
            df_resid: state.rows.saturating_sub(rank as u64 + u64::from(fit_intercept)),
            gram,
            factor,
            inverse,
        })
    }

    /// `L⁻¹ · values` on the independent columns. Its squared norm is `valuesᵀ (XᵀWX)⁻¹ values`.
    fn whiten(&self, values: impl Fn(usize) -> TwoWord) -> TwoWordVec {
        self.factor.lower.solve_lower(self.factor.dependence.basis.iter().map(|&j| values(j)))
    }

    /// The exact coefficients and intercept, with 0 for dependent columns. The statistics are
    /// theirs: a descent within its `tol` can still be many standard errors away.
    pub fn best_line(&self, target: usize) -> (Vec<f64>, f64) {
        let (gram, basis) = (&self.gram, &self.factor.dependence.basis);
        let solved =
            self.factor.lower.solve_transposed(self.whiten(|j| gram.targets.rows[target].get(j)));
        let (mut coef, mut intercept) = (vec![0.0; gram.size()], gram.centre[gram.size() + target]);
        for (&j, value) in basis.iter().zip(solved.iter()) {
            coef[j] = value.hi;
            intercept -= value * gram.centre[j];
        }
        (coef, intercept.hi)
    }

    /// The sums of squares that the best fit explains, and that it leaves.
    pub fn squares(&self, target: usize) -> (f64, f64) {
        let whitened = self.whiten(|j| self.gram.targets.rows[target].get(j));
        let (explained, total) = (whitened.dot(&whitened), self.gram.target_squares[target]);
        let left = (total - explained).hi;
        // Below the last digit of two words, what is left is their rounding.
        (explained.hi, if left > 1e-31 * total.hi { left } else { 0.0 })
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
        // The directions themselves are uncertain, which matters more the farther out the row is.
        let reach = 4.0 * (2.0 + (squared_distance * self.gram.weight.hi).sqrt());
        let is_seen = self.blind.iter().all(|(direction, noise)| {
            let step: f64 = direction.iter().map(|&(j, v)| v * entry(j).0).sum();
            let rounding: f64 = direction.iter().map(|&(j, v)| v.abs() * entry(j).1).sum();
            step.abs() <= reach * noise + rounding
        });
        if is_seen { self.mean_leverage + squared_distance } else { f64::NAN }
    }

    /// The intercept is the prediction for a row of zeros.
    pub fn intercept_leverage(&self) -> f64 {
        let whitened = self.whiten(|j| self.gram.centre[j]);
        self.leverage(whitened.dot(&whitened).hi, |j| (-self.gram.centre[j].hi, 0.0))
    }

    fn leverages(&self, x: &Table, rows: Range<usize>, workers: &Workers) -> Result<Vec<f64>> {
        const BLOCK_ROWS: usize = 256;
        let (centre, basis) = (&self.gram.centre[..x.columns()], &self.factor.dependence.basis);
        let (origin, epsilons): (Vec<_>, _) =
            (centre.iter().map(|mean| mean.hi).collect(), x.epsilons());
        let (mut block, mut leverages) = (Block::new(BLOCK_ROWS, x.columns()), Vec::new());
        for start in rows.clone().step_by(BLOCK_ROWS) {
            workers.check()?;
            let count = BLOCK_ROWS.min(rows.end - start);
            block.resize(count);
            x.read(start..start + count, 0, &origin, block.columns_from(0));
            let centred = |i: usize, j: usize| block.column(j)[i] - centre[j].lo;
            let whitened = &self.inverse
                * Mat::from_fn(basis.len(), count, |place, i| centred(i, basis[place]));
            leverages.extend((0..count).map(|i| {
                let entry = |j| (centred(i, j), epsilons[j] * (centred(i, j) + origin[j]).abs());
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
        target: usize,
        observer: &dyn Observer,
    ) -> Result<&Covariance> {
        let (state, learned) = (self.state(what)?, self.learned()?);
        if target >= learned.schema.targets {
            return Err(Error::setting(
                "target",
                target,
                format!("below {}", learned.schema.targets),
            ));
        }
        let refuse = |reason: &str| Err(Error::unavailable(what, reason));
        if self.settings.alpha.iter().any(|&alpha| alpha > 0.0) {
            return refuse(
                "a penalised fit is biased, so classical errors don't hold; refit with alpha=0",
            );
        }
        if self.settings.positive {
            return refuse(
                "classical errors don't hold for a constrained fit; refit with positive=False",
            );
        }
        let fit = self.answer(observer)?;
        if !fit.converged || fit.distance > FARTHEST {
            return refuse(&format!(
                "the descent has not converged to the optimum (relative distance {:.1e}), and classical \
                 errors hold only there; refit with the default solver, learning_rate, max_iter and tol",
                fit.distance
            ));
        }
        if let Some(covariance) = learned.covariance.get() {
            return Ok(covariance);
        }
        let covariance =
            Covariance::new(state, self.settings.fit_intercept, &self.workers(observer))?;
        Ok(learned.covariance.get_or_init(|| covariance))
    }

    /// Writes a lower and an upper bound for each row. `weights` are the new rows' precisions.
    pub fn predict_interval(
        &self,
        x: &Table,
        weights: Option<&Table>,
        (kind, level, target): (Interval, f64, usize),
        out: &mut [f64],
        observer: &dyn Observer,
    ) -> Result<()> {
        const WHAT: &str = "predict_interval";
        let covariance = self.covariance(WHAT, target, observer)?;
        let (state, workers) = (self.state(WHAT)?, self.workers(observer));
        let (coef, intercept) = covariance.best_line(target);
        self.check_output(x, out, 2)?;
        let spread = critical_t(level, covariance.df_resid as f64)? * covariance.sigma(target);

        let mut precisions = zeros(x.rows())?;
        precisions.fill(1.0);
        if let Some(weights) = weights {
            x.check_weights(weights)?;
            largest_weight(weights, false, &workers)?;
            weights.read_column(0..x.rows(), 0, 0.0, &mut precisions);
        } else if state.weighted && kind == Interval::Prediction {
            let expected = "given for the new rows after a weighted fit, since a row's noise depends on \
                            its weight (or ask for kind=\"confidence\")";
            return Err(Error::setting("sample_weight", format_args!("None"), expected));
        }
        let (unit, origin) = (2f64.powi(state.weight_exponent), vec![0.0; x.columns()]);
        workers.for_each(x.chunks_of(out, 2), |(rows, out)| {
            let mut centres = vec![intercept; rows.len()];
            x.add_row_sums(rows.clone(), &origin, &coef, &mut centres);
            self.check_predictions(x, rows.clone(), &centres)?;
            let leverages = covariance.leverages(x, rows.clone(), &workers)?;
            for (i, bounds) in out.chunks_mut(2).enumerate() {
                let own_noise = if kind == Interval::Prediction {
                    unit / precisions[rows.start + i].abs()
                } else {
                    0.0
                };
                let margin = spread * (leverages[i] + own_noise).sqrt();
                bounds.copy_from_slice(&[centres[i] - margin, centres[i] + margin]);
            }
            Ok(())
        })
    }
}
