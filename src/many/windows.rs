//! A fit for the window that ends at each row.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::cohorts::Limits;
use super::extents::{Extent, Rolling, Windows};
use super::fits::Fits;
use super::forecasts::forecasts;
use super::general::General;
use super::lines::RowsToPredict;
use super::sliding::{USUAL_UNDELIVERED, solve_by_sums};
use super::solved::Solved;
use super::survey::Survey;
use crate::design::{Expanded, require_parts};
use crate::error::{Error, Result, require_memory};
use crate::kernels::chunks;
use crate::observer::{Observer, workers};
use crate::plan::{MOST_COLUMNS, windows_by_sums};
use crate::settings::Settings;
use crate::solve::SYSTEMS;
use crate::state::Moments;
use crate::table::Batch;
use crate::warning::Warning;

const WHAT: &str = "fit_rolling";
/// The products that are worth a job. Reading a value costs as much as some more.
const JOB_PRODUCTS: usize = 1 << 19;
const PRODUCTS_PER_READ: usize = 8;
/// A job has this many times the rows that it sums to start with.
const JOB_PER_START: usize = 4;
/// However long the windows are, there are this many jobs for the threads to share.
const FEWEST_JOBS: usize = 8;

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
    let Windows { order, extents, .. } = &windows;
    let mut fits = Fits::new(&survey, extents.len(), false)?;
    let longest = extents.iter().map(|own| own.span.len()).max().unwrap_or(0);
    let forgets = survey.clock.is_some();
    if forgets && columns.width > MOST_COLUMNS {
        return Err(Error::Limit {
            what: "the count of columns and levels in windows with a halflife",
            size: columns.width as u128,
            limit: MOST_COLUMNS,
            remedy: "drop the largest category, or add it to by",
        });
    }
    let has_levels = !columns.categories.is_empty();
    let by_sums = forgets || windows_by_sums(longest, batch.x.columns(), columns.width, has_levels);
    let values = columns.width + 2;
    let limits = Limits::new(&survey, extents, least);
    let mut job_rows = JOB_PRODUCTS / values / (values + PRODUCTS_PER_READ);
    if by_sums {
        job_rows = job_rows.max(rows_to_repay_a_start(&survey, extents));
        job_rows = job_rows.max(SYSTEMS * limits.most_fringe);
    }
    let summed = 2 + if by_sums { columns.width } else { columns.numbers.len() };
    let mut job_bytes = 2 * Moments::working_bytes(summed, summed, 1);
    if by_sums {
        job_bytes += limits.working_bytes(forgets);
    }
    require_memory(job_bytes * workers.threads().min(chunks(extents.len(), job_rows).len()))?;
    let new = &RowsToPredict::new(&batch.x, &survey.schema, columns, rolling.unseen);
    General::for_each_target(&survey, order, workers, |target, general| {
        let shared = Mutex::new(&mut fits);
        let deliver = |solved: &mut Solved| {
            solved.settle(columns, min_rows.is_none());
            let forecasts = forecasts(solved, extents, new, general.summed.y)?;
            let mut fits = shared.lock().unwrap_or_else(PoisonError::into_inner);
            fits.write(target, solved, columns, |window| extents[window].row);
            fits.write_forecasts(target, &forecasts);
            solved.clear();
            Ok(())
        };
        workers.for_each(chunks(extents.len(), job_rows), |job| {
            // Room for the sums is not worth making for windows that are all too short.
            let by_sums = by_sums && extents[job.clone()].iter().any(|own| own.span.len() >= least);
            let solved = &mut Solved::new(
                columns,
                if by_sums { job.len().min(USUAL_UNDELIVERED) } else { job.len() },
            )?;
            if by_sums {
                solve_by_sums(general, extents, job, limits, solved, &deliver)?;
            } else {
                solve_by_passes(general, extents, job, least, solved)?;
            }
            deliver(solved)
        })
    })?;
    for &first in &windows.firsts {
        fits.predicted.row_mut(extents[first].row).fill(f64::NAN);
        fits.residual.row_mut(extents[first].row).fill(f64::NAN);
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

/// Each job sums its first window anew, so long windows get long jobs.
fn rows_to_repay_a_start(survey: &Survey, extents: &[Extent]) -> usize {
    // Finding a window's horizon takes a search, so a sample does.
    let stride = if survey.clock.is_some() { extents.len().isqrt().max(1) } else { 1 };
    let summed = extents.iter().step_by(stride).map(|own| survey.remembered(&own.span).len());
    (JOB_PER_START * summed.max().unwrap_or(0)).min(extents.len() / FEWEST_JOBS)
}

fn solve_by_passes(
    general: &General,
    extents: &[Extent],
    job: Range<usize>,
    least: usize,
    solved: &mut Solved,
) -> Result<()> {
    for (window, Extent { span, .. }) in job.clone().zip(&extents[job]) {
        if span.len() < least {
            solved.push(window, span.len() as u64);
        } else {
            general.gather(window, span.clone(), solved)?;
        }
    }
    Ok(())
}
