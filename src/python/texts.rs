//! Codes for a column of Arrow's text.
//!
//! Threads look up each round of rows among the labels of earlier rounds. The few that are new then
//! get their codes in order, so the codes are the same on any number of threads.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;

use super::fields::{GAP_CODE, PyField};
use super::naming::FIRST_ROOM;
use super::watcher::detached;
use crate::error::{Error, NAME_BYTES, Result, require_memory, zeros};
use crate::kernels::{Text, TextChunk, TextColumn, Workers};
use crate::table::NameMap;
use crate::{Dictionary, Field, Form, Observer, Provenance};

/// Stands for a code until its label has one.
const NEW: i32 = -2;
/// Few, since all their labels are new. They are enough to meet the common ones.
const FIRST_ROWS: usize = 1 << 11;
/// A round has at most this many times the rows before it, so that few of its own are new.
const GROWTH: usize = 64;
/// The rows of one job, which outweigh starting a thread.
const RUN_ROWS: usize = 1 << 15;

/// Some rows of a chunk, from `first` on.
struct Run<'a> {
    chunk: &'a TextChunk<'a>,
    first: usize,
    codes: &'a mut [i32],
    has_new: bool,
}

struct Labels<'a> {
    known: NameMap,
    dictionary: Dictionary,
    /// The entries that there is known to be memory for.
    room: usize,
    owner: &'a str,
}

#[allow(clippy::cast_possible_truncation, clippy::cast_possible_wrap)] // No table has 2³¹ levels.
impl Labels<'_> {
    #[inline(always)]
    fn find(&self, text: Option<Text>) -> Option<i32> {
        let Text { window, len } = text?;
        Some(self.known.get_first(window, len)? as i32)
    }

    fn look_up(&self, run: &mut Run) {
        if run.chunk.has_nulls() {
            run.codes.fill(GAP_CODE);
        }
        run.chunk.map(
            run.first,
            run.codes,
            self.known.count(),
            #[inline(always)]
            |text| self.find(text).unwrap_or(NEW),
        );
        run.has_new = run.codes.contains(&NEW);
    }

    fn add_new(&mut self, run: &mut Run) -> Result<()> {
        for (row, code) in (run.first..).zip(&mut *run.codes).filter(|(_, code)| **code == NEW) {
            let text = run.chunk.text(row);
            *code = self.find(text).map_or_else(|| self.add(text), Ok)?;
        }
        Ok(())
    }

    fn add(&mut self, text: Option<Text>) -> Result<i32> {
        let Some(name) = text.and_then(|text| str::from_utf8(&text.window[..text.len]).ok()) else {
            return Err(Error::Mismatch(format!(
                "{} holds text that is not valid UTF-8; decode it, or drop it",
                self.owner
            )));
        };
        if self.dictionary.entries.len() >= self.room {
            self.room *= 2;
            require_memory((NAME_BYTES + 2 * name.len()) * self.room)?;
        }
        self.dictionary.entries.push(Some(name.into()));
        self.dictionary.forms.push(Form::Text);
        Ok(self.known.add(name) as i32)
    }

    fn code(&mut self, mut runs: &mut [Run], workers: &Workers) -> Result<()> {
        let mut done = 0;
        while !runs.is_empty() {
            let most = GROWTH * done;
            let is_within = |run: &&Run| {
                let has_room = done <= most;
                done += if has_room { run.codes.len() } else { 0 };
                has_room
            };
            let (round, rest) = runs.split_at_mut(runs.iter().take_while(is_within).count());
            workers.for_each(round.iter_mut(), |run| {
                self.look_up(run);
                Ok(())
            })?;
            for run in round.iter_mut().filter(|run| run.has_new) {
                workers.check()?;
                self.add_new(run)?;
            }
            runs = rest;
        }
        Ok(())
    }
}

fn runs_of<'a>(chunks: &'a [TextChunk], mut codes: &'a mut [i32]) -> Vec<Run<'a>> {
    let mut runs = Vec::new();
    for chunk in chunks {
        let mut first = 0;
        while first < chunk.rows {
            let most = if runs.is_empty() { FIRST_ROWS } else { RUN_ROWS };
            let (own, rest) = codes.split_at_mut(most.min(chunk.rows - first));
            codes = rest;
            let rows = own.len();
            runs.push(Run { chunk, first, codes: own, has_new: false });
            first += rows;
        }
    }
    runs
}

/// Messages call the column `owner`.
#[pyfunction]
pub fn text_codes<'py>(
    column: &Bound<'py, PyAny>,
    owner: &str,
    n_jobs: Option<i64>,
) -> PyResult<(Bound<'py, PyArray1<i32>>, PyField)> {
    let py = column.py();
    let column = TextColumn::of(column)?;
    let chunks = column.chunks();
    let mut codes = zeros(chunks.iter().map(|chunk| chunk.rows).sum())?;
    let is_full = !chunks.iter().any(TextChunk::has_nulls);
    let mut labels = Labels {
        // In a crowded table, lookups take branches that can't be predicted.
        known: NameMap::with_room(codes.len().min(FIRST_ROWS)),
        dictionary: Dictionary { is_full, are_numbers: false, ..Dictionary::new(Provenance::Text) },
        room: FIRST_ROOM,
        owner,
    };
    // Short work can't repay a thread.
    let n_jobs = if codes.len() > 2 * RUN_ROWS { n_jobs } else { Some(1) };
    detached(py, None, |watcher| {
        let workers = Workers::new(n_jobs, |progress| watcher.poll(progress));
        labels.code(&mut runs_of(&chunks, &mut codes), &workers)
    })?;
    Ok((codes.into_pyarray(py), Field::Codes(labels.dictionary.into()).into()))
}
