//! What the numbers in a column of X stand for.

use super::names::value;
use super::{Name, Order};
use crate::error::{Error, Result};
use crate::kernels::{TwoWord, vectorised};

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

impl Field {
    pub fn dictionary(&self) -> Option<&Dictionary> {
        if let Self::Codes(dictionary) = self { Some(dictionary) } else { None }
    }

    /// Those of its dictionary, if it has one.
    pub fn entries(&self) -> &[Option<Name>] {
        self.dictionary().map_or(&[], |dictionary| &dictionary.entries)
    }

    /// Whether a value of this column is missing.
    #[inline]
    pub(super) fn is_gap(&self, value: f64) -> bool {
        self.dictionary().map_or(value.is_nan(), |dictionary| dictionary.place(value).is_none())
    }

    /// Sets the mark of each gap among a column's values.
    pub(super) fn mark_gaps(&self, values: &[f64], marks: &mut [bool]) {
        let rows = marks.iter_mut().zip(values);
        match self.dictionary() {
            Some(dictionary) if dictionary.is_full => (),
            Some(_) => rows.for_each(|(mark, &code)| *mark |= self.is_gap(code)),
            None => vectorised(
                #[inline(always)]
                || rows.for_each(|(mark, value)| *mark |= value.is_nan()),
            ),
        }
    }
}

/// A batch's own list of levels. Some may be unused, null or the same as others.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::struct_excessive_bools)] // Each holds with or without the others.
pub struct Dictionary {
    pub entries: Vec<Option<Name>>,
    /// One for each entry, or none if they are all plain.
    pub forms: Vec<Form>,
    /// Whether they are known to be all used, with no code missing.
    pub is_full: bool,
    /// Whether they are known to be distinct and in order.
    pub is_sorted: bool,
    /// That of all the levels that its dtype declares, which may be more than these.
    pub order: Order,
    /// Whether they were all numbers, and so sort as numbers.
    pub are_numbers: bool,
    pub has_numbers: bool,
    pub has_flags: bool,
    pub source: Provenance,
}

/// Ends the name of text that stands beside another value of that name.
pub const AS_TEXT: &str = " (as text)";

/// How an entry of a dictionary came by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Plain,
    Text,
    /// A float that is named as the float32 that it equals.
    Single,
    /// A decimal, a huge integer or a duration, with more digits than a float holds.
    Long,
    /// A float so large that several integers round to it.
    Coarse,
}

/// What made a column a category.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provenance {
    /// Only that it holds text, which may be a mistake.
    Text,
    /// A categorical dtype with no order, or the user's word.
    Unordered,
    /// A dtype that lists its levels in order.
    Declared,
}

impl Dictionary {
    pub fn new(source: Provenance) -> Self {
        Self {
            entries: Vec::new(),
            forms: Vec::new(),
            is_full: false,
            is_sorted: false,
            order: Order::Sorted,
            are_numbers: true,
            has_numbers: false,
            has_flags: false,
            source,
        }
    }

    /// That of a column of gaps.
    pub fn of_no_values() -> Self {
        Self::new(Provenance::Unordered)
    }

    /// Takes the order of the entries for that of the levels.
    pub fn declare_order(&mut self) {
        let all = || self.entries.iter().flatten();
        if !all().is_sorted_by_key(|name| (value(name, self.are_numbers), name)) {
            self.order = Order::Declared(all().cloned().collect::<Vec<_>>().into());
        }
        let mut met = foldhash::HashSet::default();
        self.is_sorted = all().all(|name| met.insert(name));
    }

    /// With only some entries, whose places must rise.
    #[must_use]
    pub fn among(&self, places: &[usize]) -> Self {
        Self {
            entries: places.iter().map(|&j| self.entries.get(j).cloned().flatten()).collect(),
            forms: places
                .iter()
                .map(|&j| self.forms.get(j).copied().unwrap_or(Form::Plain))
                .collect(),
            order: self.order.clone(),
            is_full: false,
            ..*self
        }
    }

    /// The place of the level that a code stands for, unless it is missing.
    #[inline]
    pub fn place(&self, code: f64) -> Option<usize> {
        let place = place_among(self.entries.len(), code);
        self.entries.get(place)?.as_ref().map(|_| place)
    }
}

/// The place that a code stands for among so many entries. A gap's is one past the last.
#[inline]
#[allow(clippy::cast_possible_truncation, clippy::cast_sign_loss)]
pub fn place_among(count: usize, code: f64) -> usize {
    if code >= 0.0 { (code as u32 as usize).min(count) } else { count }
}

/// A number as a level. 3 is the same one whether it comes as an integer or as a float.
pub fn level_of(number: f64) -> Option<String> {
    /// A float32 that prints longer than this is unlikely to be a number that someone wrote.
    const LONGEST_WRITTEN: usize = 8;

    #[allow(clippy::cast_possible_truncation)]
    let single = number as f32;
    match number {
        _ if number.is_nan() => None,
        #[allow(clippy::cast_possible_truncation)]
        _ if f64::from(number as i32) == number => Some((number as i32).to_string()),
        _ if number.fract() == 0.0 => Some(format!("{number:.0}")),
        // So is 0.1, whether it comes as a float32 or as a float64.
        _ if f64::from(single) == number && single.to_string().len() <= LONGEST_WRITTEN => {
            Some(format!("{single:?}"))
        }
        _ => Some(format!("{number:?}")),
    }
}

/// A time without a zone could be any of many instants, so it can't be held against one with a zone.
pub fn check_zones(
    before: Option<bool>,
    now: Option<bool>,
    owner: impl Fn() -> String,
) -> Result<()> {
    let fault = match before.zip(now) {
        Some((true, false)) => {
            "had a time zone before, but now has none. Say which zone its times are in, as with \
             .dt.tz_localize(zone) in pandas or .dt.replace_time_zone(zone) in polars. Text must end \
             with its offset, such as Z or +01:00"
        }
        Some((false, true)) => {
            "had no time zone before, but now has one. Convert it to the zone that the earlier times were \
             in, and drop that, as with .dt.tz_convert(zone).dt.tz_localize(None) in pandas. Text \
             must then have no Z or other offset"
        }
        _ => return Ok(()),
    };
    Err(Error::Mismatch(format!("{} {fault}", owner())))
}

/// A count of ticks as days, to two words. Equal instants give equal words at any resolution.
pub fn days(ticks: i128, ticks_per_day: i64) -> TwoWord {
    let whole = ticks.div_euclid(ticks_per_day.into());
    let rest = ticks.rem_euclid(ticks_per_day.into());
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
