//! The coefficients by term, and by the names that a user gives them.

use std::collections::HashMap;

use super::covariance::Entries;
use super::errors::Inference;
use super::restrictions::summed;
use crate::design::{Coding, Kind};
use crate::error::{Error, Result};
use crate::table::Levels;
use crate::terms::Expansion;
use crate::terms::Part;

use crate::settings::Settings;
use crate::table::{GAP_LEVEL, Label, Name, listing};
use crate::terms::Factor;

/// Without a formula, a category with more levels is taken for effects.
pub const MOST_SHOWN_LEVELS: usize = 20;
/// With more, not even a formula's category is printed.
pub const MOST_PRINTED_LEVELS: usize = 2048;

/// A formula's term, or else one of X's columns.
pub struct Term {
    pub name: String,

    /// Those of its coefficients, in order, with the intercept at 0.
    pub entries: Vec<usize>,
    /// Whether it is only there to be controlled for.
    pub is_effect: bool,
    /// In a formula, it is the product of these.
    variables: Vec<String>,
}

/// What tables and pictures need of a term.
pub struct Outline {
    pub name: String,

    pub is_effect: bool,
    /// In a summary's arrays.
    pub indexes: Vec<usize>,
    /// Empty unless it can be drawn along them.
    pub levels: Vec<(String, Option<usize>)>,
}

impl Term {
    pub fn all(coding: &Coding, settings: &Settings) -> Vec<Self> {
        let schema = coding.schema;
        let formula = schema.formula();
        let of_name = |(j, name): (usize, String)| {
            let variables = formula.into_iter().flat_map(|own| own.variables_of(j));
            let variables = variables.map(|own| own.name.clone()).collect();
            Self { name, entries: Vec::new(), is_effect: false, variables }
        };
        let mut terms: Vec<_> = schema.term_names().into_iter().enumerate().map(of_name).collect();
        if formula.is_none() && schema.has_categories() {
            let listed =
                schema.inputs().features.positions(&settings.categorical).unwrap_or_default();
            for (feature, levels) in schema.categories() {
                let j = schema.term_of(feature);
                terms[j].is_effect = listed.contains(&j) || levels.count() > MOST_SHOWN_LEVELS;
            }
        }
        for feature in 0..schema.features.count - schema.spares() {
            if let Some(term) = terms.get_mut(schema.term_of(feature)) {
                term.is_effect |= schema.is_effect(feature);
                term.entries.extend(1 + coding.place_of(feature)..=coding.place_of(feature + 1));
            }
        }
        terms
    }

    /// If it has a coefficient for each level of one category, and that may have an order: the levels, each
    /// with its entry. A reference has none.
    fn levels(&self, coding: &Coding) -> Option<Vec<(String, Option<usize>)>> {
        let schema = coding.schema;
        let levels_of = |&entry: &usize| -> Vec<(&Levels, &str)> {
            let column = coding.term(entry - 1);
            if let (Kind::Category(levels), Some(level)) =
                (schema.kind(column.feature), column.level)
            {
                return vec![(levels, level)];
            }
            let parts =
                schema.expansion().map_or(&[][..], |own| own.features[column.feature].parts());
            let dummy = |part: &Part| match part.factor {
                Factor::Levels(input) => {
                    schema.levels_of_input(input).map(|own| (own, &*own.names()[part.index]))
                }
                _ => None,
            };
            parts.iter().filter_map(dummy).collect()
        };
        let all: Vec<_> = self.entries.iter().map(levels_of).collect();
        // Any other category must have one level in them all, as a treatment has.
        let first = all.first()?;
        let varies = |&way: &usize| {
            all.iter().any(|own| own.get(way).map(|own| own.1) != Some(first[way].1))
        };
        let way = (0..first.len()).find(varies).unwrap_or(0);
        let mut found = HashMap::new();
        for (own, &entry) in all.iter().zip(&self.entries) {
            let is_alike = own.len() == first.len()
                && (0..own.len()).all(|other| other == way || own[other].1 == first[other].1);
            if !is_alike || found.insert(own.get(way)?.1, entry).is_some() {
                return None;
            }
        }
        let category = first.get(way).map(|own| own.0);
        let levels = category.filter(|own| !own.is_text && own.count() <= MOST_PRINTED_LEVELS)?;
        let with_entry = |level: &Name| {
            let shown = if level == GAP_LEVEL { "missing" } else { level };
            (shown.to_string(), found.get(&**level).copied())
        };
        Some(levels.names().iter().map(with_entry).collect())
    }

    /// As it lies in the arrays of a summary that lists these places, after any intercept.
    pub fn outline(self, coding: &Coding, listed: &[usize], has_intercept: bool) -> Outline {
        let index = |entry: usize| {
            Some(usize::from(has_intercept) + listed.binary_search(&(entry - 1)).ok()?)
        };
        let indexes: Vec<_> = self.entries.iter().copied().filter_map(index).collect();
        let levels =
            (!indexes.is_empty()).then(|| self.levels(coding)).flatten().unwrap_or_default();
        let levels =
            levels.into_iter().map(|(level, entry)| (level, entry.and_then(index))).collect();
        Outline { name: self.name, is_effect: self.is_effect, indexes, levels }
    }

    /// Whether it is an interaction of the other with something more.
    pub fn contains(&self, other: &Self) -> bool {
        self.variables.len() > other.variables.len()
            && other.variables.iter().all(|own| self.variables.contains(own))
    }
}

/// What a name stands for.
pub enum Named<'a> {
    Coefficient(usize),
    /// A level that the others are measured from. Its coefficient is 0.
    Baseline,
    Term(&'a Term),
}

pub struct Names {
    /// The method that was given them.
    what: &'static str,
    terms: Vec<Term>,
    /// With the intercept at 0, if there is one.
    coefficients: Vec<(String, usize)>,
    /// For each name that is wanted, the coefficients that have it.
    entries: HashMap<String, Vec<usize>>,
    baselines: Vec<String>,
}

impl Names {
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
            terms: Term::all(coding, settings),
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
