//! Makes a table's links, from its sorted rows and from a dense table for each small pair of categories.

use std::ops::Range;

use super::links::{Links, LinksBuilder};
use super::sorted_rows::SortedRows;
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, Workers};

/// Those in the tables of some `pairs` of categories. Each side has a spare slot, for the rows that don't count.
pub fn cells_of(spans: &[Range<usize>], pairs: &[[usize; 2]]) -> usize {
    let cells = |&[a, b]: &[usize; 2]| (spans[a].len() + 1).saturating_mul(spans[b].len() + 1);
    pairs.iter().map(cells).fold(0, usize::saturating_add)
}

pub struct Linking<'a> {
    categories: &'a [Range<usize>],
    /// Those that have tables, with the owner first.
    pairs: &'a [[usize; 2]],
    sorted: Vec<SortedRows>,
    links: LinksBuilder,
    /// So many categories have their links.
    done: usize,
}

impl<'a> Linking<'a> {
    /// Goes as far as it can while the tables are still being summed.
    pub fn start(
        categories: &'a [Range<usize>],
        pairs: &'a [[usize; 2]],
        sorted: Vec<SortedRows>,
        workers: &Workers,
    ) -> Result<Self> {
        let levels = categories.last().map_or(0, |category| category.end);
        let most =
            cells_of(categories, pairs) + sorted.iter().map(SortedRows::links).sum::<usize>();
        let mut linking =
            Self { categories, pairs, sorted, links: LinksBuilder::new(levels, most)?, done: 0 };
        let first_with_table = pairs.iter().map(|pair| pair[0]).min();
        linking.link_up_to(first_with_table.unwrap_or(categories.len()), &[], workers)?;
        Ok(linking)
    }

    pub fn finish(mut self, tables: &[TwoWordVec], workers: &Workers) -> Result<Links> {
        self.link_up_to(self.categories.len(), tables, workers)?;
        Ok(self.links.finish())
    }

    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn link_up_to(&mut self, end: usize, tables: &[TwoWordVec], workers: &Workers) -> Result<()> {
        let Self { categories, pairs, sorted, links, done } = self;
        for category in std::mem::replace(done, end)..end {
            workers.check()?;
            let tables: Vec<_> =
                pairs.iter().zip(tables).filter(|(pair, _)| pair[0] == category).collect();
            let sorted = sorted.iter().find(|own| own.owner == category);
            for owner in 0..categories[category].len() {
                sorted.inspect(|own| own.add_links(owner, links));
                for (pair, table) in &tables {
                    let partners = categories[pair[1]].clone();
                    let cells = partners.clone().zip(owner * (partners.len() + 1)..);
                    for (partner, cell) in cells.filter(|&(_, cell)| table.hi[cell] > 0.0) {
                        let low = table.lo.get(cell).copied().unwrap_or(0.0);
                        links.add(partner as u32, TwoWord::sum_of(table.hi[cell], low));
                    }
                }
                links.next_owner();
            }
        }
        Ok(())
    }
}
