//! A fit for the window that ends at each row.
//!
//! No row is ever subtracted. A window is the rows before a pivot, summed backwards from it, and the
//! rows from the pivot on. Both are measured from the pivot, which is in the window. When it leaves,
//! the newest row takes its place. So each row is added about twice, however long the window is.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::fits::Fits;
use super::queue::Queue;
use super::survey::Survey;
use crate::error::{Error, Result, require_memory, reserve};
use crate::kernels::{TwoWord, TwoWordVec, Workers, chunks};
use crate::observer::{Observer, workers};
use crate::settings::{Missing, Settings};
use crate::state::{Moments, Partition, Reader, Running};
use crate::table::{Batch, Field, Table};
use crate::warning::Warning;

const WHAT: &str = "fit_rolling";
/// The values that are worth a job.
const JOB_VALUES: usize = 1 << 16;
/// Each is a few milliseconds' work, after which an interrupt is looked for.
const WINDOWS_BETWEEN_CHECKS: usize = 1 << 16;
const BYTES_BETWEEN_CHECKS: usize = 1 << 24;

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
}

/// The rows that count, group by group, and the window of every row among them.
struct Windows {
    order: Vec<usize>,
    /// Neither end of a window comes before that of the one before.
    spans: Vec<(usize, Range<usize>)>,
}

impl Rolling<'_> {
    /// The fewest rows that get a fit.
    fn check(&self, parameters: usize) -> Result<usize> {
        match (self.window, self.on, self.min_rows) {
            (Window::Rows(0), ..) => Err(Error::setting("window", 0, "at least 1 row")),
            (Window::Days(days), ..) if days.hi <= 0.0 => {
                Err(Error::setting("window", format_args!("{} days", days.hi), "longer than 0"))
            }
            (Window::Days(_), None, _) => Err(Error::setting(
                "on",
                format_args!("None"),
                "the dates, or their column's name, when window is a timedelta",
            )),
            (.., Some(0)) => Err(Error::setting("min_rows", 0, "None or at least 1")),
            (Window::Rows(rows), _, Some(least)) if least > rows => {
                Err(Error::setting("min_rows", least, format!("at most the window ({rows})")))
            }
            (.., Some(least)) | (Window::Rows(least), ..) => Ok(least),
            _ => Ok(parameters),
        }
    }

    /// NaN where one is missing, and none at all without `on`.
    fn dates(&self, x: &Table, missing: Missing, workers: &Workers) -> Result<TwoWordVec> {
        let Some(on) = self.on else { return Ok(TwoWordVec::default()) };
        x.check_length("on", on)?;
        if on.columns() != 1 || !matches!(on.fields.first(), Some(Field::Date | Field::Duration)) {
            return Err(Error::Mismatch("on must be one column of dates or of durations; convert it with pd.to_datetime, which for numbers needs their unit or format, as in unit=\"s\" or format=\"%Y%m%d\"".into()));
        }
        let mut dates =
            TwoWordVec { hi: on.copy_column(0, workers)?, lo: crate::error::zeros(on.rows())? };
        on.read_low_words(0..on.rows(), 0, &dates.hi, &mut dates.lo);
        for row in (0..on.rows()).filter(|&row| !dates.hi[row].is_finite()) {
            on.inspect_row("on", row, missing == Missing::Drop)?;
        }
        Ok(dates)
    }

    fn windows(&self, survey: &Survey, dates: &TwoWordVec, workers: &Workers) -> Result<Windows> {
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
        let mut spans = Vec::new();
        reserve(&mut order, rows)?;
        reserve(&mut spans, rows)?;
        for (group, own) in Partition::new(rows, groups + 1, part)?.parts().enumerate() {
            // The window's first row among the group's, and among those that count.
            let mut first = 0;
            let mut start = order.len();
            for (last, &row) in own.iter().enumerate() {
                if spans.len() % WINDOWS_BETWEEN_CHECKS == 0 {
                    workers.check()?;
                }
                if group == groups {
                    spans.push((row, start..start));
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
                while match self.window {
                    Window::Rows(rows) => last - first >= rows,
                    Window::Days(days) => first < last && (since(first) - days).hi > -INSTANT,
                    Window::Expanding => false,
                } {
                    start += usize::from(survey.counts[own[first]]);
                    first += 1;
                }
                spans.push((row, start..order.len()));
            }
        }
        Ok(Windows { order, spans })
    }
}

/// The sums from each row up to the pivot. Only every so many are kept, and those between are summed
/// again when their turn comes, so the memory is in the root of the window.
struct Suffixes {
    /// The rows that a window can begin at.
    starts: Range<usize>,
    stride: usize,
    /// From the end of each stride on.
    marks: Vec<Running>,
    /// From each row of the stride in use on.
    near: Vec<Running>,
    in_use: usize,
}

impl Suffixes {
    /// Where they all fit in this much memory, they are all kept.
    const CACHED_BYTES: usize = 1 << 20;

    /// `sums` are those from the end of `starts` to the pivot.
    fn restart(
        &mut self,
        starts: Range<usize>,
        sums: &mut Running,
        reader: &mut Reader,
        workers: &Workers,
    ) -> Result<()> {
        self.stride =
            starts.len().isqrt().max(Self::CACHED_BYTES / sums.bytes()).min(starts.len()).max(1);
        let strides = starts.len().div_ceil(self.stride);
        for (kept, count) in [(&mut self.marks, strides), (&mut self.near, self.stride + 1)] {
            if kept.len() < count {
                require_memory((count - kept.len()) * sums.bytes())?;
                kept.resize(count, sums.clone());
            }
        }
        for stride in (0..strides).rev() {
            self.marks[stride].copy_from(sums);
            let first = starts.start + stride * self.stride;
            add(
                first..if stride > 0 { starts.end.min(first + self.stride) } else { first },
                sums,
                reader,
                workers,
            )?;
        }
        self.starts = starts;
        self.in_use = usize::MAX;
        Ok(())
    }

    fn from(&mut self, start: usize, reader: &mut Reader) -> &Running {
        let stride = (start - self.starts.start) / self.stride;
        let first = self.starts.start + stride * self.stride;
        if std::mem::replace(&mut self.in_use, stride) != stride {
            let count = self.stride.min(self.starts.end - first);
            self.near[count].copy_from(&self.marks[stride]);
            for i in (0..count).rev() {
                let (own, later) = self.near.split_at_mut(i + 1);
                own[i].copy_from(&later[0]);
                reader.add(first + i..first + i + 1, &mut own[i]);
            }
        }
        &self.near[start - first]
    }
}

/// Adds many rows, with a look for an interrupt between them.
fn add(
    rows: Range<usize>,
    sums: &mut Running,
    reader: &mut Reader,
    workers: &Workers,
) -> Result<()> {
    let step = BYTES_BETWEEN_CHECKS / sums.bytes() + 1;
    for first in rows.clone().step_by(step) {
        if rows.len() > step {
            workers.check()?;
        }
        reader.add(first..rows.end.min(first + step), sums);
    }
    Ok(())
}

/// The batch's groups, if any, are the columns of `by`.
pub fn fit_rolling(
    settings: &Settings,
    batch: &Batch,
    rolling: &Rolling,
    observer: &dyn Observer,
) -> Result<Fits> {
    let workers = &workers(settings.reading(), observer)?;
    let least = rolling.check(batch.x.columns() + usize::from(settings.fit_intercept))?;
    let dates = rolling.dates(&batch.x, settings.missing, workers)?;
    let survey = Survey::new(settings, WHAT, batch, workers)?;
    let columns = survey.rows.features() + 2;
    require_memory(2 * Moments::working_bytes(columns, columns, 1) * workers.threads())?;
    let Windows { order, spans } = rolling.windows(&survey, &dates, workers)?;
    let mut fits = Fits::new(&survey, spans.len(), false)?;
    // Each job sums its first window anew, so long windows get long jobs.
    let longest = spans.iter().map(|(_, span)| span.len()).max().unwrap_or(0);
    let job_rows = (JOB_VALUES / columns).max((2 * longest).min(spans.len() / 8));

    for target in 0..batch.y.columns() {
        let y = batch.y.of_column(target)?;
        let rows = &survey.rows.counted(&order, &y);
        let of_job = |job: Range<usize>| {
            let own = &spans[job];
            let mut reader = Reader::new(rows);
            let mut queue = Queue::new(settings, &survey.schema, rows, own.len(), workers)?;
            let mut before = Suffixes {
                starts: 0..0,
                stride: 1,
                marks: Vec::new(),
                near: Vec::new(),
                in_use: 0,
            };
            let mut after = Running::new(rows);
            let mut end = 0;
            let last_start = own[own.len() - 1].1.start;
            for (done, (row, span)) in own.iter().enumerate() {
                if done % 256 == 255 {
                    workers.rows_read.fetch_add(256, Relaxed);
                    workers.check()?;
                }
                if span.len() < least {
                    queue.solved.push(*row, span.len() as u64);
                    continue;
                }
                if span.start >= before.starts.end {
                    end = span.end;
                    if settings.fit_intercept {
                        reader.move_origin_to(end - 1);
                    }
                    let starts = span.start..end.min(last_start + 1);
                    after.clear();
                    add(starts.end..end, &mut after, &mut reader, workers)?;
                    before.restart(starts, &mut after, &mut reader, workers)?;
                    after.clear();
                }
                add(
                    std::mem::replace(&mut end, span.end)..span.end,
                    &mut after,
                    &mut reader,
                    workers,
                )?;
                let earlier = before.from(span.start, &mut reader);
                queue.push(*row, span.clone(), reader.origin(), |sums| {
                    sums.join(earlier, &after);
                })?;
            }
            queue.finish()
        };
        workers.fold(chunks(spans.len(), job_rows), of_job, |solved| {
            fits.write(target, &solved);
        })?;
    }
    survey.warn_of_dropped_rows(batch, rolling.on, order.len(), observer)?;
    if longest < least {
        observer.warn(Warning::NoFullWindow { longest, least });
    }
    fits.warn("windows", |row| format!("row {row}"), observer);
    Ok(fits)
}
