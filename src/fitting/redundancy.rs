//! Which of the kept columns the others make up for.

use crate::design::Coding;
use crate::solve::{Factored, Reduction};

/// With more dependent columns than these, a list of the ones to drop would help nobody.
const MOST_REDUNDANT: usize = 256;

/// A category stays before a number, the larger first. Otherwise the later column goes, as in R.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Redundancy {
    /// The features that can go whole, each by the place of its first coefficient.
    pub features: Vec<usize>,
    /// The places of levels that other levels make up for, in categories that must stay.
    pub levels: Vec<usize>,
    /// Whether there are so few rows that any more columns would be dependent.
    pub lacks_rows: bool,
    /// Whether some column is constant, once any eliminated levels' effects are out.
    pub has_constant: bool,
}

impl Redundancy {
    pub fn of(reduction: &Reduction, factored: &Factored, coding: &Coding) -> Self {
        let dependence = &factored.factor.dependence;
        let layout = &reduction.roles.layout;
        let mut found = Self::default();
        if dependence.is_empty() {
            return found;
        }
        found.lacks_rows = factored.gram.residual_df(dependence.rank()) == 0;
        found.has_constant = !dependence.constant.is_empty();
        let has_nothing_to_name = found.lacks_rows && layout.categories.is_empty();
        if has_nothing_to_name || dependence.relations.len() > MOST_REDUNDANT {
            return found;
        }
        let category_at = |place: usize| Some(&layout.categories[layout.category_at(place)?]);
        let levels = |place: usize| category_at(place).map_or(0, |own| own.levels.len());
        let turn = |j: usize| (std::cmp::Reverse(levels(reduction.kept[j])), j);
        let places: Vec<_> =
            dependence.redundant(turn).into_iter().map(|j| reduction.kept[j]).collect();
        for run in
            places.chunk_by(|&a, &b| coding.coefficient(a).feature == coding.coefficient(b).feature)
        {
            if category_at(run[0]).is_none_or(|own| own.coefs.len() == run.len()) {
                found.features.push(run[0]);
            } else {
                found.levels.extend(run);
            }
        }
        found
    }
}
