//! Fetches the next block from memory while this one is being multiplied.
//!
//! The hardware prefetcher idles when the loads all hit the cache, so without this a pass takes
//! the sum of its memory time and its arithmetic, and not the greater of the two.

use std::ops::Range;

pub(super) const LINE_BYTES: usize = 64;
/// A tick may be due less than a line, so lines are counted in parts.
const PARTS_PER_LINE: usize = 256;

#[derive(Default)]
pub struct Prefetch {
    spans: Vec<Range<usize>>,
    current: Range<usize>,
    /// Lines per tick, and lines due, both in parts.
    pace: usize,
    due: usize,
}

impl Prefetch {
    pub fn clear(&mut self) {
        self.spans.clear();
        self.current = 0..0;
    }

    #[inline(always)]
    pub fn push<T>(&mut self, values: &[T]) {
        let span = values.as_ptr_range();
        self.spans.push(span.start.addr() / LINE_BYTES * LINE_BYTES..span.end.addr());
    }

    pub fn is_one_span(&self) -> bool {
        self.spans.len() == 1
    }

    /// Spreads the lines over this many ticks: a burst would fill the miss queue and stall.
    pub fn pace_over(&mut self, ticks: usize) {
        let lines: usize = self.spans.iter().map(|span| span.len().div_ceil(LINE_BYTES)).sum();
        self.pace = (PARTS_PER_LINE * lines).div_ceil(ticks.max(1));
        self.due = 0;
    }

    #[inline(always)]
    pub fn tick(&mut self) {
        self.due += self.pace;
        while self.due >= PARTS_PER_LINE {
            self.due -= PARTS_PER_LINE;
            if self.current.is_empty() {
                let Some(span) = self.spans.pop() else { return };
                self.current = span;
            }
            fetch(self.current.start);
            self.current.start += LINE_BYTES;
        }
    }
}

/// How many rows ahead a slot is fetched.
pub(super) const AHEAD: usize = 12;

/// Fetches the entry of a table that a row some way after row `i` will need.
#[inline(always)]
pub fn fetch_slot_ahead<T>(table: &[T], slots: &[u32], i: usize) {
    if let Some(&slot) = slots.get(i + AHEAD) {
        fetch_entry(table, slot as usize);
    }
}

/// Into the second-level cache.
#[inline(always)]
pub(super) fn fetch(address: usize) {
    hint::<2>(address);
}

/// An entry of a table, which may lie past its end.
#[inline(always)]
pub fn fetch_entry<T>(table: &[T], place: usize) {
    fetch_near(table.as_ptr().wrapping_add(place).addr());
}

/// Into the first-level cache.
#[inline(always)]
pub(super) fn fetch_near(address: usize) {
    hint::<3>(address);
}

#[inline(always)]
#[allow(unsafe_code, unused_variables)]
fn hint<const LOCALITY: i32>(address: usize) {
    // SAFETY: a prefetch is a hint that reads no value and faults at no address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<LOCALITY>(std::ptr::without_provenance(address));
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, preserves_flags));
    }
}
