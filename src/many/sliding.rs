//! The sums of a window as it slides, by two stacks.
//!
//! No row is ever subtracted. A window is the rows before a boundary, summed backwards from it, and the
//! rows from the boundary on. Both are measured from the boundary, which is in the window. When it leaves,
//! the newest row takes its place. So each row is added about twice, however long the window is.
//! With a `halflife`, decays and the horizon are measured from the boundary too.

use std::iter::once;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::cohorts::{Cohort, Limits, core};
use super::extents::Extent;
use super::fringe::Fringe;
use super::general::General;
use super::queue::Queue;
use super::solved::Solved;
use super::suffixes::{Suffixes, add_rows};
use super::systems::{Parts, SummedFit};
use crate::error::Result;
use crate::solve::SYSTEMS;
use crate::state::Reader;

/// Each is at most a few milliseconds' work, after which an interrupt is looked for.
const WINDOWS_BETWEEN_CHECKS: usize = 256;
/// With those that wait in the queue. A cohort may exceed it.
pub const USUAL_UNDELIVERED: usize = WINDOWS_BETWEEN_CHECKS + SYSTEMS;

/// Takes the windows that are solved so far, while they are still in cache.
pub type Deliver<'a> = dyn Fn(&mut Solved) -> Result<()> + 'a;

/// Solves the windows of a `job` that have enough rows: in cohorts, and then one by one where those
/// leave any doubt.
pub fn solve_by_sums(
    general: &General,
    extents: &[Extent],
    job: Range<usize>,
    limits: Limits,
    solved: &mut Solved,
    deliver: &Deliver,
) -> Result<()> {
    let mut solve = |runs: &[Range<usize>], limits: Limits| -> Result<Vec<Range<usize>>> {
        let cohorts = limits.split(extents, runs)?;
        let mut queue = if cohorts.iter().any(|own| own.len() > 1) {
            Queue::of_cohorts(general, Fringe::new(limits.most_fringe, general, extents))?
        } else {
            Queue::new(general, Parts::Windows)?
        };
        slide(general, extents, &cohorts, limits.least_rows, &mut queue, solved, deliver)?;
        Ok(queue.fringe.map(|own| own.doubtful).unwrap_or_default())
    };
    let doubtful = solve(&[job], limits)?;
    if !doubtful.is_empty() {
        solve(&doubtful, limits.alone())?;
    }
    Ok(())
}

fn slide(
    general: &General,
    extents: &[Extent],
    cohorts: &[Cohort],
    least: usize,
    queue: &mut Queue,
    solved: &mut Solved,
    deliver: &Deliver,
) -> Result<()> {
    let General { survey, summed: rows, workers, .. } = *general;
    let mut reader = Reader::new(rows);
    let mut before = Suffixes::default();
    let mut after = general.no_sums();
    let mut boundary = None;
    let mut end = 0;
    for (place, cohort) in cohorts.iter().enumerate() {
        if solved.len() >= WINDOWS_BETWEEN_CHECKS {
            workers.rows_read.fetch_add(solved.len(), Relaxed);
            workers.check()?;
            deliver(solved)?;
        }
        let span = &core(extents, cohort);
        if cohort.len() == 1 && span.len() < least {
            solved.push(cohort.start, span.len() as u64);
            continue;
        }
        // A faded boundary may weigh too little, or lie so far from the heavy rows that fits are in doubt.
        let is_stale = reader.clock.is_some_and(|(clock, boundary)| {
            queue.repays_new_origin(|| survey.remembered(span).len())
                || clock.outgrows(span.end - 1, boundary)
        });
        if boundary.is_none_or(|own| own < span.start) || is_stale {
            queue.forget_detours();
            let newest = *boundary.insert(span.end - 1);
            if survey.columns.has_intercept {
                reader.move_origin_to(newest);
            }
            reader.clock = survey.clock.as_ref().map(|clock| (clock, newest));
            let first = survey.remembered(span).start;
            let start = |own: &Cohort| core(extents, own).start;
            let mut later = &cohorts[place..];
            if first > span.start {
                later = &later[later.partition_point(|own| start(own) < first)..];
            }
            let later = later.iter().map(start);
            let starts = once(first).chain(later.take_while(|&own| own <= newest));
            // The last start is in every window until the next boundary, so it is summed with the later rows.
            end = before.restart(starts, &mut after, &mut reader, workers)?;
            after.clear();
        }
        add_rows(end..span.end, &mut after, &mut reader, workers)?;
        end = span.end;
        let earlier = before.starting_at(span.start, &mut reader, workers)?;
        let fill = |SummedFit { sums, penalty_factor, .. }: &mut SummedFit| {
            sums.join(earlier, &after);
            sums.rows = span.len() as u64;
            *penalty_factor = extents[cohort.start].span.len() as f64 / span.len() as f64;
            if survey.clock.is_some() {
                general.forget_faded(sums);
            }
        };
        queue.push(cohort.clone(), span.clone(), &reader, fill, solved)?;
    }
    queue.flush(solved)
}

#[cfg(test)]
mod tests {
    use ndarray::{Array2, Axis};

    use super::super::survey::Survey;
    use super::*;
    use crate::design::Expanded;
    use crate::settings::Settings;
    use crate::table::Batch;
    use crate::testing::{noisy, workers};

    const WINDOW: usize = 100;

    /// The length of each cohort of the full windows of `[X y]`, and the windows that they leave in doubt.
    fn share(data: &Array2<f64>) -> (Vec<usize>, Vec<usize>) {
        let (x, y) = data.view().split_at(Axis(1), data.ncols() - 1);
        let settings = &Settings::default();
        let workers = &workers();
        let given = Batch::new(x.into(), y.into(), None).unwrap();
        let batch = Expanded::whole(settings, &given, workers).unwrap();
        let survey = Survey::new(settings, "a test", &batch, workers).unwrap();
        let order: Vec<_> = (0..data.nrows()).collect();
        let extent = |end: usize| Extent { row: end - 1, span: end - WINDOW..end };
        let extents: Vec<_> = (WINDOW..=data.nrows()).map(extent).collect();
        let limits = Limits::new(&survey, &extents, WINDOW);
        let cohorts = limits.split(&extents, std::slice::from_ref(&(0..extents.len()))).unwrap();
        let mut doubtful = Vec::new();
        General::for_each_target(&survey, &order, workers, |_, general| {
            let mut queue = Queue::of_cohorts(general, Fringe::new(32, general, &extents))?;
            let solved = &mut Solved::new(&survey.columns, 0)?;
            slide(general, &extents, &cohorts, WINDOW, &mut queue, solved, &|_| Ok(()))?;
            doubtful.extend(queue.fringe.unwrap().doubtful.into_iter().flatten());
            assert_eq!(solved.len() + doubtful.len(), extents.len());
            Ok(())
        })
        .unwrap();
        (cohorts.iter().map(Range::len).collect(), doubtful)
    }

    #[test]
    fn wide_windows_share_their_factors_and_narrow_ones_do_not() {
        assert_eq!(share(&noisy(139, 20)), (vec![16, 16, 8], vec![]));
        assert_eq!(share(&noisy(139, 5)), (vec![1; 40], vec![]));
    }

    #[test]
    fn a_spike_puts_off_only_the_cohort_that_has_it_in_its_fringe() {
        let mut data = noisy(139, 20);
        data[(120, 3)] = 1e6;
        assert_eq!(share(&data).1, (16..32).collect::<Vec<_>>());
    }
}
