//! The states of batches that have not been added up yet.
//!
//! Adding a batch to a state rebuilds all its levels and links. So batches wait, each with only its
//! own levels, until they outweigh the state or the answer is wanted. A stream's time then follows
//! its rows, and its memory the state.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::State;
use super::sums::Placed;
use crate::error::{NAME_BYTES, Result, require_memory, reserve};
use crate::kernels::{Triangle, TwoWord, Workers};
use crate::table::{Levels, Name, Pile};

/// The batches may take this many times the memory of the state, so that rebuilding it is the
/// smaller part of adding them.
const MOST_WAITING: usize = 4;
/// And this much more, which spares a small state the fixed costs.
const FREE_BYTES: usize = 1 << 20;

/// A state, and the levels of each of its categories.
pub struct BatchState {
    pub state: Arc<State>,
    pub levels: Vec<Arc<Levels>>,
}

pub struct Backlog {
    /// Those of all the parts.
    levels: Vec<Arc<Levels>>,
    /// Emptied once they are added up.
    parts: Mutex<Pile<BatchState>>,
    /// The bytes that more batches may take.
    room: usize,
    sum: OnceLock<Arc<State>>,
}

impl BatchState {
    fn bytes(&self) -> usize {
        /// For the heads of its vectors.
        const OVERHEAD: usize = 2048;

        let State { numbers, levels } = &*self.state;
        let products = Triangle::entries(numbers.features(), numbers.columns());
        let sums = products + levels.count() * (numbers.columns() + 1) + levels.links.len();
        OVERHEAD + size_of::<TwoWord>() * sums + size_of::<Name>() * levels.count()
    }
}

impl Backlog {
    /// With no batch yet.
    pub fn new(first: BatchState) -> Self {
        Self {
            levels: first.levels.clone(),
            room: MOST_WAITING * first.bytes() + FREE_BYTES,
            parts: Pile::EMPTY.with(first).into(),
            sum: OnceLock::new(),
        }
    }

    /// With one more batch. `levels` are those of both.
    pub fn with(
        &self,
        batch: BatchState,
        levels: Vec<Arc<Levels>>,
        workers: &Workers,
    ) -> Result<Self> {
        let parts = self.parts();
        if let Some(sum) = self.sum.get() {
            let first = BatchState { state: sum.clone(), levels: self.levels.clone() };
            return Self::new(first).with(batch, levels, workers);
        }
        let room = self.room.saturating_sub(batch.bytes());
        let grown = Self { levels, parts: parts.with(batch).into(), room, sum: OnceLock::new() };
        if room == 0 {
            grown.state(workers)?;
        }
        Ok(grown)
    }

    /// These are whole only if there is still no sum afterwards.
    fn parts(&self) -> Pile<BatchState> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn ready(&self) -> Option<&Arc<State>> {
        self.sum.get()
    }

    pub fn state(&self, workers: &Workers) -> Result<&Arc<State>> {
        let parts = self.parts();
        if let Some(sum) = self.sum.get() {
            return Ok(sum);
        }
        let mut categories = Vec::new();
        let mut count = 0;
        for levels in &self.levels {
            categories.push(count..count + levels.count());
            count += levels.count();
        }
        require_memory(NAME_BYTES * count)?;
        let mut placed = Vec::new();
        let place = |part| self.placed(part, &categories);
        workers.fold(parts.items().into_iter(), place, |part| placed.push(part))?;
        let sum = State::sum(&placed, categories, workers)?;
        let sum = self.sum.get_or_init(|| sum.into());
        // The parts are freed with our copy of them, when the lock is long released.
        *self.parts.lock().unwrap_or_else(PoisonError::into_inner) = Pile::EMPTY;
        Ok(sum)
    }

    fn placed<'a>(&self, part: &'a BatchState, categories: &[Range<usize>]) -> Result<Placed<'a>> {
        let mut places = Vec::new();
        reserve(&mut places, part.state.levels.count())?;
        for ((own, all), span) in part.levels.iter().zip(&self.levels).zip(categories) {
            if own.count() == all.count() && own.names() == all.names() {
                places.extend(span.clone());
                continue;
            }
            all.places().get_each(own.names(), |_, place| {
                places.push(span.start + place.expect("the levels of all include a part's"));
            });
        }
        Ok(Placed { state: &part.state, places })
    }
}
