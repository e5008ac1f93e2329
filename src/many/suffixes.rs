//! The earlier of a sliding window's two stacks.

use std::ops::Range;

use crate::error::{Result, require_memory};
use crate::kernels::{Block, Workers};
use crate::state::{Reader, Running};

const BYTES_BETWEEN_CHECKS: usize = 1 << 24;

/// The sums from each start up to the last. Only every so many are kept, and those between are summed
/// again when their turn comes, so the memory is in the root of the window.
#[derive(Default)]
pub struct Suffixes {
    /// The rows that windows begin at.
    starts: Vec<usize>,
    /// The place of the one that was last asked for.
    current: usize,
    stride: usize,
    /// From the end of each stride on.
    marks: Vec<Running>,
    /// From each start of the stride in use on.
    near: Vec<Running>,
    in_use: Range<usize>,
}

impl Suffixes {
    /// Where they all fit in this much memory, they are all kept.
    const CACHED_BYTES: usize = 1 << 20;

    /// Returns the last start. `sums` is only room to work in.
    pub fn restart(
        &mut self,
        starts: impl Iterator<Item = usize>,
        sums: &mut Running,
        reader: &mut Reader,
        workers: &Workers,
    ) -> Result<usize> {
        self.starts.clear();
        self.starts.extend(starts);
        self.starts.dedup();
        let count = self.starts.len();
        sums.clear();
        self.stride = count.isqrt().max(Self::CACHED_BYTES / sums.bytes()).min(count);
        let strides = count.div_ceil(self.stride);
        for (kept, count) in [(&mut self.marks, strides), (&mut self.near, self.stride + 1)] {
            require_memory(count.saturating_sub(kept.len()) * sums.bytes())?;
            while kept.len() < count {
                kept.push(sums.clone());
                check_after(kept.len(), sums, workers)?;
            }
        }
        for stride in (0..strides).rev() {
            self.marks[stride].copy_from(sums);
            check_after(stride + 1, sums, workers)?;
            if stride > 0 {
                let first = stride * self.stride;
                let last = (first + self.stride).min(count - 1);
                add_rows(self.starts[first]..self.starts[last], sums, reader, workers)?;
            }
        }
        self.current = 0;
        self.in_use = 0..0;
        Ok(self.starts[count - 1])
    }

    /// No start comes before the one that was last asked for.
    pub fn starting_at(
        &mut self,
        start: usize,
        reader: &mut Reader,
        workers: &Workers,
    ) -> Result<&Running> {
        while self.starts[self.current] < start {
            self.current += 1;
        }
        if !self.in_use.contains(&self.current) {
            let stride = self.current / self.stride;
            let first = stride * self.stride;
            self.in_use = first..first + self.stride;
            let count = self.stride.min(self.starts.len() - 1 - first);
            self.near[count].copy_from(&self.marks[stride]);
            for i in (0..count).rev() {
                let (own, later) = self.near.split_at_mut(i + 1);
                own[i].copy_from(&later[0]);
                let rows = self.starts[first + i]..self.starts[first + i + 1];
                add_rows(rows, &mut own[i], reader, workers)?;
                check_after(i + 1, &own[i], workers)?;
            }
        }
        Ok(&self.near[self.current - self.in_use.start])
    }
}

/// Looks for an interrupt now and then, as a `count` of such sums goes by.
fn check_after(count: usize, sums: &Running, workers: &Workers) -> Result<()> {
    let bytes = sums.bytes();
    if count * bytes % BYTES_BETWEEN_CHECKS < bytes { workers.check() } else { Ok(()) }
}

/// Adds many rows, with a look for an interrupt between them.
pub fn add_rows(
    rows: Range<usize>,
    sums: &mut Running,
    reader: &mut Reader,
    workers: &Workers,
) -> Result<()> {
    if rows.len() * sums.bytes() <= BYTES_BETWEEN_CHECKS {
        reader.add(rows, sums);
        return Ok(());
    }
    let step = (BYTES_BETWEEN_CHECKS / sums.bytes() + 1).next_multiple_of(Block::ROW_MULTIPLE);
    for first in rows.clone().step_by(step) {
        workers.check()?;
        reader.add(first..rows.end.min(first + step), sums);
    }
    Ok(())
}
