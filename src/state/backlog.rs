//! The batches of a stream that have not been added up yet.
//!
//! Adding a batch to a state rebuilds all its levels and links. So batches wait, each with only its
//! own levels, until they outweigh the state or the answer is wanted. A stream's time then follows
//! its rows, and its memory the state. Levels go by their serial numbers until the answer is wanted.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::short_batch::ShortBatch;
use super::sums::Placed;
use super::{Moments, State};
use crate::error::{NAME_BYTES, Result, require_memory, reserve, zeros};
use crate::kernels::{Triangle, TwoWord, Workers};
use crate::table::{Levels, Name, Pile, Rows};

/// The batches may take this many times the memory of the state and of the levels that they add to it,
/// so that rebuilding it is the smaller part of adding them.
const MOST_WAITING: usize = 4;
/// And this much more, which spares a small state the fixed costs.
const FREE_BYTES: usize = 1 << 20;

/// Some rows, in whichever form is the smaller.
pub enum Waiting {
    /// With the serial numbers of each category's levels.
    State(Arc<State>, Vec<Arc<[u32]>>),
    Rows(Box<ShortBatch>),
}

pub struct Backlog {
    /// Those of all the parts.
    levels: Vec<Arc<Levels>>,
    /// Emptied once they are added up.
    parts: Mutex<Pile<Waiting>>,
    /// The bytes that more batches may take.
    room: usize,
    sum: OnceLock<Arc<State>>,
}

impl Waiting {
    /// `None` if no row counts. X must be encoded with its own levels, which are the last to have
    /// joined these `levels`. `gather` gives the rows' state.
    pub fn of(
        rows: &Rows,
        levels: &[Arc<Levels>],
        gather: impl FnOnce() -> Result<Option<State>>,
        workers: &Workers,
    ) -> Result<Option<Self>> {
        let serials: Vec<_> = levels.iter().map(|own| own.joined_serials.clone()).collect();
        Ok(match ShortBatch::of(rows, &serials, workers)? {
            Some(batch) => Some(Self::Rows(batch.into())),
            None => gather()?.map(|state| Self::State(state.into(), serials)),
        })
    }

    pub fn numbers(&self) -> &Moments {
        match self {
            Self::State(state, _) => &state.numbers,
            Self::Rows(batch) => &batch.numbers,
        }
    }

    /// Those of each level in a state.
    fn level_bytes(&self) -> usize {
        size_of::<TwoWord>() * (self.numbers().columns() + 1) + size_of::<Name>()
    }

    fn bytes(&self) -> usize {
        /// For the heads of its vectors.
        const OVERHEAD: usize = 2048;
        let numbers = self.numbers();
        let beside = match self {
            Self::State(state, _) => {
                self.level_bytes() * state.levels.count()
                    + size_of::<TwoWord>() * state.levels.links.len()
            }
            Self::Rows(batch) => batch.bytes(),
        };
        OVERHEAD
            + size_of::<TwoWord>() * Triangle::entries(numbers.features(), numbers.columns())
            + beside
    }
}

impl Backlog {
    /// With no batch yet.
    pub fn new(state: Arc<State>, levels: Vec<Arc<Levels>>) -> Self {
        let serials = levels.iter().map(|own| own.serials().into()).collect();
        Self::of(Waiting::State(state, serials), levels)
    }

    fn of(first: Waiting, levels: Vec<Arc<Levels>>) -> Self {
        let room = MOST_WAITING * first.bytes() + FREE_BYTES;
        Self { levels, room, parts: Pile::EMPTY.with(first).into(), sum: OnceLock::new() }
    }

    /// With one more batch. `levels` are those of both.
    pub fn with(
        &self,
        batch: Waiting,
        levels: Vec<Arc<Levels>>,
        workers: &Workers,
    ) -> Result<Self> {
        let parts = self.parts();
        if let Some(sum) = self.sum.get() {
            return Self::new(sum.clone(), self.levels.clone()).with(batch, levels, workers);
        }
        let new_levels = count(&levels) - count(&self.levels);
        let room = self.room + MOST_WAITING * batch.level_bytes() * new_levels;
        let room = room.saturating_sub(batch.bytes());
        let parts = parts.with(batch);
        if room > 0 {
            return Ok(Self { levels, parts: parts.into(), room, sum: OnceLock::new() });
        }
        let serials: Vec<_> = levels.iter().map(|own| (0..).take(own.count()).collect()).collect();
        let sum = sum_of(&parts, &serials, workers)?;
        Ok(Self::of(Waiting::State(sum.into(), serials), levels))
    }

    /// These are whole only if there is still no sum afterwards.
    fn parts(&self) -> Pile<Waiting> {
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
        require_memory(NAME_BYTES * count(&self.levels))?;
        let serials: Vec<_> = self.levels.iter().map(|own| own.serials().into()).collect();
        let sum = sum_of(&parts, &serials, workers)?;
        let sum = self.sum.get_or_init(|| sum.into());
        // The parts are freed with our copy of them, when the lock is long released.
        *self.parts.lock().unwrap_or_else(PoisonError::into_inner) = Pile::EMPTY;
        Ok(sum)
    }
}

fn count(categories: &[Arc<Levels>]) -> usize {
    categories.iter().map(|levels| levels.count()).sum()
}

/// Each category of the sum has its levels in the order of these serial numbers.
fn sum_of(parts: &Pile<Waiting>, order: &[Arc<[u32]>], workers: &Workers) -> Result<State> {
    let mut categories = Vec::new();
    let mut places = Vec::new();
    let mut count = 0;
    for serials in order {
        let mut own = zeros(serials.len())?;
        serials.iter().enumerate().for_each(|(place, &serial)| own[serial as usize] = place);
        places.push(own);
        categories.push(count..count + serials.len());
        count += serials.len();
    }

    let mut states = Vec::new();
    let mut batches = Vec::new();
    for part in parts.items() {
        match part {
            Waiting::Rows(batch) => batches.push(&**batch),
            Waiting::State(state, serials) => {
                let mut all = Vec::new();
                reserve(&mut all, state.levels.count())?;
                for ((serials, places), span) in serials.iter().zip(&places).zip(&categories) {
                    all.extend(serials.iter().map(|&serial| span.start + places[serial as usize]));
                }
                states.push(Placed { state, places: all });
            }
        }
    }
    let of_rows = || ShortBatch::state_of(&batches, &categories, &places, workers);
    let of_rows = (!batches.is_empty()).then(of_rows).transpose()?;
    states.extend(of_rows.iter().map(|state| Placed { state, places: (0..count).collect() }));
    State::sum(&states, categories, workers)
}
