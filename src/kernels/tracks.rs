//! The addresses to fetch while some `Lines` are read in place. `Prefetch` would cost too much beside so few products.
//!
//! A kernel takes its rows in equal *steps*. Each step has some *slots*, and in each of those it
//! fetches a step's worth of one column from a *track*.

use super::lines::Lines;
use super::prefetch::{LINE_BYTES, fetch_near};

/// Of all the columns together.
const AHEAD_BYTES: usize = 12288;

/// An address that moves on with each row.
#[derive(Clone, Copy)]
pub(super) struct Track {
    first: usize,
    row_bytes: usize,
}

impl Track {
    /// One for each column, repeated evenly to fill the slots.
    pub fn all(lines: &Lines, width: usize, step: usize, slots: usize) -> Vec<Self> {
        let lead = (AHEAD_BYTES / size_of::<f64>() / width).next_multiple_of(step);
        let track = |column: usize| {
            let (values, offset, stride) = match lines {
                Lines::Columns(columns) => (columns[column], 0, 1),
                Lines::Rows { last, .. } if column + 1 == width => (*last, 0, 1),
                Lines::Rows { by_row, .. } => (*by_row, column * step, width - 1),
            };
            let start = values.as_ptr().wrapping_add(lead * stride + offset).addr();
            // A step's first line is also the last of the step before, unless it begins there.
            Self { first: start.next_multiple_of(LINE_BYTES), row_bytes: stride * size_of::<f64>() }
        };
        (0..slots).map(|slot| track(slot * width / slots)).collect()
    }

    #[inline(always)]
    pub fn fetch(self, row: usize, step: usize) {
        self.addresses(row, step).for_each(fetch_near);
    }

    #[inline(always)]
    fn addresses(self, row: usize, step: usize) -> impl Iterator<Item = usize> {
        let start = self.first + row * self.row_bytes;
        (0..step * size_of::<f64>()).step_by(LINE_BYTES).map(move |line| start + line)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_line_after_the_lead_is_fetched_before_it_is_read() {
        let [rows, step] = [4096, 32];
        for width in [2, 11, 49] {
            let values = vec![0.0; rows * width + 1];
            let (by_row, last) = values[1..].split_at(rows * (width - 1));
            let columns: Vec<_> = values[1..].chunks(rows).collect();
            let layouts = [
                (Lines::Rows { by_row, last }, vec![by_row, last]),
                (Lines::Columns(columns.clone()), columns),
            ];
            for (lines, parts) in layouts {
                let tracks = Track::all(&lines, width, step, width + 5);
                let mut fetched = BTreeSet::new();
                for row in (0..rows).step_by(step) {
                    for part in parts.iter().filter(|_| row >= rows / 2) {
                        let read = &part[row * part.len() / rows..][..step * part.len() / rows];
                        let line = |value: &f64| std::ptr::from_ref(value).addr() / LINE_BYTES;
                        assert!(read.iter().all(|value| fetched.contains(&line(value))));
                    }
                    let addresses = tracks.iter().flat_map(|track| track.addresses(row, step));
                    fetched.extend(addresses.map(|address| address / LINE_BYTES));
                }
            }
        }
    }
}
