//! A table with each category's codes in the shape of dummy columns.

use std::ops::Range;

use super::indicators::{Indicators, Slot};
use super::labels::{label_or_number, name_or_number};
use super::{Dense, Encoding, Sparse, Storage, Table};
use crate::error::{Error, Result};
use crate::kernels::Precision;
use crate::settings::Missing;

impl<'a> Table<'a> {
    /// This table without its spares, and with the dummies in place of their codes. They must be in order.
    pub(crate) fn encoded(&'a self, categories: Vec<Indicators<'a>>) -> Result<Self> {
        let features = self.columns() - self.spares;
        let width =
            features - categories.len() + categories.iter().map(|c| c.columns.len()).sum::<usize>();
        let mut places = Vec::with_capacity(features);
        let mut upcoming = categories.iter().peekable();
        let mut next = 0;
        for feature in 0..features {
            let category = upcoming.next_if(|category| category.feature == feature);
            places.push(category.is_none().then_some(next));
            next = category.map_or(next + 1, |category| category.columns.end);
        }
        let storage = match &self.storage {
            Storage::Dense(dense) => {
                let mut encoded = Dense::of_height(self.rows());
                let mut done = 0;
                for category in &categories {
                    encoded.push_columns_of(dense, done..category.feature);
                    encoded.push_cells(
                        Box::new(category.clone()),
                        (self.rows(), category.columns.len()),
                        Precision::of::<u8>(),
                    );
                    done = category.feature + 1;
                }
                encoded.push_columns_of(dense, done..features);
                Storage::Dense(encoded)
            }
            Storage::Sparse(sparse) => {
                Storage::Sparse(encode_sparse(sparse, &places, &categories, width)?)
            }
        };
        let encoding =
            Encoding { source: self, categories, numbers: places.into_iter().flatten().collect() };
        Ok(Self { encoding: Some(encoding), ..Self::of(storage) })
    }

    /// Each category of an encoded table, with the levels of them all numbered in one run.
    pub(crate) fn categories_by_level(&self) -> Vec<Indicators<'a>> {
        let mut first = 0;
        let by_level = |category: &Indicators<'a>| {
            first += category.levels();
            category.by_level(first - category.levels())
        };
        self.encoding.iter().flat_map(|encoding| &encoding.categories).map(by_level).collect()
    }

    /// The columns of an encoded table that are no dummies, and then the spares, with their labels.
    pub(crate) fn numbers(&self) -> Result<Option<Table<'a>>> {
        let Some(encoding) = &self.encoding else { return Ok(None) };
        let source = encoding.source;
        let fitted = encoding.numbers.iter().map(|&j| encoding.feature_of(j));
        let features: Vec<_> =
            fitted.chain(source.columns() - source.spares..source.columns()).collect();
        let label = |&j: &usize| label_or_number(source.labels.as_deref(), j);
        let labels = Some(features.iter().map(label).collect());
        Ok(Some(Table { labels, ..source.of_columns(&features)? }))
    }

    /// A value of X that isn't finite shows in the prediction, so X needs no pass of its own.
    pub(crate) fn check_predictions(
        &self,
        rows: Range<usize>,
        predicted: &[f64],
        missing: Missing,
    ) -> Result<()> {
        if predicted.iter().fold(true, |finite, y| finite & y.is_finite()) {
            return Ok(());
        }
        for (row, _) in rows.zip(predicted).filter(|(_, y)| !y.is_finite()) {
            if !self.inspect_row("X", row, missing.drops_rows())? && !self.inspect_levels(row)? {
                return Err(Error::Overflow { row });
            }
        }
        Ok(())
    }

    /// Visits each `(row within rows, column, value - origin)`, but for the zeros that are not stored.
    pub(crate) fn visit_entries(
        &self,
        rows: Range<usize>,
        origin: &[f64],
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let mut is_filled: Vec<_> = origin.iter().map(|&origin| origin != 0.0).collect();
        match (&self.storage, &self.encoding) {
            (Storage::Sparse(sparse), _) => {
                for (i, row) in rows.clone().enumerate() {
                    sparse
                        .row(row)
                        .filter(|&(j, _)| !is_filled[j])
                        .for_each(|(j, x)| visit(i, j, x));
                }
            }
            (_, Some(Encoding { categories, numbers, .. })) => {
                for &j in numbers {
                    is_filled[j] = true;
                }
                for category in categories.iter().filter(|own| !own.columns.is_empty()) {
                    let first = category.columns.start;
                    let is_filled = &is_filled[category.columns.clone()];
                    category.visit(rows.clone(), |i, slot| match is_filled.get(slot) {
                        Some(false) => visit(i, first + slot, 1.0),
                        None if slot > is_filled.len() => category.entries(slot, |j, x| {
                            if !is_filled[j] {
                                visit(i, first + j, x);
                            }
                        }),
                        _ => {}
                    });
                }
            }
            _ => is_filled.fill(true),
        }
        let mut values = vec![0.0; rows.len()];
        for j in (0..origin.len()).filter(|&j| is_filled[j]) {
            self.read_column(rows.clone(), j, origin[j], &mut values);
            values.iter().enumerate().for_each(|(i, &x)| visit(i, j, x));
        }
    }

    pub(crate) fn unseen_level(&self, row: usize, column: usize) -> Error {
        let level = self.label_at(row, column).unwrap_or_default().into();
        Error::UnseenLevel { column: name_or_number(self.labels.as_deref(), column), level, row }
    }

    /// For a row with no missing value: whether a level of it is unknown. That is an error, unless
    /// such levels were to give NaN.
    pub(crate) fn inspect_levels(&self, row: usize) -> Result<bool> {
        let Some(Encoding { source, categories, .. }) = &self.encoding else { return Ok(false) };
        for category in categories {
            if category.slot_of(row) == category.number(Slot::Unseen) {
                return Err(source.unseen_level(row, category.feature));
            }
        }
        Ok(categories.iter().any(|category| category.slot_of(row) == category.number(Slot::Gap)))
    }
}

fn encode_sparse(
    codes: &Sparse,
    places: &[Option<usize>],
    categories: &[Indicators],
    width: usize,
) -> Result<Sparse<'static>> {
    let mut epsilons = vec![0.0; width];
    for (feature, place) in places.iter().enumerate() {
        place.inspect(|&j| epsilons[j] = codes.epsilon(feature));
    }
    Sparse::from_entries((codes.shape.0, width), epsilons, |visit| {
        for i in 0..codes.shape.0 {
            codes
                .row(i)
                .filter_map(|(feature, x)| places[feature].zip(Some(x)))
                .for_each(|(j, x)| visit(i, j, x));
        }
        for category in categories {
            category.visit(0..codes.shape.0, |i, slot| {
                if slot >= category.number(Slot::Gap) {
                    visit(i, 0, f64::NAN);
                } else {
                    category.entries(slot, |j, x| visit(i, category.columns.start + j, x));
                }
            });
        }
        Ok(())
    })
}
