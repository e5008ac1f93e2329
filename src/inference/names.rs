//! Finds the coefficients and terms that a user names.

use std::collections::HashMap;

use super::covariance::Entries;
use super::errors::Inference;
use super::restrictions::summed;
use super::terms::ReportedTerm;
use crate::error::{Error, Result};
use crate::table::{Label, listing};
use crate::terms::Expansion;

/// What a name stands for.
pub enum Named<'a> {
    Coefficient(usize),
    /// A level that the others are measured from. Its coefficient is 0.
    Baseline,
    Term(&'a ReportedTerm),
}

pub struct NameLookup {
    /// The method that was given them.
    what: &'static str,
    terms: Vec<ReportedTerm>,
    /// With the intercept at 0, if there is one.
    coefficients: Vec<(String, usize)>,
    /// For each name that is wanted, the coefficients that have it.
    entries: HashMap<String, Vec<usize>>,
    baselines: Vec<String>,
}

impl NameLookup {
    /// Only the `wanted` names can be found.
    pub fn new<'a>(
        what: &'static str,
        wanted: impl IntoIterator<Item = &'a String>,
        Inference { covariance, coding, settings, .. }: &Inference,
    ) -> Self {
        let named = |places: Vec<usize>| {
            let intercept = settings.fit_intercept.then(|| ("intercept".into(), 0));
            let others = coding.names_of(&places).into_iter().zip(places.iter().map(|j| 1 + j));
            intercept.into_iter().chain(others).collect::<Vec<(String, usize)>>()
        };
        let mut entries: HashMap<_, _> =
            wanted.into_iter().map(|name| (name.clone(), Vec::new())).collect();
        let may_be_level = entries.keys().any(|name| name.ends_with(']'));
        let places = if may_be_level { (0..coding.width()).collect() } else { covariance.listed() };
        let coefficients = named(places);
        for (name, entry) in &coefficients {
            entries.get_mut(name).into_iter().for_each(|own| own.push(*entry));
        }
        Self {
            what,
            terms: ReportedTerm::all(coding, settings),
            coefficients,
            entries,
            baselines: [
                coding.baselines_of_categories(|_| true),
                coding.schema.expansion().map(Expansion::reference_products).unwrap_or_default(),
            ]
            .concat(),
        }
    }

    pub fn unknown(&self, given: &str) -> Error {
        let terms = self.terms.iter().filter(|own| own.entries.len() > 1).map(|own| &own.name);
        let known = terms.chain(self.coefficients.iter().map(|own| &own.0));
        Error::Mismatch(format!(
            "{} got {given}, but the names of the terms and coefficients are {}",
            self.what,
            listing(known.cloned().map(Label::Name))
        ))
    }

    /// A coefficient comes before its own term, if they share the name.
    pub fn find(&self, name: &String) -> Result<Named<'_>> {
        let label = Label::Name(name.clone());
        let term = self.terms.iter().find(|own| own.name == *name);
        match (&self.entries[name][..], term) {
            (&[entry], _) if term.is_none_or(|own| own.entries.contains(&entry)) => {
                Ok(Named::Coefficient(entry))
            }
            ([], Some(term)) => Ok(Named::Term(term)),
            ([], None) if self.baselines.contains(name) => Ok(Named::Baseline),
            ([], None) => Err(self.unknown(&label.to_string())),
            _ => Err(Error::Mismatch(format!(
                "{} got {label}, which names more than one coefficient; rename that column of X, and \
                 fit again",
                self.what
            ))),
        }
    }

    pub fn combination(&self, weights: &[(String, f64)]) -> Result<Entries> {
        let mut entries = Vec::new();
        for (name, weight) in weights {
            let label = Label::Name(name.clone());
            if !weight.is_finite() {
                let reason = format!(
                    "{} got a weight of {weight} for {label}; it must be finite",
                    self.what
                );
                return Err(Error::Mismatch(reason));
            }
            match self.find(name)? {
                Named::Coefficient(entry) => entries.push((entry, *weight)),
                Named::Baseline => {}
                Named::Term(term) => {
                    let own = self
                        .coefficients
                        .iter()
                        .filter(|own| term.entries.binary_search(&own.1).is_ok());
                    let example =
                        own.map(|own| format!(", such as {}", Label::Name(own.0.clone()))).next();
                    return Err(Error::Mismatch(format!(
                        "{} got a weight for the term {label}, but each weight is for one coefficient{}",
                        self.what,
                        example.unwrap_or_default()
                    )));
                }
            }
        }
        if weights.is_empty() { Err(self.unknown("no weights")) } else { Ok(summed(&entries)) }
    }
}
