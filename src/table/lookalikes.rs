//! Columns that only look like categories: numbers as text, dates as text, and labels of rows.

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
/// The letters of "Jan", and of "CEST".
const SHORTEST_ABBREVIATION: usize = 3;
const LONGEST_ZONE: usize = 4;

/// What may stand round or within a number's digits, apart from points and commas.
const ORNAMENTS: &str = "$€£¥₹%)'_ \u{a0}\u{202f}";
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const OTHER_DATE_WORDS: &str = "t z utc gmt am pm st nd rd th of at";
const PLACEHOLDERS: &str = "na nan nat null none nil missing unknown tbd";
/// Four digits outside these are more likely a code.
const YEARS: std::ops::Range<u32> = 1600..2400;

/// The library that advice is written for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Pandas,
    Polars,
}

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
    dialect: Dialect,
) -> Result<()> {
    let mut names = Vec::new();
    let mut lines = Vec::new();
    for (label, levels) in columns {
        let fault = spelled_values(&label, levels, evidence.stage, dialect);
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

/// By how many the numerals and dates outnumber the other words. It adds up over a stream's new
/// names, and spares each batch a look at them all.
pub fn spelled_lead(names: &[Name]) -> i64 {
    let words = names.iter().filter(|name| !is_placeholder(name));
    words.map(|word| if is_numeral(word) || is_date(word) { 1 } else { -1 }).sum()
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

fn spelled_values(
    label: &Label,
    levels: &Levels,
    stage: Stage,
    dialect: Dialect,
) -> Option<String> {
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
        let call = match dialect {
            Dialect::Pandas => format!("pd.to_datetime(X[{label}], format=...)"),
            Dialect::Polars => format!("pl.col({label}).str.to_datetime(format=...)"),
        };
        return Some(format!(
            "holds dates as text, such as {example:?}.{cost} Parse it in the format that it has, as with {call}"
        ));
    }
    let example = example_if_most(is_numeral)?;
    let cost = cost_of_converting(label, levels, is_numeral);
    // A lenient cast would lose the ornate ones too, so it is offered only where there are none.
    let is_ornate = |name: &&Name| name.parse::<f64>().is_err() && is_numeral(name);
    let remedy = match (names.iter().find(is_ornate), dialect) {
        (Some(ornate), _) => format!(
            "Write those such as {ornate:?} with only digits, a minus and a decimal point, and cast it to floats"
        ),
        (None, Dialect::Pandas) => {
            format!(
                "With X as a pandas frame, convert it with: X[{label}] = pd.to_numeric(X[{label}], errors='coerce')"
            )
        }
        (None, Dialect::Polars) => {
            format!(
                "Convert it with: X = X.with_columns(pl.col({label}).cast(pl.Float64, strict=False))"
            )
        }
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

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}

/// Whether it is one of the usual ways to write that a value is missing.
fn is_placeholder(text: &str) -> bool {
    let letters: String = text.chars().filter(|c| c.is_alphanumeric()).collect();
    letters.is_empty() || is_among(&letters, PLACEHOLDERS)
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

fn is_numeral(text: &str) -> bool {
    if !has_digit(text) {
        return false;
    }
    let bare = text.trim().replace(|c| ORNAMENTS.contains(c), "").replace(['(', '−'], "-");
    let is_thousands = |group: &str| group.split(',').next().is_some_and(|own| own.len() == 3);
    let marks: &[char] =
        if bare.split('.').skip(1).all(is_thousands) { &[',', '.'] } else { &[','] };
    bare.replace(marks, "").parse::<f64>().is_ok()
}

/// Whether a word is one of these names, or its first three letters or more.
fn abbreviates(word: &str, names: &str) -> bool {
    let starts =
        |name: &str| name.get(..word.len()).is_some_and(|own| own.eq_ignore_ascii_case(word));
    word.len() >= SHORTEST_ABBREVIATION && names.split(' ').any(starts)
}

fn is_date_word(word: &str) -> bool {
    let is_zone =
        word.len() <= LONGEST_ZONE && ["ST", "DT", "ET"].iter().any(|end| word.ends_with(end));
    is_zone
        || is_among(word, OTHER_DATE_WORDS)
        || abbreviates(word, MONTHS)
        || abbreviates(word, WEEKDAYS)
}

fn is_date(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || " +-/.,:年月日".contains(c);
    let words = || text.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    if !(has_digit(text) && text.chars().all(is_allowed) && words().all(is_date_word)) {
        return false;
    }
    let is_clock = |part: &&str| matches!(part.find(':'), Some(1 | 2));
    let parts = text.split(' ').filter(|part| !is_clock(part));
    let runs = parts.flat_map(|part| part.split(|c: char| !c.is_ascii_digit()));
    let mut numbers: Vec<_> = runs.filter(|run| !run.is_empty()).collect();

    let value = |digits: &str| digits.parse().unwrap_or(0);
    let is_year = |digits: &str| digits.len() == 4 && YEARS.contains(&value(digits));
    let is_month = |digits: &str| digits.len() <= 2 && (1..=12).contains(&value(digits));
    let is_day = |digits: &str| digits.len() <= 2 && (1..=31).contains(&value(digits));
    if words().any(|word| abbreviates(word, MONTHS)) {
        return match numbers[..] {
            [year] => is_year(year) || (year.len() == 2 && text.contains('-')),
            _ => numbers.len() > 1,
        };
    }
    if text.contains([':', 'T']) {
        numbers.truncate(3); // The rest are the time's.
    }
    match numbers[..] {
        [packed, ..] if packed.len() == 8 && (numbers.len() == 1 || text.contains('T')) => {
            is_year(&packed[..4]) && is_month(&packed[4..6]) && is_day(&packed[6..])
        }
        [year, month, day] if is_year(year) => is_month(month) && is_day(day),
        [first, second, year] if is_year(year) || year.len() == 2 => {
            is_day(first) && is_day(second) && (is_month(first) || is_month(second))
        }
        _ if text.contains('.') => false, // Two numbers round a point are a decimal.
        [year, month] if is_year(year) => month.len() == 2 && is_month(month),
        [month, year] => is_month(month) && is_year(year),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_spellings_are_dates() {
        for text in [
            "2014-10-13",
            "20141013T000000",
            "2014-10-13T08:30:00.25+02:00",
            "10/13/14 8:30 PM",
            "8:30 13.10.2014",
            "Monday, October 13, 2014",
            "13OCT2014",
            "Mon Oct 13 08:30:00 2014",
            "2014年10月13日",
        ] {
            assert!(is_date(text), "{text}");
        }
    }

    #[test]
    fn labels_with_digits_or_months_in_them_are_neither_dates_nor_numerals() {
        let labels = "May|18-25|2019-20|A1|3+|1.2.3|10.1.20.5|Q1 2020|12:30|10:11:12|inf|:|";
        for text in labels.split('|') {
            assert!(!is_date(text) && !is_numeral(text), "{text}");
        }
    }
}
