//! Gives each window of a cohort its answer, from that of the core.

use std::ops::Range;

use super::extents::Extent;
use super::general::General;
use super::shared_fit::SharedFit;
use super::solved::Solved;
use super::systems::{SummedFit, Systems};
use crate::error::Result;
use crate::solve::{Additions, FurtherRows};
use crate::state::ScaledRows;

pub struct Fringe<'a> {
    general: &'a General<'a>,
    extents: &'a [Extent],
    /// The rows before the core, and then those after it.
    scaled: ScaledRows,
    /// The decay of each, or 1 without a clock.
    decays: Vec<f64>,
    /// Which of them each window holds.
    ranges: Vec<Range<usize>>,
    further: FurtherRows,
    additions: Additions,
    /// The windows that are left without answers, in runs.
    pub doubtful: Vec<Range<usize>>,
}

impl<'a> Fringe<'a> {
    pub fn new(capacity: usize, general: &'a General<'a>, extents: &'a [Extent]) -> Self {
        let General { survey, summed: rows, .. } = *general;
        Self {
            general,
            decays: Vec::new(),
            extents,
            scaled: ScaledRows::new(capacity, rows),
            ranges: Vec::new(),
            further: FurtherRows::new(capacity, rows.columns(), survey.clock.is_some()),
            additions: Additions::default(),
            doubtful: Vec::new(),
        }
    }

    /// Leaves a cohort's windows to be solved one by one.
    pub fn put_off(&mut self, windows: &Range<usize>) {
        match self.doubtful.last_mut() {
            Some(last) if last.end == windows.start => last.end = windows.end,
            _ => self.doubtful.push(windows.clone()),
        }
    }

    /// Keeps the answers of all the windows whose core is in this lane, unless there is any doubt of one.
    pub fn accept(
        &mut self,
        systems: &Systems,
        lane: usize,
        summed: &SummedFit,
        solved: &mut Solved,
    ) -> Result<bool> {
        let Some(intercept) = systems.verdict(lane, &summed.sums) else { return Ok(false) };
        self.read(summed);
        let planes = self.scaled.planes();
        let left_out = &systems.amendments[lane].left_out;
        let is_only_in_fringe = |&j: &usize| {
            summed.sums.get(j, j).hi == 0.0 && planes[0].column(j).iter().any(|&own| own != 0.0)
        };
        if left_out.iter().any(is_only_in_fringe) {
            return Ok(false);
        }
        let mut are_left_out = vec![false; systems.size];
        are_left_out[0] = !systems.survey.columns.has_intercept;
        for &j in left_out {
            are_left_out[j] = true;
        }
        let workers = self.general.workers;
        let sandwiches = systems.errors.found.sandwiches.as_ref();
        self.further.solve(&systems.equations, sandwiches, lane, planes, &are_left_out, workers)?;
        let core = SharedFit::new(systems, lane, summed, planes, &self.decays, intercept);
        if !core.stays_clear_with(&self.further, intercept) {
            return Ok(false);
        }
        let ranges = &self.ranges;
        self.additions.for_each(
            &self.further,
            &self.decays,
            ranges,
            workers,
            |place, change| {
                core.write(summed.fits.start + place, ranges[place].clone(), change, solved)
            },
        )?;
        Ok(true)
    }

    fn read(&mut self, SummedFit { fits, span, sums, origin, present, .. }: &SummedFit) {
        let General { survey, summed: rows, .. } = *self.general;
        let windows = &self.extents[fits.clone()];
        let start = windows[0].span.start;
        let end = windows[windows.len() - 1].span.end;
        let place = |own: &Extent| own.span.start - start..own.span.end - start - span.len();
        self.ranges.clear();
        self.ranges.extend(windows.iter().map(place));
        let fringe = (start..span.start).chain(span.end..end);
        let decay = |row| survey.clock.as_ref().map_or(1.0, |clock| clock.decay(row, *present));
        self.decays.clear();
        self.decays.extend(fringe.clone().map(decay));
        let positions: Vec<_> = fringe.map(|row| rows.position(row)).collect();
        self.scaled.read(&rows.part(&positions), 0..positions.len());
        let scale = sums.weight_scale();
        self.scaled.shift_and_scale(origin, self.decays.iter().map(|decay| decay * scale));
    }
}
