//! The columns that many fits share.
//!
//! A fit may lack any level, even the baseline. So its sums and its estimates have a column for every
//! level, and only the result leaves the baselines out.

use std::ops::Range;

use crate::design::{Coding, Schema};
use crate::settings::Settings;

pub struct Columns {
    /// Of the numbers and all the levels.
    pub width: usize,
    pub numbers: Vec<Number>,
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
}

pub struct Category {
    pub feature: usize,
    pub columns: Range<usize>,
    pub has_baseline: bool,
}

impl Columns {
    pub fn new(schema: &Schema, settings: &Settings) -> Self {
        let coded = Coding::new(schema, settings).layout();
        let mut placements = schema.categories().zip(&coded.categories).peekable();
        let mut all = Self {
            width: 0,
            numbers: Vec::new(),
            categories: Vec::new(),
            of_coefs: Vec::new(),
            has_intercept: settings.fit_intercept,
            stand_in: 0..0,
        };
        for feature in 0..schema.features.count {
            let column = all.width;
            let Some((_, own)) = placements.next_if(|((j, _), _)| *j == feature) else {
                all.numbers.push(Number { feature, column, place: all.of_coefs.len() });
                all.of_coefs.push(column);
                all.width += 1;
                continue;
            };
            all.width += own.levels.len();
            all.of_coefs.extend(all.width - own.coefs.len()..all.width);
            let columns = column..all.width;
            let has_baseline = own.has_baseline();
            if !has_baseline && settings.alpha_of(feature) == 0.0 {
                all.stand_in = columns.clone();
            }
            all.categories.push(Category { feature, columns, has_baseline });
        }
        all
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
