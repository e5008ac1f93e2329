//! A fit for the window that ends at each row.
//!
//! No row is ever subtracted. A window is the rows before a pivot, summed backwards from it, and the
//! rows from the pivot on. Both are measured from the pivot, which is in the window. When it leaves,
//! the newest row takes its place. So each row is added about twice, however long the window is.
//! With a `halflife`, decays and the horizon are measured from the pivot too.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::columns::Number;
use super::fits::Fits;
use super::general::General;
use super::lines::RowsToPredict;
use super::queue::{MOST_SIDE_BY_SIDE, Queue};
use super::solved::Solved;
use super::survey::Survey;
use crate::design::{Expanded, require_parts};
use crate::error::{Error, Result, require_memory, reserve};
use crate::kernels::{ColumnsMut, TwoWord, TwoWordVec, Workers, chunks};
use crate::observer::{Observer, workers};
use crate::plan::MOST_COLUMNS;
use crate::settings::{Missing, Settings, Unseen};
use crate::state::{Clock, Moments, Partition, Reader, Running};
use crate::table::{Batch, Table};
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
    /// For a row whose level the window before it lacks. `Raise` gives NaN too.
    pub unseen: Unseen,
}

/// The rows that count, group by group, and the window of every row among them.
struct Windows {
    order: Vec<usize>,
    /// Neither end of a window comes before that of the one before.
    spans: Vec<(usize, Range<usize>)>,
    /// Among the spans, each group's first, and each that is in no group.
    firsts: Vec<usize>,
    /// How many windows are long enough for a fit, and the rows that count in each that its gaps
    /// leave without one.
    long_enough: usize,
    spoiled: Vec<usize>,
    /// With a `halflife`, the times of the rows in `order`.
    clock: Option<Clock>,
}

impl Rolling<'_> {
    /// The fewest rows that get a fit, unless that is the number of its parameters.
    fn check(&self) -> Result<Option<usize>> {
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
    fn dates(&self, x: &Table, missing: Missing, workers: &Workers) -> Result<TwoWordVec> {
        let Some(on) = self.on else { return Ok(TwoWordVec::default()) };
        x.check_length("on", on)?;
        on.read_dates(missing.drops_rows(), workers)
    }

    fn windows(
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
        let mut spans = Vec::new();
        let mut firsts = Vec::new();
        let mut long_enough = 0;
        let mut spoiled = Vec::new();
        reserve(&mut order, rows)?;
        reserve(&mut spans, rows)?;
        let mut clock = survey.settings.halflife.map(|own| Clock::new(own, rows)).transpose()?;
        for (group, own) in Partition::new(rows, groups + 1, part)?.parts().enumerate() {
            // The window's first row among the group's, and among those that count.
            let mut first = 0;
            let mut start = order.len();
            for (last, &row) in own.iter().enumerate() {
                if spans.len() % WINDOWS_BETWEEN_CHECKS == 0 {
                    workers.check()?;
                }
                if last == 0 || group == groups {
                    firsts.push(spans.len());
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
        Ok(Windows { order, spans, firsts, long_enough, spoiled, clock })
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
    given: &Batch,
    rolling: &Rolling,
    observer: &dyn Observer,
) -> Result<Fits> {
    let workers = &workers(settings.reading(), observer)?;
    let min_rows = rolling.check()?;
    settings.halflife.map_or(Ok(()), |own| own.check_times(rolling.on.is_some()))?;
    let dates = rolling.dates(&given.x, settings.missing, workers)?;
    settings.check_for_windows()?;
    // Knots from all the rows would let later ones into a window.
    given.formula.as_deref().map_or(Ok(()), |own| require_parts(WHAT, own))?;
    let batch = &Expanded::whole(settings, given, workers)?;
    let mut survey = Survey::new(settings, WHAT, batch, workers)?;
    let columns = &survey.columns;
    let least = min_rows.unwrap_or(columns.parameters(0));
    let mut windows = rolling.windows(&survey, &dates, least, workers)?;
    survey.clock = windows.clock.take();
    let Windows { order, spans, .. } = &windows;
    let mut fits = Fits::new(&survey, spans.len(), false)?;
    let longest = spans.iter().map(|(_, span)| span.len()).max().unwrap_or(0);
    // Running sums have a column for each level, where a pass of its own reads only a row's code.
    let size = columns.width + 2;
    let is_long = longest.saturating_mul(batch.x.columns() + 2) >= size * size;
    let is_running = columns.categories.is_empty()
        || columns.width <= MOST_SIDE_BY_SIDE
        || (is_long && columns.width <= MOST_COLUMNS);
    let forgets = survey.clock.is_some();
    if forgets && columns.width > MOST_COLUMNS {
        return Err(Error::Limit {
            what: "the count of columns and levels in windows with a halflife",
            size: columns.width as u128,
            limit: MOST_COLUMNS,
            remedy: "drop the largest category, or add it to by",
        });
    }
    let is_running = is_running || forgets;
    let summed = if is_running { size } else { columns.numbers.len() + 2 };
    require_memory(2 * Moments::working_bytes(summed, summed, 1) * workers.threads())?;
    // Each job sums its first window anew, so long windows get long jobs.
    let sample = spans.iter().step_by(if forgets { spans.len().isqrt().max(1) } else { 1 });
    let most_summed = sample.map(|(_, span)| survey.remembered(span).len()).max();
    let outweighing =
        if is_running { (2 * most_summed.unwrap_or(0)).min(spans.len() / 8) } else { 0 };
    let job_rows = (JOB_VALUES / size).max(outweighing);

    let new = &RowsToPredict::new(&batch.x, &survey.schema, columns, rolling.unseen);
    General::for_each_target(&survey, order, workers, |target, general| {
        let of_job = |job: Range<usize>| {
            let mut solved = Solved::new(columns, job.len())?;
            let solve = if is_running { solve_by_sums } else { solve_by_passes };
            solve(general, spans, job, least, &mut solved)?;
            solved.settle(columns, min_rows.is_none());
            let forecasts = windows.forecasts(&solved, new, general.summed.y);
            Ok((solved, forecasts))
        };
        workers.fold(chunks(spans.len(), job_rows), of_job, |(solved, forecasts)| {
            fits.write(target, &solved, columns, |window| spans[window].0);
            for Forecast { row, predicted, residual } in forecasts {
                fits.predicted[(row, target)] = predicted;
                fits.residual[(row, target)] = residual;
            }
        })
    })?;
    for &first in &windows.firsts {
        fits.predicted.row_mut(spans[first].0).fill(f64::NAN);
        fits.residual.row_mut(spans[first].0).fill(f64::NAN);
    }
    survey.warn_of_dropped_rows(given, rolling.on, order.len(), observer)?;
    if longest < least {
        observer.warn(Warning::NoFullWindow { longest, least });
    } else if let Some(warning) = windows.warning_of_gaps(least, columns.parameters(0)) {
        observer.warn(warning);
    }
    fits.warn(&survey, "windows", |row| format!("row {row}"), observer);
    Ok(fits)
}

/// A row as the window before it predicts it.
struct Forecast {
    row: usize,
    predicted: f64,
    residual: f64,
}

impl Windows {
    /// For the row after each solved window.
    fn forecasts(&self, solved: &Solved, new: &RowsToPredict, y: &Table) -> Vec<Forecast> {
        let mut forecasts = Vec::with_capacity(solved.len());
        let mut indexes = Vec::new();
        let mut rows = Vec::new();
        for block in new.blocks(solved.len()) {
            indexes.clear();
            rows.clear();
            for index in block {
                // A group's first row is predicted here too, and blanked at the end.
                if let Some(&(row, _)) = self.spans.get(solved.get(index).0.fit + 1) {
                    indexes.push(index);
                    rows.push(row);
                }
            }
            if rows.is_empty() {
                continue;
            }
            let loaded = new.load(&rows);
            let mut actual = vec![0.0; rows.len()];
            y.read_picked(&rows, &[0.0], ColumnsMut::single(&mut actual));
            for (i, (&index, &row)) in indexes.iter().zip(&rows).enumerate() {
                let (head, line) = solved.get(index);
                let slope = |own: &Number| line.coef[1 + own.column];
                let predicted = loaded.predict(i, line.anchor, slope, solved.ambiguity(head));
                forecasts.push(Forecast { row, predicted, residual: actual[i] - predicted });
            }
        }
        forecasts
    }

    /// If gaps leave most windows without the `least` rows, and fewer would do for the `parameters`.
    fn warning_of_gaps(&mut self, least: usize, parameters: usize) -> Option<Warning> {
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
        Some(Warning::GappyWindows { count, all: self.spans.len(), least, remedy })
    }
}

fn solve_by_passes(
    general: &General,
    spans: &[(usize, Range<usize>)],
    job: Range<usize>,
    least: usize,
    solved: &mut Solved,
) -> Result<()> {
    for (window, (_, span)) in job.clone().zip(&spans[job]) {
        if span.len() < least {
            solved.push(window, span.len() as u64);
        } else {
            general.gather(window, span.clone(), solved)?;
        }
    }
    Ok(())
}

fn solve_by_sums(
    general: &General,
    spans: &[(usize, Range<usize>)],
    job: Range<usize>,
    least: usize,
    solved: &mut Solved,
) -> Result<()> {
    let General { survey, summed: rows, workers, .. } = *general;
    let mut reader = Reader::new(rows);
    let mut queue = Queue::new(general, false);
    let mut before =
        Suffixes { starts: 0..0, stride: 1, marks: Vec::new(), near: Vec::new(), in_use: 0 };
    let mut after = general.no_sums();
    let mut end = 0;
    let last_start = spans[job.end - 1].1.start;
    for (window, (_, span)) in job.clone().zip(&spans[job]) {
        if window % 256 == 255 {
            workers.rows_read.fetch_add(256, Relaxed);
            workers.check()?;
        }
        if span.len() < least {
            solved.push(window, span.len() as u64);
            continue;
        }
        // A pivot that has faded may lie far from the rows that now weigh most, or weigh too little.
        let is_stale = reader.clock.is_some_and(|(clock, pivot)| {
            std::mem::take(&mut queue.has_strayed) || clock.outgrows(span.end - 1, pivot)
        });
        if span.start >= before.starts.end || is_stale {
            end = span.end;
            if survey.columns.has_intercept {
                reader.move_origin_to(end - 1);
            }
            reader.clock = survey.clock.as_ref().map(|clock| (clock, end - 1));
            let first = survey.remembered(span).start;
            let starts = first..end.min(last_start.max(first) + 1);
            after.clear();
            add(starts.end..end, &mut after, &mut reader, workers)?;
            before.restart(starts, &mut after, &mut reader, workers)?;
            after.clear();
        }
        add(std::mem::replace(&mut end, span.end)..span.end, &mut after, &mut reader, workers)?;
        let earlier = before.from(span.start.max(before.starts.start), &mut reader);
        let fill = |sums: &mut Running| {
            sums.join(earlier, &after);
            sums.rows = span.len() as u64;
        };
        queue.push(window, span.clone(), reader.origin(), fill, solved)?;
    }
    queue.flush(solved)
}
