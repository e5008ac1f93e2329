//! Computes a term's columns, as products of its constituents' columns.

use std::ops::Range;
use std::sync::Arc;

use super::expansion::Expansion;
use super::feature::{Constituent, Feature, Part};
use super::inputs::Inputs;
use super::program::{evaluate, powers};
use crate::formula::Basis;
use crate::kernels::{ColumnsMut, vectorised};
use crate::settings::Unseen;
use crate::table::{Compute, GAP_LEVEL, Selection};

/// In place of a level's number: each of the dummies has its mean.
const AVERAGE: f64 = -1.0;

/// A table's inputs, with their levels numbered as an expansion's.
pub struct Evaluator<'a> {
    pub expansion: Arc<Expansion>,
    pub inputs: Inputs<'a>,
    /// For each code of each category in a product: its level's number, `AVERAGE` or NaN.
    levels: Vec<Vec<f64>>,
}

pub struct ProductColumns<'a> {
    pub evaluator: Arc<Evaluator<'a>>,
    pub features: Range<usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(expansion: Arc<Expansion>, inputs: Inputs<'a>, unseen: Unseen) -> Self {
        let of_input = |input: usize| {
            let levels = expansion.profiles.inputs[input].levels.as_ref();
            let Some(levels) = levels.filter(|own| own.count() > 0) else { return Vec::new() };
            let number = |level: &str| match levels.places().get(level) {
                Some(place) => place as f64,
                None if unseen == Unseen::Mean || level == GAP_LEVEL => AVERAGE,
                None => f64::NAN,
            };
            let codes = 0..=inputs.gap_code(input);
            codes.map(|code| inputs.level(input, code).map_or(f64::NAN, number)).collect()
        };
        let levels = (0..expansion.profiles.inputs.len()).map(of_input).collect();
        Self { expansion, inputs, levels }
    }

    /// Whether an input's dictionary has a level that is NaN in products.
    pub fn has_new_level(&self, input: usize) -> bool {
        let is_new = |(code, level): (usize, &f64)| {
            level.is_nan() && self.inputs.level(input, code).is_some()
        };
        self.levels[input].iter().enumerate().any(is_new)
    }

    /// A constituent's columns, one after another. For a category, its levels' numbers.
    pub fn values(&self, constituent: Constituent, rows: &Selection) -> Vec<f64> {
        match constituent {
            Constituent::Levels(input) => {
                self.inputs.codes(input, rows).map(|code| self.levels[input][code]).collect()
            }
            _ => values_of(&self.expansion, constituent, &self.inputs, rows),
        }
    }
}

/// Those of a constituent of numbers, one after another.
pub fn values_of(
    expansion: &Expansion,
    constituent: Constituent,
    inputs: &Inputs,
    rows: &Selection,
) -> Vec<f64> {
    let place = match constituent {
        Constituent::Numbers(input) | Constituent::Levels(input) => {
            return inputs.numbers(input, rows);
        }
        Constituent::Gaps(input) => return inputs.gaps(input, rows),
        Constituent::Basis(variable) => variable,
    };
    let variable = &expansion.formula.right.variables[place];
    let values = evaluate(&variable.program, inputs, rows);
    match (&variable.basis, &expansion.splines[place]) {
        (_, Some(spline)) => spline.basis(&values),
        (Basis::Powers(names), _) => powers(&values, names.len()),
        _ => values,
    }
}

impl ProductColumns<'_> {
    /// `values` are those of the part's constituent.
    #[inline(always)]
    fn multiply(&self, column: &mut [f64], Part { constituent, index }: Part, values: &[f64]) {
        let Constituent::Levels(input) = constituent else {
            let own = &values[index * column.len()..];
            column.iter_mut().zip(own).for_each(|(x, factor)| *x *= factor);
            return;
        };
        let share = self.evaluator.expansion.profiles.inputs[input].shares[index];
        let own = index as f64;
        for (x, &level) in column.iter_mut().zip(values) {
            let otherwise = if level == AVERAGE { share } else { 0.0 * level };
            *x *= if level == own { 1.0 } else { otherwise };
        }
    }
}

impl Compute for ProductColumns<'_> {
    fn write(&self, rows: &Selection, first: usize, origin: &[f64], out: ColumnsMut) {
        let features =
            &self.evaluator.expansion.features[self.features.start + first..][..origin.len()];
        let mut known: Vec<(Constituent, Vec<f64>)> = Vec::new();
        for part in features.iter().flat_map(Feature::parts) {
            if known.iter().all(|(constituent, _)| *constituent != part.constituent) {
                known.push((part.constituent, self.evaluator.values(part.constituent, rows)));
            }
        }
        vectorised(
            #[inline(always)]
            || {
                for (j, (feature, &origin)) in features.iter().zip(origin).enumerate() {
                    let column = &mut out.values[j * out.stride..][..rows.len()];
                    column.fill(1.0);
                    for &part in feature.parts() {
                        for (_, values) in
                            known.iter().filter(|(constituent, _)| *constituent == part.constituent)
                        {
                            self.multiply(column, part, values);
                        }
                    }
                    for x in column {
                        *x -= origin;
                    }
                }
            },
        );
    }
}
