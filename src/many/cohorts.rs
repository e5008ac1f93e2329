//! Neighbouring windows that share one factor.
//!
//! A cohort's *core* is the rows that all of its windows hold, and only that is summed and solved. Each
//! window then adds its own part of the *fringe*, the other rows, in time that is square in the columns.

use std::ops::Range;

use super::extents::Extent;
use super::survey::Survey;
use crate::error::{Result, reserve};
use crate::plan::most_fringe;

/// Its windows, among the extents.
pub type Cohort = Range<usize>;

#[inline]
pub fn core(extents: &[Extent], cohort: &Cohort) -> Range<usize> {
    extents[cohort.end - 1].span.start..extents[cohort.start].span.end
}

/// What a cohort must keep to.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// With 0, each window is alone.
    pub most_fringe: usize,
    /// A window with fewer rows gets no fit.
    least_rows: usize,
    parameters: usize,
    /// A penalty grows with a window's rows.
    needs_one_length: bool,
}

impl Bounds {
    pub const ALONE: Self =
        Self { most_fringe: 0, least_rows: 0, parameters: 0, needs_one_length: false };

    pub fn new(survey: &Survey, least_rows: usize) -> Self {
        let Survey { settings, schema, rows, clock, columns, .. } = survey;
        let is_penalised = settings.is_penalised();
        let penalty_varies = settings.standardizes() || rows.is_weighted() || clock.is_some();
        if !survey.is_least_squares() || (is_penalised && penalty_varies) {
            return Self::ALONE;
        }
        Self {
            most_fringe: most_fringe(settings, schema, columns.width),
            least_rows,
            parameters: columns.width + 1,
            needs_one_length: is_penalised,
        }
    }

    /// Splits each run of windows into the longest cohorts that it can.
    pub fn split(self, extents: &[Extent], runs: &[Range<usize>]) -> Result<Vec<Cohort>> {
        let mut cohorts = Vec::new();
        reserve(&mut cohorts, runs.iter().map(Range::len).sum())?;
        for run in runs {
            let mut first = run.start;
            for next in run.start + 1..=run.end {
                if next == run.end || !self.admits(&extents[first].span, &extents[next].span) {
                    cohorts.push(first..next);
                    first = next;
                }
            }
        }
        Ok(cohorts)
    }

    /// A core with few rows to spare would give the fringe too much leverage.
    #[inline]
    fn admits(self, first: &Range<usize>, last: &Range<usize>) -> bool {
        let fringe = (last.start - first.start) + (last.end - first.end);
        let core = first.end.saturating_sub(last.start);
        self.most_fringe > 0
            && fringe <= self.most_fringe
            && core >= self.parameters + fringe / 2
            && first.len().min(last.len()) >= self.least_rows
            && (!self.needs_one_length || first.len() == last.len())
    }
}
