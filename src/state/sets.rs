//! The connected sets of two categories' levels: those that a chain of rows links.
//!
//! The data tell effects apart only within a set. A category that is nested in another has a set
//! for each of that one's levels.

use super::by_level::{LevelSums, State};
use super::layout::Column;
use super::links::owned_pairs;
use crate::error::{Result, zeros};
use crate::kernels::{DisjointSets, TwoWordVec, Workers};
use crate::table::{Indicators, NO_KEY, Rows};

#[derive(Clone, Debug, PartialEq)]
pub struct ConnectedSets {
    /// The one with more levels first.
    pub categories: [usize; 2],
    /// For each of the two, the set of each level. One of the first's that has no row has `NO_KEY`.
    pub of_levels: [Vec<u32>; 2],
    pub count: usize,
}

impl ConnectedSets {
    /// From the pairs of levels that share a row, each counted within its category. `None` if they
    /// make one set.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn find(
        categories: [usize; 2],
        [owners, partners]: [usize; 2],
        pairs: impl Iterator<Item = [usize; 2]>,
    ) -> Option<Self> {
        let mut sets = DisjointSets::new(partners);
        let mut first_partners = vec![NO_KEY; owners];
        for [owner, partner] in pairs {
            if sets.count == 1 {
                return None;
            }
            let first = &mut first_partners[owner];
            if *first == NO_KEY {
                *first = partner as u32;
            }
            sets.join(*first, partner as u32);
        }
        let count = sets.count;
        let sets = sets.numbered();
        for first in &mut first_partners {
            *first = sets.get(*first as usize).copied().unwrap_or(NO_KEY);
        }
        (count > 1).then_some(Self { categories, of_levels: [first_partners, sets], count })
    }

    /// For each pair of categories that has more than one set. X must be encoded.
    pub fn of_rows(rows: &Rows, weights: &[f64], workers: &Workers) -> Result<Vec<Self>> {
        let categories = rows.x.categories_by_level();
        if categories.len() < 2 {
            return Ok(Vec::new());
        }
        let spans: Vec<_> = categories.iter().map(|category| category.columns.clone()).collect();
        let read = |category: &Indicators| {
            let mut slots = zeros::<u32>(rows.len())?;
            category.visit(0..rows.len(), |i, slot| slots[i] = slot.try_into().unwrap_or(NO_KEY));
            Ok(slots)
        };
        let slots = categories.iter().map(read).collect::<Result<Vec<_>>>()?;
        let mut all = Vec::new();
        for pair in owned_pairs(&spans) {
            workers.check()?;
            let counted = (0..rows.len()).filter(|&row| weights[row] > 0.0);
            let levels = counted.map(|row| pair.map(|category| slots[category][row] as usize));
            all.extend(Self::find(pair, pair.map(|category| spans[category].len()), levels));
        }
        Ok(all)
    }

    /// Whether the second category only groups the levels of the first.
    pub fn is_nested(&self) -> bool {
        self.count == self.of_levels[1].len()
    }
}

impl LevelSums {
    /// The first category must own the links. `None` if there is one set.
    fn sets_of(&self, pair: [usize; 2]) -> Option<ConnectedSets> {
        let [owners, partners] = pair.map(|category| &self.categories[category]);
        let of_owner = |owner: usize| {
            let linked = self.links.rounded(owner).filter(|(level, _)| partners.contains(level));
            linked.map(move |(partner, _)| [owner - owners.start, partner - partners.start])
        };
        ConnectedSets::find(pair, [owners.len(), partners.len()], owners.clone().flat_map(of_owner))
    }

    /// For each pair of categories that has more than one set.
    pub fn connected_sets(&self) -> Vec<ConnectedSets> {
        owned_pairs(&self.categories).filter_map(|pair| self.sets_of(pair)).collect()
    }
}

impl State {
    /// If a level only groups those of the category `finer`, as a state does towns, their effects that
    /// reproduce its centred dummy exactly. `sets` are this state's own.
    pub fn dummy_as_effects(
        &self,
        level: usize,
        finer: usize,
        sets: &[ConnectedSets],
    ) -> Option<TwoWordVec> {
        let levels = &self.levels;
        let category = levels.category_of(level);
        let sets = sets
            .iter()
            .find(|own| own.categories.contains(&category) && own.categories.contains(&finer))?;
        let side = usize::from(sets.categories[1] == category);
        let set = sets.of_levels[side][level - levels.categories[category].start];
        if set == NO_KEY || sets.of_levels[side].iter().filter(|&&own| own == set).count() > 1 {
            return None;
        }
        let share = self.mean(Column::Level(level));
        let mut effects = TwoWordVec::zeros(levels.count());
        for (other, &own) in levels.categories[finer].clone().zip(&sets.of_levels[1 - side]) {
            effects.set(other, -share + f64::from(own == set));
        }
        Some(effects)
    }
}
