//! A number for each name. Names are compared in full, so two never share one.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use crate::kernels::fetch_entry;

/// A level. Short ones take no memory of their own, which counts when there are a million.
pub type Name = compact_str::CompactString;

/// A short name's bytes, and then its length.
type Key = (u64, u64);
/// No short name's.
const LONG: Key = (0, u64::MAX);

/// In a fuller table, more lookups take branches that can't be predicted.
const SLOTS_PER_NAME: usize = 4;

/// A name up to this long fits in two words with its length. Those are compared without a call or
/// a pointer to follow, so that the cache misses of many lookups overlap.
const LONGEST_PACKED: usize = 15;

/// For each length, the bits of so many bytes.
const MASKS: [u128; LONGEST_PACKED + 1] = {
    let mut masks = [0; LONGEST_PACKED + 1];
    let mut len = 1;
    while len <= LONGEST_PACKED {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// As one integer, the first 16 bytes, or all there are. Two loads that overlap beat a copy.
#[inline(always)]
fn head(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let Some(&all) = bytes.first_chunk() {
        u128::from_le_bytes(all)
    } else if let (Some(&first), Some(&last)) = (bytes.first_chunk::<8>(), bytes.last_chunk()) {
        let [first, last] = [first, last].map(|word| u128::from(u64::from_le_bytes(word)));
        first | last << (8 * (len - 8))
    } else if let (Some(&first), Some(&last)) = (bytes.first_chunk::<4>(), bytes.last_chunk()) {
        let [first, last] = [first, last].map(|word| u64::from(u32::from_le_bytes(word)));
        (first | last << (8 * (len - 4))).into()
    } else {
        bytes.iter().rfold(0, |word: u32, &byte| word << 8 | u32::from(byte)).into()
    }
}

#[inline(always)]
#[allow(clippy::cast_possible_truncation)]
fn packed(window: &[u8], len: usize) -> Option<Key> {
    let key = MASKS.get(len)? & head(window) | (len as u128) << (8 * LONGEST_PACKED);
    Some((key as u64, (key >> 64) as u64))
}

#[derive(Debug, Default)]
pub struct NameMap {
    /// Each name's, by its number.
    keys: Vec<Key>,
    /// The numbers of the short names, by linear probing. A library's table would hide the steps
    /// of a lookup, which `get_each` takes for many names at once.
    slots: Vec<u32>,
    hasher: RandomState,
    long: HashMap<Box<[u8]>, u32>,
}

#[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
impl NameMap {
    /// No name's number, and so the mark of an empty slot.
    pub const ABSENT: u32 = u32::MAX;

    pub fn with_room(count: usize) -> Self {
        let slots = vec![Self::ABSENT; SLOTS_PER_NAME * count];
        Self { keys: Vec::with_capacity(count), slots, ..Self::default() }
    }

    /// Numbers so many distinct names in their order.
    pub fn of<'a>(names: impl Iterator<Item = &'a Name>, count: usize) -> Self {
        let mut map = Self::with_room(count);
        names.for_each(|name| map.push(name));
        map.place_from(0);
        map
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// The slot where the search for a key starts.
    #[inline(always)]
    fn home(&self, key: Key) -> usize {
        ((u128::from(self.hasher.hash_one(key)) * self.slots.len() as u128) >> 64) as usize
    }

    #[inline(always)]
    fn after(&self, slot: usize) -> usize {
        if slot + 1 < self.slots.len() { slot + 1 } else { 0 }
    }

    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<usize> {
        self.get_first(name.as_bytes(), name.len())
    }

    /// Each name's number, or `ABSENT`. Many are probed at once, in loops so short that their cache
    /// misses overlap.
    pub fn get_each(&self, names: &[Name]) -> Vec<u32> {
        const RUN: usize = 256;
        let mut numbers = vec![Self::ABSENT; names.len()];
        // For each search that goes on: the name's place, its key, and the slot to try.
        let mut probes = Vec::with_capacity(RUN.min(names.len()));
        for (names, numbers) in names.chunks(RUN).zip(numbers.chunks_mut(RUN)) {
            for (place, name) in names.iter().enumerate() {
                match packed(name.as_bytes(), name.len()) {
                    Some(key) => probes.push((place, key, self.home(key))),
                    None => {
                        numbers[place] = *self.long.get(name.as_bytes()).unwrap_or(&Self::ABSENT);
                    }
                }
                probes.last().inspect(|&&(_, _, slot)| fetch_entry(&self.slots, slot));
            }
            while !probes.is_empty() {
                for &(place, _, slot) in &probes {
                    numbers[place] = *self.slots.get(slot).unwrap_or(&Self::ABSENT);
                    fetch_entry(&self.keys, numbers[place] as usize);
                }
                probes.retain_mut(|(place, key, slot)| {
                    *slot = self.after(*slot);
                    self.keys.get(numbers[*place] as usize).is_some_and(|own| own != key)
                });
            }
        }
        numbers
    }

    /// For the name that is the first `len` bytes of a `window`. It is quickest if that runs on.
    #[inline(always)]
    pub fn get_first(&self, window: &[u8], len: usize) -> Option<usize> {
        let Some(key) = packed(window, len) else {
            return self.long.get(&window[..len]).map(|&number| number as usize);
        };
        let mut slot = self.home(key);
        loop {
            let number = *self.slots.get(slot)? as usize;
            if *self.keys.get(number)? == key {
                return Some(number);
            }
            slot = self.after(slot);
        }
    }

    /// Gives a new name the next number.
    pub fn add(&mut self, name: &str) -> usize {
        let number = self.count();
        self.push(name);
        if SLOTS_PER_NAME * self.count() <= self.slots.len() {
            self.place_from(number);
        } else {
            self.slots = vec![Self::ABSENT; 2 * SLOTS_PER_NAME * self.count()];
            self.place_from(0);
        }
        number
    }

    /// Leaves a short name to be placed.
    #[inline(always)]
    fn push(&mut self, name: &str) {
        let key = packed(name.as_bytes(), name.len());
        if key.is_none() {
            self.long.insert(name.as_bytes().into(), self.count() as u32);
        }
        self.keys.push(key.unwrap_or(LONG));
    }

    fn place_from(&mut self, first: usize) {
        for number in (first..self.keys.len()).filter(|&number| self.keys[number] != LONG) {
            let mut slot = self.home(self.keys[number]);
            while self.slots[slot] != Self::ABSENT {
                slot = self.after(slot);
            }
            self.slots[slot] = number as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_whatever_follows_it() {
        let text = "ab\0defgh\0jklmnopqrstuvwxyz";
        let mut map = NameMap::default();
        (0..=text.len()).for_each(|len| _ = map.add(&text[..len]));
        for end in 0..=text.len() {
            for len in 0..=end {
                assert_eq!(map.get_first(&text.as_bytes()[..end], len), Some(len));
            }
        }
    }

    #[test]
    fn a_table_keeps_every_number_as_it_grows() {
        let name = |i: usize| Name::from(format!("{i:0width$}", width = i % 20));
        let names: Vec<_> = (0..3000).map(name).collect();
        let mut map = NameMap::of(names[..30].iter(), 30);
        for (number, name) in names.iter().enumerate().take(2000).skip(30) {
            assert_eq!(map.add(name), number);
        }
        let expected = (0..3000).map(|i| if i < 2000 { i } else { NameMap::ABSENT });
        assert!(map.get_each(&names).into_iter().eq(expected));
        assert_eq!(NameMap::default().get(""), None);
    }
}
