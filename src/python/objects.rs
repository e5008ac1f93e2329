//! Columns of Python's own values, as in records: numbers, text, dates and gaps.

use foldhash::HashMap;
use ndarray::{Array2, ShapeBuilder};
use numpy::{Complex64, IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString};

use super::InputTypeError;
use super::naming::Namer;
use crate::data::{Name, check_zones};
use crate::error::{NAME_BYTES, require_memory, reserve};
use crate::kernels::TwoWord;
use crate::{Dictionary, Field, Levels, Source, days};

const NANOSECONDS_PER_DAY: i64 = 86_400_000_000_000;
const GAP: TwoWord = TwoWord { hi: f64::NAN, lo: 0.0 };

/// What a column's numbers stand for.
#[pyclass(frozen, module = "gradfit._core", name = "Field")]
pub struct PyField {
    pub field: Field,
    /// Whether its dates have a time zone, if it has dates.
    pub has_zone: Option<bool>,
}

impl From<Field> for PyField {
    fn from(field: Field) -> Self {
        Self { has_zone: (field == Field::Date).then_some(false), field }
    }
}

#[pymethods]
impl PyField {
    /// `kind` is "dates", "durations" or "empty"; or, with levels, "text", "unordered" or "declared".
    #[new]
    #[pyo3(signature = (kind, levels = Vec::new()))]
    fn new(kind: &str, levels: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let source = match kind {
            "dates" => return Ok(Field::Date.into()),
            "durations" => return Ok(Field::Duration.into()),
            "empty" => return Ok(Field::Empty.into()),
            "text" => Source::Text,
            "declared" => Source::Declared,
            _ => Source::Unordered,
        };
        let mut namer = Namer::new(source);
        for level in &levels {
            let entry = namer.name(Value::of(level)?, level)?;
            namer.push(entry);
        }
        Ok(namer.finish())
    }

    /// The same, for dates that had a time zone before they became an array.
    fn zoned(&self) -> Self {
        Self { field: self.field.clone(), has_zone: Some(true) }
    }

    /// The same labels, with the names that they have among the `keys` of some fits.
    fn named_as(&self, keys: &Self) -> PyResult<Self> {
        check_zones(keys.has_zone, self.has_zone, || "by".into())?;
        let (Field::Codes(ours), Field::Codes(theirs)) = (&self.field, &keys.field) else {
            return Ok(self.renamed(None));
        };
        require_memory(NAME_BYTES * (ours.entries.len() + theirs.entries.len()))?;
        Ok(self.renamed(ours.named_as_in(&Levels::of(theirs, &vec![true; theirs.entries.len()]))))
    }

    /// The name that each code stands for, or `None` if that is a missing value.
    #[getter]
    fn levels(&self) -> Vec<Option<&str>> {
        let Field::Codes(dictionary) = &self.field else { return Vec::new() };
        dictionary.entries.iter().map(Option::as_deref).collect()
    }

    #[getter]
    fn kind(&self) -> &'static str {
        match self.field {
            Field::Number => "numbers",
            Field::Date => "dates",
            Field::Duration => "durations",
            Field::Codes(_) => "text or categories",
            Field::Empty => "empty",
        }
    }
}

impl PyField {
    /// With another dictionary, if one is given.
    pub fn renamed(&self, dictionary: Option<Dictionary>) -> Self {
        let field = dictionary.map_or_else(|| self.field.clone(), |own| Field::Codes(own.into()));
        Self { field, has_zone: self.has_zone }
    }
}

#[derive(Clone, Copy)]
pub enum Value {
    Gap,
    Number(TwoWord),
    Flag(bool),
    Text,
    /// With whether it has a time zone.
    Date(TwoWord, bool),
    Duration(TwoWord),
    Other,
}

impl Value {
    fn of(value: &Bound<PyAny>) -> PyResult<Self> {
        if let Ok(float) = value.cast::<PyFloat>() {
            return Ok(if float.value().is_nan() {
                Self::Gap
            } else {
                Self::Number(float.value().into())
            });
        }
        if value.is_instance_of::<PyString>() {
            return Ok(Self::Text);
        }
        if let Ok(flag) = value.cast::<PyBool>() {
            return Ok(Self::Flag(flag.is_true()));
        }
        if value.is_instance_of::<PyInt>()
            && let Ok(integer) = value.extract::<i128>()
        {
            #[allow(clippy::cast_possible_truncation)]
            return Ok(Self::Number(TwoWord {
                hi: integer as f64,
                lo: (integer - integer as f64 as i128) as f64,
            }));
        }
        if value.is_none() {
            return Ok(Self::Gap);
        }
        // The rarer types are easier told apart in Python.
        let described =
            value.py().import("gradfit._values")?.call_method1("described", (value,))?;
        let (kind, plain): (String, Bound<PyAny>) = described.extract()?;
        Ok(match kind.as_str() {
            "plain" => Self::of(&plain)?,
            "dates" | "zoned dates" => {
                Self::Date(days(plain.extract()?, NANOSECONDS_PER_DAY), kind != "dates")
            }
            "durations" => Self::Duration(days(plain.extract()?, NANOSECONDS_PER_DAY)),
            _ => Self::Other,
        })
    }
}

pub fn duration_in_days(value: &Bound<PyAny>) -> Option<TwoWord> {
    if let Ok(Value::Duration(days)) = Value::of(value) { Some(days) } else { None }
}

fn refusal(owner: &str, value: &Bound<PyAny>, row: usize) -> PyResult<PyErr> {
    let (shown, kind) = (value.repr()?.to_string(), value.get_type().name()?);
    // scikit-learn's checks look for the words from "argument" on.
    Ok(InputTypeError::new_err(format!(
        "{owner} holds {shown:.60} ({kind}) at row {row}, but this argument must be made of strings, \
         numbers or dates, one kind to a column; convert that column, or drop it"
    )))
}

pub fn mixed_zones(owner: &str, value: &Bound<PyAny>) -> PyErr {
    InputTypeError::new_err(format!(
        "{owner} holds times with a zone and without, such as {value}; give them all a zone, or none"
    ))
}

fn read_codes(
    column: &Bound<PyAny>,
    source: Source,
    owner: &dyn Fn() -> String,
    out: &mut Vec<TwoWord>,
) -> PyResult<PyField> {
    let mut namer = Namer::new(source);
    // Text is looked up before it is named, since most labels are text and most are repeats.
    let (mut texts, mut places) = (HashMap::<Name, usize>::default(), HashMap::default());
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
    Ok(namer.finish())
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
    let (mut values, mut fields) = (Vec::new(), Vec::with_capacity(columns.len()));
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
    let (py, ticks, mut values) = (ticks.py(), ticks.as_array(), Vec::new());
    reserve(&mut values, ticks.len())?;
    values.extend(ticks.iter().map(|&tick| match (tick.unsigned_abs(), ticks_per_day.get()) {
        _ if tick == i64::MIN => GAP,
        // Databases write infinity as the last instant or the last day that they can hold.
        (0x7fff_ffff_ffff_ffff, _) | (0x7fff_ffff, 1) => (tick as f64 * f64::INFINITY).into(),
        (_, per_day) => days(tick.into(), per_day),
    }));
    array_of(py, values, (ticks.len(), 1))
}
