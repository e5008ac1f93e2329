//! The rows of a batch that has few for each of its levels.
//!
//! They take less memory than its state would, and many such batches are summed sooner together.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut1, s};

use super::passes::for_blocks;
use super::{Moments, State};
use crate::error::{Result, require_memory, reserve};
use crate::kernels::{Cell, Workers, contiguous};
use crate::table::{Dense, Indicators, NO_KEY, Rows, Slot, Table};

/// A row takes one word for each column, and a level's sums take two.
const MOST_ROWS_PER_LEVEL: usize = 2;
const BLOCK_ROWS: usize = 256;

pub struct ShortBatch {
    /// These are gathered at once, so that a bad value is refused with its own batch.
    pub numbers: Moments,
    /// A row for each of their columns. Rows that don't count have zeros.
    values: Array2<f64>,
    /// Empty if every row counts equally.
    weights: Vec<f64>,
    /// For each category, the serial number of each row's level.
    serials: Array2<u32>,
}

impl ShortBatch {
    /// X must be encoded. `serials` are those of each category's levels. `None` if the rows are too
    /// many, if none counts, or if a value has more digits than a float64.
    pub fn of(rows: &Rows, serials: &[Arc<[u32]>], workers: &Workers) -> Result<Option<Self>> {
        let len = rows.len();
        if len > MOST_ROWS_PER_LEVEL * serials.iter().map(|own| own.len()).sum::<usize>() {
            return Ok(None);
        }
        let (Some(table), Some(encoding)) = (rows.x.numbers()?, &rows.x.encoding) else {
            return Ok(None);
        };
        let own = &rows.without(&encoding.categories, &table);
        require_memory(size_of::<f64>() * len * (1 + own.columns() + serials.len()))?;

        let mut values = Array2::zeros((own.columns(), len));
        let mut weights = Vec::new();
        for_blocks(
            own,
            0..len,
            BLOCK_ROWS,
            &vec![0.0; own.columns()],
            workers,
            |first, block, _| {
                let count = BLOCK_ROWS.min(len - first);
                values
                    .slice_mut(s![.., first..first + count])
                    .assign(&block.by_column().slice(s![1.., ..count]));
                if !own.is_plain() {
                    weights.extend(&block.column(0)[..count]);
                }
            },
        )?;
        if (0..own.columns()).any(|j| own.has_long_values(j, contiguous(values.row(j)))) {
            return Ok(None);
        }

        let mut by_row = Array2::zeros((serials.len(), len));
        let runs = by_row.rows_mut().into_iter().filter_map(ArrayViewMut1::into_slice);
        for ((category, serials), out) in rows.x.categories_by_level().iter().zip(serials).zip(runs)
        {
            rows.read_slots(category, 0, 0..serials.len(), out);
            for slot in out {
                *slot = *serials.get(*slot as usize).unwrap_or(&NO_KEY);
            }
        }
        let numbers = Moments::gather_exactly(own, workers)?;
        Ok(numbers.map(|numbers| Self { numbers, values, weights, serials: by_row }))
    }

    /// Beside its moments.
    pub fn bytes(&self) -> usize {
        size_of::<f64>() * (self.values.len() + self.weights.len())
            + size_of::<u32>() * self.serials.len()
    }

    /// That of some batches, at least one. `places` has each category's levels by serial number,
    /// counted within it.
    pub fn state_of(
        batches: &[&Self],
        categories: &[Range<usize>],
        places: &[Vec<usize>],
        workers: &Workers,
    ) -> Result<State> {
        let mut numbers = batches[0].numbers.clone();
        for batch in &batches[1..] {
            workers.check()?;
            numbers.merge(&batch.numbers);
        }
        let features = numbers.features();
        let x = stacked(batches.iter().map(|own| own.values.slice(s![..features, ..])))?;
        let y = stacked(batches.iter().map(|own| own.values.slice(s![features.., ..])))?;
        let codes = stacked(batches.iter().map(|own| own.serials.view()))?;
        let weights = weights_of(batches, numbers.weight_exponent)?;
        let weights = Table::from(&weights[..]);
        let rows = if weights.rows() == 0 {
            Rows::plain(&x, &y)
        } else {
            Rows::screened(&x, &y, &weights)
        };
        let indicators = |(j, levels): (usize, &Range<usize>)| {
            Indicators::new(
                &codes,
                j,
                levels.clone(),
                0,
                places[j].iter().map(|&place| Slot::Column(place)),
                &[],
            )
        };
        let categories: Vec<_> = categories.iter().enumerate().map(indicators).collect();
        State::with_levels(numbers, &rows, &categories, None, true, workers)
    }
}

/// One table of some batches' columns, which each holds as rows.
fn stacked<'a, T: Cell>(batches: impl Iterator<Item = ArrayView2<'a, T>>) -> Result<Table<'a>> {
    let mut dense = Dense::default();
    batches.for_each(|columns| dense.push(columns.reversed_axes(), true));
    dense.try_into()
}

/// In units of 2 to the power of `exponent`. There are none if every row counts equally.
fn weights_of(batches: &[&ShortBatch], exponent: i32) -> Result<Vec<f64>> {
    let mut all = Vec::new();
    if batches.iter().all(|batch| batch.weights.is_empty()) {
        return Ok(all);
    }
    reserve(&mut all, batches.iter().map(|batch| batch.values.ncols()).sum())?;
    for batch in batches {
        let unit = 2f64.powi(batch.numbers.weight_exponent - exponent);
        // A row counts however light it is beside the others.
        let scaled =
            |weight: f64| if weight > 0.0 { (weight * unit).max(f64::MIN_POSITIVE) } else { 0.0 };
        all.extend(
            (0..batch.values.ncols()).map(|row| scaled(*batch.weights.get(row).unwrap_or(&1.0))),
        );
    }
    Ok(all)
}
