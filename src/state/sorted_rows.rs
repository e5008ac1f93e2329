//! The rows in the order of one category's levels, for links that are too many for a table of them all.

use super::links::LinksBuilder;
use crate::error::{Result, zeros};
use crate::kernels::{KeyCounts, Workers};
use crate::table::{Indicators, Rows};

pub struct SortedRows {
    /// The category that owns the links.
    pub owner: usize,
    /// Where each of its levels' rows begin, and then where the last one's end.
    starts: Vec<usize>,
    /// For each other category, the rows' levels.
    partners: Vec<Vec<u32>>,
    /// Empty if every row counts equally.
    weights: Vec<f64>,
}

impl SortedRows {
    /// One for each category that comes first in some of these pairs, which must be in order.
    pub fn of_pairs(
        rows: &Rows,
        categories: &[Indicators],
        pairs: &[[usize; 2]],
        workers: &Workers,
    ) -> Result<Vec<Self>> {
        let weights = rows.screen_unless_plain(workers)?;
        let of_owner = |pairs| Self::new(rows, categories, pairs, &weights, workers);
        pairs.chunk_by(|a, b| a[0] == b[0]).map(of_owner).collect()
    }

    #[allow(clippy::cast_possible_truncation)] // No table in memory has 2³² rows.
    fn new(
        rows: &Rows,
        categories: &[Indicators],
        pairs: &[[usize; 2]],
        weights: &[f64],
        workers: &Workers,
    ) -> Result<Self> {
        let owner = pairs[0][0];
        // The rows that don't count go last, as a level of their own.
        let spare = categories[owner].columns.len();
        let mut levels = zeros::<u32>(rows.len())?;
        let mut counts = KeyCounts::new(spare + 1)?;
        rows.visit_slots(&categories[owner], 0..rows.len(), |i, slot| {
            let is_counted = weights.get(i).is_none_or(|&weight| weight > 0.0);
            let level = if is_counted { slot.min(spare) } else { spare };
            levels[i] = level as u32;
            counts.add(level);
        });
        let mut sort = counts.into_sort();
        let mut places = levels;
        for place in &mut places {
            *place = sort.place(*place as usize) as u32;
        }
        let mut partners = Vec::new();
        for category in pairs.iter().map(|pair| &categories[pair[1]]) {
            workers.check()?;
            let mut sorted = zeros::<u32>(rows.len())?;
            let last = category.columns.len() - 1;
            rows.visit_slots(category, 0..rows.len(), |i, slot| {
                sorted[places[i] as usize] = (category.columns.start + slot.min(last)) as u32;
            });
            partners.push(sorted);
        }
        let mut sorted = zeros(weights.len())?;
        for (&place, &weight) in places.iter().zip(weights) {
            sorted[place as usize] = weight;
        }
        Ok(Self { owner, starts: sort.into_starts(), partners, weights: sorted })
    }

    /// The most that it can make.
    pub fn links(&self) -> usize {
        self.partners.iter().map(Vec::len).sum()
    }

    /// Those of one of the owner's levels.
    #[inline(always)]
    pub fn add_links(&self, level: usize, links: &mut LinksBuilder) {
        let span = self.starts[level]..self.starts[level + 1];
        for partners in &self.partners {
            let partners = &partners[span.clone()];
            match self.weights.get(span.clone()) {
                Some(weights) => partners
                    .iter()
                    .zip(weights)
                    .for_each(|(&own, &weight)| links.add(own, weight.into())),
                None => links.count_rows(partners),
            }
        }
    }
}
