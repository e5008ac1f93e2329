//! A category's dummy columns, read from its codes and never built.

use std::ops::Range;
use std::sync::Arc;

use super::fields::place_among;
use crate::error::{Result, zeros};
use crate::kernels::{Cells, ColumnsMut, Prefetch, Summand, dot, vectorised};

/// Codes are read onto the stack, so many at a time.
const RUN: usize = 256;

/// What a row holds, as one number: a column's own, or one of those just past the last column.
#[derive(Clone, Copy)]
pub enum Slot {
    Column(usize),
    /// Zeros.
    Baseline,
    /// Each column's mean.
    Mean,
    /// NaN, as a missing value.
    Gap,
    /// NaN, to be refused.
    Unseen,
}

/// A table that holds codes. It may hold these indicators too, and so is known only by this.
pub trait CodeColumns: Sync {
    fn read_codes(&self, rows: Range<usize>, column: usize, out: &mut [f64]);

    /// Those that `Cells::as_codes` gives in place.
    fn as_codes(&self, rows: Range<usize>, column: usize) -> Option<&[u32]>;

    fn prefetch_codes(&self, rows: Range<usize>, column: usize, ahead: &mut Prefetch);

    /// Writes the codes of the rows from `first` on. Any that is not below `count` becomes `count`.
    fn read_places(&self, first: usize, column: usize, count: u32, out: &mut [u32]) {
        /// A whole number that is added to this becomes the low bits of the sum.
        const SHIFT: f64 = (1u64 << 52) as f64;

        if let Some(codes) = self.as_codes(first..first + out.len(), column) {
            return vectorised(
                #[inline(always)]
                || out.iter_mut().zip(codes).for_each(|(place, &code)| *place = code.min(count)),
            );
        }
        let mut codes = [0.0; RUN];
        for (start, out) in (first..).step_by(RUN).zip(out.chunks_mut(RUN)) {
            let codes = &mut codes[..out.len()];
            self.read_codes(start..start + out.len(), column, codes);
            let limit = f64::from(count);
            #[allow(clippy::cast_possible_truncation)]
            vectorised(
                #[inline(always)]
                || {
                    for (place, &code) in out.iter_mut().zip(&*codes) {
                        let code = if code >= 0.0 { code } else { limit };
                        *place =
                            ((if code < limit { code } else { limit }) + SHIFT).to_bits() as u32;
                    }
                },
            );
        }
    }
}

#[derive(Clone)]
pub struct Indicators<'a> {
    codes: &'a dyn CodeColumns,
    /// The column of `codes`, and where the dummies stand in their own table.
    pub feature: usize,
    pub columns: Range<usize>,
    /// How many of the first levels have no dummy.
    skipped: usize,
    /// For each code, and then for all that are missing.
    slots: Arc<[u32]>,
    /// Whether each code is its own slot, which spares a cache miss for each row.
    is_direct: bool,
    means: &'a [f64],
    /// The dummies that this view shows.
    window: Range<usize>,
}

impl<'a> Indicators<'a> {
    pub fn new(
        codes: &'a dyn CodeColumns,
        feature: usize,
        columns: Range<usize>,
        skipped: usize,
        slots: impl Iterator<Item = Slot>,
        means: &'a [f64],
    ) -> Self {
        let mut dummies = Self {
            codes,
            feature,
            window: 0..columns.len(),
            columns,
            skipped,
            slots: Arc::default(),
            is_direct: false,
            means,
        };
        dummies.slots = slots
            .chain([Slot::Gap])
            .map(|slot| u32::try_from(dummies.number(slot)).unwrap_or(u32::MAX))
            .collect();
        let known = &dummies.slots[..dummies.slots.len() - 1];
        dummies.is_direct = (0..).zip(known).all(|(code, &slot)| code == slot);
        dummies
    }

    pub fn number(&self, slot: Slot) -> usize {
        let width = self.columns.len();
        match slot {
            Slot::Column(j) => j,
            Slot::Baseline => width,
            Slot::Mean => width + 1,
            Slot::Gap => width + 2,
            Slot::Unseen => width + 3,
        }
    }

    pub fn levels(&self) -> usize {
        self.columns.len() + self.skipped
    }

    /// The same with a dummy for every level, from column `first` on. No more than the baseline
    /// may have lacked one.
    pub(super) fn by_level(&self, first: usize) -> Self {
        let slot = |&slot: &u32| match slot as usize {
            j if j < self.columns.len() => Slot::Column(j + self.skipped),
            j if j == self.number(Slot::Baseline) => Slot::Column(0),
            _ => Slot::Gap,
        };
        let slots = self.slots[..self.slots.len() - 1].iter().map(slot);
        Self::new(self.codes, self.feature, first..first + self.levels(), 0, slots, &[])
    }

    /// Writes the numbers of the slots of the rows from `first` on.
    #[inline(always)]
    pub(super) fn read_slots(&self, first: usize, out: &mut [u32]) {
        let slots = &self.slots[..];
        let missing = u32::try_from(slots.len() - 1).unwrap_or(u32::MAX);
        self.codes.read_places(first, self.feature, missing, out);
        let gap = slots[missing as usize];
        if self.is_direct {
            for slot in out {
                *slot = if *slot == missing { gap } else { *slot };
            }
        } else {
            for slot in out {
                *slot = slots[*slot as usize];
            }
        }
    }

    /// Visits each run's offset within `rows`, and the numbers of its slots.
    #[inline(always)]
    fn visit_runs(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &[u32])) {
        let mut slots = [0; RUN];
        for start in rows.clone().step_by(RUN) {
            let slots = &mut slots[..RUN.min(rows.end - start)];
            self.read_slots(start, slots);
            visit(start - rows.start, slots);
        }
    }

    /// The same for each row.
    #[inline(always)]
    pub fn visit(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        self.visit_runs(
            rows,
            #[inline(always)]
            |first, slots| {
                for (offset, &slot) in (first..).zip(slots) {
                    visit(offset, slot as usize);
                }
            },
        );
    }

    /// Visits each `(row within rows, dummy, value)`, but for the zeros.
    #[inline(always)]
    pub fn visit_entries(&self, rows: Range<usize>, mut visit: impl FnMut(usize, usize, f64)) {
        self.visit(rows, |i, slot| self.entries(slot, |j, x| visit(i, j, x)));
    }

    /// The column of each row's level, or `u32::MAX` if it has none.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn columns_of_rows(&self, rows: Range<usize>) -> Result<Vec<u32>> {
        let mut columns = zeros(rows.len())?;
        let start = self.columns.start as u32;
        let width = self.columns.len() as u32;
        self.read_slots(rows.start, &mut columns);
        for column in &mut columns {
            *column = if *column < width { start + *column } else { u32::MAX };
        }
        Ok(columns)
    }

    pub fn slot_of(&self, row: usize) -> usize {
        let mut code = [0.0];
        self.codes.read_codes(row..row + 1, self.feature, &mut code);
        self.slots[place_among(self.slots.len() - 1, code[0])] as usize
    }

    /// Visits the entries other than 0 of a row with this slot, counted within the window.
    #[inline(always)]
    pub(super) fn entries(&self, slot: usize, mut visit: impl FnMut(usize, f64)) {
        if self.window.contains(&slot) {
            visit(slot - self.window.start, 1.0);
        } else if slot > self.number(Slot::Baseline) {
            let value =
                |j: usize| if slot == self.number(Slot::Mean) { self.means[j] } else { f64::NAN };
            self.window.clone().enumerate().for_each(|(place, j)| visit(place, value(j)));
        }
    }

    fn narrowed(&self, columns: Range<usize>) -> Self {
        Self {
            window: self.window.start + columns.start..self.window.start + columns.end,
            ..self.clone()
        }
    }
}

impl Cells for Indicators<'_> {
    fn read(&self, rows: Range<usize>, first: usize, origin: &[f64], mut out: ColumnsMut) {
        for (j, origin) in origin.iter().enumerate() {
            out.at(0, j).values[..rows.len()].fill(-origin);
        }
        let view = self.narrowed(first..first + origin.len());
        self.visit(rows, |i, slot| view.entries(slot, |j, x| out.values[j * out.stride + i] += x));
    }

    fn low_word(&self, _: usize, _: usize) -> f64 {
        0.0
    }

    fn of_columns(&self, columns: Range<usize>) -> Box<dyn Cells + '_> {
        Box::new(self.narrowed(columns))
    }

    fn add_row_sums(&self, rows: Range<usize>, origin: &[f64], factors: &[f64], out: &mut [f64]) {
        let at_zero = -dot(origin, factors);
        let at_mean =
            self.means.get(self.window.clone()).map_or(f64::NAN, |means| dot(means, factors));
        let baseline = self.number(Slot::Baseline);
        let first = self.window.start;
        let term = |slot: usize| match factors.get(slot.wrapping_sub(first)) {
            Some(factor) => *factor,
            None if slot <= baseline => 0.0,
            None if slot == self.number(Slot::Mean) => at_mean,
            None => f64::NAN,
        };
        self.visit_runs(rows, |offset, slots| {
            // A category without columns has only its gaps to show.
            if !factors.is_empty() || slots.iter().fold(0, |all, slot| all | slot) != 0 {
                for (out, &slot) in out[offset..].iter_mut().zip(slots) {
                    *out += at_zero + term(slot as usize);
                }
            }
        });
    }

    /// Only a fit takes these sums, and its rows that count all have a level.
    fn add_column_sums(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        factors: &[f64],
        term: Summand,
        out: &mut [f64],
    ) {
        let mut sums = vec![0.0; self.number(Slot::Unseen) + 1];
        self.visit(rows, |i, slot| sums[slot] += factors[i]);
        let total: f64 = sums.iter().sum();
        for ((out, origin), sum) in out.iter_mut().zip(origin).zip(&sums[self.window.clone()]) {
            *out += term.of(1.0 - origin) * sum + term.of(-origin) * (total - sum);
        }
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        out.fill(0.0);
        self.entries(self.slot_of(row), |j, x| out[j] = x);
    }

    fn read_picked(&self, picked: &[usize], top: usize, origin: &[f64], mut out: ColumnsMut) {
        for (j, origin) in origin.iter().enumerate() {
            out.at(0, j).values[..picked.len()].fill(-origin);
        }
        for (i, row) in picked.iter().enumerate() {
            self.entries(self.slot_of(row - top), |j, x| out.values[j * out.stride + i] += x);
        }
    }

    fn prefetch(&self, rows: Range<usize>, ahead: &mut Prefetch) {
        self.codes.prefetch_codes(rows, self.feature, ahead);
    }
}
