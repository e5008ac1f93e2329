//! Rows as the covariance sees them: from its centre, and with any eliminated effects taken out.

use std::ops::Range;

use super::covariance::{Covariance, Entries};
use crate::design::Coding;
use crate::error::Result;
use crate::kernels::{TwoWord, TwoWordVec, TwoWords, Workers, chunks};
use crate::settings::Unseen;
use crate::table::{Indicators, Rows, Table};

/// Where a residual's terms are this many times its size, float64 leaves it under 11 digits.
const MOST_CANCELLATION: f64 = 1e5;
/// The values of a chunk of rows, which then stay in the second-level cache.
const CHUNK_ENTRIES: usize = 1 << 15;
/// A chunk's products cost the square of its width, which so many rows outweigh.
const MOST_LEAST_ROWS: usize = 1024;

pub struct Design<'a> {
    pub covariance: &'a Covariance,
    pub source: &'a Table<'a>,
    kept: Option<Table<'a>>,
    /// Of every category, with their levels numbered as the state's.
    pub categories: Vec<Indicators<'a>>,
}

/// A run of rows.
pub struct LevelledRows {
    pub rows: Range<usize>,
    /// Their levels in each eliminated category, in the network's order.
    pub levels: Vec<Vec<u32>>,
}

/// One row, or a blend of levels with one row's numbers.
pub struct Observation {
    /// Of the kept columns.
    pub values: TwoWordVec,
    /// Of the eliminated levels.
    pub dummies: Entries,
}

/// What it takes to work out one target's residuals.
pub struct TargetLine<'a> {
    target: usize,
    pub coef: &'a TwoWordVec,
    opposite: TwoWordVec,
    /// For each eliminated level.
    pub effects: &'a TwoWordVec,
    cancels: bool,
}

impl Covariance {
    pub fn predictor(&self, target: usize) -> TargetLine<'_> {
        let optimum = self.optimum(target);
        let coef = &optimum.coef;
        let terms = self.over_terms(target, |j| self.total_norm(j));

        TargetLine {
            target,
            coef,
            opposite: coef.iter().map(|coef| -coef).collect(),
            effects: self.effects(target),
            cancels: terms > MOST_CANCELLATION * optimum.left.sqrt(),
        }
    }

    pub fn centred_point(&self, point: &Observation) -> TwoWordVec {
        let centre = &self.gram().centre;
        let centred = |(j, value): (usize, TwoWord)| {
            value - centre.get(j) - self.effect_on(j, &point.dummies)
        };
        point.values.iter().enumerate().map(centred).collect()
    }

    pub fn prediction_at(&self, point: &Observation, target: usize) -> TwoWord {
        let column = self.gram().size() + target;
        let expected = self.gram().centre.get(column) + self.effect_on(column, &point.dummies);
        expected + self.optimum(target).coef.dot(&self.centred_point(point))
    }

    /// For a weight of 1.
    pub fn leverage_at(&self, point: &Observation, workers: &Workers) -> Result<f64> {
        let centred = self.centred_point(point);
        let whitened = self.inverse.whiten(|j| centred.get(j));
        let of_levels = match self.elimination() {
            Some(elimination) => elimination.network.leverage_of(&point.dummies, workers)?,
            None => self.baseline.unit_error.powi(2),
        };
        Ok(of_levels + whitened.dot(&whitened).hi)
    }
}

/// NaN for a row that has no level.
fn effect(effects: &TwoWordVec, level: u32) -> TwoWord {
    if (level as usize) < effects.len() { effects.get(level as usize) } else { f64::NAN.into() }
}

impl LevelledRows {
    /// Takes from each row's value a `constant` and the effects of its levels, in two words.
    pub fn subtract_exactly(
        &self,
        constant: TwoWord,
        effects: &TwoWordVec,
        values: &mut TwoWordVec,
    ) {
        let mut terms =
            TwoWords { hi: vec![constant.hi; values.len()], lo: vec![constant.lo; values.len()] };
        values.subtract(&terms);
        for levels in &self.levels {
            terms.assign(levels.iter().map(|&level| effect(effects, level)));
            values.subtract(&terms);
        }
    }

    /// Adds to each row's value `sign` times the effects of its levels.
    pub fn add_effects(&self, sign: f64, effects: &[f64], values: &mut [f64]) {
        for levels in &self.levels {
            for (value, &level) in values.iter_mut().zip(levels) {
                *value += sign * effects.get(level as usize).unwrap_or(&f64::NAN);
            }
        }
    }

    pub fn dummies(&self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.levels.iter().map(move |levels| (levels[i] as usize, 1.0))
    }
}

impl<'a> Design<'a> {
    pub fn new(
        covariance: &'a Covariance,
        coding: &Coding,
        x: &'a Table<'a>,
        unseen: Unseen,
    ) -> Result<Self> {
        let kept = coding.omitting(&covariance.roles().eliminated);
        Ok(Self {
            covariance,
            source: x,

            kept: kept.encode(x, unseen, covariance.means.rounded())?,
            categories: coding.by_level(x, unseen),
        })
    }

    /// With a column for each coefficient that is kept.
    pub fn x(&self) -> &Table<'a> {
        self.kept.as_ref().unwrap_or(self.source)
    }

    /// The entries of a centred row.
    pub fn size(&self) -> usize {
        1 + self.x().columns()
    }

    /// Chunks of at least `least` rows.
    pub fn chunks(
        &self,
        least: usize,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
        chunks(self.source.rows(), self.chunk_rows().max(least))
    }

    pub fn chunk_rows(&self) -> usize {
        let in_cache = CHUNK_ENTRIES / (self.size() + self.covariance.state().targets() - 1);
        in_cache.max(MOST_LEAST_ROWS.min(2 * self.size()))
    }

    /// A span's levels in every category, in X's order.
    pub fn all_levels(&self, span: LevelledRows) -> Result<Vec<Vec<u32>>> {
        let mut all = vec![Vec::new(); self.categories.len()];
        let members = self.covariance.members().iter();
        members.zip(span.levels).for_each(|(member, levels)| all[member.category] = levels);
        for (levels, category) in
            all.iter_mut().zip(&self.categories).filter(|(own, _)| own.is_empty())
        {
            *levels = category.columns_of_rows(span.rows.clone())?;
        }
        Ok(all)
    }

    pub fn span(&self, rows: Range<usize>) -> Result<LevelledRows> {
        let members = self.covariance.members().iter();
        let levels = members.map(|own| self.categories[own.category].columns_of_rows(rows.clone()));
        Ok(LevelledRows { levels: levels.collect::<Result<_>>()?, rows })
    }

    /// They mean nothing in the rows that have a gap.
    pub fn residuals(&self, predictor: &TargetLine, y: &Table, span: &LevelledRows) -> Vec<f64> {
        let TargetLine { target, coef, opposite, effects, cancels } = predictor;
        let x = self.x();
        let rows = || span.rows.clone();
        let centre = &self.covariance.gram().centre;
        let at_centre = centre.get(x.columns() + target);
        if *cancels {
            let mut exact = TwoWordVec::default();
            y.read_exactly(rows(), *target, &mut exact);
            let columns: Vec<_> = (0..x.columns()).collect();
            x.add_exact_row_sums(rows(), &columns, opposite, &mut exact);
            span.subtract_exactly(at_centre - coef.dot(centre), effects, &mut exact);
            return exact.hi;
        }
        let mut residuals = vec![0.0; span.rows.len()];
        y.read_column(rows(), *target, at_centre.hi, &mut residuals);
        // A working fit has no coefficients.
        if coef.rounded().iter().any(|&own| own != 0.0) {
            x.add_row_sums(rows(), &centre.hi[..x.columns()], opposite.rounded(), &mut residuals);
        }
        let low = at_centre.lo - crate::kernels::dot(coef.rounded(), &centre.lo[..x.columns()]);
        for residual in &mut residuals {
            *residual -= low;
        }
        span.add_effects(-1.0, effects.rounded(), &mut residuals);
        residuals
    }

    /// The rows' weights in the covariance's unit, with 0 for those that don't count. The rows
    /// that the fit itself read have been checked.
    pub fn weights(&self, rows: &Rows, range: Range<usize>, is_checked: bool) -> Result<Vec<f64>> {
        let unit =
            2f64.powi(rows.weight_exponent - self.covariance.state().numbers.weight_exponent);
        if is_checked && rows.is_plain() {
            return Ok(vec![unit; range.len()]);
        }
        Ok(rows.screen(range)?.into_iter().map(|weight| weight * unit).collect())
    }

    /// A row's level in every category. The row must count.
    pub fn levels_of(&self, row: usize) -> impl Iterator<Item = usize> {
        self.categories.iter().map(move |category| category.columns.start + category.slot_of(row))
    }

    /// A level that has no other row than this one, whose weight is given.
    pub fn singleton_level(&self, row: usize, weight: f64) -> Option<usize> {
        /// Two words leave less than this of a level's weight.
        const ROUNDING: f64 = 1e-25;

        let weights = &self.covariance.state().levels.weights;
        let is_alone = |&level: &usize| {
            level < weights.len() && (weights.get(level) - weight).hi.abs() <= ROUNDING * weight
        };
        self.levels_of(row).find(is_alone)
    }
}
