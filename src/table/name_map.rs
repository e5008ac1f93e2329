//! A number for each name. Names are compared in full, so two never share one.

use foldhash::HashMap;

/// A level. Short ones take no memory of their own, which counts when there are a million.
pub type Name = compact_str::CompactString;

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
fn packed(window: &[u8], len: usize) -> Option<(u64, u64)> {
    let key = MASKS.get(len)? & head(window) | (len as u128) << (8 * LONGEST_PACKED);
    Some((key as u64, (key >> 64) as u64))
}

#[derive(Debug, Default)]
pub struct NameMap {
    short: HashMap<(u64, u64), u32>,
    long: HashMap<Box<[u8]>, u32>,
}

impl NameMap {
    pub fn with_room(count: usize) -> Self {
        let mut map = Self::default();
        map.short.reserve(count);
        map
    }

    /// Numbers so many distinct names in their order.
    pub fn of<'a>(names: impl Iterator<Item = &'a Name>, count: usize) -> Self {
        let mut map = Self::with_room(count);
        names.for_each(|name| _ = map.add(name));
        map
    }

    pub fn count(&self) -> usize {
        self.short.len() + self.long.len()
    }

    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<usize> {
        self.get_first(name.as_bytes(), name.len())
    }

    /// Visits each name with its number. Packing them first leaves a loop so short that many of its
    /// cache misses overlap.
    pub fn get_each<'a>(&self, names: &'a [Name], mut visit: impl FnMut(&'a Name, Option<usize>)) {
        const RUN: usize = 64;

        for run in names.chunks(RUN) {
            let mut keys = [None; RUN];
            for (key, name) in keys.iter_mut().zip(run) {
                *key = packed(name.as_bytes(), name.len());
            }
            let mut numbers = [None; RUN];
            for (number, key) in numbers.iter_mut().zip(&keys) {
                *number = key.and_then(|key| self.short.get(&key).copied());
            }
            for (name, number) in run.iter().zip(numbers) {
                visit(
                    name,
                    number
                        .or_else(|| self.long.get(name.as_bytes()).copied())
                        .map(|own| own as usize),
                );
            }
        }
    }

    /// For the name that is the first `len` bytes of a `window`. It is quickest if that runs on.
    #[inline(always)]
    pub fn get_first(&self, window: &[u8], len: usize) -> Option<usize> {
        let found = match packed(window, len) {
            Some(key) => self.short.get(&key),
            None => self.long.get(&window[..len]),
        };
        found.map(|&number| number as usize)
    }

    /// Gives a new name the next number.
    #[allow(clippy::cast_possible_truncation)] // No table has 2³² levels.
    pub fn add(&mut self, name: &str) -> usize {
        let number = self.count();
        match packed(name.as_bytes(), name.len()) {
            Some(key) => self.short.insert(key, number as u32),
            None => self.long.insert(name.as_bytes().into(), number as u32),
        };
        number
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
}
