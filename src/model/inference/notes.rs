//! The words under a table: which errors it has, and the reason for each NaN.

use ndarray::Array1;

use super::Covariance;
use super::sandwich::Errors;
use crate::data::{Label, listing};
use crate::error::Result;
use crate::model::{Kind, Model, Observer, Schema};
use crate::settings::Cov;

/// The note, with the names in place of `{}`, if there are any.
fn about(names: impl IntoIterator<Item = Label>, note: &str) -> Option<String> {
    let names = listing(names);
    (!names.is_empty()).then(|| note.replacen("{}", &names, 1))
}

impl Model {
    pub(super) fn convention(&self, errors: &Errors) -> String {
        let (clusters, k) =
            errors.meat.map_or((&[][..], 0), |meat| (&meat.clusters, meat.parameters));
        let factor = format!("G/(G - 1) * (n - 1)/(n - K) with K = {k}");
        match (self.settings.cov, clusters) {
            (Cov::Hc1, _) => {
                "HC1, robust to heteroskedasticity, with the factor n/(n - k), as Stata's robust"
                    .into()
            }
            (Cov::Hc3, _) => {
                "HC3, robust to heteroskedasticity, with each residual over 1 - leverage".into()
            }
            (Cov::Hac, _) => format!(
                "HAC (Newey-West) with {} lags, Bartlett weights and the factor n/(n - k)",
                self.settings.lags_for(self.rows_seen()).unwrap_or(0)
            ),
            (Cov::Cluster, [count]) => {
                format!("clustered, {count} clusters, with the factor {factor}, as in fixest")
            }
            (Cov::Cluster, [first, second]) => format!(
                "clustered two ways, {first} and {second} clusters, with the factor {factor} and the smaller G, as in fixest"
            ),
            _ => "classical".into(),
        }
    }

    /// `names` and `coef` begin with the intercept's, whether or not there is one.
    pub(super) fn notes(
        &self,
        (errors, target): (&Errors, usize),
        (names, coef): (&[String], &Array1<f64>),
        is_lost: impl Fn(usize) -> bool,
        lacks_f: bool,
        observer: &dyn Observer,
    ) -> Result<Vec<String>> {
        let (covariance, first) = (errors.covariance, usize::from(!self.settings.fit_intercept));
        let (ones, label) =
            (self.idle_ones(observer)?.map(|j| j + 1), |j: usize| Label::Name(names[j].clone()));
        let unknown =
            (first..names.len()).filter(|&j| coef[j].is_nan() && Some(j) != ones).map(label);
        let cause = if covariance.absorbed.is_some() {
            "absorbed by the levels' effects"
        } else {
            "constant"
        };
        let note = format!(
            "The data cannot identify {{}}: the columns are {cause} or linearly dependent. Drop the redundant ones."
        );
        let mut notes: Vec<_> = about(unknown, &note).into_iter().collect();
        notes.extend(ones.map(|j| {
            format!("'{}' is a column of ones, so the intercept stands for it.", names[j])
        }));
        notes.extend(errors.notes(|j| (j >= first).then(|| label(j)), is_lost));
        notes.extend(self.absorbed_notes(covariance));
        let cautions = [
            (
                !covariance.spans_constant(),
                "R-squared and F are uncentred: there is no intercept, and the columns span no constant.",
            ),
            (
                covariance.df_resid == 0,
                "There are no residual degrees of freedom, so no errors. Add rows.",
            ),
            (
                covariance.is_exact(target),
                "The fit is exact to rounding, so the errors measure only that rounding.",
            ),
            (
                lacks_f,
                "There is no F: these errors can't test all the coefficients at once. Use test() for some of them.",
            ),
            (
                self.census.as_ref().is_some_and(|census| census.has_idle_groups),
                "The errors take no account of groups. To cluster by them, refit with cov=\"cluster\".",
            ),
            (
                self.census.is_none() && covariance.weighted,
                "There is no likelihood: an earlier release kept too little of the weights. Refit to get one.",
            ),
        ];
        notes.extend(cautions.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.into()));
        notes.extend(self.learned()?.schema.unit_notes());
        Ok(notes)
    }

    fn absorbed_notes(&self, covariance: &Covariance) -> Vec<String> {
        let (Some(schema), Some(absorbed)) = (self.schema(), &covariance.absorbed) else {
            return Vec::new();
        };
        let (kept, spare) = (schema.kept(&self.settings), absorbed.network.spare_levels());
        let notes = [
            about(
                kept.omitted().iter().map(|&j| schema.feature_label(j)),
                "The levels of {} are absorbed. Their effects are in coef_, and neither they nor an intercept have errors. If a category has under 2,000 levels, you get their errors by passing its dummies as numbers.",
            ),
            (spare > 0).then(|| format!(
                "The levels fall into sets that no row links, or repeat each other, so {spare} of their effects are \
                 not identified. The degrees of freedom allow for that."
            )),
            (!absorbed.network.knows_rank).then(|| {
                "More effects than that are not identified, so the degrees of freedom are too few, and the errors a little large.".into()
            }),
        ];
        notes.into_iter().flatten().collect()
    }
}

/// Why a coefficient has no robust error.
#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Leverage,
    Cluster,
    Variance,
}

impl Errors<'_> {
    /// `name` gives a coefficient's, if it is shown. `is_lost` says that it has a classical error, but none of these.
    fn notes(
        &self,
        name: impl Fn(usize) -> Option<Label>,
        is_lost: impl Fn(usize) -> bool,
    ) -> Vec<String> {
        /// With fewer, tests reject too often (Cameron and Miller 2015).
        const FEW_CLUSTERS: u64 = 20;

        let Some(meat) = self.meat.filter(|_| self.covariance.df_resid > 0) else {
            return Vec::new();
        };
        if self.df == 0 && !meat.clusters.is_empty() {
            return vec![
                "There is only one cluster, so there are no errors. Cluster by something finer."
                    .into(),
            ];
        }
        let mut causes = vec![Cause::Variance; self.covariance.gram.size() + 1];
        for (cause, directions) in [(Cause::Cluster, &meat.confined), (Cause::Leverage, &meat.lone)]
        {
            directions.iter().flatten().for_each(|&(j, _)| causes[j] = cause);
        }
        let lost = |cause: Cause| {
            (0..causes.len())
                .filter(|&j| causes[j] == cause && is_lost(j))
                .filter_map(&name)
                .collect::<Vec<_>>()
        };
        let notes = [
            about(lost(Cause::Leverage), "There is no robust error for {}: a row of leverage 1 decides it, and that row's residual is 0 whatever its noise."),
            about(lost(Cause::Cluster), "There is no clustered error for {}: a level or column lies within one cluster, alone or combined with others, and that cluster's residuals hide its noise."),
            about(lost(Cause::Variance), "There is no error for {}: its estimated variance is zero or negative."),
            self.sandwich.is_some_and(|own| own.is_indefinite).then(|| {
                "The two-way covariance had negative eigenvalues, which were set to 0, so treat these errors with caution.".into()
            }),
            (!meat.clusters.is_empty() && self.df + 1 < FEW_CLUSTERS)
                .then(|| format!("With only {} clusters, these errors may be too small.", self.df + 1)),
        ];
        notes.into_iter().flatten().collect()
    }
}

impl Schema {
    pub(super) fn unit_notes(&self) -> impl Iterator<Item = String> {
        let of_kind = |kind: Kind| {
            (0..self.kinds.len())
                .filter(move |&j| self.kinds[j] == kind)
                .map(|j| self.feature_label(j))
        };
        let dates = about(of_kind(Kind::Date), "The dates in {} count days since 1970-01-01 UTC.");
        dates.into_iter().chain(about(of_kind(Kind::Duration), "The durations in {} count days."))
    }
}
