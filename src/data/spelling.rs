//! Whether a piece of text spells a number or a date, and in what way.

/// What may stand round or within a number's digits, apart from its decimal mark.
pub const ORNAMENTS: &str = "$€£¥₹%)'_ \u{a0}\u{202f}";
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Whether it is one of the usual ways to write that a value is missing.
pub fn is_placeholder(text: &str) -> bool {
    const WORDS: [&str; 10] =
        ["", "na", "nan", "nat", "null", "none", "nil", "missing", "unknown", "tbd"];
    let letters: String = text.chars().filter(|c| c.is_alphanumeric()).collect();
    WORDS.contains(&letters.to_lowercase().as_str())
}

pub fn is_numeral(text: &str) -> bool {
    let bare: String = text.trim().chars().filter(|&c| !ORNAMENTS.contains(c)).collect();
    let bare = bare.replace(['(', '−'], "-");
    let mark = if decimal_mark(&bare) == Some(',') {
        bare.replace('.', "").replace(',', ".")
    } else {
        bare.replace(',', "")
    };
    bare.contains(|c: char| c.is_ascii_digit()) && mark.parse::<f64>().is_ok()
}

/// The mark that a numeral shows to be the decimal one. "1,200" could be either.
pub fn decimal_mark(text: &str) -> Option<char> {
    let place = text.rfind([',', '.'])?;
    let (before, after) = (&text[..place], &text[place + 1..]);
    let (mark, other) = if text[place..].starts_with(',') { (',', '.') } else { ('.', ',') };
    let digits = after.chars().take_while(char::is_ascii_digit).count();
    if before.contains(mark) {
        return (digits == 3).then_some(other);
    }
    (before.contains(other) || digits != 3 || before.trim_start_matches(['-', '+']) == "0")
        .then_some(mark)
}

/// Whether a word names a time zone other than UTC, as EST and CEST do.
pub fn is_zone(word: &str) -> bool {
    matches!(word.len(), 3 | 4)
        && word.bytes().all(|letter| letter.is_ascii_uppercase())
        && (word.ends_with("ST") || word.ends_with("DT") || word.ends_with("ET"))
}

/// Runs of digits, runs of ASCII letters, and every other character alone.
fn tokens(text: &str) -> Vec<String> {
    let characters: Vec<_> = text.trim().chars().collect();
    let runs = characters.chunk_by(|a, b| {
        (a.is_ascii_digit() && b.is_ascii_digit())
            || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
    });
    runs.map(String::from_iter).collect()
}

/// Replaces a time of day and its zone by their format codes.
fn mark_time(tokens: &mut Vec<String>) {
    let is_digits = |token: &String| token.starts_with(|c: char| c.is_ascii_digit());
    let Some(colon) = (1..tokens.len().max(1) - 1)
        .find(|&i| tokens[i] == ":" && is_digits(&tokens[i - 1]) && tokens[i - 1].len() <= 2)
    else {
        if let [_, t, time, ..] = &mut tokens[..]
            && t == "T"
            && matches!(time.len(), 4 | 6)
        {
            *time = "%H%M%S"[..time.len()].into();
        }
        return;
    };
    let half_day =
        tokens.iter().position(|token| ["am", "pm"].contains(&token.to_lowercase().as_str()));
    half_day.inspect(|&i| tokens[i] = "%p".into());
    tokens[colon - 1] = if half_day.is_some() { "%I" } else { "%H" }.into();
    let mut next = colon;
    for (separator, code) in [(":", "%M"), (":", "%S"), (".", "%f")] {
        if tokens.get(next).is_some_and(|token| token == separator)
            && tokens.get(next + 1).is_some_and(is_digits)
        {
            (tokens[next + 1], next) = (code.into(), next + 2);
        }
    }
    if let Some(sign) =
        (next..tokens.len().min(next + 2)).find(|&i| ["+", "-"].contains(&tokens[i].as_str()))
    {
        let end = tokens
            .len()
            .min(sign + if tokens.get(sign + 2).is_some_and(|token| token == ":") { 4 } else { 2 });
        tokens.splice(sign..end, ["%z".into()]);
    }
}

/// The `strptime` format of a date. Between two small numbers, `day_first` decides.
pub fn date_format(text: &str, day_first: bool) -> Option<String> {
    let mut tokens = tokens(text);
    if let Some(zone) = (1..tokens.len()).find(|&i| tokens[i - 1] == " " && is_zone(&tokens[i])) {
        tokens.drain(zone - 1..=zone);
    }
    mark_time(&mut tokens);
    let (mut numbers, mut has_month_name) = (Vec::new(), false);
    for (i, token) in tokens.iter_mut().enumerate() {
        let word = token.to_lowercase();
        let named = |names: &[&str]| {
            names
                .iter()
                .find(|name| word.len() >= 3 && name.starts_with(&word))
                .map(|name| *name == word && word.len() > 3)
        };
        if let Ok(value) = token.parse::<u32>() {
            numbers.push((i, token.len(), value));
        } else if let Some(is_whole) = named(&MONTHS) {
            (*token, has_month_name) = (if is_whole { "%B" } else { "%b" }.into(), true);
        } else if let Some(is_whole) = named(&WEEKDAYS) {
            *token = if is_whole { "%A" } else { "%a" }.into();
        } else if !(token.starts_with('%') && token.len() > 1
            || ["t", "z", "utc", "gmt", "st", "nd", "rd", "th", "of", "at"]
                .contains(&word.as_str())
            || " -/.,:年月日".contains(token.as_str()))
        {
            return None;
        }
    }
    let widths: Vec<_> = numbers.iter().map(|&(_, width, _)| width).collect();
    let is_dotted = tokens.iter().any(|token| token == ".");
    let codes: &[&str] = match (has_month_name, &widths[..], day_first) {
        (false, [8], _) => &["%Y%m%d"],
        (false, [4, ..=2, ..=2], _) => &["%Y", "%m", "%d"],
        (false, [4, 2], _) if !is_dotted => &["%Y", "%m"],
        (false, [..=2, 4], _) if !is_dotted => &["%m", "%Y"],
        (false, [..=2, ..=2, 4], true) => &["%d", "%m", "%Y"],
        (false, [..=2, ..=2, 4], false) => &["%m", "%d", "%Y"],
        (false, [..=2, ..=2, 2], true) => &["%d", "%m", "%y"],
        (false, [..=2, ..=2, 2], false) => &["%m", "%d", "%y"],
        (true, [..=2, 4], _) => &["%d", "%Y"],
        (true, [..=2, 2], _) => &["%d", "%y"],
        (true, [4, ..=2], _) => &["%Y", "%d"],
        (true, [4], _) => &["%Y"],
        (true, [2], _) if tokens.iter().any(|token| token == "-") => &["%y"],
        _ => return None,
    };
    for (&(i, _, value), &code) in numbers.iter().zip(codes) {
        let (year, month, day) = (1600..2400, 1..13, 1..32);
        let is_valid = match code {
            "%Y%m%d" => {
                year.contains(&(value / 10_000))
                    && month.contains(&(value / 100 % 100))
                    && day.contains(&(value % 100))
            }
            "%Y" => year.contains(&value),
            "%m" => month.contains(&value),
            "%d" => day.contains(&value),
            _ => true,
        };
        tokens[i] = is_valid.then(|| code.into())?;
    }
    Some(tokens.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_spellings_of_a_date_get_their_format() {
        for (text, format) in [
            ("2014-10-13", "%Y-%m-%d"),
            ("20141013T000000", "%Y%m%dT%H%M%S"),
            ("2014-10-13T08:30:00.25+02:00", "%Y-%m-%dT%H:%M:%S.%f%z"),
            ("10/13/14 8:30 PM", "%m/%d/%y %I:%M %p"),
            ("Monday, October 13, 2014", "%A, %B %d, %Y"),
            ("13OCT2014", "%d%b%Y"),
            ("Mon Oct 13 08:30:00 2014", "%a %b %d %H:%M:%S %Y"),
            ("2014年10月13日", "%Y年%m月%d日"),
        ] {
            assert_eq!(date_format(text, false).as_deref(), Some(format));
        }
    }

    #[test]
    fn labels_with_digits_or_months_in_them_are_neither_dates_nor_numerals() {
        for text in
            ["May", "18-25", "2019-20", "A1", "3+", "1.2.3", "Q1 2020", "12:30", "inf", ":", ""]
        {
            assert!(date_format(text, false).is_none() && !is_numeral(text), "{text}");
        }
    }
}
