//! The names of a category's levels. A stream adds to them at the cost of each batch's own, and
//! they are sorted when they are next read. A name's *serial number* is its turn among them all, which
//! no later name changes.

use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use super::{Name, NameMap, Order, Pile};

/// The level of a category's filled gaps. No text starts so, and it sorts after all that does.
pub const GAP_LEVEL: &str = "\u{10ffff}missing";

#[derive(Debug)]
pub struct Names {
    pub count: usize,
    /// By serial number. There are none if that is the sorted order.
    runs: Pile<Arc<Vec<Name>>>,
    sorted: OnceLock<Sorted>,
    /// The `serials` of the last ancestor that was sorted, which leave little to sort.
    earlier_serials: Arc<[u32]>,
    /// Built on first need, since names that come in order are found without it.
    pub places: OnceLock<NameMap>,
    /// All the names, or none. Each successor takes it over, and builds it anew if another has.
    members: Mutex<NameMap>,
}

#[derive(Debug)]
struct Sorted {
    names: Arc<Vec<Name>>,
    /// Those of the first names. Any others' are their places.
    serials: Arc<[u32]>,
}

/// What became of some more names.
pub struct Addition {
    pub all: Arc<Names>,
    pub new: Arc<Vec<Name>>,
    /// One for each, new or not.
    pub serials: Vec<u32>,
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

/// The first bytes, as a number in their order. It settles most comparisons without reading the names.
fn prefix(name: &str) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|i| name.as_bytes().get(i).copied().unwrap_or(0)))
}

/// In order, and without repeats. Each name keeps its tag.
pub fn arranged<'a, Tag>(
    names: impl Iterator<Item = (&'a Name, Tag)>,
    order: &Order,
    are_numbers: bool,
) -> (Vec<Name>, Vec<Tag>) {
    // A stable sort merges the runs that are in order already.
    let mut keyed: Vec<_> =
        names.map(|(name, tag)| ((value(name, are_numbers), prefix(name)), name, tag)).collect();
    keyed.sort_by(|((a, a_prefix), a_name, _), ((b, b_prefix), b_name, _)| {
        a.total_cmp(b).then(a_prefix.cmp(b_prefix)).then_with(|| a_name.cmp(b_name))
    });
    keyed.dedup_by_key(|&mut ((_, prefix), name, _)| (prefix, name));
    if let Some(declared) = order.declared() {
        let ranks: HashMap<_, _> = declared.into_iter().zip(0..).collect();
        keyed.sort_by_cached_key(|own| ranks.get(own.1).copied().unwrap_or(usize::MAX));
    }
    keyed.into_iter().map(|(_, name, tag)| (name.clone(), tag)).unzip()
}

#[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
impl Names {
    /// `names` must be distinct, and in order.
    pub fn new(names: Vec<Name>) -> Self {
        Self {
            count: names.len(),
            runs: Pile::EMPTY,
            sorted: Sorted { names: names.into(), serials: Arc::default() }.into(),
            earlier_serials: Arc::default(),
            places: OnceLock::new(),
            members: Mutex::default(),
        }
    }

    /// Every caller must ask for the same order.
    pub fn sorted(&self, order: &Order, are_numbers: bool) -> &[Name] {
        &self.sort(order, are_numbers).names
    }

    /// The serial numbers of the `sorted` names.
    pub fn serials(&self, order: &Order, are_numbers: bool) -> Vec<u32> {
        self.completed(&self.sort(order, are_numbers).serials).collect()
    }

    fn completed(&self, serials: &[u32]) -> impl Iterator<Item = u32> {
        serials.iter().copied().chain(serials.len() as u32..self.count as u32)
    }

    fn sort(&self, order: &Order, are_numbers: bool) -> &Sorted {
        self.sorted.get_or_init(|| {
            let names: Vec<_> = self.runs.items().into_iter().flat_map(|run| run.iter()).collect();
            let tagged = self
                .completed(&self.earlier_serials)
                .map(|serial| (names[serial as usize], serial));
            let (names, serials) = arranged(tagged, order, are_numbers);
            Sorted { names: names.into(), serials: serials.into() }
        })
    }

    fn runs(&self) -> Pile<Arc<Vec<Name>>> {
        match self.sorted.get() {
            Some(sorted) if sorted.serials.is_empty() => Pile::EMPTY.with(sorted.names.clone()),
            _ => self.runs.clone(),
        }
    }

    /// Swaps the set of members with another. It never waits, so no fork can leave it hanging.
    fn swap_members(&self, members: &mut NameMap) {
        if let Ok(mut own) = self.members.try_lock() {
            std::mem::swap(&mut *own, members);
        }
    }

    /// With `more`, which must be distinct. Unless they `need_sorting` for another order, no new name
    /// means the same `Names`.
    pub fn with(self: &Arc<Self>, more: &[Name], need_sorting: bool) -> Addition {
        let mut members = NameMap::default();
        self.swap_members(&mut members);
        if members.count() != self.count {
            let runs = self.runs();
            members = NameMap::of(runs.items().into_iter().flat_map(|run| run.iter()), self.count);
        }
        let mut serials = members.get_each(more);
        let mut new = Vec::new();
        for (serial, name) in
            serials.iter_mut().zip(more).filter(|(serial, _)| **serial == NameMap::ABSENT)
        {
            *serial = members.add(name) as u32;
            new.push(name.clone());
        }
        let new = Arc::new(new);
        if new.is_empty() && !need_sorting {
            self.swap_members(&mut members);
            return Addition { all: self.clone(), new, serials };
        }
        let all = Self {
            count: members.count(),
            runs: self.runs().with(new.clone()),
            sorted: OnceLock::new(),
            earlier_serials: self
                .sorted
                .get()
                .map_or(&self.earlier_serials, |own| &own.serials)
                .clone(),
            places: OnceLock::new(),
            members: members.into(),
        };
        Addition { all: all.into(), new, serials }
    }
}
