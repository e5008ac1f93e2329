//! Each term's part of a prediction, measured from its mean over the training rows.

use std::ops::Range;

use ndarray::ArrayViewMut2;

use super::immutable::Model;
use super::predict::Predictor;
use crate::design::Coding;
use crate::error::Result;
use crate::kernels::{ColumnsMut, contiguous, dot};
use crate::observer::{Observer, workers};
use crate::settings::Reading;
use crate::table::{Slot, Table};

/// The numbers are read so many at a time, which stay in cache.
const BLOCK_VALUES: usize = 1 << 13;

/// A coefficient that is no level's.
struct Slope {
    place: usize,
    feature: usize,
    term: usize,
}

struct TermPredictor<'a> {
    predictor: Predictor<'a>,
    coding: Coding<'a>,
    numbers: Vec<Slope>,
    /// The features' means, with 0 for a category.
    origin: Vec<f64>,
    /// For each category, and each target.
    mean_effects: Vec<Vec<f64>>,
}

/// Writes a value for each row, target and term.
pub fn contributions(
    model: &Model,
    x: &Table,
    reading: Reading,
    out: ArrayViewMut2<f64>,
    observer: &dyn Observer,
) -> Result<()> {
    let fit = model.answer(observer)?;
    let means = &model.column_means("contributions", observer)?;
    let features = model.features(x, reading, observer)?;
    let x = features.as_ref().unwrap_or(x);
    let coding = model.coding()?;
    let schema = coding.schema;
    let width = schema.targets.count * schema.terms();
    let out = schema.checked_output(x, out, width, &|warning| observer.warn(warning))?;

    let layout = coding.layout();
    let categories: Vec<_> = (0..layout.categories.len()).collect();
    let mut numbers = Vec::new();
    let mut origin = vec![0.0; x.columns()];
    for place in layout.places_without(&categories) {
        let feature = coding.coefficient(place).feature;
        numbers.push(Slope { place, feature, term: schema.term_of(feature) });
        origin[feature] = means[place];
    }
    let mean_effects = layout.categories.iter().map(|own| {
        let of_target = |coef| dot(&contiguous(coef)[own.coefs.clone()], &means[own.coefs.clone()]);
        fit.coef.rows().into_iter().map(of_target).collect()
    });
    let predictor = model.predictor(fit, x, reading)?;
    let terms =
        TermPredictor { predictor, coding, numbers, origin, mean_effects: mean_effects.collect() };

    workers(reading, observer)?.for_each(x.chunks_of(out, width), |(rows, out)| {
        // A row is refused just as its prediction would be.
        let encoded = terms.predictor.x();
        let check =
            |values: &[f64]| encoded.check_predictions(rows.clone(), values, reading.missing);
        terms.predictor.write(rows.clone(), 0, &mut vec![0.0; rows.len()], check)?;
        out.fill(0.0);
        terms.add_numbers(rows.clone(), out);
        terms.add_levels(rows, out);
        Ok(())
    })
}

impl TermPredictor<'_> {
    /// Where a row's value for a target and a term stands.
    fn at(&self, row: usize, target: usize, term: usize) -> usize {
        let schema = self.coding.schema;
        (row * schema.targets.count + target) * schema.terms() + term
    }

    fn add_numbers(&self, rows: Range<usize>, out: &mut [f64]) {
        let Predictor { fit, source, .. } = self.predictor;
        let stride = BLOCK_VALUES.div_ceil(source.columns()).min(rows.len());
        let step = self.at(1, 0, 0);
        let mut block = vec![0.0; stride * source.columns()];
        for start in rows.clone().step_by(stride) {
            let own = start..rows.end.min(start + stride);
            source.read(own.clone(), 0, &self.origin, ColumnsMut { values: &mut block, stride });
            for (target, coef) in fit.coef.rows().into_iter().enumerate() {
                for &Slope { place, feature, term } in &self.numbers {
                    let out =
                        out[self.at(start - rows.start, target, term)..].iter_mut().step_by(step);
                    for (out, x) in out.zip(&block[feature * stride..][..own.len()]) {
                        *out += x * coef[place];
                    }
                }
            }
        }
    }

    fn add_levels(&self, rows: Range<usize>, out: &mut [f64]) {
        let Some(encoding) = &self.predictor.x().encoding else { return };
        let term_of =
            |category: usize| self.coding.schema.term_of(encoding.categories[category].feature);
        for (target, coef) in self.predictor.fit.coef.rows().into_iter().enumerate() {
            for (category, own) in encoding.categories.iter().enumerate() {
                let effects = &contiguous(coef)[own.columns.clone()];
                let mean = self.mean_effects[category][target];
                let term = term_of(category);
                own.visit(rows.clone(), |i, slot| {
                    out[self.at(i, target, term)] += match effects.get(slot) {
                        Some(effect) => effect - mean,
                        None if slot == own.number(Slot::Baseline) => -mean,
                        None if slot == own.number(Slot::Mean) => 0.0,
                        None => f64::NAN,
                    };
                });
            }
            if let Some(linkage) = &self.predictor.linkage {
                linkage.amend(rows.clone(), target, |i, category, step| {
                    out[self.at(i, target, term_of(category))] += step;
                });
            }
        }
    }
}
