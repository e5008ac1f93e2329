//! Gathers the state of a table with categories, from their codes.
//!
//! The levels' sums are always added in two words, so that a category's dummies add up to 1 exactly.

use std::ops::Range;

use super::Moments;
use super::by_level::{LevelSums, State};
use super::links::{Links, LinksBuilder, owned_pairs};
use super::passes::for_blocks;
use super::sorted_rows::SortedRows;
use crate::error::{Result, require_memory};
use crate::kernels::{
    Aligned, Block, Cells, ColumnsMut, Prefetch, Scatter, TwoWord, TwoWordVec, Workers, chunks,
    vectorised,
};
use crate::table::{Indicators, Rows};

const BLOCK_ROWS: usize = 256;

/// A chunk is long enough to outweigh its own sums, and short enough for an interrupt.
const CHUNK_ROWS: Range<usize> = 1 << 14..1 << 19;
/// With so many rows for each pair of levels, a table of the pairs is quicker than sorting the rows.
const ROWS_PER_PAIR: usize = 8;
/// So few pairs cost nothing.
const FEW_PAIRS: usize = 4096;

impl State {
    /// `numbers` are the moments of the `rows`, which leave the categories out. Unless it
    /// `is_exact`, each term is rounded to float64 before it is added.
    pub(super) fn with_levels(
        mut numbers: Moments,
        rows: &Rows,
        categories: &[Indicators],
        known: Option<&Links>,
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let spans: Vec<_> = categories.iter().map(|category| category.columns.clone()).collect();
        let count = spans.iter().map(Range::len).sum();
        require_memory(LevelSums::working_bytes(count, numbers.columns()))?;
        let origin: Vec<_> = numbers.means.iter().map(|mean| mean.hi).collect();
        let most_cells = FEW_PAIRS.max(rows.len() / ROWS_PER_PAIR);
        let (small, sorted): (Vec<_>, Vec<_>) = owned_pairs(&spans)
            .filter(|_| known.is_none())
            .partition(|&pair| cells_of(&spans, &[pair]) <= most_cells);
        let unshared = workers.unshared();
        let pass = || Tables::gather(categories, &small, rows, &origin, is_exact, &unshared);
        let sort = || SortedRows::of_pairs(rows, categories, &sorted, workers);
        let (tables, sorted) =
            if sorted.is_empty() { (pass()?, Vec::new()) } else { workers.join(pass, sort)? };
        let links = known.map_or_else(|| tables.links(&sorted, workers), Links::copied)?;
        let mut sums = tables.by_level(numbers.columns() + 1);
        let weights = sums.remove(0);
        // The totals must be those of the levels, to the last digit.
        let ones: TwoWordVec = spans[0].clone().map(|_| 1.0).collect();
        let total = |values: &TwoWordVec| ones.dot(values);
        numbers.weight = total(&weights);
        for (sums, mean) in sums.iter_mut().zip(&mut numbers.means) {
            let offset = total(sums) / numbers.weight;
            sums.add_scaled(-offset, &weights);
            *mean = offset + mean.hi;
        }
        Ok(Self { numbers, levels: LevelSums { categories: spans, weights, sums, links } })
    }
}

fn cells_of(spans: &[Range<usize>], pairs: &[[usize; 2]]) -> usize {
    let cells = |&[a, b]: &[usize; 2]| (spans[a].len() + 1).saturating_mul(spans[b].len() + 1);
    pairs.iter().map(cells).fold(0, usize::saturating_add)
}

/// A category has a slot for each level, and then one for the rows that don't count.
struct Tables<'a> {
    categories: &'a [Indicators<'a>],
    /// For each category, and each of its slots, the high and then the low words of
    /// `Σ weight · [1, numbers - origin, y - origin]`.
    sums: Vec<Aligned>,
    width: usize,
    pairs: &'a [[usize; 2]],
    /// For each pair of categories, the weight that their slots share, by the first one's.
    shared: Vec<Vec<TwoWord>>,
}

impl<'a> Tables<'a> {
    fn zeros(categories: &'a [Indicators<'a>], pairs: &'a [[usize; 2]], columns: usize) -> Self {
        let width = Scatter::width_for(columns + 1);
        let slots = |category: usize| categories[category].columns.len() + 1;
        let sums = (0..categories.len()).map(|c| Aligned::zeros(2 * width * slots(c))).collect();
        let table = |&[a, b]: &[usize; 2]| vec![TwoWord::ZERO; slots(a) * slots(b)];
        Self { categories, sums, width, pairs, shared: pairs.iter().map(table).collect() }
    }

    fn gather(
        categories: &'a [Indicators<'a>],
        pairs: &'a [[usize; 2]],
        rows: &Rows,
        origin: &[f64],
        is_exact: bool,
        workers: &Workers,
    ) -> Result<Self> {
        let spans: Vec<_> = categories.iter().map(|category| category.columns.clone()).collect();
        let levels: usize = spans.iter().map(Range::len).sum();
        let cells = cells_of(&spans, pairs);
        require_memory(size_of::<TwoWord>() * cells * (1 + 2 * workers.threads()))?;
        let least = (2 * cells / pairs.len().max(1)).max(8 * levels);
        // Even in two words, a sum's rounding grows with its run.
        let most = if is_exact { CHUNK_ROWS.start } else { CHUNK_ROWS.end };
        let chunk_rows = (rows.len() / 8).clamp(CHUNK_ROWS.start, most).max(least);
        let sum_chunk = |chunk| {
            let mut part = Self::zeros(categories, pairs, rows.columns());
            part.add_chunk(rows, chunk, origin, is_exact, workers).map(|()| part)
        };
        let mut total: Option<Self> = None;
        workers.fold(chunks(rows.len(), chunk_rows), sum_chunk, |part| match &mut total {
            Some(total) => total.add(&part),
            None => total = Some(part),
        })?;
        Ok(total.unwrap_or_else(|| Self::zeros(categories, pairs, rows.columns())))
    }

    fn add_chunk(
        &mut self,
        rows: &Rows,
        chunk: Range<usize>,
        origin: &[f64],
        is_exact: bool,
        workers: &Workers,
    ) -> Result<()> {
        let width = self.width;
        let zeros = vec![0.0; BLOCK_ROWS.max(origin.len())];
        let mut low = Block::new(BLOCK_ROWS, rows.columns() + 1);
        let mut by_row = [(); 2].map(|()| Aligned::zeros(BLOCK_ROWS * width));
        let mut slots = vec![0; BLOCK_ROWS * self.categories.len()];
        let transpose = |block: &Block, rows: &mut Aligned| {
            let out = ColumnsMut { values: rows.get_mut(), stride: width };
            block.by_column().read(0..block.columns(), 0, &zeros[..block.rows()], out);
        };
        let about = if is_exact { &zeros[..origin.len()] } else { origin };
        for_blocks(rows, chunk.clone(), BLOCK_ROWS, about, workers, |first, high, ahead| {
            if is_exact {
                rows.read_all_low_words(first, high, &mut low);
                shift_and_weigh(high, &mut low, origin);
                transpose(&low, &mut by_row[1]);
            } else if rows.is_weighted() {
                high.scale_by_first();
            }
            transpose(high, &mut by_row[0]);
            let range = first..chunk.end.min(first + BLOCK_ROWS);
            for (category, run) in self.categories.iter().zip(slots.chunks_mut(BLOCK_ROWS)) {
                let spare = category.columns.len();
                rows.visit_slots(category, range.clone(), move |i, slot| run[i] = slot.min(spare));
            }
            self.add_rows(
                &slots,
                range.len(),
                by_row.each_ref().map(Aligned::get),
                is_exact,
                ahead,
            );
            self.add_pairs(&slots, &high.column(0)[..range.len()], rows.is_weighted());
        })?;
        Ok(())
    }

    /// `slots` has a run for each category, of which the first `count` are in use.
    fn add_rows(
        &mut self,
        slots: &[usize],
        count: usize,
        terms: [&[f64]; 2],
        is_exact: bool,
        ahead: &mut Prefetch,
    ) {
        let width = self.width;
        let run = |category: usize| &slots[category * BLOCK_ROWS..][..count];
        ahead.spread_over(count * self.categories.len());
        for (category, sums) in self.sums.iter_mut().enumerate() {
            Scatter { width, sums: sums.get_mut(), slots: run(category), terms, is_exact, ahead }
                .run();
        }
    }

    fn add_pairs(&mut self, slots: &[usize], weights: &[f64], is_weighted: bool) {
        for (&[first, second], table) in self.pairs.iter().zip(&mut self.shared) {
            let stride = self.categories[second].columns.len() + 1;
            let table = &mut table[..];
            let pairs = slots[first * BLOCK_ROWS..].iter().zip(&slots[second * BLOCK_ROWS..]);
            for ((&a, &b), &weight) in pairs.zip(weights) {
                let cell = &mut table[a * stride + b];
                if is_weighted {
                    let sum = TwoWord::sum_of(cell.hi, weight);
                    *cell = TwoWord { hi: sum.hi, lo: cell.lo + sum.lo };
                } else {
                    // Counts are exact.
                    cell.hi += weight;
                }
            }
        }
    }

    fn add(&mut self, other: &Self) {
        let width = self.width;
        for (sums, theirs) in self.sums.iter_mut().zip(&other.sums) {
            let slots = sums
                .get_mut()
                .chunks_exact_mut(2 * width)
                .zip(theirs.get().chunks_exact(2 * width));
            vectorised(
                #[inline(always)]
                || {
                    for (ours, theirs) in slots {
                        let (highs, lows) = ours.split_at_mut(width);
                        let terms = theirs.iter().zip(&theirs[width..]);
                        for ((hi, lo), (&their_hi, &their_lo)) in
                            highs.iter_mut().zip(lows).zip(terms)
                        {
                            TwoWord { hi: *hi, lo: *lo } = TwoWord { hi: *hi, lo: *lo }
                                + TwoWord { hi: their_hi, lo: their_lo };
                        }
                    }
                },
            );
        }
        for (cell, &theirs) in self.shared.iter_mut().flatten().zip(other.shared.iter().flatten()) {
            *cell += theirs;
        }
    }

    /// Every level's sums, for each of the `columns` of `[1, numbers, y]`.
    fn by_level(&self, columns: usize) -> Vec<TwoWordVec> {
        let count = self.categories.last().map_or(0, |category| category.columns.end);
        let mut all: Vec<_> = (0..columns).map(|_| TwoWordVec::zeros(count)).collect();
        for (category, sums) in self.categories.iter().zip(&self.sums) {
            for (level, row) in category.columns.clone().zip(sums.get().chunks(2 * self.width)) {
                let (highs, lows) = row.split_at(self.width);
                for ((column, &hi), &lo) in all.iter_mut().zip(highs).zip(lows) {
                    column.set(level, TwoWord::sum_of(hi, lo));
                }
            }
        }
        all
    }

    /// Those in the tables, and those of the `sorted` rows.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    fn links(&self, sorted: &[SortedRows], workers: &Workers) -> Result<Links> {
        let levels = self.categories.last().map_or(0, |category| category.columns.end);
        let most =
            self.shared.iter().map(Vec::len).chain(sorted.iter().map(SortedRows::links)).sum();
        let mut links = LinksBuilder::new(levels, most)?;
        for (category, own) in self.categories.iter().enumerate() {
            workers.check()?;
            let tables: Vec<_> = self
                .pairs
                .iter()
                .zip(&self.shared)
                .filter(|(pair, _)| pair[0] == category)
                .collect();
            let sorted = sorted.iter().find(|own| own.owner == category);
            for owner in 0..own.columns.len() {
                sorted.inspect(|own| own.add_links(owner, &mut links));
                for (pair, table) in &tables {
                    let partners = self.categories[pair[1]].columns.clone();
                    let row = &table[owner * (partners.len() + 1)..];
                    for (partner, cell) in partners.zip(row).filter(|(_, cell)| cell.hi > 0.0) {
                        links.add(partner as u32, TwoWord::sum_of(cell.hi, cell.lo));
                    }
                }
                links.next_owner();
            }
        }
        Ok(links.finish())
    }
}

/// Turns `[weight, values]` into `weight · [1, values - origin]`.
fn shift_and_weigh(high: &mut Block, low: &mut Block, origin: &[f64]) {
    vectorised(
        #[inline(always)]
        || {
            let (weights, columns) = high.split_first();
            let (_, low_columns) = low.split_first();
            for ((column, low_column), &origin) in columns.zip(low_columns).zip(origin) {
                for ((hi, lo), &weight) in column.iter_mut().zip(low_column).zip(&*weights) {
                    TwoWord { hi: *hi, lo: *lo } = (TwoWord::sum_of(*hi, -origin) + *lo) * weight;
                }
            }
        },
    );
}
