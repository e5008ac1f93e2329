//! Rows as the covariance sees them: from its centre, and with any absorbed effects taken out.

use std::ops::Range;

use faer::{Mat, MatRef};
use ndarray::Array2;

use super::Covariance;
use crate::data::{Indicators, Rows, Table};
use crate::error::Result;
use crate::kernels::{ColumnsMut, TwoWord, TwoWordVec, Workers, chunks, vectorised};
use crate::model::Model;
use crate::settings::Unseen;

/// Where a residual's terms are this many times its size, float64 leaves it under 11 digits.
const MOST_CANCELLATION: f64 = 1e5;
/// The values of a chunk of rows, which then stay in the second-level cache.
const CHUNK_ENTRIES: usize = 1 << 15;

pub struct Design<'a> {
    pub covariance: &'a Covariance,
    pub source: &'a Table<'a>,
    encoded: Option<Table<'a>>,
    /// Of the absorbed categories, in their network's order.
    levels: Vec<Indicators<'a>>,
}

/// One target's best fit.
pub struct Line {
    target: usize,
    pub coef: TwoWordVec,
    /// For each absorbed level.
    effects: TwoWordVec,
    cancels: bool,
}

impl Covariance {
    pub fn line(&self, target: usize) -> Line {
        let coef = self.best_coef(target);
        let norm = |j: usize| self.gram.norm(j).max(self.spreads[j].sqrt());
        let terms: f64 = coef.rounded().iter().enumerate().map(|(j, c)| c.abs() * norm(j)).sum();
        let cancels =
            terms + norm(coef.len() + target) > MOST_CANCELLATION * self.squares(target).1.sqrt();
        let effects = self.absorbed.as_ref().map(|own| own.effects_given(coef.iter(), target));
        Line { target, coef, effects: effects.unwrap_or_default(), cancels }
    }
}

impl Model {
    pub(super) fn design_for<'a>(
        &self,
        covariance: &'a Covariance,
        x: &'a Table<'a>,
        unseen: Unseen,
    ) -> Result<Design<'a>> {
        let schema = &self.learned()?.schema;
        let encoded = schema.kept(&self.settings).encode(x, unseen, covariance.means.rounded())?;
        let mut levels: Vec<Indicators> = Vec::new();
        if let Some(absorbed) = &covariance.absorbed {
            let all = schema.every_level().own_indicators(x);
            let find = |span: &Range<usize>| {
                all.iter().find(|category| category.columns == *span).cloned()
            };
            levels.extend(absorbed.network.categories.iter().filter_map(find));
        }
        Ok(Design { covariance, source: x, encoded, levels })
    }
}

/// NaN for a row that has no level.
fn effect(effects: &TwoWordVec, level: u32) -> TwoWord {
    if (level as usize) < effects.len() { effects.get(level as usize) } else { f64::NAN.into() }
}

impl<'a> Design<'a> {
    /// With a column for each coefficient that is not absorbed.
    pub fn x(&self) -> &Table<'a> {
        self.encoded.as_ref().unwrap_or(self.source)
    }

    /// Chunks of at least `least` rows.
    pub fn chunks(
        &self,
        least: usize,
    ) -> impl ExactSizeIterator<Item = Range<usize>> + Send + use<> {
        let width = self.x().columns() + 1;
        chunks(self.source.rows(), (CHUNK_ENTRIES / width).max(2 * width.min(512)).max(least))
    }

    fn levels_of(&self, rows: &Range<usize>) -> Result<Vec<Vec<u32>>> {
        self.levels.iter().map(|category| category.columns_of_rows(rows.clone())).collect()
    }

    /// `[1, x - centre]` less the absorbed effects, with a column for each row.
    pub fn centred(&self, rows: Range<usize>, centre: &TwoWordVec) -> Result<Array2<f64>> {
        let (x, stride) = (self.x(), rows.len());
        let mut values = vec![0.0; (x.columns() + 1) * stride];
        let (ones, columns) = values.split_at_mut(stride);
        ones.fill(1.0);
        x.read(rows.clone(), 0, &centre.hi[..x.columns()], ColumnsMut { values: columns, stride });
        let (levels, mut exact) = (self.levels_of(&rows)?, TwoWordVec::default());
        for (j, column) in columns.chunks_mut(stride.max(1)).enumerate() {
            if let Some(absorbed) = self.covariance.absorbed.as_ref().filter(|own| !own.is_clear) {
                x.read_exactly(rows.clone(), j, &mut exact);
                for (i, out) in column.iter_mut().enumerate().filter(|(_, out)| !out.is_nan()) {
                    let effects = levels.iter().map(|own| effect(&absorbed.effects[j], own[i]));
                    *out = (exact.get(i) - centre.get(j) - effects.sum::<TwoWord>()).hi;
                }
                continue;
            }
            // Unless the column has a large offset, this is below its values' own rounding.
            let low = centre.lo[j];
            let spread = self.covariance.gram.norm(j).min(self.covariance.spreads[j].sqrt());
            if low.abs() * self.covariance.gram.weight.hi.sqrt() > f64::EPSILON * spread {
                vectorised(
                    #[inline(always)]
                    || column.iter_mut().for_each(|x| *x -= low),
                );
            }
            if let Some(absorbed) = &self.covariance.absorbed {
                subtract_effects(&absorbed.effects[j], &levels, column);
            }
        }
        Ok(Array2::from_shape_vec((x.columns() + 1, stride), values).expect("it was sized so"))
    }

    /// Takes from `values` the absorbed levels' part of the predictions.
    pub fn subtract_levels(
        &self,
        line: &Line,
        rows: &Range<usize>,
        values: &mut [f64],
    ) -> Result<()> {
        subtract_effects(&line.effects, &self.levels_of(rows)?, values);
        Ok(())
    }

    /// They mean nothing in the rows that have a gap.
    pub fn residuals(&self, line: &Line, y: &Table, rows: Range<usize>) -> Result<Vec<f64>> {
        let (x, centre) = (self.x(), &self.covariance.gram.centre);
        let at_centre = centre.get(x.columns() + line.target);
        let opposite: TwoWordVec = line.coef.iter().map(|coef| -coef).collect();
        if line.cancels {
            let (mut exact, levels) = (TwoWordVec::default(), self.levels_of(&rows)?);
            y.read_exactly(rows.clone(), line.target, &mut exact);
            x.add_exact_row_sums(
                rows,
                &(0..x.columns()).collect::<Vec<_>>(),
                &opposite,
                &mut exact,
            );
            let at_zero = at_centre - line.coef.dot(centre);
            let effects =
                |i: usize| levels.iter().map(|own| effect(&line.effects, own[i])).sum::<TwoWord>();
            return Ok(exact
                .iter()
                .enumerate()
                .map(|(i, rest)| (rest - at_zero - effects(i)).hi)
                .collect());
        }
        let (mut residuals, origin) = (vec![0.0; rows.len()], &centre.hi[..x.columns()]);
        y.read_column(rows.clone(), line.target, at_centre.hi, &mut residuals);
        x.add_row_sums(rows.clone(), origin, opposite.rounded(), &mut residuals);
        let low = at_centre.lo
            - line.coef.rounded().iter().zip(&centre.lo).map(|(c, lo)| c * lo).sum::<f64>();
        for residual in &mut residuals {
            *residual -= low;
        }
        self.subtract_levels(line, &rows, &mut residuals)?;
        Ok(residuals)
    }

    /// The rows' weights in the covariance's unit, with 0 for those that don't count. The rows
    /// that the fit itself read have been checked.
    pub fn weights(&self, rows: &Rows, range: Range<usize>, is_checked: bool) -> Result<Vec<f64>> {
        let unit = 2f64.powi(rows.weight_exponent - self.covariance.weight_exponent);
        if is_checked && rows.is_plain() {
            return Ok(vec![unit; range.len()]);
        }
        Ok(rows.screen(range)?.into_iter().map(|weight| weight * unit).collect())
    }

    /// The whitened rows, and their leverages for a weight of 1. Among many absorbed levels, each
    /// row may cost a solve.
    pub fn leverages(&self, rows: Range<usize>, workers: &Workers) -> Result<(Mat<f64>, Vec<f64>)> {
        let (covariance, centred) =
            (self.covariance, self.centred(rows.clone(), &self.covariance.gram.centre)?);
        let values = centred.as_slice().unwrap_or_default();
        let whitened = covariance.whitened_rows(MatRef::from_row_major_slice(
            values,
            centred.nrows(),
            rows.len(),
        ));
        let (levels, of_levels, mut own) =
            (self.levels_of(&rows)?, covariance.level_leverage(workers)?, Vec::new());
        let leverage = |i: usize| {
            own.clear();
            own.extend(levels.iter().map(|levels| levels[i] as usize));
            let constant = match (&covariance.absorbed, of_levels) {
                (None, _) => whitened[(0, i)].powi(2),
                (Some(absorbed), _)
                    if own.iter().any(|&level| level >= absorbed.network.state.width()) =>
                {
                    f64::NAN
                }
                (Some(absorbed), Some(leverage)) => leverage.of(&absorbed.network, &own),
                (Some(absorbed), None) => absorbed.network.leverage_of(&own, workers)?,
            };
            let entry = |j: usize| {
                let (x, centre) = (centred[(1 + j, i)], covariance.gram.centre.hi[j]);
                // An exact entry is still rounded on its way to a step.
                (x, self.x().precision(j).epsilon.max(f64::EPSILON) * (x + centre).abs())
            };
            let features = whitened.col(i).subrows(1, whitened.nrows() - 1);
            Ok(constant + covariance.if_seen(features.iter().map(|z| z * z).sum(), entry))
        };
        let leverages = (0..rows.len()).map(leverage).collect::<Result<_>>()?;
        Ok((whitened, leverages))
    }
}

fn subtract_effects(effects: &TwoWordVec, levels: &[Vec<u32>], values: &mut [f64]) {
    for levels in levels {
        for (value, &level) in values.iter_mut().zip(levels) {
            *value -= effects.hi.get(level as usize).unwrap_or(&f64::NAN);
        }
    }
}
