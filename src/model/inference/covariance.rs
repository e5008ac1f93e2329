//! How certain the fit is: the covariance of its coefficients, and the leverage of a row.
//!
//! The conventions are those of R's `lm`. Weights are precisions.

use std::sync::{Arc, OnceLock};

use faer::{Mat, MatRef};

use crate::error::{Error, Result, require_memory};
use crate::kernels::{TwoWord, TwoWordVec, Workers};
use crate::model::{Model, Observer, Schema};
use crate::moments::{MOST_FEATURES, Moments};
use crate::objective::Penalty;
use crate::solve::{Absorbed, Gram, Inverse, LEAST_SIGNAL, Leverage, System};

/// A fit farther from the optimum than this has no classical errors, whatever its `tol` was.
const FARTHEST: f64 = 1e-5;
/// Below this share of y's squares, what a fit leaves is the rounding of two words.
pub const NO_RESIDUAL: f64 = 1e-31;
/// How many times a direction's noise a typical row may step along it and still count as seen.
const NOISE_MARGIN: f64 = 4.0;

/// `(XᵀWX)⁻¹` on independent columns, with weights in the moments' own unit.
pub struct Covariance {
    pub gram: Gram,
    pub inverse: Inverse,
    /// The directions that the data say nothing about, each with the noise in one row's step along it.
    blind: Vec<(Vec<(usize, f64)>, f64)>,
    pub df_resid: u64,
    /// The weighted means of the features and then the targets.
    pub means: TwoWordVec,
    /// Their squared deviations from those, with any absorbed effects still in.
    pub spreads: Vec<f64>,
    /// The moments' unit of weight is 2 to this power.
    pub weight_exponent: i32,
    pub weighted: bool,
    pub absorbed: Option<Arc<Absorbed>>,
    level_leverage: OnceLock<Option<Leverage>>,
}

impl Covariance {
    fn new(
        state: &Moments,
        fit_intercept: bool,
        absorbed: Option<&Arc<Absorbed>>,
        workers: &Workers,
    ) -> Result<Self> {
        require_memory(Moments::working_bytes(state.features(), state.columns(), 0))?;
        let gram = absorbed.map_or_else(|| Gram::of(state, fit_intercept), |own| own.gram.clone());
        Ok(Self { absorbed: absorbed.cloned(), ..Self::of(state, gram, &[], workers)? })
    }

    /// Its coefficients are those of the ridge, and its errors mean nothing if that has any.
    pub fn with_ridge(
        state: &Moments,
        fit_intercept: bool,
        penalty: &Penalty,
        workers: &Workers,
    ) -> Result<Self> {
        let mut gram = Gram::of(state, fit_intercept);
        penalty.trust_covered(&mut gram);
        Self::of(state, gram, penalty.ridge(), workers)
    }

    fn of(state: &Moments, gram: Gram, ridge: &[f64], workers: &Workers) -> Result<Self> {
        let mut inverse = Inverse::default();
        inverse.load(System { ridge, ..System::plain(&gram) }, workers)?;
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
            spreads: (0..state.columns()).map(|j| state.spread(j)).collect(),
            weight_exponent: state.weight_exponent,
            weighted: state.weighted,
            absorbed: None,
            level_leverage: OnceLock::new(),
            gram,
            inverse,
        })
    }

    /// The number of identified parameters, with the intercept and any absorbed levels.
    pub fn parameters(&self) -> usize {
        let constant = usize::from(self.gram.is_centred);
        self.inverse.dependence.rank()
            + self.absorbed.as_ref().map_or(constant, |own| own.network.rank())
    }

    /// Whether products in float64 keep ten digits through the inverse.
    pub fn is_well_conditioned(&self) -> bool {
        const MOST_INFLATION: f64 = 1e5;

        let basis = self.inverse.dependence.basis.iter().enumerate();
        let inflations = basis
            .map(|(place, &j)| (self.inverse.root_variance(place) * self.gram.norm(j)).powi(2));
        inflations.sum::<f64>() <= MOST_INFLATION
    }

    /// The absorbed levels' part of a leverage, if there are any and it can be worked out.
    pub fn level_leverage(&self, workers: &Workers) -> Result<Option<&Leverage>> {
        if let (Some(absorbed), None) = (&self.absorbed, self.level_leverage.get()) {
            drop(self.level_leverage.set(absorbed.network.leverage(workers)?));
        }
        Ok(self.level_leverage.get().and_then(Option::as_ref))
    }

    pub fn require_leverage(&self, what: &'static str, workers: &Workers) -> Result<()> {
        if self.absorbed.is_none() || self.level_leverage(workers)?.is_some() {
            return Ok(());
        }
        let reason = format!(
            "it needs each row's leverage, which is worked out only if the categories other than the \
             largest have at most {MOST_FEATURES} levels between them. The errors of summary() need \
             none with cov=\"classical\", \"HC1\" or \"cluster\""
        );
        Err(Error::unavailable(what, reason))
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

    /// The norm of what rounding alone could leave in a target's residuals.
    pub fn rounding(&self, target: usize) -> f64 {
        let gram = &self.gram;
        // Exact columns still round in the sums.
        let error = |j: usize| gram.rounding[j].own.max(f64::EPSILON * gram.norm(j));
        let coef = self.best_coef(target).hi;
        error(gram.size() + target)
            + coef.iter().enumerate().map(|(j, c)| c.abs() * error(j)).sum::<f64>()
    }

    /// Whether a target's residuals are no more than that.
    pub fn is_exact(&self, target: usize) -> bool {
        let left = self.squares(target).1;
        self.df_resid > 0
            && left.sqrt() <= 0.5 * self.rounding(target)
            && left <= LEAST_SIGNAL * self.gram.target_squares.hi[target]
    }

    /// A row's squared whitened distance from the centre, given its entries as `(distance from the
    /// centre, rounding)`. But it is NaN if the row steps in a direction that the data never did.
    pub fn if_seen(&self, squared_distance: f64, entry: impl Fn(usize) -> (f64, f64)) -> f64 {
        let weight = self.gram.weight.hi;
        // The directions themselves are uncertain, which matters more the farther out the row is.
        let reach = NOISE_MARGIN * (2.0 + (squared_distance * weight).sqrt());
        let is_seen = self.blind.iter().all(|(direction, noise)| {
            let step: f64 = direction.iter().map(|&(j, v)| v * entry(j).0).sum();
            let rounding: f64 = direction.iter().map(|&(j, v)| v.abs() * entry(j).1).sum();
            step.abs() <= reach * noise + rounding
        });
        if is_seen { squared_distance } else { f64::NAN }
    }

    /// The constant's whitened value, which is 0 if there is none.
    pub fn whitened_constant(&self) -> f64 {
        f64::from(self.gram.is_centred) / self.gram.weight.hi.sqrt()
    }

    /// Whitens each column of `[1, x - centre]`, in float64.
    pub fn whitened_rows(&self, centred: MatRef<f64>) -> Mat<f64> {
        let (basis, rows) = (&self.inverse.dependence.basis, centred.ncols());
        let picked = Mat::from_fn(rows, basis.len(), |i, place| centred[(1 + basis[place], i)]);
        let mut whitened = Mat::zeros(1 + basis.len(), rows);
        whitened.row_mut(0).copy_from(centred.row(0) * self.whitened_constant());
        let (root, out) = (&self.inverse.root, whitened.subrows_mut(1, basis.len()));
        faer::linalg::matmul::matmul(
            out,
            faer::Accum::Replace,
            root,
            picked.transpose(),
            1.0,
            faer::Par::Seq,
        );
        whitened
    }
}

impl Model {
    /// Refuses a fit that the errors don't describe.
    pub(in crate::model) fn covariance(
        &self,
        what: &'static str,
        observer: &dyn Observer,
    ) -> Result<&Covariance> {
        let refuse = |reason: &str| Err(Error::unavailable(what, reason));
        if let Some(reason) = self.settings.bars_errors() {
            return refuse(reason);
        }
        let fit = self.answer(observer)?;
        if fit.distance > FARTHEST && self.learned()?.state.is_some() {
            return refuse(&format!(
                "the descent has not converged: it stopped {}, and classical errors hold only within \
                 {FARTHEST:e} of it; refit with the default solver, learning_rate, max_iter and tol",
                fit.describe_distance()
            ));
        }
        self.covariance_at_optimum(what, &self.workers(observer)?)
    }

    pub(super) fn covariance_at_optimum(
        &self,
        what: &'static str,
        workers: &Workers,
    ) -> Result<&Covariance> {
        let (learned, settings) = (self.learned()?, &self.settings);
        if let Some(covariance) = learned.covariance.get() {
            return Ok(covariance);
        }
        let covariance = match (self.absorbed(workers)?, &learned.state) {
            (Some(absorbed), _) => {
                Covariance::new(&absorbed.totals, true, Some(absorbed), workers)?
            }
            (None, Some(state)) => {
                let state = learned.schema.coding(settings).select(state.moments(workers)?);
                Covariance::new(&state, settings.fit_intercept, None, workers)?
            }
            (None, None) => return Err(learned.schema.too_wide_for(what)),
        };
        Ok(learned.covariance.get_or_init(|| covariance))
    }
}

impl Schema {
    pub(in crate::model) fn too_wide_for(&self, what: &'static str) -> Error {
        let remedy = if self.numbers().count() <= MOST_FEATURES {
            "leave solver and learning_rate at \"auto\", and the levels won't count"
        } else {
            "refit on fewer"
        };
        let columns = self.state_width();
        let reason = format!(
            "X has {columns} columns, and errors are worked out for at most {MOST_FEATURES}; {remedy}"
        );
        Error::unavailable(what, reason)
    }
}
