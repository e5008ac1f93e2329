//! Versions 1 and 2, in which a state had a column for every number and level, in X's order.
//!
//! It held the products of them all or, with over 2,048, the sums of each level. In that case the
//! header's own `links` is a count, and the state has only the numbers. The levels' vectors and links
//! follow the answer, and go by the same columns, with 0 at the numbers.

use std::ops::RangeInclusive;

use super::floats::{FloatReader, require};
use super::header;
use super::state::{Shape, read_links, read_moments};
use crate::design::{Kind, Schema};
use crate::error::Result;
use crate::inference::{Cause, Meat};
use crate::kernels::{TwoWord, TwoWordVec};
use crate::solve::Roles;
use crate::state::{LevelSums, Link, Links, Moments, State, owned_pairs};

/// The thresholds by which version 2 eliminated categories. They stay, whatever the plan's become.
const OLD_KEPT_SUMS: usize = 1 << 21;
const OLD_KEPT_LEVELS: RangeInclusive<usize> = 20..=100;
const OLD_KEPT_COLUMNS: usize = 2048;

/// Where the numbers and the levels stood among those columns.
pub struct OldColumns<'a> {
    shape: &'a Shape,
    numbers: Vec<usize>,
    levels: Vec<usize>,
}

impl<'a> OldColumns<'a> {
    pub fn new(schema: &Schema, shape: &'a Shape) -> Self {
        let mut columns = Self { shape, numbers: Vec::new(), levels: Vec::new() };
        for kind in (0..schema.features.count).map(|j| schema.kind(j)) {
            let first = columns.width();
            match kind {
                Kind::Category(levels) => {
                    columns.levels.extend(first..first + levels.names().len());
                }
                _ => columns.numbers.push(first),
            }
        }
        columns
    }

    fn width(&self) -> usize {
        self.numbers.len() + self.levels.len()
    }

    pub fn read_products(
        &self,
        saved: header::State,
        rows: u64,
        floats: &mut FloatReader,
    ) -> Result<State> {
        self.state_of(&read_moments(saved, rows, self.width(), self.shape.targets, floats)?)
    }

    fn state_of(&self, moments: &Moments) -> Result<State> {
        /// Below this share of their levels' weights, a link is what centring has rounded.
        const ROUNDING: f64 = 1e-26;

        let Shape { targets, categories, .. } = self.shape;
        let features: Vec<_> = self.numbers.iter().copied().map(Some).collect();
        let numbers = moments.widened(&features, &(0..*targets).collect::<Vec<_>>());
        if categories.is_empty() {
            return Ok(numbers.into());
        }
        let of_levels = |value: &dyn Fn(usize) -> TwoWord| -> TwoWordVec {
            self.levels.iter().map(|&j| value(j)).collect()
        };
        let weights = of_levels(&|j| moments.means[j] * moments.weight);
        let mut links = Vec::new();
        for [owners, partners] in owned_pairs(categories).map(|pair| pair.map(|c| &categories[c])) {
            for (owner, partner) in
                owners.clone().flat_map(|a| partners.clone().map(move |b| (a, b)))
            {
                let [a, b] = [self.levels[owner], self.levels[partner]];
                let weight = moments.products[(a, b)] + weights.get(owner) * moments.means[b];
                if weight.hi > ROUNDING * (weights.hi[owner] * weights.hi[partner]).sqrt() {
                    links.push((owner, Link { partner, weight }));
                }
            }
        }
        let columns = self.numbers.iter().copied().chain(self.width()..self.width() + targets);
        let sums = columns.map(|i| of_levels(&|j| moments.products[(i, j)])).collect();
        let links = Links::new(weights.len(), links.iter().copied())?;
        let levels = LevelSums::new(categories.clone(), weights, sums, links);
        Ok(State { numbers, levels })
    }

    /// Those of a state whose `numbers` have been read. They came after the answer.
    pub fn read_sums(
        &self,
        numbers: &Moments,
        links: usize,
        floats: &mut FloatReader,
    ) -> Result<LevelSums> {
        let categories = self.shape.categories.clone();
        require(!categories.is_empty(), "its state's kind")?;
        let mut vector = || -> Result<TwoWordVec> {
            let all = floats.take_planes(self.width())?;
            Ok(self.levels.iter().map(|&j| all.get(j)).collect())
        };
        let weights = vector()?;
        let sums = (0..numbers.columns()).map(|_| vector()).collect::<Result<_>>()?;
        let links = read_links(links, &categories, |j| self.levels.binary_search(&j).ok(), floats)?;
        Ok(LevelSums::new(categories, weights, sums, links))
    }

    /// The categories whose effects a state of sums had out of its scores.
    pub fn eliminated(&self, roles: &Roles) -> Vec<usize> {
        let most =
            (OLD_KEPT_SUMS / self.width()).clamp(*OLD_KEPT_LEVELS.start(), *OLD_KEPT_LEVELS.end());
        let categories = &roles.layout.categories;
        let is_large = |&own: &usize| {
            categories[own].levels.len() > most || (own == 0 && !roles.fit_intercept)
        };
        let trial =
            Roles { eliminated: (0..categories.len()).filter(is_large).collect(), ..roles.clone() };
        if trial.kept().len() <= OLD_KEPT_COLUMNS && !trial.eliminated.is_empty() {
            return trial.eliminated;
        }
        (0..categories.len()).collect()
    }
}

/// Beside eliminated levels, directions went by the `kept` columns, and the intercept had no scores.
pub fn meat(meat: &mut Meat, kept: &[usize]) -> Result<()> {
    for (entry, _) in meat.hidden.iter_mut().flat_map(|(_, direction)| direction) {
        require(*entry <= kept.len(), "its errors")?;
        *entry = entry.checked_sub(1).map_or(0, |j| 1 + kept[j]);
    }
    if !meat.eliminated.is_empty() {
        meat.hidden.push((Cause::Unsaved, vec![(0, 1.0)]));
    }
    Ok(())
}
