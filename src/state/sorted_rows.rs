//! The rows in the order of one category's levels, for links that are too many for a table of them all.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::links::LinksBuilder;
use crate::error::{Result, zeros};
use crate::kernels::{CountingSort, Workers};
use crate::table::{Indicators, Rows};

pub struct SortedRows {
    /// The category that owns the links.
    pub owner: usize,
    /// Where each of its levels' rows begin, and then where the last one's end.
    starts: Vec<usize>,
    /// For each other category, the rows' levels.
    partners: Vec<Vec<u32>>,
    /// Empty if every row counts equally.
    weights: Arc<Vec<f64>>,
}

/// Each row's place in the order of so many levels, or none if the rows are in order already. Then come
/// where each level's rows begin.
#[allow(clippy::cast_possible_truncation)] // No table in memory has 2³² rows.
fn places_in_order(mut levels: Vec<u32>, count: usize) -> Result<(Vec<u32>, Vec<usize>)> {
    if levels.is_sorted() {
        let mut starts = zeros(count + 1)?;
        levels.iter().zip(1..).for_each(|(&level, end)| starts[level as usize + 1] = end);
        (0..count).for_each(|level| starts[level + 1] = starts[level + 1].max(starts[level]));
        return Ok((Vec::new(), starts));
    }
    let mut sort = CountingSort::new(count, levels.iter().map(|&level| level as usize))?;
    for level in &mut levels {
        *level = sort.place(*level as usize) as u32;
    }
    Ok((levels, sort.into_starts()))
}

fn moved<T: Copy + Zeroable>(values: &[T], places: &[u32]) -> Result<Vec<T>> {
    let mut sorted = zeros(values.len())?;
    for (&value, &place) in values.iter().zip(places) {
        sorted[place as usize] = value;
    }
    Ok(sorted)
}

impl SortedRows {
    /// One for each category that comes first in some of these pairs, which must be in order.
    pub fn of_pairs(
        rows: &Rows,
        categories: &[Indicators],
        pairs: &[[usize; 2]],
        workers: &Workers,
    ) -> Result<Vec<Self>> {
        if pairs.is_empty() {
            return Ok(Vec::new());
        }
        let weights = Arc::new(rows.screen_unless_plain(workers)?);
        let of_owner = |pairs| Self::new(rows, categories, pairs, &weights, workers);
        pairs.chunk_by(|a, b| a[0] == b[0]).map(of_owner).collect()
    }

    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn new(
        rows: &Rows,
        categories: &[Indicators],
        pairs: &[[usize; 2]],
        weights: &Arc<Vec<f64>>,
        workers: &Workers,
    ) -> Result<Self> {
        let owner = pairs[0][0];
        // The rows that don't count go last, as a level of their own.
        let spare = categories[owner].columns.len();
        let mut levels = zeros::<u32>(rows.len())?;
        rows.read_slots(&categories[owner], 0, 0..spare, &mut levels);
        for (level, _) in
            levels.iter_mut().zip(weights.iter()).filter(|&(_, &weight)| weight == 0.0)
        {
            *level = spare as u32;
        }
        let (places, starts) = places_in_order(levels, spare + 1)?;
        let mut partners = Vec::new();
        for category in pairs.iter().map(|pair| &categories[pair[1]]) {
            workers.check()?;
            let mut levels = zeros::<u32>(rows.len())?;
            rows.read_slots(category, 0, 0..category.columns.len() - 1, &mut levels);
            let first = category.columns.start as u32;
            for level in &mut levels {
                *level += first;
            }
            partners.push(if places.is_empty() { levels } else { moved(&levels, &places)? });
        }
        let weights =
            if places.is_empty() { weights.clone() } else { moved(weights, &places)?.into() };
        Ok(Self { owner, starts, partners, weights })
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
