//! Refuses the columns and the values that a formula can't take.

use std::ops::Range;

use super::feature::Constituent;
use super::inputs::{Inputs, Weigh};
use super::products::Evaluator;
use super::program::evaluate;
use crate::error::{Error, Result};
use crate::formula::{Function, Literal, Operation, Operator, Side, Variable};
use crate::kernels::Workers;
use crate::label::Label;
use crate::table::{Field, Selection, Table, listing};

fn quoted(name: &str) -> Label {
    Label::Name(name.into())
}

/// `are_targets` if a column that stands alone must be numbers too.
pub fn check_kinds(side: &Side, table: &Table, are_targets: bool) -> Result<()> {
    if table.columns() != side.inputs.len() {
        return Err(Error::FeatureCount { given: table.columns(), expected: side.inputs.len() });
    }
    for variable in &side.variables {
        let is_alone = variable.column().is_some();
        for operation in &variable.program {
            let fault = match *operation {
                Operation::Input(j) if is_alone && are_targets => {
                    target_fault(table.field(j)).zip(Some(j))
                }
                Operation::Input(j) if !is_alone => operand_fault(table.field(j)).zip(Some(j)),
                Operation::Match(j, operator, ref literal) => {
                    match_fault(table, j, operator, literal).zip(Some(j))
                }
                _ => None,
            };
            if let Some((fault, input)) = fault {
                let column = quoted(&side.inputs[input].name);
                let term = quoted(&variable.name);
                return Err(Error::Mismatch(format!(
                    "in the formula's {term}, the column {column} {fault}"
                )));
            }
        }
    }
    Ok(())
}

fn target_fault(field: &Field) -> Option<&'static str> {
    match field {
        Field::Number | Field::Empty => None,
        Field::Date | Field::Duration => Some(
            "holds dates or durations, but the left side must be numbers. For a count of days, write I(end - start) \
             or I(1 * duration)",
        ),
        Field::Codes(_) => Some(
            "holds text or categories, but the left side must be numbers. Convert it, or for the share \
             of one level, write I(column == \"level\")",
        ),
    }
}

fn operand_fault(field: &Field) -> Option<&'static str> {
    field.dictionary().map(|_| {
        "holds text or categories, but must be numbers. Convert it, and leave it out of categorical"
    })
}

fn match_fault(
    table: &Table,
    input: usize,
    operator: Operator,
    literal: &Literal,
) -> Option<&'static str> {
    let has_zone = table.zones.get(input).copied().flatten();
    match table.field(input) {
        Field::Codes(_) if ![Operator::Equal, Operator::Unequal].contains(&operator) => Some(
            "holds text or categories, which only == and != compare. Convert it to numbers or dates",
        ),
        Field::Date if literal.days.is_none() => {
            Some("holds dates. Compare it with one such as \"2020-01-31\"")
        }
        Field::Date if has_zone.is_some_and(|own| own != literal.has_zone) => Some(
            "and the date that it is compared with must both have a time zone, or neither. One with \
             a zone is written \"2020-01-31T00:00+01:00\"",
        ),
        Field::Number | Field::Duration
            if literal.number.is_none() && !table.is_all_missing(input) =>
        {
            Some("holds numbers. Compare it with a number, without quotes")
        }
        _ => None,
    }
}

/// The first row that counts and has no gap in the inputs, but where some values are NaN.
fn first_fault(
    values: &[f64],
    rows: Range<usize>,
    inputs: &Inputs,
    weigh: Weigh,
) -> Result<Option<usize>> {
    if !values.iter().fold(false, |any, x| any | x.is_nan()) {
        return Ok(None);
    }
    for ((row, weight), value) in rows.clone().zip(weigh(rows)?).zip(values) {
        if value.is_nan() && weight > 0.0 {
            let has_gap = inputs.table.inspect_row("X", row, true)?;
            if !has_gap || inputs.fills.is_some() {
                return Ok(Some(row));
            }
        }
    }
    Ok(None)
}

/// Refuses a row that counts, if a variable of the inputs that are read has no value there.
pub fn check_values(
    side: &Side,
    is_read: impl Fn(usize) -> bool,
    inputs: &Inputs,
    weigh: Weigh,
    workers: &Workers,
) -> Result<()> {
    let is_computed = |own: &&Variable| own.column().is_none() && own.inputs().all(&is_read);
    let computed: Vec<_> = side.variables.iter().filter(is_computed).collect();
    if computed.is_empty() {
        return Ok(());
    }
    let in_chunk = |rows: Range<usize>| {
        for &variable in &computed {
            let values = evaluate(&variable.program, inputs, &Selection::Run(rows.clone()));
            if let Some(row) = first_fault(&values, rows.clone(), inputs, weigh)? {
                return Err(undefined(variable, side, inputs, row));
            }
        }
        Ok(())
    };
    workers.for_each(inputs.table.chunks(), in_chunk)
}

fn undefined(variable: &Variable, side: &Side, inputs: &Inputs, row: usize) -> Error {
    let rows = &Selection::Run(row..row + 1);
    let program = &variable.program;
    let fails = |&last: &usize| evaluate(&program[..=last], inputs, rows)[0].is_nan();
    let remedy = match (0..program.len()).find(fails).map(|last| &program[last]) {
        Some(Operation::Unary(Function::Log | Function::Log2 | Function::Log10)) => {
            "A log needs a positive value: leave such rows out, or for zeros, use log1p"
        }
        Some(Operation::Unary(Function::Log1p)) => {
            "log1p needs a value above -1: leave such rows out"
        }
        Some(Operation::Unary(Function::Sqrt)) => {
            "A root needs a value of 0 or more: leave such rows out"
        }
        _ => {
            "It divides by 0, overflows or takes a root of a negative value: leave such rows out, or rescale"
        }
    };
    let mut read: Vec<_> = variable.inputs().filter(|&j| inputs.dictionary(j).is_none()).collect();
    read.sort_unstable();
    read.dedup();
    let value =
        |j: usize| format!("{} is {}", quoted(&side.inputs[j].name), inputs.numbers(j, rows)[0]);
    Error::Mismatch(format!(
        "the formula's {} has no finite value at row {row}, where {}. {remedy}",
        quoted(&variable.name),
        listing(read.into_iter().map(value))
    ))
}

impl Evaluator<'_> {
    /// Refuses a new level in a product.
    pub fn check_levels(&self, weigh: Weigh, workers: &Workers) -> Result<()> {
        let table = self.inputs.table;
        for input in (0..table.columns()).filter(|&input| self.has_new_level(input)) {
            let in_chunk = |rows: Range<usize>| {
                let values = self.values(Constituent::Levels(input), &Selection::Run(rows.clone()));
                let fault = first_fault(&values, rows, &self.inputs, weigh)?;
                fault.map_or(Ok(()), |row| Err(table.unseen_level(row, input)))
            };
            workers.for_each(table.chunks(), in_chunk)?;
        }
        Ok(())
    }
}
