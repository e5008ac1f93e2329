//! The setting `bounds`, and what holds one coefficient.

use std::collections::BTreeMap;
use std::fmt;

use crate::error::{Error, Result};
use crate::label::Label;

#[derive(Clone, Debug, PartialEq)]
pub enum Bounds {
    /// For every numeric column.
    Shared(Limits),
    /// By the name of a coefficient or a term.
    Named(BTreeMap<String, Limits>),
}

/// The values that a coefficient may take. An open side is infinite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy)]
pub struct Constraint {
    pub limits: Limits,
    /// Whether the coefficient counts towards `sum_to`.
    pub is_summed: bool,
}

impl Constraint {
    pub const FREE: Self = Self { limits: Limits::OPEN, is_summed: false };
}

impl Bounds {
    /// Each pair, with its name if it has one.
    fn entries(&self) -> Vec<(Option<&str>, Limits)> {
        match self {
            Self::Shared(limits) => vec![(None, *limits)],
            Self::Named(all) => all.iter().map(|(name, &own)| (Some(&name[..]), own)).collect(),
        }
    }
}

impl Limits {
    pub const OPEN: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    /// `None` leaves a side open.
    pub fn of_sides([low, high]: [Option<f64>; 2]) -> Self {
        // Adding 0 turns −0 into 0.
        Self {
            low: low.unwrap_or(Self::OPEN.low) + 0.0,
            high: high.unwrap_or(Self::OPEN.high) + 0.0,
        }
    }

    pub fn sides(self) -> [Option<f64>; 2] {
        [
            (self.low != Self::OPEN.low).then_some(self.low),
            (self.high != Self::OPEN.high).then_some(self.high),
        ]
    }

    /// What both allow.
    pub(crate) fn within(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    /// The nearest value within them. NaN stays.
    #[inline]
    pub(crate) fn clamp(self, value: f64) -> f64 {
        if value < self.low {
            self.low
        } else if value > self.high {
            self.high
        } else {
            value
        }
    }

    /// Whether some finite number lies within them.
    pub(crate) fn can_be_met(self) -> bool {
        self.low <= self.high && self.low < f64::INFINITY && self.high > f64::NEG_INFINITY
    }
}

/// As Python would write them.
impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [low, high] =
            self.sides().map(|side| side.map_or("None".into(), |own| format!("{own:?}")));
        write!(f, "({low}, {high})")
    }
}

/// Checks all that can be checked without the columns.
pub fn check(bounds: Option<&Bounds>, sum_to: Option<f64>) -> Result<()> {
    for (name, limits) in bounds.into_iter().flat_map(Bounds::entries) {
        if !limits.can_be_met() {
            let place =
                name.map_or_else(String::new, |name| format!(" for {}", Label::Name(name.into())));
            let expected =
                "pairs (low, high) with a finite number from low to high; None leaves a side open";
            return Err(Error::setting("bounds", format_args!("{limits}{place}"), expected));
        }
    }

    match sum_to {
        Some(total) if !total.is_finite() => {
            Err(Error::setting("sum_to", total, "None or a finite number"))
        }
        _ => Ok(()),
    }
}
