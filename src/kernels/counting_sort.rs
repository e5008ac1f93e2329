//! A stable sort of items by small keys. It only finds their places, so they can be of any shape.

use crate::error::{Result, zeros};

pub struct CountingSort {
    /// A 0, and then the next free place of each key.
    next: Vec<usize>,
    /// The number of items.
    pub len: usize,
}

/// Counts the items with each key.
pub struct KeyCounts(Vec<usize>);

impl KeyCounts {
    pub fn new(keys: usize) -> Result<Self> {
        zeros(keys + 1).map(Self)
    }

    #[inline(always)]
    pub fn add(&mut self, key: usize) {
        self.0[key + 1] += 1;
    }

    pub fn into_sort(self) -> CountingSort {
        let mut next = self.0;
        let mut len = 0;
        for count in &mut next[1..] {
            len += std::mem::replace(count, len);
        }
        CountingSort { next, len }
    }
}

impl CountingSort {
    /// Each item's key must be below `keys`.
    pub fn new(keys: usize, of_items: impl Iterator<Item = usize>) -> Result<Self> {
        let mut counts = KeyCounts::new(keys)?;
        of_items.for_each(|key| counts.add(key));
        Ok(counts.into_sort())
    }

    /// The place of the next item with this key.
    #[inline(always)]
    pub fn place(&mut self, key: usize) -> usize {
        self.next[key + 1] += 1;
        self.next[key + 1] - 1
    }

    /// Where each key's items begin, and then where the last one's end. Every item must be placed.
    pub fn into_starts(self) -> Vec<usize> {
        self.next
    }
}
