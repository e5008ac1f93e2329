//! The rows of a batch as a fit sees them: weighted, with those that don't count blanked out.

use std::ops::Range;

use ndarray::Axis;

use super::{Batch, Indicators, Slot, Storage, Table, WeightExtremes, column_label};
use crate::error::Result;
use crate::kernels::{
    Block, Cells, ColumnsMut, Lines, Precision, Prefetch, Workers, chunks, positions, vectorised,
};
use crate::settings::Missing;

/// Twice this is about the largest exponent that a float64 and its reciprocal both have.
const MOST_HALF_EXPONENT: f64 = 510.0;
/// Narrower rows lie within a cache line or two of each other, where the hardware finds them.
const FEWEST_FEATURES_TO_PREFETCH: usize = 16;

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub x: &'a Table<'a>,
    pub y: &'a Table<'a>,
    weights: Option<&'a Table<'a>>,
    /// Weights are read divided by 2 to this power, which brings the largest near 1 so that their
    /// size can't overflow a sum. It is even, so that square roots scale exactly too.
    pub weight_exponent: i32,
    /// The largest weight as it is read, or 0 where its row might not count.
    pub heaviest: f64,
    drop_missing: bool,
    /// The tables' rows that these are, if they are not all of them.
    picked: Option<&'a [usize]>,
    /// Categories that X leaves out, but whose gaps drop a row all the same.
    hidden: &'a [Indicators<'a>],
    /// Likewise, tables of labels.
    groups: &'a [Table<'a>],
    /// And the times.
    times: Option<&'a Table<'a>>,
}

impl<'a> Rows<'a> {
    pub fn new(batch: &'a Batch<'a>, missing: Missing, workers: &Workers) -> Result<Self> {
        let drop_missing = missing.drops_rows();
        let weights = batch.weights.as_ref();
        let mut rows = Self {
            x: &batch.x,
            y: &batch.y,
            weights,
            weight_exponent: 0,
            heaviest: 1.0,
            drop_missing,
            picked: None,
            hidden: &[],
            groups: if drop_missing { &batch.groups } else { &[] },
            times: batch.times.as_ref().filter(|_| drop_missing),
        };
        if let Some(weights) = weights {
            let extremes = WeightExtremes::of(weights, drop_missing, workers)?;
            let mut largest = extremes.largest;
            if drop_missing && extremes.are_far_apart() {
                largest = rows.largest_counted_weight(workers)?;
            }
            rows = rows.in_units_of(largest);
        }
        Ok(rows)
    }

    fn largest_counted_weight(&self, workers: &Workers) -> Result<f64> {
        let in_chunk = |range| Ok(self.screen_with_levels(range)?.into_iter().fold(0.0, f64::max));
        let mut largest = 0.0f64;
        workers.fold(self.chunks(), in_chunk, |weight| largest = largest.max(weight))?;
        Ok(largest)
    }

    fn in_units_of(&self, largest_weight: f64) -> Self {
        let half_exponent = (largest_weight.log2() / 2.0).ceil();
        #[allow(clippy::cast_possible_truncation)]
        let weight_exponent =
            2 * half_exponent.clamp(-MOST_HALF_EXPONENT, MOST_HALF_EXPONENT) as i32;
        let heaviest =
            if self.drop_missing { 0.0 } else { largest_weight * 2f64.powi(-weight_exponent) };
        Self { weight_exponent, heaviest, ..*self }
    }

    /// Rows whose weights are already fit to use: none above a few, and 0 where there is a gap.
    pub fn screened(x: &'a Table<'a>, y: &'a Table<'a>, weights: &'a Table<'a>) -> Self {
        Self {
            x,
            y,
            weights: Some(weights),
            weight_exponent: 0,
            heaviest: 0.0,
            drop_missing: false,
            picked: None,
            hidden: &[],
            groups: &[],
            times: None,
        }
    }

    /// Rows that all count, and equally.
    pub fn plain(x: &'a Table<'a>, y: &'a Table<'a>) -> Self {
        Self { weights: None, heaviest: 1.0, ..Self::screened(x, y, y) }
    }

    /// New rows, which have no y. They can only be screened.
    pub fn of_features(x: &'a Table<'a>, missing: Missing) -> Self {
        Self { drop_missing: missing.drops_rows(), ..Self::plain(x, x) }
    }

    /// Only some of the rows. Moments can be gathered from them.
    pub fn part(&self, picked: &'a [usize]) -> Self {
        let heaviest = if self.is_weighted() { 0.0 } else { self.heaviest };
        Self { picked: Some(picked), heaviest, ..*self }
    }

    /// Some rows that are known to count, with another y. They are for many fits, each with a unit
    /// of its own, so the weights are read as they came.
    pub fn counted(&self, picked: &'a [usize], y: &'a Table<'a>) -> Self {
        Self {
            y,
            drop_missing: false,
            groups: &[],
            times: None,
            weight_exponent: 0,
            ..self.part(picked)
        }
    }

    /// A run of the `counted` rows, as if they had come alone.
    pub fn within(&self, range: Range<usize>) -> Self {
        /// The weights are read onto the stack, so many at a time.
        const RUN: usize = 512;
        let run = Self { picked: self.picked.map(|picked| &picked[range]), ..*self };
        if !run.is_weighted() {
            return run;
        }
        let mut largest = 0.0f64;
        let mut buffer = [0.0; RUN];
        for range in chunks(run.len(), buffer.len()) {
            let weights = &mut buffer[..range.len()];
            run.read_weights(range, weights);
            largest = weights.iter().copied().fold(largest, f64::max);
        }
        run.in_units_of(largest)
    }

    /// The same rows with another X, if there is one.
    pub fn with_x(&self, x: Option<&'a Table<'a>>) -> Self {
        Self { x: x.unwrap_or(self.x), ..*self }
    }

    /// The same rows, with only the `numbers` of an X that also has these categories.
    pub fn without(&self, categories: &'a [Indicators<'a>], numbers: &'a Table<'a>) -> Self {
        let hides = self.drop_missing && !categories.is_empty();
        Self { x: numbers, hidden: if hides { categories } else { self.hidden }, ..*self }
    }

    pub fn drops_missing(&self) -> bool {
        self.drop_missing
    }

    /// Writes the slots of the rows from `first` on, counted within a `window`. Any outside it get its length.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn read_slots(
        &self,
        category: &Indicators,
        first: usize,
        window: Range<usize>,
        out: &mut [u32],
    ) {
        let start = window.start as u32;
        let outside = window.len() as u32;
        vectorised(
            #[inline(always)]
            || {
                if let Some(picked) = self.picked {
                    for (slot, &row) in out.iter_mut().zip(&picked[first..]) {
                        *slot = category.slot_of(row) as u32;
                    }
                } else {
                    category.read_slots(first, out);
                }
                for slot in out {
                    *slot = slot.wrapping_sub(start).min(outside);
                }
            },
        );
    }

    pub fn len(&self) -> usize {
        self.picked.map_or(self.y.rows(), <[usize]>::len)
    }

    /// Where one of these rows stands in the tables.
    #[inline]
    pub fn position(&self, row: usize) -> usize {
        self.picked.map_or(row, |picked| picked[row])
    }

    pub fn features(&self) -> usize {
        self.x.columns()
    }

    /// The features and then the targets.
    pub fn columns(&self) -> usize {
        self.x.columns() + self.y.columns()
    }

    pub fn is_weighted(&self) -> bool {
        self.weights.is_some()
    }

    /// Whether every row counts, and equally.
    pub fn is_plain(&self) -> bool {
        !self.drop_missing && !self.is_weighted()
    }

    /// The values themselves, if they are float64 and contiguous by column or by row.
    pub fn as_lines(&self) -> Option<Lines<'a>> {
        let (Storage::Dense(x), Storage::Dense(y), None) =
            (&self.x.storage, &self.y.storage, self.picked)
        else {
            return None;
        };
        let views = [x.as_floats()?, y.as_floats()?].concat();
        let columns = views.iter().flat_map(|view| {
            (0..view.ncols()).map(|j| view.index_axis_move(Axis(1), j).to_slice())
        });
        match (columns.collect(), &views[..]) {
            (Some(columns), _) => Some(Lines::Columns(columns)),
            (None, [x, y]) if y.ncols() == 1 => {
                Some(Lines::Rows { by_row: x.to_slice()?, last: y.to_slice()? })
            }
            _ => None,
        }
    }

    /// The table that holds a column of `[X y]`, and its place there.
    fn locate(&self, column: usize) -> (&Table<'a>, usize) {
        column.checked_sub(self.features()).map_or((self.x, column), |target| (self.y, target))
    }

    pub fn precision(&self, column: usize) -> Precision {
        let (table, place) = self.locate(column);
        table.precision(place)
    }

    /// Whether float64 may have left something out of these values of a column.
    pub fn has_long_values(&self, column: usize, rounded: &[f64]) -> bool {
        self.precision(column).may_have_rounded(rounded)
    }

    /// Writes what float64 left out of `rounded`, a column's values from row `first` on.
    pub fn read_low_words(&self, first: usize, column: usize, rounded: &[f64], out: &mut [f64]) {
        let (table, place) = self.locate(column);
        table.read_low_words(
            (first..self.len()).map(|row| self.position(row)),
            place,
            rounded,
            out,
        );
    }

    /// The same for every column of a block that was loaded about 0.
    pub fn read_all_low_words(&self, first: usize, high: &Block, low: &mut Block) {
        low.resize(high.rows());
        for j in 0..self.columns() {
            self.read_low_words(first, j, high.column(j + 1), low.column_mut(j + 1));
        }
    }

    fn read(&self, table: &Table, range: Range<usize>, origin: &[f64], out: ColumnsMut) {
        match self.picked {
            Some(picked) => table.read_picked(&picked[range], origin, out),
            None => table.read(range, 0, origin, out),
        }
    }

    pub fn label(&self, column: usize) -> String {
        let (x, own) = match (&self.x.encoding, column.checked_sub(self.features())) {
            (None, _) => (self.x, column),
            (Some(encoding), None) => (encoding.source, encoding.feature_of(column)),
            (Some(encoding), Some(target)) => (encoding.source, encoding.source.columns() + target),
        };
        column_label(own, x.columns(), x.labels.as_deref(), self.y.labels.as_deref())
    }

    /// A missing weight reads as 0; `new` has refused it unless such rows are dropped.
    pub(super) fn read_weights(&self, range: Range<usize>, out: &mut [f64]) {
        if let Some(weights) = self.weights {
            self.read(weights, range.clone(), &[0.0], ColumnsMut::single(out));
            let unit = 2f64.powi(-self.weight_exponent);
            // A row counts however light it is beside the others.
            let least = if self.weight_exponent > 0 { f64::MIN_POSITIVE } else { 0.0 };
            for weight in out.iter_mut() {
                *weight = if *weight > 0.0 { (*weight * unit).max(least) } else { 0.0 };
            }
        } else {
            out.fill(1.0);
        }
        let may_have_gaps = |labels: &&Table| labels.dictionary().is_none_or(|own| !own.is_full);
        for labels in self.groups.iter().filter(may_have_gaps) {
            let entries = labels.field(0).entries();
            let mut drop_gap = |i: usize, entry: Option<usize>| {
                out[i] =
                    if entry.is_some_and(|entry| entries[entry].is_some()) { out[i] } else { 0.0 };
            };
            match self.picked {
                Some(picked) => picked[range.clone()].iter().enumerate().for_each(|(i, &row)| {
                    labels.visit_labels(0, row..row + 1, |_, entry| drop_gap(i, entry));
                }),
                None => labels.visit_labels(0, range.clone(), |row, entry| {
                    drop_gap(row - range.start, entry);
                }),
            }
        }
        if let Some(times) = self.times {
            let mut values = vec![0.0; out.len()];
            self.read(times, range.clone(), &[0.0], ColumnsMut::single(&mut values));
            for (weight, time) in out.iter_mut().zip(values) {
                *weight = if time.is_nan() { 0.0 } else { *weight };
            }
        }
        for category in self.hidden {
            let gap = category.number(Slot::Gap);
            let mut slots = vec![0; out.len()];
            self.read_slots(category, range.start, 0..gap, &mut slots);
            for (weight, slot) in out.iter_mut().zip(slots) {
                *weight = if (slot as usize) < gap { *weight } else { 0.0 };
            }
        }
    }

    /// Fills `block` with the columns `[weight, X - origin, y - origin]` and counts the rows of
    /// positive weight. The others become zeros, but for infinities, which must show in the sums.
    pub fn load(&self, range: Range<usize>, origin: &[f64], block: &mut Block) -> usize {
        let len = range.len();
        let features = self.features();
        block.resize(len);
        self.read_weights(range.clone(), &mut block.column_mut(0)[..len]);
        self.read(self.x, range.clone(), &origin[..features], block.columns_from(1));
        self.read(self.y, range, &origin[features..], block.columns_from(1 + features));
        if self.is_plain() {
            return len;
        }
        vectorised(
            #[inline(always)]
            || {
                if self.drop_missing {
                    let (weights, columns) = block.split_first();
                    for column in columns {
                        for (weight, x) in weights.iter_mut().zip(column) {
                            *weight = if x.is_nan() { 0.0 } else { *weight };
                        }
                    }
                }
                let (weights, columns) = block.split_first();
                let live = weights.iter().filter(|&&weight| weight > 0.0).count();
                if live < len {
                    for column in columns {
                        for (&weight, x) in weights.iter().zip(column) {
                            *x = if weight > 0.0 || x.is_infinite() { *x } else { 0.0 };
                        }
                    }
                }
                live
            },
        )
    }

    /// Queues the rows that follow `range` for prefetching.
    pub fn prefetch_after(&self, range: &Range<usize>, ahead: &mut Prefetch) {
        ahead.clear();
        let next = range.end..self.len().min(range.end + range.len());
        if next.is_empty() {
            return;
        }
        if let Some(picked) = self.picked {
            if self.features() >= FEWEST_FEATURES_TO_PREFETCH && self.x.has_whole_rows() {
                picked[next].iter().rev().for_each(|&row| self.x.prefetch(row..row + 1, ahead));
            }
            return;
        }
        for table in [Some(self.y), self.weights, Some(self.x)].into_iter().flatten() {
            table.prefetch(next.clone(), ahead);
        }
    }

    /// Adds the codes of the same rows.
    pub fn prefetch_codes_after(
        &self,
        categories: &[Indicators],
        range: &Range<usize>,
        ahead: &mut Prefetch,
    ) {
        let next = range.end..self.len().min(range.end + range.len());
        if self.picked.is_none() {
            for category in categories {
                category.prefetch(next.clone(), ahead);
            }
        }
    }

    /// The weights of some rows, with 0 for those dropped. A bad value is an error that names it.
    pub fn screen(&self, range: Range<usize>) -> Result<Vec<f64>> {
        /// Looking into one row takes as long as looking for the gaps of so many, by column.
        const ROWS_PER_INSPECTION: usize = 32;

        let mut weights = vec![0.0; range.len()];
        let mut probes = vec![0.0; range.len()];
        self.read_weights(range.clone(), &mut weights);
        if self.picked.is_some() {
            probes.fill(f64::NAN);
        } else {
            // Zero times a value is NaN exactly when the value isn't finite.
            for table in [self.x, self.y] {
                let zeros = vec![0.0; table.columns()];
                table.add_row_sums(range.clone(), &zeros, &zeros, &mut probes);
            }
        }
        let doubtful =
            positions(probes.len(), |run| probes[run].iter().map(|probe| probe.is_nan()));
        let mut have_gaps = vec![false; range.len()];
        let are_marked = self.picked.is_none()
            && doubtful.len() > range.len() / ROWS_PER_INSPECTION
            && [self.x, self.y].iter().all(|table| table.mark_gaps(range.clone(), &mut have_gaps));
        for i in doubtful {
            let weight = &mut weights[i];
            let allow_gaps = self.drop_missing || *weight == 0.0;
            if are_marked && have_gaps[i] && allow_gaps {
                *weight = 0.0;
                continue;
            }
            let row = self.position(range.start + i);
            let has_gap = self.x.inspect_row("X", row, allow_gaps)?
                | self.y.inspect_row("y", row, allow_gaps)?;
            if has_gap || (*weight > 0.0 && self.x.inspect_levels(row)?) {
                *weight = 0.0;
            }
        }
        Ok(weights)
    }

    /// Like `screen`, for an X that still has its codes.
    pub fn screen_with_levels(&self, range: Range<usize>) -> Result<Vec<f64>> {
        let mut weights = self.screen(range.clone())?;
        let mut codes = vec![0.0; range.len()];
        for (j, dictionary) in self.x.dictionaries() {
            self.x.read_column(range.clone(), j, 0.0, &mut codes);
            for ((row, weight), &code) in range.clone().zip(&mut weights).zip(&codes) {
                if *weight > 0.0 && dictionary.place(code).is_none() {
                    self.x.inspect_row("X", row, self.drop_missing)?;
                    *weight = 0.0;
                }
            }
        }
        Ok(weights)
    }

    /// The chunks of a light pass.
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
        chunks(self.len(), self.x.chunk_rows())
    }

    /// Visits the stored values of one row: the features and then the targets.
    pub fn visit(&self, row: usize, scratch: &mut Vec<f64>, mut visit: impl FnMut(usize, f64)) {
        self.x.visit_row(self.position(row), scratch, &mut visit);
        self.y.visit_row(self.position(row), scratch, |t, y| visit(self.features() + t, y));
    }
}
