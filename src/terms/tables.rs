//! The tables of a model's features and targets, as views of the caller's columns.

use std::sync::Arc;

use super::crossing::Crossed;
use super::expansion::Expansion;
use super::faults::{check_kinds, check_values};
use super::feature::{Feature, Recipe};
use super::inputs::{FilledCodes, FilledNumbers, Inputs, Weigh};
use super::products::{Evaluator, ProductColumns};
use super::program::evaluate;
use crate::error::Result;
use crate::formula::Formula;
use crate::kernels::{ColumnsMut, Precision, Workers};
use crate::label::Label;
use crate::settings::Unseen;
use crate::table::{Compute, Field, Selection, Table, TableBuilder};

/// A variable of the left side.
struct LeftVariable<'a> {
    formula: Arc<Formula>,
    variable: usize,
    inputs: Inputs<'a>,
}

impl Compute for LeftVariable<'_> {
    fn write(&self, rows: &Selection, _: usize, origin: &[f64], out: ColumnsMut) {
        let values =
            evaluate(&self.formula.left.variables[self.variable].program, &self.inputs, rows);
        out.values.iter_mut().zip(values).for_each(|(out, y)| *out = y - origin[0]);
    }
}

/// y, from the inputs of the left side. `None` if there is none, and so they are y.
pub fn targets<'a>(
    formula: &Arc<Formula>,
    given: &'a Table<'a>,
    weigh: Weigh,
    workers: &Workers,
) -> Result<Option<Table<'a>>> {
    let side = &formula.left;
    if side.variables.is_empty() {
        return Ok(None);
    }
    let inputs = Inputs::unfilled(given);
    check_kinds(side, given, true)?;
    check_values(side, |_| true, &inputs, weigh, workers)?;
    let mut builder = TableBuilder::new(given)?;
    for (variable, own) in side.variables.iter().enumerate() {
        if let Some(input) = own.column() {
            builder.pass(input, Field::Number);
        } else {
            let target =
                LeftVariable { formula: formula.clone(), variable, inputs: inputs.clone() };
            builder.compute(target, &[Field::Number], Precision::of::<f64>());
        }
    }
    let labels = side.variables.iter().map(|own| Label::Name(own.name.clone())).collect();
    let mut table = builder.finish(Some(labels))?;
    table.flat = side.variables.len() == 1;
    Ok(Some(table))
}

/// The same columns with their gaps filled, for a model that has no indicators of them.
pub fn filled<'a>(
    x: &'a Table<'a>,
    is_category: impl Fn(usize) -> bool,
    means: Arc<[f64]>,
    workers: &Workers,
) -> Result<Table<'a>> {
    let mut builder = TableBuilder::new(x)?;
    let inputs = Inputs { table: x, fills: Some(means) };
    for j in 0..x.columns() {
        if is_category(j) {
            add_category(&mut builder, &inputs, &[j], workers)?;
        } else {
            builder.compute(
                FilledNumbers(inputs.clone(), j),
                &[x.field(j).clone()],
                x.precision(j),
            );
        }
    }
    builder.finish(x.labels.clone())
}

impl Expansion {
    /// The features, without their labels. With `is_own`, these rows are among the profiles'.
    pub fn table<'a>(
        self: &Arc<Self>,
        inputs: Inputs<'a>,
        unseen: Unseen,
        is_own: bool,
        weigh: Weigh,
        workers: &Workers,
    ) -> Result<Table<'a>> {
        let mut builder = TableBuilder::new(inputs.table)?;
        let evaluator = Arc::new(Evaluator::new(self.clone(), inputs, unseen));
        let inputs = &evaluator.inputs;
        let predictors = self.formula.predictors();
        check_values(
            &self.formula.right,
            |input| is_own || input < predictors,
            inputs,
            weigh,
            workers,
        )?;
        if unseen == Unseen::Raise {
            evaluator.check_levels(weigh, workers)?;
        }
        let is_product =
            |own: &Feature| matches!(own.recipe, Recipe::Product(_)) && own.column().is_none();
        let are_alike = |a: &Feature, b: &Feature| {
            a.term == b.term && is_product(a) && is_product(b) && a.is_dummy() == b.is_dummy()
        };
        let mut done = 0;
        for run in self.features.chunk_by(are_alike) {
            if let Recipe::Category(members) = &run[0].recipe {
                add_category(&mut builder, inputs, members, workers)?;
            } else if let Some(input) = run[0].column() {
                let may_have_gaps = !is_own || self.profiles.inputs[input].has_gaps;
                if inputs.fills.is_some() && may_have_gaps {
                    let filled = FilledNumbers(inputs.clone(), input);
                    builder.compute(filled, &[Field::Number], inputs.table.precision(input));
                } else {
                    builder.pass(input, Field::Number);
                }
            } else {
                // A new level's dummies are shares, but only a fit asks how they are rounded.
                let precision =
                    if run[0].is_dummy() { Precision::of::<u8>() } else { Precision::of::<f64>() };
                let products = ProductColumns {
                    evaluator: evaluator.clone(),
                    features: done..done + run.len(),
                };
                builder.compute(products, &vec![Field::Number; run.len()], precision);
            }
            done += run.len();
        }
        let mut table = builder.finish(None)?;
        table.spares = self.spares;
        Ok(table)
    }
}

fn add_category<'a>(
    builder: &mut TableBuilder<'a>,
    inputs: &Inputs<'a>,
    members: &[usize],
    workers: &Workers,
) -> Result<()> {
    let exact = Precision::of::<u32>();
    let &[input] = members else {
        let (codes, dictionary) = Crossed::of(inputs, members, workers)?;
        builder.compute(codes, &[Field::Codes(dictionary.into())], exact);
        return Ok(());
    };
    let is_complete =
        inputs.dictionary(input).is_some_and(|own| own.is_full || inputs.fills.is_none());
    if is_complete {
        builder.pass(input, inputs.table.field(input).clone());
    } else {
        let field = Field::Codes(inputs.dictionary_with_gap(input).into());
        builder.compute(FilledCodes(inputs.clone(), input), &[field], exact);
    }
    Ok(())
}
