//! The sums of a window as it slides, by two stacks.
//!
//! No row is ever subtracted. A window is the rows before a boundary, summed backwards from it, and the
//! rows from the boundary on. Both are measured from the boundary, which is in the window. When it leaves,
//! the newest row takes its place. So each row is added about twice, however long the window is.
//! With a `halflife`, decays and the horizon are measured from the boundary too.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::extents::Extent;
use super::general::General;
use super::queue::Queue;
use super::solved::Solved;
use crate::error::{Result, require_memory};
use crate::kernels::Workers;
use crate::solve::SYSTEMS;
use crate::state::{Reader, Running};

/// Each is at most a few milliseconds' work, after which an interrupt is looked for.
const WINDOWS_BETWEEN_CHECKS: usize = 256;
/// With those that wait in the queue.
pub const MOST_UNDELIVERED: usize = WINDOWS_BETWEEN_CHECKS + SYSTEMS;
const BYTES_BETWEEN_CHECKS: usize = 1 << 24;

/// Takes the windows that are solved so far, while they are still in cache.
pub type Deliver<'a> = dyn Fn(&mut Solved) -> Result<()> + 'a;

/// Solves the windows of a `job` that have the `least` rows.
pub fn solve_by_sums(
    general: &General,
    extents: &[Extent],
    job: Range<usize>,
    least: usize,
    solved: &mut Solved,
    deliver: &Deliver,
) -> Result<()> {
    let General { survey, summed: rows, workers, .. } = *general;
    let mut reader = Reader::new(rows);
    let mut queue = Queue::new(general, false);
    let mut before = Suffixes::default();
    let mut after = general.no_sums();
    let mut end = 0;
    let last_start = extents[job.end - 1].span.start;
    for (window, Extent { span, .. }) in job.clone().zip(&extents[job]) {
        if (window + 1).is_multiple_of(WINDOWS_BETWEEN_CHECKS) {
            workers.rows_read.fetch_add(WINDOWS_BETWEEN_CHECKS, Relaxed);
            workers.check()?;
            deliver(solved)?;
        }
        if span.len() < least {
            solved.push(window, span.len() as u64);
            continue;
        }
        // A faded boundary may weigh too little, or lie so far from the heavy rows that fits are in doubt.
        let is_stale = reader.clock.is_some_and(|(clock, boundary)| {
            queue.repays_new_origin(|| survey.remembered(span).len())
                || clock.outgrows(span.end - 1, boundary)
        });
        if span.start >= before.starts.end || is_stale {
            queue.forget_detours();
            end = span.end;
            if survey.columns.has_intercept {
                reader.move_origin_to(end - 1);
            }
            reader.clock = survey.clock.as_ref().map(|clock| (clock, end - 1));
            let first = survey.remembered(span).start;
            let starts = first..end.min(last_start.max(first) + 1);
            // The last start is in every window until the next boundary, so it is summed with the later rows.
            end = starts.end - 1;
            before.restart(starts, &mut after, &mut reader, workers)?;
            after.clear();
        }
        add(end..span.end, &mut after, &mut reader, workers)?;
        end = span.end;
        let earlier = before.starting_at(span.start.max(before.starts.start), &mut reader);
        let fill = |sums: &mut Running| {
            sums.join(earlier, &after);
            sums.rows = span.len() as u64;
        };
        queue.push(window, span.clone(), reader.origin(), fill, solved)?;
    }
    queue.flush(solved)
}

/// The sums from each start up to the last. Only every so many are kept, and those between are summed
/// again when their turn comes, so the memory is in the root of the window.
#[derive(Default)]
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

    /// `sums` is only room to work in.
    fn restart(
        &mut self,
        starts: Range<usize>,
        sums: &mut Running,
        reader: &mut Reader,
        workers: &Workers,
    ) -> Result<()> {
        sums.clear();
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
            if stride > 0 {
                let first = starts.start + stride * self.stride;
                add(first..(starts.end - 1).min(first + self.stride), sums, reader, workers)?;
            }
        }
        self.starts = starts;
        self.in_use = usize::MAX;
        Ok(())
    }

    fn starting_at(&mut self, start: usize, reader: &mut Reader) -> &Running {
        let stride = (start - self.starts.start) / self.stride;
        let first = self.starts.start + stride * self.stride;
        if std::mem::replace(&mut self.in_use, stride) != stride {
            let count = self.stride.min(self.starts.end - 1 - first);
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
