//! Matches features with those of fewer rows, whose levels and means may differ.

use std::collections::HashMap;

use super::expansion::Expansion;
use super::feature::{Constituent, Feature, Part, Recipe};
use super::inputs::Inputs;
use super::products::values_of;
use crate::error::{Error, Result};
use crate::kernels::TwoWord;
use crate::label::Label;
use crate::state::{Shear, State};
use crate::table::{GAP_LEVEL, Selection, Table};

/// A part or a category, in terms that don't depend on the rows.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key<'a> {
    Category(usize),
    Numbers(usize),
    /// A gap among numbers is the same, since a column of gaps may turn out to be a category.
    Level(usize, &'a str),
    Basis(&'a str, usize),
}

impl Expansion {
    /// `rename` gives each input's place among those of the model that it is matched with.
    fn keys(&self, feature: &Feature, rename: &dyn Fn(usize) -> usize) -> Vec<Key<'_>> {
        let key = |&Part { constituent, index }: &Part| match constituent {
            Constituent::Numbers(input) => Key::Numbers(rename(input)),
            Constituent::Gaps(input) => Key::Level(rename(input), GAP_LEVEL),
            Constituent::Levels(input) => Key::Level(rename(input), &self.levels(input)[index]),
            Constituent::Basis(variable) => {
                Key::Basis(&self.formula.right.variables[variable].name, index)
            }
        };
        let mut keys: Vec<_> = match &feature.recipe {
            Recipe::Category(inputs) => {
                inputs.iter().map(|&own| Key::Category(rename(own))).collect()
            }
            Recipe::Product(parts) => parts.iter().map(key).collect(),
        };
        keys.sort_unstable();
        keys
    }

    /// Whether a state of the other's features is one of these.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_same = |j: usize| {
            let [ours, theirs] = [self, other].map(|own| &own.profiles.inputs[j]);
            self.levels(j) == other.levels(j) && (!ours.has_gaps || ours.mean == theirs.mean)
        };
        self.features == other.features
            && self.spares == other.spares
            && (0..self.profiles.inputs.len()).all(is_same)
    }

    /// Each feature's place among those of some of these rows, in which input j is `order(j)`.
    /// `None` is a column of zeros there, or a category that had only gaps.
    pub fn places_in(
        &self,
        other: &Self,
        order: &dyn Fn(usize) -> usize,
    ) -> Result<Vec<Option<usize>>> {
        let theirs = other.features.iter().map(|own| other.keys(own, &|j| j));
        let places: HashMap<_, _> = theirs.zip(0..).collect();
        let is_new = |key: &Key| match *key {
            Key::Level(input, level) => !other.profiles.has_level(input, level),
            Key::Category(input) => other.profiles.inputs[input].is_empty(),
            Key::Numbers(_) | Key::Basis(..) => false,
        };
        let place = |feature: &Feature| {
            let keys = self.keys(feature, order);
            match places.get(&keys) {
                None if !keys.iter().any(is_new) => Err(Error::Mismatch(format!(
                    "the term {} has other columns than it had for the earlier rows. Keep fit_intercept \
                     as it was, and list in categorical any category that those rows had no value of",
                    self.term_label(feature)
                ))),
                place => Ok(place.copied()),
            }
        };
        self.features.iter().map(place).collect()
    }

    fn term_label(&self, feature: &Feature) -> Label {
        Label::Name(self.formula.term(feature.term).name.clone())
    }

    /// Each product's place among a state's numbers.
    fn numbers(&self) -> impl Iterator<Item = (usize, &Feature)> {
        self.features.iter().filter(|own| matches!(own.recipe, Recipe::Product(_))).enumerate()
    }

    fn numbers_by_parts(&self) -> HashMap<Vec<Part>, usize> {
        let sorted = |(place, feature): (usize, &Feature)| {
            let mut parts = feature.parts().to_vec();
            parts.sort_unstable();
            (parts, place)
        };
        self.numbers().map(sorted).collect()
    }

    /// Turns a state whose gaps hold one set of means into one with another. It leaves alone the
    /// products that no shear can mend, and returns the first of their terms too.
    fn shears(&self, from: &[f64], to: &[f64]) -> (Vec<Shear>, Option<Label>) {
        let means = [from, to]
            .map(|means| Table::from(ndarray::aview1(means).insert_axis(ndarray::Axis(0))));
        let places = self.numbers_by_parts();
        let mut shears = Vec::new();
        let mut unmended = None;
        for (column, feature) in self.numbers() {
            for input in self.filled_inputs(feature).into_iter().filter(|&j| from[j] != to[j]) {
                let Some(source) = self.in_gaps_of(feature.parts(), input) else {
                    unmended.get_or_insert_with(|| self.term_label(feature));
                    continue;
                };
                let [before, after] = means.each_ref().map(|means| {
                    let inputs = Inputs::unfilled(means);
                    let value = |part: &Part| {
                        values_of(self, part.constituent, &inputs, &Selection::Run(0..1))
                            [part.index]
                    };
                    let own =
                        feature.parts().iter().filter(|&&own| self.inputs_of(own).contains(&input));
                    own.map(value).product::<f64>()
                });
                if !(after - before).is_finite() {
                    unmended.get_or_insert_with(|| self.term_label(feature));
                    continue;
                }
                shears.push((
                    input,
                    Shear { column, source: places[&source], factor: (after - before).into() },
                ));
            }
        }
        // One input's shears read the columns that the inputs before it have left.
        shears.sort_by_key(|&(input, _)| input);
        (shears.into_iter().map(|(_, shear)| shear).collect(), unmended)
    }

    /// For a state of these features whose gaps hold the other's means.
    pub fn refill_from(&self, other: &Self, order: &dyn Fn(usize) -> usize) -> Result<Vec<Shear>> {
        let means = self.profiles.means();
        let before = |(j, &mean): (usize, &f64)| {
            let theirs = &other.profiles.inputs[order(j)];
            if theirs.has_gaps { theirs.mean } else { mean }
        };
        match self.shears(&means.iter().enumerate().map(before).collect::<Vec<_>>(), &means) {
            (shears, None) => Ok(shears),
            (_, Some(term)) => Err(Error::Mismatch(format!(
                "the term {term} can't follow the means that fill its gaps as more rows come. Write \
                 a product of columns as a:b, or fit all the rows at once, or set missing=\"drop\""
            ))),
        }
    }

    /// Whether some column of numbers had a gap to fill.
    pub fn has_gaps(&self) -> bool {
        self.profiles.inputs.iter().any(|own| own.has_gaps)
    }

    /// The first product that no shear can bring to other means.
    fn stuck_feature(&self) -> Option<&Feature> {
        self.features.iter().find(|feature| {
            let inputs = self.filled_inputs(feature);
            inputs.into_iter().any(|input| self.in_gaps_of(feature.parts(), input).is_none())
        })
    }

    /// Whether a state of these features can take other means without its rows.
    pub fn can_refill(&self) -> bool {
        self.stuck_feature().is_none()
    }

    /// Refuses `what`, whose parts fill their gaps with their own means, if some product can't follow those.
    pub fn require_refilling(&self, what: &'static str) -> Result<()> {
        let Some(feature) = self.stuck_feature() else { return Ok(()) };
        let reason = format!(
            "the term {} can't follow the means that fill each fit's gaps. Write a product of columns as a:b, or set missing=\"drop\"",
            self.term_label(feature)
        );
        Err(Error::unavailable(what, reason))
    }

    /// For a state of some of the rows, so that its gaps hold the means of those alone.
    pub fn refill_within(&self, state: &State) -> Vec<Shear> {
        let places = self.numbers_by_parts();
        let numbers = &state.numbers;
        let means = self.profiles.means();
        let own_mean = |(input, &mean): (usize, &f64)| {
            let Some(&gaps) = places.get(&[Constituent::Gaps(input).part()][..]) else {
                return mean;
            };
            let column = places[&[Constituent::Numbers(input).part()][..]];
            let observed = (TwoWord::ONE - numbers.means[gaps]).hi;
            let excess = (numbers.means[column] - mean).hi / observed;
            if observed > f64::EPSILON { mean + excess } else { mean }
        };
        self.shears(&means, &means.iter().enumerate().map(own_mean).collect::<Vec<_>>()).0
    }
}
