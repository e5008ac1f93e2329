//! The columns that many fits share.
//!
//! A fit may lack any level, even the baseline. So its sums and its estimates have a column for every
//! level, and only the result leaves the baselines out.

use std::ops::Range;

use crate::design::{Coding, Schema};
use crate::settings::Settings;

pub struct SharedColumns {
    /// Of the numbers, all the levels and the spares.
    pub width: usize,
    pub numbers: Vec<Number>,
    /// The last columns, which have no coefficient. Each fit needs them to fill its own gaps.
    pub spares: Vec<Number>,
    pub categories: Vec<Category>,
    /// The column of each coefficient.
    pub of_coefs: Vec<usize>,
    pub has_intercept: bool,
    /// Without an intercept, the columns of the levels that take its part, if any do.
    pub stand_in: Range<usize>,
}

/// A feature that is no category.
pub struct Number {
    pub feature: usize,
    pub column: usize,
    /// Among the coefficients.
    pub place: usize,
    /// Whether it has a level's or a gap's dummy as a factor. Where it is all zeros, a fit only lacks that level.
    pub has_level: bool,
}

pub struct Category {
    pub feature: usize,
    pub columns: Range<usize>,
    pub has_baseline: bool,
    /// Whether it stands after a formula's `|`, so that nobody asked for its coefficients.
    pub is_effect: bool,
    /// Whether its last level is that of the gaps.
    pub has_gap_level: bool,
}

impl SharedColumns {
    pub fn new(schema: &Schema, settings: &Settings) -> Self {
        let coded = Coding::new(schema, settings).layout();
        let mut placements = schema.categories().zip(&coded.categories).peekable();
        let mut all = Self {
            width: 0,
            numbers: Vec::new(),
            spares: Vec::new(),
            categories: Vec::new(),
            of_coefs: Vec::new(),
            has_intercept: settings.fit_intercept,
            stand_in: 0..0,
        };
        for feature in 0..schema.features.count - schema.spares() {
            let column = all.width;
            let Some(((_, levels), own)) = placements.next_if(|((j, _), _)| *j == feature) else {
                let has_level =
                    schema.expansion().is_some_and(|own| own.features[feature].has_level());
                all.numbers.push(Number { feature, column, place: all.of_coefs.len(), has_level });
                all.of_coefs.push(column);
                all.width += 1;
                continue;
            };
            all.width += own.levels.len();
            all.of_coefs.extend(all.width - own.coefs.len()..all.width);
            let columns = column..all.width;
            let has_baseline = own.has_baseline();
            if !has_baseline && settings.alpha_of(schema.term_of(feature)) == 0.0 {
                all.stand_in = columns.clone();
            }
            all.categories.push(Category {
                feature,
                columns,
                has_baseline,
                is_effect: schema.is_effect(feature),
                has_gap_level: levels.gap_level().is_some(),
            });
        }
        for feature in schema.features.count - schema.spares()..schema.features.count {
            all.spares.push(Number { feature, column: all.width, place: 0, has_level: false });
            all.width += 1;
        }
        all
    }

    /// Those that a state has as its numbers.
    pub fn in_state(&self) -> impl Iterator<Item = &Number> {
        self.numbers.iter().chain(&self.spares)
    }

    /// Those of all the categories.
    pub fn levels(&self) -> impl Iterator<Item = usize> {
        self.categories.iter().flat_map(|own| own.columns.clone())
    }

    /// The parameters of an unpenalised fit that has so many levels in all.
    pub fn parameters(&self, levels: usize) -> usize {
        let has_constant = self.has_intercept || !self.categories.is_empty();
        self.numbers.len()
            + usize::from(has_constant)
            + levels.saturating_sub(self.categories.len())
    }
}
