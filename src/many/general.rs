//! Solves one fit from its state, with any settings that need no more.

use std::ops::Range;
use std::sync::Arc;

use ndarray::{Array1, Axis};

use super::ambiguity::Ambiguity;
use super::single::{SingleFit, anchor_at};
use super::solved::{Flaw, Solved};
use super::survey::Survey;
use crate::design::{Coding, Schema};
use crate::error::{Error, Result};
use crate::fitting::Learned;
use crate::kernels::{Progress, Workers, chunks};
use crate::observer::Observer;
use crate::plan::{MOST_COLUMNS, Plan};
use crate::settings::{Init, Settings};
use crate::solve::Roles;
use crate::state::{Clock, Memory, Reader, Running, State};
use crate::table::{self, Rows};

/// What the fits of one target have in common.
pub struct General<'a> {
    pub survey: &'a Survey<'a>,
    /// They all count, and have a column for every level.
    rows: &'a Rows<'a>,
    /// The same with the spares as columns too, for running sums.
    pub summed: &'a Rows<'a>,
    pub workers: &'a Workers<'a>,
    settings: Arc<Settings>,
    schema: Schema,
    /// They only say how accurately to gather.
    roles: Roles,
}

/// Passes on an interrupt, and none of a single fit's steps or warnings.
struct Within<'a>(&'a Workers<'a>);

impl Observer for Within<'_> {
    fn poll(&self, _: Progress) -> Result<()> {
        self.0.check()
    }
}

impl<'a> General<'a> {
    /// The `order` is of the rows that count.
    pub fn for_each_target(
        survey: &Survey,
        order: &[usize],
        workers: &Workers,
        mut work: impl FnMut(usize, &General) -> Result<()>,
    ) -> Result<()> {
        let Rows { x, y, .. } = survey.rows;
        let coding = Coding::of_every_level(&survey.schema);
        let design = coding.encode_own(x)?;
        let mut whole = None;
        if x.spares > 0 {
            let own = whole.insert(x.of_columns(&(0..x.columns()).collect::<Vec<_>>())?);
            own.fields.clone_from(&x.fields);
            own.labels.clone_from(&x.labels);
        }
        let wider = whole.as_ref().map(|own| coding.encode_own(own)).transpose()?.flatten();
        for target in 0..y.columns() {
            let y = y.of_column(target)?;
            let rows = survey.rows.with_x(design.as_ref()).counted(order, &y);
            let summed = rows.with_x(wider.as_ref().or(whole.as_ref()));
            work(target, &General::new(survey, target, &rows, &summed, workers))?;
        }
        Ok(())
    }

    fn new(
        survey: &'a Survey<'a>,
        target: usize,
        rows: &'a Rows<'a>,
        summed: &'a Rows<'a>,
        workers: &'a Workers<'a>,
    ) -> Self {
        let mut settings = Settings { n_jobs: Some(1), ..survey.settings.clone() };
        if let Init::Given { coef, intercept } = &mut settings.init {
            *coef = coef.select(Axis(0), &[target.min(coef.nrows() - 1)]);
            *intercept = Array1::from_elem(1, intercept[target.min(intercept.len() - 1)]);
        }
        let schema = Schema { targets: table::Columns::of(rows.y), ..survey.schema.clone() };
        let plain = Settings { fit_intercept: settings.fit_intercept, ..Settings::default() };
        let roles = Plan::new(&plain, &schema).roles;
        Self { survey, rows, summed, workers, settings: settings.into(), schema, roles }
    }

    pub fn no_sums(&self) -> Running {
        Running::new(self.summed, self.survey.clock.is_some())
    }

    /// Takes the levels and the numbers that have long stopped out of some sums that forget.
    pub fn forget_faded(&self, sums: &mut Running) {
        for category in &self.survey.columns.categories {
            sums.forget_faded(category.columns.start + 1..category.columns.end + 1);
        }
        sums.forget_stopped(self.survey.columns.numbers.iter().map(|own| own.column + 1));
    }

    /// Makes a pass of its own over a fit's rows.
    pub fn gather(&self, fit: usize, span: Range<usize>, solved: &mut Solved) -> Result<()> {
        if let Some(clock) = &self.survey.clock {
            return self.gather_aged(fit, span, clock, solved);
        }
        let state = self.roles.gather_part(&self.rows.within(span), self.workers)?;
        state.map_or(Ok(()), |state| self.solve(fit, state, None, solved))
    }

    /// Sums a window that forgets, about its heaviest row.
    fn gather_aged(
        &self,
        fit: usize,
        span: Range<usize>,
        clock: &Clock,
        solved: &mut Solved,
    ) -> Result<()> {
        const ROWS_BETWEEN_CHECKS: usize = 64;

        let kept = clock.remembered(span.clone());
        let mut reader = Reader::new(self.summed);
        reader.clock = Some((clock, span.end - 1));
        let heaviest = kept.clone().max_by_key(|&row| reader.weight_of(row).to_bits());
        reader.move_origin_to(heaviest.unwrap_or(kept.start));
        let mut sums = self.no_sums();
        for rows in chunks(kept.len(), ROWS_BETWEEN_CHECKS) {
            self.workers.check()?;
            reader.add(kept.start + rows.start..kept.start + rows.end, &mut sums);
        }
        sums.rows = span.len() as u64;
        self.forget_faded(&mut sums);
        self.solve_sums(fit, &sums, reader.origin(), solved)
    }

    pub fn solve_sums(
        &self,
        fit: usize,
        sums: &Running,
        origin: &[f64],
        solved: &mut Solved,
    ) -> Result<()> {
        if self.survey.clock.is_none() {
            return self.solve(fit, sums.state(origin, self.summed)?, None, solved);
        }
        let (mut state, mut memory) = sums.aged_state(origin, self.summed)?;
        memory.forget_faded(&mut state, &self.workers.serial())?;
        self.solve(fit, state, Some(memory), solved)
    }

    /// The state has all the levels, of which some may have no weight.
    fn solve(
        &self,
        id: usize,
        mut state: State,
        memory: Option<Memory>,
        solved: &mut Solved,
    ) -> Result<()> {
        self.workers.check()?;
        let all = &self.survey.columns;
        let levels = all.levels().zip(&state.levels.weights.hi);
        let present: Vec<_> = levels.filter(|&(_, &weight)| weight > 0.0).map(|(j, _)| j).collect();
        // Gaps take the means of these rows, but those of new rows will hold the means of all.
        let refill = self
            .survey
            .filling()
            .map(|own| (own.refill_within(&state), state.numbers.means.clone()));
        refill.as_ref().inspect(|(shears, _)| state.shear(shears));
        let learned = self.learn(state, memory)?;
        let fit = learned.answer(&Within(self.workers)).map_err(for_one_of_many)?;
        let single = SingleFit::new(&learned, fit, &present, all, self.workers)?;

        let mut out = solved.push(id, learned.rows);
        single.write_line(&present, &mut out);
        let mut ambiguity = None;
        if single.identified.contains(&false) || refill.is_some() {
            let floats = ambiguity.insert(single.ambiguity(&out));
            if let Some((shears, means)) = &refill {
                Ambiguity::unshear(floats, shears, all);
                anchor_at(means, all, out.anchor);
            }
        }
        single.write_errors(&mut out, self.workers)?;
        let is_unidentified = single.forget_unidentified(&mut out);
        ambiguity.map_or(Ok(()), |own| solved.leave_open(own))?;
        if is_unidentified {
            solved.flag(Flaw::Unidentified);
        }
        if fit.fell_short {
            solved.flag(Flaw::Unconverged);
        }
        Ok(())
    }

    /// It has seen only these rows, and so knows only their levels.
    fn learn(&self, mut state: State, mut memory: Option<Memory>) -> Result<Learned> {
        let schema = self
            .schema
            .without_idle_levels(&mut state, memory.as_mut().map(|own| &mut own.squared))?;
        let mut settings = self.settings.clone();
        if let Init::Given { coef, intercept } = &self.settings.init
            && schema.width() < self.schema.width()
        {
            let coding = Coding::new(&schema, &self.settings);
            Arc::make_mut(&mut settings).init =
                coding.start_from(coef, intercept, &self.schema, &self.settings)?;
        }
        if schema.width() > MOST_COLUMNS {
            Plan::new(&settings, &schema).require_state(self.survey.what, "", &schema)?;
        }
        let mut learned = Learned::unsolved(&settings, schema, state.into());
        learned.memory = memory.map(Arc::new);
        Ok(learned)
    }
}

fn for_one_of_many(mut error: Error) -> Error {
    if let Error::Divergence { caveat, .. } = &mut error {
        *caveat = " for the first fit that diverges, and may be less for others";
    }
    error
}
