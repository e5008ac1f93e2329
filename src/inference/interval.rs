//! Intervals for new rows.

use faer::Mat;

use super::covariance::{Covariance, Entries};
use super::design::{Design, LevelledRows, Observation};
use super::errors::{Errors, Inference};
use super::forgetting::AgedLevels;
use crate::error::{Error, Result};
use crate::kernels::{TwoWordVec, Workers};
use crate::settings::{Cov, Reading};
use crate::solve::Line;
use crate::table::{Slot, Table, WeightExtremes, listing};

const WHAT: &str = "predict_interval";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum IntervalKind {
    /// For a new observation.
    Prediction,
    /// For the mean.
    Confidence,
}

/// The t for which P(|T| ≤ t) is `coverage`.
pub fn critical_t(coverage: f64, df: f64) -> Result<f64> {
    check_coverage(coverage).map(|()| crate::kernels::critical_t(coverage, df))
}

pub fn check_coverage(coverage: f64) -> Result<()> {
    if coverage > 0.0 && coverage < 0.5 {
        let meant = format!("{:.12}", 1.0 - coverage);
        let expected = format!(
            "the interval's coverage, from 0.5 up to 1 (statsmodels' alpha={coverage} is level={})",
            meant.trim_end_matches('0')
        );
        return Err(Error::setting("level", coverage, expected));
    }
    if !(0.5..1.0).contains(&coverage) {
        return Err(Error::setting("level", coverage, "from 0.5 up to 1, such as 0.95"));
    }
    Ok(())
}

/// Refuses to go without weights after a weighted fit.
pub fn require_weights(
    covariance: &Covariance,
    weights: Option<&Table>,
    expected: &str,
) -> Result<()> {
    if covariance.is_weighted() && weights.is_none() {
        return Err(Error::setting("sample_weight", format_args!("None"), expected));
    }
    Ok(())
}

/// A point's prediction as a combination of the coefficients.
fn as_combination(covariance: &Covariance, point: &Observation) -> Entries {
    let mut line =
        covariance.reduction.scattered(&Line { coef: point.values.clone(), intercept: 1.0.into() });
    for &(level, entry) in &point.dummies {
        let own =
            &covariance.roles().layout.categories[covariance.state().levels.category_of(level)];
        let place = own.coefs.clone().nth_back(own.levels.end - 1 - level);
        place.inspect(|&place| line.coef.hi[place] = entry);
    }
    covariance.entries_of(&line)
}

impl Design<'_> {
    /// A new level stands for all its category's levels, by their shares. `None` if one has a gap.
    fn point(&self, row: usize) -> Option<Observation> {
        let state = self.covariance.state();
        let mut values = TwoWordVec::zeros(self.x().columns());
        self.x().visit_row(row, &mut Vec::new(), |j, x| values.hi[j] = x);
        let mut dummies = Vec::new();
        for category in self.covariance.roles().eliminated.iter().map(|&own| &self.categories[own])
        {
            let share = |level| (level, state.levels.weights.hi[level] / state.numbers.weight.hi);
            match category.slot_of(row) {
                slot if slot < category.columns.len() => {
                    dummies.push((category.columns.start + slot, 1.0));
                }
                slot if slot == category.number(Slot::Mean) => {
                    dummies.extend(category.columns.clone().map(share));
                }
                _ => return None,
            }
        }
        Some(Observation { values, dummies })
    }
}

/// Some rows' predictions, and what their variances are made from.
struct Predicted {
    values: Vec<f64>,
    leverages: Vec<f64>,
    whitened: Mat<f64>,
}

impl Errors<'_> {
    /// `values` are the kept columns' part of the predictions.
    fn predicted(
        &self,
        design: &Design,
        span: &LevelledRows,
        values: Vec<f64>,
        workers: &Workers,
    ) -> Result<Predicted> {
        let covariance = self.covariance;
        let (whitened, leverages) = design.leverages(span, workers)?;
        let mut all = Predicted { values, leverages, whitened };
        if !covariance.has_listed_levels() {
            return Ok(all);
        }
        let rank = covariance.inverse.rank();
        let level_rank = self.levels().map_or(0, |own| own.inverse.rank());
        if level_rank > 0 {
            all.whitened.resize_with(1 + rank + level_rank, span.rows.len(), |_, _| 0.0);
        }
        for (i, row) in span.rows.clone().enumerate() {
            let is_known =
                span.dummies(i).all(|(level, _)| level < covariance.state().levels.count());
            if is_known && level_rank == 0 {
                continue;
            }
            let mut dummies: Entries = span.dummies(i).filter(|_| is_known).collect();
            if let Some(point) = (!is_known).then(|| design.point(row)).flatten() {
                let centred = covariance.centred_point(&point);
                let steps = covariance.inverse.whiten(|j| centred.get(j));
                let rounding = |j: usize| f64::EPSILON * point.values.hi[j].abs();
                if covariance.is_estimable(steps.dot(&steps).hi, |j| centred.hi[j], rounding)
                    && covariance.are_estimable(point.dummies.iter().copied())
                {
                    all.values[i] = covariance.prediction_at(&point, self.target).hi;
                    all.leverages[i] = covariance.leverage_at(&point, workers)?;
                    steps
                        .hi
                        .iter()
                        .enumerate()
                        .for_each(|(j, &step)| all.whitened[(1 + j, i)] = step);
                    dummies = point.dummies;
                }
            }
            if let Some(levels) = self.levels() {
                all.whitened[(0, i)] = 0.0;
                levels.add(&dummies, all.whitened.col_mut(i).subrows_mut(1 + rank, level_rank));
            }
        }
        Ok(all)
    }
}

/// The rows to give intervals for.
#[derive(Clone, Copy)]
pub struct NewRows<'a> {
    pub x: &'a Table<'a>,
    /// Their precisions.
    pub weights: Option<&'a Table<'a>>,
    pub reading: Reading,
}

impl Inference<'_> {
    /// Writes a lower and an upper bound for each row.
    pub fn intervals(
        &self,
        NewRows { x, weights, reading }: NewRows,
        kind: IntervalKind,
        coverage: f64,
        target: usize,
        mut out: &mut [f64],
        workers: &Workers,
    ) -> Result<()> {
        let covariance = self.covariance;
        covariance.require_leverage(WHAT, workers)?;
        // A new row's own noise is the larger part, and only the classical model gives that.
        let mut errors = Errors::classical(covariance, target);
        if kind == IntervalKind::Prediction {
            let expected = "given for the new rows after a weighted fit, since a row's noise depends on \
                            its weight (or ask for kind=\"confidence\")";
            require_weights(covariance, weights, expected)?;
        } else if self.settings.cov != Cov::Classical {
            if covariance.elimination().is_some() && !covariance.lists_levels {
                let reason = format!(
                    "the levels of {} are absorbed, so their effects have only classical errors; \
                     refit with cov=\"classical\", or ask for kind=\"prediction\"",
                    listing(self.absorbed().map(|name| name.to_string()))
                );
                return Err(Error::unavailable(WHAT, reason));
            }
            errors = self.errors(WHAT, target, true, workers)?;
        }
        let aged_levels = AgedLevels::new(covariance, workers)?;
        if covariance.memory.is_some() && aged_levels.is_none() {
            errors = self.errors(WHAT, target, false, workers)?;
        }
        let design = Design::new(covariance, &self.coding, x, reading.unseen)?;
        let x = design.x();
        let reach = critical_t(coverage, errors.df as f64)? * errors.sigma;
        if let Some(weights) = weights {
            x.check_weights(weights)?;
            WeightExtremes::of(weights, reading.missing.drops_rows(), workers)?;
        }
        let predictor = covariance.predictor(target);
        let origin = covariance.gram().centre.head(x.columns()).hi;
        let centre = Observation { values: origin.iter().copied().collect(), dummies: Vec::new() };
        let at_origin = covariance.prediction_at(&centre, target).hi;
        let unit = covariance.sigma_unit().powi(2);
        let with_bounds = |rows: std::ops::Range<usize>| {
            (out.split_off_mut(..2 * rows.len()).unwrap_or_default(), rows)
        };
        workers.for_each(design.chunks(0).map(with_bounds), |(out, rows)| {
            let span = design.span(rows.clone())?;
            let mut values = vec![at_origin; rows.len()];
            x.add_row_sums(rows.clone(), origin, predictor.coef.rounded(), &mut values);
            x.check_predictions(rows.clone(), &values, reading.missing)?;
            span.add_effects(1.0, predictor.effects.rounded(), &mut values);
            let Predicted { values, leverages, whitened } =
                errors.predicted(&design, &span, values, workers)?;
            let combination = |i: usize| {
                let entries =
                    design.point(rows.start + i).map(|own| as_combination(covariance, &own));
                (entries.unwrap_or_default(), leverages[i])
            };
            let serial = &workers.serial();
            let mut ratios = errors.ratios(whitened.as_ref(), combination, serial)?;
            if let Some(aged) = &aged_levels {
                for (i, ratio) in ratios.iter_mut().enumerate().filter(|&(i, _)| leverages[i] > 0.0)
                {
                    let dummies =
                        design.point(rows.start + i).map(|own| own.dummies).unwrap_or_default();
                    *ratio *= aged.variance(dummies, whitened.col(i), serial)? / leverages[i];
                }
            }
            let mut precisions = vec![1.0; rows.len()];
            weights.inspect(|weights| weights.read_column(rows.clone(), 0, 0.0, &mut precisions));
            for (i, bounds) in out.as_chunks_mut().0.iter_mut().enumerate() {
                let own_noise =
                    if kind == IntervalKind::Prediction { unit / precisions[i].abs() } else { 0.0 };
                let of_mean = if leverages[i] == 0.0 { 0.0 } else { leverages[i] * ratios[i] };
                let margin = reach * (of_mean + own_noise).sqrt();
                *bounds = [values[i] - margin, values[i] + margin];
            }
            Ok(())
        })
    }
}
