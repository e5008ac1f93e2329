//! The coefficients by term.

use crate::design::Coding;
use crate::plan::MOST_SHOWN_LEVELS;
use crate::settings::Settings;

/// With more, not even a formula's category is printed.
pub const MOST_PRINTED_LEVELS: usize = 2048;

/// A formula's term, or else one of X's columns.
pub struct ReportedTerm {
    pub name: String,

    /// Those of its coefficients, in order, with the intercept at 0.
    pub entries: Vec<usize>,
    /// Whether it is only there to be controlled for.
    pub is_effect: bool,
    /// In a formula, it is the product of these.
    variables: Vec<String>,
}

impl ReportedTerm {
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

    /// Whether it is an interaction of the other with something more.
    pub fn contains(&self, other: &Self) -> bool {
        self.variables.len() > other.variables.len()
            && other.variables.iter().all(|own| self.variables.contains(own))
    }
}
