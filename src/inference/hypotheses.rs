//! The questions that a user asks of a fit: a combination's estimate, a joint test, and a test by term.

use std::collections::BTreeSet;

use super::covariance::{Covariance, Entries};
use super::errors::Inference;
use super::names::{NameLookup, Named};
use super::restrictions::{Restriction, identified_among, independent};
use super::statistics::Wald;
use super::terms::ReportedTerm;
use super::wald::value_of;
use crate::error::{Error, Result};
use crate::kernels::{Workers, two_sided_p};

/// Coefficients by name, each with its weight.
pub type Weights = Vec<(String, f64)>;

/// That something equals `value`.
pub struct Hypothesis {
    pub subject: Subject,
    pub value: f64,
}

pub enum Subject {
    /// A coefficient, or each of a term's.
    Name(String),
    Combination(Weights),
}

/// What the data can't tell is NaN.
pub struct Estimate {
    pub coef: f64,
    pub std_err: f64,
    pub t: f64,
    pub p: f64,
}

impl Subject {
    fn names(&self) -> Vec<&String> {
        match self {
            Self::Name(name) => vec![name],
            Self::Combination(weights) => weights.iter().map(|own| &own.0).collect(),
        }
    }
}

fn has_levels_among<'a>(
    covariance: &Covariance,
    combinations: impl IntoIterator<Item = &'a Entries>,
) -> bool {
    combinations.into_iter().flatten().any(|&(entry, _)| covariance.is_eliminated(entry))
}

/// The eliminated categories whose coefficients are all among these. `None` if some are partly so.
fn whole_categories(covariance: &Covariance, entries: &BTreeSet<usize>) -> Option<Vec<usize>> {
    let mut whole = Vec::new();
    for &category in &covariance.roles().eliminated {
        let coefs = &covariance.roles().layout.categories[category].coefs;
        match coefs.clone().filter(|place| entries.contains(&(1 + place))).count() {
            0 => {}
            count if count == coefs.len() => whole.push(category),
            _ => return None,
        }
    }
    Some(whole)
}

fn too_many_levels(what: &'static str) -> Error {
    let reason = "absorbed levels have errors only with cov=\"classical\" and no halflife, and a whole category of them is \
                  tested only against 0, without the intercept or a dict. A formula's effect has errors \
                  of every kind if you write it before the |, as C(year), and it is not too large to print";
    Error::unavailable(what, reason)
}

impl Inference<'_> {
    pub fn estimate(
        &self,
        weights: &Weights,
        target: usize,
        workers: &Workers,
    ) -> Result<Estimate> {
        const WHAT: &str = "estimate";

        let covariance = self.covariance;
        let combination =
            NameLookup::new(WHAT, weights.iter().map(|own| &own.0), self).combination(weights)?;
        let with_levels = has_levels_among(covariance, [&combination]);
        if with_levels && !covariance.lists_levels && !self.is_classical() {
            return Err(too_many_levels(WHAT));
        }
        if combination.is_empty() {
            return Ok(Estimate { coef: 0.0, std_err: 0.0, t: f64::NAN, p: f64::NAN });
        }
        let errors = self.errors(WHAT, target, with_levels, workers)?;
        let value = value_of(&covariance.line(target), &combination).hi;
        let combinations = errors.combined(vec![combination], workers)?;
        let unit_error = combinations.unit_errors[0];
        let coef = if unit_error.is_nan() { f64::NAN } else { value };
        let inflation = errors.inflations(&combinations, workers)?[0];
        let t = errors.t(coef / unit_error, inflation);
        let p = two_sided_p(t, errors.df as f64);
        Ok(Estimate { coef, std_err: unit_error * errors.sigma * inflation, t, p })
    }

    /// With a term among them, only what the data identify is tested. Otherwise they must identify it all.
    pub fn test(
        &self,
        hypotheses: &[Hypothesis],
        target: usize,
        workers: &Workers,
    ) -> Result<Wald> {
        const WHAT: &str = "test";

        let names =
            NameLookup::new(WHAT, hypotheses.iter().flat_map(|own| own.subject.names()), self);
        let mut entries = Vec::new();
        let mut combinations = Vec::new();
        let mut has_term = false;
        for &Hypothesis { ref subject, value } in hypotheses {
            if !value.is_finite() {
                return Err(Error::setting("value", value, "finite"));
            }
            match subject {
                Subject::Combination(weights) => {
                    combinations.push(Restriction { weights: names.combination(weights)?, value });
                }
                Subject::Name(name) => match names.find(name)? {
                    Named::Coefficient(entry) => entries.push((entry, value)),
                    Named::Baseline => {
                        combinations.push(Restriction { weights: Vec::new(), value });
                    }
                    Named::Term(term) => {
                        has_term = true;
                        entries.extend(term.entries.iter().map(|&entry| (entry, value)));
                    }
                },
            }
        }
        if hypotheses.is_empty() {
            return Err(names.unknown("none"));
        }
        if has_term && combinations.is_empty() && entries.iter().all(|own| own.1 == 0.0) {
            let tested: BTreeSet<_> = entries.into_iter().map(|own| own.0).collect();
            return self
                .test_zeros(&tested, &BTreeSet::new(), target, workers)?
                .ok_or_else(|| too_many_levels(WHAT));
        }
        let covariance = self.covariance;
        let is_unlisted =
            |entry: usize| !covariance.lists_levels && covariance.is_eliminated(entry);
        let single = entries.iter().map(|own| own.0);
        let weighted = combinations.iter().flat_map(|own| &own.weights).map(|own| own.0);
        if single.chain(weighted).any(is_unlisted) && (has_term || !self.is_classical()) {
            return Err(too_many_levels(WHAT));
        }
        let of_entry = |(entry, value)| Restriction { weights: vec![(entry, 1.0)], value };
        let mut all =
            independent(entries.into_iter().map(of_entry).chain(combinations).collect(), workers)?;
        if has_term {
            all =
                identified_among(covariance, &all, workers)?.into_iter().map(|own| own.1).collect();
        }
        self.wald(all, 0, target, workers)
    }

    /// Type II tests, as car's `Anova`: each term after all the others, but for those that contain it.
    pub fn anova(&self, target: usize, workers: &Workers) -> Result<Vec<(String, Wald)>> {
        let terms = ReportedTerm::all(&self.coding, self.settings);
        let df = self.errors("anova", target, false, workers)?.df;
        let of_term = |term: &ReportedTerm| {
            let relatives = terms.iter().filter(|own| own.contains(term));
            let ignored = relatives.flat_map(|own| own.entries.iter().copied()).collect();
            let test = self.test_zeros(
                &term.entries.iter().copied().collect(),
                &ignored,
                target,
                workers,
            )?;
            Ok((term.name.clone(), test.unwrap_or(Wald::new(f64::NAN, (term.entries.len(), df)))))
        };
        terms.iter().map(of_term).collect()
    }

    /// Tests that some kept coefficients are 0, as far as the data identify them.
    pub fn test_kept(
        &self,
        entries: &BTreeSet<usize>,
        target: usize,
        workers: &Workers,
    ) -> Result<Wald> {
        self.test_zeros(entries, &BTreeSet::new(), target, workers)?
            .ok_or_else(|| too_many_levels("test"))
    }

    /// Tests that some coefficients are 0, if the `ignored` ones are. `None` if that takes the errors of
    /// levels that have none.
    fn test_zeros(
        &self,
        tested: &BTreeSet<usize>,
        ignored: &BTreeSet<usize>,
        target: usize,
        workers: &Workers,
    ) -> Result<Option<Wald>> {
        let covariance = self.covariance;
        let both = tested | ignored;
        let has_levels = both.iter().any(|&entry| covariance.is_eliminated(entry));
        // Comparing two fits takes no errors of the levels.
        let can_refit = self.is_classical()
            && !both.contains(&0)
            && (covariance.roles().fit_intercept || !covariance.lists_levels);
        let categories =
            whole_categories(covariance, &both).zip(whole_categories(covariance, ignored));
        if let Some((of_both, of_ignored)) = categories.filter(|_| has_levels && can_refit) {
            let smaller = covariance.without(&both, &of_both, workers)?;
            let larger = (!ignored.is_empty())
                .then(|| covariance.without(ignored, &of_ignored, workers))
                .transpose()?;
            let larger = larger.as_ref().unwrap_or(covariance);
            let gain = smaller.optimum(target).left - larger.optimum(target).left;
            let count = larger.parameters().saturating_sub(smaller.parameters());
            let f = gain.max(0.0) / count as f64 / covariance.sigma(target).powi(2);
            return Ok(Some(Wald::new(
                if count > 0 { f } else { f64::NAN },
                (count, covariance.df_resid),
            )));
        }
        if has_levels && !covariance.lists_levels {
            return Ok(None);
        }
        let zeros = Restriction::zeros(ignored.iter().chain(tested).copied());
        let all = identified_among(covariance, &zeros, workers)?;
        let given = all.partition_point(|own| own.0 < ignored.len());
        self.wald(all.into_iter().map(|own| own.1).collect(), given, target, workers).map(Some)
    }

    /// Tests the restrictions after the first few, which are `given`.
    fn wald(
        &self,
        all: Vec<Restriction>,
        given: usize,
        target: usize,
        workers: &Workers,
    ) -> Result<Wald> {
        let with_levels = has_levels_among(self.covariance, all.iter().map(|own| &own.weights));
        let errors = self.errors("test", target, with_levels, workers)?;
        let df = (all.len() - given, errors.df);
        Ok(Wald::new(errors.f_of(all, given, workers)?, df))
    }
}
