//! Columns of Python's own values, as in records: numbers, text, dates and gaps.

use std::borrow::Borrow;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use ndarray::{Array2, ShapeBuilder};
use numpy::{Complex64, IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::errors::InputTypeError;
use super::fields::{GAP_CODE, PyField};
use super::naming::Namer;
use super::values::{Value, mixed_zones};
use crate::error::reserve;
use crate::kernels::TwoWord;
use crate::table::Name;
use crate::{Field, Form, Provenance, days};

const GAP: TwoWord = TwoWord { hi: f64::NAN, lo: 0.0 };
/// The objects that are remembered by address. So many stay in the second-level cache.
const MOST_RECENT: usize = 1 << 14;
const ROWS_BETWEEN_CHECKS: usize = 1 << 16;

fn refusal(owner: &str, value: &Bound<PyAny>, row: usize) -> PyResult<PyErr> {
    let shown = value.repr()?.to_string();
    let kind = value.get_type().name()?;
    // scikit-learn's checks look for the words from "argument" on.
    Ok(InputTypeError::new_err(format!(
        "{owner} holds {shown:.60} ({kind}) at row {row}, but this argument must be made of strings, \
         numbers or dates, one kind to a column; convert that column, or drop it"
    )))
}

/// Gives each of a column's values the code of its label.
struct Coder<'a, 'py> {
    namer: Namer<'py>,
    source: Provenance,
    owner: &'a dyn Fn() -> String,
    /// Text is looked up before it is named, since most labels are text and most are repeats.
    /// Each has its hash and its code, so that the dictionary holds the only copy.
    texts: HashTable<(u64, i32)>,
    hasher: RandomState,
    others: HashMap<(Name, Form), i32>,
    has_gaps: bool,
}

// No table has 2³¹ levels.
#[allow(clippy::cast_possible_truncation, clippy::cast_possible_wrap, clippy::cast_sign_loss)]
impl<'py> Coder<'_, 'py> {
    #[inline(never)]
    fn code(&mut self, object: &Bound<'py, PyAny>, row: usize) -> PyResult<i32> {
        if let Some(text) = object.cast::<PyString>().ok().and_then(|text| text.to_str().ok()) {
            return self.code_text(text);
        }
        let value = Value::of(object)?;
        if self.source == Provenance::Text && matches!(value, Value::Other) {
            return Err(refusal(&(self.owner)(), object, row)?);
        }
        let Some(entry) = self.namer.name(value, object)? else {
            self.has_gaps = true;
            return Ok(GAP_CODE);
        };
        let push = || self.namer.push(Some(entry.clone())) as i32;
        Ok(*self.others.entry(entry.clone()).or_insert_with(push))
    }

    fn code_text(&mut self, text: &str) -> PyResult<i32> {
        let hash = self.hasher.hash_one(text);
        let is_it =
            |&(own, code): &(u64, i32)| own == hash && self.namer.has_name_at(code as usize, text);
        if let Some(&(_, code)) = self.texts.find(hash, is_it) {
            return Ok(code);
        }
        let code = self.namer.push_text(text)? as i32;
        self.texts.insert_unique(hash, (hash, code), |&(hash, _)| hash);
        Ok(code)
    }
}

/// Hands `put` the code of each of so many `rows`.
fn read_codes<'py, Object: Borrow<Bound<'py, PyAny>>>(
    objects: impl Iterator<Item = PyResult<Object>>,
    rows: usize,
    source: Provenance,
    owner: &dyn Fn() -> String,
    mut put: impl FnMut(i32),
) -> PyResult<PyField> {
    let mut coder = Coder {
        namer: Namer::new(source),
        source,
        owner,
        texts: HashTable::new(),
        hasher: RandomState::default(),
        others: HashMap::default(),
        has_gaps: false,
    };
    // Readers make one object for all the repeats of a label, so its address often tells its code.
    // An object that is held here can't leave its address to another.
    let slots = rows.min(MOST_RECENT).next_power_of_two();
    let mut recent: Vec<Option<(Bound<PyAny>, i32)>> = vec![None; slots];
    for (row, object) in objects.enumerate() {
        let object = object?;
        let object = object.borrow();
        if row % ROWS_BETWEEN_CHECKS == ROWS_BETWEEN_CHECKS - 1 {
            object.py().check_signals()?;
        }
        match &mut recent[scrambled(object.as_ptr().addr()) & (slots - 1)] {
            Some((known, code)) if known.is(object) => put(*code),
            slot => {
                let held = object.clone();
                let code = coder.code(&held, row)?;
                *slot = Some((held, code));
                put(code);
            }
        }
    }
    if !coder.has_gaps {
        coder.namer.mark_full();
    }
    coder.namer.try_into()
}

/// Fibonacci hashing, since addresses come at even steps.
#[allow(clippy::cast_possible_truncation)]
fn scrambled(address: usize) -> usize {
    ((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
}

/// Codes for an array of labels. With `is_text`, nothing but its text makes it a category.
#[pyfunction]
pub fn object_codes<'py>(
    values: PyReadonlyArray1<'py, Py<PyAny>>,
    is_text: bool,
    owner: &str,
) -> PyResult<(Bound<'py, PyArray1<i32>>, PyField)> {
    let py = values.py();
    let values = values.as_array();
    let source = if is_text { Provenance::Text } else { Provenance::Unordered };
    let mut codes = Vec::new();
    reserve(&mut codes, values.len())?;
    let objects = (0..values.len()).map(|row| Ok(values[row].bind(py)));
    let field =
        read_codes(objects, values.len(), source, &|| owner.into(), |code| codes.push(code))?;
    Ok((codes.into_pyarray(py), field))
}

fn read_column(
    column: &Bound<PyAny>,
    is_category: bool,
    owner: &dyn Fn() -> String,
    out: &mut Vec<TwoWord>,
) -> PyResult<PyField> {
    let as_codes = |source, out: &mut Vec<TwoWord>| {
        let put = |code| out.push(if code == GAP_CODE { GAP } else { f64::from(code).into() });
        read_codes(column.try_iter()?, column.len()?, source, owner, put)
    };
    if is_category {
        return as_codes(Provenance::Unordered, out);
    }
    let start = out.len();
    let mut field = Field::Empty;
    let mut has_zone = None;
    for (row, object) in column.try_iter()?.enumerate() {
        let object = object?;
        let (own, number) = match Value::of(&object)? {
            Value::Gap => (field.clone(), GAP),
            Value::Number(number) => (Field::Number, number),
            Value::Flag(flag) => (Field::Number, f64::from(flag).into()),
            Value::Date(days, is_zoned) => {
                if *has_zone.get_or_insert(is_zoned) != is_zoned {
                    return Err(mixed_zones(&owner(), &object));
                }
                (Field::Date, days)
            }
            Value::Duration(days) => (Field::Duration, days),
            Value::Text => {
                out.truncate(start);
                return as_codes(Provenance::Text, out);
            }
            Value::Other => return Err(refusal(&owner(), &object, row)?),
        };
        if own != field && field != Field::Empty {
            return Err(refusal(&owner(), &object, row)?);
        }
        field = own;
        out.push(number);
    }
    Ok(PyField { field, has_zone })
}

/// An array of floats, or of pairs if any value needs two words.
fn array_of(
    py: Python<'_>,
    values: Vec<TwoWord>,
    shape: (usize, usize),
) -> PyResult<Bound<'_, PyAny>> {
    let values = Array2::from_shape_vec(shape.f(), values).map_err(|_| {
        pyo3::exceptions::PyValueError::new_err(
            "the columns differ in length; give each a value for every row",
        )
    })?;
    Ok(if values.iter().any(|value| value.lo != 0.0) {
        values.mapv(|value| Complex64::new(value.hi, value.lo)).into_pyarray(py).into_any()
    } else {
        values.mapv(|value| value.hi).into_pyarray(py).into_any()
    })
}

/// The columns as one array, and what each stands for: `None` for numbers. The columns at
/// `categories` are those whatever they hold.
#[pyfunction]
pub fn read_objects<'py>(
    columns: Vec<Bound<'py, PyAny>>,
    rows: usize,
    categories: Vec<usize>,
    describe: &Bound<'py, PyAny>,
) -> PyResult<(Bound<'py, PyAny>, Vec<Option<PyField>>)> {
    let mut values = Vec::new();
    let mut fields = Vec::with_capacity(columns.len());
    reserve(&mut values, rows.saturating_mul(columns.len()))?;
    for (j, column) in columns.iter().enumerate() {
        let owner = || describe.call1((j,)).map(|text| text.to_string()).unwrap_or_default();
        let read = read_column(column, categories.contains(&j), &owner, &mut values)?;
        fields.push((read.field != Field::Number).then_some(read));
    }
    Ok((array_of(describe.py(), values, (rows, columns.len()))?, fields))
}

/// A column of days from one of ticks, in which the least integer is a gap.
#[pyfunction]
pub fn count_days(
    ticks: PyReadonlyArray1<'_, i64>,
    ticks_per_day: std::num::NonZeroI64,
) -> PyResult<Bound<'_, PyAny>> {
    // Databases write infinity as the last instant or the last day that they can hold.
    const LAST_INSTANT: u64 = i64::MAX as u64;
    const LAST_DAY: u64 = i32::MAX as u64;

    let py = ticks.py();
    let ticks = ticks.as_array();
    let mut values = Vec::new();
    reserve(&mut values, ticks.len())?;
    values.extend(ticks.iter().map(|&tick| match (tick.unsigned_abs(), ticks_per_day.get()) {
        _ if tick == i64::MIN => GAP,
        (LAST_INSTANT, _) | (LAST_DAY, 1) => (tick as f64 * f64::INFINITY).into(),
        (_, per_day) => days(tick.into(), per_day),
    }));
    array_of(py, values, (ticks.len(), 1))
}
