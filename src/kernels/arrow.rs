//! Reads a column of text in place, through Arrow's C stream interface.
//!
//! That is the only way to polars' buffers which needs neither a copy nor pyarrow.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::zeroed;
use std::ops::RangeInclusive;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

const VIEW_BYTES: usize = 16;
/// A view holds a text up to this long itself, after its length.
const LONGEST_INLINE: usize = 12;

#[repr(C)]
struct Schema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    n_children: i64,
    children: *const *const Self,
    dictionary: *const Self,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

#[repr(C)]
struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *const *const u8,
    children: *const *const Self,
    dictionary: *const Self,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

#[repr(C)]
struct Stream {
    get_schema: unsafe extern "C" fn(*mut Self, *mut Schema) -> c_int,
    get_next: unsafe extern "C" fn(*mut Self, *mut Array) -> c_int,
    get_last_error: *const c_void,
    release: *const c_void,
    private_data: *mut c_void,
}

impl Drop for Schema {
    fn drop(&mut self) {
        // SAFETY: it is ours to release, once.
        self.release.inspect(|release| unsafe { release(self) });
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        // SAFETY: it is ours to release, once.
        self.release.inspect(|release| unsafe { release(self) });
    }
}

#[derive(Clone, Copy)]
enum Format {
    /// Each text ends where the next starts. An offset takes so many bytes.
    Offsets(usize),
    Views,
}

/// Keeps its producer's buffers alive.
pub struct TextColumn {
    format: Format,
    batches: Vec<Array>,
}

impl TextColumn {
    /// `column` is a library's column of text, or its table of one such.
    pub fn of(column: &Bound<PyAny>) -> PyResult<Self> {
        let refusal = || PyValueError::new_err("expected an Arrow stream of one column of text");
        let capsule = column.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
        let stream =
            capsule.pointer_checked(Some(c"arrow_array_stream"))?.cast::<Stream>().as_ptr();
        // SAFETY: a capsule of that name holds a stream, which lives as long as it does. What the
        // stream gives outlives it, and zeros stand for a struct that needs no release.
        unsafe {
            let mut schema: Schema = zeroed();
            if (*stream).release.is_null() || ((*stream).get_schema)(stream, &raw mut schema) != 0 {
                return Err(refusal());
            }
            let is_table = CStr::from_ptr(schema.format) == c"+s" && schema.n_children == 1;
            let own = if is_table { &**schema.children } else { &schema };
            let format = match CStr::from_ptr(own.format).to_bytes() {
                b"u" => Format::Offsets(4),
                b"U" => Format::Offsets(8),
                b"vu" => Format::Views,
                _ => return Err(refusal()),
            };
            let mut batches = Vec::new();
            loop {
                let mut batch: Array = zeroed();
                if ((*stream).get_next)(stream, &raw mut batch) != 0 {
                    return Err(refusal());
                }
                if batch.release.is_none() {
                    return Ok(Self { format, batches });
                }
                batches.push(batch);
            }
        }
    }

    pub fn chunks(&self) -> Vec<TextChunk<'_>> {
        let filled = self.batches.iter().filter(|batch| batch.length > 0);
        // SAFETY: the stream's schema said that each batch, or else its one child, has this format.
        filled.map(|batch| unsafe { TextChunk::of(batch, self.format) }).collect()
    }
}

pub struct TextChunk<'a> {
    pub rows: usize,
    /// The place of its first row in the buffers.
    first: usize,
    /// A bit for each row, or none if no row is null.
    validity: &'a [u8],
    format: Format,
    /// The offsets or the views.
    index: &'a [u8],
    data: Vec<&'a [u8]>,
}

/// The first `len` bytes of `window`, which runs on so that short texts can be read in one load.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub window: &'a [u8],
    pub len: usize,
}

/// The integer of `width` bytes at a place in a buffer, unless it is negative.
#[inline(always)]
fn integer(buffer: &[u8], place: usize, width: usize) -> Option<usize> {
    let bytes = buffer.get(place * width..)?;
    match width {
        4 => i32::from_ne_bytes(*bytes.first_chunk()?).try_into().ok(),
        _ => i64::from_ne_bytes(*bytes.first_chunk()?).try_into().ok(),
    }
}

impl<'a> TextChunk<'a> {
    unsafe fn of(batch: &'a Array, format: Format) -> Self {
        let size = |count: i64| usize::try_from(count).unwrap_or(0);
        // SAFETY: the caller vouches for any child.
        let child = (batch.n_children > 0).then(|| unsafe { &**batch.children });
        let array = child.unwrap_or(batch);
        let buffer = |place: usize, bytes: usize| {
            // SAFETY: the places and sizes below are those that Arrow lays down for the format.
            unsafe {
                let start = *array.buffers.add(place);
                if start.is_null() { &[] } else { std::slice::from_raw_parts(start, bytes) }
            }
        };
        let end = size(array.offset) + size(array.length);
        let index;
        let data = match format {
            Format::Offsets(width) => {
                index = buffer(1, (end + 1) * width);
                vec![buffer(2, integer(index, end, width).unwrap_or(0))]
            }
            Format::Views => {
                index = buffer(1, end * VIEW_BYTES);
                let count = size(array.n_buffers - 3);
                let sizes = if count > 0 { buffer(count + 2, 8 * count) } else { &[] };
                (0..count).map(|j| buffer(j + 2, integer(sizes, j, 8).unwrap_or(0))).collect()
            }
        };
        Self {
            rows: size(batch.length),
            first: size(batch.offset) + child.map_or(0, |child| size(child.offset)),
            validity: if array.null_count == 0 { &[] } else { buffer(0, end.div_ceil(8)) },
            format,
            index,
            data,
        }
    }

    /// Sets each of `out` from a row's text, from the row `first` on. A null leaves it as it is.
    /// About so many texts are `distinct`, and `of_text` may be asked only once for each.
    #[inline(always)]
    pub fn map<T: Copy>(
        &self,
        first: usize,
        out: &mut [T],
        distinct: usize,
        of_text: impl Fn(Option<Text<'a>>) -> T,
    ) {
        /// Answers are remembered in a table that has room to spare, and is small beside the rows.
        const SLOTS_PER_TEXT: RangeInclusive<usize> = 4..=16;
        const ROWS_PER_SLOT: usize = 8;
        let slots = (SLOTS_PER_TEXT.end() * distinct).min(out.len() / ROWS_PER_SLOT);
        let end = (self.first + first + out.len()) * VIEW_BYTES;
        // Each format gets a loop of its own.
        match self.format {
            Format::Offsets(4) => self.map_as(Format::Offsets(4), first, out, of_text),
            Format::Offsets(_) => self.map_as(Format::Offsets(8), first, out, of_text),
            Format::Views
                if slots > SLOTS_PER_TEXT.start() * distinct && self.index.len() >= end =>
            {
                self.map_views(first, out, slots, of_text);
            }
            Format::Views => self.map_as(Format::Views, first, out, of_text),
        }
    }

    /// Equal views have equal text, and readers of Parquet give even a long text the same view each time.
    #[inline(never)]
    #[allow(clippy::cast_possible_truncation)]
    fn map_views<T: Copy>(
        &self,
        first: usize,
        out: &mut [T],
        slots: usize,
        of_text: impl Fn(Option<Text<'a>>) -> T,
    ) {
        /// Knuth's multiplicative hash. A collision only costs a call of `of_text`.
        const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
        let first = self.first + first;
        // A view of nothing but ones has a negative length.
        let mut recent = vec![([u8::MAX; VIEW_BYTES], of_text(None)); slots];
        let views = &self.index.as_chunks::<VIEW_BYTES>().0[first..][..out.len()];
        let has_nulls = self.has_nulls();
        for (i, (out, &view)) in out.iter_mut().zip(views).enumerate() {
            if has_nulls && !self.is_valid(first + i) {
                continue;
            }
            let bits = u128::from_ne_bytes(view);
            let mixed = (bits as u64).wrapping_mul(GOLDEN).rotate_left(32) ^ (bits >> 64) as u64;
            let slot = ((mixed.wrapping_mul(GOLDEN) >> 32) * slots as u64) >> 32;
            let (known, answer) = &mut recent[slot as usize];
            if *known != view {
                *known = view;
                *answer = self.ask(first + i, &of_text);
            }
            *out = *answer;
        }
    }

    /// Out of line, which leaves the registers to the loop that seldom needs it.
    #[cold]
    #[inline(never)]
    fn ask<T>(&self, place: usize, of_text: &impl Fn(Option<Text<'a>>) -> T) -> T {
        of_text(self.text_at(Format::Views, place))
    }

    #[inline(always)]
    fn is_valid(&self, place: usize) -> bool {
        self.validity.get(place / 8).is_none_or(|bits| bits >> (place % 8) & 1 == 1)
    }

    #[inline(always)]
    fn map_as<T>(
        &self,
        format: Format,
        first: usize,
        out: &mut [T],
        of_text: impl Fn(Option<Text<'a>>) -> T,
    ) {
        for (place, out) in (self.first + first..).zip(out) {
            if self.is_valid(place) {
                *out = of_text(self.text_at(format, place));
            }
        }
    }

    pub fn has_nulls(&self) -> bool {
        !self.validity.is_empty()
    }

    /// `None` if the row points outside the buffers.
    pub fn text(&self, row: usize) -> Option<Text<'a>> {
        self.text_at(self.format, self.first + row)
    }

    #[inline(always)]
    fn text_at(&self, format: Format, place: usize) -> Option<Text<'a>> {
        let text = match format {
            Format::Offsets(width) => {
                let start = integer(self.index, place, width)?;
                let len = integer(self.index, place + 1, width)?.checked_sub(start)?;
                Text { window: self.data.first()?.get(start..)?, len }
            }
            Format::Views => {
                let view = self.index.get(place * VIEW_BYTES..)?;
                let len = integer(view, 0, 4)?;
                let window = if len <= LONGEST_INLINE {
                    &view[4..]
                } else {
                    self.data.get(integer(view, 2, 4)?)?.get(integer(view, 3, 4)?..)?
                };
                Text { window, len }
            }
        };
        (text.len <= text.window.len()).then_some(text)
    }
}
