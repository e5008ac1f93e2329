//! Joint tests that some coefficients are all 0.

use std::collections::BTreeSet;

use faer::{ColRef, Mat, MatRef};

use super::covariance::Covariance;
use super::errors::{Errors, Inference, LEAST_RATIO};
use crate::error::{Error, Result, require_memory};
use crate::kernels::{RoundedCholesky, TwoWord, Workers, dot, f_tail};
use crate::solve::{Factored, Reduction, Roles};
use crate::table::{Label, listing};

const WHAT: &str = "test";

/// `f` and `p` are NaN where the errors of the coefficients are, or are too few to tell them apart.
#[derive(Clone, Copy, Debug)]
pub struct Wald {
    pub f: f64,
    pub df: (usize, u64),
    pub p: f64,
}

impl Wald {
    fn new(f: f64, df: (usize, u64)) -> Self {
        Self { f, df, p: f_tail(f, df.0 as f64, df.1 as f64) }
    }
}

/// The coefficients that some names stand for.
#[derive(Default)]
struct Tested {
    /// With the intercept at 0.
    entries: BTreeSet<usize>,
    /// Eliminated categories that are named whole. Their levels are not among the entries.
    categories: BTreeSet<usize>,
}

impl Errors<'_> {
    /// The F statistic of estimates with this covariance over sigma squared. `None` is the identity.
    fn statistic(
        &self,
        estimates: &[f64],
        among: Option<Mat<f64>>,
        workers: &Workers,
    ) -> Result<f64> {
        /// An estimate that keeps less of its variance, given the others, is their combination.
        const LEAST_PIVOT: f64 = 1e-10;

        let scaled: Vec<_> = estimates.iter().map(|estimate| estimate / self.sigma).collect();
        let mut solved = scaled.clone();
        let all: Vec<_> = (0..scaled.len()).collect();
        if let Some(among) = among {
            if !all.iter().all(|&j| among[(j, j)] > LEAST_RATIO) {
                return Ok(f64::NAN);
            }
            let mut factor = RoundedCholesky::default();
            factor.load(&all, |i, j| among[(i, j)], LEAST_PIVOT, workers)?;
            if factor.basis.len() < all.len() {
                return Ok(f64::NAN);
            }
            factor.solve(&mut solved, &mut Vec::new());
        }
        Ok(if self.df == 0 { f64::NAN } else { dot(&scaled, &solved) / all.len() as f64 })
    }

    /// The same for estimates along orthonormal whitened directions.
    fn along(&self, directions: MatRef<f64>, estimates: &[f64], workers: &Workers) -> Result<f64> {
        let among = self.sandwich.map(|_| self.among(directions, workers)).transpose()?;
        self.statistic(estimates, among, workers)
    }

    fn f_of(&self, entries: Vec<usize>, workers: &Workers) -> Result<f64> {
        let contrasts = self.contrasts(entries, workers)?;
        let inflations = self.inflations(&contrasts, workers)?;
        if inflations.is_empty() || dot(&inflations, &contrasts.unit_errors).is_nan() {
            return Ok(f64::NAN);
        }
        let line = self.covariance.line(self.target);
        let estimate =
            |entry: usize| entry.checked_sub(1).map_or(line.intercept, |j| line.coef.get(j));
        let mut estimates = Mat::from_fn(inflations.len(), 1, |j, _| {
            estimate(contrasts.entries[j]).hi / contrasts.unit_errors[j]
        });
        if !self.jumps().is_empty() {
            let among = self.among_coefficients(&contrasts, workers)?;
            return self.statistic(estimates.col_as_slice(0), Some(among), workers);
        }
        // Nearly parallel contrasts would lose twice the digits in their products.
        let directions = contrasts.directions;
        let work = 4 * directions.nrows() * directions.ncols().pow(2);
        let (orthonormal, estimates) = workers.opaque(work, move || {
            let qr = directions.qr();
            qr.thin_R().transpose().solve_lower_triangular_in_place(estimates.as_mut());
            (qr.compute_thin_Q(), estimates)
        })?;
        self.along(orthonormal.as_ref(), estimates.col_as_slice(0), workers)
    }

    /// The robust test that the fit is no more than a constant, or than 0 if it spans none. Beside
    /// eliminated levels, it needs their errors.
    pub fn overall_f(&self, workers: &Workers) -> Result<f64> {
        let covariance = self.covariance;
        let gram = covariance.gram();
        let is_hidden = self.meat.is_some_and(|meat| !meat.hidden.is_empty());
        if is_hidden || (covariance.elimination().is_some() && self.levels().is_none()) {
            return Ok(f64::NAN);
        }
        let has_constant_column = !covariance.roles().fit_intercept && covariance.spans_constant();
        if !self.jumps().is_empty() {
            let slopes = (1..=covariance.roles().layout.width).collect();
            return if has_constant_column { Ok(f64::NAN) } else { self.f_of(slopes, workers) };
        }
        let mut estimates = covariance.inverse.whiten(|j| gram.targets.get(self.target, j));
        let mut ones = None;
        if let Some(levels) = self.levels() {
            let state = covariance.state();
            let sums = &state.levels.sums[state.numbers.features() + self.target];
            let before = std::iter::repeat_n(TwoWord::ZERO, estimates.len());
            let weights = levels.inverse.whiten(|level| state.levels.weights.get(level));
            ones = Some(before.chain(weights.iter()).collect());
            levels
                .inverse
                .whiten(|level| sums.get(level))
                .iter()
                .for_each(|own| estimates.push(own));
        } else if has_constant_column {
            ones = Some(covariance.inverse.whiten(|j| covariance.means.get(j)));
        }
        let rank = estimates.len();
        require_memory(48 * rank * rank)?;
        let mut slopes = Mat::identity(rank, rank);
        if let Some(ones) = ones {
            estimates.add_scaled(-estimates.dot(&ones) / ones.dot(&ones), &ones);
            let complete = Mat::from_fn(rank, 1, |i, _| ones.hi[i]).qr().compute_Q();
            slopes = complete.subcols(1, rank - 1).to_owned();
        }
        let along = slopes.transpose() * ColRef::from_slice(estimates.rounded());
        let mut directions = Mat::zeros(1 + rank, slopes.ncols());
        directions.subrows_mut(1, rank).copy_from(slopes);
        self.along(directions.as_ref(), &along.iter().copied().collect::<Vec<_>>(), workers)
    }
}

impl Inference<'_> {
    fn find(&self, names: &[String]) -> Result<Tested> {
        let Self { coding, covariance, .. } = self;
        let Roles { layout, eliminated, fit_intercept } = covariance.roles();
        let features = coding.schema.feature_names();
        let categories: Vec<_> = coding.schema.categories().map(|(j, _)| &features[j]).collect();
        let mut terms: Vec<_> =
            fit_intercept.then(|| (0, "intercept".into())).into_iter().collect();
        let listed = covariance.listed();
        terms.extend(listed.iter().map(|place| 1 + place).zip(coding.names_of(&listed)));
        let unknown = |given: &str| {
            let known = categories.iter().copied().chain(terms.iter().map(|(_, name)| name));
            Error::Mismatch(format!(
                "test got {given}, but takes the names of coefficients or of categories, among {}",
                listing(known.cloned().map(Label::Name))
            ))
        };
        let mut tested = Tested::default();
        for name in names {
            let label = Label::Name(name.clone());
            let entries: Vec<_> = terms.iter().filter(|(_, own)| own == name).collect();
            match (&entries[..], categories.iter().position(|&own| own == name)) {
                ([(entry, _)], None) => tested.entries.extend([entry]),
                ([], Some(own)) if eliminated.contains(&own) => tested.categories.extend([own]),
                ([], Some(own)) => {
                    tested.entries.extend(layout.categories[own].coefs.clone().map(|j| 1 + j));
                }
                ([], None) => return Err(unknown(&label.to_string())),
                _ => {
                    return Err(Error::Mismatch(format!(
                        "test got {label}, which names more than one coefficient; rename that column of X, \
                         and fit again"
                    )));
                }
            }
        }
        if names.is_empty() { Err(unknown("none")) } else { Ok(tested) }
    }

    /// Each name is a coefficient's, or a category's for all its levels.
    pub fn test(&self, names: &[String], target: usize, workers: &Workers) -> Result<Wald> {
        let covariance = self.covariance;
        let roles = covariance.roles();
        let mut tested = self.find(names)?;
        let has_levels = tested.entries.iter().any(|&j| j > 0 && roles.is_eliminated(j - 1));
        let with_levels = has_levels || !tested.categories.is_empty();
        let can_refit = self.meat.is_none()
            && !has_levels
            && !tested.entries.contains(&0)
            && (roles.fit_intercept || !covariance.lists_levels);
        if with_levels && can_refit {
            return self.test_by_refitting(&tested, target, workers);
        }
        if with_levels && !covariance.lists_levels {
            let reason = "a category with so many levels is tested only with cov=\"classical\", and \
                          without the intercept";
            return Err(Error::unavailable(WHAT, reason));
        }
        for &category in &tested.categories {
            tested.entries.extend(roles.layout.categories[category].coefs.clone().map(|j| 1 + j));
        }
        let errors = self.errors(WHAT, target, with_levels, workers)?;
        let df = (tested.entries.len(), errors.df);
        Ok(Wald::new(errors.f_of(tested.entries.into_iter().collect(), workers)?, df))
    }

    /// Compares the fit with the one that lacks them, which takes no errors of the levels.
    fn test_by_refitting(&self, tested: &Tested, target: usize, workers: &Workers) -> Result<Wald> {
        let covariance = self.covariance;
        let mut kept = covariance.reduction.kept.clone();
        kept.retain(|place| !tested.entries.contains(&(1 + place)));
        let mut roles = covariance.roles().clone();
        roles.eliminated.retain(|category| !tested.categories.contains(category));
        let state = covariance.reduction.state.clone();
        let (reduction, gram) = Reduction::keeping(kept, state, roles, &[], workers)?;
        let factored = Factored::plain(gram, workers)?;
        let without = Covariance::new(reduction.into(), factored.into(), false, workers)?;
        let gain = without.optimum(target).left - covariance.optimum(target).left;
        let count = covariance.parameters().saturating_sub(without.parameters());
        let f = gain.max(0.0) / count as f64 / covariance.sigma(target).powi(2);
        Ok(Wald::new(if count > 0 { f } else { f64::NAN }, (count, covariance.df_resid)))
    }
}
