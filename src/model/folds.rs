//! Deals the rows into folds. Each keeps its own moments, so folds add up as any state does.

use std::collections::HashMap;

use super::Schema;
use crate::data::{Batch, Keys, Name, Rows, Split};
use crate::error::{Error, Result, require_memory, zeros};
use crate::kernels::Workers;
use crate::moments::{Moments, Partition};
use crate::settings::Settings;

/// A splitter's test sets are gathered as parts if there are no more than these.
const MOST_PARTS: usize = 32;

#[derive(Clone, Default)]
pub struct Folds {
    /// A fold in which no row counts has none.
    pub parts: Vec<Option<Moments>>,
    pub dealer: Dealer,
}

/// What a deal needs to go on in the next batch.
#[derive(Clone, Default)]
pub struct Dealer {
    pub seed: u64,
    /// If whole groups are dealt, their turns. A saved model has forgotten them.
    pub groups: Option<HashMap<Name, u64>>,
}

impl Dealer {
    pub fn new(settings: &Settings, batch: &Batch) -> Self {
        Self {
            seed: settings.random_state.unwrap_or(0),
            groups: batch.groups.first().map(|_| HashMap::new()),
        }
    }
}

pub fn groups_would_split(what: &'static str) -> Error {
    Error::unavailable(
        what,
        "the folds were dealt by groups, which these rows could split; call fit on all the rows, or on a lazy source of them",
    )
}

/// Each run of `folds` turns covers every fold, from a pseudo-random start.
fn fold_of(turn: u64, folds: usize, seed: u64) -> usize {
    let (folds, mixed) = (folds as u64, seed.wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let start = fastrand::Rng::with_seed(mixed ^ (turn / folds)).u64(..folds);
    usize::try_from((turn + start) % folds).unwrap_or(0)
}

/// Each row's fold. Rows that don't count take no turn, and `turns` have been taken before.
pub fn deal(
    settings: &Settings,
    (batch, rows): (&Batch, &Rows),
    mut turns: u64,
    Dealer { seed, groups }: &mut Dealer,
    workers: &Workers,
) -> Result<Partition> {
    if groups.is_some() == batch.groups.is_empty() {
        return Err(groups_would_split("partial_fit"));
    }
    let folds = settings.folds();
    let mut weights = Vec::new();
    if !rows.is_plain() {
        workers.fold(
            rows.chunks(),
            |range| rows.screen_with_levels(range),
            |own| weights.extend(own),
        )?;
    }
    let (mut parts, counts) =
        (zeros(rows.len())?, |&row: &usize| weights.get(row).is_none_or(|&weight| weight > 0.0));
    let mut group_turns = None;
    if let Some((labels, groups)) = batch.groups.first().zip(groups.as_mut()) {
        let Keys { names, of_rows } = Keys::of(labels, "groups", |row| counts(&row), workers)?;
        let turn_of = |name: Name| {
            let next = groups.len() as u64;
            *groups.entry(name).or_insert(next)
        };
        group_turns = Some((names.into_iter().map(turn_of).collect::<Vec<_>>(), of_rows));
    }
    for row in (0..rows.len()).filter(counts) {
        let turn = group_turns.as_ref().map_or(turns, |(turns, keys)| turns[keys[row] as usize]);
        (parts[row], turns) = (fold_of(turn, folds, *seed), turns + 1);
    }
    Partition::new(rows.len(), folds, |row| parts[row])
}

/// A splitter's test sets, if each row is in one and is trained on by all the others.
pub fn partition_of(splits: &[Split], rows: usize) -> Result<Option<Partition>> {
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
    pub fn check_groups(&self, settings: &Settings) -> Result<()> {
        match self.dealer.groups.as_ref().map(HashMap::len) {
            Some(count) if (1..settings.folds()).contains(&count) => Err(Error::setting(
                "cv",
                settings.folds(),
                format!("at most the number of groups ({count})"),
            )),
            _ => Ok(()),
        }
    }

    /// Like the state, each has a column for every level.
    pub fn gather(
        settings: &Settings,
        rows: &Rows,
        partition: &Partition,
        schema: &Schema,
        workers: &Workers,
    ) -> Result<Vec<Option<Moments>>> {
        let columns = schema.state_width() + schema.targets.count;
        require_memory(
            partition.parts().len().saturating_mul(16 * schema.state_width() * columns + 512),
        )?;
        let dummies = schema.every_level().encode_own(rows.x)?;
        Moments::gather_parts(
            &rows.with_x(dummies.as_ref()),
            partition,
            settings.fit_intercept,
            workers,
        )
    }

    /// Adds each fold of `other`, once `widen` has given it these columns.
    pub fn add(&mut self, other: &Self, may_turn: bool, widen: impl Fn(&Moments) -> Moments) {
        self.parts.resize(other.parts.len(), None);
        // Parts with fewer rows than folds all fill the same ones, unless they are turned.
        let turned = |turn: usize| other.parts.iter().cycle().skip(turn);
        let empty = |turn: usize| {
            self.parts.iter().zip(turned(turn)).filter(|(a, b)| a.is_none() && b.is_none()).count()
        };
        let turn = if may_turn && empty(0) > 0 {
            (0..other.parts.len()).min_by_key(|&turn| empty(turn))
        } else {
            None
        };
        for (ours, theirs) in self.parts.iter_mut().zip(turned(turn.unwrap_or(0))) {
            *ours = merged([ours.take(), theirs.as_ref().map(&widen)].iter());
        }
    }
}

pub fn merged<'a>(parts: impl Iterator<Item = &'a Option<Moments>>) -> Option<Moments> {
    let mut parts = parts.flatten();
    let mut total = parts.next()?.clone();
    parts.for_each(|part| total.merge(part));
    Some(total)
}
