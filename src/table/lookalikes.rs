//! Columns that only look like categories: numbers as text, dates as text, and labels of rows.

use super::spelling::{is_date, is_numeral, is_placeholder};
use super::{Label, Levels, Name};
use crate::error::{Error, Result};

/// A column with more levels than this share of its rows labels the rows. A panel of two periods has half.
const MOST_LEVELS_PER_ROW: f64 = 2.0 / 3.0;
/// In fewer rows than these, a true category may well have a level for each.
const FEWEST_ROWS_OF_FIT: u64 = 20;
/// A stream may be read early, while most rows still bring a new level.
const FEWEST_ROWS_OF_STREAM: u64 = 300;
/// In a stream, so few numerals or dates may be the first of many other levels.
const FEWEST_SPELLED: usize = 5;
/// The spelling of a longer list of levels is judged from this many.
const SAMPLE: usize = 5000;

/// How much of the data has been seen.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub rows: u64,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Whole,
    /// In a stream's first rows, a large category has a new level in nearly every row.
    Growing,
    /// A stream whose answer is wanted.
    Read,
}

/// One error for all the columns at fault.
pub fn vet<'a>(
    columns: impl Iterator<Item = (Label, &'a Levels)>,
    evidence: Evidence,
) -> Result<()> {
    let mut names = Vec::new();
    let mut lines = Vec::new();
    for (label, levels) in columns {
        let fault = spelled_values(&label, levels, evidence.stage);
        if let Some(fault) = fault.or_else(|| row_labels(levels, evidence)) {
            names.push(label.to_string());
            lines.push(format!("\n- {label} {fault}"));
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    Err(Error::Lookalikes { names: names.join(", "), lines: lines.concat() })
}

/// A quick look at a few levels, which misses hardly any column that `vet` takes for numbers or dates.
pub fn may_need_converting(levels: &Levels) -> bool {
    const GLANCE: usize = 16;
    let names = levels.names();
    let mut sample = names.iter().step_by(names.len() / GLANCE + 1);
    levels.is_text && sample.any(|name| is_numeral(name) || is_date(name))
}

fn row_labels(levels: &Levels, Evidence { rows, stage }: Evidence) -> Option<String> {
    let is_enough = match stage {
        Stage::Whole => rows >= FEWEST_ROWS_OF_FIT,
        Stage::Growing => false,
        Stage::Read => rows >= FEWEST_ROWS_OF_STREAM,
    };
    let count = levels.count();
    (is_enough && count as f64 > MOST_LEVELS_PER_ROW * rows as f64).then(|| {
        format!("has {count} levels in {rows} rows, nearly one for each row. Leave it out of X")
    })
}

fn spelled_values(label: &Label, levels: &Levels, stage: Stage) -> Option<String> {
    if !levels.is_text || levels.spelled_lead.is_some_and(|lead| lead <= 0) {
        return None;
    }
    let names = levels.names();
    let sample = names.iter().step_by(names.len() / SAMPLE + 1);
    let words: Vec<_> = sample.filter(|name| !is_placeholder(name)).map(Name::as_str).collect();
    let example_if_most = |is_spelled: fn(&str) -> bool| {
        let spelled: Vec<_> = words.iter().filter(|word| is_spelled(word)).collect();
        let is_enough = stage == Stage::Whole || spelled.len() >= FEWEST_SPELLED;
        (is_enough && 2 * spelled.len() > words.len()).then(|| spelled[spelled.len() / 2])
    };
    if let Some(example) = example_if_most(is_date) {
        let cost = cost_of_converting(label, levels, is_date);
        return Some(format!(
            "holds dates as text, such as {example:?}.{cost} Parse it in the format that it has, \
             as with pd.to_datetime(X[{label}], format=...) in pandas or \
             pl.col({label}).str.to_datetime(format=...) in polars"
        ));
    }
    let example = example_if_most(is_numeral)?;
    let cost = cost_of_converting(label, levels, is_numeral);
    // A lenient cast would lose the ornate ones too, so it is offered only where there are none.
    let is_ornate = |name: &&Name| name.parse::<f64>().is_err() && is_numeral(name);
    let remedy = match names.iter().find(is_ornate) {
        Some(ornate) => format!(
            "Write those such as {ornate:?} with only digits, a minus and a decimal point, and \
             cast it to floats"
        ),
        None => format!(
            "Convert it, as with pd.to_numeric(X[{label}], errors='coerce') in pandas or \
             pl.col({label}).cast(pl.Float64, strict=False) in polars"
        ),
    };
    Some(format!("holds numbers as text, such as {example:?}.{cost} {remedy}"))
}

/// Says how many rows have a level that can't be converted, if any has.
fn cost_of_converting(label: &Label, levels: &Levels, converts: fn(&str) -> bool) -> String {
    let lost: Vec<_> = levels.names().iter().filter(|name| !converts(name)).collect();
    let Some(first) = lost.first() else { return String::new() };
    let rows = match &levels.row_counts {
        Some(counts) => {
            let lost: u64 = lost.iter().filter_map(|name| counts.get(*name)).sum();
            format!("{lost} of its {} rows", counts.values().sum::<u64>())
        }
        None => format!("every row of {} of its levels", lost.len()),
    };
    let word = lost.iter().find(|name| !is_placeholder(name)).unwrap_or(first);
    format!(
        " It also holds {word:?}. If that is a level, set categorical=[{label}], which keeps every row. \
         If not, {rows} must become missing values."
    )
}
