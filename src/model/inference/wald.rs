//! Joint tests that some coefficients are all 0.

use std::collections::BTreeSet;

use faer::{Mat, MatRef};

use super::Meat;
use super::sandwich::Errors;
use crate::data::{Label, listing};
use crate::error::{Error, Result};
use crate::kernels::{RoundedCholesky, Workers, dot, f_tail};
use crate::model::{Model, Observer, Target};
use crate::solve::{Absorbed, Gram, Inverse, System};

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

impl Errors<'_> {
    /// The F statistic of `estimates`, which lie along orthonormal whitened `directions`.
    fn statistic(
        &self,
        directions: MatRef<f64>,
        estimates: &[f64],
        workers: &Workers,
    ) -> Result<f64> {
        /// An estimate that keeps less of its variance, given the others, is their combination.
        const LEAST_PIVOT: f64 = 1e-10;

        let scaled: Vec<_> = estimates.iter().map(|estimate| estimate / self.sigma).collect();
        let (mut solved, all) = (scaled.clone(), (0..scaled.len()).collect::<Vec<_>>());
        if self.ratios(directions).iter().any(|ratio| ratio.is_nan()) {
            return Ok(f64::NAN);
        }
        if self.sandwich.is_some() {
            let (among, mut factor) = (self.among(directions), RoundedCholesky::default());
            factor.load(&all, |i, j| among[(i, j)], LEAST_PIVOT, workers)?;
            if factor.basis.len() < all.len() {
                return Ok(f64::NAN);
            }
            factor.solve(&mut solved, &mut Vec::new());
        }
        Ok(dot(&scaled, &solved) / all.len() as f64)
    }

    /// The robust test that the fit is no more than a constant, or than 0 if it spans none.
    pub fn overall_f(&self, target: usize, workers: &Workers) -> Result<f64> {
        let (covariance, gram) = (self.covariance, &self.covariance.gram);
        let is_blind = self.meat.is_some_and(Meat::is_blind);
        if is_blind || covariance.absorbed.is_some() {
            return Ok(f64::NAN);
        }
        let mut estimates = covariance.whitened(|j| gram.targets.get(target, j));
        let rank = estimates.len();
        let mut slopes = Mat::identity(rank, rank);
        if !gram.is_centred && covariance.spans_constant() {
            let ones = covariance.whitened(|j| covariance.means.get(j));
            estimates.add_scaled(-estimates.dot(&ones) / ones.dot(&ones), &ones);
            slopes = Mat::from_fn(rank, 1, |i, _| ones.hi[i])
                .qr()
                .compute_Q()
                .subcols(1, rank - 1)
                .to_owned();
        }
        let along = slopes.transpose() * faer::ColRef::from_slice(estimates.rounded());
        let directions =
            Mat::from_fn(
                rank + 1,
                slopes.ncols(),
                |i, j| if i > 0 { slopes[(i - 1, j)] } else { 0.0 },
            );
        self.statistic(directions.as_ref(), &along.iter().copied().collect::<Vec<_>>(), workers)
    }
}

impl Model {
    /// Each name is a coefficient's, or a category's for all its levels.
    pub fn test(&self, names: &[String], target: &Target, observer: &dyn Observer) -> Result<Wald> {
        let (schema, workers) = (&self.learned()?.schema, &self.workers(observer)?);
        let target = schema.pick(target)?;
        let (errors, kept) = (self.errors(WHAT, target, observer)?, schema.kept(&self.settings));
        let (features, terms) = (schema.feature_names(), kept.names());
        let (mut places, mut absorbed) = (BTreeSet::new(), Vec::new());
        let unknown = |given: String| {
            let intercept = self.settings.fit_intercept.then(|| "intercept".to_string());
            let categories = schema.categories().map(|(j, _)| features[j].clone());
            let known = listing(
                intercept.into_iter().chain(categories).chain(terms.clone()).map(Label::Name),
            );
            Error::Mismatch(format!(
                "test takes the names of coefficients or of categories, among {known}; got {given}"
            ))
        };
        for name in names {
            match (
                terms.iter().position(|own| own == name),
                features.iter().position(|own| own == name),
            ) {
                (Some(j), _) => places.extend([1 + j]),
                (None, Some(j)) if kept.omitted().contains(&j) => absorbed.push(j),
                (None, Some(j)) => places.extend(kept.span(j).map(|j| 1 + j)),
                _ if name == "intercept" && self.settings.fit_intercept => places.extend([0]),
                _ => return Err(unknown(Label::Name(name.clone()).to_string())),
            }
        }
        if names.is_empty() {
            return Err(unknown("none".into()));
        }
        if !absorbed.is_empty() {
            return self.test_by_refitting(&errors, (&places, &absorbed), target, workers);
        }
        let (contrasts, estimates) =
            (errors.covariance.contrasts(), errors.covariance.estimates(target));
        let (places, known) = (
            places.into_iter().collect::<Vec<_>>(),
            errors.inflations(&contrasts) * &contrasts.unit_errors,
        );
        let df = (places.len(), errors.df);
        if places.is_empty() || places.iter().any(|&j| known[j].is_nan()) {
            return Ok(Wald::new(f64::NAN, df));
        }
        // Nearly parallel contrasts would lose twice the digits in their products.
        let qr = Mat::from_fn(contrasts.directions.nrows(), df.0, |i, j| {
            contrasts.directions[(i, places[j])]
        })
        .qr();
        let mut along =
            Mat::from_fn(df.0, 1, |j, _| estimates[places[j]] / contrasts.unit_errors[places[j]]);
        qr.thin_R().transpose().solve_lower_triangular_in_place(along.as_mut());
        Ok(Wald::new(
            errors.statistic(qr.compute_thin_Q().as_ref(), along.col_as_slice(0), workers)?,
            df,
        ))
    }

    /// Absorbed levels have no covariance, so this compares the fit with the one that lacks them.
    fn test_by_refitting(
        &self,
        errors: &Errors,
        (places, tested): (&BTreeSet<usize>, &[usize]),
        target: usize,
        workers: &Workers,
    ) -> Result<Wald> {
        let (schema, covariance) = (&self.learned()?.schema, errors.covariance);
        let (Some(absorbed), None, false) =
            (&covariance.absorbed, errors.meat, places.contains(&0))
        else {
            let reason = "a category with so many levels is tested only with cov=\"classical\", and without the intercept";
            return Err(Error::unavailable(WHAT, reason));
        };
        let (kept, state) = (schema.kept(&self.settings), &absorbed.network.state);
        let columns = kept.terms().enumerate().filter(|(j, _)| !places.contains(&(1 + j)));
        let columns: Vec<_> = columns.map(|(_, term)| term.state_column).collect();
        let categories =
            schema.spans(kept.omitted().iter().copied().filter(|j| !tested.contains(j)));
        let gram = if categories.is_empty() {
            Gram::of(&state.select(&columns)?.0, self.settings.fit_intercept)
        } else {
            Absorbed::new(state, categories, &columns, workers)?.gram
        };
        let (mut inverse, mut whitened) =
            (Inverse::default(), crate::kernels::TwoWordVec::default());
        inverse.load(System::plain(&gram), workers)?;
        inverse.whiten(|j| gram.targets.get(target, j), &mut whitened);
        let gain = (gram.target_squares.get(target) - whitened.dot(&whitened)).hi
            - covariance.squares(target).1;
        let count = gram.residual_df(inverse.dependence.rank()).saturating_sub(errors.df);
        let f =
            if count > 0 { gain.max(0.0) / count as f64 / errors.sigma.powi(2) } else { f64::NAN };
        Ok(Wald::new(f, (usize::try_from(count).unwrap_or(usize::MAX), errors.df)))
    }
}
