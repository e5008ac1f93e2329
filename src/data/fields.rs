//! What the numbers in a column of X stand for.

use crate::kernels::TwoWord;

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Number,
    /// Days since 1970-01-01 UTC.
    Date,
    /// Days.
    Duration,
    /// Places in a dictionary. Any other number is a missing value.
    Codes(std::sync::Arc<Dictionary>),
    /// Nothing but missing values, so it may stand for any kind of column.
    Empty,
}

/// A batch's own list of levels. Some may be unused, null or the same as others.
#[derive(Clone, Debug, PartialEq)]
pub struct Dictionary {
    pub entries: Vec<Option<String>>,
    /// Whether they were all numbers, and so sort as numbers.
    pub are_numbers: bool,
    pub source: Source,
}

/// What made a column a category.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// Only that it holds text, which may be a mistake.
    Text,
    /// A categorical dtype with no order, or the user's word.
    Unordered,
    /// A dtype that lists its levels in order.
    Declared,
}

impl Dictionary {
    /// The place of the level that a code stands for, unless it is missing.
    #[inline]
    pub fn place(&self, code: f64) -> Option<usize> {
        #[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
        Some(code as usize)
            .filter(|&place| code >= 0.0 && matches!(self.entries.get(place), Some(Some(_))))
    }
}

/// A number as a level. 3 is the same one whether it comes as an integer or as a float.
pub fn level_of(number: f64) -> Option<String> {
    match number {
        _ if number.is_nan() => None,
        0.0 => Some("0".into()),
        _ if number.fract() == 0.0 => Some(format!("{number:.0}")),
        _ => Some(format!("{number:?}")),
    }
}

/// A count of ticks as days, to two words. Equal instants give equal words at any resolution.
pub fn days(ticks: i128, ticks_per_day: i64) -> TwoWord {
    let (whole, rest) =
        (ticks.div_euclid(ticks_per_day.into()), ticks.rem_euclid(ticks_per_day.into()));
    TwoWord::from(rest as f64) / ticks_per_day as f64 + whole as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nanosecond_survives_beside_fifty_years() {
        const DAY: i64 = 86_400_000_000_000;
        let noon = 20_000 * i128::from(DAY) + i128::from(DAY) / 2;
        assert_eq!(days(noon, DAY), TwoWord::from(20_000.5));
        assert!(((days(noon + 1, DAY) - days(noon, DAY)).hi * DAY as f64 - 1.0).abs() < 1e-13);
        assert_eq!(days(-1, 86_400), days(-1_000_000_000, DAY));
    }
}
