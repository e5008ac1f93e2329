//! The order of a category's levels, and what becomes of it when two sets of rows are joined.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    Sorted,
    /// With the levels that have not occurred yet, so that a stream can put them in place.
    Declared(Arc<Vec<Name>>),
    /// A declared order as it is saved, without those levels. The checksum of the whole list shows
    /// whether two of these are parts of one, and their places then put them together.
    Abridged {
        checksum: u32,
        places: Vec<(usize, Name)>,
    },
    /// Sorted, since batches declared different orders.
    Disputed,
}

impl Order {
    /// The levels that it is known to declare, in order.
    pub(super) fn declared(&self) -> Option<Vec<&Name>> {
        match self {
            Self::Declared(names) => Some(names.iter().collect()),
            Self::Abridged { places, .. } => Some(places.iter().map(|(_, name)| name).collect()),
            Self::Sorted | Self::Disputed => None,
        }
    }

    /// Without the name of any level but those that `occurred`.
    #[must_use]
    pub fn abridged(&self, occurred: &[Name]) -> Self {
        let Self::Declared(declared) = self else { return self.clone() };
        let occurred: HashSet<_> = occurred.iter().collect();
        let places = declared.iter().enumerate().filter(|(_, name)| occurred.contains(name));
        let places: Vec<_> = places.map(|(place, name)| (place, name.clone())).collect();
        if places.len() == declared.len() {
            return self.clone();
        }
        let mut checksum = crc32fast::Hasher::new();
        for name in declared.iter() {
            checksum.update(&(name.len() as u64).to_le_bytes());
            checksum.update(name.as_bytes());
        }
        Self::Abridged { checksum: checksum.finalize(), places }
    }

    /// With each of some names in place of the one that stood `before`.
    pub(super) fn renamed(&self, before: &[Option<Name>], after: &[Option<Name>]) -> Self {
        let Self::Declared(declared) = self else { return self.clone() };
        let changes: HashMap<_, _> = before.iter().flatten().zip(after.iter().flatten()).collect();
        let rename = |name| changes.get(name).copied().unwrap_or(name).clone();
        Self::Declared(Arc::new(declared.iter().map(rename).collect()))
    }

    pub(super) fn joined(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Sorted, order) | (order, Self::Sorted) => order.clone(),
            (
                Self::Abridged { checksum, places },
                Self::Abridged { checksum: theirs, places: more },
            ) if checksum == theirs => {
                let mut places = [&places[..], more].concat();
                places.sort();
                places.dedup();
                Self::Abridged { checksum: *checksum, places }
            }
            _ if self == other || self.includes(other) => self.clone(),
            _ if other.includes(self) => other.clone(),
            _ => Self::Disputed,
        }
    }

    /// Whether it declares all that the other does, and in the same order.
    fn includes(&self, other: &Self) -> bool {
        self.declared().zip(other.declared()).is_some_and(|(long, short)| {
            let mut rest = long.into_iter();
            short.into_iter().all(|name| rest.any(|own| own == name))
        })
    }
}
