//! A prefetch whose addresses are worked out beforehand, for a kernel that has no time to pace one.
//!
//! The kernel takes its rows in equal *steps*. Each step has a fixed number of *slots*, and in each
//! slot it fetches so many bytes from one *track*.

use std::ops::Range;

use super::Prefetch;
use super::prefetch::{LINE_BYTES, fetch_near, whole_lines};

/// An address that moves on with each step.
#[derive(Clone, Copy)]
pub(super) struct Track {
    first: usize,
    stride: usize,
}

/// Steps take these `slots` at a time, and start again when there are no more.
pub(super) fn tracks(ahead: &Prefetch, steps: usize, slots: usize, bytes: usize) -> Vec<Track> {
    let spans = ahead.spans();
    if spans.len() <= slots {
        spread(&along_spans(spans, steps, bytes), slots)
    } else {
        spread(&in_turn(spans, bytes), slots * steps)
    }
}

/// Each step takes its share of every span: the lines that begin within it.
fn along_spans(spans: &[Range<usize>], steps: usize, bytes: usize) -> Vec<Track> {
    let mut tracks = Vec::new();
    for span in spans {
        let stride = span.len() / steps.max(1);
        let first = span.start + LINE_BYTES - 1;
        tracks.extend((first..first + stride).step_by(bytes).map(|first| Track { first, stride }));
    }
    tracks
}

/// Scattered rows are too many for that, so each is fetched whole.
fn in_turn(spans: &[Range<usize>], bytes: usize) -> Vec<Track> {
    let firsts = spans.iter().flat_map(|span| whole_lines(span).step_by(bytes));
    firsts.map(|first| Track { first, stride: 0 }).collect()
}

/// Repeats the tracks evenly over the slots. If there are too many, some go unfetched.
fn spread(tracks: &[Track], slots: usize) -> Vec<Track> {
    (0..slots).filter_map(|slot| tracks.get(slot * tracks.len() / slots).copied()).collect()
}

pub(super) struct StepTracks<'a> {
    pub unfetched: &'a [Track],
    pub step: usize,
}

impl StepTracks<'_> {
    #[inline(always)]
    pub fn fetch_next(&mut self, bytes: usize) {
        self.next_lines(bytes, fetch_near);
    }

    #[inline(always)]
    fn next_lines(&mut self, bytes: usize, mut visit: impl FnMut(usize)) {
        if let Some(track) = self.unfetched.split_off_first() {
            for line in (0..bytes).step_by(LINE_BYTES) {
                visit(track.first + self.step * track.stride + line);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const STEPS: usize = 16;
    const SLOTS: usize = 40;
    const BYTES: usize = 256;

    #[test]
    fn every_line_that_begins_in_a_span_is_fetched() {
        let values = vec![0.0; 100_000];
        let by_row = (1, 24 * 512);
        let by_column = (25, 512);
        let picked = (300, 24);
        for (count, len) in [by_row, by_column, picked] {
            let mut ahead = Prefetch::default();
            for i in 0..count {
                ahead.push(&values[i * (len + 3)..][..len]);
            }
            let tracks = tracks(&ahead, STEPS, SLOTS, BYTES);
            let mut fetched = BTreeSet::new();
            for (step, unfetched) in (0..STEPS).zip(tracks.chunks(SLOTS).cycle()) {
                let mut own = StepTracks { unfetched, step };
                for _ in 0..SLOTS {
                    own.next_lines(BYTES, |address| fetched.extend([address / LINE_BYTES]));
                }
            }
            for span in ahead.spans() {
                let mut lines = span.start.div_ceil(LINE_BYTES)..span.end.div_ceil(LINE_BYTES);
                assert!(lines.all(|line| fetched.contains(&line)), "{count} spans");
            }
        }
    }
}
