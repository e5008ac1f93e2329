//! The ages of the rows in windows that forget.

use std::ops::Range;

use super::forgetting::halvings;
use crate::error::{Result, reserve};
use crate::kernels::TwoWord;
use crate::settings::Halflife;

/// A window may leave out the rows that are so many half-lives old, which no sum in two words can see.
const HORIZON: f64 = 128.0;
/// A little over two horizons, which is the length of a job of windows.
const MOST_DOUBLINGS: f64 = 260.0;

/// The times of the rows that windows are made of, which never go back within a group.
pub struct Clock {
    halflife: Halflife,
    times: Vec<TwoWord>,
}

impl Clock {
    pub fn new(halflife: Halflife, rows: usize) -> Result<Self> {
        let mut times = Vec::new();
        reserve(&mut times, rows)?;
        Ok(Self { halflife, times })
    }

    /// Adds a row, which has this `place` in its group.
    #[inline]
    pub fn push(&mut self, place: usize, date: impl FnOnce() -> TwoWord) {
        self.times.push(if self.halflife.is_span() { date() } else { (place as f64).into() });
    }

    /// The rows of a window that are within the horizon.
    pub fn remembered(&self, span: Range<usize>) -> Range<usize> {
        let age = |time: TwoWord| halvings(time, self.times[span.end - 1], self.halflife);
        let beyond = self.times[span.clone()].partition_point(|&time| age(time) > HORIZON);
        span.start + beyond..span.end
    }

    /// That of a row, beside 1 for the `present` one. For a later row it is above 1.
    #[inline]
    pub fn decay(&self, row: usize, present: usize) -> f64 {
        halvings(self.times[present], self.times[row], self.halflife).exp2()
    }

    /// Whether that decay is so large that sums could overflow.
    #[inline]
    pub fn outgrows(&self, row: usize, present: usize) -> bool {
        halvings(self.times[present], self.times[row], self.halflife) > MOST_DOUBLINGS
    }
}
