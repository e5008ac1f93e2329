//! Learning in parts. States add up, so `partial_fit` and `merge` are exact.

use std::borrow::Cow;
use std::sync::Arc;

use super::immutable::Model;
use crate::design::{Coding, Expanded, Orders, Schema, check_shape};
use crate::error::{Error, NAME_BYTES, Result, require_memory};
use crate::fitting::{Brief, Learned, epoch_on};
use crate::kernels::{Triangle, TwoWord, Workers};
use crate::observer::{Observer, Unobserved};
use crate::plan::{MOST_COLUMNS, Plan};
use crate::select::Folds;
use crate::settings::{Cov, Halflife, Missing, Settings, Solver};
use crate::state::{Backlog, Census, Memory, Retained, State, Waiting};
use crate::table::{Batch, Columns, Evidence, Extras, Rows, Stage};

fn plan_for(what: &'static str, settings: &Settings, schema: &Schema) -> Result<Plan> {
    if let Some(expansion) = schema.expansion().filter(|_| settings.choice.is_some()) {
        expansion.require_refilling(what)?;
    }
    let plan = Plan::new(settings, schema);
    plan.require_state(what, ", or call fit on all the rows at once", schema).map(|()| plan)
}

/// Asks for the memory to widen two states to the columns of both, and to add those.
fn require_room(settings: &Settings, ours: &Schema, theirs: &Schema) -> Result<()> {
    let numbers = (ours.features.count - ours.categories().count()).min(MOST_COLUMNS);
    let entries = Triangle::entries(numbers, numbers + ours.targets.count);
    let copies = settings.choice.and(settings.cv).unwrap_or(0).saturating_add(3);
    let states = (size_of::<TwoWord>() * entries).saturating_mul(copies);
    require_memory(states.saturating_add(NAME_BYTES * (ours.width() + theirs.width())))
}

fn backlog_of(retained: &Retained, schema: &Schema, workers: &Workers) -> Result<Arc<Backlog>> {
    if let Retained::Batches(backlog) = retained {
        return Ok(backlog.clone());
    }
    Ok(Backlog::new(retained.state(workers)?.clone(), schema.shared_levels()).into())
}

impl Model {
    /// A model with these settings that has seen the rows of `earlier` and then `batch`, or
    /// `None` if the batch changes nothing.
    pub fn partial_fit(
        &self,
        earlier: Option<&Self>,
        batch: &Batch,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        self.settings.check_groups(batch.groups.len(), batch.times.is_some())?;
        let learned = earlier.and_then(|own| own.learned.as_ref());
        let grown = self.with_batch(learned.map(Arc::as_ref), batch, observer)?;
        let before = earlier.map_or(0, Self::rows_seen);
        let counted = grown.as_ref().map_or(0, |grown| grown.rows - before);
        let added = Census::of(&self.settings, batch, counted, &self.workers(observer)?)?;
        let blank = Census::default();
        let so_far = earlier.map_or(Some(&blank), |earlier| earlier.census.as_ref());
        let census = Census::sum(so_far, Some(&added));
        if let Some(grown) = grown {
            return Ok(Some(Self { census, ..self.having(grown) }));
        }
        let older = learned.and_then(|own| own.after_idle_rows(batch.x.rows()));
        Ok((added.dropped > 0 || older.is_some()).then(|| Self {
            settings: earlier.unwrap_or(self).settings.clone(),
            learned: older.map(Arc::new).or(learned.cloned()),
            calibration: earlier.and_then(|own| own.calibration.clone()),
            census,
        }))
    }

    /// `None` if no row of the batch counts.
    fn with_batch(
        &self,
        earlier: Option<&Learned>,
        batch: &Batch,
        observer: &dyn Observer,
    ) -> Result<Option<Learned>> {
        const WHAT: &str = "partial_fit";
        let settings = &self.settings;
        let workers = &self.workers(observer)?;
        settings.require_parts(WHAT)?;
        if batch.x.columns() > MOST_COLUMNS {
            plan_for(WHAT, settings, &Schema::of(batch))?;
        }
        let retained = earlier.map(|earlier| earlier.retained(WHAT)).transpose()?;
        let known = earlier.map(|earlier| schema_under(earlier, settings, workers)).transpose()?;
        let known = known.as_deref();
        let warn = &|warning| observer.warn(warning);
        let Some(batch) = &Expanded::part(settings, batch, known, warn, workers)? else {
            return Ok(None);
        };
        let rows = Rows::new(batch, settings.missing, workers)?;
        let (own, count) = Schema::survey(batch, &rows, workers)?;
        if count == Some(0) {
            return Ok(None);
        }
        let schema = match known {
            Some(known) => require_room(settings, known, &own).and_then(|()| known.grown(&own))?,
            None => own.clone(),
        };
        let plan = &plan_for(WHAT, settings, &schema)?;
        check_shape(settings, &schema, settings.solver == Solver::Sgd && earlier.is_none())?;
        if let Some(halflife) = settings.halflife {
            return Learned::forgetting(
                settings, halflife, &schema, batch, &rows, earlier, workers,
            );
        }
        let before = earlier.map_or(0, |own| own.rows);

        // An epoch needs the whole state at once, and folds keep a state each.
        let may_wait = settings.solver != Solver::Sgd && settings.choice.is_none();
        if let Some((known, retained)) = known.zip(retained)
            && may_wait
            && schema.has_categories()
            && schema.has_numbers_of(known)
        {
            let design = Coding::new(&own, settings).encode_own(&batch.x)?;
            let rows = &rows.with_x(design.as_ref());
            let levels = schema.shared_levels();
            let gather = || plan.roles_to_gather(&schema).gather_part(rows, workers);
            let Some(part) = Waiting::of(rows, &levels, gather, workers)? else { return Ok(None) };
            let count = before.saturating_add(part.numbers().rows);
            let backlog = backlog_of(retained, known, workers)?.with(part, levels, workers)?;
            return Ok(Some(Learned::new(
                settings,
                schema,
                count,
                Some(Retained::Batches(backlog.into())),
                None,
            )));
        }
        let coding = &Coding::new(&schema, settings);
        let design = coding.encode_own(&batch.x)?;
        let rows = &rows.with_x(design.as_ref());
        if settings.choice.is_some() {
            let dealt = earlier.map(|earlier| earlier.folds(settings)).transpose()?;
            let mut folds =
                dealt.map_or_else(|| Folds::new(settings, batch), |own| own.without_rows());
            let partition = folds.deal(settings, batch, before, workers)?;
            folds.gather(rows, &partition, &plan.roles, workers)?;
            if folds.parts.iter().all(Option::is_none) {
                return Ok(None);
            }
            if let Some((dealt, known)) = dealt.zip(known) {
                folds.add(dealt, false, |part| schema.widened(part, known, None))?;
            }
            return Learned::of_folds(settings, schema, folds);
        }
        let Some(mut state) = plan.roles_to_gather(&schema).gather_part(rows, workers)? else {
            return Ok(None);
        };
        let fresh = (settings.solver == Solver::Sgd).then(|| state.clone());
        if let Some((known, retained)) = known.zip(retained) {
            state.merge(&*schema.widened(retained.state(workers)?, known, None)?)?;
        }
        let state = Arc::new(state);
        let brief = Brief { settings, coding, plan, workers };
        let epoch =
            |fresh: State| epoch_on(&brief, earlier.zip(known), &state, &fresh, rows, observer);
        let fit = fresh.map(epoch).transpose()?;
        Ok(Some(Learned::new(
            settings,
            schema,
            state.numbers.rows,
            Some(Retained::State(state)),
            fit,
        )))
    }

    /// Refuses the columns that only look like categories, but for those that `settings` insist on.
    pub fn vet(&self, settings: &Settings, stage: Stage) -> Result<()> {
        let evidence = Evidence { rows: self.rows_seen(), stage };
        self.schema().map_or(Ok(()), |schema| schema.vet(settings, evidence))
    }

    /// A model that has seen the rows of both, which must have the same settings.
    pub fn merge(&self, other: &Self, observer: &dyn Observer) -> Result<Self> {
        let refuse = |reason: String| Err(Error::unavailable("merge", reason));
        if self.settings.formula != other.settings.formula {
            return refuse("the two models differ in formula; give both the same settings".into());
        }
        let orders = self.orders_in(other, &Unobserved)?;
        let reordered = orders.map(|own| other.settings.reordered(&own.features, &own.targets));
        if let Some(name) = self.settings.difference(reordered.as_ref().unwrap_or(&other.settings))
        {
            return refuse(format!("the two models differ in {name}; give both the same settings"));
        }
        if self.settings.halflife.is_some() {
            return refuse(
                "with halflife, a model's rows age as later ones come, so they must come to one \
                 model; give each part to partial_fit in turn"
                    .into(),
            );
        }
        if self.settings.solver == Solver::Sgd {
            return refuse(
                "solver=\"sgd\" needs the rows, which models don't keep; use another solver".into(),
            );
        }
        self.plus(other, observer)
    }

    /// A model with these settings that has seen the rows of both.
    pub fn plus(&self, other: &Self, observer: &dyn Observer) -> Result<Self> {
        let census = Census::sum(self.census.as_ref(), other.census.as_ref());
        let model = match (self.schema(), other.schema()) {
            (Some(_), Some(_)) => self.having(self.sum_with(other, observer)?),
            (Some(_), None) => self.with_state_of(self)?,
            (None, _) => self.with_state_of(other)?,
        };
        Ok(Self { census, ..model })
    }

    fn sum_with(&self, other: &Self, observer: &dyn Observer) -> Result<Learned> {
        const WHAT: &str = "merge";
        let first = self.learned()?;
        let second = other.learned()?;
        let ours = &first.schema;
        let theirs = &second.schema;
        let orders = self.orders_in(other, observer)?;
        let orders = orders.as_ref();
        require_room(&self.settings, ours, theirs)?;
        let schema =
            ours.merged(theirs, &|j| orders.map_or(j, |own| own.features[j]), &self.settings)?;
        plan_for(WHAT, &self.settings, &schema)?;
        if self.settings.choice.is_some() {
            let first = first.folds(&self.settings)?;
            let second = second.folds(&self.settings)?;
            first.require_ungrouped(WHAT)?;
            second.require_ungrouped(WHAT)?;
            let mut folds = first.without_rows();
            folds.add(second, false, |part| schema.widened(part, theirs, orders))?;
            folds.add(first, true, |part| schema.widened(part, ours, None))?;
            let empty = || Error::unavailable(WHAT, "neither model has any rows");
            return Learned::of_folds(&self.settings, schema, folds)?.ok_or_else(empty);
        }
        let workers = &self.workers(observer)?;
        let mut state = schema.widened(second.state(WHAT, workers)?, theirs, orders)?.into_owned();
        state.merge(&*schema.widened(first.state(WHAT, workers)?, ours, None)?)?;
        Ok(Learned::unsolved(&self.settings, schema, Arc::new(state)))
    }

    /// `None` if our features and our targets are in the other's order.
    fn orders_in(&self, other: &Self, observer: &dyn Observer) -> Result<Option<Orders>> {
        let (Some(ours), Some(theirs)) = (self.schema(), other.schema()) else { return Ok(None) };
        let features =
            order(&ours.inputs().features, &theirs.inputs().features, "features", observer)?;
        let targets = order(&ours.targets, &theirs.targets, "targets", observer)?;
        Ok((!(features.is_sorted() && targets.is_sorted())).then_some(Orders { features, targets }))
    }

    /// A model with these settings that has seen the rows of `other`.
    pub fn with_rows_of(&self, other: &Self) -> Result<Self> {
        if self.settings.cov != Cov::Classical {
            let reason = "errors other than cov=\"classical\" need every row's residual from the final answer, and \
                          partial_fit and merge keep no rows; call fit on all the rows, or on a lazy source \
                          or a Dask frame of them";
            return Err(Error::unavailable("learning in parts", reason));
        }
        Ok(Self { census: other.census.clone(), ..self.with_state_of(other)? })
    }

    fn with_state_of(&self, other: &Self) -> Result<Self> {
        const WHAT: &str = "learning in parts";
        let settings = &self.settings;
        let Some(other) = other.learned.as_deref() else {
            return Self::new(Settings::clone(settings));
        };
        let schema = &other.schema;
        settings.require_parts(WHAT)?;
        plan_for(WHAT, settings, schema)?;
        check_shape(settings, schema, false)?;
        let mut folds = settings.choice.map(|_| other.folds(settings).cloned()).transpose()?;
        let mut retained = other.retained(WHAT)?.clone();
        let workers = &self.workers(&Unobserved)?;
        let recoded = schema_under(other, settings, workers)?.recoded(&other.settings, settings)?;
        let mut memory = other.memory.clone();
        if !recoded.has_numbers_of(schema) {
            if let Some(Memory { squared, .. }) = memory.as_mut().map(Arc::make_mut) {
                *squared = recoded.widened(squared, schema, None)?.into_owned();
            }
            retained = Retained::State(
                recoded.widened(retained.state(workers)?, schema, None)?.into_owned().into(),
            );
            if let Some(before) = &mut folds {
                let mut moved = before.without_rows();
                moved.add(before, false, |part| recoded.widened(part, schema, None))?;
                *before = moved.into();
            }
        }
        let mut learned = Learned::new(settings, recoded, other.rows, Some(retained), None);
        learned.folds = folds;
        learned.memory = memory;
        Ok(self.having(learned))
    }
}

/// The columns of the earlier rows, for a stream that goes on with other settings.
fn schema_under<'a>(
    earlier: &'a Learned,
    settings: &Settings,
    workers: &Workers,
) -> Result<Cow<'a, Schema>> {
    const WHAT: &str = "learning in parts";
    const REMEDY: &str = "set it back, or start again with fit or a new model";
    let schema = &earlier.schema;
    if earlier.settings.formula != settings.formula {
        let formula =
            earlier.settings.formula.as_ref().map_or("None".into(), |text| format!("{text:?}"));
        return Err(Error::unavailable(
            WHAT,
            format!("the earlier rows had formula={formula}; {REMEDY}"),
        ));
    }
    if earlier.settings.halflife.map(Halflife::is_span) != settings.halflife.map(Halflife::is_span)
    {
        let kind = match earlier.settings.halflife {
            None => "no halflife",
            Some(Halflife::Rows(_)) => "a halflife in rows",
            Some(Halflife::Days(_)) => "a span of time as halflife",
        };
        return Err(Error::unavailable(WHAT, format!("the earlier rows had {kind}; {REMEDY}")));
    }
    let fills = settings.missing == Missing::Fill;
    match schema.expansion() {
        None if fills => {
            schema.with_means_of(earlier.state(WHAT, workers)?, settings).map(Cow::Owned)
        }
        Some(own) if own.profiles.can_fill != fills => Err(Error::unavailable(
            WHAT,
            format!("only some of the rows would have missing=\"fill\"; {REMEDY}"),
        )),
        _ => Ok(Cow::Borrowed(schema)),
    }
}

/// Where each of our columns stands among theirs.
fn order(
    ours: &Columns,
    theirs: &Columns,
    what: &str,
    observer: &dyn Observer,
) -> Result<Vec<usize>> {
    const OWNER: &str = "the other model";
    let order = match &theirs.labels {
        Some(labels) => ours.select(labels, OWNER, Extras::Refuse)?,
        None => (0..theirs.count).collect(),
    };
    if order.len() != ours.count {
        let reason = format!(
            "one model has {} {what} and the other {}; fit both on the same columns",
            ours.count, theirs.count
        );
        return Err(Error::unavailable("merge", reason));
    }
    ours.doubt(theirs.labels.as_deref(), OWNER).into_iter().for_each(|doubt| observer.warn(doubt));
    Ok(order)
}
