//! Codes for a column of Arrow's text. Texts are compared in full, so two never share a code.

use foldhash::HashMap;
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::fields::{GAP_CODE, PyField};
use super::watcher::detached;
use crate::error::{Error, NAME_BYTES, Result, require_memory, zeros};
use crate::kernels::{Text, TextChunk, TextColumn, Workers};
use crate::{Dictionary, Field, Form, Observer, Source};

/// A text up to this long fits in one integer with its length, which is far quicker to compare.
const LONGEST_PACKED: usize = 15;
const ROWS_BETWEEN_CHECKS: usize = 1 << 16;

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

#[inline(always)]
fn packed(Text { window, len }: Text) -> Option<u128> {
    let mask = MASKS.get(len)?;
    let bytes = window.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; LONGEST_PACKED + 1];
        padded[..window.len()].copy_from_slice(window);
        padded
    });
    Some(u128::from_le_bytes(bytes) & mask | (len as u128) << (8 * LONGEST_PACKED))
}

struct Coder<'a> {
    short: HashMap<u128, i32>,
    long: HashMap<&'a [u8], i32>,
    dictionary: Dictionary,
    /// The entries that there is known to be memory for.
    room: usize,
    owner: &'a str,
}

impl<'a> Coder<'a> {
    #[inline(always)]
    fn find(&self, text: Text) -> Option<i32> {
        match packed(text) {
            Some(key) => self.short.get(&key).copied(),
            None => self.long.get(&text.window[..text.len]).copied(),
        }
    }

    #[inline(never)]
    fn add(&mut self, text: Text<'a>) -> Result<i32> {
        let bytes = &text.window[..text.len];
        let name = str::from_utf8(bytes).map_err(|_| self.damage())?;
        let count = self.dictionary.entries.len();
        if count >= self.room {
            self.room *= 2;
            require_memory((NAME_BYTES + name.len()) * self.room)?;
        }
        let code = i32::try_from(count).map_err(|_| Error::Memory { bytes: NAME_BYTES * count })?;
        match packed(text) {
            Some(key) => self.short.insert(key, code),
            None => self.long.insert(bytes, code),
        };
        self.dictionary.entries.push(Some(name.into()));
        self.dictionary.forms.push(Form::Text);
        Ok(code)
    }

    fn damage(&self) -> Error {
        let owner = self.owner;
        Error::Mismatch(format!(
            "{owner} holds text that is not valid UTF-8; decode it, or drop it"
        ))
    }

    fn code(&mut self, chunk: &TextChunk<'a>, first: usize, codes: &mut [i32]) -> Result<()> {
        for (row, code) in (first..).zip(codes) {
            if chunk.is_null(row) {
                *code = GAP_CODE;
                self.dictionary.is_full = false;
                continue;
            }
            let Some(text) = chunk.text(row) else { return Err(self.damage()) };
            *code = match self.find(text) {
                Some(known) => known,
                None => self.add(text)?,
            };
        }
        Ok(())
    }
}

/// `table` has the one column, which messages call `owner`.
#[pyfunction]
pub fn text_codes<'py>(
    table: &Bound<'py, PyAny>,
    owner: &str,
) -> PyResult<(Bound<'py, PyArray1<i32>>, PyField)> {
    let py = table.py();
    let column = TextColumn::of(table)?;
    let chunks = column.chunks();
    let mut codes = zeros(chunks.iter().map(|chunk| chunk.rows).sum())?;
    let mut labels = Coder {
        short: HashMap::default(),
        long: HashMap::default(),
        dictionary: Dictionary {
            is_full: true,
            are_numbers: false,
            ..Dictionary::new(Source::Text)
        },
        room: super::naming::FIRST_ROOM,
        owner,
    };
    detached(py, None, |watcher| {
        let workers = Workers::new(Some(1), |progress| watcher.poll(progress));
        let mut done = 0;
        for chunk in &chunks {
            let runs = codes[done..][..chunk.rows].chunks_mut(ROWS_BETWEEN_CHECKS);
            for (turn, run) in runs.enumerate() {
                workers.check()?;
                labels.code(chunk, turn * ROWS_BETWEEN_CHECKS, run)?;
            }
            done += chunk.rows;
        }
        Ok(())
    })?;
    Ok((codes.into_pyarray(py), Field::Codes(labels.dictionary.into()).into()))
}
