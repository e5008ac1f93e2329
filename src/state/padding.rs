//! Gives a state the columns that only later rows bring to light.

use std::sync::Arc;

use super::by_level::State;
use super::links::{Link, Links};
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec};

impl State {
    /// With one more number, which is 0 in every row, and some more categories, which have one
    /// level each. Its links are fit only to be `moved`, which finds their owners.
    pub fn padded(&self, categories: usize) -> Result<Self> {
        let features = self.numbers.features();
        let all = || (0..self.numbers.columns()).map(Some);
        let order: Vec<_> =
            all().take(features).chain([None]).chain(all().skip(features)).collect();
        let Self { numbers, mut levels } = self.copied()?.rearranged(&order, features + 1);
        let before = levels.count();
        let count = before + categories;
        let longer = |values: &TwoWordVec, more: TwoWord| -> TwoWordVec {
            values.iter().chain(std::iter::repeat(more)).take(count).collect()
        };
        levels.categories.extend((before..count).map(|level| level..level + 1));
        levels.weights = longer(&levels.weights, numbers.weight);
        levels.sums.resize(numbers.columns(), Arc::default());
        for sums in &mut levels.sums {
            *sums = longer(sums, TwoWord::ZERO).into();
        }
        let weights = &levels.weights;
        let with_earlier = |partner| {
            (0..partner).map(move |owner| (owner, Link { partner, weight: weights.get(owner) }))
        };
        let links = self.levels.links.iter().chain((before..count).flat_map(with_earlier));
        levels.links = Links::new(count, links)?.into();
        Ok(Self { numbers, levels })
    }
}
