//! Whether a text spells a number, a date or a missing value.

use super::Name;

/// What may stand round or within a number's digits, apart from points and commas.
const ORNAMENTS: &str = "$€£¥₹%)'_ \u{a0}\u{202f}";
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const OTHER_DATE_WORDS: &str = "t z utc gmt am pm st nd rd th of at";
const PLACEHOLDERS: &str = "na nan nat null none nil missing unknown tbd";
/// The letters of "Jan", and of "CEST".
const SHORTEST_ABBREVIATION: usize = 3;
const LONGEST_ZONE: usize = 4;
/// Four digits outside these are more likely a code.
const YEARS: std::ops::Range<u32> = 1600..2400;

/// By how many the numerals and dates outnumber the other words. It adds up over a stream's new
/// names, and spares each batch a look at them all.
pub fn spelled_lead(names: &[Name]) -> i64 {
    let words = names.iter().filter(|name| !is_placeholder(name));
    words.map(|word| if is_numeral(word) || is_date(word) { 1 } else { -1 }).sum()
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|own| own.eq_ignore_ascii_case(word))
}

/// Whether it is one of the usual ways to write that a value is missing.
pub fn is_placeholder(text: &str) -> bool {
    let letters: String = text.chars().filter(|c| c.is_alphanumeric()).collect();
    letters.is_empty() || is_among(&letters, PLACEHOLDERS)
}

fn has_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit())
}

pub fn is_numeral(text: &str) -> bool {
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

pub fn is_date(text: &str) -> bool {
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
