//! Deals the rows into folds. Each keeps its own state, so folds add up as any state does.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::error::{Error, Result, require_memory, zeros};
use crate::kernels::{TwoWord, Workers};
use crate::plan::are_folds_thin;
use crate::settings::Settings;
use crate::solve::Roles;
use crate::state::{Link, Moments, Partition, State};
use crate::table::{Batch, KeyReader, Name, Rows, Sample, Split, missing_label};

/// A splitter's test sets are gathered as parts if there are no more than these.
const MOST_PARTS: usize = 32;

#[derive(Clone, Default)]
pub struct Folds {
    /// A fold in which no row counts has none.
    pub parts: Vec<Option<State>>,
    pub dealer: Dealer,
}

/// What a deal needs to go on in the next batch.
#[derive(Clone, Default)]
pub struct Dealer {
    pub seed: u64,
    /// If whole groups are dealt, their turns. A saved model has forgotten them.
    pub groups: Option<HashMap<Name, u64>>,
}

fn groups_would_split(what: &'static str) -> Error {
    let reason = "the folds were dealt by groups, which these rows could split; call fit on all the \
                  rows, or on a lazy source of them";
    Error::unavailable(what, reason)
}

/// Each run of `folds` turns covers every fold, from a pseudo-random start.
fn fold_of(turn: u64, folds: usize, seed: u64) -> usize {
    let folds = folds as u64;
    let mixed = seed.wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let start = fastrand::Rng::with_seed(mixed ^ (turn / folds)).u64(..folds);
    usize::try_from((turn + start) % folds).unwrap_or(0)
}

/// A splitter's test sets, if each row is in one and is trained on by all the others.
fn partition_of(splits: &[Split], rows: usize) -> Result<Option<Partition>> {
    if splits.len() > MOST_PARTS || splits.iter().any(|split| split.train.is_some()) {
        return Ok(None);
    }
    let mut parts = vec![usize::MAX; rows];
    for (fold, split) in splits.iter().enumerate() {
        if split.test.iter().any(|&row| std::mem::replace(&mut parts[row], fold) != usize::MAX) {
            return Ok(None);
        }
    }
    (!parts.contains(&usize::MAX))
        .then(|| Partition::new(rows, splits.len(), |row| parts[row]))
        .transpose()
}

impl Folds {
    /// With no rows yet.
    pub fn new(settings: &Settings, batch: &Batch) -> Self {
        let groups = batch.groups.first().map(|_| HashMap::new());
        Self {
            parts: Vec::new(),
            dealer: Dealer { seed: settings.random_state.unwrap_or(0), groups },
        }
    }

    pub fn without_rows(&self) -> Self {
        Self { parts: Vec::new(), dealer: self.dealer.clone() }
    }

    pub fn require_ungrouped(&self, what: &'static str) -> Result<()> {
        self.dealer.groups.as_ref().map_or(Ok(()), |_| Err(groups_would_split(what)))
    }

    /// Each row's fold. Rows that don't count take no turn, and `turns` have been taken before.
    pub fn deal(
        &mut self,
        settings: &Settings,
        batch: &Batch,
        mut turns: u64,
        workers: &Workers,
    ) -> Result<Partition> {
        const ROWS_BETWEEN_CHECKS: usize = 1 << 16;
        let Dealer { seed, groups } = &mut self.dealer;
        if groups.is_some() == batch.groups.is_empty() {
            return Err(groups_would_split("partial_fit"));
        }
        let rows = Rows::new(batch, settings.missing, workers)?;
        let mut weights = Vec::new();
        if !rows.is_plain() {
            let screen = |range| rows.screen_with_levels(range);
            workers.fold(rows.chunks(), screen, |own| weights.extend(own))?;
        }
        let counts = |&row: &usize| weights.get(row).is_none_or(|&weight| weight > 0.0);
        let reader = batch.groups.first().map(KeyReader::new).transpose()?;
        let keys =
            reader.as_ref().map(|own| own.read(0..rows.len())).transpose()?.unwrap_or_default();
        let count = reader.as_ref().map_or(0, |own| own.names.len());
        if let Some(groups) = groups {
            // Growing step by step would hash every name again.
            groups.reserve(count.saturating_sub(groups.len()));
        }
        let mut turns_of_keys = vec![None; count];
        let mut parts = zeros(rows.len())?;
        for row in (0..rows.len()).filter(counts) {
            if row % ROWS_BETWEEN_CHECKS == 0 {
                workers.check()?;
            }
            let mut turn = turns;
            if let Some((reader, groups)) = reader.as_ref().zip(groups.as_mut()) {
                let key = keys[row] as usize;
                let known =
                    turns_of_keys.get_mut(key).ok_or_else(|| missing_label("groups", row))?;
                let next = groups.len() as u64;
                let enter = || *groups.entry(reader.names[key].clone()).or_insert(next);
                turn = *known.get_or_insert_with(enter);
            }
            parts[row] = fold_of(turn, settings.folds(), *seed);
            turns += 1;
        }
        Partition::new(rows.len(), settings.folds(), |row| parts[row])
    }

    /// The same for a batch that is all the rows. `None` if its own splits are no partition.
    pub fn deal_all(
        &mut self,
        settings: &Settings,
        batch: &Batch,
        rows: &Rows,
        workers: &Workers,
    ) -> Result<Option<Partition>> {
        let too_many = |what: &str, count: usize| {
            Err(Error::setting(
                "cv",
                settings.folds(),
                format!("at most the number of {what} ({count})"),
            ))
        };
        let partition = match settings.cv {
            Some(count) if count > rows.len() => return too_many("rows", rows.len()),
            Some(_) => Some(self.deal(settings, batch, 0, workers)?),
            None if batch.splits.is_empty() => {
                return Err(Error::unavailable("cross-validation", "cv gave no splits"));
            }
            None => partition_of(&batch.splits, rows.len())?,
        };
        match self.dealer.groups.as_ref().map(HashMap::len) {
            Some(count) if (1..settings.folds()).contains(&count) => too_many("groups", count),
            _ => Ok(partition),
        }
    }

    /// Any fold's complement is as accurate as if its rows had come alone. X must be encoded.
    pub fn gather(
        &mut self,
        rows: &Rows,
        partition: &Partition,
        roles: &Roles,
        workers: &Workers,
    ) -> Result<()> {
        let numbers =
            rows.features() - roles.layout.categories.iter().map(|c| c.coefs.len()).sum::<usize>();
        let each = bytes_for(numbers + roles.layout.levels(), numbers + rows.y.columns());
        require_memory(partition.parts().len().saturating_mul(each))?;
        if are_folds_thin(rows, partition, roles.layout.width) {
            let gather = |part| Moments::gather_rounded(&rows.part(part), workers);
            workers
                .fold(partition.parts(), gather, |part| self.parts.push(part.map(State::from)))?;
            if self.are_accurate(rows, roles.fit_intercept, workers)? {
                return Ok(());
            }
            self.parts.clear();
        }
        let gather = |part| roles.gather_part(&rows.part(part), workers);
        workers.fold(partition.parts(), gather, |part| self.parts.push(part))
    }

    /// Whether sums in float64 are enough for every fit that these folds serve.
    fn are_accurate(&self, rows: &Rows, fit_intercept: bool, workers: &Workers) -> Result<bool> {
        let mut states = self.complements(workers)?;
        let mut whole = states[0].clone();
        State::merge_into(&mut whole, self.parts[0].as_ref())?;
        states.push(whole);
        let has_repeats = Sample::of(rows).has_repeats;
        let judge = |state: Option<State>| {
            state.map_or(Ok(false), |own| {
                own.numbers.are_accurate(has_repeats, fit_intercept, workers)
            })
        };
        let mut are_accurate = true;
        workers.fold(states.into_iter(), judge, |is_accurate| are_accurate &= is_accurate)?;
        Ok(are_accurate)
    }

    /// Adds each fold of `other`, once `widen` has given it these columns.
    pub fn add(
        &mut self,
        other: &Self,
        may_turn: bool,
        widen: impl Fn(&State) -> Result<Cow<State>>,
    ) -> Result<()> {
        self.parts.resize(other.parts.len(), None);
        // Parts with fewer rows than folds all fill the same ones, unless they are turned.
        let turned = |turn: usize| other.parts.iter().cycle().skip(turn);
        let empty = |turn: usize| {
            self.parts.iter().zip(turned(turn)).filter(|(a, b)| a.is_none() && b.is_none()).count()
        };
        let turns = if may_turn && empty(0) > 0 { other.parts.len() } else { 1 };
        let turn = (0..turns).min_by_key(|&turn| empty(turn)).unwrap_or(0);
        for (ours, theirs) in self.parts.iter_mut().zip(turned(turn)) {
            State::merge_into(ours, theirs.as_ref().map(&widen).transpose()?.as_deref())?;
        }
        Ok(())
    }

    /// The rows of them all, or `None` if none counts.
    pub fn merged(&self) -> Result<Option<State>> {
        let mut total = None;
        for part in &self.parts {
            State::merge_into(&mut total, part.as_ref())?;
        }
        Ok(total)
    }

    /// For each fold, the rows of all the others: those after it, and then those before. Taking a
    /// fold out of the whole would cancel digits.
    pub fn complements(&self, workers: &Workers) -> Result<Vec<Option<State>>> {
        require_memory(self.parts.iter().flatten().map(bytes_of).sum())?;
        let mut complements = vec![None; self.parts.len()];
        for fold in (1..self.parts.len()).rev() {
            workers.check()?;
            require_memory(complements[fold].as_ref().map_or(0, bytes_of))?;
            let mut after = complements[fold].clone();
            State::merge_into(&mut after, self.parts[fold].as_ref())?;
            complements[fold - 1] = after;
        }
        let mut before = None;
        for (complement, part) in complements.iter_mut().skip(1).zip(&self.parts) {
            workers.check()?;
            State::merge_into(&mut before, part.as_ref())?;
            State::merge_into(complement, before.as_ref())?;
        }
        Ok(complements)
    }
}

fn bytes_of(state: &State) -> usize {
    let State { numbers, levels } = state;
    bytes_for(numbers.features() + levels.count(), numbers.columns())
        + size_of::<Link>() * levels.links.len()
}

/// Of a state without links, in which each of so many `features` and levels has a sum with each of the `columns`.
fn bytes_for(features: usize, columns: usize) -> usize {
    /// For the heads of its vectors.
    const OVERHEAD: usize = 512;
    size_of::<TwoWord>() * features * (columns + 1) + OVERHEAD
}
