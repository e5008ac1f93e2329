//! The names of a category's levels. A stream adds to them at the cost of each batch's own, and
//! they are sorted when they are next read.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::{Name, NameMap, Order, Pile};

/// The level of a category's filled gaps. No text starts so, and it sorts after all that does.
pub const GAP_LEVEL: &str = "\u{10ffff}missing";

#[derive(Debug)]
pub struct Names {
    pub count: usize,
    /// No name is in two of them.
    runs: Pile<Arc<Vec<Name>>>,
    sorted: OnceLock<Arc<Vec<Name>>>,
    /// Built on first need, since names that come in order are found without it.
    pub places: OnceLock<NameMap>,
    /// All the names, or none. Each successor takes it over, and builds it anew if another has.
    members: Mutex<NameMap>,
}

/// What a name sorts by, before its text.
pub fn value(name: &str, are_numbers: bool) -> f64 {
    if name == GAP_LEVEL {
        f64::INFINITY
    } else if are_numbers {
        name.strip_suffix(" days").unwrap_or(name).parse().unwrap_or(0.0)
    } else {
        0.0
    }
}

/// In order, and without repeats.
pub fn arranged<'a>(
    names: impl Iterator<Item = &'a Name>,
    order: &Order,
    are_numbers: bool,
) -> Vec<Name> {
    // A stable sort merges the runs that are in order already.
    let mut keyed: Vec<_> = names.map(|name| (value(name, are_numbers), name)).collect();
    keyed.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(b.1)));
    let mut names: Vec<_> = keyed.into_iter().map(|(_, name)| name.clone()).collect();
    names.dedup();
    if let Some(declared) = order.declared() {
        let ranks: HashMap<_, _> = declared.into_iter().zip(0..).collect();
        names.sort_by_cached_key(|name| ranks.get(name).copied().unwrap_or(usize::MAX));
    }
    names
}

impl Names {
    /// `names` must be distinct, and in order.
    pub fn new(names: Vec<Name>) -> Self {
        Self {
            count: names.len(),
            runs: Pile::EMPTY,
            sorted: Arc::new(names).into(),
            places: OnceLock::new(),
            members: Mutex::default(),
        }
    }

    /// Every caller must ask for the same order.
    pub fn sorted(&self, order: &Order, are_numbers: bool) -> &[Name] {
        self.sorted.get_or_init(|| {
            let names = self.runs.items().into_iter().flat_map(|run| run.iter());
            Arc::new(arranged(names, order, are_numbers))
        })
    }

    fn runs(&self) -> Pile<Arc<Vec<Name>>> {
        self.sorted.get().map_or_else(|| self.runs.clone(), |all| Pile::EMPTY.with(all.clone()))
    }

    /// Swaps the set of members with another. It never waits, so no fork can leave it hanging.
    fn swap_members(&self, members: &mut NameMap) {
        if let Ok(mut own) = self.members.try_lock() {
            std::mem::swap(&mut *own, members);
        }
    }

    /// These and `more`, and then those of `more` that are new. Unless they `need_sorting` for
    /// another order, no new name means the same `Names`.
    pub fn with(
        self: &Arc<Self>,
        more: &[Name],
        need_sorting: bool,
    ) -> (Arc<Self>, Arc<Vec<Name>>) {
        let mut members = NameMap::default();
        self.swap_members(&mut members);
        if members.count() != self.count {
            let runs = self.runs();
            members = NameMap::of(runs.items().into_iter().flat_map(|run| run.iter()), self.count);
        }
        let mut new = Vec::new();
        members.get_each(more, |name, number| {
            if number.is_none() {
                new.push(name.clone());
            }
        });
        let new = Arc::new(new);
        if new.is_empty() && !need_sorting {
            self.swap_members(&mut members);
            return (self.clone(), new);
        }
        for name in new.iter() {
            members.add(name);
        }
        let grown = Self {
            count: members.count(),
            runs: self.runs().with(new.clone()),
            sorted: OnceLock::new(),
            places: OnceLock::new(),
            members: members.into(),
        };
        (grown.into(), new)
    }
}
