//! Turns sums into estimates: side by side where that leaves no doubt, and else by the general solver.

use std::ops::Range;

use super::columns::Number;
use super::fringe::Fringe;
use super::general::General;
use super::solved::Solved;
use super::systems::{Parts, SummedFit, Systems};
use crate::error::Result;
use crate::plan::solves_side_by_side;
use crate::solve::SYSTEMS;
use crate::state::Reader;

/// A quarter of the general solver's time, in rows summed. So if no origin would end the doubt,
/// the search for one wastes at most that quarter.
const ROWS_PER_DOUBT: usize = 64;

pub struct Queue<'a> {
    general: &'a General<'a>,
    waiting: Vec<SummedFit>,
    count: usize,
    /// `None` leaves every fit to the general solver.
    systems: Option<Systems<'a>>,
    /// The work that a nearer origin might have spared, in rows summed. It has no bound once a fit
    /// has been summed anew.
    detours: usize,
    /// It is there if the sums are of cohorts' cores.
    pub fringe: Option<Fringe<'a>>,
}

impl<'a> Queue<'a> {
    pub fn new(general: &'a General<'a>, parts: Parts) -> Result<Self> {
        let General { survey, summed: rows, workers, .. } = *general;
        let is_quick = parts == Parts::Cores
            || (solves_side_by_side(rows.features()) && survey.is_least_squares());
        let mut waiting = Vec::new();
        for _ in 0..if is_quick { SYSTEMS } else { 1 } {
            workers.check()?;
            waiting.push(SummedFit {
                fits: 0..0,
                span: 0..0,
                sums: general.no_sums(),
                origin: vec![0.0; rows.columns()],
                present: 0,
                penalty_factor: 1.0,
            });
        }
        let systems = is_quick.then(|| Systems::new(survey, rows, parts, workers)).transpose()?;
        Ok(Self { general, waiting, count: 0, systems, detours: 0, fringe: None })
    }

    pub fn of_cohorts(general: &'a General<'a>, fringe: Fringe<'a>) -> Result<Self> {
        Ok(Self { fringe: Some(fringe), ..Self::new(general, Parts::Cores)? })
    }

    /// Whether the detours have cost as much as it would to sum so many `rows` about a new origin.
    pub fn repays_new_origin(&self, rows: impl FnOnce() -> usize) -> bool {
        self.detours > 0 && self.detours >= rows()
    }

    pub fn forget_detours(&mut self) {
        self.detours = 0;
    }

    /// `fill` writes the sums of the rows in `span`, which is not empty, as the `reader` measures them.
    pub fn push(
        &mut self,
        fits: Range<usize>,
        span: Range<usize>,
        reader: &Reader,
        fill: impl FnOnce(&mut SummedFit),
        solved: &mut Solved,
    ) -> Result<()> {
        let next = &mut self.waiting[self.count];
        next.fits = fits;
        next.span = span;
        next.origin.copy_from_slice(reader.origin());
        next.present = reader.clock.map_or(0, |(_, present)| present);
        fill(next);
        self.count += 1;
        if self.count == self.waiting.len() { self.flush(solved) } else { Ok(()) }
    }

    /// Solves the fits that are waiting.
    pub fn flush(&mut self, solved: &mut Solved) -> Result<()> {
        let General { survey, summed: rows, workers, .. } = *self.general;
        let count = std::mem::take(&mut self.count);
        let can_stray =
            (rows.is_weighted() || survey.clock.is_some()) && survey.columns.has_intercept;
        let may_be_far = match &mut self.systems {
            Some(systems) => systems.solve(&self.waiting, count, can_stray, workers)?,
            None => [can_stray; SYSTEMS],
        };
        for (lane, own) in self.waiting[..count].iter().enumerate() {
            let SummedFit { fits, span, sums, origin, .. } = own;
            let is_far = |number: &Number| sums.is_far_from_origin(1 + number.column);
            let has_strayed = may_be_far[lane]
                && (survey.columns.numbers.iter().any(is_far)
                    || sums.is_far_from_origin(origin.len()));
            if fits.len() > 1
                && let (Some(fringe), Some(systems)) = (&mut self.fringe, &self.systems)
            {
                if has_strayed || !fringe.accept(systems, lane, own, solved)? {
                    fringe.put_off(fits);
                }
                continue;
            }
            if has_strayed {
                self.detours = usize::MAX;
                self.general.gather(fits.start, span.clone(), solved)?;
                continue;
            }
            if let Some(systems) = &self.systems {
                if systems.accept(lane, own, solved)? {
                    continue;
                }
                self.detours = self.detours.saturating_add(ROWS_PER_DOUBT);
            }
            self.general.solve_sums(fits.start, sums, origin, solved)?;
        }
        Ok(())
    }
}
