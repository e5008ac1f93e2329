//! Columns of Python's own values, as in records: numbers, text, dates and gaps.

use foldhash::HashMap;
use ndarray::{Array2, ShapeBuilder};
use numpy::{Complex64, IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::errors::InputTypeError;
use super::fields::PyField;
use super::naming::Namer;
use super::values::{Value, mixed_zones};
use crate::error::reserve;
use crate::kernels::TwoWord;
use crate::table::Name;
use crate::{Field, Source, days};

const GAP: TwoWord = TwoWord { hi: f64::NAN, lo: 0.0 };

fn refusal(owner: &str, value: &Bound<PyAny>, row: usize) -> PyResult<PyErr> {
    let shown = value.repr()?.to_string();
    let kind = value.get_type().name()?;
    // scikit-learn's checks look for the words from "argument" on.
    Ok(InputTypeError::new_err(format!(
        "{owner} holds {shown:.60} ({kind}) at row {row}, but this argument must be made of strings, \
         numbers or dates, one kind to a column; convert that column, or drop it"
    )))
}

fn read_codes(
    column: &Bound<PyAny>,
    source: Source,
    owner: &dyn Fn() -> String,
    out: &mut Vec<TwoWord>,
) -> PyResult<PyField> {
    let mut namer = Namer::new(source);
    // Text is looked up before it is named, since most labels are text and most are repeats.
    let mut texts = HashMap::<Name, usize>::default();
    let mut places = HashMap::default();
    for (row, object) in column.try_iter()?.enumerate() {
        let object = object?;
        let text = object.cast::<PyString>().ok().and_then(|text| text.to_str().ok());
        if let Some(&place) = text.and_then(|text| texts.get(text)) {
            out.push(TwoWord::from(place as f64));
            continue;
        }
        let value = Value::of(&object)?;
        if source == Source::Text && matches!(value, Value::Other) {
            return Err(refusal(&owner(), &object, row)?);
        }
        let Some(entry) = namer.name(value, &object)? else {
            out.push(GAP);
            continue;
        };
        let place = if text.is_some() {
            *texts.entry(entry.0.clone()).or_insert_with(|| namer.push(Some(entry)))
        } else {
            *places.entry(entry.clone()).or_insert_with(|| namer.push(Some(entry)))
        };
        out.push(TwoWord::from(place as f64));
    }
    Ok(namer.into())
}

fn read_column(
    column: &Bound<PyAny>,
    is_category: bool,
    owner: &dyn Fn() -> String,
    out: &mut Vec<TwoWord>,
) -> PyResult<PyField> {
    if is_category {
        return read_codes(column, Source::Unordered, owner, out);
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
                return read_codes(column, Source::Text, owner, out);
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
