//! Names for Python's values as levels. Equal values get one name, whichever type holds them.

use foldhash::HashMap;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyString};

use super::errors::InputTypeError;
use super::values::{Value, mixed_zones};
use crate::error::{NAME_BYTES, require_memory};
use crate::table::{Form, Name};
use crate::{Dictionary, Provenance, level_of};

/// So few names are not worth asking for memory.
pub const FIRST_ROOM: usize = 256;

/// From 2⁵³ on, several integers round to one float.
const FIRST_COARSE: f64 = 9_007_199_254_740_992.0;

/// A lone surrogate is no Unicode, so it is written as U+FFFD and its code.
fn text_of(text: &Bound<PyString>) -> PyResult<Name> {
    match text.to_str() {
        Ok(valid) => Ok(valid.into()),
        Err(_) => Ok(ask_python("escaped", text)?.unwrap_or_default().into()),
    }
}

fn ask_python(function: &str, value: &Bound<PyAny>) -> PyResult<Option<String>> {
    let module = value.py().import(intern!(value.py(), "gradfit._inputs.scalars"))?;
    module.call_method1(function, (value,))?.extract()
}

fn float_name(number: f64) -> Option<(Name, Form)> {
    let name = level_of(number)?;
    let form = if name.parse() == Ok(number) { Form::Plain } else { Form::Single };
    Some((name.into(), form))
}

fn name_of(value: Value, object: &Bound<PyAny>) -> PyResult<Option<(Name, Form)>> {
    let long = |name: String| (name.into(), Form::Long);
    Ok(match value {
        Value::Gap => None,
        Value::Text => Some((text_of(object.cast()?)?, Form::Text)),
        Value::Flag(flag) => Some((if flag { "True" } else { "False" }.into(), Form::Plain)),
        Value::Number(number) if object.is_instance_of::<PyFloat>() => {
            let is_coarse = number.hi.abs() >= FIRST_COARSE;
            float_name(number.hi)
                .map(|(name, form)| (name, if is_coarse { Form::Coarse } else { form }))
        }
        Value::Number(number) => {
            let integer = object.cast::<PyInt>().ok().and_then(|own| own.extract::<i128>().ok());
            match integer {
                Some(integer) => Some((integer.to_string().into(), Form::Plain)),
                None => ask_python("long_number", object)?.map(long).or(float_name(number.hi)),
            }
        }
        Value::Duration(days) => {
            let short =
                level_of(days.hi).map(|count| (format!("{count} days").into(), Form::Plain));
            ask_python("long_duration", object)?.map(long).or(short)
        }
        Value::Date(..) => ask_python("date_name", object)?.map(|name| (name.into(), Form::Plain)),
        Value::Other => Some((text_of(&object.str()?)?, Form::Plain)),
    })
}

/// A dictionary as it grows.
pub struct Namer<'py> {
    dictionary: Dictionary,
    /// Whether its dates have a time zone, if it has dates.
    pub has_zone: Option<bool>,
    /// The entries that there is known to be memory for.
    room: usize,
    /// The first of each name among the objects that are known only by how they print.
    printed: HashMap<Name, Bound<'py, PyAny>>,
}

impl<'py> Namer<'py> {
    pub fn new(source: Provenance) -> Self {
        Self {
            dictionary: Dictionary::new(source),
            has_zone: None,
            room: FIRST_ROOM,
            printed: HashMap::default(),
        }
    }

    /// `None` for a gap. The dictionary learns of the value's kind.
    pub fn name(
        &mut self,
        value: Value,
        object: &Bound<'py, PyAny>,
    ) -> PyResult<Option<(Name, Form)>> {
        self.make_room()?;
        let dictionary = &mut self.dictionary;
        dictionary.are_numbers &=
            matches!(value, Value::Gap | Value::Number(_) | Value::Duration(_));
        dictionary.has_numbers |= matches!(value, Value::Number(_));
        dictionary.has_flags |= matches!(value, Value::Flag(_));
        if let Value::Date(_, is_zoned) = value
            && *self.has_zone.get_or_insert(is_zoned) != is_zoned
        {
            return Err(mixed_zones("a column of labels", object));
        }
        let named = name_of(value, object)?;
        if let (Value::Other, Some((name, _))) = (value, &named)
            && self
                .printed
                .entry(name.clone())
                .or_insert_with(|| object.clone())
                .ne(object)
                .unwrap_or(false)
        {
            return Err(InputTypeError::new_err(format!(
                "two different labels of type {} both print as {name:?}, which is all that a model keeps \
                 of them; convert them to text or numbers that tell them apart",
                object.get_type().name()?
            )));
        }
        Ok(named)
    }

    fn make_room(&mut self) -> PyResult<()> {
        if self.dictionary.entries.len() >= self.room {
            self.room *= 2;
            require_memory(NAME_BYTES * self.room)?;
        }
        Ok(())
    }

    /// Whether the entry at a place has this name.
    pub fn has_name_at(&self, place: usize, name: &str) -> bool {
        self.dictionary.entries[place].as_deref() == Some(name)
    }

    /// As `name` and then `push`, for valid text.
    pub fn push_text(&mut self, text: &str) -> PyResult<usize> {
        self.make_room()?;
        self.dictionary.are_numbers = false;
        Ok(self.push(Some((text.into(), Form::Text))))
    }

    /// Adds an entry, and gives its place.
    pub fn push(&mut self, named: Option<(Name, Form)>) -> usize {
        let (name, form) = named.unzip();
        self.dictionary.entries.push(name);
        self.dictionary.forms.push(form.unwrap_or(Form::Plain));
        self.dictionary.entries.len() - 1
    }

    /// Says that every entry is some row's, and that every row has one.
    pub fn mark_full(&mut self) {
        self.dictionary.is_full = true;
    }

    pub fn finish(mut self) -> PyResult<Dictionary> {
        self.dictionary.separate_namesakes()?;
        if self.dictionary.source == Provenance::Declared {
            self.dictionary.declare_order();
        }
        Ok(self.dictionary)
    }
}
