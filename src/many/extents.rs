//! Which rows each window holds.

use std::ops::Range;

use super::survey::Survey;
use crate::error::{Error, Result, reserve};
use crate::kernels::{TwoWord, TwoWordVec, Workers};
use crate::settings::{Missing, Unseen};
use crate::state::{Clock, Partition};
use crate::table::Table;
use crate::warning::Warning;

/// So many take a few milliseconds, after which an interrupt is looked for.
const WINDOWS_BETWEEN_CHECKS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub enum Window {
    Rows(usize),
    Expanding,
    /// The rows less than this many days before the last.
    Days(TwoWord),
}

pub struct Rolling<'a> {
    pub window: Window,
    /// One column of dates.
    pub on: Option<&'a Table<'a>>,
    pub min_rows: Option<usize>,
    /// For a row whose level the window before it lacks. `Raise` gives NaN too.
    pub unseen: Unseen,
}

/// The window that ends at one row.
pub struct Extent {
    pub row: usize,
    /// Among the rows that count, in their `order`.
    pub span: Range<usize>,
}

/// The rows that count, group by group, and the window of every row among them.
pub struct Windows {
    pub order: Vec<usize>,
    /// Neither end of a window comes before that of the one before.
    pub extents: Vec<Extent>,
    /// Among the extents, each group's first, and each that is in no group.
    pub firsts: Vec<usize>,
    /// How many windows are long enough for a fit, and the rows that count in each that its gaps
    /// leave without one.
    long_enough: usize,
    spoiled: Vec<usize>,
    /// With a `halflife`, the times of the rows in `order`.
    pub clock: Option<Clock>,
}

impl Rolling<'_> {
    /// The fewest rows that get a fit, unless that is the number of its parameters.
    pub(super) fn check(&self) -> Result<Option<usize>> {
        match (self.window, self.on, self.min_rows) {
            (Window::Rows(0), ..) => Err(Error::setting("window", 0, "at least 1 row")),
            (Window::Days(days), ..) if days.hi <= 0.0 => {
                Err(Error::setting("window", format_args!("{} days", days.hi), "longer than 0"))
            }
            (Window::Days(_), None, _) => Err(Error::setting(
                "on",
                format_args!("None"),
                "the dates, or their column's name, when window is a timedelta or a span of time",
            )),
            (.., Some(0)) => Err(Error::setting("min_rows", 0, "None or at least 1")),
            (Window::Rows(rows), _, Some(least)) if least > rows => {
                Err(Error::setting("min_rows", least, format!("at most the window ({rows})")))
            }
            (.., Some(least)) | (Window::Rows(least), ..) => Ok(Some(least)),
            _ => Ok(None),
        }
    }

    /// NaN where one is missing, and none at all without `on`.
    pub(super) fn dates(
        &self,
        x: &Table,
        missing: Missing,
        workers: &Workers,
    ) -> Result<TwoWordVec> {
        let Some(on) = self.on else { return Ok(TwoWordVec::default()) };
        x.check_length("on", on)?;
        on.read_dates(missing.drops_rows(), workers)
    }

    pub(super) fn windows(
        &self,
        survey: &Survey,
        dates: &TwoWordVec,
        least: usize,
        workers: &Workers,
    ) -> Result<Windows> {
        /// Far less than a nanosecond, and far more than two words round away.
        const INSTANT: f64 = 1e-18;

        let rows = survey.counts.len();
        let groups = survey.groups;
        let part = |row: usize| {
            if dates.hi.get(row).is_some_and(|date| date.is_nan()) {
                groups
            } else {
                survey.group(row)
            }
        };
        let mut order = Vec::new();
        let mut extents = Vec::new();
        let mut firsts = Vec::new();
        let mut long_enough = 0;
        let mut spoiled = Vec::new();
        reserve(&mut order, rows)?;
        reserve(&mut extents, rows)?;
        let mut clock = survey.settings.halflife.map(|own| Clock::new(own, rows)).transpose()?;
        for (group, own) in Partition::new(rows, groups + 1, part)?.parts().enumerate() {
            // The window's first row among the group's, and among those that count.
            let mut first = 0;
            let mut start = order.len();
            for (last, &row) in own.iter().enumerate() {
                if extents.len() % WINDOWS_BETWEEN_CHECKS == 0 {
                    workers.check()?;
                }
                if last == 0 || group == groups {
                    firsts.push(extents.len());
                }
                if group == groups {
                    extents.push(Extent { row, span: start..start });
                    continue;
                }
                let since = |earlier: usize| dates.get(row) - dates.get(own[earlier]);
                if self.on.is_some() && last > 0 && since(last - 1).hi < -INSTANT {
                    let within = if survey.keys.is_empty() { "" } else { " in its group" };
                    return Err(Error::Mismatch(format!(
                        "on is out of order at row {row}, whose date is before that of row {}{within}; sort the rows by date first",
                        own[last - 1]
                    )));
                }
                order.extend(survey.counts[row].then_some(row));
                let has_left = |first: usize| match self.window {
                    Window::Rows(rows) => last - first >= rows,
                    Window::Days(days) => first < last && (since(first) - days).hi > -INSTANT,
                    Window::Expanding => false,
                };
                while has_left(first) {
                    start += usize::from(survey.counts[own[first]]);
                    first += 1;
                }
                extents.push(Extent { row, span: start..order.len() });
                if let Some(clock) = clock.as_mut().filter(|_| survey.counts[row]) {
                    clock.push(last, || dates.get(row));
                }
                // An expanding window outgrows its gaps.
                if last - first + 1 >= least && !matches!(self.window, Window::Expanding) {
                    long_enough += 1;
                    spoiled.extend(Some(order.len() - start).filter(|&rows| rows < least));
                }
            }
        }
        Ok(Windows { order, extents, firsts, long_enough, spoiled, clock })
    }
}

impl Windows {
    /// If gaps leave most windows without the `least` rows, and fewer would do for the `parameters`.
    pub fn warning_of_gaps(&mut self, least: usize, parameters: usize) -> Option<Warning> {
        let count = self.spoiled.len();
        if 2 * count <= self.long_enough {
            return None;
        }
        let (_, &mut enough, _) = self.spoiled.select_nth_unstable(count / 2);
        let remedy = if enough >= parameters {
            format!("With min_rows={enough}, at least half of them get a fit")
        } else {
            "Lengthen the window, and set min_rows below its length".into()
        };
        Some(Warning::GappyWindows { count, all: self.extents.len(), least, remedy })
    }
}
