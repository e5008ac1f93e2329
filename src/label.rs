//! The label of a column.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Label {
    Name(String),
    /// As pandas numbers the columns of an array.
    Number(i64),
}

impl Label {
    /// Whether a library made it up from the column's position, so that it says nothing else.
    pub(crate) fn is_made_up(&self) -> bool {
        self.position().is_some()
    }

    pub(crate) fn position(&self) -> Option<i64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Name(name) => name.strip_prefix("column_")?.parse::<u32>().ok().map(i64::from),
        }
    }

    /// A number and its digits are one label, since files keep only the digits.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Name(name) => name.into(),
            Self::Number(number) => number.to_string().into(),
        }
    }
}

/// As Python would write it, since messages hold lines of code.
impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Name(name) => write!(
                f,
                "'{}'",
                name.replace('\\', "\\\\").replace('\'', "\\'").replace('\n', "\\n")
            ),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}
