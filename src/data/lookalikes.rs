//! Columns that only look like categories, and the line of code that mends each.

use super::spelling::{ORNAMENTS, date_format, decimal_mark, is_numeral, is_placeholder, is_zone};
use super::{Label, Levels, Name};
use crate::error::{Error, Result};

/// A column with more levels than this share of its rows labels the rows. A panel of two periods has half.
const MOST_LEVELS_PER_ROW: f64 = 2.0 / 3.0;
/// Fewer rows than these say nothing of that: in a whole fit, and in a stream.
const FEWEST_ROWS: (u64, u64) = (20, 300);
/// In a stream, so few numerals or dates may be the first of many other levels.
const FEWEST_SPELLED: usize = 5;
/// The spelling of a longer list of levels is judged from this many.
const SAMPLE: usize = 5000;

/// The library that advice is written for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Pandas,
    Polars,
    Arrow,
    /// Lists, dicts, arrays and lone columns.
    Plain,
    Batches,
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

fn is_date(word: &str) -> bool {
    [false, true].iter().any(|&day_first| date_format(word, day_first).is_some())
}

/// A quick look at a few levels, which misses hardly any column that `vet` takes for numbers or dates.
pub fn may_need_converting(levels: &Levels) -> bool {
    const GLANCE: usize = 16;
    let names = levels.names();
    let mut sample = names.iter().step_by(names.len() / GLANCE + 1);
    let has_digit = |name: &str| name.contains(|c: char| c.is_ascii_digit());
    levels.is_text && sample.any(|name| has_digit(name) && (is_numeral(name) || is_date(name)))
}

/// The end of the advice: what converting would cost, and then the line that does it.
fn conversion(
    label: &Label,
    levels: &Levels,
    is_kept: &dyn Fn(&str) -> bool,
    line: &str,
) -> String {
    let lost: Vec<_> = levels.names().iter().filter(|name| !is_kept(name)).collect();
    let Some(first) = lost.first() else { return format!("; convert it with: {line}") };
    let rows = match &levels.row_counts {
        Some(counts) => {
            let lost: u64 = lost.iter().filter_map(|name| counts.get(*name)).sum();
            format!("{lost} of its {} rows", counts.values().sum::<u64>())
        }
        None => format!("every row of {} of its levels", lost.len()),
    };
    match lost.iter().find(|name| !is_placeholder(name)) {
        Some(word) => format!(
            ", but also {word:?}. If those are levels, set categorical=[{label}], which keeps every row. \
             If not, and {rows} may become missing values, convert it with: {line}"
        ),
        None => {
            format!(" ({rows} will be missing values, as {first:?} is); convert it with: {line}")
        }
    }
}

/// One error for all the columns at fault.
pub fn vet<'a>(
    columns: impl Iterator<Item = (Label, &'a Levels)>,
    evidence: Evidence,
    dialect: Dialect,
) -> Result<()> {
    let is_polars = dialect == Dialect::Polars;
    let found: Vec<_> = columns
        .filter_map(|(label, levels)| Some((diagnose(&label, levels, evidence, is_polars)?, label)))
        .collect();
    if found.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = found.iter().map(|(_, label)| label.to_string()).collect();
    let first = match dialect {
        Dialect::Pandas | Dialect::Polars => "",
        Dialect::Arrow => "\nFirst take X as a pandas frame, with: X = X.to_pandas()",
        Dialect::Plain => "\nFirst take X as a pandas frame, with: X = pd.DataFrame(X)",
        Dialect::Batches => {
            "\nX comes in batches. Mend these in its reader or its query, or in each batch, taken as a pandas frame X:"
        }
    };
    let lines: Vec<_> = found.iter().map(|(fault, label)| format!("- {label} {fault}")).collect();
    Err(Error::Lookalikes {
        names: names.join(", "),
        lines: format!("{first}\n{}", lines.join("\n")),
    })
}

fn diagnose(label: &Label, levels: &Levels, evidence: Evidence, is_polars: bool) -> Option<String> {
    let names = levels.names();
    if levels.is_text {
        let sample = names.iter().step_by(names.len() / SAMPLE + 1);
        let words: Vec<_> = sample.filter(|name| !is_placeholder(name)).map(Name::as_str).collect();
        let most = |is_spelled: &dyn Fn(&str) -> bool| {
            let spelled: Vec<_> = words.iter().copied().filter(|word| is_spelled(word)).collect();
            let is_enough = evidence.stage == Stage::Whole || spelled.len() >= FEWEST_SPELLED;
            (is_enough && 2 * spelled.len() > words.len()).then_some(spelled)
        };
        if let Some(dates) = most(&is_date) {
            return Some(advise_on_dates(label, &dates, levels, is_polars));
        }
        if let Some(numerals) = most(&is_numeral) {
            return Some(advise_on_numerals(label, &numerals, levels, is_polars));
        }
    }
    let is_enough = match evidence.stage {
        Stage::Whole => evidence.rows >= FEWEST_ROWS.0,
        Stage::Growing => false,
        Stage::Read => evidence.rows >= FEWEST_ROWS.1,
    };
    (is_enough && names.len() as f64 > MOST_LEVELS_PER_ROW * evidence.rows as f64).then(|| {
        let (count, rows, keyword) = (names.len(), evidence.rows, if is_polars { "" } else { "columns=" });
        format!("has {count} levels in {rows} rows, nearly one for each row. Drop it with: X = X.drop({keyword}{label})")
    })
}

/// A call that replaces every match. `new` may be the first group.
fn replacement(pattern: &str, new: &str, is_polars: bool) -> String {
    if is_polars {
        format!(".str.replace_all(r\"{pattern}\", '{}')", new.replace('\\', "$"))
    } else {
        format!(".str.replace(r\"{pattern}\", r'{new}', regex=True)")
    }
}

fn advise_on_numerals(
    label: &Label,
    numerals: &[&str],
    levels: &Levels,
    is_polars: bool,
) -> String {
    let votes =
        |mark: char| numerals.iter().filter(|numeral| decimal_mark(numeral) == Some(mark)).count();
    let (is_continental, has) =
        (votes(',') > votes('.'), |c: char| numerals.iter().any(|n| n.contains(c)));
    let votes_for_commas = votes(',');
    let extras: String =
        ORNAMENTS.chars().filter(|&c| !c.is_whitespace() && c != '\'' && has(c)).collect();
    let thousands = if is_continental { '.' } else { ',' };
    let mut steps = if votes(thousands) == 0 {
        vec![(format!("[{thousands}{extras}'\\s]"), "")]
    } else {
        // Some values follow the other convention, and their mark must stay.
        vec![(format!("[{extras}'\\s]"), ""), (format!(r"[{thousands}](\d{{3}})\b"), r"\1")]
    };
    steps.extend((has('(') || has('−')).then(|| ("^[(−]".into(), "-")));
    steps.extend(is_continental.then(|| (",".into(), ".")));
    let steps: String =
        steps.iter().map(|(pattern, new)| replacement(pattern, new, is_polars)).collect();
    let line = if is_polars {
        format!("X = X.with_columns(pl.col({label}){steps}.cast(pl.Float64, strict=False))")
    } else {
        format!("X[{label}] = pd.to_numeric(X[{label}].astype(str){steps}, errors='coerce')")
    };
    // A decimal comma among decimal points is no number to the line above.
    let is_kept = |name: &str| {
        is_numeral(name)
            && (is_continental || votes_for_commas == 0 || decimal_mark(name) != Some(','))
    };
    let example = numerals[numerals.len() / 2];
    format!(
        "holds numbers as text, such as {example:?}{}",
        conversion(label, levels, &is_kept, &line)
    )
}

fn advise_on_dates(label: &Label, dates: &[&str], levels: &Levels, is_polars: bool) -> String {
    let parsed = |day_first: bool| {
        dates.iter().filter_map(|date| date_format(date, day_first)).collect::<Vec<_>>()
    };
    let (by_month, by_day) = (parsed(false), parsed(true));
    // Only those who write the day first put dots between the parts.
    let day_first = by_day.len() > by_month.len()
        || (by_day.len() == by_month.len() && by_day[0].starts_with("%d."));
    let mut doubts = Vec::new();
    if by_day.len() == by_month.len() && by_day != by_month {
        doubts.push("check whether the day or the month comes first");
    }
    if by_day.iter().chain(&by_month).any(|format| format.contains("%m") && format.contains("%y")) {
        doubts.push("check that the year comes last");
    }
    let words = || dates.iter().flat_map(|date| date.split(|c: char| !c.is_ascii_alphabetic()));
    let mut tidied = String::new();
    if words().any(|word| ["sept", "tues", "thur", "thurs"].contains(&word.to_lowercase().as_str()))
    {
        tidied += &replacement(r"(?i)\b(sep|tue|thu)(?:t|s|rs?)\b", r"\1", is_polars);
    }
    if words().any(is_zone) {
        tidied += &replacement(r" [A-Z]{2,3}T\b", "", is_polars);
        doubts.push("a zone's name is ambiguous, so the times will be read as UTC");
    }
    let doubt = if doubts.is_empty() { String::new() } else { format!(" ({})", doubts.join("; ")) };
    let formats = if day_first { by_day } else { by_month };
    // "May" is both a short name and a whole one.
    let format = formats.iter().find(|format| format.contains("%B")).unwrap_or(&formats[0]);
    let is_uniform = formats.iter().zip(dates).all(|(own, date)| {
        own == format || (own.replace("%b", "%B") == *format && date.to_lowercase().contains("may"))
    });
    let parse = |options: &str| {
        let text = format!("X[{label}]{tidied}");
        let text = if is_polars { format!("pd.Series({text}.to_list())") } else { text };
        let zone = if is_uniform && !format.contains("%z") { "" } else { ", utc=True" };
        format!("pd.to_datetime({text}, {options}, errors='coerce'{zone})")
    };
    let times = if is_uniform {
        parse(&format!("format='{format}'"))
    } else if day_first {
        // pandas would take the day first in an ISO date too.
        format!("{}.fillna({})", parse("format='ISO8601'"), parse("format='mixed', dayfirst=True"))
    } else {
        parse("format='mixed'")
    };
    let line = match (is_polars, is_uniform) {
        // Not every release of polars reads a month's name without a day.
        (true, true) if !format.contains("%d") => format!(
            "X = X.with_columns((pl.col({label}){tidied} + ' 1').str.to_datetime('{format} %d', strict=False))"
        ),
        (true, true) => format!(
            "X = X.with_columns(pl.col({label}){tidied}.str.to_datetime('{}', strict=False))",
            format.replace(".%f", "%.f").replace("%z", "%#z")
        ),
        (true, false) => format!(
            "X = X.with_columns(pl.Series({label}, {times}.dt.tz_convert(None).to_numpy()))"
        ),
        (false, _) => format!("X[{label}] = {times}"),
    };
    let is_kept = |name: &str| match date_format(name, day_first) {
        Some(own) => !is_uniform || own.replace("%b", "%B") == format.replace("%b", "%B"),
        None => !is_uniform && is_date(name),
    };
    let example = dates[dates.len() / 2];
    format!(
        "holds dates as text, such as {example:?}{doubt}{}",
        conversion(label, levels, &is_kept, &line)
    )
}
