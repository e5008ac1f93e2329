//! Gathers the state of a table with categories, from their codes.
//!
//! The levels' sums are always added in two words, so that a category's dummies add up to 1 exactly.

use std::ops::Range;
use std::sync::Arc;

use super::Moments;
use super::by_level::{LevelSums, State};
use super::linking::{Linking, cells_of};
use super::links::{Links, owned_pairs};
use super::passes::for_blocks;
use super::sorted_rows::SortedRows;
use crate::error::{Result, require_memory};
use crate::kernels::{
    Aligned, Block, Cells, ColumnsMut, Scatter, TwoWord, TwoWordVec, TwoWords, Workers, chunks,
    vectorised,
};
use crate::table::{Indicators, Rows};

/// So many rows stay in cache while each category reads them.
const BLOCK_ROWS: usize = 256;
/// A table is usually cut into so many chunks, for the threads to share.
const CHUNKS: usize = 8;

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
        known: Option<&Arc<Links>>,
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
        let is_long = !sorted.is_empty() && rows.len() >= CHUNK_ROWS.start;
        let unshared = workers.unshared();
        let level_pass = LevelPass { categories, pairs: &small, rows, origin: &origin, is_exact };
        let pass = || level_pass.run(if is_long { &unshared } else { workers });
        let sort = || {
            let sorted = SortedRows::of_pairs(rows, categories, &sorted, workers)?;
            known.is_none().then(|| Linking::start(&spans, &small, sorted, workers)).transpose()
        };
        let (LevelTotals { mut sums, shared }, linking) = workers.join_if(is_long, pass, sort)?;
        let links = match linking {
            Some(linking) => linking.finish(&shared, workers)?.into(),
            None => known.cloned().unwrap_or_default(),
        };
        let weights = sums.remove(0);
        // The totals must be those of the levels, to the last digit.
        let ones = vec![1.0; spans[0].len()];
        let total = |values: &TwoWordVec| values.dot_floats(&ones);
        numbers.weight = total(&weights);
        for (sums, mean) in sums.iter_mut().zip(&mut numbers.means) {
            let offset = total(sums) / numbers.weight;
            sums.add_scaled(-offset, &weights);
            *mean = offset + mean.hi;
        }
        Ok(Self { numbers, levels: LevelSums::new(spans, weights, sums, links) })
    }
}

/// Adds each row to its levels' sums, and to a table for each of some `pairs` of categories.
struct LevelPass<'a> {
    categories: &'a [Indicators<'a>],
    pairs: &'a [[usize; 2]],
    rows: &'a Rows<'a>,
    origin: &'a [f64],
    is_exact: bool,
}

/// A chunk's sums. A category has a slot for each of some levels, and then one for the rows that don't count.
struct ChunkSums {
    /// For each category, those levels, counted within it.
    spans: Vec<Range<usize>>,
    /// For each category, and each of its slots, the high and then the low words of
    /// `Σ weight · [1, numbers - origin, y - origin]`.
    sums: Vec<Aligned>,
    /// For each pair of categories, the weight that their slots share, by the first one's.
    shared: Vec<TwoWordVec>,
}

struct LevelTotals {
    /// Every level's sums, for each column of `[1, numbers, y]`.
    sums: Vec<TwoWordVec>,
    shared: Vec<TwoWordVec>,
}

impl LevelPass<'_> {
    fn width(&self) -> usize {
        Scatter::width_for(self.rows.columns() + 1)
    }

    /// Counts are exact, so they need no low words.
    fn no_pairs(&self) -> Vec<TwoWordVec> {
        let slots = |category: usize| self.categories[category].columns.len() + 1;
        let table = |cells: usize| TwoWords {
            hi: vec![0.0; cells],
            lo: vec![0.0; if self.rows.is_weighted() { cells } else { 0 }],
        };
        self.pairs.iter().map(|&[a, b]| table(slots(a) * slots(b))).collect()
    }

    /// From the least to the greatest of some rows' levels.
    fn span_of(&self, category: &Indicators, rows: Range<usize>) -> Range<usize> {
        let count = category.columns.len();
        let outside = u32::try_from(count).unwrap_or(u32::MAX);
        let mut slots = [0; BLOCK_ROWS];
        let mut least = u32::MAX;
        let mut end = 0;
        for first in rows.clone().step_by(BLOCK_ROWS) {
            let slots = &mut slots[..BLOCK_ROWS.min(rows.end - first)];
            self.rows.read_slots(category, first, 0..count, slots);
            vectorised(
                #[inline(always)]
                || {
                    for &slot in &*slots {
                        least = least.min(slot);
                        end = end.max(if slot == outside { 0 } else { slot + 1 });
                    }
                },
            );
        }
        least.min(end) as usize..end as usize
    }

    /// Whether a large category's rows seem to come in its order, as a panel's do. A chunk then needs
    /// sums for only a few of its levels, which stay in cache.
    fn is_in_order(&self, category: usize) -> bool {
        /// The first so many rows tell. The sums of fewer levels stay in cache anyway.
        const SAMPLE: usize = 4096;
        /// Those rows may have this many times their share of the levels.
        const MOST_SPREAD: usize = 4;

        let own = &self.categories[category];
        let samples = self.rows.len() / SAMPLE;
        samples > 1
            && own.columns.len() > SAMPLE
            && !self.pairs.iter().any(|pair| pair.contains(&category))
            && self.span_of(own, 0..SAMPLE).len() * samples <= MOST_SPREAD * own.columns.len()
    }

    fn run(&self, workers: &Workers) -> Result<LevelTotals> {
        /// A chunk with so many rows for each level outweighs its own sums.
        const ROWS_PER_LEVEL: usize = 8;
        /// Chunks whose sums wait together to be added take about 8 MB.
        const WAVE_VALUES: usize = 1 << 20;

        let Self { categories, pairs, rows, .. } = self;
        let spans: Vec<_> = categories.iter().map(|category| category.columns.clone()).collect();
        let cells = cells_of(&spans, pairs);
        require_memory(size_of::<TwoWord>() * cells * (1 + 2 * workers.threads()))?;
        let are_in_order: Vec<_> = (0..categories.len()).map(|own| self.is_in_order(own)).collect();
        let usual = rows.len() / CHUNKS;
        let for_levels = |(span, &is_in_order): (&Range<usize>, &bool)| {
            (ROWS_PER_LEVEL * span.len()).min(if is_in_order { usual } else { usize::MAX })
        };
        let least = (2 * cells / pairs.len().max(1))
            .max(spans.iter().zip(&are_in_order).map(for_levels).sum());
        // Even in two words, a sum's rounding grows with its run.
        let most = if self.is_exact { CHUNK_ROWS.start } else { CHUNK_ROWS.end };
        let chunk_rows = usual.clamp(CHUNK_ROWS.start, most).max(least);

        let levels = spans.iter().map(Range::len).sum();
        let sums = (0..=rows.columns()).map(|_| TwoWordVec::zeros(levels)).collect();
        let mut totals = LevelTotals { sums, shared: self.no_pairs() };
        // Adding up many levels' sums is work for every thread too, so the chunks go in waves.
        let all: Vec<_> = chunks(rows.len(), chunk_rows).collect();
        let part_values = 2 * (cells + levels * self.width());
        for wave in all.chunks((WAVE_VALUES / part_values).max(2 * workers.threads())) {
            let mut parts = Vec::new();
            let of_chunk =
                |chunk: &Range<usize>| self.of_chunk(chunk.clone(), &are_in_order, workers);
            workers.fold(wave.iter(), of_chunk, |part| parts.push(part))?;
            totals.add(&parts, &spans, self.width(), workers)?;
        }
        Ok(totals)
    }

    fn of_chunk(
        &self,
        chunk: Range<usize>,
        are_in_order: &[bool],
        workers: &Workers,
    ) -> Result<ChunkSums> {
        let &Self { categories, rows, origin, is_exact, .. } = self;
        let width = self.width();
        let span = |(category, &is_in_order): (&Indicators, &bool)| {
            if is_in_order {
                self.span_of(category, chunk.clone())
            } else {
                0..category.columns.len()
            }
        };
        let spans: Vec<_> = categories.iter().zip(are_in_order).map(span).collect();
        let sums = spans.iter().map(|span| Aligned::zeros(2 * width * (span.len() + 1))).collect();
        let mut part = ChunkSums { spans, sums, shared: self.no_pairs() };

        let zeros = vec![0.0; BLOCK_ROWS.max(origin.len())];
        let mut low = Block::new(BLOCK_ROWS, rows.columns() + 1);
        let mut by_row = [(); 2].map(|()| Aligned::zeros(BLOCK_ROWS * width));
        let mut slots = vec![0; BLOCK_ROWS * categories.len()];
        let transpose = |block: &Block, rows: &mut Aligned| {
            let out = ColumnsMut { values: rows.get_mut(), stride: width };
            block.by_column().read(0..block.columns(), 0, &zeros[..block.rows()], out);
        };
        let about = if is_exact { &zeros[..origin.len()] } else { origin };
        for_blocks(rows, chunk.clone(), BLOCK_ROWS, about, workers, |first, high, ahead| {
            if is_exact {
                rows.read_all_low_words(first, high, &mut low);
                shift_and_weigh(high, &mut low, origin, rows.is_plain());
                transpose(&low, &mut by_row[1]);
            } else if rows.is_weighted() {
                high.scale_by_first();
            }
            transpose(high, &mut by_row[0]);
            let range = first..chunk.end.min(first + BLOCK_ROWS);
            let terms = by_row.each_ref().map(Aligned::get);
            rows.prefetch_codes_after(categories, &range, ahead);
            ahead.pace_over(range.len().div_ceil(Scatter::TICK_ROWS) * categories.len());
            for (category, run) in slots.chunks_mut(BLOCK_ROWS).enumerate() {
                let slots = &mut run[..range.len()];
                rows.read_slots(&categories[category], first, part.spans[category].clone(), slots);
                let sums = part.sums[category].get_mut();
                Scatter { width, sums, slots, terms, is_exact, ahead }.run();
            }
            self.add_pairs(&mut part.shared, &slots, &high.column(0)[..range.len()]);
        })?;
        Ok(part)
    }

    /// `slots` has a run for each category.
    fn add_pairs(&self, tables: &mut [TwoWordVec], slots: &[u32], weights: &[f64]) {
        for (&[first, second], table) in self.pairs.iter().zip(tables) {
            let stride = self.categories[second].columns.len() + 1;
            let pairs = slots[first * BLOCK_ROWS..].iter().zip(&slots[second * BLOCK_ROWS..]);
            let cells = pairs.map(|(&a, &b)| a as usize * stride + b as usize);
            let highs = &mut table.hi[..];
            let lows = &mut table.lo[..];
            for (cell, &weight) in cells.zip(weights) {
                if lows.is_empty() {
                    highs[cell] += weight;
                } else {
                    let sum = TwoWord::sum_of(highs[cell], weight);
                    highs[cell] = sum.hi;
                    lows[cell] += sum.lo;
                }
            }
        }
    }
}

impl LevelTotals {
    /// `categories` are their levels, and the parts have rows of this `width`.
    fn add(
        &mut self,
        parts: &[ChunkSums],
        categories: &[Range<usize>],
        width: usize,
        workers: &Workers,
    ) -> Result<()> {
        /// Those of one job.
        const LEVELS: usize = 4096;
        for part in parts {
            for (table, theirs) in self.shared.iter_mut().zip(&part.shared) {
                if theirs.lo.is_empty() {
                    table.hi.iter_mut().zip(&theirs.hi).for_each(|(count, more)| *count += more);
                } else {
                    table.add_scaled(TwoWord::ONE, theirs);
                }
            }
        }
        let count = self.sums[0].len();
        let mut columns: Vec<_> = self
            .sums
            .iter_mut()
            .map(|own| own.hi.chunks_mut(LEVELS).zip(own.lo.chunks_mut(LEVELS)))
            .collect();
        let jobs = (0..count).step_by(LEVELS).map(|first| {
            let own = columns.iter_mut().filter_map(Iterator::next);
            (first, own.map(|(hi, lo)| TwoWords { hi, lo }).collect::<Vec<_>>())
        });
        workers.for_each(jobs, |(first, mut totals)| {
            for part in parts {
                part.add_to(&mut totals, first, categories, width);
            }
            Ok(())
        })
    }
}

impl ChunkSums {
    /// Adds to each column's `totals` of some levels, from the `first` on.
    fn add_to(
        &self,
        totals: &mut [TwoWords<&mut [f64]>],
        first: usize,
        categories: &[Range<usize>],
        width: usize,
    ) {
        /// So many levels are turned into columns while they are in cache.
        const RUN: usize = 64;
        let mut terms = TwoWordVec::zeros(RUN);
        for ((levels, span), sums) in categories.iter().zip(&self.spans).zip(&self.sums) {
            let own_first = levels.start + span.start;
            let end = (levels.start + span.end).min(first + totals[0].len());
            for start in (own_first.max(first)..end).step_by(RUN) {
                let count = RUN.min(end - start);
                let run = &sums.get()[2 * width * (start - own_first)..][..2 * width * count];
                for (j, column) in totals.iter_mut().enumerate() {
                    terms.assign(
                        run.chunks_exact(2 * width)
                            .map(|row| TwoWord { hi: row[j], lo: row[width + j] }),
                    );
                    let totals = column.hi[start - first..][..count]
                        .iter_mut()
                        .zip(&mut column.lo[start - first..]);
                    vectorised(
                        #[inline(always)]
                        || {
                            for ((hi, lo), term) in totals.zip(terms.iter()) {
                                TwoWord { hi: *hi, lo: *lo } = TwoWord { hi: *hi, lo: *lo }
                                    + TwoWord::sum_of(term.hi, term.lo);
                            }
                        },
                    );
                }
            }
        }
    }
}

/// Turns `[weight, values]` into `weight · [1, values - origin]`.
fn shift_and_weigh(high: &mut Block, low: &mut Block, origin: &[f64], is_plain: bool) {
    vectorised(
        #[inline(always)]
        || {
            let (weights, columns) = high.split_first();
            let (_, low_columns) = low.split_first();
            for ((column, low_column), &origin) in columns.zip(low_columns).zip(origin) {
                if is_plain && low_column.iter().fold(0, |bits, word| bits | word.to_bits()) == 0 {
                    for (hi, lo) in column.iter_mut().zip(low_column) {
                        TwoWord { hi: *hi, lo: *lo } = TwoWord::sum_of(*hi, -origin);
                    }
                    continue;
                }
                for ((hi, lo), &weight) in column.iter_mut().zip(low_column).zip(&*weights) {
                    TwoWord { hi: *hi, lo: *lo } = (TwoWord::sum_of(*hi, -origin) + *lo) * weight;
                }
            }
        },
    );
}
