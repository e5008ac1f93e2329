//! Predicts rows, each by a line of its own.

use super::ambiguity::{Ambiguity, SOLVING_ERROR};
use super::columns::{Number, SharedColumns};
use super::solved::LACKING;
use crate::design::{Coding, Schema};
use crate::error::Result;
use crate::kernels::ColumnsMut;
use crate::settings::Unseen;
use crate::table::{Indicators, Slot, Table};

/// A block of this many values stays in the first caches.
const BLOCK_VALUES: usize = 1 << 11;

/// A table of rows to predict.
pub struct RowsToPredict<'a> {
    x: &'a Table<'a>,
    columns: &'a SharedColumns,
    categories: Vec<Indicators<'a>>,
    /// For each feature. An exact value is still measured from a rounded anchor.
    epsilons: Vec<f64>,
    unseen: Unseen,
}

/// One of them, in a block that is laid out by feature and in two words.
pub struct RowToPredict<'a> {
    of: &'a RowsToPredict<'a>,
    place: usize,
    stride: usize,
    high: Vec<f64>,
    low: Vec<f64>,
    /// By category.
    slots: Vec<usize>,
}

impl<'a> RowsToPredict<'a> {
    pub fn new(
        x: &'a Table<'a>,
        schema: &Schema,
        columns: &'a SharedColumns,
        unseen: Unseen,
    ) -> Self {
        let categories = Coding::of_every_level(schema).by_level(x, Unseen::Raise);
        let epsilons = (0..x.columns()).map(|j| x.precision(j).epsilon.max(f64::EPSILON)).collect();
        Self { x, columns, categories, epsilons, unseen }
    }

    /// Hands `visit` each of some rows, with its place among them.
    pub fn for_each(
        &self,
        rows: &[usize],
        mut visit: impl FnMut(usize, &RowToPredict) -> Result<()>,
    ) -> Result<()> {
        let step = BLOCK_VALUES.div_ceil(self.x.columns());
        for (first, block) in (0..).step_by(step).zip(rows.chunks(step)) {
            let mut row = self.load(block);
            for place in 0..block.len() {
                row.place = place;
                visit(first + place, &row)?;
            }
        }
        Ok(())
    }

    fn load(&self, rows: &[usize]) -> RowToPredict<'_> {
        let stride = rows.len();
        let features = self.x.columns();
        let mut high = vec![0.0; stride * features];
        let mut low = high.clone();
        self.x.read_picked(rows, &low[..features], ColumnsMut { values: &mut high, stride });
        for (j, (high, low)) in high.chunks(stride).zip(low.chunks_mut(stride)).enumerate() {
            self.x.read_low_words(rows.iter().copied(), j, high, low);
        }
        let slots = self.categories.iter().flat_map(|own| rows.iter().map(|&row| own.slot_of(row)));
        RowToPredict { of: self, place: 0, stride, high, low, slots: slots.collect() }
    }
}

impl RowToPredict<'_> {
    /// Its prediction, from a settled anchor.
    #[inline]
    pub fn predict(
        &self,
        anchor: &[f64],
        slope: impl Fn(&Number) -> f64,
        ambiguity: Option<&[f64]>,
    ) -> f64 {
        let RowsToPredict { columns, unseen, .. } = self.of;
        let mut rise = match ambiguity.map(Ambiguity::view) {
            None => self.rise(anchor, columns.numbers.iter(), slope),
            Some(own) if self.is_decided(anchor, own) => {
                self.rise(anchor, columns.in_state(), |number| own.coef[number.column])
            }
            Some(_) => f64::NAN,
        };
        for category in 0..columns.categories.len() {
            rise += match self.effect(category, anchor) {
                LACKING if *unseen == Unseen::Mean => 0.0,
                LACKING => f64::NAN,
                effect => effect,
            };
        }
        anchor[columns.width] + rise
    }

    /// What a row's numbers add, as they step from the anchor.
    #[inline]
    fn rise<'n>(
        &self,
        anchor: &[f64],
        numbers: impl Iterator<Item = &'n Number>,
        slope: impl Fn(&Number) -> f64,
    ) -> f64 {
        let mut rise = 0.0;
        for number in numbers {
            let at = number.feature * self.stride + self.place;
            let step = self.high[at] - anchor[number.column] + self.low[at];
            // A column that was constant has no coefficient, and needs none at that value.
            if step != 0.0 {
                rise += step * slope(number);
            }
        }
        rise
    }

    /// Whether all the lines that fit equally well agree on a row.
    fn is_decided(&self, anchor: &[f64], ambiguity: Ambiguity) -> bool {
        let Ambiguity { null, at_anchor, leeway, .. } = ambiguity;
        let RowsToPredict { columns, epsilons, .. } = self.of;
        let categories = 0..self.of.categories.len();
        let known = categories.filter(|&category| self.effect(category, anchor) != LACKING);
        let effects: f64 = known.map(|category| self.effect(category, null)).sum();
        let of_numbers = self.rise(anchor, columns.in_state(), |number| null[number.column]);
        let rounding = |Number { feature, column, .. }: &Number| {
            let value = self.high[feature * self.stride + self.place];
            let of_step = SOLVING_ERROR * (value - anchor[*column]).abs();
            null[*column].abs() * (epsilons[*feature] * value.abs() + of_step)
        };
        let excess = (at_anchor + effects + of_numbers).abs() - leeway - SOLVING_ERROR;
        excess <= 0.0 || excess <= columns.in_state().map(rounding).sum()
    }

    /// The first feature in which a row has a level that the line's own rows lacked.
    pub fn new_level(&self, anchor: &[f64]) -> Option<usize> {
        let categories = &self.of.columns.categories;
        let category = (0..categories.len()).find(|&own| self.effect(own, anchor) == LACKING)?;
        Some(categories[category].feature)
    }

    fn effect(&self, category: usize, anchor: &[f64]) -> f64 {
        let slot = self.slots[category * self.stride + self.place];
        let effects = &anchor[self.of.columns.categories[category].columns.clone()];
        let own = &self.of.categories[category];
        match effects.get(slot) {
            Some(&effect) => effect,
            None if slot == own.number(Slot::Unseen) => LACKING,
            None if slot == own.number(Slot::Mean) => 0.0,
            None => f64::NAN,
        }
    }
}
