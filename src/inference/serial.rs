//! The sums for HAC errors within each series (Newey and West 1987), from rows in any order.
//!
//! A row whose neighbours have all come is summed with them and forgotten. The others stay open. So
//! rows in order leave open only the ends of each series, and shuffled ones wait for the last.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use super::calendar::Calendar;
use super::level_scores::SummedByLevel;
use super::nesting::Nesting;
use super::products::{FEWEST_ROWS, OwnProducts, ScoreProducts};
use super::score_rows::ScoreRows;
use super::scores::{Chunk, Scores};
use super::timeline::{Stamp, Timeline};
use crate::error::Result;
use crate::kernels::Workers;
use crate::table::{Batch, NO_KEY};

/// The rows of each series, if their order stands for their times.
type Lengths = HashMap<u32, u32, RandomState>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Serial {
    /// All the terms but those between two open rows.
    summed: OwnProducts,
    open: Timeline,
    /// How many rows stayed open when they were last looked through.
    stayed: usize,
    repeat: Option<Stamp>,
    lengths: HashMap<u32, u64, RandomState>,
    /// For a panel that has categories, which rows count, with any times as the clusters.
    nesting: Option<Nesting>,
    times: usize,
}

/// What a chunk adds.
struct ChunkScores {
    closed: Closed,
    lengths: Lengths,
    levels: Vec<Vec<u32>>,
    ranks: Vec<u32>,
    fitted: Vec<usize>,
}

/// What comes of closing all the rows of a timeline that can be.
struct Closed {
    /// Each target's terms that the closed rows are in, if there are any.
    terms: Vec<ScoreProducts>,
    open: Timeline,
    repeat: Option<Stamp>,
}

impl Closed {
    fn of(mut all: Timeline, split: &SummedByLevel, workers: &Workers) -> Result<Self> {
        all.sort(workers)?;
        if let repeat @ Some(_) = all.repeat() {
            return Ok(Self { terms: Vec::new(), open: all.picked(&[])?, repeat });
        }
        let Some(open) = all.ends()? else {
            return Ok(Self { terms: Vec::new(), open: all, repeat: None });
        };
        let of_target = |target| {
            let mut terms = all.terms(target, 1.0, split, workers)?;
            let left = open.terms(target, -1.0, split, workers)?;
            terms.products.subtract(&left.products);
            terms.of_levels.extend(left.of_levels);
            Ok(terms)
        };
        let terms = (0..all.rows.sets).map(of_target).collect::<Result<_>>()?;
        Ok(Self { terms, open, repeat: None })
    }
}

/// Each row's place among those of its series.
fn places_in_series(series: &[u32], lengths: &mut Lengths) -> Vec<u32> {
    let mut places = Vec::with_capacity(series.len());
    for run in series.chunk_by(u32::eq) {
        if run[0] == NO_KEY {
            places.extend_from_slice(run);
            continue;
        }
        let length = lengths.entry(run[0]).or_default();
        places.extend((*length..).take(run.len()));
        *length = places[places.len() - 1] + 1;
    }
    places
}

impl Serial {
    pub fn of(
        scores: &Scores,
        batch: &Batch,
        calendar: &Calendar,
        lags: usize,
        workers: &Workers,
    ) -> Result<Self> {
        /// A chunk is this many times the lags, so that few of its rows stay open.
        const CHUNK_LAGS: usize = 8;

        let design = scores.design;
        let covariance = design.covariance;
        let targets = scores.targets();
        let is_exact = !covariance.is_well_conditioned();
        let timeline = |stamps, rows| Timeline { lags: lags as u64, is_exact, stamps, rows };
        let has_nesting = calendar.is_panel() && !design.categories.is_empty();
        let times = if batch.times.is_some() { calendar.count_times() } else { 1 };
        let summed = OwnProducts::zeros(design, targets, true, workers)?;
        let split = summed.split.clone();
        let mut total = Self {
            summed,
            open: timeline(Vec::new(), ScoreRows::none(design, targets, &split)),
            stayed: 0,
            repeat: None,
            lengths: HashMap::default(),
            nesting: has_nesting
                .then(|| Nesting::new(covariance, [times].into_iter()))
                .transpose()?,
            times,
        };
        let reader = calendar.series_reader(batch)?;
        let of_chunk = |chunk: Chunk| {
            let rows = chunk.span.rows.clone();
            let series = reader.read(rows.clone(), &chunk.weights)?;
            let mut lengths = Lengths::default();
            let mut ranks = match &batch.times {
                Some(times) => calendar.ranks(times, rows, &chunk.weights)?,
                None => places_in_series(&series, &mut lengths),
            };
            let counted = series.iter().zip(&ranks).filter(|&(&series, _)| series != NO_KEY);
            let stamps =
                counted.map(|(&series, &time)| Stamp { series, time: time.into(), skipped: 0 });
            let all = timeline(stamps.collect(), ScoreRows::of(design, &chunk, &split)?);
            let levels = if has_nesting { design.all_levels(chunk.span)? } else { Vec::new() };
            if batch.times.is_none() {
                ranks.iter_mut().filter(|rank| **rank != NO_KEY).for_each(|rank| *rank = 0);
            }
            let closed = Closed::of(all, &split, &workers.serial())?;
            Ok(ChunkScores { closed, lengths, levels, ranks, fitted: chunk.fitted })
        };
        let add = |ChunkScores { closed, lengths, levels, ranks, fitted }| {
            if let Some(nesting) = &mut total.nesting {
                nesting.add_rows(&levels, &[ranks], &fitted)?;
            }
            let open = total.take(closed, &workers.serial())?;
            let lengths = lengths.into_iter().map(|(series, rows)| (series, rows.into()));
            total.append(&open, lengths, &workers.serial())
        };
        scores.pass((CHUNK_LAGS * lags).max(FEWEST_ROWS / targets), of_chunk, add, workers)?;
        Ok(total)
    }

    /// Adds the closed rows' terms, and returns the open rows.
    fn take(&mut self, closed: Closed, workers: &Workers) -> Result<Timeline> {
        self.repeat = self.repeat.or(closed.repeat);
        self.summed.add_terms(closed.terms, workers)?;
        Ok(closed.open)
    }

    /// Takes in the open rows among those that come next, whose series have these `lengths`.
    fn append(
        &mut self,
        open: &Timeline,

        lengths: impl Iterator<Item = (u32, u64)>,
        workers: &Workers,
    ) -> Result<()> {
        /// Fewer open rows are not worth looking through.
        const FEWEST: usize = 1 << 12;

        self.open.extend(open, |series| self.lengths.get(&series).copied().unwrap_or(0))?;
        lengths.for_each(|(series, rows)| *self.lengths.entry(series).or_default() += rows);
        // Waiting until they have doubled keeps the cost in proportion to the rows.
        if self.open.stamps.len() > FEWEST.max(2 * self.stayed) {
            let none = self.open.picked(&[])?;
            let closed =
                Closed::of(std::mem::replace(&mut self.open, none), &self.summed.split, workers)?;
            self.open = self.take(closed, workers)?;
            self.stayed = self.open.stamps.len();
        }
        Ok(())
    }

    /// Adds the rows that come next.
    pub fn add(&mut self, next: &Self, workers: &Workers) -> Result<()> {
        self.summed.add(&next.summed, workers)?;
        self.repeat = self.repeat.or(next.repeat);
        if let Some((ours, theirs)) = self.nesting.as_mut().zip(next.nesting.as_ref()) {
            ours.add(theirs, &[(0..NO_KEY).take(self.times).collect()])?;
        }
        let lengths = next.lengths.iter().map(|(&series, &rows)| (series, rows));
        self.append(&next.open, lengths, workers)
    }

    /// Once all the rows are in, gives the whole sums, and which of a panel's rows count.
    pub fn finish(
        mut self,
        calendar: &Calendar,
        workers: &Workers,
    ) -> Result<(OwnProducts, Option<Nesting>)> {
        self.open.sort(workers)?;
        if let Some(Stamp { series, time, .. }) = self.repeat.or(self.open.repeat()) {
            return Err(calendar.repeat(series, time));
        }
        let of_target = |target| self.open.terms(target, 1.0, &self.summed.split, workers);
        let terms = (0..self.open.rows.sets).map(of_target).collect::<Result<_>>()?;
        self.summed.add_terms(terms, workers)?;
        Ok((self.summed, self.nesting))
    }
}
