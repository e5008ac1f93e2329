//! Neighbouring windows that share one factor.
//!
//! A cohort's *core* is the rows that all of its windows hold, and only that is summed and solved. Each
//! window then adds its own part of the *fringe*, the other rows, in time that is square in the columns.

use std::ops::Range;

use super::extents::Extent;
use super::survey::Survey;
use crate::error::{Result, reserve};
use crate::plan::most_fringe;

/// A core with fewer rows to spare would give the fringe too much leverage.
const FRINGE_PER_SPARE_ROW: usize = 4;

/// Its windows, among the extents.
pub type Cohort = Range<usize>;

#[inline]
pub fn core(extents: &[Extent], cohort: &Cohort) -> Range<usize> {
    extents[cohort.end - 1].span.start..extents[cohort.start].span.end
}

/// What a cohort must keep to.
#[derive(Clone, Copy)]
pub struct Limits {
    /// With 0, each window is alone.
    pub most_fringe: usize,
    /// A window with fewer rows gets no fit.
    pub least_rows: usize,
    parameters: usize,
    /// A penalty grows with a window's rows.
    needs_one_length: bool,
}

impl Limits {
    pub fn new(survey: &Survey, extents: &[Extent], least_rows: usize) -> Self {
        let Survey { settings, schema, rows, clock, columns, .. } = survey;
        let is_penalised = settings.is_penalised();
        let penalty_varies = settings.standardizes() || rows.is_weighted() || clock.is_some();
        let can_share = survey.is_least_squares() && !(is_penalised && penalty_varies);
        let full = extents.iter().filter(|own| own.span.len() >= least_rows);
        Self {
            most_fringe: if can_share {
                most_fringe(settings, schema, columns.width, || full.count())
            } else {
                0
            },
            least_rows,
            parameters: columns.width + 1,
            needs_one_length: is_penalised,
        }
    }

    /// What a job of cohorts needs beyond one of single windows.
    pub fn working_bytes(self, forgets: bool) -> usize {
        /// For each pair of columns: eight sums, factors and inverses in two words, and one fringe's solutions.
        const BYTES_PER_PAIR: usize = 600;
        /// The second sums, and their sandwiches.
        const MORE_TO_FORGET: usize = 500;
        let per_pair = BYTES_PER_PAIR + if forgets { MORE_TO_FORGET } else { 0 };
        per_pair * self.most_fringe.pow(2)
    }

    pub fn alone(self) -> Self {
        Self { most_fringe: 0, ..self }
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

    #[inline]
    fn admits(self, first: &Range<usize>, last: &Range<usize>) -> bool {
        let fringe = (last.start - first.start) + (last.end - first.end);
        let core = first.end.saturating_sub(last.start);
        self.most_fringe > 0
            && fringe <= self.most_fringe
            && core >= self.parameters + fringe / FRINGE_PER_SPARE_ROW
            && first.len().min(last.len()) >= self.least_rows
            && (!self.needs_one_length || first.len() == last.len())
    }
}
