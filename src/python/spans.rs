//! A length of time, as a timedelta or as text such as "365d".

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::values::{NANOSECONDS_PER_DAY, Value};
use crate::days;
use crate::kernels::TwoWord;

/// For the end of a message that says what a span may be.
pub const SPANS: &str = "a timedelta of fixed length, or text such as \"365d\" or \"1h 30min\", in the \
                         units w, d, h, min, s, ms, us and ns. Months and years have no fixed \
                         length, so give them in days; \"m\" could be minutes or months";

const SECOND: i64 = 1_000_000_000;

/// Only the units that mean the same to pandas and to polars. To pandas, "MS" is a month's start.
fn nanoseconds_in(unit: &str) -> Option<i64> {
    Some(match (unit, unit.to_ascii_lowercase().as_str()) {
        (_, "w" | "week" | "weeks") => 7 * NANOSECONDS_PER_DAY,
        (_, "d" | "day" | "days") => NANOSECONDS_PER_DAY,
        (_, "h" | "hr" | "hrs" | "hour" | "hours") => 3600 * SECOND,
        (_, "min" | "mins" | "minute" | "minutes") => 60 * SECOND,
        (_, "s" | "sec" | "secs" | "second" | "seconds") => SECOND,
        ("ms", _) | (_, "millisecond" | "milliseconds") => 1_000_000,
        (_, "us" | "microsecond" | "microseconds") => 1000,
        (_, "ns" | "nanosecond" | "nanoseconds") => 1,
        _ => return None,
    })
}

/// Splits off the characters that belong, and any spaces after them.
fn take<'a>(text: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|own| !belongs(own)).unwrap_or(text.len()));
    *text = rest.trim_start();
    taken
}

/// One or more decimal numbers, each with a unit.
fn parse(text: &str) -> Option<TwoWord> {
    let mut rest = text.trim();
    let mut total = None;
    while !rest.is_empty() {
        let number = take(&mut rest, |own| own.is_ascii_digit() || own == '.');
        let unit = nanoseconds_in(take(&mut rest, |own| own.is_ascii_alphabetic()))?;
        let (whole, decimals) = number.split_once('.').unwrap_or((number, ""));
        let digits: u64 = format!("{whole}{decimals}").parse().ok()?;
        let scale = 10i128.checked_pow(decimals.len().try_into().ok()?)?;
        total =
            Some((i128::from(digits) * i128::from(unit) / scale).checked_add(total.unwrap_or(0))?);
    }
    total.map(|nanoseconds| days(nanoseconds, NANOSECONDS_PER_DAY))
}

pub fn span_in_days(value: &Bound<PyAny>) -> Option<TwoWord> {
    match Value::of(value).ok()? {
        Value::Text => parse(value.cast::<PyString>().ok()?.to_str().ok()?),
        Value::Duration(days) => Some(days),
        _ => None,
    }
}
