//! Where a term lies in a summary's arrays, and the levels along which it can be drawn.

use std::collections::HashMap;

use super::terms::{MOST_PRINTED_LEVELS, ReportedTerm};
use crate::design::{Coding, Kind};
use crate::table::{GAP_LEVEL, Levels, Name};
use crate::terms::{Constituent, Part};

/// What tables and pictures need of a term.
pub struct Outline {
    pub name: String,

    pub is_effect: bool,
    /// In a summary's arrays.
    pub indexes: Vec<usize>,
    /// Empty unless it can be drawn along them.
    pub levels: Vec<(String, Option<usize>)>,
}

impl ReportedTerm {
    /// If it has a coefficient for each level of one category, and that may have an order: the levels, each
    /// with its entry. A reference has none.
    fn levels(&self, coding: &Coding) -> Option<Vec<(String, Option<usize>)>> {
        let schema = coding.schema;
        let levels_of = |&entry: &usize| -> Vec<(&Levels, &str)> {
            let column = coding.coefficient(entry - 1);
            if let (Kind::Category(levels), Some(level)) =
                (schema.kind(column.feature), column.level)
            {
                return vec![(levels, level)];
            }
            let parts =
                schema.expansion().map_or(&[][..], |own| own.features[column.feature].parts());
            let dummy = |part: &Part| match part.constituent {
                Constituent::Levels(input) => {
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
}
