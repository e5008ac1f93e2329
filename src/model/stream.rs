//! Learning in parts. Moments add up, so `partial_fit` and `merge` are exact.

use std::sync::Arc;

use super::census::Census;
use super::folds::{self, Dealer, Folds};
use super::problem::{self, Problem};
use super::{Learned, Model, Observer, Schema, Unobserved, absorb};
use crate::data::{Batch, Columns, Dialect, Evidence, Extras, Field, Rows, Stage, listing};
use crate::error::{Error, NAME_BYTES, Result, require_memory};
use crate::kernels::{Triangle, TwoWord};
use crate::moments::{LevelMoments, MOST_FEATURES, State};
use crate::objective::Context;
use crate::settings::{Cov, Loss, Settings, Solver};

impl Model {
    /// Refuses `what` where a model with these settings and this many features keeps no moments.
    fn require_state(&self, what: &'static str, features: usize) -> Result<()> {
        if self.settings.loss == Loss::Huber {
            let reason = "loss=\"huber\" weighs each row by the final answer, so it can't learn in parts; \
                          use loss=\"squared\", or call fit on all the rows at once";
            return Err(Error::unavailable(what, reason));
        }
        if self.settings.choice.is_some()
            && (self.settings.cv.is_none() || self.settings.solver == Solver::Sgd)
        {
            let reason = "a splitter for cv, and solver=\"sgd\" with a chosen alpha, need all the rows at once; \
                          give cv a number of folds and use another solver, or call fit on rows in memory";
            return Err(Error::unavailable(what, reason));
        }
        if features > MOST_FEATURES {
            let reason = format!(
                "X has {features} columns, and moments are kept for at most {MOST_FEATURES}; \
                 use fewer columns, or call fit on all the rows at once"
            );
            return Err(Error::unavailable(what, reason));
        }
        Ok(())
    }

    /// Refuses `what` where these settings need a column for each of too many levels.
    fn require_room(&self, what: &'static str, schema: &Schema) -> Result<()> {
        if schema.state_width() <= MOST_FEATURES || schema.absorbs(&self.settings) {
            return Ok(());
        }
        let counts = schema
            .categories()
            .map(|(j, levels)| format!("{} has {}", schema.feature_label(j), levels.names().len()));
        let reason = format!(
            "X's numbers and levels make {} columns ({} levels), and above {MOST_FEATURES} only plain least \
             squares can learn in parts; leave solver, learning_rate, alpha and positive at their \
             defaults, or call fit on all the rows at once",
            schema.state_width(),
            listing(counts)
        );
        Err(Error::unavailable(what, reason))
    }

    /// The columns of both, if there is the memory to widen two states to them and add those.
    fn joined_schema(
        &self,
        what: &'static str,
        ours: &Schema,
        theirs: &Schema,
        order: impl Fn(usize) -> usize,
    ) -> Result<Schema> {
        require_memory(NAME_BYTES * (ours.state_width() + theirs.state_width()))?;
        let schema = ours.joined(theirs, order)?;
        self.require_room(what, &schema)?;
        let width = schema.state_width();
        let targets = schema.targets.count;
        require_memory(if schema.absorbs(&self.settings) {
            LevelMoments::working_bytes(width, schema.numbers().count() + targets)
        } else {
            let folds = self.settings.choice.and(self.settings.cv).unwrap_or(0);
            let state_bytes = size_of::<TwoWord>() * Triangle::entries(width, width + targets);
            state_bytes.saturating_mul(folds.saturating_add(3))
        })?;
        Ok(schema)
    }

    /// A model with these settings that has seen the rows of `earlier` and then `batch`, or
    /// `None` if the batch changes nothing.
    pub fn partial_fit(
        &self,
        earlier: Option<&Self>,
        batch: &Batch,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        self.settings.check_groups(batch.groups.len())?;
        let (grown, before) = (self.with_batch(earlier, batch, observer)?, earlier.unwrap_or(self));
        let counted = grown
            .as_ref()
            .map_or(0, |grown| grown.rows_seen() - earlier.map_or(0, Self::rows_seen));
        let added = Census::of(&self.settings, batch, counted, &self.workers(observer)?)?;
        let blank = Census::default();
        let so_far = earlier.map_or(Some(&blank), |earlier| earlier.census.as_ref());
        let census = Census::sum(so_far, Some(&added));
        Ok(match grown {
            Some(grown) => Some(Self { census, ..grown }),
            None => (added.dropped > 0).then(|| Self {
                settings: before.settings.clone(),
                learned: earlier.and_then(|own| own.learned.clone()),
                census,
            }),
        })
    }

    /// `None` if no row of the batch counts.
    fn with_batch(
        &self,
        earlier: Option<&Self>,
        batch: &Batch,
        observer: &dyn Observer,
    ) -> Result<Option<Self>> {
        const WHAT: &str = "partial_fit";
        let earlier = earlier.filter(|earlier| earlier.learned.is_some());
        let (settings, known) = (&self.settings, earlier.and_then(Self::schema));
        self.require_state(WHAT, batch.x.columns())?;
        let earlier_state = earlier.map(|earlier| earlier.moments(WHAT, observer)).transpose()?;
        known.map_or(Ok(()), |known| known.check(batch, observer))?;

        let workers = self.workers(observer)?;
        let rows = Rows::new(batch, settings.missing, &workers)?;
        if batch.x.fields.contains(&Field::Empty) {
            // No row counts, and the kind of that column is unknown. Its gaps may still be an error.
            return rows.screen_all(&workers).map(|_| None);
        }
        let (own, count) = Schema::survey(batch, &rows, &workers)?;
        if count == Some(0) {
            return Ok(None);
        }
        let schema = match known {
            Some(known) => self.joined_schema(WHAT, known, &own, |j| j)?,
            None => self.require_room(WHAT, &own).map(|()| own)?,
        };
        problem::check_shape(
            settings,
            &schema,
            settings.solver == Solver::Sgd && earlier.is_none(),
        )?;
        if schema.absorbs(settings) {
            let Some((mut state, route)) = absorb::gather(&rows, &schema, false, &workers)? else {
                return Ok(None);
            };
            if let Some((earlier, known)) = earlier.zip(known) {
                state = schema
                    .widened_by_level(earlier.state(WHAT)?, known, None, &workers)?
                    .merged(&state)?;
            }
            let learned = Learned::unsolved_by_level(schema, state);
            return Ok(Some(self.having(Learned { route: Some(route), ..learned })));
        }
        if settings.choice.is_some() {
            let before = earlier.map(|earlier| earlier.folds(settings)).transpose()?;
            let mut dealer =
                before.map_or_else(|| Dealer::new(settings, batch), |folds| folds.dealer.clone());
            let partition = folds::deal(
                settings,
                (batch, &rows),
                earlier.map_or(0, Self::rows_seen),
                &mut dealer,
                &workers,
            )?;
            let mut folds = Folds {
                parts: Folds::gather(settings, &rows, &partition, &schema, &workers)?,
                dealer,
            };
            if folds.parts.iter().all(Option::is_none) {
                return Ok(None);
            }
            if let Some((before, known)) = before.zip(known) {
                folds.add(before, false, |part| schema.widened(part, known, None).into_owned());
            }
            return Ok(Some(self.having_folds(schema, folds)));
        }
        let Some((mut state, route, _)) = problem::gather(settings, &rows, &schema, &workers)?
        else {
            return Ok(None);
        };
        let coding = schema.coding(settings);
        let fresh = (settings.solver == Solver::Sgd).then(|| coding.select(&state).into_owned());
        if let Some((known, earlier)) = known.zip(earlier_state) {
            state.merge(&schema.widened(earlier, known, None));
        }
        let state = Arc::new(state);
        let mut fit = None;
        if let Some(fresh) = fresh {
            // Rows that a diverging rate left unsolved are still rows, so the descent starts afresh.
            let previous = match earlier.map(|earlier| earlier.answer(observer)) {
                Some(Err(Error::Divergence { .. })) => None,
                outcome => outcome.transpose()?,
            };
            let start = previous.zip(earlier).zip(known).map(|((fit, earlier), known)| {
                (fit, coding.start_from(fit, &known.coding(&earlier.settings)))
            });
            let (all, design) = (
                Problem::of_moments(settings, state.clone(), &schema, &workers)?,
                coding.encode_own(&batch.x)?,
            );
            let cx = Context { rows: Some(&rows.with_x(design.as_ref())), workers: &workers };
            fit = Some(self.one_epoch(start, all, &fresh, cx)?);
        }
        Ok(Some(self.having(Learned {
            route: Some(route),
            ..Learned::new(schema, state.rows, Some(State::Moments(state)), fit)
        })))
    }

    /// Refuses the columns that only look like categories, but for those that `settings` insist on.
    pub fn vet(&self, settings: &Settings, stage: Stage, dialect: Dialect) -> Result<()> {
        let evidence = Evidence { rows: self.rows_seen(), stage };
        self.schema().map_or(Ok(()), |schema| schema.vet(settings, evidence, dialect))
    }

    /// A model that has seen the rows of both, which must have the same settings.
    pub fn merge(&self, other: &Self, observer: &dyn Observer) -> Result<Self> {
        let refuse = |reason: String| Err(Error::unavailable("merge", reason));
        let reordered =
            self.orders_in(other, &Unobserved)?.map(|[x, y]| other.settings.reordered(&x, &y));
        if let Some(name) = self.settings.difference(reordered.as_ref().unwrap_or(&other.settings))
        {
            return refuse(format!("the two models differ in {name}; give both the same settings"));
        }
        if self.settings.solver == Solver::Sgd {
            return refuse(
                "solver=\"sgd\" needs the rows, which models don't keep; use another solver".into(),
            );
        }
        self.absorb(other, observer)
    }

    /// A model with these settings that has seen the rows of both.
    pub fn absorb(&self, other: &Self, observer: &dyn Observer) -> Result<Self> {
        let census = Census::sum(self.census.as_ref(), other.census.as_ref());
        Ok(Self { census, ..self.joined(other, observer)? })
    }

    fn joined(&self, other: &Self, observer: &dyn Observer) -> Result<Self> {
        const WHAT: &str = "merge";
        let (Some(ours), Some(theirs)) = (self.schema(), other.schema()) else {
            return self.with_state_of(if self.learned.is_some() { self } else { other });
        };
        let orders = self.orders_in(other, observer)?;
        let order = |j: usize| orders.as_ref().map_or(j, |[features, _]| features[j]);
        let schema = self.joined_schema(WHAT, ours, theirs, order)?;
        if schema.absorbs(&self.settings) {
            let workers = self.workers(observer)?;
            let first = schema.widened_by_level(self.state(WHAT)?, ours, None, &workers)?;
            let second =
                schema.widened_by_level(other.state(WHAT)?, theirs, orders.as_ref(), &workers)?;
            let state = first.merged(&second)?;
            return Ok(self.having(Learned::unsolved_by_level(schema, state)));
        }
        if self.settings.choice.is_some() {
            let (first, second) = (self.folds(&self.settings)?, other.folds(&self.settings)?);
            if first.dealer.groups.is_some() || second.dealer.groups.is_some() {
                return Err(folds::groups_would_split(WHAT));
            }
            let mut folds = Folds { parts: Vec::new(), dealer: first.dealer.clone() };
            folds.add(second, false, |part| {
                schema.widened(part, theirs, orders.as_ref()).into_owned()
            });
            folds.add(first, true, |part| schema.widened(part, ours, None).into_owned());
            return Ok(self.having_folds(schema, folds));
        }
        let mut state =
            schema.widened(other.moments(WHAT, observer)?, theirs, orders.as_ref()).into_owned();
        state.merge(&schema.widened(self.moments(WHAT, observer)?, ours, None));
        Ok(self.having(Learned::unsolved(schema, Arc::new(state))))
    }

    /// Where our features and our targets stand among another model's, unless they are in order.
    fn orders_in(&self, other: &Self, observer: &dyn Observer) -> Result<Option<[Vec<usize>; 2]>> {
        let (Some(ours), Some(theirs)) = (self.schema(), other.schema()) else { return Ok(None) };
        let orders = [
            order(&ours.features, &theirs.features, "features", observer)?,
            order(&ours.targets, &theirs.targets, "targets", observer)?,
        ];
        Ok(Some(orders).filter(|orders| !orders.iter().all(|order| order.is_sorted())))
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
        let Some(schema) = other.schema() else { return Self::new(self.settings.clone()) };
        self.require_state(WHAT, schema.features.count)?;
        self.require_room(WHAT, schema)?;
        problem::check_shape(&self.settings, schema, false)?;
        let folds =
            self.settings.choice.map(|_| other.folds(&self.settings).cloned()).transpose()?;
        let state = Some(other.state(WHAT)?.clone());
        Ok(self.having(Learned {
            folds,
            ..Learned::new(schema.clone(), other.rows_seen(), state, None)
        }))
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
